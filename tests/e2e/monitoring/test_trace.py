"""DEFT_TRACE."""

import fcntl
import json
import os
import time

import pytest
from harness import stays, wait_until
from observing import read_trace


@pytest.fixture
def path(rig):
    return rig.root / "trace.json"


def spans(path, process, name):
    return read_trace(path).get(process, {}).get(name, [])


def test_a_hold_lies_within_the_urgent_burst_on_one_clock(rig, path):
    urgent = rig.start(name="urgent", priority="high", trace=path)
    background = rig.start(name="background", priority="low", min_share="0", trace=path)
    background.block()
    for _ in range(2):
        urgent.block()
        time.sleep(0.02)
        urgent.release()
        urgent.do("sync")
        urgent.do("release", value=0)
        wait_until(lambda: background.status()["state"] == "active")
    held = background.status()["held_seconds"]
    background.release()
    background.do("sync")
    assert (urgent.exit(), background.exit()) == (0, 0)

    bursts, holds = spans(path, "urgent", "burst"), spans(path, "background", "held")
    [(begin, end)] = spans(path, "background", "burst")
    assert len(bursts) == len(holds) == 2 and spans(path, "urgent", "held") == []
    for burst, hold in zip(bursts, holds, strict=True):
        assert begin < burst[0] - 2e-6 <= hold[0] < burst[1] <= hold[1] + 2e-6 < end
    assert sum(last - first for first, last in holds) == pytest.approx(held, abs=1e-4)
    assert [at for at, _ in spans(path, "background", "preempted")] == [first for first, _ in holds]


def test_what_was_under_way_at_a_kill_shows_and_work_that_came_late_is_no_preemption(rig, path):
    urgent = rig.start(priority="high")
    background = rig.start(name="late", priority="low", min_share="0", trace=path)
    urgent.block()
    background.do("launch", count=10, thread="worker", wait=False)
    wait_until(lambda: spans(path, "late", "held"))
    background.kill()
    assert {name: [end for _, end in found] for name, found in read_trace(path)["late"].items()} == {
        "burst": [None],
        "held": [None],
    }


def test_each_process_may_have_its_own_file_with_every_burst(rig):
    client = rig.start(name="server", trace=rig.root / "%p.json")
    client.do("time_requests", kernels=[100], pauses_us=[3000] * 30)
    bursts, path = client.status()["bursts"], rig.root / f"{client.pid}.json"
    client.exit()
    assert len(spans(path, "server", "burst")) == bursts > 10
    assert json.loads(path.read_text() + "]")[0]["args"] == {"version": 1}


def test_a_line_that_a_kill_cut_short_is_dropped_and_a_moved_file_begins_anew(rig, path):
    client = rig.start(name="server", trace=path)
    client.do("serve", kernels=[100], period_us=5000, thread="worker", wait=False)
    wait_until(lambda: spans(path, "server", "burst"))
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(',{"ph":"X","pi')
        file.flush()
        size = path.stat().st_size
        assert stays(lambda: path.stat().st_size == size)
    wait_until(lambda: path.stat().st_size > size)
    assert spans(path, "server", "burst")
    path.rename(rig.root / "old")
    wait_until(lambda: spans(path, "server", "burst"))


def test_spans_that_were_under_way_when_the_file_was_moved_are_whole_in_the_new_one(rig, path):
    urgent = rig.start(priority="high")
    background = rig.start(name="late", priority="low", min_share="0", trace=path)
    urgent.block()
    background.do("launch", count=10)
    wait_until(lambda: spans(path, "late", "held") and spans(path, "late", "burst"))
    old = path.rename(rig.root / "old")
    urgent.release()
    background.do("sync")
    assert background.exit() == 0
    for name in ("burst", "held"):
        [(start, end)] = spans(path, "late", name)
        assert spans(old, "late", name) == [(start, None)] and end > start


def fill(path):
    header = '[{"ph":"M","pid":0,"name":"deft_trace","args":{"version":1}}\n'
    path.write_text(header.ljust(64 << 20, "\n"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (fill, "it has reached its limit of 64 MiB"),
        (lambda path: path.write_text("my notes"), "it holds something else"),
        (os.mkfifo, "it is not a regular file"),
        (lambda path: path.symlink_to("no/such/folder"), "No such file"),
    ],
)
def test_a_file_that_cannot_be_used_gives_one_warning_and_stays_as_it_is(rig, path, spoil, cause):
    spoil(path)
    before = path.lstat()
    client = rig.start(trace=path)
    client.do("time_requests", kernels=[100], pauses_us=[30_000] * 4)
    assert (client.completed(), client.exit()) == (4, 0)
    [warning] = client.stderr().splitlines()
    assert cause in warning and "DEFT_TRACE" in warning
    assert (path.lstat().st_size, path.lstat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def test_a_switch_is_not_taken_for_a_file(rig):
    done = rig.deft("run", "--trace", "1", "--", "true", check=False)
    assert (done.returncode, "--trace takes a path" in done.stderr) == (2, True)
