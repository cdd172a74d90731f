"""Every way into OpenCL, programs that others wrote, and what a program can tell of Deft."""

import importlib.metadata
import json
import platform
import re
import sys

import pytest
from harness import DEFT, LIBDEFT, wait_until
from opencl_programs import MOCK, OpenclClient, pocl

pytestmark = pytest.mark.sim_only

PYOPENCL = """
import hashlib, sys, numpy, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
source = "kernel void grow(global float* x) { x[get_global_id(0)] = sin(x[get_global_id(0)]) + 1; }"
kernel, data = cl.Program(context, source).build().grow, numpy.arange(4096, dtype="f4")
buffer, last = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data), []
for queue in [cl.CommandQueue(context, device) for device in context.devices] * 10:
    last = [kernel(queue, data.shape, None, buffer, wait_for=last)]
    queue.flush()
mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, data.shape, "f4", wait_for=last)
print(hashlib.sha256(mapped).hexdigest(), flush=True)
sys.stdin.read()
"""


def nvidia_loader():
    if platform.machine() != "x86_64":
        pytest.skip("NVIDIA ships its loader for x86-64")
    return next(
        file for file in importlib.metadata.files("nvidia-cuda-opencl") if file.name == "libOpenCL.so.1"
    ).locate()


def only_the_mock(rig):
    """As NVIDIA's loader takes it."""
    (rig.root / "mock.icd").write_text(f"{MOCK}\n")
    return pocl(OCL_ICD_VENDORS=f"{rig.root}/")


@pytest.mark.parametrize("way", ["dlopen", "NVIDIA's loader", "layer", "two copies", "tagged"])
def test_each_launch_counts_once(rig, way):
    settings = {
        "dlopen": lambda: {"prefix": [DEFT, "run", "--"], "deft": False},
        "NVIDIA's loader": lambda: {"loader": nvidia_loader(), "env": only_the_mock(rig)},
        "layer": lambda: {"env": pocl(OPENCL_LAYERS=str(MOCK))},
        "two copies": lambda: {"env": pocl(LD_PRELOAD=f"{LIBDEFT} {LIBDEFT.with_name('libdeft-report.so')}")},
        "tagged": lambda: {"env": pocl(mock="tagged")},
    }[way]()
    client = OpenclClient(rig, **settings)
    client("q = Queue(); q.launch(7); q.read()")
    assert [(row["launches"], row["copies"]) for row in rig.processes()] == [(7, 1)]
    assert client.exit() == 0
    assert client.stderr() == {"layer": "layer: 7 launches\n", "tagged": "mock: not tagged\n"}.get(way, "")


def test_pyopencl_with_its_own_loader_gives_the_same_result(rig):
    rig.start(priority="high")
    env = only_the_mock(rig) | {"POCL_DEVICES": "pthread pthread", "PYOPENCL_NO_CACHE": "1"}
    plain = rig.python(PYOPENCL.replace("sys.stdin.read()", ""), env=env, deft=False)
    program = rig.start_program([sys.executable, "-c", PYOPENCL], env=env, sync_every=1)
    assert program.read_line() == plain.strip()
    rows = [row for row in rig.processes() if row["pid"] == program.pid]
    assert [row["launches"] for row in rows] == [10, 10]
    assert rows[0]["points"] > 0
    program.finish()


def test_clpeak_linked_to_nvidias_loader_runs_as_it_does_alone(rig):
    env = only_the_mock(rig) | {"LD_LIBRARY_PATH": str(nvidia_loader().parent), "POCL_DEVICES": "basic"}
    command, report = ["clpeak", "--kernel-latency"], rig.root / "report.json"
    plain = rig.run(command, env=env, deft=False).stdout
    seen = rig.run([DEFT, "report", "--json", "--output", report, "--", *command], env=env, deft=False).stdout
    assert re.sub(r"[\d.]+ us", "", seen) == re.sub(r"[\d.]+ us", "", plain) != plain
    assert json.loads(report.read_text())["opencl"]["devices"][0]["launches"] > 1000


QUESTIONS = """
    def with_properties(*words):
        listed = (c_uint64 * 3)(*words) if words else None
        return make("clCreateCommandQueueWithProperties", context, devices[0], listed)
    queues = [Queue().handle, Queue(flags=PROFILING).handle, with_properties(), with_properties(0x1093, 1, 0)]
    names = 0x1093, 0x1098, 0x1092, 1  # Its flags, its list of properties, its references, and no name.
    answers = [ask("clGetCommandQueueInfo", each, name) for each in queues for name in names]
    for q in Queue(), Queue(flags=PROFILING):
        event = q.launch()
        q.finish()
        answers.append(ask("clGetEventProfilingInfo", event, 0x1283)[0])
    answers += [try_to_make("clCreateCommandQueue", context, devices[0], c_uint64(1 << 40))]
    answers += [try_to_make("clCreateCommandQueue", context, None, c_uint64(0))]
    for kernel, dimensions in (new_kernel(b"fold"), 1), (q.kernels[b"fold"], 9):
        size = byref(c_size_t(1))
        answers += [cl.clEnqueueNDRangeKernel(q.handle, kernel, dimensions, None, size, None, 0, None, None)]
    answers += [cl.clWaitForEvents(2, (c_void_p * 2)(event, None))]
    answers += [cl.clEnqueueTask(q.handle, q.kernels[b"fold"], 0, None, None)]
    answers + q.read()
"""


def test_the_program_gets_the_answers_and_errors_that_it_would_have(rig):
    with_deft = OpenclClient(rig)
    assert with_deft(QUESTIONS) == OpenclClient(rig, deft=False)(QUESTIONS)
    assert with_deft.status()["launches"] == 3


