"""Driver behaviour that the other tests rely on. With --gpu, the real driver checks the simulated one."""

import signal
import subprocess

import cuda_names as cuda
import pytest
from harness import checksum_of, stays, wait_until

GEQ, EQ, AND, NOR = range(4)


@pytest.fixture(scope="module")
def shared_client(module_rig):
    return module_rig.start(deft=False)


@pytest.fixture
def client(shared_client):
    """One client for the whole file, put back in order after each test."""
    yield shared_client
    shared_client.release()
    for stream in ("side", "side2", "blocking"):
        shared_client.result_of("end_capture", stream=stream)
    for thread in ("", "other"):
        shared_client.do("thread_mode", mode="global", thread=thread)
    shared_client.do("sync", kind="context")


def capture_status(client, stream="side"):
    return client.do("capture_status", stream=stream)["status"]


@pytest.mark.parametrize("route", ["import", "dlsym", "proc", "proc_v1", "proc:12080"])
def test_kernels_run_in_order_on_every_route(rig, route):
    client = rig.start(deft=False, route=route)
    for form in cuda.LAUNCH_FORMS:
        client.do("launch", form=form, count=2, us=200)
    client.do("sync")
    assert (client.completed(), client.checksum()) == (6, checksum_of(range(1, 7)))


@pytest.mark.parametrize("kind", cuda.SYNC_KINDS)
def test_a_sync_returns_after_the_work(client, kind):
    before = client.completed()
    client.do("launch", us=20_000)
    client.do("sync", kind=kind)
    assert client.completed() == before + 1


@pytest.mark.parametrize(
    ("blocked", "other", "waits"),
    [
        ("legacy", "blocking", True),
        ("legacy", "per_thread", True),
        ("blocking", "default", True),
        ("legacy", "side", False),
        ("side", "legacy", False),
        ("blocking", "per_thread", False),
    ],
)
def test_only_blocking_streams_and_the_legacy_stream_wait_for_each_other(client, blocked, other, waits):
    client.do("launch", stream=other, sync_every=1)  # A first use may wait for running kernels.
    before = client.completed()
    client.block(stream=blocked)
    client.do("launch", stream=other)
    if waits:
        assert stays(lambda: client.completed() == before)
        client.release()
    wait_until(lambda: client.completed() == before + 1)


def test_stream_zero_is_each_threads_own_in_the_per_thread_variants(rig):
    client = rig.start(deft=False, per_thread=True)
    client.do("launch", thread="other", sync_every=1)  # Makes that thread's stream while the GPU is free.
    client.block()
    client.do("launch", thread="other", sync_every=1)
    assert client.completed() == 2
    assert not client.do("query")["done"]


def test_a_kernel_can_wait_for_a_later_one(client):
    client.block(stream="side")
    client.release(stream="side2", by_kernel=True)
    wait_until(lambda: client.do("query", stream="side")["done"])


def test_events_order_streams_and_time_kernels(client):
    before = client.completed()
    client.block(stream="side")
    client.do("record", stream="side", event="start")
    client.do("wait_event", stream="side2", event="start")
    client.do("launch", stream="side2", us=5000)
    assert stays(lambda: client.completed() == before)
    assert not client.do("query_event", event="start")["done"]
    client.release()
    client.do("sync", kind="event", stream="side2", event="end")
    assert client.do("elapsed")["ms"] >= 4.9


@pytest.mark.parametrize(
    ("flags", "value", "closed", "opened"),
    [(GEQ, 0xFFFFFFFF, 0xFFFFFFFE, 1), (EQ, 5, 6, 5), (AND, 4, 3, 6), (NOR, 0xFFFFFFFE, 1, 0)],
)
def test_a_stream_waits_for_a_host_word(client, flags, value, closed, opened):
    client.do("set_word", value=closed)
    client.do("wait_word", stream="side", flags=flags, value=value)
    client.do("write_word", stream="side", value=77)
    waited = stays(lambda: client.do("progress")["word"] == closed)
    client.do("set_word", value=opened)
    assert waited
    wait_until(lambda: client.do("progress")["word"] == 77)


def test_tmpfs_can_be_registered_but_no_memory_twice(client, module_rig):
    page = module_rig.root / "page"
    page.write_bytes(bytes(4096))
    assert client.result_of("register_host", path=str(page)) == 0
    assert client.result_of("register_host") == cuda.ALREADY_REGISTERED


