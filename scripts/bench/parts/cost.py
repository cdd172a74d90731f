"""How much slower a process is under a method when nothing competes with it."""

import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import stats
from ..arrivals import Arrival
from ..methods import DEFT, DEFT_NO_URGENT, TIME_SLICING
from ..plan import Job, Selection
from ..process import REPLY_SECONDS, Worker
from ..rig import EXIT_SECONDS, Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

BACKGROUND_SECONDS = 0.06
REQUESTS = 15
FRESH_START_SECONDS = 25.0
# Long enough for each request to find its process idle, as it does in the latency part.
PAUSES = Arrival("pauses of 1.5-4.5 ms", gap=0.003)


@dataclass
class Cost(Job):
    """Pairs of a plain process (A) and one under the method (B), in the order ABBA."""

    cells: dict[Key, int]
    companion: str  # The idle urgent workload beside a background.
    eager: str  # The urgent workload that is bound by the CPU.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        beside = [(key.method, self.companion)] if key.background and key.method != DEFT_NO_URGENT else []
        return super().needs(key) + beside

    def seconds(self, key: Key) -> float:
        step = WORKLOADS[key.background or key.urgent].nominal_seconds
        if key.background:
            return 2 * self.cells[key] * max(step, BACKGROUND_SECONDS + step / 2) + 2 * step
        fresh = FRESH_START_SECONDS * (key.urgent == self.eager)
        return fresh + 2 * self.cells[key] * PAUSES.seconds(REQUESTS, step, step)

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        for key, count in self.cells.items():
            with rig.guard():
                pairs = _fresh_pairs(rig, key, count) if key.urgent == self.eager else _pairs(rig, key, count)
                yield key, {"samples": count, "pairs": pairs}


def _pairs(rig: Rig, key: Key, count: int) -> list[list[float]]:
    workload, sides = key.background or key.urgent, (TIME_SLICING, key.method)
    return [
        _pair(key, number, {side: rig.worker(side, workload) for side in sides}) for number in range(count)
    ]


def _fresh_pairs(rig: Rig, key: Key, count: int) -> list[list[float]]:
    """Processes bound by the CPU differ lastingly by several percent, so each pair has two of its own."""
    # Without a name, as by default: a named process would spend most of so short a life on its profile.
    spare = {
        side: rig.spare_workers(side, key.urgent, count, named=False) for side in (TIME_SLICING, key.method)
    }
    everyone = [worker for workers in spare.values() for worker in workers]
    for worker in everyone:
        worker.call("steps", workload=key.urgent, count=REQUESTS)
    pairs = [_pair(key, number, {side: spare[side][number] for side in spare}) for number in range(count)]
    for worker in everyone:
        worker.dismiss()
    deadline = time.monotonic() + EXIT_SECONDS
    for worker in everyone:
        worker.wait(deadline)
    return pairs


def _pair(key: Key, number: int, workers: Mapping[str, Worker]) -> list[float]:
    sides = list(workers)
    times = {}
    for method in reversed(sides) if number % 2 else sides:
        if key.background:
            reply = workers[method].call("steps", workload=key.background, seconds=BACKGROUND_SECONDS)
            times[method] = stats.mean_step(reply["boundaries"])
        else:
            gaps = PAUSES.gaps(REQUESTS, 0.0, number)
            reply = workers[method].call(
                "serve", workload=key.urgent, gaps=gaps, periodic=False, seconds=0.0, limit=REPLY_SECONDS / 2
            )
            times[method] = statistics.median(reply["latencies"])
    return [times[method] for method in sides]


def jobs(selection: Selection) -> Iterator[Job]:
    cells = {}
    # Only Deft's own figures must resolve a single percent. An even count keeps the order balanced.
    fewer = max(2, selection.pairs // 4 * 2)
    for background in selection.backgrounds:
        whole = selection.full or background not in selection.suite.other_backgrounds
        methods = selection.methods if whole else selection.main_methods
        for method in (*methods, *[DEFT_NO_URGENT] * (DEFT in methods)):
            if method != TIME_SLICING:
                precise = whole and method in (*selection.main_methods, DEFT_NO_URGENT)
                cells[Key("cost", background, "", "", method)] = selection.pairs if precise else fewer
    eager = () if selection.quick else (selection.suite.eager_urgent,)
    for urgent in (*selection.urgents, *eager):
        for method in selection.methods if selection.full else selection.main_methods:
            if method != TIME_SLICING:
                cells[Key("cost", "", urgent, "", method)] = selection.pairs
    yield Cost(cells, selection.urgents[0], selection.suite.eager_urgent)
