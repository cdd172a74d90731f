"""The Markdown report."""

from collections.abc import Iterator

from . import figures, text
from .arrivals import BUSY_GENERATIONS, GENERATIONS, PERIODIC
from .fairness.figures import fairness_section
from .methods import ALONE, DEADLINE_MS, DEFT_AGAIN, DEFT_DEADLINE, DEFT_NO_URGENT, DEFT_WHOLE, SHARE_PERCENT
from .parts import products, serving
from .parts.latency import SETTLE_SECONDS
from .plan import PUBLISHED_QUEUED_REQUESTS, PUBLISHED_REQUESTS, running_method
from .predictor.report import predictor_section
from .store import Data, Results
from .targets import targets
from .workloads import MODELS, SPIN, WORKLOADS

PLOT_NAME = "latency-throughput.png"
SIMULATED = "**Simulated driver: these figures exercise the harness and say nothing about a GPU.**"
READING = f"""\
Pairs of figures are p50 / p99. *Added* is latency minus latency alone at the same percentile, and *ratio*
is that over what time-slicing adds. *Busy* is the share of the time that the urgent process spent in a
request. *Throughput* is the background's, relative to a plain process alone in the same round. *Idle used*
is throughput / (1 - busy); *strict* counts requests as busy only for as long as they take alone. CPU is in
cores. A row marked ! has fewer than {PUBLISHED_REQUESTS} requests and is not fit to publish.

The background starts before the first request and ends after the last. Its work is the number of steps
that overlap the requests, less the parts of the first and the last that ran outside them, at the speed
measured just before the first request. Random arrivals are pauses of 4-12 ms. A load is the share of the
time that requests would take alone."""


def _runs(results: Results) -> str:
    header = ["Started", "GPU", "Driver", "CPU", "PyTorch", "libdeft.so SHA-256", "Arguments"]
    fields = ("gpu", "driver", "cpu", "torch", "libdeft_sha256", "arguments")
    return text.table(
        header,
        (
            [name[:19], *(run.get(field, text.MISSING) for field in fields)]
            for name, run in results.runs.items()
        ),
    )


def _problems(results: Results) -> Iterator[str]:
    for name, run in results.runs.items():
        for kind in ("skipped", "failed"):
            for method, reason in run.get(kind, {}).items():
                yield f"- {name[:19]}, {text.escape(method)} {kind}: {text.escape(reason)}"
        for warning in run.get("warnings", []):
            yield f"- {name[:19]}, {text.escape(warning)}"


def _legend(results: Results) -> Iterator[str]:
    names = dict.fromkeys(name for key in results.cells for name in key[1:3] if name in WORKLOADS)
    yield text.table(["Workload", "What it is"], ([name, WORKLOADS[name].title] for name in names))
    setups = {
        (running_method(key), cell["setup"]): None
        for key, cell in results.cells.items()
        if key.method != ALONE
    }
    yield text.table(["Method", "Set-up"], setups)


def _requests(row: figures.Row) -> str:
    return f"{row.requests}{' !' * row.too_short}"


def _grouped(rows: list[figures.Row]) -> list[figures.Row]:
    groups = [(row.key.urgent, row.key.variant) for row in rows]
    return sorted(rows, key=lambda row: (groups.index(row.key[2:4]), row.key.background))


def _case(row: figures.Row) -> list[str]:
    return [
        row.key.urgent,
        row.key.variant,
        row.key.background or text.MISSING,
        row.key.method,
        _requests(row),
    ]


def _latency_table(rows: list[figures.Row]) -> str:
    header = ["Urgent", "Arrivals", "Background", "Method", "Requests", "Latency, ms", "Added, ms", "Ratio"]
    header += ["Busy", "Throughput", "Idle used", "Strict", "CPU, urgent / background"]
    return text.table(
        header,
        (
            [
                *_case(row),
                *(text.both(pair.values()) for pair in (row.latency, row.added, row.added_ratio)),
                text.number(row.busy, ".0%"),
                text.number(row.throughput, ".1%"),
                text.number(row.idle_used, ".0%"),
                text.number(row.idle_used_strict, ".0%"),
                text.both((row.urgent_cores, row.background_cores)),
            ]
            for row in _grouped(rows)
        ),
    )


