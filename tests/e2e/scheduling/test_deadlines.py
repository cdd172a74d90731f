"""DEFT_SLO: a deadline buys latency, a loose one gives throughput back, and one out of reach is reported."""

import time

import pytest
from harness import stays, wait_until
from held_work import finishes, submit
from serving import forecast_of, forecast_when, learn_demand, row_when, serving


def test_an_urgent_process_publishes_its_demand_and_counts_misses(rig):
    urgent = rig.start(priority="high", slo="20x")
    assert urgent.status()["demand"] is None
    demand = learn_demand(urgent, kernel_us=5000)
    assert 0.005 <= demand["latency_seconds"] < 0.02
    assert 10 < demand["rate_hz"] < 150
    row = urgent.status()
    assert row["deadline_seconds"] == pytest.approx(20 * row["demand"]["latency_seconds"], rel=0.1)

    rig.deft("set", urgent.pid, "--slo", "50ms")
    before = row_when(urgent, lambda row: row["deadline_seconds"] == 0.05)["deadline_misses"]
    urgent.do("serve", kernels=[60_000], period_us=100_000, requests=2)
    row_when(urgent, lambda row: row["deadline_misses"] == before + 2)
    rig.deft("set", urgent.pid, "--slo", "none")
    row_when(urgent, lambda row: (row["slo"], row["deadline_seconds"]) == (None, None))


def test_a_loose_deadline_widens_the_spacing_while_it_lasts(rig):
    urgent = rig.start(priority="100")
    learn_demand(urgent)
    background = rig.start(priority="low", mode="sync")  # A simulated gate costs nothing.
    with serving(background), serving(urgent, [500], period_us=20_000):
        narrow = forecast_of(background)["spacing_seconds"]

        def is_wide(forecast):
            return forecast["spacing_seconds"] >= 4 * narrow

        rig.deft("set", urgent.pid, "--slo", "1s")
        forecast_when(background, is_wide)
        strict = rig.start(priority="100")
        forecast_when(background, lambda forecast: not is_wide(forecast))
        strict.exit()
        forecast_when(background, is_wide)
        rig.deft("set", urgent.pid, "--slo", "none")
        forecast_when(background, lambda forecast: not is_wide(forecast))


def test_a_loose_deadline_holds_nobody_unless_a_request_overruns(rig, mode):
    urgent = rig.start(priority="high", slo="5s")
    background = rig.start(priority="low", mode=mode, min_share="0")
    learn_demand(urgent, kernel_us=500)
    row_when(urgent, lambda row: not row["demand"]["holds_others"])

    def held_by_a_request():
        before = background.status()["held_seconds"]
        urgent.do("serve", kernels=[500], requests=1)
        return background.status()["held_seconds"] > before

    with serving(background):
        # On a busy machine a request may overrun. With a tight deadline, nearly every one holds.
        assert sum(held_by_a_request() for _ in range(20)) < 10
        urgent.block()
        row_when(background, lambda row: row["state"] == "held")
        urgent.release()


@pytest.mark.parametrize("other_slo", ["", "10s"])
def test_of_equals_the_earliest_deadline_goes_first(rig, mode, other_slo):
    camera, trainer = rig.start(slo="15ms", mode=mode), rig.start(slo=other_slo, mode=mode)
    with serving(trainer, [500] * 40):
        camera.do("serve", kernels=[1000] * 8, requests=20, period_us=33_000)
        before = trainer.status()["held_seconds"]
        camera.do("time_requests", kernels=[1000] * 8, pauses_us=[24_000] * 40)
    assert trainer.status()["held_seconds"] - before > 0.5 * 40 * 0.008  # Time-sliced, it would be 0.
    assert camera.status()["held_seconds"] < 0.1
    assert "cannot be met" not in camera.stderr()


@pytest.mark.parametrize("slos", [("11ms", "10s"), ("11ms", "")])
def test_a_deadline_buys_no_throughput(rig, slos):
    clients = [rig.start(slo=slo) for slo in slos]
    with serving(clients[0], [500] * 20), serving(clients[1], [500] * 20):
        time.sleep(0.7)
        before = [client.completed() for client in clients]
        time.sleep(2)
        done = [client.completed() - count for client, count in zip(clients, before, strict=True)]
    assert done[0] / sum(done) == pytest.approx(0.5, abs=0.12)


def test_equals_without_deadlines_hold_nobody(rig):
    first, second = rig.start(min_share="0"), rig.start(min_share="0")
    first.block()
    submit(second, 5)
    assert finishes(second, 5)
    assert (second.status()["points"], second.status()["held_seconds"]) == (0, 0)


@pytest.mark.sim_only
def test_two_jobs_with_deadlines_cannot_win_one_gpu_each(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    jobs = [rig.start(devices=(0, 1), slo="50ms", min_share="0", job_id=name) for name in "ab"]
    for _ in range(3):
        for job in jobs:
            for device in (0, 1):
                job.do("launch", device=device, sync_every=1)
        time.sleep(0.15)
    held = [job.status(device)["held_seconds"] for job in jobs for device in (0, 1)]
    # Each has one rank that waits, on the GPU, for its other rank.
    jobs[0].block(device=0)
    jobs[1].block(device=1)
    jobs[0].do("launch", device=1, sync_every=1)
    jobs[1].do("launch", device=0, sync_every=1)
    assert [job.status(device)["held_seconds"] for job in jobs for device in (0, 1)] == held


def test_a_kernel_in_the_way_of_a_deadline_is_named_once(rig):
    urgent = rig.start(priority="high", slo="1.5x")
    learn_demand(urgent)
    background = rig.start(priority="low")
    with serving(background, [8000]):
        row = row_when(background, lambda row: row["obstacle"] and row["obstacle"]["seconds"] > 0.006)
        assert row["obstacle"] == {"kernel": "spin", "seconds": pytest.approx(0.008, rel=0.25)}
        wait_until(background.stderr)
        assert stays(lambda: len(background.stderr().splitlines()) == 1, 0.8)
        assert "spin runs for" in background.stderr()
        assert "DEFT_SLO" in background.stderr()
        rig.deft("set", urgent.pid, "--slo", "1s")
        row_when(background, lambda row: row["obstacle"] is None)


def test_a_deadline_shorter_than_the_request_gives_one_warning(rig):
    urgent = rig.start(priority="high", slo="1ms")
    learn_demand(urgent, kernel_us=3000)
    assert "deadline of 1.00 ms cannot be met" in wait_until(urgent.stderr)
    assert stays(lambda: len(urgent.stderr().splitlines()) == 1, 0.6)
    assert urgent.status()["deadline_misses"] > 20
