"""Figures, verdicts and resuming, from made-up cells."""

import json
from itertools import groupby

import pytest

from bench import figures, options, report, session
from bench.arrivals import BUSY_GENERATIONS, GENERATIONS, RANDOM, RATES
from bench.fairness.cases import Case
from bench.fairness.figures import worst_error
from bench.parts import PARTS, crowd, serving
from bench.plan import setup_of
from bench.store import Key, Results, ResultsError
from bench.targets import targets

DEFT = Key("latency", "resnet152", "resnet50-graph", "random", "deft")


def cell(latency, throughput=0.0, requests=500, run="1"):
    window = {
        "latencies": [latency] * requests,
        "seconds": requests * 0.01,
        "busy_seconds": requests * latency,
        "urgent_cores": 0.1,
        "background_cores": 1.0,
        "work_steps": throughput * 50,
        "work_seconds": 5.0,
        "step_alone": 0.1,
    }
    return {"run": run, "setup": "", "samples": requests, "windows": [window]}


def results_with(deft, **run):
    results = Results()
    results.add_run(deft["run"], {"simulated": False, "gpu": "A", **run})
    results.cells[DEFT._replace(background="", method="alone")] = cell(0.001)
    results.cells[DEFT._replace(method="time-slicing")] = cell(0.005, 0.7)
    results.cells[DEFT] = deft
    return results


def test_a_row_is_derived_from_its_references():
    row = figures.row(results_with(cell(0.002, 0.72)), DEFT)
    assert (row.latency[50], row.added[50], row.added_ratio[99]) == pytest.approx((2, 1, 0.25))
    assert (row.throughput, row.idle_used, row.idle_used_strict) == pytest.approx((0.72, 0.9, 0.8))


@pytest.mark.parametrize(
    ("deft", "expected"),
    [
        (cell(0.002, 0.73), ["met"] * 4),
        (cell(0.0026, 0.6), ["MISSED", "met", "MISSED", "MISSED"]),
        (
            cell(0.0032, 0.6, requests=499),
            ["MISSED (few requests)"] * 2 + ["met (few requests)", "MISSED (few requests)"],
        ),
    ],
)
def test_verdicts_follow_the_figures(deft, expected):
    verdicts = [target.verdict for target in targets(results_with(deft))]
    assert [verdict for verdict in verdicts if verdict != "not measured"] == expected


@pytest.mark.parametrize(
    ("held", "seconds", "verdict"),
    [(True, 0.1, "met"), (True, 0.3, "MISSED"), (False, 0.001, "not measured")],
)
def test_recovery_counts_only_if_the_background_was_held(held, seconds, verdict):
    results = Results()
    trials = [{"held": held, "seconds": seconds, "recovered": True}]
    results.cells[Key("recovery", "a", "b", "SIGKILL", "c")] = {"trials": trials}
    assert [target.verdict for target in targets(results) if target.case == "SIGKILL"] == [verdict]


@pytest.mark.parametrize(
    ("others", "verdict"),
    [
        ({"mps": 0.004, "x": 0.003, "sync-1": 0.0011}, "met"),
        ({"mps": 0.004, "x": 0.0025}, "MISSED"),
        ({"mps": 0.004}, "met (against one only)"),
        ({"sync-1": 0.004}, "not measured"),
    ],
)
def test_deft_is_held_against_the_best_rival(others, verdict):
    results = results_with(cell(0.002))
    results.cells.update({DEFT._replace(method=method): cell(latency) for method, latency in others.items()})
    assert next(target.verdict for target in targets(results) if "60%" in target.goal) == verdict


@pytest.mark.parametrize(("latency", "verdict"), [(0.0054, "met"), (0.0056, "MISSED")])
def test_tokens_are_held_against_their_time_alone(latency, verdict):
    results, key = Results(), Key("tokens", "resnet152", "llama8b", GENERATIONS.name, "deft")
    results.cells = {key: cell(latency), key._replace(background="", method="alone"): cell(0.005)}
    assert next(target.verdict for target in targets(results) if "token" in target.goal) == verdict


def test_only_the_first_token_of_a_generation_follows_a_pause():
    assert [number for number, gap in enumerate(GENERATIONS.gaps(120, 0.005, 0)) if gap] == [0, 50, 100]


