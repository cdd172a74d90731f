"""Placement and monitoring with NVML as real machines have it: old drivers, failed GPUs, MPS and more."""

import contextlib
import json

import pytest
from harness import CLIENT, Client, wait_until
from observing import Exporter, values_of
from placing import devices_in, gpus, machine, placed, queued, refusal

pytestmark = pytest.mark.sim_only


@pytest.fixture(autouse=True)
def private_mps_folder(rig):
    rig.env["CUDA_MPS_PIPE_DIRECTORY"] = str(rig.root)


def start_mps(rig, server_mib=30):
    """The control daemon's socket, and a server with a context on GPU 0."""
    (rig.root / "control").touch()
    program = rig.root / "nvidia-cuda-mps-server"
    program.symlink_to(CLIENT)
    rig.clients.append(Client(rig, [program], rig.env | {"SIMNVML_PROCESS_MIB": str(server_mib)}))
    rig.clients[-1].open()


def test_the_process_lists_of_early_r535_are_read_right(rig):
    machine(rig, 2, quirks="early_r535 crowded")
    pids = {rig.start(deft=False, devices=(1,)).pid for _ in range(3)}
    top = json.loads(rig.deft("top", "--json", "--interval", "100ms").stdout)
    assert {process["pid"] for process in top["devices"][1]["processes"]} == pids
    assert placed(rig).devices == [1]


def test_an_exporter_recovers_when_its_session_goes_bad(rig):
    rig.start(deft=False)
    with contextlib.closing(Exporter(rig)) as exporter:
        assert exporter.value("deft_gpu_outside_processes") == 1
        (rig.root / "sim" / "reloaded").touch()
        rig.start(deft=False)
        wait_until(lambda: exporter.value("deft_gpu_outside_processes") == 2)
        assert exporter.value("deft_nvml_up") == 1


@pytest.mark.parametrize("quirk", ["lost_at_start", "lost_later"])
def test_a_failed_gpu_is_named_and_never_picked(rig, quirk):
    machine(rig, 2, quirks=quirk)
    assert [placed(rig).devices for _ in range(2)] == [[1], [1]]
    cause = "GPU 0 has fallen off the bus"
    assert cause in refusal(rig, gpu="auto:2")
    assert cause in rig.deft("gpus").stderr
    assert cause in rig.deft("doctor", check=False).stdout
    metrics = rig.deft("metrics").stdout
    assert values_of(metrics, "deft_nvml_up") == [0]
    assert values_of(metrics, "deft_gpu_memory_size_bytes") == [40 << 30]

    machine(rig, 1, quirks=quirk)
    assert cause in placed(rig).stderr()


def test_an_idle_mps_server_leaves_its_gpu_free(rig):
    start_mps(rig, server_mib=200)
    assert gpus(rig)["devices"][0]["state"] == "free"
    assert placed(rig, exclusive=1).devices == [0]


@pytest.mark.parametrize("quirk", ["", "mps_list", "only_mps_list"])
def test_a_client_of_mps_counts_once_whichever_list_has_it(rig, quirk):
    machine(rig, 1, quirks=quirk)
    start_mps(rig)
    rig.start(deft=False)
    assert "GPU 0 is used by 1 process without Deft, with" in refusal(rig, exclusive=1)


def test_a_gpu_in_exclusive_process_mode_is_given_to_one_process_at_a_time(rig):
    machine(rig, 2, quirks="exclusive_process")
    rig.start(deft=False)
    holder = placed(rig)
    assert holder.devices == [1]
    assert "GPU 1 is in exclusive-process mode and used by cuda_client" in refusal(rig)
    assert [device["state"] for device in gpus(rig)["devices"]] == ["exclusive", "exclusive"]
    waiter = queued(rig)
    holder.kill()
    assert devices_in(waiter.receive()) == [1]


def test_only_the_clients_of_mps_share_a_gpu_in_exclusive_process_mode(rig):
    machine(rig, 1, quirks="exclusive_process")
    start_mps(rig)
    assert "exclusive-process mode" in refusal(rig, env={"CUDA_MPS_PIPE_DIRECTORY": str(rig.dir)})
    assert [placed(rig).devices for _ in range(2)] == [[0], [0]]


def test_requests_on_an_integrated_gpu_are_bounded_by_the_hosts_memory(rig):
    machine(rig, 1, quirks="no_memory")
    assert "cannot ever get" in refusal(rig, memory_request="102400GiB", gpu_wait="forever")
    placed(rig, memory_request="1MiB")
    placed(rig, memory_request="60%")
    assert "cannot get 1 device with 60% free" in refusal(rig, memory_request="60%")


def test_no_memory_is_promised_on_a_device_of_unknown_size(rig):
    machine(rig, 1, quirks="secret_memory")
    assert "whose memory NVML does not tell" in refusal(rig, memory_request="1GiB")
    assert placed(rig).devices == [0]
