"""A kernel written in Numba."""

import numpy

# numba-cuda 0.30 refers to this alias, which NumPy 2.5 has dropped.
vars(numpy).setdefault("row_stack", numpy.vstack)

from numba import cuda  # noqa: E402

BLOCKS, THREADS = 256, 64


@cuda.jit
def _smooth(source, target):
    index = cuda.grid(1)
    target[index] = 0.75 * source[index] + 0.25 * source[(index + 1) % source.size]


def smoothing():
    values = numpy.random.default_rng(0).standard_normal(BLOCKS * THREADS)
    stream = cuda.stream()
    source, target = cuda.device_array_like(values), cuda.device_array_like(values)

    def step():
        source.copy_to_device(values, stream=stream)
        for _ in range(4):
            _smooth[BLOCKS, THREADS, stream](source, target)
            _smooth[BLOCKS, THREADS, stream](target, source)
        result = source.copy_to_host(stream=stream)
        stream.synchronize()
        return [result]

    yield step
