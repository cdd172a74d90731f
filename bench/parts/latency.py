"""The parts in which an urgent process serves requests beside a running background."""

import contextlib
import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from .. import stats
from ..arrivals import FULL_LOAD, LOADS, PERIODIC, RANDOM, Arrival
from ..methods import ALONE, DEFT_SHARE, MPS, TIME_SLICING, is_rival
from ..plan import Job, Selection, running_method
from ..process import Worker
from ..rig import Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

ROUNDS = 2
LEAD_SECONDS = 0.05
REFERENCE_SECONDS = 0.35
SHORTEST_WINDOW_SECONDS = 0.6
RETUNE_SECONDS = 0.2  # For `deft set` to take effect.
# The minimum share is owed over the last second, during which the background at first ran freely.
SETTLE_SECONDS = 1.5
# A window ends early, short of requests, when they take this much longer than they do alone.
SLOWEST_REQUEST_SECONDS = 0.15
SLOWEST_PEER_REQUEST_SECONDS = 0.025  # This also bounds the wait for one that hangs.


@dataclass
class Comparison(Job):
    """Methods beside one background, in rounds; every other round is in reverse, so that drift cancels."""

    background: str
    arrival: Arrival
    cells: dict[Key, int]
    rounds: int = ROUNDS
    settle: float = 0.0
    shortest: float = SHORTEST_WINDOW_SECONDS

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return [*super().needs(key), (TIME_SLICING, self.background)]

    def seconds(self, key: Key) -> float:
        alone = WORKLOADS[key.urgent].nominal_seconds
        count = self.cells[key] + self.rounds * self.arrival.lead_in
        if key.method == ALONE:
            return self.arrival.seconds(count, alone, alone)
        serving = self.arrival.seconds(count, alone, alone + self._expected_delay(key.method, alone))
        around = 3 * WORKLOADS[self.background].nominal_seconds + REFERENCE_SECONDS / len(self.cells)
        return max(serving, self.rounds * (self.settle + self.shortest)) + self.rounds * around

    def _expected_delay(self, method: str, alone: float) -> float:
        """Only for the estimate."""
        return {TIME_SLICING: 1.3 * alone, MPS: 0.0065}.get(method, 0.0012 if is_rival(method) else 0.0004)

    def _longest(self, gaps: list[float], alone: float, is_peer: bool) -> float:
        """The seconds after which a window's requests are given up."""
        slowest = SLOWEST_PEER_REQUEST_SECONDS if is_peer else SLOWEST_REQUEST_SECONDS
        return sum(gaps) + len(gaps) * (alone + slowest)

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        windows: dict[Key, list[Data]] = {key: [] for key in self.cells}
        for number in range(self.rounds):
            plain = rig.worker(TIME_SLICING, self.background)
            reference = plain.call("steps", workload=self.background, seconds=REFERENCE_SECONDS)
            step_alone = stats.mean_step(reference["boundaries"])
            for key in reversed(self.cells) if number % 2 else self.cells:
                with rig.guard():
                    windows[key].append({**self._window(rig, key, number), "step_alone": step_alone})
                    samples = sum(len(window["latencies"]) for window in windows[key])
                    yield (
                        key,
                        {"samples": samples, "windows": windows[key], "partial": number + 1 < self.rounds},
                    )

    def _window(self, rig: Rig, key: Key, seed: int, not_before: float = 0.0) -> Data:
        urgent = rig.worker(running_method(key), key.urgent)
        probe = rig.worker(TIME_SLICING, key.urgent).call("steps", workload=key.urgent, count=5)
        alone = statistics.median(after - before for before, after in pairwise(probe["boundaries"]))
        count = math.ceil(self.cells[key] / self.rounds)
        gaps = self.arrival.gaps(count, alone, seed)
        seconds = self.settle + self.shortest if key.method != ALONE else 0.0
        limit = seconds + self._longest(gaps, alone, rig.method(running_method(key)).is_peer)

        def serve() -> Data:
            urgent.send(
                "serve",
                workload=key.urgent,
                gaps=gaps,
                open_loop=self.arrival.open_loop,
                seconds=seconds,
                limit=limit,
                lead_in=self.arrival.lead_in,
                not_before=not_before,
            )
            return urgent.receive(limit + urgent.patience)

        if key.method == ALONE:
            return _served(serve())
        with running(rig.worker(running_method(key), key.background), key.background, LEAD_SECONDS) as ran:
            served = serve()
            processes = rig.status(running_method(key), key.background)
        start, end = served["start"], served["end"]
        # After a lead-in the background was not running freely before the start, as work_under_load needs.
        loaded_before = self.settle or self.arrival.lead_in
        steady = stats.whole_steps(ran["boundaries"], start + self.settle, end) if loaded_before else None
        work = steady or stats.work_under_load(ran["boundaries"], start, end, ran["free_step"])
        return {
            **_served(served),
            "work_steps": work.steps,
            "work_seconds": work.seconds,
            "settled": steady is not None,
            "background_cores": ran["cores"],
            "processes": processes,
        }


