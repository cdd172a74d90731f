"""Turns raw cells into the figures that are reported."""

import statistics
from dataclasses import dataclass

from . import stats
from .arrivals import RATES
from .methods import ALONE, DEADLINE_MS, DEFT, TIME_SLICING
from .plan import PUBLISHED_QUEUED_REQUESTS, PUBLISHED_REQUESTS
from .store import Data, Key, Results

PERCENTILES = (50, 99)
# With less idle time than this, a share of it is noise.
LEAST_IDLE = 0.05


@dataclass(frozen=True)
class Row:
    """One urgent workload under one method. Times are in ms; None is what cannot be derived."""

    key: Key
    requests: int
    latency: dict[int, float]
    added: dict[int, float | None]
    added_ratio: dict[int, float | None]  # To the delay that time-slicing adds.
    relative: dict[int, float | None]  # Latency over latency alone.
    busy: float  # The fraction of the time that the urgent process was in a request.
    throughput: float | None  # Of the background, relative to running alone.
    idle_used: float | None
    idle_used_strict: float | None  # As if requests took only as long as they do alone.
    urgent_cores: float | None
    background_cores: float | None
    settled: bool

    @property
    def queued(self) -> bool:
        return any(self.key.variant == arrival.name for arrival in RATES.values())

    @property
    def too_short(self) -> bool:
        """To be published."""
        return self.requests < (PUBLISHED_QUEUED_REQUESTS if self.queued else PUBLISHED_REQUESTS)


def latencies(cell: Data) -> list[float]:
    return [latency for window in cell["windows"] for latency in window["latencies"]]


def late_share(cell: Data) -> float:
    """Of the requests, those that took longer than the deadline."""
    return statistics.fmean(1000 * latency > DEADLINE_MS for latency in latencies(cell))


def unserved(cell: Data) -> int:
    return sum(window.get("unserved", 0) for window in cell["windows"])


def _percentiles(cell: Data) -> dict[int, float]:
    return {percent: 1000 * stats.percentile(latencies(cell), percent) for percent in PERCENTILES}


def _added(cell: Data | None, alone: Data | None) -> dict[int, float | None]:
    if cell is None or alone is None:
        return dict.fromkeys(PERCENTILES)
    base = _percentiles(alone)
    return {percent: latency - base[percent] for percent, latency in _percentiles(cell).items()}


def _ratio(part: float | None, whole: float | None, least: float = 0.0) -> float | None:
    return None if part is None or whole is None or whole <= least else part / whole


def alone_cell(results: Results, key: Key) -> Data | None:
    """The reference measured for this very pair, or else the one that serves all backgrounds."""
    own = key._replace(method=ALONE)
    keys = (own, own._replace(background=""), own._replace(background="", variant=""))
    return next((results.cells[each] for each in keys if each in results.cells), None)


def row(results: Results, key: Key) -> Row:
    cell = results.cells[key]
    windows = cell["windows"]
    seconds = sum(window["seconds"] for window in windows)
    busy = sum(window["busy_seconds"] for window in windows) / seconds

    def mean(field: str) -> float | None:
        if field not in windows[0]:
            return None
        return float(sum(window[field] * window["seconds"] for window in windows) / seconds)

    shared = key.method != ALONE
    alone = alone_cell(results, key) if shared else None
    added = _added(cell, alone)
    latency, base = _percentiles(cell), _percentiles(alone) if alone else {}
    sliced = _added(results.cells.get(key._replace(method=TIME_SLICING)), alone)
    throughput = None
    if shared:
        worked = sum(window["work_steps"] * window["step_alone"] for window in windows)
        throughput = worked / sum(window["work_seconds"] for window in windows)
    idle_alone = 1 - cell["samples"] * statistics.fmean(latencies(alone)) / seconds if alone else None
    has_idle_time = 1 - busy > LEAST_IDLE
    return Row(
        key=key,
        requests=cell["samples"],
        latency=latency,
        added=added,
        added_ratio={percent: _ratio(added[percent], sliced[percent]) for percent in PERCENTILES},
        relative={percent: _ratio(latency[percent], base.get(percent)) for percent in PERCENTILES},
        busy=busy,
        throughput=throughput,
        idle_used=_ratio(throughput, 1 - busy) if has_idle_time else None,
        idle_used_strict=_ratio(throughput, idle_alone) if has_idle_time else None,
        urgent_cores=mean("urgent_cores"),
        background_cores=mean("background_cores") if shared else None,
        settled=all(window.get("settled") for window in windows),
    )


