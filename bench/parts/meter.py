"""Deft's meter, and `deft usage`, against the kernel time that a profiler sees for the very same steps.

Another process's steps would not do: under a heavy load the GPU's clock drifts by several percent.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..methods import DEFT, DEFT_NO_URGENT
from ..plan import Job, Selection
from ..rig import Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

WARM_UP_SECONDS = 0.5
MEASURED_SECONDS = 0.4
PROFILER_SECONDS = 1.5
MOST_STEPS = 40  # The profiler takes long to go through more.
RECORD_SECONDS = 0.5  # A process writes its record once its work has paused.
LATEST_RECORD_SECONDS = 16.0  # Unless it has done so too often.
RECORD_LAG_SECONDS = 0.001  # Of GPU time. A record that lacks more is waited for.


@dataclass
class Meter(Job):
    cells: dict[Key, int]
    companion: str  # The idle urgent workload beside a background, which therefore places gates.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return super().needs(key) + [(DEFT, self.companion)] * (key.method == DEFT)

    def seconds(self, key: Key) -> float:
        return WARM_UP_SECONDS + 2 * MEASURED_SECONDS + 3 * RECORD_SECONDS + PROFILER_SECONDS

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        for key in self.cells:
            with rig.guard():
                workload = key.background or key.urgent
                nominal = WORKLOADS[workload].nominal_seconds
                steps = min(max(round(MEASURED_SECONDS / nominal), 2), MOST_STEPS)
                yield key, {"samples": 1, "steps": steps, **_measure(rig, key.method, workload, steps)}


def _reading(rig: Rig, method: str, workload: str) -> tuple[float, float]:
    """The GPU time by the meter and by the record, once the record has stopped catching up."""
    role = WORKLOADS[workload].role
    deadline = time.monotonic() + LATEST_RECORD_SECONDS
    while True:
        time.sleep(RECORD_SECONDS)
        metered = sum(row["gpu_seconds"] for row in rig.status(method, workload) if row["name"] == role)
        recorded = rig.recorded_seconds(method, workload)
        if recorded > metered - RECORD_LAG_SECONDS or time.monotonic() > deadline:
            return metered, recorded


def _measure(rig: Rig, method: str, workload: str, steps: int) -> dict[str, float]:
    worker = rig.worker(method, workload)
    worker.call("steps", workload=workload, count=5, seconds=WARM_UP_SECONDS)
    warm = _reading(rig, method, workload)
    # The profiler slows a graph of short kernels, so as many steps are also metered without it.
    worker.call("steps", workload=workload, count=steps)
    before = _reading(rig, method, workload)
    profiled = worker.call("profile", workload=workload, count=steps)["seconds"]
    after = _reading(rig, method, workload)
    return {
        "profiled": profiled,
        "metered": after[0] - before[0],
        "recorded": after[1] - before[1],
        "undisturbed": before[0] - warm[0],
    }


def jobs(selection: Selection) -> Iterator[Job]:
    keys = [
        Key("meter", background, "", "", method)
        for background in selection.backgrounds
        for method in (DEFT, DEFT_NO_URGENT)
    ]
    keys += [
        Key("meter", "", urgent, "", DEFT) for urgent in (*selection.urgents, selection.suite.eager_urgent)
    ]
    yield Meter(dict.fromkeys(keys, 1), selection.urgents[0])
