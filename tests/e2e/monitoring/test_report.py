"""deft report: the split of wall time, its diagnosis, and the recorder's manners."""

import json
import os
import signal
import subprocess
import sys

import pytest
from harness import BUILD, DEFT, TIMEOUT, checksum_of, stays, wait_until


class Reported:
    """A client under `deft report`."""

    def __init__(self, rig, *flags, as_json=True, **start):
        self.path = rig.root / f"report{len(rig.clients)}"
        prefix = [DEFT, "report", "--output", self.path, *(["--json"] if as_json else []), *flags, "--"]
        self.client = rig.start(deft=False, prefix=prefix, **start)

    def text(self, exit_code=0):
        assert self.client.exit() == exit_code, self.client.stderr()
        return self.path.read_text()

    def json(self, exit_code=0):
        return json.loads(self.text(exit_code))


PRELUDE = """
import ctypes, sys
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
"""


def report_of_script(rig, script, *arguments):
    """For calls that the client cannot make. The script starts with a current `context`."""
    done = rig.deft("report", "--json", "--", sys.executable, "-c", PRELUDE + script, *arguments)
    return json.loads(done.stdout)


# Otherwise a launch wakes a simulated GPU, whose thread may then take the host's core.
STEADY_LAUNCHES = {"SIMCUDA_INSTANT": "1"}

PLANTED = {
    "cpu_or_data": ({"steps": 40, "kernels": [1000], "host_us": 8000}, {}),
    "syncs": ({"steps": 300, "kernels": [700], "read": True, "host_us": 500}, {}),
    "pageable_copies": ({"steps": 40, "kernels": [100], "pageable_bytes": 32 << 20}, {}),
    "launch_overhead": ({"steps": 100, "kernels": [1] * 10}, {"SIMCUDA_LAUNCH_US": "100"}),
    "allocation": ({"steps": 60, "kernels": [500], "allocate": True}, {"SIMCUDA_ALLOCATION_US": "4000"}),
    None: ({"steps": 100, "kernels": [3000]}, {}),
}


@pytest.mark.sim_only
@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_cause_is_named(rig, cause):
    loop, env = PLANTED[cause]
    run = Reported(rig, env=env)
    run.client.do("train", **loop)
    report = run.json()
    assert report["cause"] == cause, report["seconds"]
    assert bool(report["advice"]) == (cause is not None)
    assert sum(report["seconds"].values()) == pytest.approx(report["wall_seconds"])
    assert report["gpus"][0]["launches"] == loop["steps"] * len(loop["kernels"])


@pytest.mark.sim_only
def test_a_sample_that_the_host_has_spoilt_hides_no_later_idle_time(rig):
    """The first sample seems longer than the whole loop, and no sync comes to put the estimates right."""
    loop, env = PLANTED["allocation"]
    run = Reported(rig, env=env | {"SIMCUDA_LATE_EVENT_US": "250000"})
    run.client.do("train", **loop)
    seconds = run.json()["seconds"]
    assert seconds["other"] > 0.2, "no sample was spoilt"
    assert seconds["allocation"] > 0.15  # The GPU is idle for 0.21 s of the allocations.


def test_busy_time_is_that_of_the_kernels(rig):
    run = Reported(rig)
    run.client.do("train", steps=50, kernels=[4000], host_us=6000)
    report = run.json()
    assert report["seconds"]["gpu_busy"] == pytest.approx(0.2, rel=0.2)
    assert [(kernel["name"], kernel["launches"]) for kernel in report["kernels"]] == [("spin", 50)]


def test_pinned_and_pageable_copies_are_told_apart(rig):
    run = Reported(rig)
    run.client.do("large_buffers", bytes=1 << 20)
    run.client.do("large_copy", count=3)
    run.client.do("train", steps=2, pageable_bytes=1 << 20)
    [gpu] = run.json()["gpus"]
    assert (gpu["copies"], gpu["pageable_copies"], gpu["pageable_bytes"]) == (5, 2, 2 << 20)


def test_time_behind_a_closed_gate_counts_as_held(rig, mode):
    urgent = rig.start(priority="high")
    run = Reported(rig, "--priority", "low", "--min-share", "0", "--mode", mode)
    run.client.do("train", steps=20, kernels=[200])
    urgent.block()
    run.client.do("train", steps=20, kernels=[200], thread="worker", wait=False)
    wait_until(lambda: run.client.status()["held_seconds"] > 0.5)
    urgent.release()
    run.client.do("join", thread="worker")
    report = run.json()
    assert report["cause"] == "held", report["seconds"]
    assert report["seconds"]["gpu_busy"] < 0.1


@pytest.mark.sim_only
@pytest.mark.parametrize("slow_by_us", [0, 1000])
def test_one_slow_gpu_of_eight_is_named(rig, slow_by_us):
    env = {"SIMCUDA_DEVICES": "8", "SIMCUDA_SLOW_DEVICE": "5", "SIMCUDA_LAUNCH_US": str(slow_by_us)}
    run = Reported(rig, devices=range(8), env=env | STEADY_LAUNCHES)
    for device in [*range(8)] * 4:  # Each round's sync puts right an estimate that a busy host has spoilt.
        run.client.do("train", device=device, steps=20, kernels=[1])
    report = run.json()
    assert len(report["gpus"]) == 8
    expected = [(5, run.client.uuids[5])] if slow_by_us else []
    assert [(slow["gpu"], slow["gpu_uuid"]) for slow in report["slow_launches"]] == expected


