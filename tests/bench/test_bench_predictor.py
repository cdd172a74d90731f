"""The predictor part's figures, choices and verdicts, from made-up cells."""

import pytest

from bench import options
from bench.parts import PARTS
from bench.predictor.outcomes import Outcomes, totals
from bench.predictor.targets import predictor_targets
from bench.predictor.tunings import paper_spacing
from bench.store import Key, Results
from bench.workloads import MODELS

PAIRS = MODELS.predictor_pairs


@pytest.mark.parametrize(
    ("kernels", "mean_ms", "chosen"), [(2820, 0.08, 20), (1178, 0.03, 20), (1175, 0.0897, 10)]
)
def test_the_papers_rule_makes_its_authors_choices(kernels, mean_ms, chosen):
    assert paper_spacing(kernels, mean_ms, queue_depth=kernels) == chosen


def test_the_papers_rule_syncs_rarely_when_the_queue_is_shallow():
    assert paper_spacing(2820, 0.08, queue_depth=3) == 1000


def add(results, pair, method, urgent, step, stage="sweep", late=0, forecast=None, tuning=None):
    """Times in ms. Alone, a request takes 1 and a step 50; 200 requests come in a second."""
    count = 100 if stage == "sweep" else 500
    predicted = forecast and {
        "shared_latency_seconds": forecast[0] / 1000,
        "mean_preemption_seconds": forecast[1] / 1000,
    }
    window = {
        "latencies": [urgent / 1000] * (count - late) + [0.0017] * late,
        "seconds": count / 200,
        "work_steps": 4,
        "work_seconds": 4 * step / 1000,
        "step_alone": 0.05,
        "processes": [{"name": "background", "forecast": predicted}],
    }
    results.cells[Key("predictor", *pair, stage, method)] = {"tuning": tuning or method, "windows": [window]}
    results.cells[Key("predictor", *pair, stage, "alone")] = {"windows": [{"latencies": [0.001] * count}]}


def verdicts(results, words):
    found = predictor_targets(results, MODELS)
    return [each.verdict.split()[0] for each in found if words in each.goal and each.measured != "-"]


def test_figures_follow_their_definitions():
    results = Results()
    add(results, PAIRS[0], "auto", urgent=1.2, step=70, late=10, forecast=(77, 0.2))
    outcome = Outcomes(results).stages["sweep"][PAIRS[0]]["auto"]
    assert (*outcome.inference, *outcome.preemption) == pytest.approx((77, 70, 0.2, 0.25))
    assert outcome.objective == pytest.approx(64 * 1.25 + 4 * 70)
    assert totals([outcome])[2:] == pytest.approx((0.25, 20, 20.25, 20.25 - 14, 0.1, 50 / 70))


def test_a_cycle_of_batch_sizes_counts_as_its_requests():
    results = Results()
    add(results, PAIRS[-1], "auto", urgent=1.2, step=72, forecast=(8, 0.2))
    assert Outcomes(results).stages["sweep"][PAIRS[-1]]["auto"].inference.measured == pytest.approx(8)


def test_accuracy_is_judged_on_the_median_pair_and_shown_for_the_worst():
    results = Results()
    for pair, forecast in zip(PAIRS, [(70, 0.45), (73, 0.29), (90, 0.31)], strict=False):
        add(results, pair, "auto", urgent=1.2, step=70, forecast=forecast)
    assert verdicts(results, "Predicted inference") == ["met", "MISSED"]
    assert verdicts(results, "Predicted mean preemption") == ["MISSED", "MISSED"]


@pytest.mark.parametrize(("step", "verdict"), [(72, "met"), (73, "MISSED")])
def test_the_finals_decide_the_objective(step, verdict):
    results = Results()
    add(results, PAIRS[0], "auto", 1.2, 60)
    add(results, PAIRS[0], "gate-4", 1.2, 70)
    add(results, PAIRS[0], "auto", 1.2, step, "final")
    add(results, PAIRS[0], "best-gate", 1.2, 70, "final", tuning="gate-4")
    assert verdicts(results, "on its objective") == [verdict]


@pytest.mark.parametrize(
    ("step", "late", "expected"),
    [(64, 17, ["met", "met"]), (65, 18, ["MISSED", "MISSED"]), (71, 0, ["MISSED", "MISSED"])],
)
def test_the_margins_over_the_best_single_k(step, late, expected):
    results = Results()
    add(results, PAIRS[0], "sync-1", 1.1, 90)
    add(results, PAIRS[0], "sync-4", 1.2, 70, late=20)
    for method in ("auto", "auto-deadline"):
        add(results, PAIRS[0], method, 1.2, step, late=late)
    assert Outcomes(results).safest_single_sync() == "sync-1"
    assert verdicts(results, "best single k") == expected


def test_a_finalist_is_measured_again_when_another_pair_changes_the_best_single_k():
    results = Results()
    add(results, PAIRS[0], "sync-4", 1.2, 70)
    add(results, PAIRS[0], "sync-20", 1.2, 71)
    add(results, PAIRS[0], "best-single-sync", 1.2, 70, "final", tuning="sync-4")
    key = Key("predictor", *PAIRS[0], "final", "best-single-sync")
    job = next(
        job
        for job in PARTS["predictor"](options.selection(options.parser().parse_args([])))
        if key in job.cells
    )
    assert not job.is_stale(key, results)
    add(results, PAIRS[1], "sync-4", 1.2, 75)
    add(results, PAIRS[1], "sync-20", 1.2, 70)
    assert job.is_stale(key, results)
