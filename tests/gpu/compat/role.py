"""Takes one role through a group's cases, in one process for as long as that lives."""

import time
from collections import Counter

from bench.process import WorkerError, WorkerTimeoutError

from .stage import StageError
from .verdicts import BACKGROUND, PLAIN, Run

COUNTERS = ("launches", "graph_launches", "gated_graph_launches", "points", "held_seconds")
# A section of short bursts may miss all of the rival's requests.
MOST_SECTIONS = 8
# For the step that imports a framework and compiles kernels.
PREPARE_TIMEOUT_FACTOR = 3


class CaseError(Exception):
    """The case failed, but the process can go on."""


class Role:
    def __init__(self, role, stage, command, timeout, compiles):
        self._role = role
        self._stage = stage
        self._command = command
        self._timeout = timeout
        self._timeouts = {"prepare": timeout * PREPARE_TIMEOUT_FACTOR} if compiles else {}
        self._worker = self._pid = self._step = None
        self._lines_read = 0
        self.versions = {}

    def run(self, case, is_last):
        run = Run(expected_mode=None if self._role == PLAIN else self._stage.expected_mode)
        start, hung = time.monotonic(), False
        try:
            try:
                self._observe(case, run)
            except CaseError as error:
                run.error = str(error)
            self._ask("finish")
        except (CaseError, StageError) as error:
            run.error = run.error or str(error)
        except WorkerError as error:
            hung = isinstance(error, WorkerTimeoutError)
            problem = "hung" if hung else f"died with status {self._worker.exit_status}"
            run.error = run.error or f"{problem} in {self._step}"
        # After a failure the context may be broken, which would fail the next case too.
        if self._worker and (run.error or is_last):
            self._end(run, patience=0 if hung else self._timeout)
        elif self._worker:
            run.stderr = self._new_lines()
        run.finished, run.seconds = True, round(time.monotonic() - start, 2)
        return run

    def _observe(self, case, run):
        if self._worker is None:
            self._step, self._lines_read = "start-up", 0
            self._worker = self._stage.start(self._role, self._command)
            self._pid = self._worker.receive(self._timeout)["pid"]
        prepared = self._ask("prepare", body=case.body, counter=case.counter, needs=case.needs)
        self.versions |= prepared.get("versions", {})
        run.digests = prepared["digests"]
        self._stage.wait_for_rival(self._timeout)
        for _ in range(MOST_SECTIONS):
            self._measure(run)
            if self._role != BACKGROUND or run.seen["held_seconds"] > 0:
                break

    def _measure(self, run):
        before = self._status()
        reply = self._ask("measure")
        run.status = self._status()
        run.digests = sorted({*run.digests, *reply["digests"]})
        run.kernel_names = dict(Counter(run.kernel_names) + Counter(reply.get("kernel_names", {})))
        for counter, count in (("launches", reply["kernels"]), ("graph_launches", reply["graphs"])):
            run.counted[counter] = run.counted.get(counter, 0) + count
        if self._role != PLAIN:
            for counter in COUNTERS:
                run.seen[counter] = run.seen.get(counter, 0) + run.status[counter] - before[counter]

    def _ask(self, command, **arguments):
        self._step = command
        self._worker.send(command, **arguments)
        reply = self._worker.receive(self._timeouts.get(command, self._timeout))
        if "error" in reply:
            raise CaseError(reply["error"])
        return reply

    def _status(self):
        if self._role == PLAIN:
            return {}
        if row := self._stage.status("namespace_pid", self._pid):
            return row
        raise CaseError("is not in Deft's table")

    def _new_lines(self):
        lines = self._worker.log_lines()[self._lines_read :]
        self._lines_read += len(lines)
        return lines

    def _end(self, run, patience):
        if not self._stage.end(self._worker, patience):
            run.error = run.error or "hung at exit"
        elif self._worker.exit_status != 0:
            run.error = run.error or f"exited with status {self._worker.exit_status}"
        run.stderr = self._new_lines()
        self._worker = None
