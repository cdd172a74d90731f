"""deft report on six PyTorch programs. They run one at a time, since each must have the GPU to itself."""

import json
import sys
from importlib.util import find_spec

import pytest
from harness import DEFT
from scenarios import HERE

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")

WORKER = HERE / "planted_worker.py"
CAUSES = ["cpu_or_data", "syncs", "pageable_copies", "launch_overhead", "allocation", "none"]


def start(rig, *arguments, report=None):
    prefix = [DEFT, "report", "--json", "--output", report, "--"] if report else []
    return rig.start_program([*prefix, sys.executable, WORKER, *arguments], deft=False)


@pytest.fixture(scope="module")
def workers(module_rig):
    """For each cause a report's path, and four workers that wait: plain, two recorded, and plain again."""
    rig, waiting = module_rig, {}
    for cause in CAUSES:  # All at once, since PyTorch takes long to load.
        path = rig.root / f"{cause}.json"
        recorded = [start(rig, cause, report=each) for each in (path, rig.root / f"{cause}-2.json")]
        waiting[cause] = path, [start(rig, cause), *recorded, start(rig, cause, "profile")]
    for worker in rig.clients:
        assert worker.read_line(timeout=600) == "ready"
    return waiting


@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_is_named_and_busy_time_agrees_with_the_profiler(cause, workers, show):
    path, four = workers[cause]
    results = [json.loads(worker.finish(timeout=60)) for worker in four]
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