def cells(results: Results, part: str) -> dict[Key, Data]:
    return {key: cell for key, cell in results.cells.items() if key.part == part}


def rows(results: Results, part: str) -> list[Row]:
    return [row(results, key) for key, cell in cells(results, part).items() if "windows" in cell]


def costs(results: Results) -> dict[Key, stats.Interval]:
    return {key: stats.slowdown(cell["pairs"]) for key, cell in results.cells.items() if "pairs" in cell}


@dataclass(frozen=True)
class Crowd:
    row: Row
    added_max: float | None  # The slowest request less the slowest alone, in ms.
    steps: tuple[float, float, float]  # The least, median and greatest progress of a worker.


def crowds(results: Results) -> list[Crowd]:
    found = []
    for each in rows(results, "crowd"):
        cell, alone = results.cells[each.key], alone_cell(results, each.key)
        if steps := cell["windows"][0]["worker_steps"]:
            added = 1000 * (max(latencies(cell)) - max(latencies(alone))) if alone else None
            found.append(Crowd(each, added, (min(steps), statistics.median(steps), max(steps))))
    return found


@dataclass(frozen=True)
class Footprint:
    role: str
    plain_cores: float
    cores: float
    extra_mib: float
    placed_gates: bool  # Whether the background had, before it went idle.


def footprints(results: Results) -> list[Footprint]:
    found = []
    for cell in cells(results, "footprint").values():
        gates = any(process["mode"] == "gate" and process["points"] > 0 for process in cell["deft_status"])
        for role, methods in cell["processes"].items():
            plain, deft = methods[TIME_SLICING], methods[DEFT]
            extra = (deft["resident_kib"] - plain["resident_kib"]) / 1024
            found.append(Footprint(role, plain["cores"], deft["cores"], extra, gates))
    return found


@dataclass(frozen=True)
class MeterReading:
    case: str
    metered_ms: float  # For one step.
    profiled_ms: float
    recorded_ms: float | None  # By `deft usage`.
    undisturbed_ms: float | None  # By the meter, for steps without the profiler.

    @property
    def error(self) -> float:
        return self.metered_ms / self.profiled_ms - 1

    @property
    def usage_error(self) -> float | None:
        return None if self.recorded_ms is None else self.recorded_ms / self.profiled_ms - 1


def meter_readings(results: Results) -> list[MeterReading]:
    return [
        MeterReading(
            (key.background or key.urgent)
            + (", with points" if key.background and key.method == DEFT else ""),
            1000 * cell["metered"] / cell["steps"],
            1000 * cell["profiled"] / cell["steps"],
            1000 * cell["recorded"] / cell["steps"] if "recorded" in cell else None,
            1000 * cell["undisturbed"] / cell["steps"] if "undisturbed" in cell else None,
        )
        for key, cell in cells(results, "meter").items()
    ]


@dataclass(frozen=True)
class Recovery:
    signal: str
    trials: int
    held: int
    recovered: int
    median_ms: float
    max_ms: float


def recoveries(results: Results) -> list[Recovery]:
    found = []
    for key, cell in cells(results, "recovery").items():
        times = [1000 * trial["seconds"] for trial in cell["trials"]]
        held, recovered = (sum(trial[field] for trial in cell["trials"]) for field in ("held", "recovered"))
        found.append(Recovery(key.variant, len(times), held, recovered, statistics.median(times), max(times)))
    return found