def _latency(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, "latency"):
        yield _latency_table(rows)
        yield f"![Urgent latency against background throughput]({PLOT_NAME})"


def _arrivals(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, "arrivals"):
        yield (
            f"At {PERIODIC.name}, each window of every method starts with {PERIODIC.lead_in} unrecorded "
            "requests, and throughput counts the whole steps within the recorded ones."
        )
        yield _latency_table(rows)


def _share(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, "share"):
        yield (
            f"Requests come back to back, and the background has DEFT_MIN_SHARE={SHARE_PERCENT}%. Throughput "
            f"counts whole steps from {SETTLE_SECONDS} s after the first request."
        )
        yield _latency_table(rows)


def _tokens(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, "tokens"):
        yield (
            f"A request is one token, until the host has read it. Generations of {GENERATIONS.burst} tokens "
            "follow a prompt that is already in the cache, and every token counts, the first included."
        )
        yield _latency_table(rows)


def _serving_line(row: figures.Row, cell: Data) -> list[str]:
    unserved = figures.unserved(cell)
    return [
        *_case(row),
        text.both(row.latency.values()) + (f" or more, {unserved} unserved" if unserved else ""),
        text.number(row.throughput, ".1%"),
        *(text.both(pair.values()) for pair in (row.added, row.relative)),
        text.number(row.busy, ".0%"),
        text.number(figures.late_share(cell) if row.queued else None, ".1%"),
    ]


def _serving(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, serving.PART):
        yield (
            "A decoder's request is one token, until the host has read it. Its prompt is already in the "
            f"cache, and it pauses after every {BUSY_GENERATIONS.burst} tokens. An eager model's latency "
            "differs by several percent from one process to the next, and alone is another process than "
            "Deft's."
        )
        yield (
            "Poisson arrivals are the same for every method and do not wait for answers, so latency includes "
            "the queue, and grows with the window where a method cannot keep up. Requests that are unserved "
            "when the window is cut short count with their wait until then. These rows are marked ! below "
            f"{PUBLISHED_QUEUED_REQUESTS} requests. {DEFT_DEADLINE} is Deft after "
            f"`deft set --slo {DEADLINE_MS}ms` for the urgent process. {DEFT_AGAIN} repeats Deft's row "
            "afterwards, since the first one includes the one-time checks of the background's products."
        )
        header = ["Urgent", "Arrivals", "Background", "Method", "Requests", "Latency, ms", "Throughput"]
        header += ["Added, ms", "Times alone", "Busy", f"Over {DEADLINE_MS} ms"]
        yield text.table(header, (_serving_line(row, results.cells[row.key]) for row in _grouped(rows)))


def _products(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, products.PART):
        yield (
            f"{DEFT_WHOLE} is Deft with DEFT_CUT=off. Unrecorded requests come first, during "
            "which Deft checks the background's products."
        )
        yield _latency_table(rows)


def _copies(results: Results) -> Iterator[str]:
    if rows := figures.rows(results, "copies"):
        yield (
            "The background repeats one copy and waits for it, so throughput is its bandwidth relative to "
            "alone. What it loses beside an idle urgent process is under Cost."
        )
        yield _latency_table(rows)
        steps = {row.key.background: results.cells[row.key]["windows"][0]["step_alone"] for row in rows}
        yield text.table(
            ["Background", "One copy alone, ms", "GB/s"],
            (
                [name, f"{1000 * step:.2f}", f"{WORKLOADS[name].arguments['size'] / step / 1e9:.1f}"]
                for name, step in steps.items()
                if name
            ),
        )


def _crowd(results: Results) -> Iterator[str]:
    lines = [
        [
            each.row.key.variant,
            each.row.key.method,
            _requests(each.row),
            text.both(each.row.latency.values()),
            text.both([*each.row.added.values(), each.added_max]),
            text.number(each.row.throughput, ".1%"),
            " / ".join(f"{steps:.1f}" for steps in each.steps),
        ]
        for each in figures.crowds(results)
    ]
    if lines:
        yield (
            "The workers run steps back to back, with blocking syncs. Throughput is that of them all, "
            "relative to one plain worker alone. Their steps are counted while requests come."
        )
        header = ["Crowd", "Method", "Requests", "Latency, ms", "Added p50 / p99 / max, ms", "Throughput"]
        yield text.table([*header, "Steps of a worker, least / median / most"], lines)


