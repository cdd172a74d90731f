"""The registry of contexts: green contexts, children, and a primary context that ends as it is retained."""

from pathlib import Path

import pytest

MIB = 2**20


def test_the_driver_tells_the_lives_of_a_primary_context_apart(rig):
    """Deft relies on this when a retain races the last release."""
    client = rig.start()
    first = client.do("context_id")
    client.do("close", how="release")
    client.open()
    assert client.do("context_id") != first


@pytest.mark.sim_only
def test_a_race_for_the_primary_context_keeps_the_cap_and_the_stack_right(rig):
    client = rig.start(lean=1, memory_limit="64MiB")
    client.do("close", how="release")
    for thread in ("first", "second"):
        client.do("race_primary", count=500, thread=thread, wait=False)
    for thread in ("first", "second"):
        client.do("join", thread=thread)
    client.open()
    assert client.do("memory_info")["free"] == rig.start(memory_limit="64MiB").do("memory_info")["free"]
    assert (client.do("stack_limit"), client.stderr()) == ({"shown": 1024, "real": 0}, "")


@pytest.mark.sim_only
@pytest.mark.parametrize("version", ["12080", "13000"])
def test_work_in_a_green_context_is_scheduled(stage, version):
    client = stage.start(env={"SIMCUDA_VERSION": version})
    client.do("open_green")
    stage.assert_held(client, stream="green")


@pytest.mark.sim_only
def test_green_contexts_leave_nothing_behind(rig):
    def use_one():
        green = client.do("open_green")
        client.do("launch", stream="green", sync_every=1)
        client.do("close_green", **green)
        return client.do("count_objects"), Path(f"/proc/{client.pid}/maps").read_text().count(str(rig.root))

    client = rig.start()
    first = use_one()
    assert [use_one() for _ in range(20)][-1] == first


@pytest.mark.sim_only
def test_a_green_contexts_memory_ends_with_the_primary_one(rig):
    client = rig.start(memory_limit="64MiB")
    free = client.do("memory_info")["free"]
    client.do("close_green", **client.do("open_green", allocate=8 * MIB))
    assert client.do("memory_info")["free"] == free - 8 * MIB
    green = client.do("open_green")
    client.do("close", how="release")
    client.do("close_green", **green)
    client.open()
    assert (client.do("memory_info")["free"], client.stderr()) == (free, "")


@pytest.mark.sim_only
def test_a_child_that_runs_no_fork_handler_leaves_the_cap_and_the_stack_alone(rig):
    client = rig.start(lean=1, memory_limit="64MiB")
    client.do("take", bytes=8 * MIB)
    before = client.do("memory_info")
    assert client.do("clean_up_in_vfork_child") == {"status": 0}
    assert (client.do("memory_info"), client.do("stack_limit")) == (before, {"shown": 1024, "real": 0})
    client.do("recurse")
    assert client.do("stack_limit") == {"shown": 1024, "real": 1024}
