"""Cases for the simulated driver, most of them with a fault. Run as a program, it is the suite over them."""

import os
import signal
import sys
import time
from dataclasses import replace

from compat.catalog import Case, Group

from bench.workloads import WORKLOADS
from bench.workloads.spin import Runtime

KERNELS = 5
UNDER_DEFT = "DEFT_PRIORITY" in os.environ
steps = 0


def count(section):
    before = steps
    section()
    return {"kernels": (steps - before) * KERNELS, "graphs": 0}


def _step(result=lambda: [1, 2], kernels=KERNELS):
    workload = replace(WORKLOADS["spin-request"], arguments={"microseconds": 200, "kernels": kernels})
    launch = Runtime(side_stream=False).build(workload)

    def step():
        global steps
        launch()
        steps += 1
        return [result()]

    return step


def sound():
    yield _step()


def raising():
    yield _step(lambda: 1 / 0)


def differing():
    yield _step(lambda: [1, 2 + UNDER_DEFT])


def unsteady():
    yield _step(lambda: [0, steps])


def constant():
    yield _step(lambda: [1, 1])


def infinite():
    yield _step(lambda: [1, float("inf")])


def unseen():
    yield _step(kernels=KERNELS - 1)


def crashing():
    yield _step(lambda: os.kill(os.getpid(), signal.SIGKILL))


def hanging():
    step = _step()
    yield step
    time.sleep(600)


def _group(name, *bodies, needs=(), **variables):
    cases = (Case(each, each, f"planted_cases:{each}", needs, "planted_cases:count") for each in bodies)
    return Group(name, tuple(cases), variables=variables)


GROUPS = (
    _group("stops", "raising", "crashing", "sound"),
    _group("results", "differing", "unsteady", "unseen", "constant", "infinite"),
    _group("hangs", "hanging"),
    _group("absent", "absent", needs=("no_such_framework",)),
)

if __name__ == "__main__":
    from compat.__main__ import main

    sys.exit(main(groups=GROUPS))
