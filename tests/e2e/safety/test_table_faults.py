"""Faults of the table and the ledger: one warning, the application runs on, and coordination resumes."""

import contextlib
import fcntl
import json
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import DEFT, wait_until
from held_work import finishes, is_held, submit
from isolation import container
from observing import Terminal
from placing import DEVICE_UNAVAILABLE, applicant, gpus, holders, placed, queued, uuid_of
from stage import wait_for_state

pytestmark = pytest.mark.sim_only

TABLE = f"{uuid_of(0)}.v2.table"
LEDGER = "placement.ledger"
OTHER_VERSION = b"DEFTTABL\x63"


def overwrite(path, content):
    """In place, without truncating."""
    with path.open("r+b", buffering=0) as file:
        file.write(content)


def noise(path):
    overwrite(path, random.Random(7).randbytes(path.stat().st_size))


def zeros(path):
    overwrite(path, bytes(path.stat().st_size))


def empty(path):
    os.truncate(path, 0)


def keep_the_header(path):
    os.truncate(path, 4096)


def write_a_newline(path):
    """As `echo > FILE` does."""
    path.write_text("\n")


def delete_folder(path):
    """By way of another name, since the members soon make their files again."""
    shutil.rmtree(path.parent.rename(path.parent.with_name("deleted")))


def replace_with_a_copy(path):
    os.replace(shutil.copy(path, path.with_name("copy")), path)


def warning(client):
    (line,) = wait_until(client.stderr).splitlines()
    return line


def runs(client):
    client.do("launch", count=3, sync_every=3)
    return finishes(client, 3)


def locks_on(path):
    info = path.stat()
    name = f" {os.major(info.st_dev):02x}:{os.minor(info.st_dev):02x}:{info.st_ino} "
    return len(
        {lock.partition(name)[2] for lock in Path("/proc/locks").read_text().splitlines() if name in lock}
    )


def priorities(rig):
    """Empty while the table is unreadable."""
    status = json.loads(rig.deft("status", "--json", check=False).stdout)
    return [row["priority"] for gpu in status["gpus"] for row in gpu["processes"]]


def test_a_process_runs_on_beside_a_table_that_it_cannot_join_and_joins_once_it_can(rig):
    rig.start().kill()
    sound = rig.dir / TABLE
    content = sound.read_bytes()
    causes = {
        "symlink": (lambda path: path.symlink_to(sound), "is damaged or not a Deft table; remove it"),
        "dangling": (lambda path: path.symlink_to(rig.root / "absent"), "not a Deft table"),
        "fifo": (os.mkfifo, "not a Deft table"),
        "garbage": (lambda path: path.write_bytes(b"?" * len(content)), "not a Deft table"),
        "version": (lambda path: path.write_bytes(OTHER_VERSION + content[9:]), "a table of version 99"),
        "full": (lambda path: path.write_bytes(content), "is full, with 1024 processes"),
    }
    for name, (make, _) in causes.items():
        (rig.root / name).mkdir()
        make(rig.root / name / TABLE)
    clients = {}
    with (rig.root / "full" / TABLE).open("r+b") as full:
        fcntl.lockf(full, fcntl.LOCK_EX)  # Every slot.
        for name, (_, cause) in causes.items():
            clients[name] = client = rig.start(dir=rig.root / name, name=name, min_share="0")
            assert runs(client)
            assert "running without scheduling" in warning(client)
            assert cause in warning(client)
            assert set(os.listdir(rig.root / name)) - {"usage"} == {TABLE}
            if name != "full":
                (rig.root / name / TABLE).unlink()
    assert sound.read_bytes() == content
    assert not (rig.root / "absent").exists()

    for name, client in clients.items():
        rig.env["DEFT_DIR"] = str(rig.root / name)
        assert wait_until(client.status)["name"] == name
        assert warning(client)
    rig.start(priority="high").block()
    submit(clients["full"], 1)
    wait_for_state(clients["full"], "held")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("mount -t tmpfs -o ro tmpfs {}", "Read-only file system; give this user access"),
        ("mount -t tmpfs -o size=64k tmpfs {}", "No space left on device; free 2 MiB"),
        (
            "mount -t tmpfs -o size=64k tmpfs {0} && printf 'DEFTTABL\\2' >{0}/{1} && truncate -s2M {0}/{1}",
            "No space left on device; free 2 MiB",
        ),
        ("ulimit -f 100", "raise `ulimit -f`"),
    ],
    ids=["read-only", "full", "full under a sparse table", "file size limit"],
)
def test_a_process_runs_on_where_no_table_can_be_written(rig, step, cause):
    rig.dir.mkdir()
    prefix = container(step.format(shlex.quote(str(rig.dir)), TABLE))
    client = rig.start(prefix=prefix, env={"SIMCUDA_DIR": ""})
    assert runs(client)
    assert cause in warning(client)
    assert set(os.listdir(f"/proc/{client.pid}/root{rig.dir}")) <= {TABLE, "usage"}
    assert client.exit() == 0


