"""A long-lived process that runs workloads on command, and blocks on its pipe in between.

Each line of input is a JSON object: the name of a method of Commands, and its arguments. Times are those of
CLOCK_MONOTONIC, which all processes share. The end of the input ends the process cleanly, also in `repeat`.
If a workload raises an exception, the reply says so and the other workloads can still be run.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .workloads import WORKLOADS, Runtime, Step

# Libraries and peers' launchers print to standard output too.
REPLY_MARK = "@reply "

Reply = dict[str, Any]


def send(reply: Reply) -> None:
    print(f"\n{REPLY_MARK}{json.dumps(reply)}", flush=True)


def _failure(workload: str, error: Exception) -> Reply:
    traceback.print_exception(error)
    return {"failed_workload": workload, "error": repr(error)}


class Commands:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._steps: dict[str, Step] = {}
        self._unbuilt: dict[str, Reply] = {}

    def obey(self, command: str, **arguments: Any) -> Reply:
        workload = arguments.get("workload")
        if workload in self._unbuilt:
            return self._unbuilt[workload]
        try:
            return dict(getattr(self, command)(**arguments))
        except Exception as error:
            if workload is None:
                raise
            return _failure(workload, error)

    def prepare(self, workloads: list[str]) -> Reply:
        for module in (module for name in workloads for module in WORKLOADS[name].imports):
            # Building the workload fails in the same way, and is reported.
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        return {}

    def load(self, workloads: list[str]) -> Reply:
        for name in workloads:
            try:
                self._steps[name] = self._runtime.build(WORKLOADS[name])
                self._steps[name]()
            except Exception as error:
                self._unbuilt[name] = _failure(name, error)
            self._runtime.trim()
        # A full collection over a framework's objects would show as a latency spike.
        gc.freeze()
        return dict(self._runtime.describe())

    def unload(self, name: str) -> Reply:
        self._steps.pop(name, None)
        return self.trim()

    def pin(self, cores: list[int]) -> Reply:
        """Keeps the thread that runs workloads on these cores; other threads stay free."""
        os.sched_setaffinity(0, cores)
        return {}

    def trim(self) -> Reply:
        self._runtime.trim()
        return {}

    def steps(self, workload: str, count: int = 1, seconds: float = 0.0) -> Reply:
        """Runs whole steps back to back, at least `count` of them and for at least `seconds`."""
        boundaries = [time.monotonic()]
        while len(boundaries) <= count or boundaries[-1] - boundaries[0] < seconds:
            self._steps[workload]()
            boundaries.append(time.monotonic())
        return {"boundaries": boundaries}

    def profile(self, workload: str, count: int) -> Reply:
        return {"seconds": self._runtime.profile(WORKLOADS[workload], self._steps[workload], count)}

    def repeat(self, workload: str, lead_seconds: float) -> Reply:
        """Replies once after a lead-in, then goes on until more input comes and replies again."""
        lead = self.steps(workload, seconds=lead_seconds)
        send(lead)
        boundaries = lead["boundaries"][-1:]
        cpu = time.process_time()
        try:
            while not select.select([sys.stdin], [], [], 0)[0]:
                self._steps[workload]()
                boundaries.append(time.monotonic())
        finally:
            sys.stdin.readline()
        cores = (time.process_time() - cpu) / (time.monotonic() - boundaries[0])
        return {"boundaries": boundaries, "cores": cores}

    def serve(
        self,
        workload: str,
        gaps: list[float],
        open_loop: bool,
        seconds: float,
        limit: float,
        lead_in: int = 0,
        not_before: float = 0.0,
    ) -> Reply:
        """Serves a request after each gap, and goes round them again until `seconds` have passed.

        A gap starts when the last request ended or, in an open loop, when it was due. There a request's
        latency includes its wait for those before. Unrecorded requests come first: `lead_in` of them, and
        more until the time `not_before`.
        """
        step = self._steps[workload]
        due = end = time.monotonic()

        def request(number: int) -> tuple[float, float]:
            """The time spent in the queue, and running."""
            nonlocal due, end
            due = (due if open_loop else end) + gaps[number % len(gaps)]
            queued = max(0.0, end - due)
            if (pause := due - time.monotonic()) > 0:
                time.sleep(pause)
            begin = time.monotonic()
            step()
            end = time.monotonic()
            return queued, end - begin

        unrecorded = 0
        while unrecorded < lead_in or end < not_before:
            request(unrecorded)
            unrecorded += 1
        latencies: list[float] = []
        start, busy, cpu = end, 0.0, time.process_time()
        while (len(latencies) < len(gaps) or end - start < seconds) and end - start < limit:
            queued, running = request(len(latencies))
            busy += running
            latencies.append(queued + running)
        cores = (time.process_time() - cpu) / (end - start)
        return {"latencies": latencies, "start": start, "end": end, "busy": busy, "cores": cores}

    def clock(self) -> Reply:
        return {"cpu": time.process_time(), "wall": time.monotonic()}

    def memory(self) -> Reply:
        # The total in /proc/self/status is an estimate on some kernels, off by megabytes.
        lines = Path("/proc/self/smaps").read_bytes().splitlines()
        return {"resident_kib": sum(int(line.split()[1]) for line in lines if line.startswith(b"Rss:"))}


def obey(answer: Callable[..., Reply]) -> None:
    send({"pid": os.getpid()})
    while line := sys.stdin.readline():
        send(answer(**json.loads(line)))


if __name__ == "__main__":
    framework, stream = sys.argv[1:]
    obey(Commands(importlib.import_module(f"bench.workloads.{framework}").Runtime(stream == "side")).obey)
