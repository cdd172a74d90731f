"""DEFT_LEAN: a context has no stack until a kernel may need one, and the program cannot tell."""

import pytest
from harness import stays

FULL = {"shown": 1024, "real": 1024}
LEAN = {"shown": 1024, "real": 0}


def word(client, device=0):
    client.do("sync", kind="context", device=device)
    return client.do("progress", device=device)["word"]


@pytest.mark.parametrize("options", [{}, {"lean": "0"}, {"lean": "1", "mode": "off"}])
def test_a_context_keeps_its_stack_unless_asked(rig, options):
    assert rig.start(**options).do("stack_limit") == FULL


@pytest.mark.parametrize(
    ("route", "source"), [("proc", "library"), ("dlsym", "module"), ("import", "module")]
)
def test_the_stack_comes_back_when_a_recursive_kernel_is_used(rig, route, source):
    client = rig.start(lean=1, route=route)
    client.do("launch", count=3, sync_every=3)
    client.do("recurse", only_load=True, **{"from": source})
    assert client.do("stack_limit") == LEAN
    client.do("recurse", **{"from": source})
    assert word(client) == 55
    assert client.do("stack_limit") == FULL
    assert client.stderr() == ""


@pytest.mark.parametrize("capture_mode", ["global", "thread_local"])
def test_the_stack_comes_back_inside_a_capture(rig, capture_mode):
    client = rig.start(lean=1)
    client.do("begin_capture", stream="side", mode=capture_mode)
    client.do("recurse", stream="side")
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 1}
    client.do("launch_graph", stream="side")
    assert word(client) == 55


def test_the_stack_comes_back_beside_another_threads_capture(rig):
    client = rig.start(lean=1)
    client.do("begin_capture", stream="side", mode="thread_local", thread="capturing")
    client.do("recurse", stream="side2")
    client.do("sync", stream="side2")
    client.do("end_capture", stream="side", thread="capturing")
    assert word(client) == 55


@pytest.mark.parametrize("limit", [512, 4096])
def test_the_programs_own_limit_wins(rig, limit):
    client = rig.start(lean=1)
    own = {"shown": limit, "real": limit}
    assert client.do("stack_limit", set=limit) == own
    client.do("retain")
    client.do("recurse", depth=5)
    assert word(client) == 15
    assert client.do("stack_limit") == own


@pytest.mark.parametrize(
    ("kind", "how"), [("primary", "reset"), ("primary", "release"), ("created", "destroy")]
)
def test_each_new_context_is_lean_until_a_stack_was_needed(rig, kind, how):
    client = rig.start(lean=1, devices=())
    for _ in range(2):
        client.open(context=kind)
        assert client.do("stack_limit") == LEAN
        client.do("close", how=how)
    client.open(context=kind)
    client.do("recurse")
    assert word(client) == 55
    client.do("close", how=how)
    client.open(context=kind)
    assert client.do("stack_limit") == FULL


@pytest.mark.sim_only
def test_every_live_context_gets_its_stack_back(rig):
    client = rig.start(lean=1, devices=(0, 1, 2), env={"SIMCUDA_DEVICES": "3"})
    client.do("close", device=2, how="release")
    client.do("recurse", device=0)
    assert client.do("stack_limit", device=1) == FULL


@pytest.mark.sim_only
@pytest.mark.parametrize(("kind", "how"), [("created", "destroy"), ("primary", "release")])
def test_a_context_that_ends_behind_its_kernels_stalls_no_other_gpu(rig, kind, how):
    client = rig.start(lean=1, devices=(1,), env={"SIMCUDA_DEVICES": "2"})
    client.open(context=kind)
    client.block(stream="side")
    client.do("close", how=how, thread="closing", wait=False)
    assert stays(lambda: client.status()["state"] == "active")
    client.do("recurse", device=1)
    assert word(client, device=1) == 55
    client.do("stack_limit", device=1, set=2048)
    client.do("close", device=1, how="release")
    client.release()
    client.do("join", thread="closing")


@pytest.mark.sim_only
def test_the_stack_comes_back_on_a_driver_that_cannot_compile_ptx(rig):
    client = rig.start(lean=1, env={"SIMCUDA_NO_JIT": "1"})
    client.do("recurse")
    assert word(client) == 55
