"""Plots urgent latency against background throughput, a panel for each pair of workloads."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from . import figures
from .methods import ALONE
from .store import Results

MARKERS = "osD^vP*X"


def plot(results: Results, path: Path) -> None:
    rows = figures.rows(results, "latency")
    alone = {row.key.urgent: row.latency[50] for row in rows if row.key.method == ALONE}
    shared = [row for row in rows if row.throughput is not None]
    if not shared:
        return
    pairs = list(dict.fromkeys(row.key[1:3] for row in shared))
    methods = list(dict.fromkeys(row.key.method for row in shared))
    throughputs = [row.throughput or 0 for row in shared]
    columns = min(2, len(pairs))
    lines = -(-len(pairs) // columns)
    figure = Figure(figsize=(2 + 4.5 * columns, 1.2 + 3 * lines), layout="constrained")
    handles: dict[str, Any] = {}
    for place, (background, urgent) in enumerate(pairs, start=1):
        axes = figure.add_subplot(lines, columns, place)
        for row in (row for row in shared if row.key[1:3] == (background, urgent)):
            index = methods.index(row.key.method)
            handles[row.key.method] = axes.errorbar(
                100 * (row.throughput or 0),
                row.latency[50],
                yerr=[[0.0], [row.latency[99] - row.latency[50]]],
                fmt=MARKERS[index % len(MARKERS)],
                color=f"C{index}",
                capsize=3,
                label=row.key.method,
            )
        if urgent in alone:
            axes.axhline(alone[urgent], color="grey", linestyle="--", linewidth=1)
        axes.set(title=f"{urgent} beside {background}", ylabel="Urgent latency, ms", ylim=(0, None))
        axes.set_xlabel("Background throughput, % of alone")
        axes.set_xlim(100 * min(throughputs) - 5, 100 * max(1, *throughputs) + 3)
        axes.grid(alpha=0.3)
    figure.suptitle(f"{results.where}\nMarkers are p50, whiskers reach p99, the dashed line is p50 alone")
    figure.legend(handles=handles.values(), loc="outside lower center", ncols=min(5, len(handles)))
    figure.savefig(path, dpi=120)
