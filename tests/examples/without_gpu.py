"""Runs a PyTorch example on the CPU. The CUDA calls do nothing, but their names and arguments are checked."""

import runpy
import sys
from pathlib import Path
from unittest import mock

import torch

real_randn = torch.randn


def randn(*shape, device, dtype):
    assert (device, dtype) == ("cuda", torch.half)
    return real_randn(*shape)


torch.randn = randn
torch.nn.Module.cuda = torch.nn.Module.half = lambda module: module
for name in ("CUDAGraph", "graph", "synchronize"):
    setattr(torch.cuda, name, mock.create_autospec(getattr(torch.cuda, name)))

del sys.argv[0]
sys.path[0] = str(Path(sys.argv[0]).parent)
runpy.run_path(sys.argv[0], run_name="__main__")
