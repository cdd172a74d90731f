"""A kernel written in Triton, whose launcher is linked to the driver."""

import torch
import triton
import triton.language as tl

DEVICE = "cuda"
ROWS, COLUMNS = 64, 256


@triton.jit
def _softmax_of_product(left, right, output, columns: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, columns)
    product = tl.load(left + offsets) * tl.load(right + offsets)
    powers = tl.exp(product - tl.max(product, 0))
    tl.store(output + offsets, powers / tl.sum(powers, 0))


def softmax_of_product():
    torch.manual_seed(0)
    left, right = torch.randn(2, ROWS, COLUMNS).to(DEVICE)

    def step():
        values = left
        for _ in range(8):
            output = torch.zeros_like(values)
            _softmax_of_product[(ROWS,)](values, right, output, COLUMNS)
            values = output
        return [values.cpu()]

    yield step
