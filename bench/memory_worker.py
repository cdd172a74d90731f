"""A PyTorch process that starts CUDA only when told to. It speaks as tests/apps/cuda_client does."""

import hashlib
import json
import sys
from typing import Any

import torch

from .workloads.pytorch import Graphed, resnet


class Model:
    """ResNet-50 at batch 1, fed from pinned memory, both eager and as a graph."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            self._forward = resnet(50, 1)
        self._pinned = torch.arange(1000.0).pin_memory()
        self._graph = Graphed(self._forward)

    def infer(self) -> dict[str, Any]:
        offsets = self._pinned.to("cuda", non_blocking=True)
        outputs = torch.cat([self._forward().float() + offsets, self._graph().float()]).cpu()
        assert outputs.isfinite().all()
        return {"digest": hashlib.sha256(outputs.numpy().tobytes()).hexdigest()}

    def write_pinned(self) -> dict[str, Any]:
        """Makes no CUDA call."""
        self._pinned.numpy()[:] += 1
        return {}


def main() -> None:
    torch.set_grad_enabled(False)
    model = None
    for line in sys.stdin:
        command, answer = json.loads(line)["command"], {}
        if command != "ready":
            model = model or Model()
            answer = model.write_pinned() if command == "write_pinned" else model.infer()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