def test_one_starved_worker_misses_the_crowds_target():
    results, alone, crowded = Results(), cell(0.001), cell(0.0013, 0.9)
    alone["windows"][0]["worker_steps"], crowded["windows"][0]["worker_steps"] = [], [9, 0, 9]
    results.cells = {Key("crowd", "", crowd.URGENT, "", "alone"): alone, crowd.key_of(32, "deft"): crowded}
    verdicts = [target.verdict for target in targets(results) if target.case == "32 workers"]
    assert verdicts == ["met", "met", "MISSED"]


DECODING = Key("serving", "train-llama", "llama1b", BUSY_GENERATIONS.name, "deft")
EAGER = Key("serving", "train-resnet50", "resnet50", RANDOM.name, "deft")
SERVER = Key("serving", "train-llama", "resnet50-graph", RATES[500].name, "deft")
LOADED = DEFT._replace(part="arrivals", variant="50% load")


def beside_alone(key, shared):
    results = Results()
    results.cells = {key._replace(background="", method="alone"): cell(0.005, requests=1000), key: shared}
    return results


def verdicts_on(results):
    return [target.verdict for target in targets(results) if target.verdict != "not measured"]


@pytest.mark.parametrize(
    ("key", "throughput", "p50", "p99"),
    [
        (DECODING, 0.6, 0.00525, 0.0055),
        (DECODING._replace(background="train-resnet50"), 0.6, 0.00525, 0.0055),
        (EAGER, 0.75, 0.0053, 0.0058),
        (EAGER._replace(part="arrivals", background="resnet152"), 0.75, 0.00554, 0.00596),
        (SERVER, 0.45, None, 0.0075),
        (LOADED, 0.32, None, 0.0061),
        (LOADED._replace(variant="75% load"), 0.1, None, 0.0061),
    ],
)
def test_a_servers_targets_turn_at_their_bounds(key, throughput, p50, p99):
    for worse, verdict in ((0.999, "met"), (1.001, "MISSED")):
        shared = cell(0.005, throughput / worse, requests=1000)
        shared["windows"][0]["latencies"] = [(p50 or 0.005) * worse] * 900 + [p99 * worse] * 100
        assert verdicts_on(beside_alone(key, shared)) == [verdict] * (3 if p50 else 2)


@pytest.mark.parametrize(
    ("throughput", "late", "requests", "verdict"),
    [(0.53, 9, 1000, "met"), (0.51, 10, 1000, "MISSED"), (0.53, 0, 999, "met (few requests)")],
)
def test_under_one_request_in_100_may_miss_the_deadline(throughput, late, requests, verdict):
    shared = cell(0.0099, throughput, requests)
    shared["windows"][0]["latencies"][:late] = [0.0101] * late
    assert verdicts_on(beside_alone(SERVER._replace(method="deft-deadline"), shared)) == [verdict] * 2


def test_unserved_requests_count_with_their_wait_and_are_reported():
    shared = cell(0.5, 0.7, requests=4)
    window = {**shared["windows"][0], "latencies": [0.001, 0.002], "seconds": 3.0}
    shared["windows"] = [serving.with_unserved(window, [0.25] * 4)]
    assert figures.latencies(shared) == [0.001, 0.002, 2.25, 2.0]
    markdown = report.markdown(beside_alone(SERVER, shared))
    assert "| 1001.00 / 2242.50 or more, 2 unserved | 70.0% |" in markdown
    assert "| 50.0% |\n" in markdown


def test_the_report_flags_short_rows_and_keeps_users_text_as_text():
    markdown = report.markdown(results_with(cell(0.002, 0.7, requests=20), arguments="a|<b>\x1b"))
    assert "| 20 ! |" in markdown
    assert "| 500 |" in markdown
    assert r"a\|\<b\>?" in markdown


def plan(results, *words):
    arguments = options.parser().parse_args(words)
    methods, selection = options.methods(arguments), options.selection(arguments)
    jobs = [job for part in options.parts(arguments) for job in PARTS[part](selection)]
    cells = [item for job in session.pending(jobs, results, methods) for item in job.cells.items()]
    assert len(cells) == len(dict(cells))
    return {
        key: {"samples": samples, "setup": setup_of(key, methods), "tuning": key.method, "windows": []}
        for key, samples in cells
    }


