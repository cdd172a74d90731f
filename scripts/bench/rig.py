"""Owns the workers: starts them together, keeps them warm, and retires a method that fails."""

import contextlib
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .console import say
from .environment import plain_environment, prepend_path
from .machine import deft_set, deft_status
from .methods import MPS, Method
from .mps import MPS_ERRORS, MpsDaemon
from .process import Worker, WorkerError, WorkloadError, worker_command
from .workloads import WORKLOADS, Role

START_SECONDS = 120.0
EXIT_SECONDS = 15.0
WARM_UP_STEPS = 4
# A background's activations take about 5 GiB, which only so many workers may hold at a time.
MOST_LOADING = 7
MOST_CACHING = 3


class MethodError(Exception):
    """The method, or one workload under it, is out of this run; the reason has been given."""


def _under(method: str, workload: str) -> str:
    return f"{workload} under {method}"


@dataclass
class Team:
    """The workers of one method and framework, which share one table of Deft's."""

    method: Method
    table: Path
    workers: dict[Role, Worker] = field(default_factory=dict)
    members: list[Worker] = field(default_factory=list)  # Those, and any spare ones.


class Rig:
    def __init__(self, build_dir: Path, simulated: bool, methods: Mapping[str, Method]) -> None:
        self.description: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        self.skipped: dict[str, str] = {}
        self._build_dir = build_dir
        self._methods = methods
        self._teams: dict[tuple[str, str], Team] = {}
        self._warm: set[tuple[Worker, str]] = set()
        self._caching: dict[Worker, str] = {}  # Least recently used first.
        self._mps: MpsDaemon | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="deft-bench-", dir="/dev/shm"))
        self._environment = plain_environment()
        if simulated:
            prepend_path(self._environment, "LD_LIBRARY_PATH", build_dir / "sim")
            (self._folder / "sim").mkdir()
            self._environment["SIMCUDA_DIR"] = str(self._folder / "sim")

    def start(self, needs: Iterable[tuple[str, str]]) -> None:
        """Starts the workers for these pairs of a method and a workload."""
        loads: dict[Worker, list[str]] = {}
        for method, name in dict.fromkeys(needs):
            with self.guard():
                loads.setdefault(self._recruit(method, name), []).append(name)
        say(f"starting {len(loads)} workers")
        self._gather(list(loads))
        # Backgrounds load first: once an urgent process is registered they learn their kernels' durations,
        # which they should not do while a dozen processes fight over the GPU.
        for role in ("background", "urgent"):
            workers = [worker for worker, names in loads.items() if WORKLOADS[names[0]].role == role]
            for batch in self._batches(workers, loads):
                for worker in filter(self._is_working, batch):
                    with self.guard():
                        worker.send("load", workloads=loads[worker])
                for reply in self._gather(batch):
                    self.description.update(reply)
        self._check_mps()

    @staticmethod
    def _batches(workers: list[Worker], loads: Mapping[Worker, list[str]]) -> Iterator[list[Worker]]:
        large = [worker for worker in workers if WORKLOADS[loads[worker][0]].framework != "spin"]
        yield [worker for worker in workers if worker not in large] + large[:MOST_LOADING]
        for first in range(MOST_LOADING, len(large), MOST_LOADING):
            yield large[first : first + MOST_LOADING]

    def _gather(self, workers: list[Worker]) -> list[dict[str, Any]]:
        deadline = time.monotonic() + START_SECONDS
        replies = []
        for worker in filter(self._is_working, workers):
            with self.guard():
                replies.append(worker.receive(max(1.0, deadline - time.monotonic())))
        return replies

    def _recruit(self, method: str, workload: str) -> Worker:
        self._require(method)
        framework, role = WORKLOADS[workload].framework, WORKLOADS[workload].role
        table = self._folder / f"table-{len(self._teams)}"
        team = self._teams.setdefault((method, framework), Team(self._methods[method], table))
        if role not in team.workers:
            team.workers[role] = self._spawn(team, workload)
        return team.workers[role]

    def _spawn(self, team: Team, workload: str, named: bool = True) -> Worker:
        method, role = team.method, WORKLOADS[workload].role
        environment = {
            **self._environment,
            "DEFT_DIR": str(team.table),
            "DEFT_NAME": role if named else "",
            "DEFT_PROFILE_DIR": f"{team.table}-profiles",
            **method.environment(role, self._build_dir),
            **(self._start_mps().variables if method.name == MPS else {}),
        }
        command = method.prefix(role) + worker_command(WORKLOADS[workload].framework, method.side_stream)
        log = Path(f"{team.table}-{len(team.members)}.log")
        try:
            worker = Worker(f"the {role} worker of {method.name}", command, environment, log)
        except OSError as error:
            self._retire(method.name, f"cannot start its {role} worker: {error}")
            raise MethodError from error
        team.members.append(worker)
        return worker

    def _start_mps(self) -> MpsDaemon:
        try:
            self._mps = self._mps or MpsDaemon(self._folder / "mps", self._environment)
        except MPS_ERRORS as error:
            self.skipped[MPS] = f"MPS is not available: {error}"
            say(f"skipping {MPS}: {self.skipped[MPS]}")
            raise MethodError from error
        return self._mps

    def _check_mps(self) -> None:
        if self._mps and MPS not in self.failures:
            with contextlib.suppress(*MPS_ERRORS):
                if self._mps.has_server():
                    return
            self._retire(MPS, "its workers did not connect to an MPS server")

    def _team_of(self, worker: Worker) -> Team:
        return next(team for team in self._teams.values() if worker in team.members)

    def _is_working(self, worker: Worker) -> bool:
        return self._team_of(worker).method.name not in self.failures

    def _require(self, method: str) -> None:
        if method in self.failures or method in self.skipped:
            raise MethodError

    def worker(self, method: str, workload: str) -> Worker:
        """The worker that runs this workload under this method, warmed up."""
        self._require(method)
        self._require(_under(method, workload))
        role = WORKLOADS[workload].role
        worker = self._teams[method, WORKLOADS[workload].framework].workers[role]
        steps = 0 if (worker, workload) in self._warm else WARM_UP_STEPS
        if role == "background":
            if self._caching.pop(worker, None) != workload:
                steps = max(steps, 1)
                worker.call("trim")
            if len(self._caching) == MOST_CACHING:
                oldest = next(iter(self._caching))
                del self._caching[oldest]
                with self.guard():
                    if self._is_working(oldest):
                        oldest.call("trim")
            self._caching[worker] = workload
        if steps:
            worker.call("steps", workload=workload, count=steps)
        self._warm.add((worker, workload))
        return worker

    def spare_workers(self, method: str, workload: str, count: int, named: bool = True) -> list[Worker]:
        """Further workers in the method's table, for the caller to use up."""
        self._require(method)
        workers = [
            self._spawn(self._teams[method, WORKLOADS[workload].framework], workload, named)
            for _ in range(count)
        ]
        for worker in workers:
            worker.receive(START_SECONDS)
            worker.send("load", workloads=[workload])
        for worker in workers:
            worker.receive(START_SECONDS)
        return workers

    def status(self, method: str, workload: str) -> list[dict[str, Any]]:
        """What `deft status` says of the method's processes; empty if they do not run under Deft."""
        table = self._teams[method, WORKLOADS[workload].framework].table
        if not table.exists():
            return []
        try:
            return deft_status(self._build_dir, table)
        except (OSError, subprocess.SubprocessError, ValueError) as error:
            say(f"deft status failed: {error}")
            return []

    def tune(self, method: str, workload: str, flags: list[str]) -> None:
        """Gives these flags of `deft set` to the worker that runs the workload."""
        self._require(method)
        table = self._teams[method, WORKLOADS[workload].framework].table
        try:
            deft_set(self._build_dir, table, [WORKLOADS[workload].role, *flags])
        except (OSError, subprocess.SubprocessError) as error:
            self._retire(method, f"deft set failed: {getattr(error, 'stderr', None) or error}")
            raise MethodError from error

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Abandons the block if a method fails in it or has failed before, so that the others go on."""
        try:
            yield
        except MethodError:
            pass
        except WorkloadError as error:
            name = _under(self._team_of(error.worker).method.name, error.workload)
            self.failures[name] = str(error)
            say(f"FAILED, going on without {name}: {error}")
        except WorkerError as error:
            self._retire(self._team_of(error.worker).method.name, str(error))

    def _retire(self, method: str, reason: str) -> None:
        self.failures[method] = reason
        say(f"FAILED, going on without {method}: {reason}")
        self._dismiss([team for team in self._teams.values() if team.method.name == method], EXIT_SECONDS / 3)

    @staticmethod
    def _dismiss(teams: list[Team], patience: float) -> bool:
        """Whether all their workers are gone."""
        members = [(team.method.name, worker) for team in teams for worker in team.members]
        for _, worker in members:
            worker.dismiss()
        deadline = time.monotonic() + patience
        for method, worker in members:
            # Killing a client of MPS can leave the GPU unusable.
            if not worker.wait(deadline) and method != MPS:
                say(f"{worker.label} did not exit; killing it")
                worker.signal(signal.SIGKILL)
        deadline = time.monotonic() + patience
        return sum(not worker.wait(deadline) for _, worker in members) == 0

    def warnings(self) -> list[str]:
        """What Deft printed inside the workers, such as a fall-back to sync points."""
        workers = [worker for team in self._teams.values() for worker in team.members]
        lines = [(worker, line) for worker in workers for line in worker.log_lines()]
        return [f"{worker.label}: {line}" for worker, line in lines if line.lstrip("[").startswith("deft")]

    def close(self) -> None:
        teams = list(self._teams.values())
        self._dismiss(teams, EXIT_SECONDS)
        if self._mps:
            with contextlib.suppress(*MPS_ERRORS):
                if self._dismiss([team for team in teams if team.method.name == MPS], 0):
                    self._mps.stop()
                    self._mps = None
        if self._mps:
            say(f"MPS is still running; once its clients have exited, run: {self._mps.stop_command()}")
        else:
            shutil.rmtree(self._folder, ignore_errors=True)