@pytest.mark.sim_only
def test_the_text_has_the_chart_the_slow_gpu_the_kernels_and_the_stacks(rig):
    env = {"SIMCUDA_DEVICES": "2", "SIMCUDA_SLOW_DEVICE": "1", "SIMCUDA_LAUNCH_US": "1000"}
    run = Reported(rig, as_json=False, devices=(0, 1), env=env | STEADY_LAUNCHES)
    for device in (0, 1) * 4:
        run.client.do("train", device=device, steps=20, kernels=[10])
    text = run.text()
    assert "launch overhead" in text and "##" in text
    assert f"Launches are slow on GPU 1 ({run.client.uuids[1]})" in text
    assert " spin\n" in text and "cuStreamSynchronize" in text


def test_the_costliest_sync_comes_first_with_its_symbolised_stack(rig):
    run = Reported(rig)
    run.client.do("train", kernels=[10])
    run.client.do("serve", requests=10, kernels=[10_000])
    first, *others = run.json()["syncs"]
    assert (first["call"], first["count"]) == ("cuStreamSynchronize", 10)
    assert any("serve_one" in (frame["function"] or "") for frame in first["stack"])
    assert not any("libdeft" in (frame["module"] or "") for frame in first["stack"])
    assert others


def test_a_stack_gets_about_its_share_of_very_many_short_syncs(rig):
    run = Reported(rig)
    run.client.do("train", kernels=[10])
    run.client.do("serve", requests=20_000)
    report = run.json()
    assert report["gpus"][0]["syncs"] > 20_000
    assert max(sync["count"] for sync in report["syncs"]) == pytest.approx(20_000, rel=0.2)


@pytest.mark.parametrize("route", ["import", "dlsym", "proc"])
def test_results_and_captures_are_left_alone(rig, route):
    run = Reported(rig, route=route)
    client = run.client
    client.do("launch", count=5, stream="side2")
    client.do("sync", kind="context")
    client.do("begin_capture", stream="side", mode="global")
    client.do("launch", count=3, stream="side")
    client.do("launch", count=0, stream="side2", thread="other")
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 3}
    client.do("launch_graph", stream="side", count=2, sync=True)
    assert client.checksum() == checksum_of([1, 2, 3, 4, 5, 6, 7, 8, 6, 7, 8])
    assert run.json()["gpus"][0]["launches"] == 7
    assert client.stderr() == ""


def test_work_beside_another_threads_capture_does_not_invalidate_it(rig):
    run = Reported(rig)
    client = run.client
    client.do("begin_capture", stream="side", mode="global")
    client.do("launch", count=200, us=20, stream="side2", thread="other")
    assert client.do("capture_status", stream="side")["status"] == "active"
    client.do("end_capture", stream="side")
    assert run.json()["gpus"][0]["launches"] == 200


def test_threads_and_contexts_may_come_and_go(rig):
    run = Reported(rig)
    for how in ("release", "reset"):
        run.client.do("launch", count=50, us=5, threads=4, stream="per_thread", sync_every=10)
        run.client.do("launch", count=20, us=5)
        run.client.do("close", how=how)
        run.client.open()
    assert run.json()["gpus"][0]["launches"] == 440


@pytest.mark.sim_only
def test_a_stream_may_be_destroyed_while_a_thread_waits_for_it(rig):
    run = Reported(rig)
    client = run.client
    client.block(stream="side")
    client.do("sync", stream="side", thread="waiting", wait=False)
    assert stays(lambda: client.status()["state"] == "active")
    client.do("destroy_stream", stream="side")
    client.release()
    client.do("join", thread="waiting")
    assert run.json()["gpus"][0]["syncs"] >= 1


