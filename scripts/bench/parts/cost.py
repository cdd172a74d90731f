"""How much slower a process is under a method when nothing competes with it."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from .. import stats
from ..arrivals import Arrival
from ..methods import DEFT, DEFT_NO_URGENT, TIME_SLICING
from ..plan import Job, Selection
from ..process import REPLY_SECONDS
from ..rig import Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

BACKGROUND_SECONDS = 0.06
REQUESTS = 15
# Long enough for each request to find its process idle, as it does in the latency part.
PAUSES = Arrival("pauses of 1.5-4.5 ms", gap=0.003)


@dataclass
class Cost(Job):
    """Pairs of a plain process (A) and one under the method (B), in the order ABBA."""

    cells: dict[Key, int]
    companion: str  # The idle urgent workload beside a background.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        beside = [(key.method, self.companion)] if key.background and key.method != DEFT_NO_URGENT else []
        return super().needs(key) + beside

    def seconds(self, key: Key) -> float:
        step = WORKLOADS[key.background or key.urgent].nominal_seconds
        if key.background:
            return 2 * self.cells[key] * max(step, BACKGROUND_SECONDS + step / 2) + 2 * step
        return 2 * self.cells[key] * PAUSES.seconds(REQUESTS, step, step)

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        for key, count in self.cells.items():
            with rig.guard():
                pairs = [_pair(rig, key, number) for number in range(count)]
                yield key, {"samples": count, "pairs": pairs}


def _pair(rig: Rig, key: Key, number: int) -> list[float]:
    sides = [TIME_SLICING, key.method]
    workers = {method: rig.worker(method, key.background or key.urgent) for method in sides}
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
    yield Cost(cells, selection.urgents[0])
