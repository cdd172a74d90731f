"""DEFT_PARK_AFTER. The simulated driver aborts if any call reaches it while the process is checkpointed."""

import random
import shutil
import signal
import time

import cuda_names as cuda
import pytest
from harness import BUILD, TIMEOUT, checksum_of, stays, wait_until
from placing import gpus, holders
from stage import Stage, wait_for_state

SOON = "100ms"
WELL_PAST = 0.5
RESIDENT = "stays resident"


def parked(rig, **arguments):
    client = rig.start(park_after=SOON, **arguments)
    wait_for_state(client, "parked")
    return client


def stays_resident(client):
    return stays(lambda: client.status()["state"] != "parked", WELL_PAST)


def hog(rig, leaves_mib):
    """Takes all but that much of what the simulated NVML shows as free."""
    free = gpus(rig)["devices"][0]["memory_free_bytes"] >> 20
    return rig.start(deft=False, env={"SIMNVML_PROCESS_MIB": str(free - leaves_mib)})


@pytest.mark.parametrize("route", ["proc", "proc_v1", "dlsym", "import"])
def test_any_call_wakes_the_process_with_its_memory_intact(rig, route):
    client = rig.start(park_after=SOON, route=route)
    client.do("fill", value=7)
    wait_for_state(client, "parked")
    assert client.do("ask_if_capturing") == {"capturing": False}  # It has no hook.
    client.do("launch", count=3)
    client.do("copy", form="dtoh")
    assert client.do("get_output")["values"] == [7]
    assert client.checksum() == checksum_of([1, 2, 3])
    assert client.stderr() == ""


@pytest.mark.sim_only
def test_a_parked_process_holds_no_memory_on_any_device_and_parks_again(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"

    def free():
        return [device["memory_free_bytes"] for device in gpus(rig)["devices"]]

    empty = free()
    client = parked(rig, devices=(0, 1))
    assert free() == empty
    client.block(device=1)
    assert all(now < before for now, before in zip(free(), empty, strict=True))
    client.release(device=1)
    wait_until(lambda: free() == empty)


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        (("block", {}), ("release", {})),
        (("begin_capture", {"stream": "side"}), ("end_capture", {"stream": "side"})),
        (("wait_word", {"value": 1, "stream": "side"}), ("write_word", {"value": 1, "stream": "side2"})),
    ],
    ids=["kernel", "capture", "unseen work"],
)
def test_it_does_not_park_with_something_in_flight(rig, begin, end):
    client = rig.start(park_after=SOON)
    client.do(begin[0], **begin[1])
    assert stays_resident(client)
    client.do(end[0], **end[1])
    wait_for_state(client, "parked")
    assert client.stderr() == ""


def test_it_parks_only_after_the_last_of_two_captures(rig):
    client = rig.start(park_after=SOON)
    for stream in ("side", "side2"):
        client.do("begin_capture", stream=stream, mode="relaxed")
    client.do("end_capture", stream="side")
    assert stays_resident(client)
    client.do("end_capture", stream="side2")
    wait_for_state(client, "parked")
    assert client.stderr() == ""


@pytest.mark.sim_only
def test_it_parks_however_its_captures_ended(rig):
    client = rig.start(park_after=SOON)
    client.do("begin_capture", stream="blocking")
    assert client.result_of("begin_capture", stream="blocking") != 0
    assert client.result_of("launch", stream="legacy") == cuda.CAPTURE_IMPLICIT
    assert client.result_of("end_capture", stream="blocking") == cuda.CAPTURE_INVALIDATED
    wait_for_state(client, "parked")

    client.do("begin_capture", stream="side", mode="relaxed")
    client.do("destroy_stream", stream="side")
    wait_for_state(client, "parked")

    client.do("begin_capture", stream="side2", mode="relaxed")
    client.do("close", how="reset")
    client.open(0)
    client.do("launch", sync_every=1)
    wait_for_state(client, "parked")


def test_it_does_not_park_inside_a_call(rig):
    client = rig.start(park_after=SOON)
    client.do("wait_word", value=1, stream="side")
    client.do("sync", stream="side", thread="waiting", wait=False)
    assert stays_resident(client)
    client.do("set_word", value=1)
    client.do("join", thread="waiting")
    wait_for_state(client, "parked")


