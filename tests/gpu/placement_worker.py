"""A PyTorch process that starts CUDA only when told to. It speaks as tests/apps/cuda_client does."""

import json
import multiprocessing
import signal
import sys

import torch


def count():
    return {"count": torch.cuda.device_count(), "started": torch.cuda.is_initialized()}


def compute():
    try:
        total = torch.ones(1000, device="cuda").sum().item()
    except RuntimeError as error:
        return {"failure": str(error)}
    return {"total": total, "uuid": str(torch.cuda.get_device_properties(0).uuid), **count()}


def compute_in_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(compute)


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
    commands = {"count": count, "compute": compute, "compute_in_fork": compute_in_fork}
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(commands[json.loads(line)["command"]]()), flush=True)


if __name__ == "__main__":
    main()
