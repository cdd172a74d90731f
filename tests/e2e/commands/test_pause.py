"""deft pause and deft resume. tests/examples/test_lab_users.py has what needs several users."""

import os
import signal
import sys

import pytest
from harness import DEFT, stays, wait_until
from held_work import finishes, submit
from programs import PRELUDE


def is_paused(client, completed=0):
    wait_until(lambda: client.status()["state"] == "paused")
    submit(client, 10)
    return stays(lambda: client.completed() == completed)


def test_a_paused_process_runs_on_and_holds_nobody(rig, mode):
    urgent = rig.start(priority="high", name="serve", mode=mode)
    other = rig.start(min_share="0")
    assert rig.deft("pause", "serve").stdout.endswith(": paused\n")
    assert is_paused(urgent)
    submit(other, 10)
    assert finishes(other, 10)
    assert rig.deft("pause", urgent.pid).stdout.endswith(": was paused already\n")
    assert rig.deft("resume", "serve").stdout.endswith(": resumed\n")
    assert finishes(urgent, 10)


def test_a_pause_stops_work_that_is_under_way(rig):
    client = rig.start(sync_every=1_000_000)
    submit(client, 10_000_000, us=100)
    wait_until(client.completed)
    rig.deft("pause", client.pid)
    wait_until(lambda: (done := client.completed()) and stays(lambda: client.completed() == done, 0.7))


@pytest.mark.parametrize("reach", ["job", "user"])
def test_a_pause_reaches_the_later_processes_of_a_job_or_user(rig, reach):
    first, second, other = (rig.start(job_id=job) for job in ("train", "train", "other"))
    target = first.pid if reach == "job" else os.geteuid()
    rig.deft("pause", f"--{reach}", target)
    late = rig.start(job_id="train")
    assert all(is_paused(client) for client in (first, second, late))
    assert "deft resume" in late.stderr()
    assert (other.status()["state"] == "paused") == (reach == "user")
    rig.deft("resume", f"--{reach}", "train" if reach == "job" else target)
    assert all(finishes(client, 10) for client in (first, second, late))
    assert rig.start(job_id="train").status()["state"] == "idle"


def test_a_parked_process_hands_its_jobs_pause_on_and_a_dead_one_does_not(rig):
    first, parked = rig.start(job_id="train"), rig.start(job_id="train", park_after="100ms")
    rig.deft("pause", "--job", "train")
    wait_until(lambda: parked.status()["state"] == "parked")
    first.kill()
    late = rig.start(job_id="train")
    assert is_paused(late)
    late.kill()
    parked.kill()
    assert rig.start(job_id="train").status()["state"] == "idle"


def test_a_user_can_be_paused_before_anything_has_run(rig):
    rig.deft("pause", "--user", os.geteuid())
    assert is_paused(rig.start())


def test_no_pause_is_lost_to_another_command(rig):
    client = rig.start()
    rig.start_program(
        ["sh", "-c", f"while {DEFT} set {client.pid} --slo 1s >/dev/null; do :; done"], deft=False
    )
    for _ in range(15):
        assert rig.deft("pause", client.pid).stdout.endswith(": paused\n")
        assert rig.deft("resume", client.pid).stdout.endswith(": resumed\n")


def test_a_pause_outlasts_its_table_and_garbage_pauses_nobody(rig):
    paused, other = rig.start(), rig.start()
    rig.deft("pause", paused.pid)
    assert is_paused(paused)
    assert stays(lambda: paused.completed() == 0, 0.3)  # It notes its settings ten times a second.
    (table,) = rig.dir.glob("*.table")
    table.write_bytes(b"\x55" * table.stat().st_size)
    wait_until(lambda: "repaired" in paused.stderr() and "repaired" in other.stderr())
    wait_until(lambda: (paused.status() or {}).get("state") == "paused")
    submit(other, 10)
    assert finishes(other, 10)


WAITS = (
    PRELUDE
    + """
start()
before = c.create_string_buffer(256)
libc.sigaction(signal.SIGINT, None, before)
print("started", flush=True)
input()
after = c.create_string_buffer(256)
libc.sigaction(signal.SIGINT, None, after)
assert before.raw[:8] == after.raw[:8], "the handler has changed"
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
try:
    launch()
    print("launched", flush=True)
    cuda.cuCtxSynchronize()
    time.sleep(60)
except KeyboardInterrupt:
    sys.exit(5)
"""
)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 5), (signal.SIGTERM, 7), (signal.SIGHUP, -1)])
def test_a_paused_process_that_waits_for_the_gpu_ends_on_a_signal(rig, number, code):
    program = rig.start_program(["env", "--default-signal", sys.executable, "-c", WAITS])
    program.read_line()
    rig.deft("pause", program.pid)
    wait_until(lambda: program.status()["state"] == "paused")
    program.send("go on")
    program.read_line()
    assert stays(lambda: program.status()["gpu_seconds"] == 0, 0.3)
    program.signal(number)
    assert program.process.wait(30) == code, program.stderr()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["pause"], 2, "TARGET is required"),
        (["pause", "nothing"], 1, 'has the name "nothing"'),
        (["resume", "--user", "no such user"], 1, 'there is no user "no such user"'),
        (["pause", "--user", "--job", "1"], 2, "excludes"),
    ],
)
def test_a_wrong_target_is_named(rig, arguments, code, message):
    done = rig.run([DEFT, *arguments], check=False, deft=False)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
