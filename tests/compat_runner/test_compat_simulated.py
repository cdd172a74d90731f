"""The whole runner, on the simulated driver, over cases with planted faults."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, Rig, wait_until

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@contextlib.contextmanager
def started(output, *arguments, **variables):
    paths = os.pathsep.join(map(str, [HERE, ROOT, ROOT / "tests/gpu"]))
    command = [sys.executable, HERE / "planted_cases.py", "--build-dir", BUILD, "--output", output]
    with contextlib.closing(Rig(gpu=False)) as rig:
        environment = rig.env | {"PYTHONPATH": paths} | variables
        with subprocess.Popen([*command, *arguments], env=environment) as suite:
            try:
                yield suite
            finally:
                suite.terminate()


def run(output, *arguments, **variables):
    with started(output, *arguments, **variables) as suite:
        return suite.wait(120)


def roles(output, name):
    cases = json.loads((output / "compatibility.json").read_text())["cases"]
    return next(case["roles"] for case in cases if case["name"] == name)


def verdicts(output, name):
    return [role["verdict"] for role in roles(output, name).values()]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    output = tmp_path_factory.mktemp("compat")
    assert run(output, "--timeout", "6") == 1
    return output


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ("raising", "ZeroDivisionError"),
        ("crashing", "died with status -9 in prepare"),
        ("differing", "differs from that without Deft"),
        ("unsteady", "different results"),
        ("unseen", "Deft saw"),
        ("constant", "constant or not finite"),
        ("infinite", "constant or not finite"),
        ("hanging", "hung in finish"),
    ],
)
def test_a_fault_is_named_in_the_table_and_the_log(planted, case, problem):
    (row,) = (line for line in (planted / "compatibility.md").open() if line.startswith(f"| {case} |"))
    assert verdicts(planted, case)[1:] == ["FAIL", "FAIL"]
    assert problem in row
    assert f"=== {case}, background: " in (planted / "failures.log").read_text()


def test_the_log_says_where_a_case_raised_or_hung(planted):
    log = (planted / "failures.log").read_text()
    assert "1 / 0" in log
    assert " in hanging" in log


def test_failures_do_not_hide_a_later_case_of_their_group(planted):
    assert verdicts(planted, "sound") == ["pass"] * 3


def test_a_missing_framework_is_neither_a_pass_nor_a_failure(tmp_path):
    assert run(tmp_path, "--only", "absent") == 1
    assert run(tmp_path, "--only", "absent,sound") == 0
    assert verdicts(tmp_path, "absent") == ["not installed"] * 3
    assert (tmp_path / "failures.log").read_text() == ""


def test_the_callers_options_reach_the_cases_but_its_priority_does_not(tmp_path):
    assert run(tmp_path, "--only", "sound", DEFT_MODE="sync", DEFT_PRIORITY="100") == 0
    status = roles(tmp_path, "sound")["background"]["status"]
    assert (status["mode"], status["priority"]) == ("sync", 25)


@pytest.mark.parametrize(
    ("variables", "problem"),
    [({"DEFT_SLO": "soon", "DEFT_LOG": "off"}, "Deft warned"), ({"DEFT_MODE": "off"}, "not in Deft's table")],
)
def test_a_case_fails_if_deft_warns_or_stays_out(tmp_path, variables, problem):
    assert run(tmp_path, "--only", "sound", **variables) == 1
    assert problem in roles(tmp_path, "sound")["urgent"]["problems"][0]


def test_an_interrupted_run_tells_what_it_found(tmp_path):
    with started(tmp_path, "--only", "sound,hanging") as suite:
        wait_until((tmp_path / "compatibility.json").exists)
        wait_until(lambda: verdicts(tmp_path, "sound") == ["pass"] * 3)
        suite.send_signal(signal.SIGINT)
        assert suite.wait(15) == 1
    assert verdicts(tmp_path, "sound") == ["pass"] * 3
    assert verdicts(tmp_path, "hanging") == ["not finished"] * 3
