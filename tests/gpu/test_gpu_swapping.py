"""Training that is evicted again and again ends in the same weights. It needs the GPU alone."""

import sys
from concurrent.futures import wait
from importlib.util import find_spec

import pytest
from harness import wait_until
from scenarios import HERE, START_SECONDS, framework_rig

MIB = 1 << 20
EVICTIONS = 50
DETERMINISTIC = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "XLA_FLAGS": "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0",
    "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.02",
}
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
CASES = {
    "native": ("eager", {}),
    "expandable": ("eager", EXPANDABLE),
    "async": ("eager", {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "graph": ("graph", {}),
    "expandable graph": ("graph", EXPANDABLE),
    "jax": ("jax", {}),
}


def start(rig, kind, variables, **options):
    command = [sys.executable, HERE / "swap_worker.py", kind]
    return rig.start_program(command, env=DETERMINISTIC | variables, **options)


def train(workers, meanwhile=lambda: None):
    for worker in workers:
        worker.send("train")
    meanwhile()
    for worker in workers:
        worker.receive("train", START_SECONDS)


def take_everything_for_a_moment(urgent):
    """In ever smaller blocks, so that all that can move has moved."""
    blocks = []
    for mib in (4096, 128, 4):
        blocks += urgent.do("take_all", bytes=mib * MIB, most=256)["ids"]
    for block in blocks:
        urgent.do("give_back", id=block)


@pytest.fixture(scope="module")
def rig(started):
    if not find_spec("torch"):
        pytest.skip("needs torch")
    # The other tests' scenarios would find the GPU full.
    wait([future for future, _ in started.get("pytorch", {}).values()])
    wait([future for name, future in started.items() if name != "pytorch"])
    with framework_rig() as made:
        yield made


@pytest.fixture(scope="module")
def trained(rig):
    """For each case, a worker without Deft and one that has been evicted during each of its commands."""
    cases = {name: case for name, case in CASES.items() if name != "jax" or find_spec("jax")}
    plain = {name: start(rig, *case, deft=False) for name, case in cases.items()}
    evicted = {name: start(rig, *case, priority="low", swap=1) for name, case in cases.items()}
    urgent = rig.start(priority="high")
    # The first steps make all allocations, which would fail in the moment when the GPU is full.
    train([*plain.values(), *evicted.values()])
    for _ in range(EVICTIONS):
        train(plain.values())
        train(evicted.values(), lambda: take_everything_for_a_moment(urgent))
        for worker in evicted.values():
            worker.do("digest")  # It is resident again, so the next eviction counts.
    return {name: (plain[name], evicted[name]) for name in cases}


@pytest.mark.parametrize("case", CASES)
def test_evicted_training_ends_in_the_same_weights(trained, case):
    plain, evicted = trained.get(case) or pytest.skip("needs jax")
    assert evicted.do("digest") == plain.do("digest")
    swap = evicted.status()["swap"]
    if case == "async":
        assert swap["anchor"] == "pool"
    else:
        assert swap["evictions"] >= EVICTIONS
        assert swap["anchor"] is None
        assert "deft:" not in evicted.stderr()


@pytest.mark.parametrize("variables", [{}, EXPANDABLE], ids=["native", "expandable"])
def test_sharing_a_tensor_works_or_names_the_option(rig, variables):
    worker = start(rig, "eager", variables, swap=1)
    worker.send("share")
    answer = worker.receive("share", 2 * START_SECONDS)
    if variables:
        assert answer == {"child": 0, "shared": True}
        assert worker.status()["swap"]["anchor"] == "shared"
    else:
        assert "refused" in answer
        assert "DEFT_SWAP" in worker.stderr()


def test_a_trainer_parks_without_a_checkpoint_and_goes_on(rig):
    plain, parking = start(rig, "graph", {}, deft=False), start(rig, "graph", {}, swap=1, park_after="300ms")
    for _ in range(3):
        train([plain, parking])
        wait_until(lambda: parking.status()["state"] == "parked")
        assert parking.status()["swap"]["resident_bytes"] == 0
    assert parking.do("digest") == plain.do("digest")
