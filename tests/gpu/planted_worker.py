"""Six training loops, five with one planted reason for an idle GPU. Usage: planted_worker.py CAUSE [profile]

It says that it is ready, and begins at the end of its input. Then it prints the loop's wall time as JSON and,
with `profile`, the time that PyTorch's profiler finds in the kernels of a second loop.
"""

import json
import sys
import time

import torch


def loops():
    """Each cause's step, and how many steps take about two seconds."""
    large = torch.randn(4096, 4096, device="cuda", dtype=torch.float16)
    medium = large[:2048, :2048].contiguous()
    tiny = torch.zeros(16, device="cuda")
    batch = torch.ones(4096, 4096, dtype=torch.float16)

    def slow_loader():
        time.sleep(0.005)
        large @ large

    def item_in_a_loop():
        (medium @ medium).sum().item()

    def pageable_copies():
        large.copy_(batch)
        medium @ medium

    def tiny_kernels():
        tiny.add_(1)

    def allocation_churn():
        torch.empty(256 << 20, device="cuda", dtype=torch.uint8)
        torch.cuda.empty_cache()
        medium @ medium

    def nothing_wrong():
        large @ large

    return {
        "cpu_or_data": (slow_loader, 300),
        "syncs": (item_in_a_loop, 25_000),
        "pageable_copies": (pageable_copies, 200),
        "launch_overhead": (tiny_kernels, 200_000),
        "allocation": (allocation_churn, 2_000),
        "none": (nothing_wrong, 10_000),
    }


def timed(step, count):
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def kernel_seconds(step, count):
    # Reading a long profile takes minutes. But a busy GPU slows its clock only after a while.
    part = 1 if step.__name__ == "nothing_wrong" else 20
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        timed(step, count // part)
    on_gpu = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernels = [event for event in on_gpu if not event.name.startswith(("Memcpy", "Memset"))]
    return part * sum(event.device_time for event in kernels) / 1e6


def main():
    print("ready", flush=True)
    sys.stdin.read()
    step, count = loops()[sys.argv[1]]
    timed(step, 3)
    result = {"seconds": timed(step, count)}
    if sys.argv[2:] == ["profile"]:
        result["kernel_seconds"] = kernel_seconds(step, count)
    print(json.dumps(result))


main()
