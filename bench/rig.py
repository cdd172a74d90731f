"""Owns the workers: starts them together, keeps them warm, and retires a method that fails."""

import contextlib
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .console import say
from .environment import plain_environment, prepend_path
from .machine import deft_set, deft_status, deft_usage
from .methods import MPS, Method
from .mps import MPS_ERRORS, MpsDaemon
from .process import NATIVE_CLIENT, NativeWorker, Worker, WorkerError, WorkloadError, worker_command
from .workloads import NATIVE, WORKLOADS, Role

START_SECONDS = 120.0
EXIT_SECONDS = 15.0
# A peer is foreign code, which may well hang: it is given up on sooner.
PEER_START_SECONDS = 40.0
PEER_REPLY_SECONDS = 6.0
PEER_EXIT_SECONDS = 2.0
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
        self._bulky: set[tuple[Worker, str]] = set()  # Those that are loaded.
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
            if WORKLOADS[name].framework != NATIVE:
                with self.guard():
                    loads.setdefault(self._recruit(method, name), []).append(name)
        if loads:
            say(f"starting {len(loads)} workers")
        self._gather(list(loads))
        # Slow imports are made side by side, also for workloads that are loaded later.
        for worker in filter(self._is_working, loads):
            with self.guard():
                worker.send("prepare", workloads=loads[worker])
        self._gather(list(loads))
        # Backgrounds load first: once an urgent process is registered they learn their kernels' durations,
        # which they should not do while a dozen processes fight over the GPU.
        for role in ("background", "urgent"):
            workers = [worker for worker, names in loads.items() if WORKLOADS[names[0]].role == role]
            for batch in self._batches(workers, loads):
                for worker in filter(self._is_working, batch):
                    with self.guard():
                        worker.send(
                            "load", workloads=[name for name in loads[worker] if not WORKLOADS[name].bulky]
                        )
                for reply in self._gather(batch):
                    self.description.update(reply)
        self.check_mps()

    @staticmethod
    def _batches(workers: list[Worker], loads: Mapping[Worker, list[str]]) -> Iterator[list[Worker]]:
        large = [worker for worker in workers if WORKLOADS[loads[worker][0]].framework != "spin"]
        yield [worker for worker in workers if worker not in large] + large[:MOST_LOADING]
        for first in range(MOST_LOADING, len(large), MOST_LOADING):
            yield large[first : first + MOST_LOADING]

    def _gather(self, workers: list[Worker]) -> list[dict[str, Any]]:
        start = time.monotonic()
        replies = []
        for peers in (False, True):
            # Peers get longer where even the others are slow.
            seconds = max(PEER_START_SECONDS, 1.5 * (time.monotonic() - start)) if peers else START_SECONDS
            for worker in filter(self._is_working, workers):
                if self._team_of(worker).method.is_peer == peers:
                    with self.guard():
                        replies.append(worker.receive(max(1.0, start + seconds - time.monotonic())))
        return replies

    def _team(self, method: str, workload: str) -> Team:
        self._require(method)
        table = self._folder / f"table-{len(self._teams)}"
        return self._teams.setdefault(
            (method, WORKLOADS[workload].framework), Team(self._methods[method], table)
        )

    def _recruit(self, method: str, workload: str) -> Worker:
        team, role = self._team(method, workload), WORKLOADS[workload].role
        if role not in team.workers:
            team.workers[role] = self._spawn(team, workload)
        return team.workers[role]

    def _spawn(
        self, team: Team, workload: str, named: bool = True, variables: Mapping[str, str] | None = None
    ) -> Worker:
        method, role, framework = team.method, WORKLOADS[workload].role, WORKLOADS[workload].framework
        environment = {
            **self._environment,
            "DEFT_DIR": str(team.table),
            "DEFT_NAME": role if named else "",
            "DEFT_PROFILE_DIR": f"{team.table}-profiles",
            **method.environment(role, self._build_dir),
            **(self._start_mps().variables if method.name == MPS else {}),
            **(variables or {}),
        }
        kind, program = Worker, worker_command(framework, method.side_stream)
        if framework == NATIVE:
            kind, program = NativeWorker, [str(self._build_dir / NATIVE_CLIENT)]
        log = Path(f"{team.table}-{len(team.members)}.log")
        try:
            worker = kind(
                f"the {role} worker of {method.name}", method.prefix(role) + program, environment, log
            )
        except OSError as error:
            self._retire(method.name, f"cannot start its {role} worker: {error}")
            raise MethodError from error
        if method.is_peer:
            worker.patience = PEER_REPLY_SECONDS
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

    def check_mps(self) -> None:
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
        if WORKLOADS[workload].bulky and (worker, workload) not in self._bulky:
            worker.send("load", workloads=[workload])
            worker.receive(PEER_START_SECONDS if self._methods[method].is_peer else START_SECONDS)
            self._bulky.add((worker, workload))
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

    def unload(self, keep: Collection[str]) -> None:
        """Frees the memory of all bulky workloads but these."""
        for worker, workload in [loaded for loaded in self._bulky if loaded[1] not in keep]:
            self._bulky.remove((worker, workload))
            self._warm.discard((worker, workload))
            if not worker.dismissed:
                with self.guard():
                    worker.call("unload", name=workload)

    def spawn(
        self,
        method: str,
        workload: str,
        count: int,
        named: bool = True,
        variables: Mapping[str, str] | None = None,
    ) -> list[Worker]:
        """Further processes in the method's table, just started, for the caller to use up."""
        return [self._spawn(self._team(method, workload), workload, named, variables) for _ in range(count)]

    def method(self, name: str) -> Method:
        return self._methods[name]

    @staticmethod
    def load(workers: list[Worker], workload: str) -> list[Worker]:
        """Gets spawned workers ready."""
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

    def recorded_seconds(self, method: str, workload: str) -> float:
        """The GPU time that `deft usage` gives the worker that runs the workload."""
        table = self._teams[method, WORKLOADS[workload].framework].table
        try:
            return deft_usage(self._build_dir, table).get(WORKLOADS[workload].role, 0.0)
        except (OSError, subprocess.SubprocessError, ValueError) as error:
            self._retire(method, f"deft usage failed: {getattr(error, 'stderr', None) or error}")
            raise MethodError from error

    def tune(self, method: str, workload: str, flags: list[str], target: list[str] | None = None) -> None:
        """Gives these flags of `deft set` to the worker that runs the workload, or to another target."""
        self._require(method)
        table = self._teams[method, WORKLOADS[workload].framework].table
        try:
            deft_set(self._build_dir, table, [*(target or [WORKLOADS[workload].role]), *flags])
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
        members = [(team.method, worker) for team in teams for worker in team.members]
        for _, worker in members:
            worker.dismiss()
        deadline = time.monotonic() + patience
        for method, worker in sorted(members, key=lambda member: member[0].is_peer):
            if method.is_peer:
                deadline = min(deadline, time.monotonic() + PEER_EXIT_SECONDS)
            # Killing a client of MPS can leave the GPU unusable.
            if not worker.wait(deadline) and method.name != MPS:
                say(f"{worker.label} did not exit; killing it")
                worker.signal(signal.SIGKILL)
        deadline = time.monotonic() + patience
        return sum(not worker.wait(deadline) for _, worker in members) == 0

    def dismiss_all(self) -> None:
        """Empties the GPU. Only spawned workers can be used afterwards."""
        self._dismiss(list(self._teams.values()), EXIT_SECONDS)

    def warnings(self) -> list[str]:
        """What Deft printed inside the workers, such as a fall-back to sync points."""
        workers = [worker for team in self._teams.values() for worker in team.members]
        lines = [(worker, line) for worker in workers for line in worker.log_lines()]
        found = [f"{worker.label}: {line}" for worker, line in lines if line.lstrip("[").startswith("deft")]
        return list(dict.fromkeys(found))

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