@pytest.mark.sim_only
def test_a_file_on_a_disk_cannot_be_registered(client, tmp_path):
    if subprocess.check_output(["stat", "--file-system", "--format=%T", tmp_path], text=True) == "tmpfs\n":
        pytest.skip("the temporary folder is not on a disk")
    (tmp_path / "page").write_bytes(bytes(4096))
    assert client.result_of("register_host", path=str(tmp_path / "page")) == cuda.INVALID_VALUE


def test_a_registration_is_lost_with_its_context(rig):
    client = rig.start(deft=False)
    client.do("close", how="reset")
    client.open()  # Registers the same page again.
    client.do("launch", sync_every=1)
    assert client.completed() == 1


def test_a_forked_child_cannot_use_the_driver(client):
    # The simulated driver returns an error; the real one may crash the child.
    assert client.do("fork", child="launch")["exit_code"] != 0


def test_get_proc_address_versions(client):
    def address(name, version, flags=0):
        answer = client.do("look_up", name=name, version=version, flags=flags)
        assert answer["result"] == 0
        return answer["address"]

    assert address("cuNoSuchFunction", 12000) == 0
    assert address("cuLaunchKernelEx", 11000) == 0
    assert address("cuLaunchKernel", 4000) == address("cuLaunchKernel", 12000, 1) != 0
    assert address("cuLaunchKernel", 12000, 2) not in (0, address("cuLaunchKernel", 12000))
    assert address("cuEventQuery", 12000, 2) == address("cuEventQuery", 12000)
    assert address("cuStreamBeginCapture", 10000) not in (0, address("cuStreamBeginCapture", 10010))
    too_new = client.do("look_up", name="cuLaunchKernel", version=client.driver_version + 1000)
    assert too_new["result"] == cuda.INVALID_VALUE


def test_captured_work_runs_only_when_its_graph_is_launched(client):
    before = client.completed()
    client.do("begin_capture", stream="side")
    client.do("record", stream="side")
    client.do("wait_event", stream="side2")
    assert capture_status(client, "side2") == "active"
    client.do("launch", stream="side2", count=2)
    client.do("fill", stream="side", asynchronous=True)
    client.do("record", stream="side2")
    client.do("wait_event", stream="side")
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 2, "fill": 1}
    client.do("launch_graph", count=3)
    client.do("sync", kind="context")
    assert client.completed() == before + 6


@pytest.mark.parametrize(
    ("command", "arguments", "result"),
    [
        ("query", {"stream": "blocking"}, cuda.CAPTURE_UNSUPPORTED),
        ("sync", {"stream": "blocking"}, cuda.CAPTURE_UNSUPPORTED),
        ("sync", {"kind": "context", "thread": "other"}, cuda.CAPTURE_UNSUPPORTED),
        ("query_event", {"event": "captured"}, cuda.CAPTURED_EVENT),
        ("launch", {"stream": "legacy", "thread": "other"}, cuda.CAPTURE_IMPLICIT),
        ("record", {"stream": "legacy"}, cuda.CAPTURE_IMPLICIT),
        ("copy", {}, cuda.CAPTURE_IMPLICIT),
        ("wait_event", {"stream": "blocking", "event": "earlier"}, cuda.CAPTURE_ISOLATION),
    ],
)
def test_calls_that_break_even_a_relaxed_capture(client, command, arguments, result):
    client.do("launch", stream="side")
    client.do("record", stream="side", event="earlier")
    client.do("begin_capture", stream="blocking", mode="relaxed")
    client.do("record", stream="blocking", event="captured")
    assert client.result_of(command, **arguments) == result
    assert client.result_of("launch", stream="blocking") == cuda.CAPTURE_INVALIDATED
    assert client.result_of("end_capture", stream="blocking") == cuda.CAPTURE_INVALIDATED


@pytest.mark.parametrize("command", ["allocate", "query_event", "query"])
@pytest.mark.parametrize(
    ("capture_mode", "thread", "thread_mode", "refused"),
    [
        ("global", "", "global", True),
        ("global", "", "relaxed", False),
        ("global", "other", "global", True),
        ("global", "other", "thread_local", False),
        ("thread_local", "", "thread_local", True),
        ("thread_local", "other", "global", False),
        ("relaxed", "", "global", False),
    ],
)
def test_unsafe_calls_depend_on_the_modes(client, command, capture_mode, thread, thread_mode, refused):
    client.do("sync", kind="event", stream="side2")
    client.do("thread_mode", mode=thread_mode, thread=thread)
    client.do("begin_capture", stream="side", mode=capture_mode)
    result = client.result_of(command, stream="side2", thread=thread)
    expected = (cuda.CAPTURE_UNSUPPORTED, "invalidated") if refused else (0, "active")
    assert (result, capture_status(client)) == expected


