"""DEFT_MODE=observe: a process that is measured, but neither holds nor is held."""

import os

import pytest
from harness import stays, wait_until
from held_work import finishes, submit
from serving import row_when


@pytest.mark.parametrize("observer", ["urgent", "background"])
def test_observing_can_be_switched_off_and_on_in_a_running_process(rig, observer):
    modes = {observer: "observe"}
    urgent = rig.start(priority="high", mode=modes.get("urgent", ""))
    background = rig.start(priority="low", min_share="0", mode=modes.get("background", ""))
    switched = urgent if observer == "urgent" else background
    urgent.block()
    submit(background, 10)
    assert finishes(background, 10)
    row = background.status()
    assert (row["launches"], row["points"], row["held_seconds"]) == (10, 0, 0)
    assert switched.status()["mode"] == "observe"

    assert "mode observe -> auto" in rig.deft("set", switched.pid, "--mode", "auto").stdout
    row_when(background, lambda row: row["outranked"])
    submit(background, 10)
    row_when(background, lambda row: row["state"] == "held")
    assert stays(lambda: background.completed() == 10)

    rig.deft("set", switched.pid, "--mode", "observe")
    assert finishes(background, 20)


def test_a_pause_stops_an_observer(rig):
    client = rig.start(mode="observe")
    rig.deft("pause", client.pid)
    wait_until(lambda: client.status()["state"] == "paused")
    submit(client, 10)
    assert stays(lambda: client.completed() == 0)
    rig.deft("resume", client.pid)
    assert finishes(client, 10)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("setting", [["low"], ["--weight", "2"], ["--compute-limit", "50%"]])
def test_what_root_sets_ends_the_observing(rig, setting):
    client = rig.start(mode="observe")
    rig.deft("set", client.pid, *setting)
    row_when(client, lambda row: row["mode"] == "gate")
    rig.deft("set", client.pid, "--mode", "observe")
    row_when(client, lambda row: row["mode"] == "observe")
