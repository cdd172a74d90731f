"""What the cells show, as a section of the report and as targets."""

import bisect
from collections.abc import Iterator, Sequence

from .. import stats, text
from ..methods import DEFT, TIME_SLICING
from ..store import Data, Key, Results
from ..verdicts import Target, judge
from ..workloads import Suite
from .cases import Case, cases

WINDOW_SECONDS = 2.0
WINDOW_STEP_SECONDS = 0.05


def _steps_by(boundaries: Sequence[float], moment: float) -> float:
    index = min(max(bisect.bisect_right(boundaries, moment), 1), len(boundaries) - 1)
    before, after = boundaries[index - 1], boundaries[index]
    return index - 1 + min(max((moment - before) / (after - before), 0.0), 1.0)


def _uses(case: Case, cell: Data, start: float, end: float) -> tuple[float, float]:
    """The two jobs' work, each as a part of what a plain process does alone in that time."""

    def use(job: str, workload: str) -> float:
        steps = sum(_steps_by(each, end) - _steps_by(each, start) for each in cell[job] if len(each) > 1)
        return float(steps * cell["step_alone"].get(workload, 0.0) / (end - start))

    return use("many", case.many), use("one", case.one)


def worst_error(case: Case, cell: Data) -> float:
    """The largest distance from the share or limit in any window, in points."""
    length = min(WINDOW_SECONDS, cell["end"] - cell["start"])
    errors = []
    for index in range(int((cell["end"] - cell["start"] - length) / WINDOW_STEP_SECONDS) + 1):
        start = cell["start"] + index * WINDOW_STEP_SECONDS
        many, one = _uses(case, cell, start, start + length)
        errors.append(100 * (many if case.kind == "limit" else many / (many + one or 1)) - case.percent)
    return max(errors, key=abs)


def _total(case: Case, cell: Data) -> float:
    return sum(_uses(case, cell, cell["start"], cell["end"]))


def _latencies(cell: Data) -> list[float]:
    return [1000 * stats.percentile(cell["latencies"], percent) for percent in (50, 99)]


def fairness_section(results: Results, suite: Suite) -> Iterator[str]:
    lines = [
        [
            case.name + (f", below {case.urgent}" if case.urgent else ""),
            case.method,
            " + ".join(f"{use:.1%}" for use in _uses(case, cell, cell["start"], cell["end"])),
            f"{worst_error(case, cell):+.1f}" if case.kind in ("split", "limit") else text.MISSING,
            text.both(_latencies(cell)) if case.urgent else text.MISSING,
        ]
        for case in cases(suite)
        if (cell := results.cells.get(case.key))
    ]
    if lines:
        yield (
            "Each job's work is relative to one plain process alone. The error is the largest distance from "
            f"the share or limit in any {WINDOW_SECONDS:.0f} s."
        )
        yield text.table(["Case", "Method", "Work", "Worst error, points", "Urgent latency, ms"], lines)


def _total_targets(case: Case, results: Results) -> Iterator[Target]:
    keys: list[Key] = [case.key, case.key._replace(method=TIME_SLICING)]
    total, sliced = (_total(case, results.cells[key]) if key in results.cells else None for key in keys)
    yield judge("Trainers together do 95% of one's work alone", case.name, total, "{:.1%}", 1e9, 0.95)
    gain = total - sliced if total is not None and sliced is not None else None
    yield judge("Trainers together do more than under time-slicing", case.name, gain, "{:+.1%}", 1e9, 1e-9)


def fairness_targets(results: Results, suite: Suite) -> Iterator[Target]:
    for case in cases(suite):
        cell = results.cells.get(case.key)
        if case.kind in ("split", "limit"):
            goal = f"A {'share' if case.kind == 'split' else 'limit'} holds within 2 points over any 2 s"
            yield judge(goal, case.name, worst_error(case, cell) if cell else None, "{:+.1f}", 2, -2)
        elif case.kind == "total" and case.method == DEFT:
            yield from _total_targets(case, results)
    single, shared = (case for case in cases(suite) if case.urgent)
    beside_one, beside_all = results.cells.get(single.key), results.cells.get(shared.key)
    for index, (percent, noise) in enumerate(((50, 0.05), (99, 0.15))):
        more = (
            _latencies(beside_all)[index] - _latencies(beside_one)[index]
            if beside_one and beside_all
            else None
        )
        goal = f"Above shares, urgent latency at p{percent} is that beside one background, to {noise} ms"
        yield judge(goal, shared.name, more, "{:+.2f} ms", noise)
