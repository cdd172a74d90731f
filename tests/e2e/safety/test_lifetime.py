"""Streams, contexts, threads and processes may end at any moment, also with work in flight."""

import os
import signal

import pytest
from harness import checksum_of, stays, wait_until
from programs import PRELUDE
from stage import counters, wait_for_state

ENDINGS = [
    ("primary", "release"),
    ("primary", "release_v1"),
    ("primary", "reset"),
    ("primary", "reset_v1"),
    ("created", "destroy"),
]


def assert_active_until_released(client):
    assert stays(lambda: client.status()["state"] == "active")
    client.release()
    wait_for_state(client, "idle")


def test_the_work_of_a_destroyed_stream_counts_until_it_ends(stage):
    client = stage.start()
    client.block(stream="side")
    client.do("destroy_stream", stream="side")
    assert_active_until_released(client)


def test_streams_come_and_go(stage):
    client = stage.start()
    for _ in range(100):
        client.do("launch", stream="brief", count=2, us=100)
        client.do("destroy_stream", stream="brief")
    wait_until(lambda: client.completed() == 200)
    wait_for_state(client, "idle")
    stage.assert_held(client, stream="brief")
    assert counters(client) == {"launches": 201}


CHURN = """
start()
stream, kept, most = c.c_void_p(), c.c_size_t(), 0
for number in range(100_000):
    assert cuda.cuStreamCreate(c.byref(stream), 1) == 0
    launch(stream)
    assert cuda.cuStreamDestroy_v2(stream) == 0
    if number % 1000 == 0:
        cuda.cuCtxGetLimit(c.byref(kept), 10)  # The simulated driver's count of live objects.
        most = max(most, kept.value)
print(most)
"""


@pytest.mark.sim_only
def test_streams_do_not_pile_up_in_a_process_that_never_waits(rig):
    rig.start(priority="low")
    assert int(rig.python(PRELUDE + CHURN, priority="high", env={"SIMCUDA_INSTANT": "1"})) < 1000


def test_a_held_stream_can_be_destroyed(stage):
    client = stage.start()
    with stage.urgent_work():
        client.do("launch", stream="side", count=3, thread="held", wait=False)
        client.do("destroy_stream", stream="side", thread="held", wait=False)
        wait_for_state(client, "held")
        assert stays(lambda: client.completed() == 0)
    client.do("join", thread="held")
    wait_for_state(client, "idle")
    assert client.checksum() == checksum_of([1, 2, 3])


def test_the_work_of_an_ended_thread_counts_until_it_ends(stage):
    client = stage.start()
    client.block(stream="per_thread", thread="brief")
    client.do("end_thread", thread="brief")
    assert_active_until_released(client)
    for _ in range(20):
        client.do("launch", stream="per_thread", threads=4, count=2, us=100)
    wait_until(lambda: client.completed() == 160)
    wait_for_state(client, "idle")


@pytest.mark.parametrize(("context", "how"), ENDINGS)
def test_a_context_ends_with_work_in_flight_and_another_takes_its_place(stage, context, how):
    client = stage.start(devices=())
    for _ in range(2):
        client.open(context=context)
        for stream in ("default", "per_thread", "side"):
            stage.assert_held(client, stream=stream)
        for stream in ("default", "per_thread", "side"):
            client.do("launch", stream=stream, count=2, us=2000)
        client.do("close", how=how)
        wait_for_state(client, "idle")
    assert counters(client) == {"launches": 18}
    assert (client.status()["mode"], client.stderr()) == (stage.mode, "")
    assert client.exit() == 0


def test_a_release_that_is_not_the_last_changes_nothing(stage):
    client = stage.start()
    client.do("retain")
    client.block(stream="side")
    client.do("close", how="release")
    assert_active_until_released(client)
    stage.assert_held(client, stream="side")


@pytest.mark.parametrize(("context", "how"), [ENDINGS[0], ENDINGS[2], ENDINGS[4]])
def test_a_context_ends_while_its_work_is_held(stage, context, how):
    client = stage.start(devices=())
    client.open(context=context)
    with stage.urgent_work():
        client.do("launch", count=3, thread="held", wait=False)
        wait_for_state(client, "held")
        client.do("close", how=how, thread="held", wait=False)
        # The simulated driver waits for the work, and only an active process gets its minimum share.
        assert stage.rig.gpu or stays(lambda: client.status()["state"] == "held")
    client.do("join", thread="held")
    wait_for_state(client, "idle")
    client.open()
    stage.assert_held(client)


@pytest.mark.sim_only  # A real context takes too long to make.
def test_a_retain_may_race_the_last_release(stage):
    client = stage.start()
    client.do("close", how="release")
    client.do("race_primary", count=5000)
    assert client.stderr() == ""


