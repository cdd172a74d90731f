"""Deft tells when a process is active with no help from it."""

import time

import pytest
from harness import stays, wait_until
from held_work import finishes, is_held, submit

WAITS = ["stream", "context", "event", "poll_event", "poll_stream", "copy", "callback"]


@pytest.fixture(scope="module")
def urgent(module_rig):
    module_rig.start(priority="low")
    return module_rig.start(priority="high")


def turns_idle(client):
    return wait_until(lambda: client.status()["state"] == "idle")


@pytest.mark.parametrize("stream", ["default", "per_thread", "side"])
@pytest.mark.parametrize("wait", [*WAITS, None])
def test_a_process_is_active_until_its_work_ends_however_it_learns_that(urgent, stream, wait):
    assert turns_idle(urgent)
    urgent.block(stream=stream, thread="worker")
    if wait:
        urgent.do("sync", kind=wait, stream=stream, thread="worker", wait=False)
    assert stays(lambda: urgent.status()["state"] == "active", seconds=0.05)
    urgent.release()
    urgent.do("join", thread="worker")
    assert turns_idle(urgent)


def test_waiting_for_one_stream_does_not_end_the_work_of_another(urgent):
    urgent.block(stream="side")
    urgent.do("launch", stream="side2", sync_every=1)
    assert stays(lambda: urgent.status()["state"] == "active")
    urgent.release()
    assert turns_idle(urgent)


@pytest.mark.parametrize("alone", [True, False])
def test_each_request_is_one_burst(rig, alone):
    if not alone:
        rig.start(priority="low")
    client = rig.start(priority="high")
    assert (client.status()["state"], client.status()["bursts"]) == ("idle", 0)
    for _ in range(5):
        client.do("launch", us=100, sync_every=1)
        time.sleep(0.01)
    assert client.status()["bursts"] == 5


def test_an_input_copy_already_closes_the_gates(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    urgent.do("large_buffers", bytes=32 << 20)
    submit(background, 1_000_000, us=100)
    wait_until(background.completed)
    urgent.do("large_copy", form="htod", count=4, stream="side")
    wait_until(lambda: background.status()["held_seconds"] > 0)
    assert urgent.status()["launches"] == 0


def test_a_stream_that_only_waits_holds_nobody_until_its_wait_is_over(rig, mode):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0", mode=mode)
    urgent.do("launch", us=20_000, stream="side")
    urgent.do("wait_word", value=1, stream="side")  # A doorbell for the next request.
    urgent.block(stream="side")
    submit(background, 5)
    assert finishes(background, 5)
    assert urgent.status()["state"] == "idle"
    urgent.do("set_word", value=1)
    wait_until(lambda: urgent.status()["state"] == "active")
    submit(background, 5)
    assert is_held(background, 5)


@pytest.mark.sim_only
def test_a_parked_process_outranks_nobody_until_it_wakes(rig):
    urgent, background = (
        rig.start(priority="high", park_after="100ms"),
        rig.start(priority="low", min_share="0"),
    )
    wait_until(lambda: urgent.status()["state"] == "parked")
    background.do("launch", count=5, sync_every=5)
    assert (background.status()["outranked"], background.status()["points"]) == (False, 0)
    urgent.block()
    submit(background, 5)
    assert is_held(background, 5)
