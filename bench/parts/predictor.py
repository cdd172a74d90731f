"""The predictor against fixed spacings: a sweep of every pair, then the finalists with more requests."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..arrivals import BRISK
from ..console import say
from ..methods import ALONE, DEFT_TUNED, TIME_SLICING, sync_name
from ..plan import PREDICTOR, Job, Selection
from ..predictor import tunings
from ..predictor.outcomes import Outcomes, background_row
from ..predictor.tunings import AUTO, AUTO_DEADLINE, BEST_FIXED, BEST_GATE, BEST_SYNC, FINAL, PAPER, SWEEP
from ..process import REPLY_SECONDS
from ..rig import Rig
from ..store import Data, Key, Results
from ..workloads import WORKLOADS, Pair
from .latency import REFERENCE_SECONDS, RETUNE_SECONDS, ROUNDS, Comparison, running

SWEEP_REQUESTS = 100
FINAL_ALONE_REQUESTS = 200
# Enough for these to be the usual kind among the worker's latest bursts, whatever it served before.
LEARNING_REQUESTS = 20
LEARNING_SECONDS = 1.2
FORECAST_PATIENCE_SECONDS = 2.0
# No window is shorter than this many of the background's steps alone, so that it holds a whole one.
LEAST_STEPS = 3

SWEPT = (AUTO, AUTO_DEADLINE, *tunings.FIXED, tunings.AUTO_SYNC, PAPER, TIME_SLICING)
QUICKLY_SWEPT = (AUTO, AUTO_DEADLINE, tunings.GATES[0], sync_name(4))
FINALISTS = (AUTO, BEST_GATE, BEST_SYNC, AUTO_DEADLINE, PAPER, BEST_FIXED)


@dataclass
class Retuned(Comparison):
    """Each cell's method is a setting of one pair of processes."""

    def _window(self, rig: Rig, key: Key, seed: int, not_before: float = 0.0) -> Data:
        if key.method not in (ALONE, TIME_SLICING):
            _tune(rig, Pair(key.background, key.urgent), key.method)
            not_before = time.monotonic() + RETUNE_SECONDS
        return super()._window(rig, key, seed, not_before)


def _tune(rig: Rig, pair: Pair, tuning: str) -> None:
    rig.tune(DEFT_TUNED, pair.background, tunings.background_flags(tuning))
    rig.tune(DEFT_TUNED, pair.urgent, tunings.urgent_flags(tuning))


def _warm_up(rig: Rig, pair: Pair) -> Data | None:
    """Lets each process learn its workload. Returns the background's forecast, if one comes."""

    def forecast() -> Data | None:
        return background_row(rig.status(DEFT_TUNED, pair.background)).get("forecast")

    urgent = rig.worker(DEFT_TUNED, pair.urgent)
    earlier = forecast()
    background = rig.worker(DEFT_TUNED, pair.background)
    _tune(rig, pair, AUTO)
    gaps = BRISK.gaps(LEARNING_REQUESTS, 0.0, seed=0)
    urgent.call(
        "serve", workload=pair.urgent, gaps=gaps, open_loop=False, seconds=0.0, limit=REPLY_SECONDS / 2
    )
    with running(background, pair.background, LEARNING_SECONDS) as ran:
        request = ran["free_step"] / WORKLOADS[pair.background].passes
        deadline = time.monotonic() + FORECAST_PATIENCE_SECONDS
        while time.monotonic() < deadline:
            # One that is left from another workload has that one's launches, and not this one's latency.
            if (now := forecast()) and (
                not earlier
                or now["launches"] != earlier["launches"]
                or abs(now["latency_seconds"] / request - 1) < 0.25
            ):
                return now
            time.sleep(0.1)
    say(f"note: {pair.background} has no forecast that is clearly its own")
    return None


def _paper_tuning(forecast: Data | None) -> str | None:
    if not forecast:
        return None
    mean_ms = 1000 * forecast["gpu_seconds"] / forecast["launches"]
    return sync_name(tunings.paper_spacing(forecast["launches"], mean_ms, forecast["queue_depth"]))


@dataclass
class Stage(Job):
    """One stage of one pair. Cells that come to the same setting share their windows."""

    pair: Pair
    stage: str
    cells: dict[Key, int]

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return super().needs(key._replace(method=AUTO))

    def _comparison(self, cells: dict[Key, int]) -> Comparison:
        shortest = LEAST_STEPS * WORKLOADS[self.pair.background].nominal_seconds
        rounds = ROUNDS if self.stage == FINAL else 1
        return Retuned(self.pair.background, BRISK, cells, rounds, shortest=shortest)

    def seconds(self, key: Key) -> float:
        if key.method == BEST_FIXED:
            return 0.0  # It is nearly always another finalist.
        comparison = self._comparison(self.cells)
        step, alone = (WORKLOADS[name].nominal_seconds for name in self.pair)
        shared = LEARNING_SECONDS + 5 * step + comparison.rounds * (REFERENCE_SECONDS + step)
        edges = comparison.rounds * (RETUNE_SECONDS + step) * (key.method != ALONE)
        return BRISK.seconds(self.cells[key], alone, alone + 0.0004) + edges + shared / len(self.cells)

    def _tuning(self, key: Key, outcomes: Outcomes) -> str | None:
        """The setting that the cell stands for, as far as the sweep has settled it."""
        swept_paper = outcomes.among(SWEEP, self.pair, [PAPER] * (self.stage == FINAL))
        chosen = {
            BEST_GATE: outcomes.best(SWEEP, self.pair, tunings.GATES),
            BEST_FIXED: outcomes.best(SWEEP, self.pair, tunings.FIXED),
            BEST_SYNC: outcomes.best_single_sync(),
            PAPER: swept_paper[0].tuning if swept_paper else None,
        }
        return chosen.get(key.method, key.method)

    def is_stale(self, key: Key, results: Results) -> bool:
        return self._tuning(key, Outcomes(results)) not in (None, results.cells[key]["tuning"])

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        return self.run_after(Results(), rig)

    def run_after(self, results: Results, rig: Rig) -> Iterator[tuple[Key, Data]]:
        outcomes = Outcomes(results)
        forecast = _warm_up(rig, self.pair)
        sharing: dict[Key, list[Key]] = {}
        for key in self.cells:
            tuning = self._tuning(key, outcomes) or (_paper_tuning(forecast) if key.method == PAPER else None)
            if tuning:
                sharing.setdefault(key._replace(method=tuning), []).append(key)
        comparison = self._comparison({key: self.cells[keys[0]] for key, keys in sharing.items()})
        for measured, data in comparison.run(rig):
            for key in sharing[measured]:
                yield key, {**data, "tuning": measured.method, "warm_up_forecast": forecast}


def _stage(pair: Pair, stage: str, alone: int, methods: tuple[str, ...], requests: int) -> Stage:
    counts = {ALONE: alone, **dict.fromkeys(methods, requests)}
    return Stage(pair, stage, {Key(PREDICTOR, *pair, stage, name): count for name, count in counts.items()})


def jobs(selection: Selection) -> Iterator[Job]:
    few = min(SWEEP_REQUESTS, selection.requests)
    for pair in selection.predictor_pairs:
        yield _stage(pair, SWEEP, few, QUICKLY_SWEPT if selection.quick else SWEPT, few)
    for pair in () if selection.quick else selection.predictor_pairs:
        # The backgrounds whose cost has a target are also held against a gate at every kernel.
        methods = FINALISTS + tunings.GATES[:1] * (pair.background in selection.suite.backgrounds)
        yield _stage(pair, FINAL, min(FINAL_ALONE_REQUESTS, selection.requests), methods, selection.requests)
