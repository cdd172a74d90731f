"""PyTorch processes park, hold nothing, and go on with the same outputs."""

import shutil
import sys
from importlib.util import find_spec

import pytest
from harness import stays, wait_until
from scenarios import START_SECONDS, framework_rig

WORKER = [sys.executable, "-m", "bench.memory_worker"]
ROLES = {
    "plain": {"deft": False},
    "default": {},
    "lean": {"lean": 1, "memory_limit": "2GiB"},
    "expandable": {"env": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}},
    "async": {"env": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}},
    "background": {"priority": "low", "min_share": "0%"},
}


def listed_by_nvml(rig, worker):
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    return str(worker.pid) in rig.run(query, deft=False).stdout.split()


@pytest.fixture(scope="module")
def rig():
    if not all(map(find_spec, ("torch", "torchvision"))):
        pytest.skip("needs torch and torchvision")
    with framework_rig() as made:
        yield made


@pytest.fixture(scope="module")
def workers(rig):
    started = {role: rig.start_program(WORKER, park_after="500ms", **each) for role, each in ROLES.items()}
    for command in ("ready", "infer"):
        for worker in started.values():
            worker.send(command)
        for worker in started.values():
            worker.receive(command, START_SECONDS)
    return started


@pytest.fixture(scope="module")
def expected(workers):
    """The outputs before and after a write to the pinned input."""
    digests = [workers["plain"].do(command).get("digest") for command in ("infer", "write_pinned", "infer")]
    assert digests[0] != digests[2]
    return digests[0], digests[2]


@pytest.mark.parametrize("role", ["default", "lean", "expandable", "async"])
def test_outputs_are_the_same_and_pinned_memory_stays_usable(rig, workers, expected, role):
    worker = workers[role]
    wait_until(lambda: worker.status()["state"] == "parked" or worker.stderr())
    assert worker.stderr() == ""
    assert not listed_by_nvml(rig, worker) or not listed_by_nvml(rig, workers["plain"])
    assert worker.do("infer")["digest"] == expected[0]
    wait_until(lambda: worker.status()["state"] == "parked")
    worker.do("write_pinned")
    assert worker.status()["state"] == "parked"
    assert worker.do("infer")["digest"] == expected[1]


def test_a_gated_background_process_parks_and_is_held_afterwards(rig, workers, expected):
    urgent, worker = rig.start(priority="high"), workers["background"]
    for _ in range(8):
        worker.do("infer")
    wait_until(lambda: worker.status()["state"] == "parked")
    assert not listed_by_nvml(rig, worker) or not listed_by_nvml(rig, workers["plain"])
    before = worker.status()
    assert before["gated_graph_launches"] > 0
    assert worker.do("infer")["digest"] == expected[0]

    wait_until(lambda: worker.status()["state"] == "parked")
    urgent.block()
    worker.send("infer")
    wait_until(lambda: worker.status()["state"] == "held")
    assert stays(lambda: worker.status()["state"] == "held", 0.7)
    urgent.release()
    assert worker.receive()["digest"] == expected[0]
    assert worker.status()["gated_graph_launches"] == before["gated_graph_launches"] + 2

    wait_until(lambda: worker.status()["state"] == "parked")
    assert (worker.exit(), worker.stderr()) == (0, "")


def test_a_process_learns_the_free_memory_and_wakes_without_nvidia_smi(rig, tmp_path):
    (tmp_path / "nvidia-smi").symlink_to(shutil.which("nvidia-smi"))
    client = rig.start(park_after="300ms", env={"PATH": str(tmp_path)})
    wait_until(lambda: client.status()["state"] == "parked")
    (tmp_path / "nvidia-smi").unlink()
    client.do("launch", sync_every=1)
    assert client.completed() == 1
    assert "unchecked" not in client.stderr()
