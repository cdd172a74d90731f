"""An urgent process holds the others only while it needs the GPU."""

import time

import pytest
from held_work import submit
from serving import forecast_of, row_when, serving

# The host takes 20 ms to launch 2 ms of work.
EAGER = {"kernels": [20] * 100, "host_us": 200}


@pytest.fixture
def pair(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    submit(background, 1_000_000, us=500, stream="side")
    return urgent, background


def part_held(urgent, background, requests=20, **work):
    """The part of the requests' time for which the background is held."""
    before, start = background.status()["held_seconds"], time.monotonic()
    urgent.do("serve", requests=requests, stream="side", **work)
    seconds = time.monotonic() - start
    return (background.status()["held_seconds"] - before) / seconds


def comes_to_close_late(urgent, background, **work):
    """A busy machine makes requests late, which rightly closes the gate earlier for a while."""
    return any(part_held(urgent, background, **work) < 0.5 for _ in range(10))


@pytest.mark.parametrize("wait", ["stream", "context", "event", "poll_event", "poll_stream", "copy"])
def test_a_request_that_is_bound_by_its_host_lets_the_background_run(pair, wait):
    assert comes_to_close_late(*pair, **EAGER, kind=wait)


def test_so_does_one_with_several_syncs(pair):
    assert comes_to_close_late(*pair, kernels=[20] * 205, host_us=200, sync_every=100)


def test_so_does_a_program_that_never_waits(pair):
    assert comes_to_close_late(*pair, **EAGER, kind="callback", period_us=25_000)


def test_a_request_that_is_bound_by_the_gpu_holds_throughout(pair):
    part_held(*pair, kernels=[500] * 20)
    assert part_held(*pair, kernels=[500] * 20) > 0.7


def test_shapes_that_were_never_timed_hold_early(pair):
    assert comes_to_close_late(*pair, **EAGER)
    assert part_held(*pair, **EAGER, new_shapes=True) > 0.6


@pytest.mark.parametrize("wait", ["stream", "poll_stream", None])
def test_work_that_is_not_what_it_seemed_holds_the_background(pair, wait):
    urgent, background = pair
    assert comes_to_close_late(urgent, background, **EAGER)
    urgent.do("launch", us=2_000_000, stream="side")  # Just as a request begins.
    if wait:
        urgent.do("sync", kind=wait, stream="side", thread="waiter", wait=False)
    row_when(background, lambda row: row["state"] == "held")


def test_gaps_of_a_millisecond_go_to_the_background(pair):
    work = {"kernels": [500], "host_us": 800, "requests": 300}
    assert any(part_held(*pair, **work) < 0.75 for _ in range(5))


def test_the_forecast_counts_only_the_time_that_is_held(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low")

    def keeps_over_half(row):
        forecast = row["forecast"]
        return 0.5 < forecast["alone_latency_seconds"] / forecast["shared_latency_seconds"] < 0.95

    with serving(background, [500] * 20):
        forecast_of(background, [500] * 20)
        with serving(urgent, **EAGER, period_us=24_000):
            row_when(urgent, lambda row: row["demand"] and row["demand"]["latency_seconds"] > 0.015)
            row_when(background, lambda row: row["forecast"] and keeps_over_half(row))


@pytest.mark.parametrize(
    ("busy", "kernel_us", "wastes"), [(True, 20, True), (True, 400, False), (False, 20, False)]
)
def test_wasted_time_is_an_idle_gpu_while_someone_is_held(rig, busy, kernel_us, wastes):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    # New shapes hold from the start.
    work = {"kernels": [kernel_us] * 100, "host_us": 200, "new_shapes": True}
    urgent.do("serve", requests=3, **work)
    if busy:
        submit(background, 1_000_000, us=500, stream="side")
    urgent.do("serve", requests=15, **work)
    wasted, held = urgent.status()["wasted_seconds"], background.status()["held_seconds"]
    assert (0.5 * held < wasted <= held) if wastes else (wasted <= 0.2 * held)
    assert background.status()["wasted_seconds"] == 0
