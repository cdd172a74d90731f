"""How much slower a process is under a method when nothing competes with it."""

import os
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .. import stats
from ..arrivals import SHORT_PAUSES
from ..methods import DEFT, DEFT_NO_URGENT, TIME_SLICING
from ..plan import Job, Selection
from ..process import Worker
from ..rig import EXIT_SECONDS, Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

BACKGROUND_SECONDS = 0.06
# A worker runs one workload after another, and Deft's plan takes up to 1.5 s to follow such a change.
REPLAN_SECONDS = 2.0
REQUESTS = 15
FRESH_START_SECONDS = 35.0
EAGER_TURNS = 16
EAGER_TURN_REQUESTS = 2
# How many times the usual pairs an unsteady background gets; most where the target is tightest.
UNSTEADY_PAIRS = {DEFT: 2, DEFT_NO_URGENT: 6}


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
            pairs = 2 * self.cells[key] * max(step, BACKGROUND_SECONDS + step / 2) + 2 * step
            return pairs + REPLAN_SECONDS * (key.method == DEFT)
        if key.urgent == self.eager:
            requests = EAGER_TURNS * EAGER_TURN_REQUESTS + REQUESTS
            return FRESH_START_SECONDS + 2 * self.cells[key] * SHORT_PAUSES.seconds(requests, step, step)
        return 2 * self.cells[key] * SHORT_PAUSES.seconds(REQUESTS, step, step)

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        for key, count in self.cells.items():
            with rig.guard():
                pairs = _fresh_pairs(rig, key, count) if key.urgent == self.eager else _pairs(rig, key, count)
                yield key, {"samples": count, "pairs": pairs}


def _pairs(rig: Rig, key: Key, count: int) -> list[list[float]]:
    workload, sides = key.background or key.urgent, (TIME_SLICING, key.method)
    if key.background and key.method == DEFT:
        rig.worker(DEFT, workload).call("steps", workload=workload, seconds=REPLAN_SECONDS)
    return [
        _pair(key, number, {side: rig.worker(side, workload) for side in sides}) for number in range(count)
    ]


def _fresh_pairs(rig: Rig, key: Key, count: int) -> list[list[float]]:
    """Processes bound by the CPU differ lastingly by several percent, so each pair has two of its own.

    A core's speed also differs from the next one's, and from one moment to the next. So the two take short
    turns on the same core.
    """
    # Without a name, as by default: a named process would spend most of so short a life on its profile.
    spare = {side: rig.spawn(side, key.urgent, count, named=False) for side in (TIME_SLICING, key.method)}
    everyone = [worker for workers in spare.values() for worker in workers]
    cores = sorted(os.sched_getaffinity(0))
    pairs = []
    try:
        for worker in rig.load(everyone, key.urgent):
            worker.call("steps", workload=key.urgent, count=REQUESTS)
        for number in range(count):
            workers = {side: spare[side][number] for side in spare}
            for worker in workers.values():
                worker.call("pin", cores=[cores[number % len(cores)]])
            latencies: dict[str, list[float]] = {side: [] for side in workers}
            for turn in range(number, number + EAGER_TURNS):
                for side in _in_order(workers, turn):
                    latencies[side] += _serve(workers[side], key.urgent, EAGER_TURN_REQUESTS, turn)
            pairs.append([statistics.median(latencies[side]) for side in workers])
    finally:
        for worker in everyone:
            worker.dismiss()
    deadline = time.monotonic() + EXIT_SECONDS
    for worker in everyone:
        worker.wait(deadline)
    return pairs


def _in_order(sides: Mapping[str, Worker], number: int) -> list[str]:
    return list(reversed(list(sides)) if number % 2 else sides)


def _serve(worker: Worker, workload: str, count: int, seed: int) -> list[float]:
    gaps = SHORT_PAUSES.gaps(count, 0.0, seed)
    reply = worker.call(
        "serve", workload=workload, gaps=gaps, open_loop=False, seconds=0.0, limit=worker.patience / 2
    )
    return list(reply["latencies"])


def _pair(key: Key, number: int, workers: Mapping[str, Worker]) -> list[float]:
    times = {}
    for side in _in_order(workers, number):
        if key.background:
            reply = workers[side].call("steps", workload=key.background, seconds=BACKGROUND_SECONDS)
            times[side] = stats.mean_step(reply["boundaries"])
        else:
            times[side] = statistics.median(_serve(workers[side], key.urgent, REQUESTS, number))
    return [times[side] for side in workers]


def fewer_pairs(selection: Selection) -> int:
    """Only Deft's own figures must resolve a single percent. An even count keeps the order balanced."""
    return max(2, selection.pairs // 4 * 2)


def jobs(selection: Selection) -> Iterator[Job]:
    cells = {}
    for background in selection.backgrounds:
        whole = selection.full or background not in selection.suite.other_backgrounds
        methods = selection.methods if whole else selection.rival_methods
        more = UNSTEADY_PAIRS if background in selection.suite.unsteady and not selection.quick else {}
        for method in (*methods, *[DEFT_NO_URGENT] * (DEFT in methods)):
            if method != TIME_SLICING:
                precise = whole and method in (*selection.main_methods, DEFT_NO_URGENT)
                count = selection.pairs * more.get(method, 1) if precise else fewer_pairs(selection)
                cells[Key("cost", background, "", "", method)] = count
    eager = () if selection.quick else (selection.suite.eager_urgent,)
    for urgent in (*selection.urgents, *eager):
        for method in selection.methods if selection.full else selection.main_methods:
            if method != TIME_SLICING:
                cells[Key("cost", "", urgent, "", method)] = selection.pairs
    yield Cost(cells, selection.urgents[0], selection.suite.eager_urgent)
