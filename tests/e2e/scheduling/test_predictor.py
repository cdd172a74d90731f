"""The predictor learns a workload as it runs, and plans again when anything changes."""

import json
import time
from pathlib import Path

import pytest
from harness import stays, wait_until
from held_work import finishes, is_held, submit
from serving import SHORT_KERNELS, forecast_of, forecast_when, points_in_a_request, row_when, serving

LONG_KERNELS = [5000] * 4
FRAME_US = 50_000


def test_the_forecast_matches_the_planted_kernels(rig, mode):
    rig.start(priority="high")
    background = rig.start(priority="low", mode=mode)
    kernels = [*SHORT_KERNELS, 100]
    with serving(background, kernels):
        forecast = forecast_of(background, kernels)
    assert forecast["spacing_kernels"] is None
    assert forecast["spacing_seconds"] > 0
    assert forecast["gpu_seconds"] <= forecast["alone_latency_seconds"] <= forecast["latency_seconds"]
    assert forecast["latency_seconds"] == forecast["shared_latency_seconds"]
    assert 0 < forecast["mean_preemption_seconds"] < forecast["p99_preemption_seconds"]
    assert 1 < forecast["queue_depth"] <= len(kernels)
    assert (background.status()["obstacle"], background.stderr()) == (None, "")


def test_a_stream_that_never_ends_does_not_stop_the_timing_of_others(rig):
    rig.start(priority="high")
    background = rig.start(priority="low", sync_every="1ms")
    background.do("wait_word", stream="side2", value=1)
    background.do("fill", stream="side2", asynchronous=True)

    def points_in_a_long_request():
        before = background.status()["points"]
        background.do("launch", stream="side", count=200, us=20, sync_every=200)
        return background.status()["points"] - before

    wait_until(lambda: points_in_a_long_request() < 50, timeout=10)  # An untimed kernel gets one of its own.


def test_one_function_and_shape_may_take_several_times(rig):
    rig.start(priority="high")
    background = rig.start(priority="low")
    kernels = [100, 100, 8000]
    with serving(background, kernels):
        assert forecast_of(background, kernels)["p99_preemption_seconds"] > 0.001


@pytest.mark.parametrize(
    ("kernels", "grid"), [([400] * 10, 2), ([400] * 40, 1)], ids=["new shape", "same shape"]
)
def test_the_forecast_follows_a_change_of_work(rig, kernels, grid):
    rig.start(priority="high")
    background = rig.start(priority="low", sync_every="1ms")
    with serving(background):
        forecast_of(background)
    assert points_in_a_request(background) < len(SHORT_KERNELS) / 4
    with serving(background, kernels, grid=grid):
        assert forecast_of(background, kernels)["spacing_seconds"] == pytest.approx(0.001)


def test_other_work_does_not_run_with_the_old_plan(rig):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low")
    background.do("build_graph", graph="step", nodes=[{"us": 500}] * 4)
    with serving(urgent, [100], period_us=20_000):
        with serving(background, [1500] * 8):
            # All spacings are as good for these kernels, so it keeps the one that suits most work.
            assert forecast_of(background, [1500] * 8)["spacing_seconds"] == pytest.approx(0.0002)
        background.do("launch_graph", graph="step", count=30, sync=True)
        row_when(background, lambda row: (row["forecast"] or {}).get("launches") != 8)


def test_a_kernel_that_is_sometimes_long_is_forecast_to_cause_misses(rig):
    rig.start(priority="high")
    background = rig.start(priority="low", name="job")

    def predicted_misses():
        for _ in range(5):
            background.do("serve", kernels=[200] * 5, requests=9)
            background.do("serve", kernels=[200, 200, 12_000, 200, 200], requests=1)
        return (background.status()["forecast"] or {}).get("p99_preemption_seconds", 0) > 0.0015

    background.do("serve", kernels=[200] * 5, requests=200)
    wait_until(predicted_misses)
    background.exit()
    spacings = json.loads(rig.deft("predict", "job", "--urgent-slo", "2ms", "--json").stdout)["spacings"]
    assert min(row["urgent_misses"] for row in spacings) > 0.05


