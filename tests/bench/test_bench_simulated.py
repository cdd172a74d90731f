"""Runs the scripts as a user does, on the simulated driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = Path(os.environ.get("TEST_BUILD_DIR", ROOT / "build"))
TINY = ["--simulated", "--requests", "10", "--pairs", "2", "--trials", "1", "--seconds", "1"]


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


def test_failing_peers_do_not_lose_the_other_methods(tmp_path):
    peers = ["--peer", "absent", str(tmp_path / "absent"), "", "--peer", "exits", "", "false"]
    peers += ["--peer", "works", "env A=1", "sh -c 'printf noise; exec \"$@\"' sh", "--side-stream", "works"]
    methods = ["--methods", "absent,exits,works", "--parts", "latency"]
    run = script("bench.sh", *TINY, *peers, *methods, "--output", tmp_path)
    assert run.returncode == 1, run.stderr
    results = saved(tmp_path)
    assert {cell["method"] for cell in results["cells"]} == {"alone", "works"}
    assert [set(run["failed"]) for run in results["runs"].values()] == [{"absent", "exits"}]


@pytest.mark.parametrize(
    "words",
    [["--parts", "latancy"], ["--requests", "0"], ["--peer", "deft", "", ""], ["--urgents", "resnet50"]],
)
def test_a_wrong_option_is_named(tmp_path, words):
    run = script("bench.sh", "--simulated", "--output", tmp_path, *words)
    assert run.returncode == 2
    assert words[0] in run.stderr.splitlines()[-1]
