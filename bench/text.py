"""Formats figures for the report and the progress lines."""

from collections.abc import Iterable, Sequence

from . import figures, stats
from .console import printable
from .store import Key, Results

MISSING = "-"


def number(value: float | None, form: str = ".2f") -> str:
    return MISSING if value is None else format(value, form)


def both(values: Iterable[float | None]) -> str:
    texts = [number(value) for value in values]
    return MISSING if set(texts) == {MISSING} else " / ".join(texts)


def change(new: float, old: float) -> str:
    return f"{new / old - 1:+.1%}" if old > 0 else MISSING


def interval(cost: stats.Interval) -> str:
    return f"{cost.value:+.1%} ({cost.low:+.1%} to {cost.high:+.1%})"


def escape(text: str) -> str:
    """Keeps users' names and commands from being read as Markdown or HTML."""
    flat = printable(" ".join(text.split()))
    return "".join(f"\\{letter}" if letter in "\\|<>[]*`&" else letter for letter in flat)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([escape(text) for text in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def progress(results: Results, key: Key) -> str:
    cell = results.cells[key]
    if "windows" in cell:
        row = figures.row(results, key)
        background = f", background {row.throughput:.1%}" if row.throughput is not None else ""
        return f"{key}: {both(row.latency.values())} ms{background} ({row.requests} requests)"
    if "pairs" in cell:
        return f"{key}: {interval(stats.slowdown(cell['pairs']))}"
    return f"{key}: done"
