"""JAX, whose compiler replays a function's kernels as CUDA graphs."""

import jax
import numpy


def _loss(weights, inputs):
    for _ in range(3):
        inputs = jax.numpy.tanh(inputs @ weights)
    return (inputs**2).mean()


def gradient():
    weights, inputs = numpy.random.default_rng(0).standard_normal((2, 128, 128), dtype=numpy.float32) / 8
    compiled = jax.jit(jax.grad(_loss))

    def step():
        # With two inputs in turn, a replay that did nothing would leave the wrong output in place.
        return [numpy.asarray(compiled(weights, each)) for each in (inputs, inputs / 2)]

    yield step
