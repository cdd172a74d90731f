"""What placement assumes of the real NVML and driver. These tests need the GPU alone."""

import shutil

import pytest
from harness import wait_until
from placing import gpus, placed, refusal

from bench.mps import CONTROL, MpsDaemon


def first_device(rig):
    return gpus(rig)["devices"][0]


@pytest.fixture(autouse=True)
def one_free_gpu(rig):
    device = first_device(rig)
    if device["state"] != "free":
        pytest.skip(f"needs the GPU alone: {device}")
    rig.env["CUDA_VISIBLE_DEVICES"] = device["uuid"]


def test_two_halves_fit_and_no_more(rig):
    for _ in range(2):
        placed(rig, memory_request="50%").open()
    refusal(rig, memory_request="5%")


def test_a_retry_of_cuinit_ends_as_it_does_without_deft(rig):
    program = """
import ctypes, os
init, right = ctypes.CDLL("libcuda.so.1").cuInit, os.environ["CUDA_VISIBLE_DEVICES"]
for devices in ("99", right):
    os.environ["CUDA_VISIBLE_DEVICES"] = devices
    print(init(0))
"""
    assert rig.python(program, gpu="auto") == rig.python(program, deft=False)


@pytest.mark.skipif(not shutil.which(CONTROL), reason="needs MPS")
def test_a_client_of_mps_is_load_and_the_server_is_not(rig):
    daemon = MpsDaemon(rig.root / "mps", rig.env)
    try:
        rig.env |= daemon.variables
        client = rig.start(deft=False)
        assert daemon.has_server()
        assert first_device(rig)["load"] >= 1
        assert client.exit() == 0
        wait_until(lambda: first_device(rig)["state"] == "free", timeout=10)
        assert daemon.has_server()
        placed(rig, exclusive=1)
    finally:
        for client in rig.clients:
            client.kill()
        daemon.stop()
