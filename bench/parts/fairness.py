"""Shares and compute limits. Each step counts with the time that it takes a plain process alone."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import stats
from ..arrivals import RANDOM
from ..fairness.cases import MOST_PROCESSES, Case, cases
from ..methods import DEFT, TIME_SLICING
from ..plan import Job, Selection
from ..process import Worker
from ..rig import START_SECONDS, WARM_UP_STEPS, Rig
from ..store import Data, Key
from ..workloads import WORKLOADS

BY_JOB = Path(__file__).parents[1] / "fairness" / "by-job.conf"
SETTLE_SECONDS = 0.5
WATCHED_PART = 4 / 3  # Of --seconds, so that there are many windows of 2 s.


class Jobs:
    """The processes of one method, started as the cases need them."""

    def __init__(self, rig: Rig, method: str) -> None:
        self._rig, self._method = rig, method
        self._workers: dict[str, list[Worker]] = {"many": [], "one": [], "urgent": []}
        self._loaded: set[tuple[Worker, str]] = set()

    def workers(self, job: str, workload: str, count: int = 1) -> list[Worker]:
        variables = {"DEFT_CONFIG": str(BY_JOB), "DEFT_JOB_ID": job}
        missing = count - len(self._workers[job])
        added = self._rig.spawn(self._method, workload, missing, named=False, variables=variables)
        for worker in added:
            worker.receive(START_SECONDS)
        self._workers[job] += added
        cold = [worker for worker in self._workers[job][:count] if (worker, workload) not in self._loaded]
        for worker in cold:
            worker.send("load", workloads=[workload])
        for worker in cold:
            worker.receive(START_SECONDS)
        for worker in cold:
            worker.call("steps", workload=workload, count=WARM_UP_STEPS)
            self._loaded.add((worker, workload))
        return self._workers[job][:count]

    def step_alone(self, workload: str, seconds: float) -> float:
        """Timed as long as a case is, since every figure inherits its error."""
        (worker,) = self.workers("one", workload)
        worker.call("steps", workload=workload, seconds=SETTLE_SECONDS)
        return stats.mean_step(worker.call("steps", workload=workload, seconds=seconds)["boundaries"])

    def _configure(self, case: Case) -> None:
        limit = f"{case.percent}%" if case.kind == "limit" else "none"
        settings = {"many": ["--weight", str(case.percent), "--compute-limit", limit]}
        settings |= {"one": ["--weight", str(100 - case.percent)]} if case.one else {}
        for job, flags in settings.items():
            self._rig.tune(self._method, case.many, flags, target=["--job", job])

    def measure(self, case: Case, seconds: float, requests: int) -> Data:
        busy = [("many", case.many, each) for each in self.workers("many", case.many, case.count)]
        busy += [("one", case.one, each) for each in (self.workers("one", case.one) if case.one else [])]
        urgent = self.workers("urgent", case.urgent) if case.urgent else []
        if self._method == DEFT:
            self._configure(case)
        for _, workload, worker in busy:
            worker.send("repeat", workload=workload, lead_seconds=SETTLE_SECONDS)
        for *_, worker in busy:
            worker.receive()
        data: Data = {"start": time.monotonic(), "many": [], "one": []}
        if urgent:
            gaps = RANDOM.gaps(requests, 0.0, seed=0)
            limit = sum(gaps) + urgent[0].patience
            urgent[0].send("serve", workload=case.urgent, gaps=gaps, open_loop=False, seconds=0, limit=limit)
            data["latencies"] = urgent[0].receive(2 * limit)["latencies"]
        else:
            time.sleep(seconds)
        data["end"] = time.monotonic()
        # A step that ends after the others have stopped goes faster, so all go on for a moment.
        time.sleep(SETTLE_SECONDS)
        for *_, worker in busy:
            worker.send("stop")
        for job, _, worker in busy:
            data[job].append([round(boundary, 5) for boundary in worker.receive()["boundaries"]])
        return data


@dataclass
class Fairness(Job):
    cells: dict[Key, int]
    cases: dict[Key, Case]
    watched_seconds: float
    exclusive = True  # Seven trainers take most of the memory.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return [(TIME_SLICING, key.background)]

    def seconds(self, key: Key) -> float:
        case = self.cases[key]
        starts = case.percent == 50 or case.kind == "total"
        loading = (15 + MOST_PROCESSES * WORKLOADS[case.many].load_seconds) / 2 * starts
        return loading + self.watched_seconds + 3 * SETTLE_SECONDS

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        wanted = [self.cases[key] for key in self.cells]
        alone: dict[str, float] = {}
        for method in (TIME_SLICING, DEFT):
            rig.dismiss_all()
            jobs = Jobs(rig, method)
            names = sorted({name for case in wanted for name in (case.many, case.one) if name})
            alone = alone or {name: jobs.step_alone(name, self.watched_seconds) for name in names}
            for case in (case for case in wanted if case.method == method):
                data = jobs.measure(case, self.watched_seconds, self.cells[case.key])
                yield case.key, {"samples": self.cells[case.key], "step_alone": alone, **data}


def jobs(selection: Selection) -> Iterator[Job]:
    found = {case.key: case for case in cases(selection.suite)}
    cells = {key: selection.requests if case.urgent else 1 for key, case in found.items()}
    yield Fairness(cells, found, selection.seconds * WATCHED_PART)
