"""Placement with real NVML and PyTorch.

Exclusivity needs the GPU alone, and is skipped while anything else uses it. The rest tolerates other
processes. In a run of the whole folder these tests come before the other scenarios start.
"""

import contextlib
import select
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import DEFT, LIBDEFT, TIMEOUT, Client, Rig, wait_until
from placing import gpus, holders

from bench.machine import gpu_name

WORKER = [sys.executable, str(Path(__file__).with_name("placement_worker.py"))]
START_SECONDS = 120
AUTO = {"DEFT_GPU": "auto"}
MOST = AUTO | {"DEFT_MEMORY_REQUEST": "55%"}
ROLES = {
    "parent": AUTO,
    "large": MOST,
    "next large": MOST | {"DEFT_GPU_WAIT": "1min"},
    "interrupted": MOST | {"DEFT_GPU_WAIT": "forever"},
    "exclusive": AUTO | {"DEFT_EXCLUSIVE": "1", "DEFT_GPU_WAIT": "10s"},
    "refused": AUTO,
    "unplaced": {},
    "next exclusive": AUTO | {"DEFT_EXCLUSIVE": "1", "DEFT_GPU_WAIT": "1min"},
}


def first_device(rig):
    return gpus(rig)["devices"][0]


def start(rig, command, variables):
    rig.clients.append(Client(rig, command, rig.env | variables))
    return rig.clients[-1]


@pytest.fixture(scope="module")
def rig():
    if gpu_name() is None or not find_spec("torch"):
        pytest.skip("needs a real GPU and torch")
    with contextlib.closing(Rig(gpu=True)) as made:
        yield made


@pytest.fixture(scope="module")
def command_rig(rig):
    """`deft run` reserves before Python starts, so it gets a ledger of its own."""
    with contextlib.closing(Rig(gpu=True)) as made:
        yield made


@pytest.fixture(scope="module")
def everyone(rig, command_rig):
    """All started at once, since importing PyTorch takes seconds. Rivals are kept to one device."""
    one_device = {"CUDA_VISIBLE_DEVICES": first_device(rig)["uuid"]}
    started = {"command": start(command_rig, [DEFT, "run", "--gpu", "auto", "--", *WORKER], {})}
    for role, options in ROLES.items():
        variables = options | {"LD_PRELOAD": str(LIBDEFT), "DEFT_NAME": role}
        started[role] = start(rig, WORKER, variables | ({} if role == "parent" else one_device))
    for worker in started.values():
        select.select([worker.process.stdout], [], [], START_SECONDS)
        worker.receive("its start")
    return started


@pytest.fixture
def take(everyone):
    """Gives workers by role, and ends them with the test."""
    with contextlib.ExitStack() as stack:

        def workers(*roles):
            for role in roles:
                stack.callback(everyone[role].kill)
            return [everyone[role] for role in roles]

        yield workers


def assert_computed(answer):
    assert (answer.get("total"), answer.get("count")) == (1000, 1), answer


def enqueue(worker):
    worker.send("compute")
    wait_until(lambda: "waiting" in worker.stderr(), timeout=10)


def test_a_parent_counts_without_reserving_and_its_forked_worker_is_placed(rig, take):
    (parent,) = take("parent")
    assert parent.do("count") == {"count": 1, "started": False}
    assert not rig.dir.exists()
    assert_computed(parent.do("compute_in_fork"))
    assert (rig.dir / "placement.ledger").exists()
    assert "deft[" not in parent.stderr()


def test_a_command_uses_the_reservation_of_deft_run(command_rig, take, show):
    (command,) = take("command")
    answer = command.do("compute")
    assert_computed(answer)
    show(command_rig.deft("gpus").stdout)
    (device,) = [device for device in gpus(command_rig)["devices"] if device["holders"]]
    assert device["uuid"].endswith(answer["uuid"])
    assert [(row["pid"], row["with_children"]) for row in device["holders"]] == [(command.process.pid, True)]
    assert device["holders"][0]["idle_seconds"] is not None


def test_a_request_for_memory_queues_and_ctrl_c_ends_the_wait(rig, take):
    large, waiter, interrupted = take("large", "next large", "interrupted")
    assert_computed(large.do("compute"))
    enqueue(waiter)
    enqueue(interrupted)
    assert [row["name"] for row in gpus(rig)["queue"]] == ["next large", "interrupted"]
    interrupted.process.send_signal(signal.SIGINT)
    assert interrupted.process.wait(TIMEOUT) != 0
    assert "KeyboardInterrupt" in interrupted.stderr()
    large.kill()
    assert_computed(waiter.receive())
    assert [row["name"] for row in holders(rig)] == ["next large"]


def test_an_exclusive_holder_keeps_others_out_until_it_is_killed(rig, take):
    holder, refused, unplaced, waiter = take("exclusive", "refused", "unplaced", "next exclusive")
    try:
        wait_until(lambda: first_device(rig)["state"] == "free", timeout=10)
    except AssertionError:
        assert not first_device(rig)["unseen_user"], (
            f"an idle GPU does not count as free: {first_device(rig)}"
        )
        pytest.skip(f"needs the GPU alone: {first_device(rig)}")
    assert_computed(holder.do("compute"))
    for other in (refused, unplaced):
        other.send("compute")
    for other in (refused, unplaced):
        assert "failure" in other.receive()
        assert "held exclusively by exclusive" in other.stderr()
        other.kill()
    enqueue(waiter)
    holder.kill()
    assert_computed(waiter.receive())
    assert first_device(rig)["state"] == "exclusive"