def test_asking_the_legacy_stream_does_not_harm_a_capture(client):
    assert client.result_of("begin_capture", stream="legacy") == cuda.CAPTURE_UNSUPPORTED
    client.do("begin_capture", stream="blocking")
    assert client.result_of("capture_status", stream="legacy") == cuda.CAPTURE_IMPLICIT
    assert capture_status(client, "blocking") == "active"


@pytest.mark.parametrize(
    ("ending", "result"),
    [
        ({"stream": "side"}, cuda.CAPTURE_UNJOINED),
        ({"stream": "side2"}, cuda.CAPTURE_UNMATCHED),
        ({"stream": "side", "thread": "other"}, cuda.CAPTURE_UNJOINED),  # Checked before the thread.
    ],
)
def test_wrong_ways_to_end_a_capture(rig, ending, result):
    client = rig.start(deft=False)
    client.do("begin_capture", stream="side")
    client.do("record", stream="side")
    client.do("wait_event", stream="side2")
    client.do("launch", stream="side2")
    assert client.result_of("end_capture", **ending) == result


def test_only_its_own_thread_may_end_a_capture(rig):
    client = rig.start(deft=False)
    client.do("begin_capture", stream="side")
    client.do("launch", stream="side")
    assert client.result_of("end_capture", stream="side", thread="other") == cuda.CAPTURE_WRONG_THREAD


def test_two_captures_cannot_merge(client):
    for stream in ("side", "side2"):
        client.do("begin_capture", stream=stream)
    client.do("record", stream="side")
    assert client.result_of("wait_event", stream="side2") == cuda.CAPTURE_MERGE


@pytest.mark.parametrize("event", [None, signal.SIGSTOP, signal.SIGKILL])
def test_an_endless_kernel_of_another_process_only_takes_its_slices(client, module_rig, event):
    other = module_rig.start(deft=False)
    other.block()
    if event:
        other.signal(event)
    before = client.completed()
    client.do("launch", count=3, us=5000, sync_every=3)
    other.kill()
    assert client.completed() == before + 3


@pytest.mark.sim_only
@pytest.mark.parametrize(("other_work", "shares"), [("block", True), ("wait_word", False)])
def test_a_kernel_takes_gpu_time_from_other_processes_and_a_wait_does_not(rig, other_work, shares):
    timed, other = (rig.start(deft=False) for _ in range(2))
    other.do(other_work, value=1)
    timed.do("wait_word", value=1)  # So that the host's own delays stay out of the timing.
    timed.do("record", event="start")
    timed.do("launch", us=200_000)
    timed.do("record", event="end")
    timed.do("set_word", value=1)
    timed.do("sync")
    assert (timed.do("elapsed")["ms"] > 220) == shares


@pytest.mark.sim_only
def test_use_of_a_destroyed_stream_aborts(rig):
    client = rig.start(deft=False)
    client.do("destroy_stream", stream="side", keep_handle=True)
    with pytest.raises(AssertionError, match="simcuda: fatal: cuStreamQuery: use of a destroyed handle"):
        client.do("query", stream="side")
    client.kill()
    rig.clients.remove(client)


@pytest.mark.sim_only
def test_the_settings_of_the_simulated_driver(rig):
    client = rig.start(deft=False, env={"SIMCUDA_VERSION": "12020", "SIMCUDA_NO_MEMOPS": "1"})
    assert client.do("look_up", name="cuMemcpyBatchAsync", version=12020)["address"] == 0
    assert client.result_of("wait_word") == cuda.NOT_SUPPORTED
    client = rig.start(deft=False, devices=(0, 1), env={"SIMCUDA_DEVICES": "2"})
    assert client.uuids[0] == rig.clients[0].uuids[0] != client.uuids[1]
    client = rig.start(deft=False, env={"SIMCUDA_NO_HOST_REGISTER": "1"})
    (rig.root / "page").write_bytes(bytes(4096))
    assert client.result_of("register_host", path=str(rig.root / "page")) == cuda.NOT_SUPPORTED
