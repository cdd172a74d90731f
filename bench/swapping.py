"""How fast DEFT_SWAP makes room, returns and parks, and what it costs meanwhile.

Run it as `scripts/bench.sh swapping`. It needs the GPU alone, since it fills it, and 20 GiB of host memory.
"""

import argparse
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import machine, text
from .console import say
from .memory import MIB, NATIVE, PYTORCH, Bench, dismiss, noting
from .process import Worker, WorkerError
from .rig import START_SECONDS
from .verdicts import Target, judge

GIB = 1024 * MIB
PARK_AFTER_SECONDS = 0.3
# A victim that is evicted again at once stays away for longer, which is not what the targets are about.
STAYS_IN_MOVES = 3
# Only a native trainer needs these: they are its step.
KERNELS = {"kernels": [500] * 4}


@dataclass(frozen=True)
class Setup:
    bench: Bench
    kind: str
    size: int  # The bytes that move.
    trials: int
    steps: int  # In each timing of a trainer.

    @property
    def case(self) -> str:
        return f"{self.kind}, {self.size / GIB:.3g} GiB"

    def start(self, kind: str = "", **options: str) -> Worker:
        variables = {f"DEFT_{name.upper()}": value for name, value in options.items()}
        (worker,) = self.bench.spawn(kind or self.kind, 1, self.bench.deft | variables, "bench.swap_worker")
        worker.patience = START_SECONDS
        return worker


def _timed(worker: Worker, command: str, **arguments: Any) -> tuple[float, dict[str, Any]]:
    start = time.monotonic()
    reply = worker.call(command, **arguments)
    return time.monotonic() - start, reply


def _at_most(goal: str, case: str, seconds: list[float], most: float) -> Target:
    form = f"{{:.2f}} s at most, median {statistics.median(seconds):.2f} s"
    return judge(goal, case, max(seconds), form, most)


def eviction(setup: Setup) -> Iterator[Target]:
    trainer, urgent = setup.start(priority="low", swap="1"), setup.start(NATIVE, priority="high")
    try:
        urgent.call("open")
        trainer.call("open")
        trainer.call("train", steps=3, **KERNELS)
        left_free = setup.size // 64 // (2 * MIB) * 2 * MIB + 2 * MIB
        trainer.call("take", bytes=trainer.call("memory_info")["free"] - left_free)
        trainer.call("serve", thread="trains", wait=False, **KERNELS)
        gets: list[float] = []
        returns: list[float] = []
        for _ in range(setup.trials):
            time.sleep(STAYS_IN_MOVES * (gets[-1] + returns[-1]) if gets else 0.1)
            seconds, block = _timed(urgent, "take", bytes=setup.size)
            gets.append(seconds)
            trainer.send("query", stream="side")  # The answer comes when its calls go on.
            time.sleep(0.2)
            released = time.monotonic()
            urgent.call("give_back", id=block["id"])
            trainer.receive()
            returns.append(time.monotonic() - released)
        trainer.call("stop")
        trainer.call("join", thread="trains")
    finally:
        dismiss([urgent, trainer])
    yield _at_most("Beside a trainer that fills the GPU, 16 GiB take at most 1.2 s", setup.case, gets, 1.2)
    yield _at_most("The trainer runs again within 0.7 s of their release", setup.case, returns, 0.7)


def _parks_and_wakes(setup: Setup, **options: str) -> float:
    """The median seconds of both together, without the idle time that comes first."""
    worker = setup.start(park_after=f"{PARK_AFTER_SECONDS}s", **options)
    try:
        worker.call("open")
        worker.call("take", bytes=setup.size)
        seconds = []
        for _ in range(setup.trials):
            worker.call("query")
            due = time.monotonic() + PARK_AFTER_SECONDS
            setup.bench.wait_until_parked(worker, 60)
            seconds.append(time.monotonic() - due + _timed(worker, "query")[0])
        return statistics.median(seconds)
    finally:
        dismiss([worker])


def parking(setup: Setup) -> Iterator[Target]:
    checkpoint, swap = _parks_and_wakes(setup), _parks_and_wakes(setup, swap="1")
    form = f"{{:.1f}} times: {swap:.2f} s against {checkpoint:.2f} s"
    goal = "Parking and waking is at least 4 times as fast as by a checkpoint"
    yield judge(goal, setup.case, checkpoint / swap, form, 1e9, 4)


def cost(setup: Setup) -> Iterator[Target]:
    """The two take turns, in changing order, so that the GPU's drift meets both alike."""
    plain, swappable = workers = [setup.start(), setup.start(swap="1")]
    try:
        for worker in workers:
            worker.call("open")
            worker.call("train", steps=setup.steps, **KERNELS)
        ratios = []
        for trial in range(2 * setup.trials):
            order = workers if trial % 2 else workers[::-1]
            seconds = {worker: _timed(worker, "train", steps=setup.steps, **KERNELS)[0] for worker in order}
            ratios.append(seconds[swappable] / seconds[plain] - 1)
    finally:
        dismiss(workers)
    form = f"{{:+.2%}} at the median, from {min(ratios):+.2%} to {max(ratios):+.2%}"
    goal = "DEFT_SWAP costs a trainer at most 1% while nothing is swapped"
    yield judge(goal, setup.kind, statistics.median(ratios), form, 0.01)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench.sh swapping", description=__doc__.partition("\n")[0])
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--trials", type=int, default=5, help="of each measurement (5)")
    parser.add_argument("--simulated", action="store_true", help="exercise the harness without a GPU")
    arguments = parser.parse_args()
    if arguments.trials < 1:
        parser.error("--trials must be at least 1")
    failures: list[str] = []
    targets: list[Target] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="deft-bench-", dir="/dev/shm") as folder:
        bench = Bench(arguments.build_dir.resolve(), Path(folder), arguments.simulated)
        if arguments.simulated:
            bench.environment |= {"SIMCUDA_MEMORY_MIB": "256", "SIMNVML_PROCESS_MIB": "2"}
            setup = Setup(bench, NATIVE, 16 * MIB, arguments.trials, steps=5)
        else:
            setup = Setup(bench, PYTORCH, 16 * GIB, arguments.trials, steps=40)
        for part in (eviction, cost, parking):
            with noting(failures):
                for target in part(setup):
                    say("; ".join(target))  # So that a run that is cut short loses nothing.
                    targets.append(target)
    table = text.table(["Target", "Case", "Measured", "Verdict"], targets)
    print(f"{'SIMULATED driver' if arguments.simulated else machine.gpu_name()}\n\n{table}")
    if failures:
        raise ValueError("; ".join(failures))


if __name__ == "__main__":
    try:
        main()
    except (ValueError, WorkerError) as error:
        say(f"error: {error}")
        sys.exit(1)
