"""A held job stops where all its ranks can, and not with one of them spinning for another."""

import time

import pytest
from coupled_ranks import STEP, ranks_in_one_process, start_rank
from harness import checksum_of, stays, wait_until


def stops_together(urgents, arrivals):
    """Holds the job once. The count of arrivals at collectives is odd while one of its two ranks spins."""
    before = arrivals()
    wait_until(lambda: arrivals() > before + 20)
    for urgent in urgents:
        urgent.block()
    time.sleep(0.06)
    count = arrivals()
    rests = stays(lambda: arrivals() == count, 0.04)
    for urgent in urgents:
        urgent.release()
    return rests and count % 2 == 0


def check_that_it_stops_together(urgents, arrivals):
    """Not in every hold: a collective may have to be learnt, and a busy host lets a catch-up run out."""
    wait_until(lambda: all(stops_together(urgents, arrivals) for _ in range(5)))


@pytest.mark.parametrize("collective", ["ncclMeet", "meet"])
def test_a_stream_catches_up_with_one_that_spins_for_it(rig, collective):
    urgent = rig.start(priority="high")
    job = ranks_in_one_process(rig, collective, min_share="0")
    check_that_it_stops_together([urgent], lambda: job.do("progress")["word"])


@pytest.mark.sim_only
@pytest.mark.parametrize("slow_mode", ["gate", "sync"])
def test_a_rank_catches_up_with_one_that_spins_on_another_gpu(rig, slow_mode):
    rig.env["SIMCUDA_DEVICES"] = "2"
    page = rig.root / "arrivals"
    page.write_bytes(bytes(4096))
    urgents = []
    for device, kernels, mode in (0, STEP, slow_mode), (1, [], "gate"):
        env = {"CUDA_VISIBLE_DEVICES": str(device)}
        urgents.append(rig.start(priority="high", env=env))
        rank = rig.start(priority="low", min_share="0", job_id="job", mode=mode, env=env)
        address = rank.do("register_host", path=str(page))["address"]
        start_rank(rank, "side", collective="ncclMeet", kernels=kernels, arrivals=address)
    check_that_it_stops_together(urgents, lambda: int.from_bytes(page.read_bytes()[:4], "little"))


def test_catching_up_changes_no_result(rig):
    urgent = rig.start(priority="high")
    job = ranks_in_one_process(rig, "ncclMeet", steps=200)
    while job.completed() < 200 * len(STEP):
        urgent.do("serve", kernels=[500] * 4, requests=10, period_us=5000)
    assert job.checksum() == checksum_of(range(1, 200 * len(STEP) + 1))
    assert job.status()["held_seconds"] > 0


def test_a_peer_that_never_comes_does_not_free_the_job(rig):
    urgent = rig.start(priority="high")
    job = rig.start(priority="low", min_share="0")
    start_rank(job, "side", collective="ncclMeet", ranks=1, steps=1)
    job.do("join", thread="side")
    job.do("launch", count=1_000_000, us=200, stream="side2", thread="worker", wait=False)
    wait_until(lambda: job.completed() > 100)
    start_rank(job, "side", collective="ncclMeet", ranks=9, steps=1)
    wait_until(lambda: job.do("progress")["word"] == 2)
    urgent.block()
    time.sleep(0.1)
    before = job.completed()
    assert stays(lambda: job.completed() == before)


def test_long_kernels_in_two_streams_are_not_taken_for_collectives(rig):
    urgent, job = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    for name in "side", "side2":
        job.do("launch", count=1_000_000, us=3000, sync_every=20, stream=name, thread=name, wait=False)
    wait_until(lambda: job.completed() > 100)
    finished_in_holds = []
    for _ in range(6):
        urgent.block()
        before = job.completed()
        time.sleep(0.06)
        finished_in_holds.append(job.completed() - before)
        urgent.release()
        time.sleep(0.02)
    assert max(finished_in_holds) <= 2


def test_status_names_an_urgent_kernel_that_may_be_waiting_for_a_peer(rig):
    stage, background = rig.start(priority="high", name="stage"), rig.start(priority="low")
    background.do("launch", count=1_000_000, us=200, thread="worker", wait=False)
    stage.block()
    wait_until(lambda: stage.status()["quiet_seconds"] >= 1)
    assert "stage (PID" in rig.deft("status").stdout.split("with no sign of progress")[0].splitlines()[-1]
    before = background.completed()
    wait_until(lambda: background.completed() > before)  # By its minimum share.
    stage.release()
    wait_until(lambda: stage.status()["quiet_seconds"] == 0)
    assert "no sign of progress" not in rig.deft("status").stdout
