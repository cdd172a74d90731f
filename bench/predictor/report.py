"""The predictor's section of the report."""

from collections.abc import Iterator

from .. import text
from ..arrivals import BRISK
from ..parts.latency import RETUNE_SECONDS
from ..store import Data, Results
from .outcomes import BACKGROUND_WEIGHT, LONGEST_REQUEST_MS, URGENT_WEIGHT, Outcomes, Prediction, totals
from .targets import contest
from .tunings import AUTO, AUTO_DEADLINE, DEADLINE_FACTOR, PAPER

PLOT_NAME = "predicted-measured.png"
READING = f"""\
Requests come after {BRISK.name}, with the same seeds for every setting. One pair of processes under Deft
takes each setting in turn from `deft set`. A window starts with at least {BRISK.lead_in} unrecorded
requests, which go on until {RETUNE_SECONDS} s after the change. Times are means in ms, and *added* is against
a plain process alone.

- The background's times are for one request of its own, from the whole steps within the window. A step of
  the job that changes its batch size is a whole cycle, so its request is the mean over all sizes.
- *Inference delay* is the background's latency under the load, and *preemption delay* is the urgent
  process's added latency. Each is given as predicted / measured; the prediction is the forecast in
  `deft status` as the window ends. Of an even number of pairs, the median is the worse of the middle two.
- *Summed* is the urgent process's added delay plus the background's, and is what the targets speak of.
  *Less urgent work* leaves out the time that the urgent requests take alone, which no spacing can save.
- *Objective* is {URGENT_WEIGHT:.2f} x urgent latency + {BACKGROUND_WEIGHT:.2f} x background latency,
  the latter scaled down to count for {LONGEST_REQUEST_MS:.0f} ms where a request alone is longer.
- A *violation* is a request over {DEADLINE_FACTOR}x its median latency alone. Only {AUTO_DEADLINE}
  is told that deadline. It meets its target on a pair if it has over 3% more requests on time than the fixed
  spacing with the fewest violations in the sweep, or is within 3% of it on both those and throughput.
- {PAPER} is the paper's rule in sync mode, on the launches, GPU time and queue depth of the forecast made
  during the warm-up. The best single k has the least summed added delay over all pairs in the sweep.
- Two settings are compared in the finals if both reached them, and otherwise in the sweep."""


def _both(prediction: Prediction | None) -> str:
    return text.both(prediction) if prediction else text.MISSING


def _in_use(status: Data) -> str:
    if not (forecast := status.get("forecast")):
        return str(status.get("mode", text.MISSING))
    seconds = forecast["spacing_seconds"]
    spacing = f"{1e6 * seconds:.0f} µs" if seconds else f"k={forecast['spacing_kernels']}"
    return f"{status['mode']}, {spacing} of {forecast['launches']} launches"


def _cells(outcomes: Outcomes, stage: str) -> str:
    header = ["Pair", "Setting", "In use", "Requests", "Background alone", "Inference delay"]
    header += ["Preemption delay", "Urgent p50", "Urgent added", "Background added", "Objective"]
    return text.table(
        [*header, "Violations", "Throughput"],
        (
            [
                str(pair),
                name,
                _in_use(each.background_status),
                str(each.requests),
                text.number(each.background_alone),
                _both(each.inference),
                _both(each.preemption),
                *map(text.number, (each.urgent_p50, each.urgent_added, each.background_added)),
                f"{each.objective:.1f}",
                f"{each.violations:.1%}",
                f"{each.throughput:.1%}",
            ]
            for pair, found in outcomes.stages[stage].items()
            for name, each in found.items()
        ),
    )


def _totals(outcomes: Outcomes) -> str:
    lines = []
    for stage, pairs in outcomes.stages.items():
        for name in dict.fromkeys(name for found in pairs.values() for name in found):
            total = totals([found[name] for found in pairs.values() if name in found])
            delays = (total.urgent_added, total.background_added, total.added, total.avoidable)
            shares = (f"{total.violations:.2%}", f"{total.throughput:.1%}")
            lines.append([stage, name, f"{total.pairs} of {len(pairs)}", *map(text.number, delays), *shares])
    header = ["Stage", "Setting", "Pairs", "Urgent added", "Background added", "Summed", "Less urgent work"]
    return text.table([*header, "Violations", "Throughput"], lines)


def _contests(outcomes: Outcomes) -> str:
    rivals = {
        "the best single k": outcomes.best_single_sync(),
        "the single k with the fewest violations": outcomes.safest_single_sync(),
        "the paper's rule": PAPER,
    }
    fields = ("urgent_added", "background_added", "added", "avoidable", "violations", "throughput")
    lines = [
        [ours, f"{rival}, {title}", str(both[0].pairs), str(both[0].requests)]
        + [text.change(getattr(both[0], field), getattr(both[1], field)) for field in fields]
        for title, rival in rivals.items()
        for ours in (AUTO, AUTO_DEADLINE)
        if (both := contest(outcomes, ours, rival))
    ]
    header = ["Setting", "Against", "Pairs", "Requests", "Urgent added", "Background added", "Summed"]
    return text.table([*header, "Less urgent work", "Violations", "Throughput"], lines)


def predictor_section(results: Results) -> Iterator[str]:
    outcomes = Outcomes(results)
    if not outcomes.pairs:
        return
    yield READING
    yield f"![Predicted against measured delays]({PLOT_NAME})"
    yield "Over all pairs, with delays summed and shares averaged. Rows with different pairs do not compare."
    yield _totals(outcomes)
    yield "Relative changes in those totals:"
    yield _contests(outcomes)
    for stage, pairs in outcomes.stages.items():
        if pairs:
            yield f"Each cell of the {stage}:"
            yield _cells(outcomes, stage)
