"""Deft's meter against the kernel time that a profiler sees for the very same steps.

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
PUBLISH_SECONDS = 0.1  # The meter shows in the table at each heartbeat.


@dataclass
class Meter(Job):
    cells: dict[Key, int]
    companion: str  # The idle urgent workload beside a background, which therefore places gates.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return super().needs(key) + [(DEFT, self.companion)] * (key.method == DEFT)

    def seconds(self, key: Key) -> float:
        return WARM_UP_SECONDS + MEASURED_SECONDS + 2 * PUBLISH_SECONDS + PROFILER_SECONDS

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        for key in self.cells:
            with rig.guard():
                workload = key.background or key.urgent
                nominal = WORKLOADS[workload].nominal_seconds
                steps = min(max(round(MEASURED_SECONDS / nominal), 2), MOST_STEPS)
                metered, profiled = _measure(rig, key.method, workload, steps)
                yield key, {"samples": 1, "steps": steps, "metered": metered, "profiled": profiled}


def _measure(rig: Rig, method: str, workload: str, steps: int) -> tuple[float, float]:
    def reading() -> float:
        time.sleep(PUBLISH_SECONDS)
        role = WORKLOADS[workload].role
        return float(sum(row["gpu_seconds"] for row in rig.status(method, workload) if row["name"] == role))

    worker = rig.worker(method, workload)
    worker.call("steps", workload=workload, count=5, seconds=WARM_UP_SECONDS)
    before = reading()
    profiled = worker.call("profile", workload=workload, count=steps)["seconds"]
    return reading() - before, profiled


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
