"""Deft never invalidates a stream capture, adds nothing to it, and does not take it for activity."""

import cuda_names as cuda
import pytest
from harness import checksum_of, stays, wait_until
from stage import counters, wait_for_state

EVERY_MODE = pytest.mark.parametrize("capture_mode", cuda.CAPTURE_MODES)


@pytest.fixture(scope="module")
def below(module_rig):
    """A process that the capturing one outranks, which makes Deft poll for the end of its work."""
    return module_rig.start(priority="0")


@pytest.fixture
def client(stage, below):
    return stage.start()


def capture_forked_work(client, stream):
    """Launches on the capturing stream and on a fork of it. Returns the nodes that this should give."""
    for form in cuda.LAUNCH_FORMS:
        client.do("launch", stream=stream, form=form)
    client.do("record", stream=stream, event="fork")
    client.do("wait_event", stream="side2", event="fork")
    client.do("launch", stream="side2", count=2)
    client.do("fill", stream="side2", asynchronous=True)
    client.do("record", stream="side2", event="join")
    client.do("wait_event", stream=stream, event="join")
    client.do("copy", stream=stream, form="dtod", asynchronous=True)
    return {"kernel": len(cuda.LAUNCH_FORMS) + 2, "fill": 1, "copy": 1}


def stays_capturing(client, stream):
    """Gives Deft's threads time to do harm."""
    return stays(lambda: client.do("capture_status", stream=stream)["status"] == "active", 0.03)


@pytest.mark.parametrize("per_thread", [False, True], ids=["legacy", "per_thread"])
def test_a_capture_is_neither_held_nor_counted_nor_activity(stage, below, per_thread):
    client = stage.start(per_thread=per_thread)
    with stage.urgent_work():
        for capture_mode in cuda.CAPTURE_MODES:
            for stream in ["side", "blocking", "default" if per_thread else "per_thread"]:
                client.do("begin_capture", stream=stream, mode=capture_mode)
                nodes = capture_forked_work(client, stream)
                assert client.do("end_capture", stream=stream)["nodes"] == nodes
    row = client.status()
    assert (counters(client), row["state"], row["bursts"], row["points"]) == ({}, "idle", 0, 0)

    stage.assert_held(client, "launch_graph", kernels=nodes["kernel"])
    last = 9 * nodes["kernel"]
    assert client.checksum() == checksum_of(range(last - nodes["kernel"] + 1, last + 1))
    assert counters(client) == {"graph_launches": 1}


@EVERY_MODE
def test_work_in_flight_before_a_capture(client, capture_mode):
    pairs = [("side", "side"), ("side2", "side"), ("blocking", "blocking"), ("per_thread", "per_thread")]
    for busy, capturing in [*pairs, ("legacy", "side"), ("legacy", "blocking")]:
        before = client.completed()
        client.do("launch", stream=busy, count=2)
        client.block(stream=busy)
        client.do("launch", stream=busy)
        client.do("begin_capture", stream=capturing, mode=capture_mode)
        nodes = capture_forked_work(client, capturing)
        assert stays_capturing(client, capturing), (busy, capturing)
        assert client.status()["state"] == "active", (busy, capturing)
        client.release()
        wait_until(lambda: client.completed() == before + 3)  # noqa: B023
        assert stays_capturing(client, capturing), (busy, capturing)
        assert client.do("end_capture", stream=capturing)["nodes"] == nodes
        wait_for_state(client, "idle")


@pytest.mark.parametrize("busy", ["side", "per_thread"])
def test_work_that_ends_during_a_capture_frees_the_processes_below(client, busy):
    """Not so on the legacy stream, which Deft may not ask until the capture has ended."""
    client.block(stream=busy)
    client.do("begin_capture", stream="side")
    client.release()
    wait_for_state(client, "idle")
    assert client.do("end_capture", stream="side")["nodes"] == {}


@EVERY_MODE
def test_other_streams_are_scheduled_during_a_capture(stage, client, capture_mode):
    client.do("begin_capture", stream="side", mode=capture_mode)
    nodes = capture_forked_work(client, "side")
    for stream in ("blocking", "per_thread", "legacy"):
        stage.assert_held(client, stream=stream, count=3, kernels=3)
        client.do("launch", stream=stream, count=3, us=500)  # From the capturing thread itself.
        wait_until(lambda: client.completed() % 6 == 0)
    assert client.do("end_capture", stream="side")["nodes"] == nodes
    assert counters(client) == {"launches": 18}


