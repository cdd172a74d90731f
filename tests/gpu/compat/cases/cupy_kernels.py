"""CuPy's three ways to a kernel: generated, written by the user, and from cuBLAS."""

import cupy
import numpy

SIZE = 128
SOURCE = """
extern "C" __global__ void add_column(float* values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] += threadIdx.x * 0.001f;
}
"""


def mixed():
    matrix = numpy.random.default_rng(0).standard_normal((SIZE, SIZE), dtype=numpy.float32) / 8
    add_column = cupy.RawKernel(SOURCE, "add_column")
    stream = cupy.cuda.Stream(non_blocking=True)

    def step():
        with stream:
            values = weights = cupy.asarray(matrix)
            for _ in range(4):
                values = cupy.tanh(values @ weights)
                add_column((SIZE,), (SIZE,), (values,))
            return [values.get()]

    yield step
