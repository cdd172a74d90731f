"""A held process still gets some GPU time, so nothing starves or deadlocks."""

import time

import pytest
from harness import stays, wait_until
from held_work import finishes, is_held, submit
from serving import serving


def test_an_urgent_process_that_waits_for_a_held_one_soon_gets_its_answer(rig, mode):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", mode=mode)
    urgent.block()  # Until the background is done, as with a pipe or a collective between them.
    for steps in (1, 2):
        time.sleep(0.1)
        submit(background, 10)
        assert finishes(background, 10 * steps)
    assert urgent.status()["state"] == "active"
    assert background.status()["held_seconds"] < 0.4  # The minimum share begins only after 0.5 s.


def test_a_long_kernel_is_not_taken_for_such_a_wait_twice(rig):
    # With one work queue nothing is timed, so each launch is far longer than predicted.
    urgent = rig.start(priority="high", env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    background = rig.start(priority="low", sync_every=1)
    submit(background, 1_000_000, us=500)
    wait_until(background.completed)
    urgent.do("launch", us=120_000, sync_every=1)
    time.sleep(0.5)
    urgent.do("launch", us=120_000)
    before = background.completed()
    assert stays(lambda: background.completed() <= before + 2, 0.08)


def test_the_gate_of_a_failed_launch_is_passed_too(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="10%")
    urgent.block()
    assert background.result_of("launch", stream="side", grid=0) != 0
    background.do("sync", stream="side")
    assert urgent.status()["state"] == "active"


@pytest.mark.parametrize("percent", [2, 10])
def test_a_held_process_gets_its_share_and_no_more(rig, mode, percent):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", mode=mode, min_share=f"{percent}%", sync_every=1)
    background.do("launch", count=60, us=1000, sync_every=30)  # So that their duration is known.
    submit(urgent, 1_000_000, us=1000)
    wait_until(urgent.completed)
    submit(background, 1_000_000, us=1000)
    wait_until(lambda: background.completed() > 40)
    start, before = time.monotonic(), background.completed()
    time.sleep(2)
    share = (background.completed() - before) / 1000 / (time.monotonic() - start)
    assert 0.4 * percent < 100 * share < 1.6 * percent


def test_a_launch_on_a_second_stream_does_not_use_the_share_up(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="10%")
    background.do("launch", count=60, us=2000, stream="side", sync_every=30)
    urgent.block()
    background.do("launch", count=400, us=2000, stream="side")
    wait_until(lambda: background.completed() > 120)
    background.do("launch", count=2, us=2000, stream="side2")
    for _ in range(5):  # If the first stream's queue counted as finished, they would stop for 5 s.
        before = background.completed()
        wait_until(lambda before=before: background.completed() > before + 2, timeout=2)


def test_ordinary_requests_are_not_interrupted(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="50%", sync_every=1)
    with serving(background):
        urgent.do("serve", kernels=[1000] * 10, requests=6, period_us=20_000)
        urgent.do("launch", count=300, us=1000)
        wait_until(lambda: urgent.completed() > 70)
        before = background.completed()
        assert stays(lambda: background.completed() == before, 0.15)


def test_every_held_process_gets_a_share_but_one_that_asks_for_none(rig):
    rig.start(priority="high").block()
    modest = rig.start(priority="low", min_share="0")
    others = [
        rig.start(priority=priority, min_share=share)
        for priority, share in [(10, "1%"), (20, "20%"), (20, "5%")]
    ]
    for client in [modest, *others]:
        submit(client, 30, us=200)
    assert all(finishes(client, 30) for client in others)
    assert is_held(modest)
