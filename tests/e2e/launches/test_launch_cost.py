"""A launch does not get dearer with the number of GPUs or processes."""

import platform

import pytest
from harness import wait_until
from launch_cost import STANDINGS, add_members, instructions, settle, start

pytestmark = [
    pytest.mark.sim_only,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="counts instructions with the trap flag"),
]


@pytest.mark.parametrize("standing", STANDINGS)
def test_a_launch_takes_as_many_instructions_for_8_gpus_and_96_members(rig, standing):
    # With one queue nothing is timed, so no branch depends on the duration that a process happens to learn.
    rig.env["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"
    add_members(rig, 1 if standing == "outranked" else 0, STANDINGS[standing])
    small = settle(start(rig))
    least = min(instructions(small) for _ in range(10))
    assert least > instructions(settle(start(rig, deft=False)))
    add_members(rig, 94, STANDINGS[standing])
    large = settle(start(rig, gpus=8))
    assert large.status()["outranked"] == (standing == "outranked")
    wait_until(lambda: instructions(large) < least + 7)  # A loop over 7 more GPUs would take more.
