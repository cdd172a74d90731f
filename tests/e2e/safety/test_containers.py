"""Processes in PID, mount and IPC namespaces of their own, as containers have."""

import json
import shlex
import subprocess

import pytest
from harness import DEFT, TIMEOUT, wait_until
from held_work import finishes, is_held, submit
from isolation import UNSHARE, container

OWN_SHM = "mount -t tmpfs shm /dev/shm"


def sharing(rig, unshare=UNSHARE):
    """As `docker run -v FOLDER:/run/deft`: a /dev/shm of its own, and the table at the default place."""
    rig.dir.mkdir(exist_ok=True)
    bind = f"mount --bind {shlex.quote(str(rig.dir))} /run/deft"
    prefix = container("mount -t tmpfs tmpfs /run", "mkdir /run/deft", bind, OWN_SHM, unshare=unshare)
    return {"prefix": prefix, "dir": "", "env": {"SIMCUDA_DIR": "/run/deft/sim"}}


def test_containers_that_share_only_the_folder_are_scheduled(rig, mode):
    urgent = rig.start(priority="high", **sharing(rig))
    background = rig.start(priority="low", mode=mode, min_share="0", **sharing(rig))
    assert [row["namespace_pid"] for row in rig.processes()] == [1, 1]
    assert [row["pid"] for row in rig.processes()] == [urgent.pid, background.pid]
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    assert background.status()["mode"] == mode
    assert urgent.stderr() + background.stderr() == ""
    urgent.kill()
    assert finishes(background, 5)
    wait_until(lambda: len(rig.processes()) == 1)


def test_a_container_with_a_clock_of_its_own_is_scheduled(rig):
    urgent = rig.start(priority="high", **sharing(rig, [*UNSHARE, "--time", "--monotonic", "86400"]))
    background = rig.start(priority="low", min_share="0", **sharing(rig))
    urgent.block()
    submit(background, 5)
    assert is_held(background)


@pytest.mark.parametrize("unshare", [UNSHARE, UNSHARE[:-1]], ids=["own IPC", "host's IPC"])
def test_a_process_with_a_priority_says_that_its_table_is_private(rig, unshare):
    private = {
        "prefix": container(OWN_SHM, unshare=unshare),
        "dir": "/dev/shm/deft",
        "env": {"SIMCUDA_DIR": "/dev/shm/sim"},
    }
    (line,) = rig.start(priority="high", **private).stderr().splitlines()
    assert "/dev/shm/deft is private to this container" in line
    assert "/run/deft" in line
    assert rig.start(**private).stderr() == ""


def test_the_doctor_tells_a_private_table_from_a_shared_one(rig):
    def verdict(prefix):
        env = rig.env | {"DEFT_DIR": "", "SIMCUDA_DIR": ""}
        done = subprocess.run(
            [*prefix, DEFT, "doctor", "--json"], env=env, capture_output=True, timeout=TIMEOUT
        )
        return next(
            row["result"] for row in json.loads(done.stdout)["checks"] if row["check"] == "containers"
        )

    assert verdict(container(OWN_SHM)) == "warning"
    assert verdict(sharing(rig)["prefix"]) == "ok"


@pytest.mark.sim_only
def test_twins_in_other_containers_get_metrics_of_their_own(rig):
    for _ in range(2):
        rig.start(name="twin", **sharing(rig))
    command = [*sharing(rig)["prefix"], DEFT, "metrics", "--dir", "/run/deft"]
    text = subprocess.check_output(command, env=rig.env | {"SIMCUDA_DIR": ""}, text=True, timeout=TIMEOUT)
    series = [line for line in text.splitlines() if line.startswith("deft_process_priority")]
    assert len(set(series)) == 2
    assert "pid=" not in text
