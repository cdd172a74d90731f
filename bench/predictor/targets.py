"""The predictor's targets, each against what was measured."""

import statistics
from collections.abc import Iterator, Sequence

from .. import text
from ..plan import PUBLISHED_REQUESTS
from ..store import Results
from ..verdicts import NOT_MEASURED, Target, judge, remark
from ..workloads import Pair, Suite
from .outcomes import Outcome, Outcomes, Prediction, Totals, totals
from .tunings import AUTO, AUTO_DEADLINE, FINAL, FIXED, GATES, PAPER, SWEEP, SYNCS

TOLERANCE = 0.03
INFERENCE_TOLERANCE = 0.05
PREEMPTION_TOLERANCE, PREEMPTION_TOLERANCE_MS = 0.2, 0.1


def _unmeasured(goal: str, case: str) -> Target:
    return Target(goal, case, text.MISSING, NOT_MEASURED)


def _verdict(goal: str, case: str, measured: str, met: bool, requests: int) -> Target:
    target = Target(goal, case, measured, "met" if met else "MISSED")
    return remark(target, requests < PUBLISHED_REQUESTS, "few requests")


def _covering(target: Target, found: int, wanted: int, what: str) -> Target:
    return remark(target, found < wanted and target.verdict != NOT_MEASURED, f"{found} of {wanted} {what}")


def _accuracy(outcomes: Outcomes, suite: Suite) -> Iterator[Target]:
    autos = {pair: found[0][0] for pair in outcomes.pairs if (found := outcomes.side_by_side([pair], AUTO))}
    for goal, field, relative, absolute in (
        ("Predicted inference delay is within 5%", "inference", INFERENCE_TOLERANCE, 1e-9),
        (
            "Predicted mean preemption delay is within 20% or 0.1 ms",
            "preemption",
            PREEMPTION_TOLERANCE,
            PREEMPTION_TOLERANCE_MS,
        ),
    ):
        found_by_pair = {pair: getattr(outcome, field) for pair, outcome in autos.items()}
        predictions: dict[Pair, Prediction] = {pair: each for pair, each in found_by_pair.items() if each}
        if not predictions:
            yield _unmeasured(goal, "median pair")
            continue
        # In units of what is allowed, so that pairs can be ranked under a limit with two arms.
        errors = {
            pair: abs(each.error) / max(relative * abs(each.measured), absolute)
            for pair, each in predictions.items()
        }
        ranked = sorted(errors, key=errors.__getitem__)
        median = ranked[statistics.median_high(range(len(ranked)))]
        for case, pair in (("median pair", median), ("worst pair, not required", ranked[-1])):
            each = predictions[pair]
            measured = f"{each.predicted:.2f} ms for {each.measured:.2f} ms ({each.relative_error:+.1%})"
            target = _verdict(goal, f"{case}: {pair}", measured, errors[pair] <= 1, autos[pair].requests)
            yield _covering(target, len(ranked), len(suite.predictor_pairs), "pairs")


def _duel(outcomes: Outcomes, pair: Pair, ours: str, rival: str | None) -> tuple[Outcome, Outcome] | None:
    found = outcomes.side_by_side([pair], ours, rival) if rival else None
    return (found[0][0], found[1][0]) if found else None


def _objective(outcomes: Outcomes, pair: Pair) -> Target:
    goal = "Auto is within 3% of the best fixed spacing on its objective"
    rival = outcomes.best(FINAL, pair, FIXED) or outcomes.best(SWEEP, pair, FIXED)
    if not (duel := _duel(outcomes, pair, AUTO, rival)):
        return _unmeasured(goal, str(pair))
    excess = duel[0].objective / duel[1].objective - 1
    return _verdict(goal, str(pair), f"{excess:+.1%} on {rival}", excess <= TOLERANCE, duel[0].requests)


