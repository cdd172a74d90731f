"""Runs the scripts as a user does, on the simulated driver."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("TEST_BUILD_DIR", ROOT / "build"))
TINY = ["--simulated", "--requests", "10", "--pairs", "2", "--trials", "1", "--seconds", "1"]
BREAK_SPIN_BATCH = """
from bench.workloads import WORKLOADS, spin

def build(self, workload, real=spin.Runtime.build):
    step, left = real(self, workload), list(range({good_steps}))
    return (lambda: (left.pop(), step())) if workload is WORKLOADS["spin-batch"] else step

spin.Runtime.build = build
"""
SLOW_REQUESTS = """
from bench.parts import serving
from bench.workloads import WORKLOADS

serving.DRAIN_SECONDS = 0.25
WORKLOADS["spin-request"].arguments["microseconds"] = 5000
"""


def script(name, *arguments):
    return subprocess.run(
        [ROOT / "scripts" / name, "--build-dir", BUILD_DIR, *arguments],
        env={**os.environ, "PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=180,
    )


def saved(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_run_measures_resumes_and_reports(tmp_path):
    first, copy = tmp_path / "first", tmp_path / "copy"
    arguments = [*TINY, "--methods", "time-slicing,deft", "--parts", "latency,cost,share,footprint,recovery"]
    arguments += ["--backgrounds", "spin-batch"]
    run = script("bench.sh", *arguments, "--output", first)
    assert run.returncode == 0, run.stderr
    assert "unfinished" not in run.stderr
    assert {path.name for path in first.iterdir()} == {"results.json", "report.md", "latency-throughput.png"}
    cells = saved(first)["cells"]
    assert {cell["part"] for cell in cells} == {"latency", "cost", "share", "footprint", "recovery"}
    latency = {cell["method"]: cell for cell in cells if cell["part"] == "latency"}
    assert latency["time-slicing"]["deft_status"] == []
    processes = {process["name"]: process for process in latency["deft"]["deft_status"]}
    assert processes["background"]["points"] > 0
    assert processes["urgent"]["launches"] > 0
    report = (first / "report.md").read_text()
    assert all("(simulated)" in line for line in report.splitlines() if line.startswith("#"))

    merge = ["--output", copy, "--merge", first / "results.json"]
    assert "nothing is left to measure" in script("bench.sh", "plan", *arguments, *merge).stderr
    assert script("bench.sh", "report", *merge).returncode == 0
    assert (copy / "report.md").read_text() == report


def test_the_meter_is_compared_with_the_time_of_the_kernels(tmp_path):
    run = script("bench.sh", *TINY, "--parts", "meter", "--backgrounds", "spin-graph", "--output", tmp_path)
    assert run.returncode == 0, run.stderr
    cells = saved(tmp_path)["cells"]
    assert len(cells) == 4
    assert all(cell["metered"] == pytest.approx(cell["profiled"], rel=0.5) for cell in cells)
    assert all(cell["recorded"] == pytest.approx(cell["profiled"], rel=0.5) for cell in cells)
    assert "Recorded usage is within 3%" in (tmp_path / "report.md").read_text()


def test_tokens_copies_and_crowds_get_rows_and_verdicts(tmp_path):
    # The crowd is named first, and must still not take the others' workers away.
    arguments = [*TINY, "--parts", "crowd,tokens,copies", "--backgrounds", "spin-graph", "--output", tmp_path]
    run = script("bench.sh", *arguments)
    assert run.returncode == 0, run.stderr
    assert "unfinished" not in run.stderr
    results = saved(tmp_path)
    crowds = [cell for cell in results["cells"] if cell["part"] == "crowd" and cell["method"] == "deft"]
    assert [len(cell["windows"][0]["worker_steps"]) for cell in crowds] == [2, 4]
    assert [len(cell["deft_status"]) for cell in crowds] == [3, 5]
    assert len(results["costs"]) == 4
    judged = {target["case"] for target in results["targets"] if target["verdict"] != "not measured"}
    assert judged == {"spin-many beside spin-graph", "2 workers", "4 workers"}
    report = (tmp_path / "report.md").read_text()
    assert all(f"## {title}" in report for title in ("Tokens", "Copies", "Crowds"))


def test_shares_and_limits_get_rows_and_verdicts(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from bench.parts import fairness as f\nf.SETTLE_SECONDS = f.WATCHED_PART = 0.05"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = script("bench.sh", *TINY, "--parts", "fairness", "--output", tmp_path)
    assert run.returncode == 0, run.stderr
    results = saved(tmp_path)
    six = next(cell for cell in results["cells"] if "6 x" in cell["variant"] and "90:10" in cell["variant"])
    assert sorted(row["weight"] for row in six["deft_status"]) == [10] + [90] * 6
    assert sum(target["verdict"] != "not measured" for target in results["targets"]) == 18
    assert "## Shares and limits" in (tmp_path / "report.md").read_text()


def test_serving_has_a_deadline_in_its_own_cells_only(tmp_path):
    arguments = [*TINY, "--parts", "serving", "--methods", "deft", "--output", tmp_path]
    run = script("bench.sh", *arguments)
    assert run.returncode == 0, run.stderr
    assert "unfinished" not in run.stderr
    results = saved(tmp_path)
    shared = [cell for cell in results["cells"] if cell["method"] != "alone"]
    assert len(shared) == 8
    for cell in shared:
        deadlines = [process["deadline_seconds"] for process in cell["windows"][0]["processes"]]
        assert list(filter(None, deadlines)) == [0.01] * (cell["method"] == "deft-deadline")
        assert not any(process["slo"] for process in cell["deft_status"])
    assert len([target for target in results["targets"] if target["verdict"] != "not measured"]) == 14
    assert "## Serving beside training" in (tmp_path / "report.md").read_text()


def test_a_server_that_cannot_keep_up_is_cut_short_and_its_queue_counts(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SLOW_REQUESTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    case = ["--methods", "time-slicing", "--urgents", "spin-request", "--backgrounds", "spin-batch"]
    run = script("bench.sh", *TINY, "--parts", "serving", *case, "--output", tmp_path)
    assert run.returncode == 0, run.stderr
    assert "unfinished" not in run.stderr
    alone, shared = (cell["windows"][0] for cell in saved(tmp_path)["cells"])
    for window in (alone, shared):
        assert 0 < window["unserved"] < len(window["latencies"]) == 30
    assert sum(alone["latencies"][: -alone["unserved"]]) > 1.1 * alone["busy_seconds"]


@pytest.mark.skipif(find_spec("transformers") is not None, reason="transformers is installed")
def test_a_missing_transformers_is_named(tmp_path):
    run = script("bench.sh", "--parts", "serving", "--output", tmp_path)
    assert run.returncode == 2
    assert "lacks transformers" in run.stderr


def test_the_memory_benchmark_reads_the_devices_use():
    command = [ROOT / "scripts/bench.sh", "memory", "--build-dir", BUILD_DIR, "--simulated", "--native", "3"]
    report = subprocess.check_output(
        command, env={**os.environ, "PYTHON": sys.executable}, text=True, timeout=60
    )
    assert "| native | plain | 3 | 500 |" in report
    assert "| A parked process holds 0 MiB | native | 0 MiB | met |" in report
    assert "| native | 0 MiB | MISSED |" in report  # The simulated NVML knows nothing of stacks.


def test_the_swapping_benchmark_evicts_parks_and_judges():
    command = [
        ROOT / "scripts/bench.sh",
        "swapping",
        "--build-dir",
        BUILD_DIR,
        "--simulated",
        "--trials",
        "1",
    ]
    report = subprocess.check_output(
        command, env={**os.environ, "PYTHON": sys.executable}, text=True, timeout=60
    )
    assert report.startswith("SIMULATED")
    assert len(re.findall(r"\| (met|MISSED) \|", report)) == 4


def test_the_predictor_part_retunes_one_pair_and_resumes(tmp_path):
    arguments = [
        *TINY,
        "--parts",
        "predictor,periodic",
        "--predictor-pairs",
        "spin-batch",
        "--output",
        tmp_path,
    ]
    run = script("bench.sh", *arguments)
    assert run.returncode == 0, run.stderr
    assert "unfinished" not in run.stderr
    assert (tmp_path / "predicted-measured.png").exists()
    cells = [cell for cell in saved(tmp_path)["cells"] if cell["part"] == "predictor"]
    rows = {
        cell["tuning"]: {process["name"]: process for process in cell["windows"][-1]["processes"]}
        for cell in cells
        if cell["method"] not in ("alone", "time-slicing")
    }
    assert len({process["pid"] for pair in rows.values() for process in pair.values()}) == 2
    for tuning in ("gate-1", "gate-20", "sync-4"):
        background = rows[tuning]["background"]
        assert f"{background['mode']}-{background['forecast']['spacing_kernels']}" == tuning
    assert [tuning for tuning, pair in rows.items() if pair["urgent"]["slo"]] == ["auto-deadline"]
    assert "nothing is left to measure" in script("bench.sh", "plan", *arguments).stderr


@pytest.mark.parametrize("good_steps", [0, 30])
def test_a_failing_workload_loses_only_its_own_pair(tmp_path, monkeypatch, good_steps):
    (tmp_path / "sitecustomize.py").write_text(BREAK_SPIN_BATCH.format(good_steps=good_steps))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = script("bench.sh", *TINY, "--parts", "predictor", "--quick", "--output", tmp_path)
    assert run.returncode == 1, run.stderr
    results = saved(tmp_path)
    assert [cell["background"] for cell in results["cells"]] == ["spin-coarse"] * 5
    assert [set(run["failed"]) for run in results["runs"].values()] == [{"spin-batch under deft-tuned"}]


def test_failing_peers_do_not_lose_the_other_methods(tmp_path):
    peers = ["--peer", "absent", str(tmp_path / "absent"), "", "--peer", "exits", "", "false"]
    peers += ["--peer", "works", "env A=1", "sh -c 'printf noise; exec \"$@\"' sh", "--side-stream", "works"]
    methods = ["--methods", "absent,exits,works", "--parts", "latency", "--backgrounds", "spin-batch"]
    run = script("bench.sh", *TINY, *peers, *methods, "--output", tmp_path)
    assert run.returncode == 1, run.stderr
    results = saved(tmp_path)
    assert {cell["method"] for cell in results["cells"]} == {"alone", "works"}
    assert [set(run["failed"]) for run in results["runs"].values()] == [{"absent", "exits"}]


@pytest.mark.parametrize(
    "words",
    [
        ["--parts", "latancy"],
        ["--requests", "0"],
        ["--peer", "deft", "", ""],
        ["--urgents", "resnet50"],
        ["--predictor-pairs", "fcn"],
    ],
)
def test_a_wrong_option_is_named(tmp_path, words):
    run = script("bench.sh", "--simulated", "--output", tmp_path, *words)
    assert run.returncode == 2
    assert words[0] in run.stderr.splitlines()[-1]
