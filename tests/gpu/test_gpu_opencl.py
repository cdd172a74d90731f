"""CUDA and NVIDIA's OpenCL on one GPU, which the test must have to itself."""

import ctypes.util

import pytest
from opencl_pairs import MIXED_PAIRS, compare, nvidia
from opencl_programs import OpenclClient

pytestmark = pytest.mark.skipif(
    not all(map(ctypes.util.find_library, ["OpenCL", "nvidia-opencl"])),
    reason="needs an OpenCL loader and NVIDIA's OpenCL library",
)


def test_opencl_joins_the_table_of_cuda_and_each_launch_counts_once(rig):
    cuda, client = rig.start(), OpenclClient(rig, env=nvidia().env)
    assert client("q = Queue(); q.launch(7); q.read()")[0] == 7
    (row,) = (row for row in rig.processes(cuda.uuids[0]) if row["pid"] == client.pid)
    assert (row["launches"], row["copies"]) == (7, 1)
    assert client.exit() == 0
    assert client.stderr() == ""


@pytest.mark.parametrize(("urgent", "background"), MIXED_PAIRS)
def test_a_request_has_half_the_delay_of_time_slicing_at_a_cost_of_five_percent(urgent, background, show):
    figures = compare(nvidia(), urgent, background)
    show(f"{urgent} behind {background}: {figures}")
    assert figures.deft.added_seconds <= figures.plain.added_seconds / 2
    assert figures.cost <= 0.05
