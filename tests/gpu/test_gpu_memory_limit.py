"""DEFT_MEMORY_LIMIT under PyTorch's three allocators and JAX.

Real use comes from each allocator's own books and, where it lists the process, from NVML. Neither asks Deft.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from scenarios import HERE, START_SECONDS, framework_rig

MIB = 1 << 20
LIMIT = 2048 * MIB
BLOCKS = (96 * MIB, 320 * MIB)  # The second round cannot reuse the first one's blocks as they are.
SLACK = 64 * MIB  # Rounding by the allocators, and the driver's page tables.
LARGEST_CONTEXT = 1024 * MIB
ALLOCATORS = {
    "native": "backend:native",
    "expandable": "expandable_segments:True",
    "async": "backend:cudaMallocAsync",
}
EACH_ALLOCATOR = pytest.mark.parametrize("allocator", ALLOCATORS)


def run(framework, variables):
    with framework_rig() as rig:
        rig.env = {k: v for k, v in rig.env.items() if not k.startswith(("XLA_PYTHON_", "PYTORCH_"))}
        command = [sys.executable, HERE / "memory_worker.py", framework, *map(str, BLOCKS)]
        done = rig.run(command, memory_limit="2GiB", env=variables, timeout=START_SECONDS)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def seen():
    """Starts all processes at once, and gives a function that waits for one."""
    jobs = {name: ("torch", {"PYTORCH_CUDA_ALLOC_CONF": setting}) for name, setting in ALLOCATORS.items()}
    jobs["jax"] = ("jax", {"JAX_PLATFORMS": "cuda"})
    with ThreadPoolExecutor(len(jobs)) as pool:
        runs = {name: pool.submit(run, *job) for name, job in jobs.items() if find_spec(job[0])}
        yield lambda name: runs[name].result() if name in runs else pytest.skip(f"needs {jobs[name][0]}")


@EACH_ALLOCATOR
def test_pytorch_sees_the_limit_as_the_size_of_the_gpu(seen, show, allocator):
    result = seen(allocator)
    show(f"{allocator}: {result}")
    assert result["backend"] == ("cudaMallocAsync" if allocator == "async" else "native")
    assert result.get("expandable", False) == (allocator == "expandable")
    assert result["totals"] == [LIMIT, LIMIT]
    for each in result["rounds"]:
        assert abs(each["free"] + each["reserved"] - LIMIT) <= SLACK


@EACH_ALLOCATOR
def test_pytorch_runs_out_at_the_limit_and_recovers(seen, allocator):
    result = seen(allocator)
    for each in result["rounds"]:
        assert each["refused"]
        assert each["intact"]
        assert LIMIT - each["block"] - SLACK <= each["bytes"] <= each["reserved"] <= LIMIT
    assert result["free_at_end"] >= LIMIT - SLACK


@EACH_ALLOCATOR
def test_nvml_agrees_on_what_pytorch_took(seen, allocator):
    result = seen(allocator)
    readings = [result["process"], *(each["process"] for each in result["rounds"])]
    if None in readings:
        pytest.skip("NVML does not list the process")
    assert LIMIT / 2 < max(readings) - readings[0] <= LIMIT + SLACK


def test_jax_sizes_its_preallocation_to_the_limit(seen, show):
    result = seen("jax")
    show(f"jax: {result}")
    assert result["platform"] in ("gpu", "cuda")
    assert result["sums"] == [128 * MIB] * 2
    assert LIMIT / 2 < result["arena"] <= LIMIT
    assert (result["pool"] or 0) <= LIMIT


def test_nvml_agrees_on_what_jax_took(seen):
    used = seen("jax")["process"] or pytest.skip("NVML does not list the process")
    assert LIMIT / 2 < used <= LIMIT + LARGEST_CONTEXT
