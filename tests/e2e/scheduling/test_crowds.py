"""Many equals below a more urgent process take the GPU one at a time."""

import contextlib
import signal
import time

import pytest
from harness import stays, wait_until
from held_work import finishes, is_held, submit
from serving import serving


def start_crowd(rig, **options):
    urgent = rig.start(priority="high")
    return urgent, [rig.start(priority="low", min_share="0", **options) for _ in range(5)]


def all_go_on(crowd):
    before = {client: client.completed() for client in crowd}
    return wait_until(lambda: all(client.completed() > count + 20 for client, count in before.items()))


def open_gates(rig, clients):
    """From the table itself, since `deft status` shows whoever waits for a slice as active."""
    header, control, gate = 4096, 256, 128  # See shm/table/layout.hpp.
    time.sleep(0.002)
    with (rig.dir / f"{clients[0].uuids[0]}.v2.table").open("rb") as table:
        words = table.read(header + len(rig.clients) * control)[header + gate :: control]
    return sum(words[rig.clients.index(client)] & 1 for client in clients)


def keep_busy(crowd):
    """With a queue that never drains, so that only the end of a slice makes one give way."""
    for client in crowd:
        submit(client, 1_000_000, us=200, stream="side")


def test_all_of_a_crowd_finish_their_work_in_order(rig, mode):
    urgent, crowd = start_crowd(rig, mode=mode)
    urgent.block()
    for client in crowd:
        submit(client, 100, us=100, sync_every=10)
    assert all(is_held(client) for client in crowd)
    urgent.release()
    assert all(finishes(client, 100) for client in crowd)


def test_endless_work_does_not_keep_the_others_out(rig, mode):
    _, crowd = start_crowd(rig, mode=mode)
    keep_busy(crowd)
    assert all_go_on(crowd)
    assert all_go_on(crowd)
    assert [client.status()["held_seconds"] for client in crowd] == [0] * len(crowd)


def test_one_that_waits_for_another_does_not_keep_the_others_out(rig):
    _, (waiting, *others) = start_crowd(rig)
    waiting.do("wait_word", stream="side", value=1)
    submit(waiting, 1, stream="side")
    keep_busy(others)
    assert all_go_on(others)
    assert stays(lambda: waiting.completed() == 0)
    waiting.do("set_word", value=1)
    assert finishes(waiting, 1)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_others_go_on_past_a_lost_process(rig, fate):
    _, (lost, *others) = start_crowd(rig)
    keep_busy([lost, *others])
    assert all_go_on([lost, *others])
    lost.signal(fate)
    assert all_go_on(others)
    assert all_go_on(others)


def test_those_that_only_wait_take_no_slices(rig):
    _, (worker, *waiting) = start_crowd(rig)
    for client in waiting:
        client.do("wait_word", stream="side", value=1)
        client.do("launch", stream="side")
    wait_until(lambda: all(client.status()["state"] == "idle" for client in waiting))
    keep_busy([worker])
    assert stays(lambda: open_gates(rig, [worker]) == 1, 0.3)


@pytest.mark.parametrize(("size", "above", "usual"), [(5, True, 1), (3, True, 3), (5, False, 5)])
def test_only_a_crowd_below_a_more_urgent_process_runs_one_at_a_time(rig, size, above, usual):
    if above:
        rig.start(priority="high")
    crowd = [rig.start(priority="low") for _ in range(size)]
    keep_busy(crowd)
    assert all_go_on(crowd)
    counts = [open_gates(rig, crowd) for _ in range(200)]
    assert counts.count(usual) > 0.8 * len(counts)  # The rest catch a hand-over.


def test_short_steps_are_handed_over_by_the_driver_and_shared_evenly(rig):
    _, crowd = start_crowd(rig)
    with contextlib.ExitStack() as stack:
        for client in crowd:
            stack.enter_context(serving(client, [400] * 4))
        assert all_go_on(crowd)
        before = [client.completed() for client in crowd]
        counts = [open_gates(rig, crowd) for _ in range(400)]
        steps = [client.completed() - done for client, done in zip(crowd, before, strict=True)]
    assert counts.count(2) > 0.4 * len(counts)
    assert max(steps) < 2 * min(steps)


def test_a_crowd_shares_evenly_whatever_the_length_of_its_kernels(rig):
    _, crowd = start_crowd(rig)
    lengths = [100, 100, 200, 400, 800]
    for client, length in zip(crowd, lengths, strict=True):
        submit(client, 1_000_000, us=length, stream="side")
    assert all_go_on(crowd)
    before = [client.completed() for client in crowd]
    time.sleep(2)
    times = [(each.completed() - done) * us for each, done, us in zip(crowd, before, lengths, strict=True)]
    assert max(times) < 2 * min(times)


def test_an_urgent_request_passes_a_crowd(rig):
    urgent, crowd = start_crowd(rig)
    keep_busy(crowd)
    with serving(urgent, [200], period_us=5000):
        assert all_go_on([urgent, *crowd])
    assert all(client.status()["held_seconds"] > 0 for client in crowd)
