"""What Deft adds to the driver's queues never keeps a program from finishing."""

from pathlib import Path

import pytest
from harness import BUILD, wait_until
from held_work import finishes

# Without Deft, 1,021 launches fit behind a waiting kernel on an H100.
FITTING = 1000
NO_ROOM = [{"SIMCUDA_VERSION": "12040"}, {"CUDA_SCALE_LAUNCH_QUEUES": "4x"}]


@pytest.fixture(params=["plain", "scheduled", "recorded"])
def preload(request, rig):
    """Arguments of start(): without Deft, with it, and with the library of `deft report`."""
    if request.param == "recorded":
        rig.env["DEFT_RECORDINGS"] = str(rig.root)
        return {"prefix": ["env", f"LD_PRELOAD={BUILD / 'libdeft-report.so'}"]}
    return {"deft": request.param == "scheduled"}


def queue_behind_a_kernel_that_waits_for_the_host(client, count):
    client.block(stream="side")
    client.do("launch", count=count, stream="side")
    client.release()
    return finishes(client, count)


@pytest.mark.parametrize(
    ("deft", "terms"), [(False, {}), (True, {}), (True, {"weight": 2}), (True, {"compute_limit": "50%"})]
)
def test_as_many_launches_fit_as_without_deft(rig, deft, terms):
    rig.start(priority="high")
    client = rig.start(deft=deft, priority="low", sync_every=1, name="profiled", **terms)
    assert queue_behind_a_kernel_that_waits_for_the_host(client, FITTING)
    assert not deft or (client.status()["mode"], client.status()["points"]) == ("gate", FITTING + 1)


@pytest.mark.sim_only
@pytest.mark.parametrize(("env", "count"), zip(NO_ROOM, [FITTING, 4 * FITTING], strict=True))
def test_queues_that_cannot_be_lengthened_get_no_gates(rig, env, count):
    rig.start(priority="high")
    client = rig.start(priority="low", sync_every=1, env=env)
    assert queue_behind_a_kernel_that_waits_for_the_host(client, count)
    assert client.status()["mode"] == "sync"
    (line,) = wait_until(client.stderr).splitlines()
    assert "no room to spare" in line


@pytest.mark.sim_only
@pytest.mark.parametrize(("env", "count"), zip(NO_ROOM, [FITTING, 4 * FITTING], strict=True))
def test_timing_events_leave_the_room_in_queues_that_cannot_be_lengthened(rig, preload, env, count):
    client = rig.start(**preload, env=env)
    client.block(stream="side")
    client.do("launch", count=count, stream="side", new_shapes=True)  # Each asks for a sample.
    client.release()
    client.do("sync", stream="side")


@pytest.mark.sim_only
def test_a_child_does_not_take_the_inherited_queue_length_for_its_own_wish(rig):
    rig.start(priority="high")
    client = rig.start(priority="low")
    client.do("exec")
    client.open()
    assert b"CUDA_SCALE_LAUNCH_QUEUES=4x" in Path(f"/proc/{client.pid}/environ").read_bytes()
    client.do("launch", sync_every=1)
    assert (client.status()["mode"], client.stderr()) == ("gate", "")


def test_kernels_in_all_work_queues_may_wait_for_one_more_stream(rig, preload):
    client = rig.start(**preload, env={"CUDA_DEVICE_MAX_CONNECTIONS": "4"})
    streams = ["side", "side2", "blocking", "per_thread", "last"]
    for stream in streams:
        client.do("query", stream=stream)  # Making a stream may wait for kernels.
    for stream in streams[:-1]:
        client.block(stream=stream)
    client.release(by_kernel=True, stream=streams[-1])
    client.do("sync", kind="context")
    assert all(client.do("query", stream=stream)["done"] for stream in streams)


def test_a_collective_may_wait_for_a_stream_that_shares_its_work_queue(rig):
    rig.start(priority="high")
    client = rig.start(priority="low", env={"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    rank = {"collective": "ncclMeet", "steps": 1}
    for stream in "side", "side2":
        client.do("run_rank", stream=stream, ranks=1, **rank)
    client.do("run_rank", stream="side", ranks=4, thread="first", wait=False, **rank)
    wait_until(lambda: client.do("progress")["word"] == 3)
    client.do("run_rank", stream="side2", ranks=4, **rank)
    assert client.do("progress")["word"] == 4


@pytest.mark.parametrize("queues", [1, 2])
def test_a_kernel_may_wait_for_another_stream_that_shares_its_work_queue(rig, preload, queues):
    rig.start(priority="high")
    client = rig.start(**preload, priority="low", env={"CUDA_DEVICE_MAX_CONNECTIONS": str(queues)})
    streams = [f"stream{number}" for number in range(6)]
    for stream in streams:
        client.do("launch", stream=stream, sync_every=1)
    for value, (waiting, other, releasing) in enumerate(
        zip(streams, streams[1:], streams[2:], strict=False), 1
    ):
        client.block(stream=waiting)
        client.do("launch", stream=other, us=2000)
        client.release(by_kernel=True, stream=releasing)
        client.do("sync", kind="context")
        assert client.completed() == len(streams) + value
