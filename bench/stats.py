"""Statistics on plain numbers."""

import bisect
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Work(NamedTuple):
    steps: float
    seconds: float


def percentile(values: Sequence[float], percent: float) -> float:
    """Interpolates linearly between the nearest ranks."""
    ordered = sorted(values)
    rank = (len(ordered) - 1) * percent / 100
    below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
    return below + (above - below) * (rank % 1)


def slowdown(pairs: Sequence[Sequence[float]]) -> Interval:
    """How much longer the second time of a pair is, as a fraction, with a 95% interval.

    It is Student's interval on the logarithms of the ratios, so drift that a pair shares cancels.
    """
    # Imported here since it is slow to load, and nothing else in this module needs it.
    from scipy.stats import t

    logarithms = [math.log(second / first) for first, second in pairs]
    mean = statistics.fmean(logarithms)
    margin = float(t.ppf(0.975, len(pairs) - 1)) * statistics.stdev(logarithms) / math.sqrt(len(pairs))
    return Interval(math.expm1(mean), math.expm1(mean - margin), math.expm1(mean + margin))


def mean_step(boundaries: Sequence[float]) -> float:
    return (boundaries[-1] - boundaries[0]) / (len(boundaries) - 1)


def work_under_load(boundaries: Sequence[float], start: float, end: float, free_step: float) -> Work:
    """The steps done between the start and the end of a load, however few.

    The boundaries begin before the load and end after it. Outside it a step takes `free_step`, so the parts
    of the first and last steps that lie outside are known, and are taken off.
    """
    first = max(0, bisect.bisect_right(boundaries, start) - 1)
    last = min(len(boundaries) - 1, bisect.bisect_left(boundaries, end))
    outside = (start - boundaries[first], boundaries[last] - end)
    steps = last - first - sum(min(1.0, max(0.0, seconds / free_step)) for seconds in outside)
    return Work(max(0.0, steps), end - start)


def whole_steps(boundaries: Sequence[float], start: float, end: float) -> Work | None:
    """The steps that lie wholly between two times, and the time they took, if there are any."""
    inside = [boundary for boundary in boundaries if start <= boundary <= end]
    return Work(len(inside) - 1, inside[-1] - inside[0]) if len(inside) > 1 else None
