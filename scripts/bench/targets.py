"""Deft's performance targets, each against what was measured."""

from collections.abc import Iterator

from . import figures, text
from .arrivals import PERIODIC
from .methods import DEFT, DEFT_NO_URGENT, SHARE_PERCENT
from .plan import PUBLISHED_REQUESTS
from .predictor.targets import predictor_targets
from .store import Key, Results
from .verdicts import Target, judge, remark
from .workloads import MODELS, SPIN, Pair, Suite


def _sharing(results: Results, suite: Suite) -> Iterator[Target]:
    latency = {row.key[1:3]: row for row in figures.rows(results, "latency") if row.key.method == DEFT}
    shares = {row.key[1:3]: row for row in figures.rows(results, "share")}
    for pair in ((background, urgent) for background in suite.backgrounds for urgent in suite.urgents):
        case, row, share = f"{pair[1]} beside {pair[0]}", latency.get(pair), shares.get(pair)
        p50, p99, used = (*row.added_ratio.values(), row.idle_used) if row else (None, None, None)
        for target in (
            judge("Added delay at p50 is at most 1/3 of time-slicing's", case, p50, "{:.2f}", 1 / 3),
            judge("Added delay at p99 is at most 1/2 of time-slicing's", case, p99, "{:.2f}", 1 / 2),
            judge("At least 85% of idle time becomes background work", case, used, "{:.1%}", 1e9, 0.85),
        ):
            yield remark(target, row is not None and row.requests < PUBLISHED_REQUESTS, "few requests")
        goal = f"A minimum share of {SHARE_PERCENT}% gives 8-12% under full load"
        target = judge(goal, case, share.throughput if share else None, "{:.1%}", 0.12, 0.08)
        yield remark(target, share is not None and not share.settled, "no whole step after settling")


def _periodic(results: Results, suite: Suite) -> Iterator[Target]:
    key = Key("arrivals", suite.long_kernels, suite.urgents[0], PERIODIC.name, DEFT)
    row = figures.row(results, key) if key in results.cells else None
    case = str(Pair(key.background, key.urgent))
    added, used = (row.added[99], row.idle_used) if row else (None, None)
    for target in (
        judge("At 30 Hz, added delay at p99 is at most 0.3 ms", case, added, "{:.2f} ms", 0.3),
        judge("At 30 Hz, the background keeps 85% of the idle time", case, used, "{:.1%}", 1e9, 0.85),
    ):
        yield remark(target, row is not None and row.requests < PUBLISHED_REQUESTS, "few requests")


def _costs(results: Results, suite: Suite) -> Iterator[Target]:
    costs = {(key.background or key.urgent, key.method): cost for key, cost in figures.costs(results).items()}
    for goal, names, method, most in (
        ("The background is at most 4% slower beside an idle urgent process", suite.backgrounds, DEFT, 0.04),
        (
            "An eager background is at most 1.5% slower beside an idle urgent process",
            suite.backgrounds,
            DEFT,
            0.015,
        ),
        (
            "The background is at most 1% slower with no urgent process",
            suite.backgrounds,
            DEFT_NO_URGENT,
            0.01,
        ),
        ("An urgent process alone is at most 2% slower", (*suite.urgents, suite.eager_urgent), DEFT, 0.02),
    ):
        for name in names:
            cost = costs.get((name, method))
            target = judge(
                goal, name, cost.value if cost else None, text.interval(cost) if cost else "", most
            )
            yield remark(target, cost is not None and cost.low < most < cost.high, "the interval spans it")


def _footprints(results: Results) -> Iterator[Target]:
    # Without gates it is not the footprint that the target speaks of.
    found = {footprint.role: footprint for footprint in figures.footprints(results) if footprint.placed_gates}
    for role in ("background", "urgent"):
        cores, extra = (found[role].cores, found[role].extra_mib) if role in found else (None, None)
        yield judge("An idle process uses under 0.5% of a core", role, cores, "{:.2%}", 0.005)
        yield judge("An idle process uses under 5 MiB of extra host memory", role, extra, "{:.2f} MiB", 5)


def _recoveries(results: Results) -> Iterator[Target]:
    # A background that was not held has nothing to recover from.
    found = {each.signal: each.max_ms for each in figures.recoveries(results) if each.held == each.trials}
    for signal in ("SIGKILL", "SIGSTOP"):
        goal = "The background runs again within 200 ms of a signal to the urgent process"
        yield judge(goal, signal, found.get(signal), "{:.0f} ms at most", 200)


def targets(results: Results) -> list[Target]:
    suite = SPIN if results.simulated else MODELS
    found = [*_sharing(results, suite), *_costs(results, suite), *_footprints(results), *_recoveries(results)]
    found += [*_periodic(results, suite), *predictor_targets(results, suite)]
    goals = [target.goal for target in found]
    return sorted(found, key=lambda target: goals.index(target.goal))