def test_the_plan_follows_the_processes_above(rig):
    background = rig.start(priority="0", mode="sync")  # A simulated gate costs nothing, so leaves no choice.
    with serving(background):
        assert stays(lambda: (background.status()["forecast"], background.status()["points"]) == (None, 0))
        patient = rig.start(priority="1")
        wide = forecast_of(background)["spacing_seconds"]
        urgent = rig.start(priority="100")
        with serving(urgent, [100], period_us=20_000):
            narrow = forecast_when(background, lambda forecast: forecast["spacing_seconds"] < wide)
        urgent.exit()
        forecast_when(background, lambda forecast: forecast["spacing_seconds"] > narrow["spacing_seconds"])
        patient.exit()
        row_when(background, lambda row: row["forecast"] is None and not row["outranked"])


def test_the_mode_can_be_changed_while_running(rig):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", min_share="0", sync_every="1")
    for done, mode in enumerate(["sync", "gate"]):
        rig.deft("set", background.pid, "--mode", mode)
        row_when(background, lambda row, mode=mode: row["mode"] == mode)
        urgent.block()
        submit(background, 5)
        assert is_held(background, 5 * done)
        # A gate lets the host run on, and a sync point does not.
        assert (background.status()["launches"] == 5 * (done + 1)) == (mode == "gate")
        urgent.release()
        assert finishes(background, 5 * (done + 1))


def test_the_spacing_can_be_changed_while_running(rig):
    rig.start(priority="high")
    background = rig.start(priority="low")
    with serving(background):
        forecast_of(background)
    for setting, planned, points in [
        ("4", {"spacing_kernels": 4, "spacing_seconds": None}, [10]),
        ("20ms", {"spacing_kernels": None, "spacing_seconds": 0.02}, [1, 2]),
    ]:
        rig.deft("set", background.pid, "--sync-every", setting)
        forecast_when(background, lambda forecast, planned=planned: planned.items() <= forecast.items())
        assert background.status()["sync_every"] == setting
        # A stream that runs dry in mid-request, on a busy machine, gets one more.
        assert min(points_in_a_request(background) for _ in range(3)) in points
    rig.deft("set", background.pid, "--sync-every", "auto")
    forecast_when(background, lambda forecast: forecast["spacing_seconds"] < 0.02)
    assert points_in_a_request(background) > 2


def test_periodic_requests_are_anticipated_until_they_stop(rig):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", min_share="0")
    with serving(background, LONG_KERNELS):
        with serving(urgent, [300], period_us=FRAME_US):
            row = row_when(urgent, lambda row: row["anticipated_bursts"] >= 3)
        assert row["demand"]["rate_hz"] == pytest.approx(1e6 / FRAME_US, rel=0.3)
        time.sleep(3 * FRAME_US / 1e6)  # The last guess comes and goes.
        row_when(urgent, lambda row: row["state"] == "idle")
        held, completed = background.status()["held_seconds"], background.completed()
        wait_until(lambda: background.completed() > completed + 30)
        assert background.status()["held_seconds"] == held


def test_nothing_is_timed_where_all_streams_share_one_queue(rig):
    rig.start(priority="high")
    background = rig.start(priority="low", env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    background.do("launch", stream="side2", sync_every=1)
    background.do("release", by_kernel=True, stream="side2")  # Loading a kernel may wait for the others.
    for _ in range(3):
        background.block(stream="side")
        background.do("release", by_kernel=True, stream="side2")
        background.do("sync", stream="side")
    background.do("serve", kernels=LONG_KERNELS * 4, requests=3)
    assert points_in_a_request(background, LONG_KERNELS * 4) <= len(LONG_KERNELS) + 1


def test_random_requests_are_not_anticipated(rig):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low")
    with serving(background, LONG_KERNELS):
        forecast_when(background)
        urgent.do("serve", kernels=[300], period_us=FRAME_US, random=True, requests=30)
        assert urgent.status()["anticipated_bursts"] == 0


@pytest.mark.sim_only  # A real GPU would run every block of those grids.
def test_memory_is_bounded_under_endless_shapes(rig):
    def serve_and_measure(launches):
        background.do("serve", kernels=[0] * 500, new_shapes=True, requests=launches // 500)
        return int(Path(f"/proc/{background.pid}/statm").read_text().split()[1]) * 4096

    rig.start(priority="high")
    background = rig.start(priority="low")
    wait_until(lambda: serve_and_measure(20_000) and background.status()["forecast"])
    warm = serve_and_measure(40_000)
    launches = 150_000
    # Remembering no more than a key and a duration for each would take 16 bytes.
    assert serve_and_measure(launches) - warm < 12 * launches
