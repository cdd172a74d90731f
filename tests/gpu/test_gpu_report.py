"""deft report on six PyTorch programs. They run one at a time, since each must have the GPU to itself."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from bench.machine import gpu_name
from harness import DEFT

WORKER = Path(__file__).with_name("planted_worker.py")
CAUSES = ["cpu_or_data", "syncs", "pageable_copies", "launch_overhead", "allocation", "none"]


def run(*arguments, prefix=()):
    return json.loads(subprocess.check_output([*prefix, sys.executable, WORKER, *arguments], timeout=120))


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named_and_busy_time_agrees_with_the_profiler(cause, tmp_path, show):
    if gpu_name() is None or not find_spec("torch"):
        pytest.skip("needs a real GPU, and torch")
    path = tmp_path / "report.json"
    plain = run(cause)["seconds"]
    recorded = run(cause, prefix=[DEFT, "report", "--json", "--output", path, "--"])["seconds"]
    report = json.loads(path.read_text())
    busy = report["seconds"]["gpu_busy"] / recorded
    profiled = run(cause, "profile")["kernel_seconds"] / recorded
    show(f"{cause}: busy {busy:.1%}, by the profiler {profiled:.1%}; slowed by {recorded / plain - 1:.1%}")
    assert (report["cause"] or "none") == cause, report["seconds"]
    assert busy == pytest.approx(profiled, abs=0.05)
