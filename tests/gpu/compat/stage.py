"""One group's table and processes.

A rival of middle priority serves short requests throughout. So the urgent role has a less urgent process
beside it, and the background role an active, more urgent one.
"""

import contextlib
import itertools
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

from bench.environment import plain_environment, prepend_path
from bench.machine import deft_status
from bench.mps import MPS_ERRORS, MpsDaemon
from bench.process import Worker, WorkerError

from .verdicts import BACKGROUND, PLAIN, URGENT, warnings_in

PRIORITIES = {URGENT: "high", BACKGROUND: "low"}
PEER_PRIORITIES = {URGENT: "low", BACKGROUND: "high"}
RIVAL = "compat-rival"
# Light, since the rivals of all groups share one GPU.
RIVAL_REQUESTS = {"kernels": [100, 100], "period_us": 10_000}
EXIT_SECONDS = 20
CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR")


class StageError(Exception):
    pass


def caller_options():
    """The caller's DEFT_* variables that the cases run with. A quieter log would hide warnings."""
    options = {name: value for name, value in os.environ.items() if name.startswith("DEFT_")}
    quiet = options.get("DEFT_LOG", "").lower() not in ("info", "debug")
    withheld = {"DEFT_PRIORITY", "DEFT_DIR", *["DEFT_LOG"] * quiet}
    return {name: value for name, value in options.items() if name not in withheld}


class Stage:
    def __init__(self, group, build_dir, scratch):
        self._group = group
        self._build_dir = build_dir
        self._scratch = scratch / group.name
        self._workers = []
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._interrupted = False
        self._mps = self._table = self._rival = None
        self._variables = plain_environment() | group.variables
        prepend_path(self._variables, "PYTHONPATH", Path(__file__).resolve().parents[1])

    @contextlib.contextmanager
    def opened(self):
        self._scratch.mkdir()
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="deft-compat-", dir="/dev/shm"))
            self._table = Path(folder)
            if self._group.under_mps:
                self._mps = MpsDaemon(self._scratch / "mps", self._variables)
                stack.callback(self._stop_mps)
                self._variables |= self._mps.variables
            stack.callback(self._end_all)
            self._start_rival()
            yield
            if not self._interrupted:
                self._stop_rival()

    @property
    def expected_mode(self):
        asked = caller_options().get("DEFT_MODE", "").strip().lower()
        return asked if asked in ("gate", "sync") else "sync" if self._group.under_mps else "gate"

    def start(self, role, command):
        # Caches start empty, so that each role compiles its own kernels.
        variables = {name: str(self._scratch / role / name.lower()) for name in CACHES}
        if role != PLAIN:
            variables |= self._deft(PRIORITIES[role]) | caller_options()
            variables["COMPAT_PEER_PRIORITY"] = PEER_PRIORITIES[role]
        return self._start(role, command, variables)

    def wait_for_rival(self, timeout):
        """Apart from opened(), so that the rival starts while the frameworks load."""
        deadline = time.monotonic() + timeout
        while not (self.status("name", RIVAL) or {}).get("launches"):
            if self._rival.exit_status is not None or time.monotonic() > deadline or self._interrupted:
                raise StageError("the rival serves no requests under Deft")
            time.sleep(0.1)
        with self._lock:
            if self._mps and not self._mps.has_server():
                raise StageError("MPS started no server")

    def status(self, field, value):
        """The row of `deft status` that has this value, or None."""
        return next((row for row in deft_status(self._build_dir, self._table) if row[field] == value), None)

    def end(self, worker, patience=EXIT_SECONDS):
        """Whether it left of its own accord. Killing a client of MPS can take the server down with it."""
        worker.dismiss()
        if worker.wait(time.monotonic() + (EXIT_SECONDS if self._mps else patience)):
            return True
        if not self._mps:
            for number in (signal.SIGUSR1, signal.SIGKILL):  # A Python worker logs its stacks at the first.
                worker.signal(number)
                worker.wait(time.monotonic() + 1)
        return False

    def interrupt(self):
        """Makes whoever waits for a reply stop waiting."""
        with self._lock:
            self._interrupted = True
        for worker in self._workers:
            if not self._group.under_mps:
                worker.signal(signal.SIGKILL)

    def _deft(self, priority):
        return {
            "LD_PRELOAD": str(self._build_dir / "libdeft.so"),
            "DEFT_DIR": str(self._table),
            "DEFT_PROFILE_DIR": str(self._scratch / "profiles"),
            "DEFT_PRIORITY": priority,
        }

    def _start(self, label, command, variables):
        with self._lock:
            if self._interrupted:
                raise StageError("interrupted")
            log = self._scratch / f"{label}-{next(self._numbers)}.log"
            self._workers.append(Worker(label, command, self._variables | variables, log))
            return self._workers[-1]

    def _start_rival(self):
        client = str(self._build_dir / "tests/bin/cuda_client")
        self._rival = self._start(RIVAL, [client], self._deft("normal") | {"DEFT_NAME": RIVAL})
        self._rival.send("open")
        self._rival.send("serve", thread="server", wait=False, **RIVAL_REQUESTS)

    def _stop_rival(self):
        rival = self._rival
        with contextlib.suppress(WorkerError):
            rival.send("stop")
            rival.send("join", thread="server")
        if not self.end(rival) or rival.exit_status != 0:
            raise WorkerError(rival, f"did not exit cleanly (status {rival.exit_status})")
        if warnings_in(rival.log_lines()):
            raise WorkerError(rival, "had a warning from Deft")

    def _end_all(self):
        if self._rival and not self._rival.dismissed:
            with contextlib.suppress(WorkerError):
                self._stop_rival()
        for worker in self._workers:
            if not worker.dismissed:
                self.end(worker)

    def _stop_mps(self):
        try:
            self._mps.stop()
        except MPS_ERRORS as error:
            raise StageError(f"MPS did not stop ({error}); it ends when its clients have") from None
