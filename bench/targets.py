"""Deft's performance targets, each against what was measured."""

import math
from collections.abc import Iterator

from . import figures, text
from .arrivals import GENERATIONS, PERIODIC, RANDOM
from .methods import DEFT, DEFT_NO_URGENT, SHARE_PERCENT, is_rival
from .parts import crowd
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
            yield _flag_short(target, row)
        goal = f"A minimum share of {SHARE_PERCENT}% gives 8-12% under full load"
        target = judge(goal, case, share.throughput if share else None, "{:.1%}", 0.12, 0.08)
        yield remark(target, share is not None and not share.settled, "no whole step after settling")


def _periodic(results: Results, suite: Suite) -> Iterator[Target]:
    key = Key("arrivals", suite.long_kernels, suite.urgents[0], PERIODIC.name, DEFT)
    row = _row(results, key)
    case = str(Pair(key.background, key.urgent))
    added, used = (row.added[99], row.idle_used) if row else (None, None)
    for target in (
        judge("At 30 Hz, added delay at p99 is at most 0.3 ms", case, added, "{:.2f} ms", 0.3),
        judge("At 30 Hz, the background keeps 85% of the idle time", case, used, "{:.1%}", 1e9, 0.85),
    ):
        yield _flag_short(target, row)


def _row(results: Results, key: Key) -> figures.Row | None:
    return figures.row(results, key) if key in results.cells else None


def _flag_short(target: Target, *rows: figures.Row | None) -> Target:
    return remark(target, any(row and row.requests < PUBLISHED_REQUESTS for row in rows), "few requests")


def _graph(results: Results, suite: Suite) -> Iterator[Target]:
    pair = Pair(suite.graph, suite.urgents[0])
    row = _row(results, Key("latency", *pair, RANDOM.name, DEFT))
    for percent, most in ((50, 0.25), (99, 0.4)):
        goal = f"Beside a graph, added delay at p{percent} is at most {most} ms"
        yield _flag_short(judge(goal, str(pair), row.added[percent] if row else None, "{:.2f} ms", most), row)


def _against_rivals(results: Results, goal: str, pair: Pair, most: float) -> Target:
    rows = [row for row in figures.rows(results, "latency") if row.key[1:3] == pair]
    added = {row.key.method: delay for row in rows if (delay := row.added[50]) is not None}
    rivals = {method: delay for method, delay in added.items() if is_rival(method)}
    if DEFT not in added or not rivals:
        return judge(goal, str(pair), None, "", most)
    against = ", ".join(f"{method} {delay:.2f}" for method, delay in rivals.items())
    bound = math.nextafter(most * min(rivals.values()), -math.inf)
    target = judge(goal, str(pair), added[DEFT], f"{{:.2f}} ms; {against}", bound)
    target = remark(target, len(rivals) == 1, "against one only")
    return _flag_short(target, *(row for row in rows if row.key.method in (DEFT, *rivals)))


def _rivals(results: Results, suite: Suite) -> Iterator[Target]:
    pairs = [Pair(background, urgent) for background in suite.backgrounds for urgent in suite.urgents]
    for pair in (*pairs, Pair(suite.graph, suite.urgents[0])):
        goal = "Added delay at p50 is at most 60% of the best of MPS and the peers"
        yield _against_rivals(results, goal, pair, 0.6)
        row = _row(results, Key("latency", *pair, RANDOM.name, DEFT))
        goal = "The background keeps 90% of the idle time"
        yield _flag_short(judge(goal, str(pair), row.idle_used if row else None, "{:.1%}", 1e9, 0.9), row)
    goal = "Beside long kernels, added delay at p50 is below that of MPS and every peer"
    yield _against_rivals(results, goal, Pair(suite.long_kernels, suite.urgents[0]), 1.0)


def _tokens(results: Results, suite: Suite) -> Iterator[Target]:
    for pair in (Pair(background, suite.decoder) for background in suite.model_backgrounds):
        row = _row(results, Key("tokens", *pair, GENERATIONS.name, DEFT))
        added = row.added[99] if row else None
        slower = added / (row.latency[99] - added) if row and added is not None else None
        goal = "Time per token at p99 is within 10% of alone"
        yield _flag_short(judge(goal, str(pair), slower, "{:+.1%}", 0.1), row)


def _crowds(results: Results, suite: Suite) -> Iterator[Target]:
    found = {each.row.key: each for each in figures.crowds(results) if each.row.key.method == DEFT}
    for key in dict.fromkeys([*(crowd.key_of(size, DEFT) for size in suite.crowds), *found]):
        row, least = (found[key].row, found[key].steps[0]) if key in found else (None, None)
        goal = "In a crowd, added delay at p99 is at most 0.5 ms"
        yield _flag_short(judge(goal, key.variant, row.added[99] if row else None, "{:.2f} ms", 0.5), row)
        yield judge("Every worker of a crowd progresses", key.variant, least, "{:.1f} steps at least", 1e9, 1)


def _costs(results: Results, suite: Suite) -> Iterator[Target]:
    costs = {(key.background or key.urgent, key.method): cost for key, cost in figures.costs(results).items()}
    for goal, names, method, most in (
        (
            "The background is at most 4% slower beside an idle urgent process",
            suite.model_backgrounds,
            DEFT,
            0.04,
        ),
        (
            "An eager background is at most 1.5% slower beside an idle urgent process",
            suite.backgrounds,
            DEFT,
            0.015,
        ),
        (
            "The background is at most 1% slower with no urgent process",
            suite.model_backgrounds,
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


def _meter(results: Results) -> Iterator[Target]:
    for each in figures.meter_readings(results):
        yield judge("The meter is within 3% of a profiler", each.case, each.error, "{:+.1%}", 0.03, -0.03)


def _recoveries(results: Results) -> Iterator[Target]:
    # A background that was not held has nothing to recover from.
    found = {each.signal: each.max_ms for each in figures.recoveries(results) if each.held == each.trials}
    for signal in ("SIGKILL", "SIGSTOP"):
        goal = "The background runs again within 200 ms of a signal to the urgent process"
        yield judge(goal, signal, found.get(signal), "{:.0f} ms at most", 200)


def targets(results: Results) -> list[Target]:
    suite = SPIN if results.simulated else MODELS
    found = [*_sharing(results, suite), *_costs(results, suite), *_footprints(results), *_recoveries(results)]
    found += [*_periodic(results, suite), *predictor_targets(results, suite), *_meter(results)]
    for more in (_graph, _rivals, _tokens, _crowds):
        found += more(results, suite)
    goals = [target.goal for target in found]
    return sorted(found, key=lambda target: goals.index(target.goal))
