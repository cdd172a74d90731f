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
    urgent.do("wait_word", value=1, stream="side")  # Keeps the copy pending, and is no work itself.
    assert urgent.status()["state"] == "idle"
    urgent.do("copy", form="htod", asynchronous=True, stream="side")
    submit(background, 5)
    assert is_held(background)
    urgent.do("set_word", value=1)
    assert finishes(background, 5)
