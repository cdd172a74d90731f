"""DEFT_REQUEST: what one request is, and where its misses show."""

import json
import re
import sys
from importlib.metadata import files

import pytest
from harness import wait_until
from observing import read_trace, values_of
from programs import PRELUDE
from serving import row_when, serving

# stage() is one burst. Each frame() has two that are well within 20 ms, and is itself longer.
STAGES = f"""{PRELUDE}
def stage(grid):
    assert cuda.cuLaunchKernel(kernel, grid, 1, 1, 1, 1, 1, 0, None, arguments, None) == 0
    assert cuda.cuCtxSynchronize() == 0

def frame():
    stage(1)
    time.sleep(0.021)
    stage(2)

def wait_for_test():
    print(flush=True)
    sys.stdin.read()
"""


def start_stages(rig, source, **settings):
    program = rig.start_program([sys.executable, "-c", f"{STAGES}{source}\nwait_for_test()"], **settings)
    program.read_line()
    return program


def misses_in(path):
    events = json.loads(path.read_text() + "]")
    return [event["args"] for event in events if event["name"] == "deadline missed"]


def test_a_frame_of_two_stages_that_is_always_late_counts_its_misses(rig):
    trace = rig.root / "trace.json"
    source = "start()\nfor _ in range(30):\n    frame()\n    time.sleep(0.07)"
    camera = start_stages(rig, source, name="camera", slo="20ms", trace=trace)
    # A busy machine may stretch a frame's host work until it looks like the pause after a frame.
    row = row_when(camera, lambda row: row["deadline_misses"] >= 27)
    assert (row["bursts"], row["demand"]["bursts_per_request"]) == (60, 2)
    assert 30 <= row["requests"] <= 36 and row["deadline_misses"] <= 30
    assert row["burst_p50_seconds"] < 0.02 < row["request_p50_seconds"]
    row = row_when(camera, lambda later: later == camera.status())
    header, cells = (line.split() for line in rig.deft("status").stdout.splitlines()[1:3])
    assert cells[header.index("MISSES")] == str(row["deadline_misses"])
    metrics = rig.deft("metrics").stdout
    assert values_of(metrics, "deft_process_requests_total") == [row["requests"]]
    assert values_of(metrics, "deft_process_request_duration_seconds_sum")[0] > 10 * 0.02

    camera.finish()
    [counts] = re.findall(r"(\d+) of (\d+) requests missed the deadline of 20.00 ms", camera.stderr())
    assert tuple(map(int, counts)) == (row["deadline_misses"], row["requests"])
    assert len(read_trace(trace)["camera"]["request"]) >= 27
    assert sum(miss["cause"] == "own work" and miss["host_ms"] > 20 for miss in misses_in(trace)) >= 25


def test_a_host_that_stalls_between_two_launches_does_not_split_the_request(rig):
    rig.start(priority="low")
    source = """
start()
scratch = c.c_uint64()
assert cuda.cuMemAlloc_v2(c.byref(scratch), c.c_size_t(1)) == 0
for stall in [0, 0.003] * 15:
    assert cuda.cuMemsetD8Async(scratch, 0, c.c_size_t(1), None) == 0
    if stall:
        time.sleep(stall)
    stage(1)
    time.sleep(0.02)
"""
    program = start_stages(rig, source, priority="high", request="burst")
    row = row_when(program, lambda row: row["requests"] == row["bursts"] >= 30)
    assert row["requests"] < 38  # A busy machine may split a few.


@pytest.mark.parametrize(("rule", "requests"), [("burst", 4), ("gap:200ms", 2)])
def test_a_rule_needs_no_learning(rig, rule, requests):
    source = "start()\nframe()\ntime.sleep(0.25)\nframe()"
    program = start_stages(rig, source, request=rule, slo="10s")
    assert row_when(program, lambda row: row["requests"] == requests)["bursts"] == 4
    program.finish()
    assert program.stderr() == ""