@EVERY_MODE
def test_other_threads_launch_and_sync_across_many_captures(client, capture_mode):
    streams = ["per_thread", "other", "legacy"]
    for stream in streams:
        # A sync is legal beside a global capture only in a thread that has left global mode.
        client.do("thread_mode", mode="thread_local", thread=stream)
        client.do("launch", stream=stream, thread=stream, count=300, us=50, sync_every=7, wait=False)
    while client.completed() < 300 * len(streams):
        client.do("begin_capture", stream="side", mode=capture_mode)
        nodes = capture_forked_work(client, "side")
        assert client.do("end_capture", stream="side")["nodes"] == nodes
    for stream in streams:
        client.do("join", thread=stream)
        assert client.do("thread_mode", thread=stream)["previous"] == "thread_local"
    assert client.do("thread_mode")["previous"] == "global"
    assert counters(client) == {"launches": 300 * len(streams)}


def test_a_blocking_stream_starts_and_ends_captures_while_the_legacy_stream_is_polled(client):
    for _ in range(200):
        client.do("launch", stream="legacy", us=300)
        client.do("begin_capture", stream="blocking")
        client.do("launch", stream="blocking")
        assert client.do("end_capture", stream="blocking")["nodes"] == {"kernel": 1}


def test_a_capture_begun_behind_a_closed_gate(stage, client):
    with stage.urgent_work():
        client.do("launch", stream="side2", count=3, thread="held", wait=False)
        wait_for_state(client, "held")
        client.do("begin_capture", stream="side")
        client.do("launch", stream="side", count=2)
    wait_until(lambda: client.completed() == 3)
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 2}


def test_scheduling_goes_on_after_the_application_breaks_its_own_capture(stage, client):
    assert client.result_of("begin_capture", stream="legacy") == cuda.CAPTURE_UNSUPPORTED
    client.do("begin_capture", stream="blocking")
    assert client.result_of("launch", stream="legacy") == cuda.CAPTURE_IMPLICIT
    assert client.result_of("launch", stream="blocking") == cuda.CAPTURE_INVALIDATED
    assert client.result_of("end_capture", stream="blocking") == cuda.CAPTURE_INVALIDATED
    assert counters(client) == {}
    for stream in ("blocking", "legacy"):
        stage.assert_held(client, stream=stream)
        wait_for_state(client, "idle")
    assert (client.status()["mode"], client.stderr()) == (stage.mode, "")


@pytest.mark.sim_only  # The real driver makes the capture wait for the copy, also without Deft.
def test_a_capture_may_begin_during_another_threads_blocking_copy(client):
    client.do("launch", stream="blocking", sync_every=1)
    client.block(stream="legacy")
    client.do("copy", form="dtoh", thread="copying", wait=False)
    assert stays(lambda: client.status()["copies"] == 0, 0.3)
    client.do("begin_capture", stream="blocking", mode="thread_local")
    client.release()
    client.do("join", thread="copying")
    client.do("launch", stream="blocking")
    assert client.do("end_capture", stream="blocking")["nodes"] == {"kernel": 1}


def test_a_capture_ends_with_its_stream(client):
    client.block(stream="legacy")
    client.do("begin_capture", stream="side", mode="relaxed")
    client.do("destroy_stream", stream="side")
    client.release()
    wait_for_state(client, "idle")


def end_another_capture(client):
    client.do("begin_capture", stream="other", mode="relaxed")
    client.do("end_capture", stream="other")


def destroy_another_stream(client):
    client.do("launch", stream="other", silent=True)
    client.do("destroy_stream", stream="other")


def fail_to_begin_another_capture(client):
    assert client.result_of("begin_capture", stream="legacy") == cuda.CAPTURE_UNSUPPORTED


@pytest.mark.parametrize(
    "interlude", [end_another_capture, destroy_another_stream, fail_to_begin_another_capture]
)
def test_a_capture_outlasts_the_end_of_something_else(stage, client, interlude):
    client.do("begin_capture", stream="side", mode="relaxed")
    interlude(client)
    before = counters(client)
    with stage.urgent_work():
        nodes = capture_forked_work(client, "side")
    assert client.do("end_capture", stream="side")["nodes"] == nodes
    assert counters(client) == before


@pytest.mark.sim_only
def test_a_capture_outlasts_another_gpus_context(stage):
    client = stage.start(devices=(1, 0), env={"SIMCUDA_DEVICES": "2"})
    client.do("begin_capture", device=0, stream="side", mode="relaxed")
    client.do("close", device=1, how="reset")
    client.do("launch", device=0, stream="side")
    assert client.do("end_capture", device=0, stream="side")["nodes"] == {"kernel": 1}
    assert counters(client) == {}
