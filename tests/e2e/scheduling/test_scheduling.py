"""Who runs when: priorities, both kinds of point, and their spacing."""

import signal

import pytest
from harness import stays, wait_until
from held_work import finishes, is_held, submit


@pytest.fixture
def start_low(rig, mode):
    return lambda priority="low", **options: rig.start(priority=priority, mode=mode, min_share="0", **options)


def test_urgent_work_holds_the_background_until_it_has_finished(rig, start_low, mode):
    urgent, background = rig.start(priority="high"), start_low()
    urgent.block()
    submit(background, 10)
    assert is_held(background)
    urgent.release()  # It never learns that its work has finished.
    assert finishes(background, 10)
    row = background.status()
    assert (row["mode"], row["launches"]) == (mode, 10)
    assert row["held_seconds"] >= 0.1
    assert urgent.status()["held_seconds"] == 0
    assert background.stderr() + urgent.stderr() == ""


def test_work_under_way_stops_at_the_next_point(rig, start_low):
    urgent, background = rig.start(priority="high"), start_low(sync_every=1)
    submit(background, 200, us=5000)
    wait_until(background.completed)
    urgent.block()
    at_request = background.completed()
    assert stays(lambda: background.completed() <= at_request + 2, seconds=0.3)
    assert at_request < 190
    urgent.release()
    assert finishes(background, 200)


def test_a_gate_does_not_block_the_host(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    urgent.block()
    background.do("launch", count=50)
    assert is_held(background)


@pytest.mark.parametrize("other", ["normal", "low"])
def test_without_a_more_urgent_process_there_are_no_points(rig, start_low, other):
    peer, client = rig.start(priority=other), start_low("normal")
    peer.block()
    client.do("launch", count=10)
    assert finishes(client, 10)
    assert (client.status()["points"], client.status()["outranked"]) == (0, False)


def test_points_end_when_the_urgent_process_leaves(rig, start_low):
    urgent, background = rig.start(priority="high"), start_low(sync_every=1)
    background.do("launch", count=5, sync_every=5)
    assert urgent.exit() == 0
    background.do("launch", count=5, sync_every=5)
    assert background.status()["points"] == 5


def test_a_middle_priority_is_held_from_above_and_holds_those_below(rig, start_low):
    top, middle, bottom = rig.start(priority=52), start_low(51), start_low(50)
    top.block()
    middle.block(thread="worker", wait=False)
    submit(bottom, 5)
    assert is_held(middle)
    top.release()
    wait_until(lambda: top.status()["state"] == "idle")
    assert middle.status()["state"] == "active"
    assert is_held(bottom)
    middle.release()
    assert finishes(bottom, 5)


def test_one_urgent_process_going_idle_does_not_reopen_the_gate(rig, start_low):
    steady, busy, background = rig.start(priority="high"), rig.start(priority="high"), start_low()
    steady.block()
    submit(background, 5)
    busy.do("launch", count=50, sync_every=1)
    assert is_held(background)
    steady.release()
    assert finishes(background, 5)


def test_a_process_that_joins_during_a_request_is_held(rig, start_low):
    rig.start(priority="high").block()
    background = start_low()
    submit(background, 5)
    assert is_held(background)


def test_a_change_of_priority_takes_effect_at_once(rig, start_low):
    urgent, background = rig.start(priority="high"), start_low()
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    rig.deft("set", background.pid, "high")
    assert finishes(background, 5)
    rig.deft("set", urgent.pid, "100")
    submit(background, 5)
    assert is_held(background, completed=5)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_urgent_process_frees_the_others(rig, start_low, number):
    urgent, background = rig.start(priority="high"), start_low()
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    urgent.signal(number)
    assert finishes(background, 5)
    if number == signal.SIGKILL:
        wait_until(lambda: len(rig.processes()) == 1)
        return
    assert urgent.status()["state"] == "stopped"
    urgent.signal(signal.SIGCONT)
    wait_until(lambda: urgent.status()["state"] == "active" and background.status()["outranked"])
    submit(background, 5)
    assert is_held(background, completed=5)


@pytest.mark.parametrize(("every", "points"), [(1, 40), (4, 10), (16, 3)])
def test_a_count_spaces_the_points(rig, start_low, every, points):
    rig.start(priority="high")
    background = start_low(sync_every=every)
    background.block()  # Keeps the stream from draining, after which a point is due at once.
    background.do("launch", count=39)
    assert background.status()["points"] == points


def test_a_time_spaces_the_points_by_measured_durations(rig, start_low):
    rig.start(priority="high")
    background = start_low(sync_every="10s")

    def points_in_a_step():
        before = background.status()["points"]
        background.do("launch", count=20, us=2000, sync_every=20)
        return background.status()["points"] - before

    assert points_in_a_step() > 1  # An unknown kernel counts as long.
    wait_until(lambda: points_in_a_step() == 1)


def test_a_kernel_longer_than_the_spacing_gets_a_point_each(rig, start_low):
    rig.start(priority="high")
    background = start_low(sync_every="200us")
    background.do("launch", count=60, us=300, sync_every=20)
    assert background.status()["points"] == 60


def test_a_sync_point_does_not_wait_for_a_kernel_that_needs_a_later_launch(rig):
    rig.start(priority="high")
    background = rig.start(priority="low", mode="sync", sync_every=1)
    background.block(stream="side")
    background.do("launch", count=700, stream="side")  # At a full wait each, this would time out.
    background.release(by_kernel=True, stream="side2")
    assert finishes(background, 700)


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("defect", "warning"),
    [("SIMCUDA_NO_MEMOPS", "stream memory"), ("SIMCUDA_NO_HOST_REGISTER", "tmpfs"), ("SIMCUDA_MPS", None)],
)
def test_sync_points_take_over_where_gates_cannot_work(rig, defect, warning):
    urgent, background = (
        rig.start(priority="high"),
        rig.start(priority="low", min_share="0", env={defect: "1"}),
    )
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    urgent.release()
    assert finishes(background, 5)
    assert background.status()["mode"] == "sync"
    lines = background.stderr().splitlines()
    assert [warning in line for line in lines] == ([True] if warning else [])


def test_a_table_on_disk_still_schedules(rig, tmp_path):
    rig.env["DEFT_DIR"] = str(tmp_path)
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="0")
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    urgent.release()
    assert finishes(background, 5)


def test_mode_off_joins_nothing(rig):
    client = rig.start(mode="off", priority="nonsense")
    client.do("launch", count=5)
    assert finishes(client, 5)
    assert not rig.dir.exists()
    assert client.stderr() == ""


def test_an_unusable_folder_gives_one_warning_and_the_work_runs(rig):
    rig.dir.write_text("mine")
    client = rig.start(priority="high")
    client.do("launch", count=5)
    assert finishes(client, 5)
    (line,) = client.stderr().splitlines()
    assert str(rig.dir) in line
    assert "DEFT_DIR" in line
    assert rig.dir.read_text() == "mine"