@pytest.mark.sim_only
def test_a_frame_of_two_stages_is_anticipated_and_holds_nobody_in_its_host_work(rig):
    background = rig.start(priority="low", min_share="0")
    source = """
start()
print(flush=True)
while True:
    time.sleep(0.06 - time.monotonic() % 0.06)
    frame()
"""
    with serving(background, [500] * 10):
        camera = start_stages(rig, source, priority="high", request="gap:30ms")
        row = row_when(camera, lambda row: row["anticipated_bursts"] > 0)
        assert background.status()["held_seconds"] < row["requests"] * 0.021


def test_a_trace_names_the_process_that_held_a_late_request(rig):
    trace = rig.root / "trace.json"
    urgent = rig.start(priority="high", name='a "name"')
    late = rig.start(slo="50ms", min_share="0", trace=trace)
    urgent.block()
    late.do("serve", kernels=[100], requests=1, thread="worker", wait=False)
    wait_until(lambda: late.status()["held_seconds"] > 0.06)
    urgent.release()
    late.do("join", thread="worker")
    assert late.exit() == 0
    [miss] = misses_in(trace)
    assert (miss["cause"], miss["beside_name"], miss["beside_pid"]) == ("held", 'a "name"', urgent.pid)
    assert miss["length_ms"] >= miss["held_ms"] > miss["deadline_ms"] == 50
    assert "1 of 1 requests missed" in late.stderr()


# The first range comes before CUDA starts. Requests of one burst follow each other at once.
RANGES = """
import nvtx
with nvtx.annotate("load"):
    start()
    stage(3)
with nvtx.annotate("frame"):
    with nvtx.annotate("detect"):
        stage(1)
    nvtx.push_range("frame", domain="other")
    time.sleep(0.021)
    stage(2)
nvtx.pop_range(domain="other")
stage(3)
started = nvtx.start_range("frame", domain="other")
frame()
nvtx.end_range(started)
for _ in range(100):
    with nvtx.annotate("frame"):
        stage(1)
"""


def test_an_nvtx_range_is_a_request(rig):
    trace = rig.root / "trace.json"
    program = start_stages(rig, RANGES, name="camera", request="nvtx:frame", trace=trace)
    row_when(program, lambda row: row["requests"] == 102)
    program.finish()
    assert [end - start > 0.021 for start, end in read_trace(trace)["camera"]["request"]] == [True, True]
    assert program.stderr() == ""


def test_ranges_of_the_c_interface_count_too_as_pytorch_makes_them(rig):
    [library] = [file.locate() for file in files("nvidia-nvtx") if ".so" in file.name]
    source = f"""
nvtx = c.CDLL({str(library)!r})
start()
for push, name in ((nvtx.nvtxRangePushA, b"frame"), (nvtx.nvtxRangePushW, "frame")):
    push(name)
    nvtx.nvtxRangePushA(b"detect")
    stage(1)
    nvtx.nvtxRangePop()
    frame()
    nvtx.nvtxRangePop()
    stage(3)
started = nvtx.nvtxRangeStartA(b"frame")
frame()
nvtx.nvtxRangeEnd(c.c_uint64(started))
"""
    done = rig.run([sys.executable, "-c", STAGES + source], request="nvtx:frame", slo="20ms")
    assert "3 of 3 requests missed" in done.stderr


def test_a_range_that_never_comes_is_reported(rig):
    done = rig.run([sys.executable, "-c", STAGES + RANGES], request="nvtx:Frame")
    assert 'no GPU work was launched in an NVTX range named "Frame"' in done.stderr


@pytest.mark.parametrize(("rule", "tool"), [("nvtx:frame", "/opt/profiler.so"), ("auto", None)])
def test_nvtx_is_left_alone_unless_it_is_wanted_and_free(rig, rule, tool):
    source = """
start()
stage(1)
libc.getenv.restype = c.c_char_p
print((libc.getenv(b"NVTX_INJECTION64_PATH") or b"None").decode(), hasattr(libc, "InitializeInjectionNvtx2"))
"""
    env = {"NVTX_INJECTION64_PATH": tool} if tool else {}
    done = rig.run([sys.executable, "-c", STAGES + source], request=rule, env=env)
    assert done.stdout.split() == [str(tool), "False"]
    assert ["using DEFT_REQUEST=auto" in line for line in done.stderr.splitlines()] == [True] * bool(tool)
