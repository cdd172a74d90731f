"""What the tests observe. Each scenario has its own table and processes, so that all can run at once."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compat.nvcc import compile_program

from bench.arrivals import RANDOM
from bench.environment import plain_environment
from bench.machine import deft_status
from bench.process import Worker, WorkerError, worker_command

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD_DIR = Path(os.environ.get("TEST_BUILD_DIR", ROOT / "build")).resolve()
START_SECONDS = 120
COMMAND_SECONDS = 40

MODELS = ("resnet152", "bert")
WAYS = ("eager", "side stream", "graph")
ROLES = {
    "plain": {},
    "urgent": {"DEFT_PRIORITY": "high"},
    "gate": {"DEFT_PRIORITY": "low", "DEFT_MODE": "gate"},
    "sync": {"DEFT_PRIORITY": "low", "DEFT_MODE": "sync"},
}


class Table(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="deft-test-", dir="/dev/shm"))
        )

    def environment(self, name, options):
        """Without options, the process runs without Deft."""
        deft = {"LD_PRELOAD": str(BUILD_DIR / "libdeft.so"), "DEFT_DIR": str(self.folder), "DEFT_NAME": name}
        deft["DEFT_PROFILE_DIR"] = str(self.folder / "profiles")
        return {**plain_environment(), **(deft if options else {}), **options}

    def start(self, name, command, options):
        worker = Worker(name, command, self.environment(name, options), self.folder / f"{name}.log")
        self.callback(_stop, worker)
        return worker

    def status(self, name):
        (process,) = (each for each in deft_status(BUILD_DIR, self.folder) if each["name"] == name)
        return process


def _stop(worker):
    worker.dismiss()
    if not worker.wait(time.monotonic() + 20):
        worker.signal(signal.SIGKILL)
        raise WorkerError(worker, "did not exit")
    if worker.exit_status != 0:
        raise WorkerError(worker, f"exited with status {worker.exit_status}")


@contextlib.contextmanager
def _busy_urgent_process(table):
    worker = table.start("busy", worker_command("spin", side_stream=False), ROLES["urgent"])
    worker.receive(START_SECONDS)
    worker.call("load", workloads=["spin-request"])
    done = threading.Event()

    def serve():
        gaps = RANDOM.gaps(10, 0.0, seed=0)
        while not done.is_set():
            worker.call("serve", workload="spin-request", gaps=gaps, periodic=False, seconds=0, limit=5)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve)
        try:
            yield
        finally:
            done.set()
        serving.result()


def pytorch(role, observations):
    """Records each command's reply, with the status before and after it, as soon as it has it."""
    with Table() as table:
        worker = table.start("torch", [sys.executable, str(HERE / "torch_worker.py")], ROLES[role])

        def observe(command, **arguments):
            before = table.status("torch") if ROLES[role] else None
            worker.send(command, **arguments)
            reply = worker.receive(COMMAND_SECONDS)
            after = table.status("torch") if ROLES[role] else None
            observations[(command, *arguments.values())] = {**reply, "before": before, "after": after}

        worker.receive(START_SECONDS)
        if "DEFT_MODE" in ROLES[role]:
            table.enter_context(_busy_urgent_process(table))
        worker.send("load")
        worker.receive(START_SECONDS)
        for model in MODELS:
            for way in WAYS:
                observe("outputs", model=model, way=way)
        if ROLES[role]:
            for model in MODELS:
                observe("profile", model=model)


def graph_updates():
    """The updates that did not take effect without Deft and with it, and the program's status."""
    with tempfile.TemporaryDirectory() as folder, Table() as table, _busy_urgent_process(table):
        program = compile_program(HERE / "graphs.cu", [], f"{folder}/graphs")
        roles = {"plain": {}, "gated": ROLES["gate"] | {"DEFT_SYNC_EVERY": "1"}}
        workers = [table.start(name, [program], options) for name, options in roles.items()]
        return [worker.receive(COMMAND_SECONDS)["wrong"] for worker in workers], table.status("gated")


def examples():
    """The finished processes of both examples, which ran side by side under `deft run`."""
    with Table() as table, ThreadPoolExecutor() as pool:

        def run(priority, name, *arguments):
            deft = [BUILD_DIR / "deft", "run", "--priority", priority, "--dir", table.folder, "--"]
            command = [*deft, sys.executable, ROOT / "examples" / name, "--rounds", "1", *arguments]
            return subprocess.run(
                command, env=plain_environment(), capture_output=True, text=True, timeout=START_SECONDS
            )

        urgent = pool.submit(run, "high", "urgent.py")
        background = pool.submit(run, "low", "background.py", "--batch", "32")
        return urgent.result(), background.result()
