"""Requests beside a job whose ranks spin for each other. Run it to print the figures, also with --gpu."""

import contextlib
import random
import shutil
import statistics
import sys
import time

from harness import Rig

from bench.mps import CONTROL, MpsDaemon

STEP = [100] * 10  # Microseconds each. Only the slow rank has these, so the other nearly always waits for it.
REQUEST = [340] * 20
MPS_STEPS = 4000


def start_rank(client, name, **arguments):
    client.do("run_rank", stream=name, thread=name, wait=False, **arguments)


def ranks_in_one_process(rig, collective="meet", steps=None, **settings):
    job = rig.start(priority="low", **settings)
    length = {"steps": steps} if steps else {}
    start_rank(job, "side", collective=collective, **length)
    start_rank(job, "side2", collective=collective, kernels=STEP, **length)
    return job


def time_requests(urgent, job):
    """The median request in seconds, and the job's steps in a second."""
    draws = random.Random(1)
    pauses = [draws.randrange(8000, 20_000) for _ in range(50)]
    urgent.do("time_requests", kernels=REQUEST, pauses_us=pauses[:10])
    start, before = time.monotonic(), job.completed()
    seconds = urgent.do("time_requests", kernels=REQUEST, pauses_us=pauses[10:])["seconds"]
    steps = (job.completed() - before) / len(STEP) / (time.monotonic() - start)
    return statistics.median(seconds), steps


def measure(gpu, background, deft):
    with Rig(gpu) as rig:
        urgent = rig.start(priority="high", deft=deft)
        return time_requests(urgent, ranks_in_one_process(rig, deft=deft) if background else urgent)


def measure_under_mps(gpu):
    """The job ends by itself, since killing a client of MPS can leave the GPU unusable."""
    with Rig(gpu) as rig, contextlib.ExitStack() as cleanup:
        daemon = MpsDaemon(rig.root / "mps", rig.env)
        cleanup.callback(daemon.stop)
        # With the two queues that MPS gives a client, the ranks could share one and never meet.
        rig.env |= daemon.variables | {"CUDA_DEVICE_MAX_CONNECTIONS": "8"}
        urgent = rig.start(deft=False, env={"CUDA_MPS_CLIENT_PRIORITY": "0"})
        cleanup.callback(urgent.exit)
        assert daemon.has_server(), "the client did not connect to MPS"
        job = ranks_in_one_process(rig, steps=MPS_STEPS, deft=False, env={"CUDA_MPS_CLIENT_PRIORITY": "1"})
        cleanup.callback(job.exit)
        for rank in ("side", "side2"):
            cleanup.callback(job.do, "join", thread=rank)
        figures = time_requests(urgent, job)
        assert job.completed() < MPS_STEPS * len(STEP), "the job ended before the requests did"
        return figures


def main():
    gpu = sys.argv[1:] == ["--gpu"]
    if sys.argv[1:] and not gpu:
        sys.exit(__doc__)
    print(f"alone: p50 {measure(gpu, background=False, deft=False)[0] * 1e3:.1f} ms")
    methods = {
        "time-sliced": lambda: measure(gpu, True, deft=False),
        "Deft": lambda: measure(gpu, True, deft=True),
    }
    if gpu and shutil.which(CONTROL):
        methods["MPS"] = lambda: measure_under_mps(gpu)
    for title, method in methods.items():
        median, steps = method()
        print(f"{title}: p50 {median * 1e3:.1f} ms, {steps:.0f} steps a second")


if __name__ == "__main__":
    main()
