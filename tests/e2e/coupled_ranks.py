"""Requests beside a job whose ranks spin for each other. Run it to print the figures, also with --gpu."""

import random
import statistics
import sys
import time

from harness import Rig

STEP = [100] * 10  # Microseconds each. Only the slow rank has these, so the other nearly always waits for it.
REQUEST = [340] * 20


def start_rank(client, name, **arguments):
    client.do("run_rank", stream=name, thread=name, wait=False, **arguments)


def ranks_in_one_process(rig, collective="meet", steps=None, **settings):
    job = rig.start(priority="low", **settings)
    length = {"steps": steps} if steps else {}
    start_rank(job, "side", collective=collective, **length)
    start_rank(job, "side2", collective=collective, kernels=STEP, **length)
    return job


def measure(gpu, background, deft):
    """The median request in seconds, and the job's steps in a second."""
    draws = random.Random(1)
    pauses = [draws.randrange(8000, 20_000) for _ in range(50)]
    with Rig(gpu) as rig:
        urgent = rig.start(priority="high", deft=deft)
        job = ranks_in_one_process(rig, deft=deft) if background else urgent
        urgent.do("time_requests", kernels=REQUEST, pauses_us=pauses[:10])
        start, before = time.monotonic(), job.completed()
        seconds = urgent.do("time_requests", kernels=REQUEST, pauses_us=pauses[10:])["seconds"]
        steps = (job.completed() - before) / len(STEP) / (time.monotonic() - start)
    return statistics.median(seconds), steps


def main():
    if sys.argv[1:] not in ([], ["--gpu"]):
        sys.exit(__doc__)
    for title, background, deft in (
        ("alone", False, False),
        ("time-sliced", True, False),
        ("Deft", True, True),
    ):
        median, steps = measure(bool(sys.argv[1:]), background, deft)
        print(f"{title}: p50 {median * 1e3:.1f} ms" + (f", {steps:.0f} steps a second" if background else ""))


if __name__ == "__main__":
    main()
