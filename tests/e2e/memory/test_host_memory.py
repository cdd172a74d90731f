"""Deft's own heap: it stays flat, and neither a lack of it nor an exit in the middle of it does harm."""

import subprocess
import sys

import cuda_names as cuda
import pytest
from harness import BUILD, LIBDEFT, TIMEOUT

pytestmark = pytest.mark.sim_only  # A real context takes too long to make.

METER = BUILD / "tests" / "bin" / "libheap_meter.so"
MIB = 1 << 20
KINDS = ["context", "primary", "green", "module", "library", "pool", "event", "stream", "thread"]
FORMS = ["plain", "array", "async", "handle"]


def start(rig, library=LIBDEFT, **arguments):
    return rig.start(env={"LD_PRELOAD": f"{library}:{METER}", "SIMCUDA_INSTANT": "1"}, **arguments)


@pytest.mark.parametrize("setup", ["default", "lean and capped", "recorded"])
def test_objects_may_come_and_go_without_end(rig, setup):
    if setup == "recorded":
        client = start(rig, BUILD / "libdeft-report.so", recordings=rig.root)
    else:
        client = start(rig, **({} if setup == "default" else {"lean": 1, "memory_limit": "64MiB"}))
    cycles = 100
    growth = {}
    for kind in [*KINDS, *FORMS]:
        if kind == "primary":
            client.do("close", how="release")
        client.do("cycle", kind=kind, count=1100 if kind == "stream" else 2)  # Deft keeps the last 1,024.
        before = client.do("heap")["bytes"]
        client.do("cycle", kind=kind, count=cycles)
        growth[kind] = client.do("heap")["bytes"] - before
        if kind == "primary":
            client.open()
    assert before > 0
    # The smallest block that could leak has 24 bytes. Deft's threads may hold a little at the moment.
    assert {kind: size for kind, size in growth.items() if size >= 20 * cycles} == {}
    assert client.stderr() == ""


@pytest.mark.parametrize("setup", ["alone", "outranked", "capped", "recorded"])
@pytest.mark.parametrize("kind", ["capture", "graph"])
def test_graphs_may_come_and_go_without_end(rig, kind, setup):
    if setup == "outranked":  # Deft then launches copies of its own, with gates.
        rig.start(priority="high")
    if setup == "recorded":
        client = start(rig, BUILD / "libdeft-report.so", recordings=rig.root)
    else:
        client = start(rig, **({"memory_limit": "64MiB"} if setup == "capped" else {}))

    def after(cycles):
        client.do("cycle", kind=kind, count=cycles)
        return client.do("heap")["bytes"], client.do("count_objects")["count"]

    cycles = 1500
    # The recorder has a row for each of the first 6,144 executables.
    bytes_after, objects_after = after(6200 if setup == "recorded" else 300)
    for _ in range(4):  # A leak shows in every round, and a longer recording of the planner's in few.
        bytes_before, objects_before = bytes_after, objects_after
        bytes_after, objects_after = after(cycles)
        if bytes_after - bytes_before < 20 * cycles:
            break
    assert bytes_after - bytes_before < 20 * cycles
    assert objects_after - objects_before < cycles / 2
    assert client.stderr() == ""


@pytest.mark.parametrize("allowed", [0, 1])
def test_without_a_cap_a_lack_of_host_memory_fails_no_call(rig, allowed):
    client = start(rig, lean=1)
    client.do("heap", allow=allowed)
    for kind in [*FORMS, "module", "library", "context", "green"]:
        client.do("cycle", kind=kind)
    client.do("recurse")
    assert client.do("stack_limit")["real"] == 1024
    assert "warning" in client.stderr()
    assert client.exit() == 0


@pytest.mark.parametrize("form", ["plain", "array", "async", "pool", "handle"])
def test_under_a_cap_a_lack_of_host_memory_refuses_the_call_and_loses_nothing(rig, form):
    client = start(rig, memory_limit="64MiB")
    free = client.do("memory_info")["free"]
    # The driver's own figure, which covers all processes.
    witness = rig.start(deft=False)
    really_free = witness.do("memory_info")["free"]
    for allowed in range(30):
        client.do("heap", allow=allowed)
        result = client.result_of("take", form=form, bytes=32 * MIB)
        client.do("heap")
        if result == 0:
            break
        assert result == cuda.OUT_OF_MEMORY
        assert (client.do("memory_info")["free"], witness.do("memory_info")["free"]) == (free, really_free)
    assert allowed > 0
    assert client.do("memory_info")["free"] == free - 32 * MIB


# Exits in each of Deft's allocations, some of which it makes under a lock. The exit handler then waits
# for another thread to clean up.
EXIT_IN_EACH_ALLOCATION = """
import ctypes as c, itertools, os, signal, threading
PTX = b".version 6.0 .target sm_70 .visible .entry nothing() { ret; }"

def run(allowed):
    signal.alarm(10)
    cuda, libc = c.CDLL("libcuda.so.1"), c.CDLL(None)
    context, module, other, address = (c.c_void_p() for _ in range(4))

    def clean_up():
        cuda.cuCtxSetCurrent(context)
        failed = cuda.cuModuleUnload(module) or cuda.cuMemFree_v2(address) or cuda.cuCtxDestroy_v2(context)
        os._exit(2 if failed else 0)

    @c.CFUNCTYPE(None, c.c_void_p)
    def at_exit(_):
        thread = threading.Thread(target=clean_up)
        thread.start()
        thread.join()

    assert not (
        cuda.cuInit(0)
        or cuda.cuCtxCreate_v2(c.byref(context), 0, 0)
        or cuda.cuModuleLoadData(c.byref(module), PTX)
        or cuda.cuMemAlloc_v2(c.byref(address), c.c_size_t(1))
    )
    libc.__cxa_atexit(at_exit, None, None)  # So it runs before those of Deft.
    c.c_int.in_dll(libc, "heap_meter_exits").value = 1
    libc.heap_meter(c.c_long(allowed))
    cuda.cuModuleLoadData(c.byref(other), PTX)
    cuda.cuMemAlloc_v2(c.byref(other), c.c_size_t(1))
    cuda.cuMemAllocAsync(c.byref(other), c.c_size_t(1), None)
    os._exit(3)

for allowed in itertools.count():
    if (child := os.fork()) == 0:
        run(allowed)
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        print(code, allowed)
        break
"""


def test_an_exit_that_interrupts_deft_lets_other_threads_clean_up(rig):
    options = {"LD_PRELOAD": f"{LIBDEFT}:{METER}", "DEFT_LEAN": "1", "DEFT_MEMORY_LIMIT": "64MiB"}
    command = [sys.executable, "-c", EXIT_IN_EACH_ALLOCATION]
    code, exits = map(int, subprocess.check_output(command, env=rig.env | options, timeout=TIMEOUT).split())
    assert code == 3  # The last run had no allocation left in which to exit.
    assert exits >= 5
