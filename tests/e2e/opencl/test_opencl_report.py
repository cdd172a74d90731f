"""What `deft report` says of OpenCL programs."""

import json
import subprocess

import pytest
from harness import BUILD, DEFT
from opencl_programs import OpenclClient, pocl

pytestmark = pytest.mark.sim_only


def causes_in(report):
    return {each["cause"]: each for each in report["opencl"]["causes"]}


def test_the_example_before_and_after_its_remedy(rig):
    (compiled,) = BUILD.glob("tests/apps/CMakeFiles/eight_devices.dir/**/*.o")
    example = BUILD / "tests" / "bin" / "eight_devices"
    subprocess.run(["cc", "-pthread", compiled, "-l:libOpenCL.so.1", "-o", example], check=True)
    settings = {"env": pocl(8, "basic", mock=None), "deft": False}  # These run a kernel within its enqueue.
    result = rig.run([example, "before"], **settings).stdout

    text = rig.run([DEFT, "report", "--", example, "before"], **settings).stdout
    assert text.startswith(result)
    assert "sub-buffers move between devices.\n  799 enqueues in PID" in text
    assert "calls to the others.\n  8 devices in PID" in text
    assert "x clEnqueueNDRangeKernel on device" in text

    done = rig.run([DEFT, "report", "--json", "--", example, "after"], **settings)
    report = json.loads(done.stdout)
    assert done.stderr == result
    assert not causes_in(report).keys() & {"moving_buffers", "one_thread"}
    devices = report["opencl"]["devices"]
    assert [(each["device"], each["launches"], each["enqueues"]) for each in devices] == [
        (n, 100, 101) for n in range(8)
    ]
    assert all(0 < each["median_launch_seconds"] < each["seconds"] for each in devices)
    slowest = report["opencl"]["enqueues"][0]
    assert (slowest["call"], slowest["device"] in range(8)) == ("clEnqueueNDRangeKernel", True)
    assert str(example) in [frame["module"] for frame in slowest["stack"]]


PLANTED = {
    "blocking_transfers": "for _ in range(10): q.launch(rounds=5_000_000); q.read()",
    "compilation": "for _ in range(2): programs.clear(); new_kernel(b'fold')",
    # Both devices only read it.
    None: """
        other, (shared, _), words = Queue(1), allocate(64, READ_ONLY), (c_uint64 * 8)()
        span = c_size_t(0), c_size_t(64)
        for each in [q, other] * 10:
            call("clEnqueueReadBuffer", each.handle, shared, 0, *span, words, 0, None, None)
        q.launch(rounds=30_000_000); q.finish(); other.finish()
    """,
}


@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_cause_is_named(rig, cause):
    path = rig.root / "report.json"
    client = OpenclClient(
        rig, prefix=[DEFT, "report", "--json", "--output", path, "--"], env=pocl(2), deft=False
    )
    client("q = Queue(); q.launch(); q.finish()")
    client(PLANTED[cause])
    assert client.exit() == 0
    causes = causes_in(json.loads(path.read_text()))
    assert list(causes) == ([cause] if cause else [])
    assert all(0 < each["seconds"] <= each["working_seconds"] and each["advice"] for each in causes.values())
