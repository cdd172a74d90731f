"""What the tests observe. Each scenario has its own rig, so that all can run at once."""

import contextlib
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compat.nvcc import compile_program
from harness import DEFT, Rig
from serving import serving

from bench.environment import plain_environment

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
START_SECONDS = 120
COMMAND_SECONDS = 40

MODELS = ("resnet152", "bert")
WAYS = ("eager", "side stream", "graph")
ROLES = {
    "plain": {"deft": False},
    "urgent": {"priority": "high"},
    "gate": {"priority": "low", "mode": "gate"},
    "sync": {"priority": "low", "mode": "sync"},
}


def framework_rig():
    """Its programs can import the benchmark's models, and use few CPU threads, since many run at once."""
    rig = Rig(gpu=True)
    rig.env |= plain_environment()
    return rig


def _urgent_requests(rig):
    return serving(rig.start(priority="high"), [250] * 4, period_us=9000, random=True)


def pytorch(role, observations):
    """Records each command's reply, with the status before and after it, as soon as it has it."""
    with framework_rig() as rig:
        worker = rig.start_program([sys.executable, HERE / "torch_worker.py"], **ROLES[role])

        def observe(command, **arguments):
            before = worker.status()
            worker.send(command, **arguments)
            reply = worker.receive(command, COMMAND_SECONDS)
            observations[(command, *arguments.values())] = {
                **reply,
                "before": before,
                "after": worker.status(),
            }

        worker.receive("its start", START_SECONDS)
        with _urgent_requests(rig) if "mode" in ROLES[role] else contextlib.nullcontext():
            worker.send("load")
            worker.receive("load", START_SECONDS)
            for model in MODELS:
                for way in WAYS:
                    observe("outputs", model=model, way=way)
            if role != "plain":
                for model in MODELS:
                    observe("profile", model=model)
        for process in rig.clients:
            process.finish()


def graph_updates():
    """The updates that did not take effect without Deft and with it, and the program's status."""
    with tempfile.TemporaryDirectory() as folder, Rig(gpu=True) as rig:
        program = [compile_program(HERE / "graphs.cu", [], f"{folder}/graphs")]
        with _urgent_requests(rig):
            plain = rig.start_program(program, deft=False)
            gated = rig.start_program(program, sync_every=1, **ROLES["gate"])
            wrong = [each.receive("its start", COMMAND_SECONDS)["wrong"] for each in (plain, gated)]
            status = gated.status()
        for process in rig.clients:
            process.finish()
        return wrong, status


def examples():
    """The finished processes of both examples, which ran side by side under `deft run`."""
    with framework_rig() as rig, ThreadPoolExecutor() as pool:

        def run(priority, name, *arguments):
            example = [sys.executable, EXAMPLES / name, "--rounds", "1", *arguments]
            command = [DEFT, "run", "--priority", priority, "--", *example]
            return rig.run(command, deft=False, check=False, timeout=START_SECONDS)

        urgent = pool.submit(run, "high", "urgent.py")
        background = pool.submit(run, "low", "background.py", "--batch", "32")
        return urgent.result(), background.result()
