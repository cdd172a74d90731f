"""torch.compile, which generates Triton kernels and may replay them as a CUDA graph."""

import torch
import torch._inductor.config

DEVICE = "cuda"
NO_TUNING = {"deterministic": True, "shape_padding": False, "triton.autotune_pointwise": False}


def _layers(inputs, weights):
    return (torch.nn.functional.gelu(inputs @ weights) @ weights).softmax(1)


def _compiled(mode):
    torch.manual_seed(0)
    inputs, weights = torch.randn(64, 128), (torch.randn(128, 128) / 8).to(DEVICE)
    with torch._inductor.config.patch(NO_TUNING), torch.no_grad():
        layers = torch.compile(_layers, mode=mode, fullgraph=True)
        # With two inputs in turn, a replay that did nothing would leave the wrong output in place.
        yield lambda: [layers(each.to(DEVICE), weights).cpu() for each in (inputs, -inputs)]


def default():
    yield from _compiled("default")


def reduce_overhead():
    yield from _compiled("reduce-overhead")