@pytest.mark.sim_only
def test_a_release_that_waits_for_its_kernels_stalls_no_other_thread(stage):
    client = stage.start(devices=(0, 1), env={"SIMCUDA_DEVICES": "2"})
    client.block(stream="side")
    client.do("close", how="release", thread="closing", wait=False)
    assert stays(lambda: client.status()["state"] == "active")
    client.do("destroy_stream", device=1, stream="side")
    client.release()
    client.do("join", thread="closing")


@pytest.mark.sim_only
def test_each_gpu_of_a_process_has_its_own_state(stage):
    client = stage.start(devices=(0, 1), env={"SIMCUDA_DEVICES": "2"})
    with stage.urgent_work():
        client.do("launch", device=0, count=2, thread="held", wait=False)
        wait_for_state(client, "held", device=0)
        client.do("launch", device=1, count=5, sync_every=5)
        assert client.do("is_current", device=1)["current"]
        wait_for_state(client, "idle", device=1)
        assert (client.completed(0), client.completed(1)) == (0, 5)
    wait_until(lambda: client.completed(0) == 2)
    assert (counters(client, 0), counters(client, 1)) == ({"launches": 2}, {"launches": 5})
    assert (client.status(0)["outranked"], client.status(1)["points"]) == (True, 0)


@pytest.mark.sim_only
@pytest.mark.parametrize("ended", [0, 1])
def test_gates_survive_the_end_of_another_gpus_context(stage, ended):
    client = stage.start(devices=(ended, 1 - ended), env={"SIMCUDA_DEVICES": "2"})
    client.do("launch", device=ended, count=3, us=1000)
    client.do("close", device=ended, how="reset")
    client.open(ended)
    stage.assert_held(client)
    assert (client.status()["mode"], client.stderr()) == (stage.mode, "")


def test_children_leave_their_parents_membership_alone(stage):
    client = stage.start()
    client.block()
    for child, succeeds in [("exit", True), ("exec", True), ("launch", False)]:
        assert (client.do("fork", child=child)["exit_code"] == 0) == succeeds
    assert counters(client) == {"launches": 1}
    assert_active_until_released(client)
    stage.assert_held(client)
    assert client.stderr() == ""


def test_a_surviving_child_does_not_let_a_dead_process_hold_others(stage):
    def parent_states():
        return [row["state"] for row in stage.rig.processes() if row["priority"] == 100]

    parent = stage.start(priority="100")
    client = stage.start()
    parent.block()
    child = parent.do("fork", child="linger")["pid"]
    parent.release()  # A real context outlives its process while a child has the driver's files open.
    client.do("launch", thread="held", wait=False)
    parent.signal(signal.SIGKILL)
    wait_until(lambda: client.completed() == 1)
    # The real driver keeps the parent's address space, and so its lock on the slot, while the child lives.
    wait_until(lambda: parent_states() in ([], ["stopped"]))
    client.do("launch", sync_every=1)
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: parent_states() == [])


def test_exit_with_work_in_flight_frees_the_processes_below(stage):
    leaving = stage.start(priority="100")
    client = stage.start()
    leaving.do("launch", count=20, us=10_000, stream="side")
    client.do("launch", thread="held", wait=False)
    assert (leaving.exit(), leaving.stderr()) == (0, "")
    wait_until(lambda: client.completed() == 1)
    wait_until(lambda: all(row["priority"] != 100 for row in stage.rig.processes()))


def test_a_held_process_can_exit(stage):
    client = stage.start()
    with stage.urgent_work():
        client.do("launch", count=3, thread="held", wait=False)
        wait_for_state(client, "held")
        assert (client.exit(), client.stderr()) == (0, "")


LATE_CLEAN_UP = """
import ctypes, sys
cuda, libc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
context, graph, executable = (ctypes.c_void_p() for _ in range(3))

@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def clean_up(_):
    print(eval(sys.argv[2]), cuda.cuGraphExecDestroy(executable), flush=True)

libc.__cxa_atexit(clean_up, None, None)
assert not (
    cuda.cuInit(0)
    or eval(sys.argv[1])
    or cuda.cuCtxSetCurrent(context)
    or cuda.cuGraphCreate(ctypes.byref(graph), 0)
    or cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_ulonglong(0))
    or cuda.cuGraphLaunch(executable, None)
    or cuda.cuCtxSynchronize()
)
libc.exit(0)
"""
RETAIN = "cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)"


@pytest.mark.sim_only  # A real driver may have shut down by then.
@pytest.mark.parametrize(
    ("begin", "end"),
    [
        (RETAIN, "cuda.cuDevicePrimaryCtxReset_v2(0)"),
        (RETAIN, "cuda.cuDevicePrimaryCtxRelease_v2(0)"),
        ("cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0)", "cuda.cuCtxDestroy_v2(context)"),
    ],
    ids=["reset", "release", "destroy"],
)
def test_an_exit_handler_may_end_a_context_and_then_its_graph(rig, begin, end):
    rig.start(priority="high")
    assert rig.python(LATE_CLEAN_UP, begin, end, priority="low") == "0 0\n"
