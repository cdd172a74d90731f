"""Where the examples and their tools are, and the check that they share."""

from harness import stays, wait_until
from held_work import finishes, submit
from observing import ROOT

EXAMPLES = ROOT / "examples"
CONDA_PREFIX = ROOT / ".deps" / "examples"
# Without it, a held process still gets a time slice now and then.
STRICT = {"DEFT_MIN_SHARE": "0"}


def priorities(rig):
    return [row["priority"] for row in rig.processes()]


def assert_holds(rig, urgent, background):
    """The two are all that the table lists, and one's work waits for the other's."""
    urgent.block()
    submit(background, 5)
    wait_until(lambda: [row["state"] for row in rig.processes()] == ["active", "held"])
    assert stays(lambda: background.completed() == 0)
    urgent.release()
    assert finishes(background, 5)
    assert [row["mode"] for row in rig.processes()] == ["gate", "gate"]
    assert urgent.stderr() + background.stderr() == ""


def stand_in(rig, folder, name, script):
    """Puts a shell script on the PATH, ahead of any real program of that name."""
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    rig.env["PATH"] = f"{folder}:{rig.env['PATH']}"