def _cost(results: Results) -> Iterator[str]:
    lines = []
    for key, cost in figures.costs(results).items():
        beside = (
            "an idle urgent process" if key.background and key.method != DEFT_NO_URGENT else "nothing active"
        )
        pairs = str(results.cells[key]["samples"])
        lines.append([key.background or key.urgent, key.method, beside, pairs, text.interval(cost)])
    if lines:
        yield (
            "The slow-down against a plain process, from pairs in the order ABBA: of a background's mean "
            "step, or of an urgent model's median request. The interval covers the noise between pairs, "
            "not any lasting difference between two processes, except for the eager urgent model, where each "
            "pair has processes of its own, with no DEFT_NAME, whose main threads take short turns on "
            "one core."
        )
        yield text.table(["Workload", "Method", "Beside", "Pairs", "Slow-down (95% interval)"], lines)


def _footprint(results: Results) -> Iterator[str]:
    lines = [
        [
            each.role,
            f"{each.plain_cores:.2%}",
            f"{each.cores:.2%}",
            f"{each.extra_mib:.2f}",
            "yes" if each.placed_gates else "NO",
        ]
        for each in figures.footprints(results)
    ]
    if lines:
        header = [
            "Idle process",
            "Of a core, plain",
            "Of a core, Deft",
            "Extra resident MiB",
            "Gates were placed",
        ]
        yield text.table(header, lines)


def _meter(results: Results) -> Iterator[str]:
    lines = [
        [
            each.case,
            f"{each.profiled_ms:.3f}",
            f"{each.metered_ms:.3f}",
            f"{each.error:+.1%}",
            "" if each.usage_error is None else f"{each.usage_error:+.1%}",
            "" if each.undisturbed_ms is None else f"{each.undisturbed_ms / each.profiled_ms - 1:+.1%}",
        ]
        for each in figures.meter_readings(results)
    ]
    if lines:
        times = ["Profiler, ms a step", "Meter, ms a step"]
        errors = ["Error", "Error of deft usage", "Error for steps without the profiler"]
        yield text.table(["Workload", *times, *errors], lines)


def _recovery(results: Results) -> Iterator[str]:
    lines = [
        [
            each.signal,
            *map(str, (each.trials, each.held, each.recovered)),
            f"{each.median_ms:.0f}",
            f"{each.max_ms:.0f}",
        ]
        for each in figures.recoveries(results)
    ]
    if lines:
        yield "From a signal to the urgent process in mid-request until the held background completes a step."
        yield text.table(["Signal", "Trials", "Held before", "Recovered", "Median, ms", "Maximum, ms"], lines)


def targets_table(results: Results) -> str:
    measured = "Measured (simulated)" if results.simulated else "Measured"
    return text.table(["Target", "Case", measured, "Verdict"], targets(results))


def markdown(results: Results) -> str:
    label = " (simulated)" if results.simulated else ""
    sections = {
        "Set-up": [_runs(results), *_legend(results), READING],
        "Problems": list(filter(None, ["\n".join(_problems(results))])),
        "Latency": list(_latency(results)),
        "Arrivals and load": list(_arrivals(results)),
        "Tokens": list(_tokens(results)),
        "Serving beside training": list(_serving(results)),
        "Long products": list(_products(results)),
        "Copies": list(_copies(results)),
        "Crowds": list(_crowd(results)),
        "Shares and limits": list(fairness_section(results, SPIN if results.simulated else MODELS)),
        "Cost": list(_cost(results)),
        "Minimum share": list(_share(results)),
        "Footprint": list(_footprint(results)),
        "Meter": list(_meter(results)),
        "Recovery": list(_recovery(results)),
        "Predictor": list(predictor_section(results)),
        "Targets": [targets_table(results)],
    }
    blocks = [f"# Deft benchmark{label}", *[SIMULATED] * results.simulated]
    for title, body in sections.items():
        if body:
            blocks += [f"## {title}{label}", *body]
    return "\n\n".join(blocks) + "\n"