@pytest.mark.sim_only
def test_a_thread_may_wait_and_allocate_after_its_current_context_has_ended(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    script = """
other, event, handle = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
assert cuda.cuEventCreate(ctypes.byref(event), 0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(other), 1) == cuda.cuCtxSetCurrent(other) == 0
assert cuda.cuDevicePrimaryCtxRelease_v2(1) == 0
assert cuda.cuEventSynchronize(event) == cuda.cuCtxSynchronize_v2(context) == 0
pinned_on_device_0 = (ctypes.c_int * 8)(1, 0, 1, 0)
assert cuda.cuMemCreate(ctypes.byref(handle), 2 << 20, pinned_on_device_0, 0) == 0
"""
    calls = {sync["call"] for sync in report_of_script(rig, script)["syncs"]}
    assert calls == {"cuEventSynchronize", "cuCtxSynchronize"}


@pytest.mark.sim_only
@pytest.mark.parametrize("how", ["release", "reset"])
def test_a_context_may_end_while_threads_wait_for_its_work(rig, how):
    run = Reported(rig)
    client = run.client
    waiting = [f"waiting{index}" for index in range(4)]
    for _ in range(3):
        client.block(stream="side")
        client.do("launch", count=100, stream="side", new_shapes=True)  # Each leaves a sample to collect.
        for thread in waiting:
            client.do("sync", stream="side", thread=thread, wait=False)
        assert stays(lambda: client.status()["state"] == "active")
        client.do("close", how=how, thread="closing", wait=False)
        assert stays(lambda: client.status()["state"] == "active", 0.02)
        client.release()
        for thread in [*waiting, "closing"]:
            client.do("join", thread=thread)
        client.open()
    assert run.json()["gpus"][0]["launches"] == 3 * 101


@pytest.mark.parametrize("libunwind", [True, False])
def test_a_sync_does_not_wait_for_a_thread_that_is_loading_a_library(rig, libunwind):
    if not libunwind:
        (rig.root / "libunwind.so.8").touch()
        rig.env["LD_LIBRARY_PATH"] = f"{rig.root}:{rig.env.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    # The loader keeps its lock while it reads from the pipe, as it does during a library's constructor.
    script = """
import os, signal, threading
signal.alarm(10)
synchronize, load = cuda.cuCtxSynchronize, ctypes.CDLL(None).dlopen
os.mkfifo(sys.argv[1])
threading.Thread(target=load, args=(sys.argv[1].encode(), os.RTLD_NOW)).start()
with open(sys.argv[1], "wb"):
    assert synchronize() == 0
"""
    [sync] = report_of_script(rig, script, rig.root / "pipe.so")["syncs"]
    assert any("python" in (frame["module"] or "") for frame in sync["stack"])


def test_samples_leave_room_in_a_stream_that_waits_for_the_host(rig):
    run = Reported(rig)
    run.client.do("launch", stream="side", sync_every=1)  # Loading a kernel may wait for the GPU.
    run.client.block(stream="side")
    run.client.do("launch", count=500, stream="side", new_shapes=True)
    run.client.release()
    run.client.do("sync", stream="side")
    report = run.json()
    assert report["gpus"][0]["launches"] == 502
    # Most shapes got no sample, and count with the mean of those that did.
    assert {kernel["name"]: kernel["launches"] for kernel in report["kernels"]}["spin"] == 501


def test_a_forked_child_writes_nothing_into_its_parents_recording(rig):
    run = Reported(rig)
    run.client.do("train", kernels=[10])
    for child in ("exit", "exec", "launch"):
        run.client.do("fork", child=child)
    assert [gpu["launches"] for gpu in run.json()["gpus"]] == [1]


@pytest.mark.parametrize("target", ["command", "deft"])
def test_a_command_that_is_killed_still_gets_its_report(rig, target):
    run = Reported(rig)
    run.client.do("train", steps=10, kernels=[100])
    pid, number = (
        (run.client.pid, signal.SIGKILL) if target == "command" else (run.client.process.pid, signal.SIGTERM)
    )
    os.kill(pid, number)
    run.client.process.wait(TIMEOUT)
    report = run.json(128 + number)
    assert (report["exit_code"], report["gpus"][0]["launches"]) == (128 + number, 10)


def test_a_nested_deft_run_is_still_recorded(rig):
    path = rig.root / "report"
    prefix = [DEFT, "report", "--json", "--output", path, DEFT, "run", "--name", "inner", "--"]
    client = rig.start(deft=False, prefix=prefix)
    client.do("train", kernels=[10])
    assert client.exit() == 0
    assert [gpu["name"] for gpu in json.loads(path.read_text())["gpus"]] == ["inner"]


def test_a_command_without_cuda_keeps_its_output_and_status_and_leaves_no_files(rig):
    scratch = rig.root / "tmp"
    scratch.mkdir()
    rig.env["TMPDIR"] = str(scratch)
    done = rig.deft("report", "--", "sh", "-c", "echo out; exit 7", check=False)
    assert done.returncode == 7
    assert done.stdout.startswith("out\n") and "gave no GPU any work" in done.stdout
    done = rig.deft("report", "--json", "echo", "out")
    assert (json.loads(done.stdout)["seconds"], done.stderr) == (None, "out\n")
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "report needs a command"),
        (["--mode", "off", "true"], 2, "--mode auto"),
        (["--output", "/no/such/folder/x", "true"], 2, "give --output another path"),
        (["no-such-program"], 127, 'cannot run "no-such-program"'),
    ],
)
def test_wrong_use_is_explained(rig, arguments, code, message):
    done = rig.deft("report", *arguments, check=False)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_an_earlier_report_survives_a_command_that_cannot_start(rig):
    path = rig.root / "report"
    path.write_text("earlier")
    rig.deft("report", "--output", path, "no-such-program", check=False)
    assert path.read_text() == "earlier"


def test_the_recording_library_needs_no_more_than_the_plain_one():
    def needed(name):
        listing = subprocess.check_output(["readelf", "--dynamic", BUILD / name], text=True)
        return {line.split()[-1] for line in listing.splitlines() if "(NEEDED)" in line}

    assert needed("libdeft-report.so") == needed("libdeft.so") != set()
