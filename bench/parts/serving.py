"""Servers as they are usually run, eager or with a queue of requests, beside training."""

import contextlib
import os
import time
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from ..arrivals import BUSY_GENERATIONS, RANDOM, RATES, Arrival
from ..methods import DEADLINE_MS, DEFT, DEFT_AGAIN, DEFT_DEADLINE, MPS, TIME_SLICING
from ..plan import Job, Selection, running_method
from ..rig import Rig
from ..store import Data, Key
from ..workloads import Pair, Suite
from .latency import RETUNE_SECONDS, ROUNDS, Comparison, keys_of

PART = "serving"
USUAL_RATE = 500
USUAL_ARRIVAL = RATES[USUAL_RATE]
EAGER_TURN_REQUESTS = 100
DRAIN_SECONDS = 2.0  # A server has this long after the last arrival to empty its queue.


class Case(NamedTuple):
    pair: Pair
    arrival: Arrival


class Eager(Comparison):
    """A core's speed differs from the next one's and over time, so the methods take short turns on one."""

    def _window(self, rig: Rig, key: Key, seed: int, not_before: float = 0.0) -> Data:
        urgent, cores = rig.worker(running_method(key), key.urgent), sorted(os.sched_getaffinity(0))
        urgent.call("pin", cores=[cores[-1 - seed % len(cores)]])
        try:
            return super()._window(rig, key, seed, not_before)
        finally:
            if not urgent.dismissed:
                urgent.call("pin", cores=cores)

    def _expected_delay(self, method: str, alone: float) -> float:
        return {TIME_SLICING: 0.002, MPS: 0.003}.get(method, 0.0005)


class Server(Comparison):
    """It takes one round with no shortest window, so that every method gets the very same arrivals."""

    def seconds(self, key: Key) -> float:
        return super().seconds(key) + 2 * RETUNE_SECONDS * (key.method == DEFT_DEADLINE)

    def _expected_delay(self, method: str, alone: float) -> float:
        return 0.0014 if method in (TIME_SLICING, MPS) else 0.0002

    def _longest(self, gaps: list[float], alone: float, is_peer: bool) -> float:
        return sum(gaps) + DRAIN_SECONDS

    def _window(self, rig: Rig, key: Key, seed: int, not_before: float = 0.0) -> Data:
        with _deadline(rig, key.urgent) if key.method == DEFT_DEADLINE else contextlib.nullcontext():
            window = super()._window(rig, key, seed, not_before)
        return with_unserved(window, self.arrival.gaps(self.cells[key], 0.0, seed))


def with_unserved(window: Data, gaps: list[float]) -> Data:
    """Requests left in the queue count with their wait so far; without them, overload would look mild."""
    waits = [round(window["seconds"] - due, 7) for due in accumulate(gaps)][len(window["latencies"]) :]
    return {**window, "latencies": window["latencies"] + waits, "unserved": len(waits)}


@contextlib.contextmanager
def _deadline(rig: Rig, urgent: str) -> Iterator[None]:
    def tune(deadline: str) -> None:
        rig.tune(DEFT, urgent, ["--slo", deadline])
        time.sleep(RETUNE_SECONDS)

    tune(f"{DEADLINE_MS}ms")
    try:
        yield
    finally:
        tune("none")


def cases(suite: Suite, full: bool) -> list[Case]:
    """By background, so that each is loaded once. A full run has every server beside every background."""
    server, first = suite.urgents[0], suite.trainers[0]
    usual = [Case(pair, BUSY_GENERATIONS) for pair in suite.eager_decoding]
    usual += [Case(Pair(first, suite.eager_urgent), RANDOM)]
    usual += [Case(Pair(first, server), arrival) for arrival in RATES.values()]
    usual += [Case(Pair(trainer, server), USUAL_ARRIVAL) for trainer in suite.trainers[1:]]
    every = [
        Case(Pair(background, urgent), arrival)
        for background in dict.fromkeys(case.pair.background for case in usual)
        for urgent, arrival in dict.fromkeys((case.pair.urgent, case.arrival) for case in usual)
    ]
    return [case for case in every if full or case in usual]


def _job(case: Case, selection: Selection) -> Job:
    (background, urgent), arrival = case
    methods = selection.serving_methods
    if arrival == USUAL_ARRIVAL and DEFT in methods:
        methods += (DEFT_DEADLINE,) + (DEFT_AGAIN,) * (background in selection.suite.long_products)
    keys = keys_of(PART, background, [urgent], arrival, methods)
    if not arrival.poisson:
        rounds = max(ROUNDS, selection.requests // EAGER_TURN_REQUESTS)
        return Eager(background, arrival, dict.fromkeys(keys, selection.requests), rounds)
    # At higher rates it takes more requests to span enough of the background's steps.
    requests = selection.requests * (2 if arrival.gap > USUAL_ARRIVAL.gap else 3)
    return Server(background, arrival, dict.fromkeys(keys, requests), rounds=1, shortest=0.0)


def jobs(selection: Selection) -> Iterator[Job]:
    found = cases(selection.suite, selection.full)
    backgrounds = selection.narrowed([case.pair.background for case in found])
    urgents = selection.narrowed([case.pair.urgent for case in found])
    for case in found:
        if case.pair.background in backgrounds and case.pair.urgent in urgents:
            yield _job(case, selection)
