"""The parts of the benchmark, in the order they run: each turns a selection into jobs."""

from collections.abc import Callable, Iterable

from ..plan import PREDICTOR, Job, Selection
from . import (
    copies,
    cost,
    crowd,
    fairness,
    footprint,
    latency,
    meter,
    predictor,
    products,
    recovery,
    serving,
    tokens,
)

PARTS: dict[str, Callable[[Selection], Iterable[Job]]] = {
    "latency": latency.latency_jobs,
    "cost": cost.jobs,
    "share": latency.share_jobs,
    "footprint": footprint.jobs,
    "recovery": recovery.jobs,
    "arrivals": latency.arrival_jobs,
    "periodic": latency.periodic_jobs,  # Only that case of the arrivals.
    "tokens": tokens.jobs,
    serving.PART: serving.jobs,
    "copies": copies.jobs,
    products.PART: products.jobs,
    PREDICTOR: predictor.jobs,
    "meter": meter.jobs,  # Late, since a process that has been profiled may launch more slowly.
    "crowd": crowd.jobs,
    "fairness": fairness.jobs,
}
QUICK_PARTS = ("latency", "cost", "share")