def test_a_process_with_no_descriptor_left_runs_on_and_joins_once_it_has_one(rig):
    client = rig.start(devices=(), env={"SIMCUDA_DIR": ""})
    client.do("init")
    limits = resource.prlimit(client.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(client.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client.do("retain")
    assert "Too many open files; raise `ulimit -n`" in warning(client)
    resource.prlimit(client.pid, resource.RLIMIT_NOFILE, limits)
    client.open()
    assert runs(client)
    wait_until(client.status)


def test_a_table_on_a_disk_schedules_with_sync_points(rig, tmp_path):
    if subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("the temporary folder is on tmpfs")
    rig.env["DEFT_DIR"] = str(tmp_path)
    rig.start(priority="high").block()
    background = rig.start(priority="low", min_share="0")
    submit(background, 5)
    assert is_held(background)
    assert "gates need DEFT_DIR on tmpfs" in warning(background)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (delete_folder, "was deleted or replaced"),
        (replace_with_a_copy, "was deleted or replaced"),
        (noise, "was overwritten"),
        (zeros, "was overwritten"),
    ],
)
def test_priorities_hold_again_after_a_fault_in_use(rig, fault, cause):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", min_share="0", sync_every=1, name="trainer")
    rig.deft("set", "trainer", "10", "--sync-every", "2", "--mode", "sync")
    wait_until(lambda: background.status()["mode"] == "sync")  # So it has seen the change.
    rig.deft("set", "trainer", "--mode", "gate")
    wait_until(lambda: background.status()["mode"] == "gate")
    urgent.block()
    submit(background, 5)
    assert is_held(background)

    fault(rig.dir / TABLE)
    wait_until(lambda: priorities(rig) == [75, 10])
    wait_for_state(urgent, "active")
    row = background.status()
    assert (row["name"], row["sync_every"], row["mode"]) == ("trainer", "2", "gate")
    urgent.release()
    assert finishes(background, 5)  # No gate stays closed.

    wait_for_state(urgent, "idle")
    # It gives up the old gate a heartbeat after it shows in the table, and sets up the new one at the next
    # point at which the GPU has run dry. A few short kernels could be over before that.
    background.do("launch", count=200, us=1000, sync_every=4)
    rig.start(priority="high").block()
    background.do("launch", count=5)  # A sync point would block this thread.
    assert is_held(background, 205)
    for client in (urgent, background):
        assert cause in warning(client)
        assert client.exit() == 0
    assert set(os.listdir(rig.dir)) - {"usage"} == {TABLE}


