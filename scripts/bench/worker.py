"""A long-lived process that runs workloads on command, and blocks on its pipe in between.

Each line of input is a JSON object: the name of a method of Commands, and its arguments. Times are those of
CLOCK_MONOTONIC, which all processes share. The end of the input ends the process cleanly, also in `repeat`.
"""

import gc
import importlib
import json
import os
import select
import sys
import time
from pathlib import Path
from typing import Any

from .workloads import WORKLOADS, Runtime, Step

# Libraries and peers' launchers print to standard output too.
REPLY_MARK = "@reply "

Reply = dict[str, Any]


def send(reply: Reply) -> None:
    print(f"\n{REPLY_MARK}{json.dumps(reply)}", flush=True)


class Commands:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._steps: dict[str, Step] = {}

    def load(self, workloads: list[str]) -> Reply:
        for name in workloads:
            self._steps[name] = self._runtime.build(WORKLOADS[name])
            self._steps[name]()
            self._runtime.trim()
        # A full collection over a framework's objects would show as a latency spike.
        gc.freeze()
        return dict(self._runtime.describe())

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

    def repeat(self, workload: str, lead_seconds: float) -> Reply:
        """Replies once after a lead-in, then goes on until more input comes and replies again."""
        lead = self.steps(workload, seconds=lead_seconds)
        send(lead)
        boundaries = lead["boundaries"][-1:]
        cpu = time.process_time()
        while not select.select([sys.stdin], [], [], 0)[0]:
            self._steps[workload]()
            boundaries.append(time.monotonic())
        sys.stdin.readline()
        cores = (time.process_time() - cpu) / (time.monotonic() - boundaries[0])
        return {"boundaries": boundaries, "cores": cores}

    def serve(self, workload: str, gaps: list[float], periodic: bool, seconds: float, limit: float) -> Reply:
        """Serves a request after each gap, and goes round them again until `seconds` have passed.

        A gap starts when the last request ended or, if periodic, when it was due. A periodic request's
        latency includes its wait for the one before.
        """
        step = self._steps[workload]
        latencies: list[float] = []
        busy = 0.0
        cpu = time.process_time()
        start = due = end = time.monotonic()
        while (len(latencies) < len(gaps) or end - start < seconds) and end - start < limit:
            due = (due if periodic else end) + gaps[len(latencies) % len(gaps)]
            queued = max(0.0, end - due)
            if (pause := due - time.monotonic()) > 0:
                time.sleep(pause)
            begin = time.monotonic()
            step()
            end = time.monotonic()
            busy += end - begin
            latencies.append(queued + end - begin)
        cores = (time.process_time() - cpu) / (end - start)
        return {"latencies": latencies, "start": start, "end": end, "busy": busy, "cores": cores}

    def clock(self) -> Reply:
        return {"cpu": time.process_time(), "wall": time.monotonic()}

    def memory(self) -> Reply:
        # The total in /proc/self/status is an estimate on some kernels, off by megabytes.
        lines = Path("/proc/self/smaps").read_bytes().splitlines()
        return {"resident_kib": sum(int(line.split()[1]) for line in lines if line.startswith(b"Rss:"))}


def obey(commands: object) -> None:
    send({"pid": os.getpid()})
    while line := sys.stdin.readline():
        request = json.loads(line)
        send(getattr(commands, request.pop("command"))(**request))


if __name__ == "__main__":
    framework, stream = sys.argv[1:]
    obey(Commands(importlib.import_module(f"bench.workloads.{framework}").Runtime(stream == "side")))