@contextlib.contextmanager
def running(worker: Worker, workload: str, lead_seconds: float) -> Iterator[Data]:
    """Keeps a background going. What it yields has its `free_step`, and afterwards its last reply too."""
    lead = worker.call("repeat", workload=workload, lead_seconds=lead_seconds)
    ran = {"free_step": stats.mean_step(lead["boundaries"])}
    try:
        yield ran
    finally:
        # One that was dismissed with its method cannot be stopped, and need not be.
        if not worker.dismissed:
            ran.update(worker.call("stop"))


def _served(reply: Data) -> Data:
    return {
        "latencies": [round(latency, 7) for latency in reply["latencies"]],
        "seconds": reply["end"] - reply["start"],
        "busy_seconds": reply["busy"],
        "urgent_cores": reply["cores"],
    }


def keys_of(
    part: str, background: str, urgents: Iterable[str], arrival: Arrival, methods: Iterable[str]
) -> list[Key]:
    """The cell for an urgent model alone names no background: it is measured once and serves them all."""
    return [
        Key(part, "" if method == ALONE else background, urgent, arrival.name, method)
        for urgent in urgents
        for method in (ALONE, *methods)
    ]


def compare(
    part: str,
    background: str,
    urgents: Iterable[str],
    arrival: Arrival,
    methods: Iterable[str],
    requests: int,
) -> Comparison:
    keys = keys_of(part, background, urgents, arrival, methods)
    return Comparison(background, arrival, dict.fromkeys(keys, requests))


def latency_jobs(selection: Selection) -> Iterator[Job]:
    for background in selection.backgrounds:
        whole = selection.full or background not in selection.suite.other_backgrounds
        urgents = selection.urgents if whole else selection.urgents[:1]
        methods = selection.methods if whole else selection.rival_methods
        yield compare("latency", background, urgents, RANDOM, methods, selection.requests)


def arrival_jobs(selection: Selection) -> Iterator[Job]:
    background, urgent = selection.backgrounds[0], selection.urgents[0]
    methods = selection.methods if selection.full else selection.serving_methods
    cases = [*((urgent, load) for load in LOADS), (selection.suite.eager_urgent, RANDOM)]
    for name, arrival in cases:
        yield compare("arrivals", background, [name], arrival, methods, selection.requests)
    yield from periodic_jobs(selection)


def periodic_jobs(selection: Selection) -> Iterator[Job]:
    methods = selection.methods if selection.full else selection.main_methods
    background = selection.suite.long_kernels
    yield compare("arrivals", background, selection.urgents[:1], PERIODIC, methods, selection.requests)


def share_jobs(selection: Selection) -> Iterator[Job]:
    most = 1 if selection.quick else None
    for background in (selection.chosen(selection.suite.backgrounds) or selection.backgrounds)[:most]:
        keys = [
            Key("share", background, name, FULL_LOAD.name, DEFT_SHARE) for name in selection.urgents[:most]
        ]
        cells = dict.fromkeys(keys, selection.requests)
        yield Comparison(background, FULL_LOAD, cells, 1, SETTLE_SECONDS, selection.seconds)