@pytest.mark.parametrize("fault", [empty, keep_the_header, write_a_newline])
def test_members_outlive_a_truncated_table_and_keep_their_slots(rig, fault):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", min_share="0", mode="sync")
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    for _ in range(2):
        fault(rig.dir / TABLE)
        wait_until(lambda: priorities(rig) == [75, 25])
        assert locks_on(rig.dir / TABLE) == 2
    urgent.release()
    assert finishes(background, 5)

    wait_for_state(urgent, "idle")
    rig.start(priority="high").block()
    submit(background, 5)
    assert is_held(background, 5)
    assert (urgent.exit(), background.exit()) == (0, 0)


def test_a_stopped_member_keeps_its_slot_while_newcomers_repair_the_table(rig):
    member = rig.start()
    member.signal(signal.SIGSTOP)
    empty(rig.dir / TABLE)
    assert rig.processes() == []
    newcomers = [rig.start(devices=()) for _ in range(4)]
    for client in newcomers:
        client.send("open")
    for client in newcomers:
        client.receive()
        assert client.stderr() == ""
    member.signal(signal.SIGCONT)
    wait_until(lambda: len(rig.processes()) == 5)
    assert locks_on(rig.dir / TABLE) == 5


def test_top_outlives_a_truncated_table(rig):
    rig.start(name="first")
    with contextlib.closing(Terminal(rig)) as top:
        top.wait_for("first")
        empty(rig.dir / TABLE)
        rig.start(name="newcomer")
        top.wait_for("(?=.*newcomer)(?=.*first)")


def test_a_job_that_has_not_started_cuda_has_no_handler(rig):
    show = ["grep", "-E", "'SigCgt|SigIgn|SigBlk'", "/proc/self/status"]
    plain = subprocess.check_output(show, text=True)
    assert rig.deft("run", "--gpu", "auto", "--", *show).stdout == plain


def test_another_version_in_its_place_frees_the_held_work_and_is_left_there(rig):
    rig.start(priority="high").block()
    background = rig.start(priority="low", min_share="0")
    submit(background, 5)
    assert is_held(background)
    overwrite(rig.dir / TABLE, OTHER_VERSION)
    assert finishes(background, 5)
    assert "overwritten with a table of another version" in warning(background)
    assert (rig.dir / TABLE).read_bytes().startswith(OTHER_VERSION)


def test_members_stay_together_while_they_cannot_have_a_new_table(rig):
    rig.dir.mkdir(0o770)
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    delete_folder(rig.dir / TABLE)
    assert "was not open to all users" in warning(background)
    assert (background.completed(), rig.dir.exists()) == (0, False)
    urgent.release()
    assert finishes(background, 5)


def test_a_parked_process_and_a_running_top_follow_a_new_table(rig):
    client = rig.start(park_after="100ms", name="sleeper")
    wait_for_state(client, "parked")
    with contextlib.closing(Terminal(rig)) as top:
        top.wait_for("sleeper")
        (rig.dir / TABLE).unlink()
        rig.start(name="newcomer")
        top.wait_for("(?=.*newcomer)(?=.*sleeper)(?=.*parked)")
    assert runs(client)


def test_reservations_and_the_queue_outlast_their_ledger(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    own = placed(rig, exclusive=1)
    shared = rig.start(devices=(), prefix=[DEFT, "run", "--gpu", "auto", "--exclusive", "--"])
    shared.do("init")
    waiter = queued(rig, exclusive=1)

    def holder_pids():
        readable = rig.deft("gpus", check=False).returncode == 0
        return readable and [holder["pid"] for holder in holders(rig)]

    for fault in (os.unlink, noise, empty):
        fault(rig.dir / LEDGER)
        wait_until(lambda: holder_pids() == [own.pid, shared.pid])
        assert applicant(rig).result_of("init") == DEVICE_UNAVAILABLE
    assert all("has recorded its reservation again" in warning(holder) for holder in (own, shared))
    assert "queues again" in waiter.stderr()
    wait_until(lambda: len(gpus(rig)["queue"]) == 1)
    shared.kill()
    waiter.receive()
