"""PyTorch processes park, hold nothing, and go on with the same outputs."""

import contextlib
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import LIBDEFT, Client, Rig, stays, wait_until

from bench.machine import gpu_name

WORKER = [sys.executable, "-m", "bench.memory_worker"]
PARKS = {"LD_PRELOAD": str(LIBDEFT), "DEFT_PARK_AFTER": "500ms"}
ROLES = {
    "plain": {},
    "default": PARKS,
    "lean": PARKS | {"DEFT_LEAN": "1", "DEFT_MEMORY_LIMIT": "2GiB"},
    "expandable": PARKS | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": PARKS | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "background": PARKS | {"DEFT_PRIORITY": "low", "DEFT_MIN_SHARE": "0%"},
}


def row_of(rig, worker):
    return next(row for row in rig.processes() if row["pid"] == worker.process.pid)


def listed_by_nvml(worker):
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    return str(worker.process.pid) in subprocess.check_output(query, text=True, timeout=20).split()


@pytest.fixture(scope="module")
def rig():
    if gpu_name() is None or not all(map(find_spec, ("torch", "torchvision"))):
        pytest.skip("needs a real GPU, torch and torchvision")
    with contextlib.closing(Rig(gpu=True)) as made:
        made.env["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
        yield made


@pytest.fixture(scope="module")
def workers(rig):
    started = {role: Client(rig, WORKER, rig.env | variables) for role, variables in ROLES.items()}
    rig.clients += started.values()
    for command in ("ready", "infer"):
        for worker in started.values():
            worker.send(command)
        for worker in started.values():
            worker.receive(command, timeout=120)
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
    wait_until(lambda: row_of(rig, worker)["state"] == "parked" or worker.stderr())
    assert worker.stderr() == ""
    assert not listed_by_nvml(worker) or not listed_by_nvml(workers["plain"])
    assert worker.do("infer")["digest"] == expected[0]
    wait_until(lambda: row_of(rig, worker)["state"] == "parked")
    worker.do("write_pinned")
    assert row_of(rig, worker)["state"] == "parked"
    assert worker.do("infer")["digest"] == expected[1]


def test_a_gated_background_process_parks_and_is_held_afterwards(rig, workers, expected):
    urgent, worker = rig.start(priority="high"), workers["background"]
    for _ in range(8):
        worker.do("infer")
    wait_until(lambda: row_of(rig, worker)["state"] == "parked")
    assert not listed_by_nvml(worker) or not listed_by_nvml(workers["plain"])
    before = row_of(rig, worker)
    assert before["gated_graph_launches"] > 0
    assert worker.do("infer")["digest"] == expected[0]

    wait_until(lambda: row_of(rig, worker)["state"] == "parked")
    urgent.block()
    worker.send("infer")
    wait_until(lambda: row_of(rig, worker)["state"] == "held")
    assert stays(lambda: row_of(rig, worker)["state"] == "held", 0.7)
    urgent.release()
    assert worker.receive()["digest"] == expected[0]
    assert row_of(rig, worker)["gated_graph_launches"] == before["gated_graph_launches"] + 2

    wait_until(lambda: row_of(rig, worker)["state"] == "parked")
    assert (worker.exit(), worker.stderr()) == (0, "")


def test_a_process_learns_the_free_memory_and_wakes_without_nvidia_smi(rig, tmp_path):
    (tmp_path / "nvidia-smi").symlink_to(shutil.which("nvidia-smi"))
    client = rig.start(park_after="300ms", env={"PATH": str(tmp_path)})
    wait_until(lambda: client.status()["state"] == "parked")
    (tmp_path / "nvidia-smi").unlink()
    client.do("launch", sync_every=1)
    assert client.completed() == 1
    assert "unchecked" not in client.stderr()