def _deadline_objective(outcomes: Outcomes, pair: Pair) -> Target:
    goal = "With a deadline, auto is within 3% of the best fixed spacing: requests on time, then throughput"
    swept = outcomes.among(SWEEP, pair, FIXED)
    rival = min(swept, key=lambda each: (each.violations, -each.throughput)).tuning if swept else None
    if not (duel := _duel(outcomes, pair, AUTO_DEADLINE, rival)):
        return _unmeasured(goal, str(pair))
    ours, theirs = duel
    on_time, their_on_time = 1 - ours.violations, 1 - theirs.violations
    met = on_time > (1 + TOLERANCE) * their_on_time or (
        on_time >= (1 - TOLERANCE) * their_on_time and ours.throughput >= (1 - TOLERANCE) * theirs.throughput
    )
    measured = (
        f"violations {ours.violations:.1%} for {theirs.violations:.1%}, "
        f"throughput {ours.throughput:.1%} for {theirs.throughput:.1%} of {rival}"
    )
    return _verdict(goal, str(pair), measured, met, ours.requests)


def _against_every_gate(outcomes: Outcomes, pair: Pair) -> Target:
    goal = "Urgent p50 added delay is within 0.1 ms of a gate at every kernel"
    duel = _duel(outcomes, pair, AUTO, GATES[0])
    target = judge(
        goal, str(pair), duel[0].urgent_p50 - duel[1].urgent_p50 if duel else None, "{:+.3f} ms", 0.1
    )
    return remark(target, duel is not None and duel[0].requests < PUBLISHED_REQUESTS, "few requests")


def contest(outcomes: Outcomes, ours: str, rival: str | None) -> Sequence[Totals]:
    """The totals of both over the pairs that have both, from one stage; empty if there are none."""
    if rival is None:
        return []
    pairs = [pair for pair in outcomes.pairs if outcomes.side_by_side([pair], ours, rival)]
    return [totals(each) for each in outcomes.side_by_side(pairs, ours, rival) or []]


def _less(ours: float, theirs: float, margin: float) -> bool:
    return ours < theirs and ours <= (1 - margin) * theirs


def _delay(goal: str, case: str, ours: Totals, theirs: Totals, margin: float) -> Target:
    measured = f"{ours.added:.1f} ms for {theirs.added:.1f} ms ({text.change(ours.added, theirs.added)})"
    return _verdict(goal, case, measured, _less(ours.added, theirs.added, margin), ours.requests)


def _violations(goal: str, case: str, ours: Totals, theirs: Totals, margin: float) -> Target:
    change = text.change(ours.violations, theirs.violations)
    measured = (
        f"{ours.violations:.2%} for {theirs.violations:.2%} ({change}), "
        f"throughput {ours.throughput:.1%} for {theirs.throughput:.1%}"
    )
    met = _less(ours.violations, theirs.violations, margin) and ours.throughput >= theirs.throughput
    return _verdict(goal, case, measured, met, ours.requests)


def _overall(outcomes: Outcomes, suite: Suite) -> Iterator[Target]:
    best = outcomes.best_single_sync()
    fewer = "fewer violations at no less throughput"
    for goal, ours, rival, compare, margin in (
        ("28% less summed added delay than the best single k in sync mode", AUTO, best, _delay, 0.28),
        (f"14% {fewer} than the best single k in sync mode", AUTO_DEADLINE, best, _violations, 0.14),
        ("Less summed added delay than the paper's rule", AUTO, PAPER, _delay, 0.0),
        (f"{fewer.capitalize()} than the paper's rule", AUTO_DEADLINE, PAPER, _violations, 0.0),
    ):
        if not (both := contest(outcomes, ours, rival)):
            yield _unmeasured(goal, "all pairs")
            continue
        target = compare(goal, f"{ours} against {rival}", both[0], both[1], margin)
        if rival != PAPER:
            target = _covering(target, len(outcomes.swept_syncs()), len(SYNCS), "spacings")
        yield _covering(target, both[0].pairs, len(suite.predictor_pairs), "pairs")


def predictor_targets(results: Results, suite: Suite) -> Iterator[Target]:
    outcomes = Outcomes(results)
    yield from _accuracy(outcomes, suite)
    for pair in suite.predictor_pairs:
        for target in (_objective(outcomes, pair), _deadline_objective(outcomes, pair)):
            yield _covering(target, len(outcomes.among(SWEEP, pair, FIXED)), len(FIXED), "spacings")
    yield from _overall(outcomes, suite)
    for pair in suite.predictor_pairs:
        if pair.background in suite.backgrounds:
            yield _against_every_gate(outcomes, pair)
