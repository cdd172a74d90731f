"""Runs the cells that the results still lack."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from .methods import Method
from .plan import Job, running_method, setup_of
from .rig import Rig
from .store import Key, Results
from .workloads import NATIVE, WORKLOADS

START_UP_SECONDS = {"pytorch": 50.0, "spin": 3.0, NATIVE: 0.0}
IMPORT_SECONDS = 10.0


def pending(jobs: Iterable[Job], results: Results, methods: Mapping[str, Method]) -> list[Job]:
    """Takes out of the jobs each cell that is finished, or that an earlier job measures."""
    taken: set[Key] = set()
    left = []
    for job in jobs:
        job.cells = {
            key: samples
            for key, samples in job.cells.items()
            if key not in taken
            and (not results.has(key, setup_of(key, methods), samples) or job.is_stale(key, results))
        }
        taken.update(job.cells)
        if job.cells:
            left.append(job)
    return left


def _needs(jobs: list[Job]) -> list[tuple[str, str]]:
    return [need for job in jobs for key in job.cells for need in job.needs(key)]


def frameworks(jobs: list[Job]) -> set[str]:
    return {WORKLOADS[name].framework for _, name in _needs(jobs)}


def imports(jobs: list[Job]) -> set[str]:
    return {module for _, name in _needs(jobs) for module in WORKLOADS[name].imports}


def estimate(jobs: list[Job]) -> dict[str, float]:
    """Seconds for the start-up and for each part."""
    seconds = {"start-up": max(START_UP_SECONDS[framework] for framework in frameworks(jobs))}
    seconds["start-up"] += IMPORT_SECONDS * bool(imports(jobs))
    loaded: set[tuple[str, str]] = set()
    for job in jobs:
        loaded &= set(_needs([job]))
        for key in job.cells:
            loading = sum(WORKLOADS[name].load_seconds for _, name in set(job.needs(key)) - loaded)
            loaded.update(job.needs(key))
            seconds[key.part] = seconds.get(key.part, 0.0) + loading + job.seconds(key)
    return seconds


@contextlib.contextmanager
def open_rig(build_dir: Path, simulated: bool, methods: Mapping[str, Method]) -> Iterator[Rig]:
    # SIGTERM, as from `timeout`, must stop the MPS daemon just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(Rig(build_dir, simulated, methods)) as rig:
        yield rig


def measure(
    rig: Rig,
    jobs: list[Job],
    results: Results,
    run: str,
    methods: Mapping[str, Method],
    on_cell: Callable[[Key], None],
    deadline: float = float("inf"),
) -> None:
    """Starts no job after the deadline."""
    rig.start(_needs(jobs))
    results.add_run(run, {**rig.description, **results.runs[run]})
    for job in sorted(jobs, key=lambda job: job.exclusive):
        if time.monotonic() > deadline:
            return
        rig.unload(keep={name for _, name in _needs([job])})
        with rig.guard():
            for key, data in job.run_after(results, rig):
                status = rig.status(running_method(key), key.background or key.urgent)
                results.cells[key] = {
                    "run": run,
                    "setup": setup_of(key, methods),
                    **data,
                    "deft_status": status,
                }
                on_cell(key)
