"""The harness's end of a worker's pipes."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .worker import REPLY_MARK, Reply

REPLY_SECONDS = 20.0
NATIVE_CLIENT = "tests/bin/cuda_client"  # In the build.
LOG_TAIL_LINES = 12


class WorkerError(Exception):
    def __init__(self, worker: "Worker", problem: str) -> None:
        tail = worker.log_lines()[-LOG_TAIL_LINES:]
        super().__init__("\n    ".join([f"{worker.label} {problem}", *tail]))
        self.worker = worker


class WorkerTimeoutError(WorkerError):
    """The worker is alive but silent."""


class WorkloadError(WorkerError):
    """A workload raised an exception; the worker can go on with others."""

    def __init__(self, worker: "Worker", workload: str, error: str) -> None:
        super().__init__(worker, f"could not run {workload}: {error}")
        self.workload = workload


def worker_command(framework: str, side_stream: bool) -> list[str]:
    return [sys.executable, "-m", "bench.worker", framework, "side" if side_stream else "default"]


class Worker:
    def __init__(self, label: str, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.label = label
        self.patience = REPLY_SECONDS  # For a reply, beyond the time that the command was given.
        self._log = log
        self._unread = b""
        with log.open("wb") as errors:
            # In a session of its own, Ctrl-C does not reach it: clients of MPS must exit cleanly.
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,
            )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, command: str, **arguments: Any) -> None:
        try:
            self._input.write(json.dumps({"command": command, **arguments}).encode() + b"\n")
        except BrokenPipeError:
            raise WorkerError(self, "has exited") from None

    def receive(self, timeout: float | None = None) -> Reply:
        timeout = timeout or self.patience
        deadline = time.monotonic() + timeout
        while True:
            line, newline, rest = self._unread.partition(b"\n")
            if newline:
                self._unread = rest
                if (reply := self._parse(line)) is not None:
                    return reply
            elif not select.select([self._output], [], [], max(0.0, deadline - time.monotonic()))[0]:
                raise WorkerTimeoutError(self, f"gave no reply in {timeout:.0f} s")
            elif data := self._output.read(1 << 16):
                self._unread += data
            else:
                self.wait(time.monotonic() + 1)
                raise WorkerError(self, f"has exited with status {self.exit_status}")

    def _parse(self, line: bytes) -> Reply | None:
        if not line.startswith(REPLY_MARK.encode()):
            return None
        reply = dict(json.loads(line[len(REPLY_MARK) :]))
        if "failed_workload" in reply:
            raise WorkloadError(self, reply["failed_workload"], reply["error"])
        return reply

    def call(self, command: str, **arguments: Any) -> Reply:
        self.send(command, **arguments)
        return self.receive()

    def signal(self, number: signal.Signals) -> None:
        """Signals the worker and whatever its command prefix started."""
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def dismiss(self) -> None:
        """Asks it to exit once its current step or series of requests is over."""
        self._input.close()

    @property
    def dismissed(self) -> bool:
        return self._input.closed

    def wait(self, deadline: float) -> bool:
        """Whether it exited by that time."""
        while self._process.poll() is None and time.monotonic() < deadline:
            # A long last reply would fill the pipe and block it.
            if select.select([self._output], [], [], 0)[0]:
                self._output.read(1 << 16)
            time.sleep(0.01)
        return self._process.poll() is not None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def log_lines(self) -> list[str]:
        return self._log.read_text(errors="replace").splitlines()


class NativeWorker(Worker):
    """A cuda_client, which has commands of its own: see tests/apps/README.md."""

    def _parse(self, line: bytes) -> Reply | None:
        if not line.startswith((b'{"', b"{}")):
            return None
        reply = dict(json.loads(line))
        if "error" in reply or "cuda_error" in reply:
            raise WorkerError(self, f"answered {reply}")
        return reply