def test_a_callback_may_enqueue_and_a_child_may_be_forked(rig):
    rig.start(priority="high")
    client = OpenclClient(rig, priority="low", sync_every=1)
    answer = client("""
        import os
        q, other, gate = Queue(), Queue(), user_event()
        other.launch()
        def follow_up(*_):
            other.launch(3)
            call("clSetUserEventStatus", gate, 0)
        callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p)(follow_up)
        call("clSetEventCallback", q.launch(rounds=5_000_000), 0, callback, None)
        q.launch(3, after=[gate])
        counts = [q.read()[0], other.read()[0]]
        child = os.fork() or os._exit(cl.clRetainCommandQueue(q.handle))
        [*counts, os.waitpid(child, 0)[1]]
    """)
    assert answer == [4, 4, 0]
    assert client.status()["launches"] == 8


def test_a_destructor_callback_never_runs_inside_another_call_of_the_programs(rig):
    rig.start(priority="high")
    client = OpenclClient(rig, env=pocl(mock="keeps"), priority="low", sync_every=1)
    client("""
        q, (buffer, _), threads = Queue(), allocate(64), []
        note = lambda *_: threads.append(threading.get_ident())
        callback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(note)
        call("clSetMemObjectDestructorCallback", buffer, callback, None)
        call("clReleaseMemObject", buffer)
        for _ in range(3):
            q.enqueue(b"fold", c_uint64(1), c_uint(1_000_000))
        q.finish()
    """)
    assert wait_until(lambda: client("threads")) != [client("threading.get_ident()")]


def test_a_callback_may_free_shared_memory_under_a_cap(rig):
    client = OpenclClient(rig, memory_limit="8MiB")
    assert client("""
        cl.clSVMAlloc.restype = c_void_p
        svm = lambda: cl.clSVMAlloc(context, c_uint64(1), c_size_t(5 << 20), 0)
        held, gate = svm(), user_event()
        callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_void_p)(
            lambda *_: cl.clSVMFree(context, c_void_p(held))
        )
        call("clSetEventCallback", gate, 0, callback, None)
        refused = svm() is None
        call("clSetUserEventStatus", gate, 0)
        [refused, svm() is None]
    """) == [True, False]


def test_an_event_may_outlast_its_queue(rig):
    client = OpenclClient(rig, env=pocl(mock="stale"))
    client("q = Queue(); event = q.launch(3); call('clReleaseCommandQueue', q.handle)")
    assert client("cl.clWaitForEvents(1, byref(event)), q.completed()") == [0, 3]


def test_deft_lets_go_of_the_programs_events(rig):
    client = OpenclClient(rig)
    client("q = Queue(); event = q.launch(600); q.finish(); q.launch(); q.finish()")
    wait_until(lambda: client("ask('clGetEventInfo', event, 0x11D2)[1]") == [1])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="counts with the trap flag")
def test_an_enqueue_costs_deft_the_same_with_eight_devices_as_with_one(rig):
    def instructions(devices):
        client = OpenclClient(rig, env=pocl(devices))
        return client(f"""
            gate, queues = user_event(), [Queue(index) for index in range({devices})]
            for q in queues:
                q.launch(20)
                q.finish()
            q.block()  # So that every enqueue finds the device busy.
            for each in queues:
                each.launch(20, after=[gate])
            code = next(line for line in open("/proc/self/maps") if "r-xp" in line and "libdeft.so" in line)
            bounds = [c_uint64(int(address, 16)) for address in code.split()[0].split("-")]
            count = ctypes.CDLL("{MOCK}").count_instructions
            launch = cl.clEnqueueNDRangeKernel, q.handle, q.kernels[b"fold"]
            least = min(count(*launch, *bounds) for _ in range(3))
            q.release()
            least
        """)

    one, eight = instructions(1), instructions(8)
    print(f"Deft's instructions in an enqueue: {one} with one device, {eight} with eight")
    assert one > 100
    assert eight == pytest.approx(one, rel=0.03)  # Hash tables differ by a few.


@pytest.mark.parametrize(
    ("mock", "settings", "gpus", "warning"),
    [
        (None, {}, 0, ""),
        ("no_uuid", {}, 0, "gives it no UUID"),
        (None, {"opencl_devices": "all"}, 2, ""),
        ("", {"mode": "off"}, 0, ""),
    ],
)
def test_which_devices_are_managed(rig, mock, settings, gpus, warning):
    client = OpenclClient(rig, env=pocl(2, mock=mock), memory_limit="1MiB", **settings)
    assert client("Queue(0), Queue(1); allocate(2 << 20)[1]") == (-4 if gpus else 0)
    assert len(rig.status()["gpus"]) == gpus
    assert warning in client.stderr()
    assert len(client.stderr().splitlines()) == (1 if warning else 0)


LOOK_AROUND = """
import ctypes, os
print([hasattr(ctypes.CDLL(None), name) for name in ("clGetPlatformIDs", "clGetExtensionFunctionAddress")])
print(hasattr(ctypes.CDLL("libm.so.6"), "clGetExtensionFunctionAddress"))
loader = ctypes.CDLL("libOpenCL.so.1")
print(bool(loader.clGetExtensionFunctionAddress), "pocl" in open("/proc/self/maps").read())
print(loader.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint())), len(os.listdir("/proc/self/task")))
"""


@pytest.mark.parametrize("vendor", ["libpocl.so.2", "libm.so.6"])
def test_a_program_that_only_looks_for_opencl_sees_nothing_of_deft(rig, vendor):
    env = pocl(OCL_ICD_VENDORS=vendor)
    seen = rig.python(LOOK_AROUND, env=env)
    assert seen == rig.python(LOOK_AROUND, env=env, deft=False)
    assert seen.startswith("[False, False]\nFalse\nTrue False\n")
    assert not rig.dir.exists()
