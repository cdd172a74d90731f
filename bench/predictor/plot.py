"""Plots the predicted delays against the measured ones, for every cell that has a forecast."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..store import Results
from .outcomes import Outcomes
from .report import PLOT_NAME
from .targets import INFERENCE_TOLERANCE, PREEMPTION_TOLERANCE, PREEMPTION_TOLERANCE_MS
from .tunings import PAPER

MARKERS = {"auto": "o", "gate": "^", "sync": "x"}
PANELS = (
    ("inference", "Inference delay of the background", INFERENCE_TOLERANCE, 0.0),
    ("preemption", "Mean preemption delay", PREEMPTION_TOLERANCE, PREEMPTION_TOLERANCE_MS),
)


def plot_forecasts(results: Results, folder: Path) -> None:
    outcomes = Outcomes(results)
    if not outcomes.pairs:
        return
    cells = [
        (f"C{index}", outcome)
        for index, pair in enumerate(outcomes.pairs)
        for stage in outcomes.stages.values()
        for name, outcome in stage.get(pair, {}).items()
        if name != PAPER  # It is there under its setting too.
    ]
    figure = Figure(figsize=(11, 6.6), layout="constrained")
    for place, (field, title, relative, absolute) in enumerate(PANELS, start=1):
        axes = figure.add_subplot(1, len(PANELS), place)
        values = [0.0]
        for colour, outcome in cells:
            if point := getattr(outcome, field):
                marker = MARKERS[outcome.tuning.partition("-")[0]]
                axes.plot(point.measured, point.predicted, marker, color=colour, alpha=0.75, markersize=5)
                values += point
        limits = (min(values), 1.05 * max(values) or 1.0)
        line = [limits[1] * step / 200 for step in range(201)]
        low, high = ([x + side * max(relative * x, absolute) for x in line] for side in (-1, 1))
        axes.fill_between(line, low, high, color="grey", alpha=0.2, linewidth=0)
        axes.plot(line, line, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel="Measured, ms", ylabel="Predicted, ms", xlim=limits, ylim=limits)
        axes.grid(alpha=0.3)
    keys = [(str(pair), "s", f"C{index}") for index, pair in enumerate(outcomes.pairs)]
    keys += [(name, marker, "black") for name, marker in MARKERS.items()]
    handles = [
        Line2D([], [], ls="", marker=marker, color=colour, label=name) for name, marker, colour in keys
    ]
    figure.suptitle(f"{results.where}\nThe bands are the targets: 5%, and 20% or 0.1 ms")
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    figure.savefig(folder / PLOT_NAME, dpi=120)
