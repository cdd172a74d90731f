"""Turns the predictor part's cells into figures, and picks the finalists from them."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import figures, stats
from ..methods import ALONE
from ..plan import PREDICTOR
from ..store import Data, Key, Results
from ..workloads import WORKLOADS, Pair
from .tunings import DEADLINE_FACTOR, FINAL, PAPER, SWEEP, SYNCS

URGENT_WEIGHT, BACKGROUND_WEIGHT = 64.0, 4.0  # Of the priorities high and low.
LONGEST_REQUEST_MS = 100.0


class Prediction(NamedTuple):
    predicted: float
    measured: float

    @property
    def error(self) -> float:
        return self.predicted - self.measured

    @property
    def relative_error(self) -> float:
        return self.error / max(abs(self.measured), 1e-9)


@dataclass(frozen=True)
class Outcome:
    """One pair under one setting. Times are in ms; the background's are for one request of its own."""

    tuning: str
    requests: int
    background_status: Data  # Its row of `deft status` at the end of the last window; empty if plain.
    urgent_added: float  # The mean.
    urgent_p50: float
    background_alone: float
    background_added: float
    urgent_work: float  # What the urgent requests that fall within one of the background's take alone.
    violations: float  # A fraction of the requests.
    throughput: float
    objective: float
    inference: Prediction | None
    preemption: Prediction | None

    @property
    def added(self) -> float:
        return self.urgent_added + self.background_added


def background_row(processes: Iterable[Data]) -> Data:
    return next((process for process in processes if process["name"] == "background"), {})


def _prediction(windows: Sequence[Data], field: str, measured: float) -> Prediction | None:
    forecasts = [background_row(window["processes"]).get("forecast") for window in windows]
    values = [forecast[field] for forecast in forecasts if forecast]
    return Prediction(1000 * statistics.fmean(values), measured) if values else None


def _outcome(results: Results, key: Key) -> Outcome | None:
    cell, alone_cell = results.cells[key], figures.alone_cell(results, key)
    windows = cell["windows"]

    def total(field: str) -> float:
        return float(sum(window[field] for window in windows))

    if alone_cell is None or not total("work_steps"):
        return None
    shared, alone = ([1000 * latency for latency in figures.latencies(each)] for each in (cell, alone_cell))
    urgent_added = statistics.fmean(shared) - statistics.fmean(alone)
    passes = WORKLOADS[key.background].passes
    background = 1000 * total("work_seconds") / total("work_steps") / passes
    background_alone = 1000 * total("step_alone") / len(windows) / passes
    own_weight = BACKGROUND_WEIGHT * min(1.0, LONGEST_REQUEST_MS / background_alone)
    deadline = DEADLINE_FACTOR * statistics.median(alone)
    return Outcome(
        tuning=cell["tuning"],
        requests=len(shared),
        background_status=background_row(windows[-1]["processes"]),
        urgent_added=urgent_added,
        urgent_p50=stats.percentile(shared, 50),
        background_alone=background_alone,
        background_added=background - background_alone,
        urgent_work=background * len(shared) * statistics.fmean(alone) / (1000 * total("seconds")),
        violations=sum(latency > deadline for latency in shared) / len(shared),
        throughput=background_alone / background,
        objective=URGENT_WEIGHT * statistics.fmean(shared) + own_weight * background,
        inference=_prediction(windows, "shared_latency_seconds", background),
        preemption=_prediction(windows, "mean_preemption_seconds", urgent_added),
    )


class Totals(NamedTuple):
    """Delays are summed over pairs; violations and throughput are means, each pair counting the same."""

    pairs: int
    requests: int  # The fewest of any pair.
    urgent_added: float
    background_added: float
    added: float
    avoidable: float  # `added`, less the time that the urgent requests need anyway.
    violations: float
    throughput: float


def totals(outcomes: Sequence[Outcome]) -> Totals:
    return Totals(
        len(outcomes),
        min(each.requests for each in outcomes),
        sum(each.urgent_added for each in outcomes),
        sum(each.background_added for each in outcomes),
        sum(each.added for each in outcomes),
        sum(each.added - each.urgent_work for each in outcomes),
        statistics.fmean(each.violations for each in outcomes),
        statistics.fmean(each.throughput for each in outcomes),
    )


class Outcomes:
    """By stage, pair and setting. The paper's rule is there under its name and under the setting it chose."""

    def __init__(self, results: Results) -> None:
        self.stages: dict[str, dict[Pair, dict[str, Outcome]]] = {SWEEP: {}, FINAL: {}}
        for key in figures.cells(results, PREDICTOR):
            if key.method != ALONE and (outcome := _outcome(results, key)):
                found = self.stages[key.variant].setdefault(Pair(key.background, key.urgent), {})
                found.setdefault(outcome.tuning, outcome)
                if key.method in (PAPER, outcome.tuning):
                    found[key.method] = outcome

    @property
    def pairs(self) -> list[Pair]:
        return list(self.stages[SWEEP])

    def side_by_side(self, pairs: Sequence[Pair], *names: str) -> list[list[Outcome]] | None:
        """For each name, its outcomes on the pairs: all from the finals, or else all from the sweep."""
        for stage in (self.stages[FINAL], self.stages[SWEEP]):
            if pairs and all(name in stage.get(pair, {}) for pair in pairs for name in names):
                return [[stage[pair][name] for pair in pairs] for name in names]
        return None

    def among(self, stage: str, pair: Pair, names: Iterable[str]) -> list[Outcome]:
        found = self.stages[stage].get(pair, {})
        return [found[name] for name in names if name in found]

    def best(self, stage: str, pair: Pair, names: Iterable[str]) -> str | None:
        """On the objective without a deadline."""
        found = self.among(stage, pair, names)
        return min(found, key=lambda outcome: outcome.objective).tuning if found else None

    def swept_syncs(self) -> dict[str, Totals]:
        """Each k in sync mode, over the pairs on which all of them were swept."""
        sweep = self.stages[SWEEP].values()
        names = [name for name in SYNCS if any(name in found for found in sweep)]
        whole = [found for found in sweep if all(name in found for name in names)]
        return {name: totals([found[name] for found in whole]) for name in names if whole}

    def best_single_sync(self) -> str | None:
        swept = self.swept_syncs()
        return min(swept, key=lambda name: swept[name].added, default=None)

    def safest_single_sync(self) -> str | None:
        swept = self.swept_syncs()
        return min(swept, key=lambda name: (swept[name].violations, -swept[name].throughput), default=None)