def test_only_missing_short_or_differently_set_up_cells_are_measured_again():
    results = Results()
    results.cells = plan(results, "--peer", "x", "env A=1", "")
    assert plan(results, "--peer", "x", "env A=1", "") == {}
    assert {key.method for key in plan(results, "--peer", "x", "env A=2", "")} == {"x"}
    results.cells[DEFT]["samples"] = 250
    assert list(plan(results)) == [DEFT]
    results.cells[DEFT].update(samples=600, partial=True)
    assert list(plan(results)) == [DEFT]


def test_the_profiler_comes_after_the_timings_whatever_the_order_of_the_parts():
    arguments = options.parser().parse_args(["--parts", "meter,cost,latency"])
    assert options.parts(arguments) == ["latency", "cost", "meter"]


def test_a_full_run_has_every_method_for_every_pair():
    cells = plan(Results(), "--full", "--parts", "latency")
    assert len([key for key in cells if key.method != "alone"]) == 4 * 2 * 5


def test_rivals_run_beside_every_background_and_in_few_parts():
    keys = [key for key in plan(Results(), "--peer", "x", "", "") if key.method in ("mps", "x")]
    assert {key.part for key in keys if key.method == "x"} == {"latency", "cost"}
    assert {key.part for key in keys if key.method == "mps"} == {
        "latency",
        "cost",
        "arrivals",
        "serving",
        "products",
        "crowd",
    }
    assert [key.variant for key in keys if key.part == "crowd"] == ["32 workers"]
    assert len([key for key in keys if key.part == "latency" and key.urgent == "resnet50-graph"]) == 2 * 4


@pytest.mark.parametrize("words", [[], ["--full"]])
def test_serving_loads_each_background_once_and_has_enough_requests(words):
    cells = plan(Results(), "--parts", "serving", *words)
    backgrounds = [name for name, _ in groupby(key.background for key in cells if key.background)]
    assert sorted(backgrounds) == ["train-llama", "train-resnet50", "train-vit"]
    assert min(cell["samples"] for key, cell in cells.items() if "Poisson" in key.variant) >= 1000


def test_serving_is_narrowed_by_method_and_workload():
    words = ["--parts", "serving", "--backgrounds", "train-llama"]
    assert {key.method for key in plan(Results(), *words, "--methods", "mps")} == {"alone", "mps"}
    keys = plan(Results(), *words, "--methods", "deft", "--urgents", "llama1b")
    assert list(keys) == [DECODING._replace(background="", method="alone"), DECODING]


def test_merging_keeps_the_later_cell_in_either_order(tmp_path):
    results_with(cell(0.002, run="1")).save(tmp_path / "1.json")
    results_with(cell(0.003, run="2")).save(tmp_path / "2.json")
    for order in ("12", "21"):
        merged = Results()
        for name in order:
            merged.merge(tmp_path / f"{name}.json")
        assert merged.cells[DEFT] == cell(0.003, run="2")


@pytest.mark.parametrize("other", [{"gpu": "B"}, {"simulated": True}])
def test_results_of_different_gpus_are_not_merged(tmp_path, other):
    results_with(cell(0.002), **other).save(tmp_path / "other.json")
    with pytest.raises(ResultsError, match="cannot be mixed"):
        results_with(cell(0.002)).merge(tmp_path / "other.json")


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"schema_version": 2, "runs": {}, "cells": []})])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(ResultsError, match=r"bad\.json"):
        Results().merge(tmp_path / "bad.json")


def test_a_share_is_judged_by_its_worst_two_seconds():
    case = Case("split", "a", 1, "b", 75)
    steady = [step / 75 for step in range(301)]  # Steps of 10 ms, in three quarters of the time.
    data = {"start": 0, "end": 4, "step_alone": {"a": 0.01, "b": 0.1}, "many": [steady]}
    assert worst_error(case, data | {"one": [[0.4 * step for step in range(11)]]}) == pytest.approx(
        0, abs=1e-6
    )
    # The same in all, but nothing in the second half.
    assert worst_error(case, data | {"one": [[0.2 * step for step in range(11)]]}) == pytest.approx(25)
    assert worst_error(Case("limit", "a", percent=70), data | {"one": []}) == pytest.approx(5)