def test_gates_and_gated_graphs_still_hold_afterwards(rig):
    stage = Stage(rig, rig.start(priority="high"), "gate")
    client = stage.start(park_after="300ms")
    client.do("build_graph", nodes=[{"us": 200}] * 4)
    client.do("launch_graph", count=6, sync=True)
    for command, kernels in (("launch", 1), ("launch_graph", 4)):
        wait_for_state(client, "parked")
        stage.assert_held(client, command, kernels)
    assert client.status()["gated_graph_launches"] >= 2
    assert client.stderr() == ""


@pytest.mark.sim_only
def test_calls_that_race_with_parking_all_get_through(rig):
    client = rig.start(park_after=SOON, log="info")
    pauses, threads = random.Random(1), ("a", "b", "c")
    for _ in range(15):
        time.sleep(pauses.uniform(0.1, 0.2))
        for thread in threads:
            client.do("launch", stream="per_thread", sync_every=1, thread=thread, wait=False)
        for thread in threads:
            client.do("end_thread", thread=thread)
    assert client.completed() == 45
    assert "restored" in client.stderr()


@pytest.mark.sim_only
@pytest.mark.parametrize("quirks", ["", "hidden_pids", "host_pids"])
def test_without_room_it_waits_and_says_so(rig, quirks):
    client = parked(rig, env={"SIMNVML_QUIRKS": quirks})
    other = hog(rig, leaves_mib=450)
    client.do("launch", sync_every=1, thread="waiting", wait=False)
    wait_until(lambda: "needs 574 MiB on GPU 0, and 450 MiB are free" in client.stderr())
    assert stays(lambda: client.status()["state"] == "parked", 0.3)
    other.kill()
    client.do("join", thread="waiting")
    assert client.completed() == 1
    assert client.stderr().count("waiting") == 1


@pytest.mark.sim_only
def test_processes_that_wake_together_all_run_in_the_room_for_one(rig):
    clients = [parked(rig) for _ in range(3)]
    hog(rig, leaves_mib=900)
    for client in clients:
        client.send("launch", sync_every=1)
    for client in clients:
        client.receive()
    assert [client.completed() for client in clients] == [1, 1, 1]


class Installation:
    """A copy of the simulated driver's files, which a test may break while a process is parked."""

    def __init__(self, folder):
        self.smi, self.nvml = folder / "nvidia-smi", folder / "libnvidia-ml.so.1"
        for name in (self.smi.name, self.nvml.name, "libcuda.so.1"):
            shutil.copy(BUILD / "sim" / name, folder)
        self.env = {"PATH": f"{folder}:/usr/bin:/bin", "LD_LIBRARY_PATH": str(folder)}

    def replace_smi(self, script):
        self.smi.unlink()
        if script:
            self.smi.write_text(f"#!/bin/sh\n{script}\n")
            self.smi.chmod(0o755)

    def upgrade_nvml(self):
        self.nvml.unlink()
        self.nvml.write_text("This one does not match the kernel's module.")


@pytest.mark.sim_only
@pytest.mark.parametrize(
    "script", ["", "echo Failed to initialize NVML; exit 18", "sleep 100"], ids=["gone", "fails", "hangs"]
)
def test_it_wakes_exactly_when_there_is_room_after_an_upgrade_broke_nvidia_smi(rig, tmp_path, script):
    installation = Installation(tmp_path)
    client = parked(rig, env=installation.env)
    other = hog(rig, leaves_mib=450)
    installation.replace_smi(script)
    installation.upgrade_nvml()
    client.do("launch", sync_every=1, thread="waiting", wait=False)
    wait_until(lambda: "450 MiB are free" in client.stderr(), timeout=15)
    other.kill()
    client.do("join", thread="waiting")
    assert client.completed() == 1
    assert "unchecked" not in client.stderr()


@pytest.mark.sim_only
@pytest.mark.parametrize("smi_works", [True, False])
def test_without_nvml_it_asks_nvidia_smi_and_without_either_it_takes_the_risk(rig, tmp_path, smi_works):
    installation = Installation(tmp_path)
    installation.upgrade_nvml()
    client = parked(rig, env=installation.env)
    if not smi_works:
        installation.replace_smi("exit 18")
    client.do("launch", sync_every=1)
    assert client.completed() == 1
    assert client.stderr().count("restored unchecked") == (0 if smi_works else 1)


