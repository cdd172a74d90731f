"""Runs PyTorch models on command. It speaks as tests/apps/cuda_client does."""

import hashlib
import json
import os
import sys
import tempfile
import time

import torch

from bench.workloads import pytorch

REPEATS = 3
# The profiler drops kernels whose GPU time stamps seem to lie outside its window.
PROFILE_MARGIN_SECONDS = 0.1


class Commands:
    def load(self):
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        with torch.device("cuda"):
            self._models = {"resnet152": pytorch.resnet(152, batch=32), "bert": pytorch.bert(8, tokens=384)}
        for forward in self._models.values():
            forward()
        torch.cuda.synchronize()
        return {}

    def outputs(self, model, way):
        forward = pytorch.Graphed(self._models[model]) if way == "graph" else self._models[model]
        digests = []
        with torch.cuda.stream(torch.cuda.Stream() if way == "side stream" else None):
            for _ in range(REPEATS):
                output = forward()
                values = output.to("cpu", copy=True)
                digests.append(hashlib.sha256(values.numpy().tobytes()).hexdigest())
                # A replay that did nothing must not find the last one's output in place.
                output.zero_()
        torch.cuda.synchronize()
        return {"digests": digests, "meaningful": bool(values.isfinite().all() and values.float().std() > 0)}

    def profile(self, model):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            time.sleep(PROFILE_MARGIN_SECONDS)
            self._models[model]()
            torch.cuda.synchronize()
            time.sleep(PROFILE_MARGIN_SECONDS)
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(f"{folder}/trace.json")
            with open(f"{folder}/trace.json", errors="replace") as trace:
                events = json.load(trace, strict=False)["traceEvents"]
        return {"kernels": sum(event.get("cat") == "kernel" for event in events)}


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print to standard output too.
    commands = Commands()
    print("{}", file=answers, flush=True)
    for line in sys.stdin:
        arguments = json.loads(line)
        command = getattr(commands, arguments.pop("command"))
        print(json.dumps(command(**arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
