"""deft report on six PyTorch programs. They run one at a time, since each must have the GPU to itself."""

import contextlib
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from harness import DEFT

from bench.machine import gpu_name

WORKER = Path(__file__).with_name("planted_worker.py")
CAUSES = ["cpu_or_data", "syncs", "pageable_copies", "launch_overhead", "allocation", "none"]


def start(stack, *arguments, report=None):
    prefix = [DEFT, "report", "--json", "--output", report, "--"] if report else []
    command = ["timeout", "600", *prefix, sys.executable, WORKER, *arguments]
    return stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """For each cause a report's path, and four workers that wait: plain, two recorded, and plain again."""
    if gpu_name() is None or not find_spec("torch"):
        pytest.skip("needs a real GPU, and torch")
    folder = tmp_path_factory.mktemp("reports")
    with contextlib.ExitStack() as stack:
        waiting = {}
        for cause in CAUSES:  # All at once, since PyTorch takes long to load.
            path = folder / f"{cause}.json"
            recorded = [start(stack, cause, report=each) for each in (path, folder / f"{cause}-2.json")]
            waiting[cause] = path, [start(stack, cause), *recorded, start(stack, cause, "profile")]
        for _, four in waiting.values():
            assert [worker.stdout.readline() for worker in four] == [b"ready\n"] * 4
        yield waiting


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named_and_busy_time_agrees_with_the_profiler(cause, workers, show):
    path, four = workers[cause]
    results = [json.loads(worker.communicate(timeout=60)[0]) for worker in four]
    plain, recorded, recorded_again, plain_again = (result["seconds"] for result in results)
    report = json.loads(path.read_text())
    busy, profiled = report["seconds"]["gpu_busy"] / recorded, results[-1]["kernel_seconds"] / recorded
    slowdown = (recorded + recorded_again) / (plain + plain_again) - 1
    show(
        f"{cause}: busy {busy:.1%}, by the profiler {profiled:.1%}; slowed by {slowdown:.1%} "
        f"(plain {plain:.3f} and {plain_again:.3f} s, recorded {recorded:.3f} and {recorded_again:.3f} s)"
    )
    assert (report["cause"] or "none") == cause, report["seconds"]
    assert busy == pytest.approx(profiled, abs=0.05)
