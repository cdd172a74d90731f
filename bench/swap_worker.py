"""A PyTorch trainer that takes the few commands of tests/apps/cuda_client that bench/swapping.py uses."""

import json
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from .workloads import training

Answer = dict[str, Any] | None


class Trainer:
    """ResNet-50 at batch 192. The model is made at its first step, so a process that only parks has none."""

    def __init__(self) -> None:
        self._step: training.Train | None = None
        self._ballast: list[torch.Tensor] = []
        self._stopped = threading.Event()
        self._pool = ThreadPoolExecutor(1)
        self._serving: Future[None] | None = None

    def open(self, _: dict[str, Any]) -> Answer:
        torch.zeros(1, device="cuda").item()
        return None

    def take(self, request: dict[str, Any]) -> Answer:
        self._ballast.append(torch.ones(request["bytes"], dtype=torch.uint8, device="cuda"))
        torch.cuda.synchronize()
        return None

    def memory_info(self, _: dict[str, Any]) -> Answer:
        return {"free": torch.cuda.mem_get_info()[0]}

    def query(self, _: dict[str, Any]) -> Answer:
        return {"done": torch.cuda.current_stream().query()}

    def train(self, request: dict[str, Any]) -> Answer:
        self._pool.submit(self._train, request["steps"]).result()
        return None

    def serve(self, _: dict[str, Any]) -> Answer:
        def until_stopped() -> None:
            while not self._stopped.is_set():
                self._train(1)

        self._serving = self._pool.submit(until_stopped)
        return None

    def stop(self, _: dict[str, Any]) -> Answer:
        self._stopped.set()
        return None

    def join(self, _: dict[str, Any]) -> Answer:
        if self._serving:
            self._serving.result()
        return None

    def _train(self, steps: int) -> None:
        """Always on the same thread, since each thread gets workspaces of its own from the GPU."""
        if self._step is None:
            with torch.device("cuda"):
                self._step = training.resnet(50, 192)
        losses = [self._step() for _ in range(steps)]
        assert losses[-1].isfinite().item()


def main() -> None:
    trainer = Trainer()
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(getattr(trainer, request["command"])(request) or {}), flush=True)
    trainer.stop({})


if __name__ == "__main__":
    main()