@pytest.mark.sim_only
def test_ctrl_c_ends_a_waiting_process_that_has_no_handler(rig):
    client = parked(rig, prefix=["env", "--default-signal=INT"])
    hog(rig, leaves_mib=0)
    client.send("launch")
    wait_until(lambda: "waiting" in client.stderr())
    client.signal(signal.SIGINT)
    assert client.process.wait(TIMEOUT) == -signal.SIGINT


@pytest.mark.sim_only
def test_a_lost_restore_gives_errors_and_no_crash(rig):
    client = parked(rig, env={"SIMCUDA_LOSE_RESTORE": "1"})
    assert [client.result_of("launch"), client.result_of("ask_if_capturing")] == [304, 304]
    assert client.stderr().count("cannot restore") == 1
    assert client.exit() == 0


def test_a_thread_that_used_cuda_wakes_the_process_as_it_ends(rig):
    client = rig.start(park_after="300ms", log="info")
    client.do("launch", stream="per_thread", sync_every=1, thread="short")
    wait_for_state(client, "parked")
    before = client.stderr().count("restored")
    client.do("end_thread", thread="short")
    assert client.stderr().count("restored") == before + 1


def test_a_parked_process_forks_and_exits(rig):
    client = parked(rig)
    assert client.do("fork", child="exit")["exit_code"] == 0
    assert client.exit() == 0


@pytest.mark.sim_only
def test_a_process_that_waits_for_room_exits(rig):
    client = parked(rig)
    hog(rig, leaves_mib=0)
    client.do("launch", thread="waiting", wait=False)
    wait_until(lambda: "waiting" in client.stderr())
    assert client.exit() == 0


@pytest.mark.parametrize(
    ("command", "arguments", "cause"),
    [
        ("take", {"form": "managed", "bytes": 4096}, "managed memory"),
        ("export_memory", {}, "another process"),
    ],
)
def test_memory_that_a_checkpoint_cannot_hold_keeps_it_resident(rig, command, arguments, cause):
    client = parked(rig)
    client.do(command, **arguments)
    assert stays_resident(client)
    assert client.stderr().count(RESIDENT) == 1
    assert cause in client.stderr()


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SIMCUDA_VERSION": "12060"}, "driver"),
        ({"SIMCUDA_NO_CHECKPOINT": "1"}, "CUDA_ERROR_NOT_SUPPORTED"),
        ({"SIMCUDA_MIG": "xx"}, "MIG"),
        ({"SIMCUDA_MPS": "1"}, "MPS"),
        ({"SIMNVML_QUIRKS": "no_memory"}, "nvidia-smi"),
        ({"SIMNVML_QUIRKS": "no_driver"}, "NVIDIA-SMI has failed"),
        ({"PATH": "/nowhere"}, "put it on the PATH"),
    ],
)
def test_where_it_is_unsupported_it_warns_once_and_runs_on(rig, variables, cause):
    client = rig.start(park_after=SOON, env=variables)
    wait_until(lambda: RESIDENT in client.stderr())
    client.do("launch", sync_every=1)
    assert stays(lambda: client.status()["state"] != "parked", 0.25)
    assert (client.completed(), len(client.stderr().splitlines())) == (1, 1)
    assert cause in client.stderr()


@pytest.mark.sim_only
def test_it_does_not_park_into_a_host_without_room(rig):
    client = rig.start(
        park_after=SOON, env={"SIMNVML_PROCESS_MIB": str(1 << 24), "SIMCUDA_MEMORY_MIB": str(1 << 25)}
    )
    wait_until(lambda: "host memory" in client.stderr())
    assert stays_resident(client)
    assert len(client.stderr().splitlines()) == 1


@pytest.mark.sim_only
def test_a_parked_holder_keeps_its_device_and_hides_no_stranger(rig):
    parked(rig, gpu="auto")
    rig.start(deft=False)
    assert len(holders(rig)) == 1
    assert gpus(rig)["devices"][0]["processes_without_deft"] == 1
