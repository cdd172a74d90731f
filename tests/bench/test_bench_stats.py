import random
import statistics

import pytest

from bench import stats
from bench.arrivals import BUSY_GENERATIONS, LOADS, PERIODIC, RANDOM, RATES


def test_percentiles_interpolate_between_ranks():
    values = [40, 10, 30, 20]
    assert [stats.percentile(values, percent) for percent in (0, 50, 99, 100)] == pytest.approx(
        [10, 25, 39.7, 40]
    )
    assert stats.percentile([7], 99) == 7


def test_drift_that_a_pair_shares_does_not_widen_the_interval():
    assert stats.slowdown([(time, 1.03 * time) for time in (1, 2, 5, 9)]) == pytest.approx((0.03, 0.03, 0.03))


def test_the_interval_holds_the_true_slowdown_95_times_in_100():
    generator = random.Random(1)
    hits = 0
    for _ in range(1000):
        cost = stats.slowdown([(generator.gauss(1, 0.02), 1.05 * generator.gauss(1, 0.02)) for _ in range(6)])
        hits += cost.low < 0.05 < cost.high
    assert 930 < hits < 970


def boundaries_at(speed, start, end, step):
    """Of a background that runs at `speed` from start to end, and freely before and after."""
    work_at_end = start + speed * (end - start)
    boundaries = [0.0]
    while boundaries[-1] < end:
        work = step * len(boundaries)
        if work <= start:
            boundaries.append(work)
        else:
            boundaries.append(
                start + (work - start) / speed if work <= work_at_end else end + work - work_at_end
            )
    return boundaries


@pytest.mark.parametrize("speed", [0.01, 0.1, 0.37, 0.85, 1.0])
@pytest.mark.parametrize("start", [0.0, 0.013, 0.19])
def test_work_under_load_has_no_edge_bias(speed, start):
    work = stats.work_under_load(boundaries_at(speed, start, start + 1, 0.1), start, start + 1, 0.1)
    assert 0.1 * work.steps / work.seconds == pytest.approx(speed)


def test_whole_steps_leave_out_those_that_cross_an_edge():
    assert stats.whole_steps([0, 0.1, 1, 2, 3, 3.6], 0.5, 3.5) == (2, 2)
    assert stats.whole_steps([0, 1, 9], 0.5, 3.5) is None


def test_random_gaps_are_seeded_and_within_4_to_12_ms():
    gaps = RANDOM.gaps(500, 0.001, seed=3)
    assert gaps == RANDOM.gaps(500, 0.001, seed=3) != RANDOM.gaps(500, 0.001, seed=4)
    assert 0.004 <= min(gaps) < 0.0045
    assert 0.0115 < max(gaps) <= 0.012


def test_periodic_gaps_are_equal():
    assert PERIODIC.gaps(3, 0.001, seed=0) == [1 / 30] * 3


@pytest.mark.parametrize("rate", RATES)
def test_poisson_gaps_vary_as_much_as_their_mean(rate):
    gaps = RATES[rate].gaps(5000, 0.001, seed=0)
    assert (statistics.fmean(gaps), statistics.stdev(gaps)) == pytest.approx((1 / rate, 1 / rate), rel=0.05)


@pytest.mark.parametrize("arrival", [*LOADS, BUSY_GENERATIONS], ids=lambda arrival: arrival.name)
def test_a_load_is_the_share_of_time_that_requests_take_alone(arrival):
    assert 8 / (8 + sum(arrival.gaps(2000, 0.004, seed=0))) == pytest.approx(arrival.load, abs=0.01)
