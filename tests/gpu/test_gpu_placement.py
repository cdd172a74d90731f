"""Placement with real NVML and PyTorch.

Exclusivity needs the GPU alone, and is skipped while anything else uses it. The rest tolerates other
processes. In a run of the whole folder these tests come before the other scenarios start.
"""

import contextlib
import signal
import sys
from importlib.util import find_spec

import pytest
from harness import DEFT, TIMEOUT, Rig, wait_until
from placing import gpus, holders
from scenarios import HERE, START_SECONDS

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")

WORKER = [sys.executable, HERE / "placement_worker.py"]
AUTO = {"gpu": "auto"}
MOST = AUTO | {"memory_request": "55%"}
ROLES = {
    "parent": AUTO,
    "large": MOST,
    "next large": MOST | {"gpu_wait": "1min"},
    "interrupted": MOST | {"gpu_wait": "forever"},
    "exclusive": AUTO | {"exclusive": 1, "gpu_wait": "10s"},
    "refused": AUTO,
    "unplaced": {},
    "next exclusive": AUTO | {"exclusive": 1, "gpu_wait": "1min"},
}


def first_device(rig):
    return gpus(rig)["devices"][0]


@pytest.fixture(scope="module")
def rig(module_rig):
    return module_rig


@pytest.fixture(scope="module")
def command_rig():
    """`deft run` reserves before Python starts, so it gets a ledger of its own."""
    with Rig(gpu=True) as made:
        yield made


@pytest.fixture(scope="module")
def everyone(rig, command_rig):
    """All started at once, since importing PyTorch takes seconds. Rivals are kept to one device."""
    one_device = {"CUDA_VISIBLE_DEVICES": first_device(rig)["uuid"]}
    started = {
        "command": command_rig.start_program([DEFT, "run", "--gpu", "auto", "--", *WORKER], deft=False)
    }
    for role, options in ROLES.items():
        env = {} if role == "parent" else one_device
        started[role] = rig.start_program(WORKER, name=role, env=env, **options)
    for worker in started.values():
        worker.receive("its start", START_SECONDS)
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
    assert [(row["pid"], row["with_children"]) for row in device["holders"]] == [(command.pid, True)]
    assert device["holders"][0]["idle_seconds"] is not None


def test_a_request_for_memory_queues_and_ctrl_c_ends_the_wait(rig, take):
    large, waiter, interrupted = take("large", "next large", "interrupted")
    assert_computed(large.do("compute"))
    enqueue(waiter)
    enqueue(interrupted)
    assert [row["name"] for row in gpus(rig)["queue"]] == ["next large", "interrupted"]
    interrupted.signal(signal.SIGINT)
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
