"""The checks that the simulated driver cannot make fail, and the reading of a profiler's trace."""

from dataclasses import replace

import pytest
from compat.catalog import Case, Group
from compat.counters import tally_torch_trace
from compat.results import Results
from compat.verdicts import ROLES, Run, problems, verdict

CASE = Case("case", "A case", "", uses_graphs=True)
COUNTED = {"launches": 7, "graph_launches": 2}
SEEN = COUNTED | {"points": 3, "held_seconds": 0.0125}


def sound_runs():
    plain = Run(finished=True, digests=["a"], counted=COUNTED)
    background = replace(plain, seen=SEEN, status={"mode": "gate"}, expected_mode="gate")
    urgent = replace(background, seen=SEEN | {"points": 0, "held_seconds": 0})
    return {"plain": plain, "urgent": urgent, "background": background}


@pytest.mark.parametrize(
    ("role", "change", "problem"),
    [
        ("plain", {"counted": {"launches": 0, "graph_launches": 0}}, "no launch was counted"),
        ("plain", {"counted": {"launches": 7, "graph_launches": 0}}, "no graph was launched"),
        ("urgent", {"seen": SEEN}, "was given preemption points"),
        ("urgent", {"expected_mode": "sync"}, "the mode is gate, not sync"),
        ("background", {"seen": SEEN | {"launches": 8}}, "Deft saw 8 of 7 launches"),
        ("background", {"seen": SEEN | {"graph_launches": 1}}, "Deft saw 1 of 2 graph launches"),
        ("background", {"seen": SEEN | {"points": 0}}, "was given no preemption point"),
        ("background", {"seen": SEEN | {"held_seconds": 0}}, "was never held"),
        ("background", {"stderr": ["deft[1]: info: joined", "deft[1]: warning: oh"]}, "Deft warned: oh"),
    ],
)
def test_each_check_can_fail(role, change, problem):
    runs = sound_runs()
    assert verdict(CASE, role, runs) == "pass"
    runs[role] = replace(runs[role], **change)
    assert (verdict(CASE, role, runs), problems(CASE, role, runs)) == ("FAIL", [problem])


def test_nothing_passes_without_a_plain_run_to_compare_with():
    assert verdict(CASE, "urgent", sound_runs() | {"plain": Run()}) == "not finished"


def test_the_table_names_the_setting_and_has_both_counts(tmp_path):
    results = Results(tmp_path, [CASE], {"gpu": "A GPU", "driver": "1.2"}, {"DEFT_MODE": "gate"})
    results.record_versions({"torch": "3.4"})
    for role, run in sound_runs().items():
        results.record(CASE, role, run)
    lines = (tmp_path / "compatibility.md").read_text().splitlines()
    assert lines[0] == "A GPU, driver 1.2; torch 3.4; with `DEFT_MODE=gate`."
    assert lines[4] == "| A case | pass | pass | pass | 14 / 14, graphs 4 / 4 | 3 gate | 12.5 ms |"
    assert results.succeeded()


def test_a_fault_of_the_group_fails_its_cases(tmp_path):
    results = Results(tmp_path, [CASE], {"gpu": "A GPU", "driver": "1.2"}, {})
    results.record_fault(Group("group", (CASE,)), "a|b did not compile", "the compiler's words")
    assert results.verdicts(CASE) == dict.fromkeys(ROLES, "FAIL")
    assert "| FAIL: a\\|b did not compile |" in (tmp_path / "compatibility.md").read_text()
    assert "the compiler's words" in (tmp_path / "failures.log").read_text()


@pytest.mark.parametrize(
    ("has_call", "mark"), [(True, {}), (False, {"graph id": 4}), (True, {"graph id": 4})]
)
def test_a_graphs_kernels_count_as_one_launch_and_fills_as_none(has_call, mark):
    events = [
        {"cat": "kernel", "name": "alone", "args": {"correlation": 1, "graph id": 0}},
        {"cat": "gpu_memset", "name": "Memset", "args": {"correlation": 2}},
        *[{"cat": "kernel", "name": "node", "args": {"correlation": 3, **mark}}] * 2,
        *[{"cat": "cuda_runtime", "name": "cudaGraphLaunch", "args": {"correlation": 3}}] * has_call,
    ]
    assert tally_torch_trace(events) == {"kernels": 1, "graphs": 1, "kernel_names": {"alone": 1}}
