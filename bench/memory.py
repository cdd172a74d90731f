"""Device memory for each process: plain, lean and under MPS; and what parking gives back and costs.

Run it as `scripts/bench.sh memory`. It needs the GPU alone, since it reads the whole device's use.
"""

import argparse
import contextlib
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import machine, text
from .console import say
from .environment import plain_environment, prepend_path
from .mps import MPS_ERRORS, MpsDaemon
from .process import NATIVE_CLIENT, NativeWorker, Worker, WorkerError
from .rig import EXIT_SECONDS, START_SECONDS
from .verdicts import Target, judge

MIB = 1 << 20
MOST_MPS_CLIENTS = 48
PARK_AFTER_SECONDS = 0.3
WAKES = 5
STEPS_TO_GATE = 8
NATIVE, PYTORCH = "native", "PyTorch"
PLAIN, LEAN, MPS = "plain", "DEFT_LEAN", "MPS"


def _ask(workers: list[Worker], command: str, **arguments: Any) -> list[dict[str, Any]]:
    for worker in workers:
        worker.send(command, **arguments)
    return [worker.receive(START_SECONDS) for worker in workers]


def dismiss(workers: list[Worker]) -> bool:
    """Whether all are gone. None is killed, since that can harm a GPU under MPS."""
    for worker in workers:
        worker.dismiss()
    deadline = time.monotonic() + EXIT_SECONDS + len(workers)
    return sum(not worker.wait(deadline) for worker in workers) == 0


class Bench:
    def __init__(self, build_dir: Path, folder: Path, simulated: bool) -> None:
        self._build_dir, self._folder = build_dir, folder
        self._workers: list[Worker] = []
        self.environment = {**plain_environment(), "DEFT_DIR": str(folder / "table")}
        self.deft = {"LD_PRELOAD": str(build_dir / "libdeft.so")}
        if simulated:
            prepend_path(self.environment, "LD_LIBRARY_PATH", build_dir / "sim")
            prepend_path(self.environment, "PATH", build_dir / "sim")
            self.environment["SIMCUDA_DIR"] = str(folder / "sim")

    def spawn(
        self, kind: str, count: int, variables: Mapping[str, str], module: str = "bench.memory_worker"
    ) -> list[Worker]:
        """They start CUDA only at their first command. `module` is the program of a PyTorch worker."""
        native = [str(self._build_dir / NATIVE_CLIENT)]
        command = native if kind == NATIVE else [sys.executable, "-m", module]
        for _ in range(count):
            log = self._folder / f"{len(self._workers)}.log"
            self._workers.append(
                NativeWorker(f"a {kind} worker", command, {**self.environment, **variables}, log)
            )
        return self._workers[-count:]

    def free_mib(self) -> float:
        """Once it has stopped changing."""
        readings = [machine.free_device_memory(self._build_dir, self.environment)]
        while len(readings) < 2 or (readings[-1] != readings[-2] and len(readings) < 50):
            time.sleep(0.1)
            readings.append(machine.free_device_memory(self._build_dir, self.environment))
        return readings[-1] / MIB

    @staticmethod
    def work(kind: str, workers: list[Worker]) -> list[dict[str, Any]]:
        return _ask(workers, "launch", sync_every=1) if kind == NATIVE else _ask(workers, "infer")

    def mib_each(self, kind: str, workers: list[Worker]) -> float:
        before = self.free_mib()
        try:
            _ask(workers, "open" if kind == NATIVE else "infer")
            self.work(kind, workers)
            return (before - self.free_mib()) / len(workers)
        finally:
            dismiss(workers)

    def parking(self, kind: str, worker: Worker, case: str, gated: bool) -> Iterator[Target]:
        before = self.free_mib()
        _ask([worker], "open" if kind == NATIVE else "infer")
        (first,) = self.work(kind, [worker])
        for _ in range(STEPS_TO_GATE):
            self.work(kind, [worker])
        held, seconds, changed = [], [], 0
        for _ in range(WAKES):
            if self.wait_until_parked(worker)["points"] == 0 and gated:
                raise WorkerError(worker, "has no gates")
            held.append(before - self.free_mib())
            start = time.monotonic()
            changed += self.work(kind, [worker])[0].get("digest") != first.get("digest")
            seconds.append(time.monotonic() - start)
        dismiss([worker])
        yield judge("A parked process holds 0 MiB", case, max(held), "{:.0f} MiB", 0)
        form = f"{{:.2f}} s at most, median {statistics.median(seconds):.2f} s"
        yield judge("Its next answer comes within 1.5 s", case, max(seconds), form, 1.5)
        if "digest" in first:
            yield judge("Its outputs are the same", case, changed, f"{{}} of {WAKES} differ", 0)

    def wait_until_parked(self, worker: Worker, seconds: float = 10) -> dict[str, Any]:
        """Gives its row of `deft status`."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for row in machine.deft_status(self._build_dir, self._folder / "table"):
                if row["state"] == "parked":
                    return row
            time.sleep(0.05)
        raise WorkerError(worker, "did not park")

    @contextlib.contextmanager
    def mps(self, wanted: bool) -> Iterator[MpsDaemon | None]:
        """On leaving, it dismisses every worker."""
        daemon = None
        try:
            try:
                daemon = MpsDaemon(self._folder / "mps", self.environment) if wanted else None
            except MPS_ERRORS as error:
                say(f"skipping MPS: {error}")
            yield daemon
        finally:
            if dismiss(self._workers) and daemon:
                daemon.stop()
            elif daemon:
                say(f"MPS is still running; once its clients have exited, run: {daemon.stop_command()}")


@contextlib.contextmanager
def noting(failures: list[str]) -> Iterator[None]:
    """One stage's failure does not lose the others' figures."""
    try:
        yield
    except WorkerError as error:
        failures.append(str(error))
        say(f"FAILED: {error}")


def measure(bench: Bench, counts: Mapping[str, int], with_mps: bool, failures: list[str]) -> str:
    targets: list[Target] = []
    mib: dict[tuple[str, str], float] = {}
    with bench.mps(with_mps) as daemon:
        methods = {
            PLAIN: {},
            LEAN: {**bench.deft, "DEFT_LEAN": "1"},
            **({MPS: daemon.variables} if daemon else {}),
        }
        # All start now, so that PyTorch's imports pass while the native workers are measured.
        groups = {
            (method, kind): bench.spawn(
                kind, min(count, MOST_MPS_CLIENTS) if method == MPS else count, variables
            )
            for method, variables in methods.items()
            for kind, count in counts.items()
        }
        largest = list(counts)[-1]
        alone, behind = bench.spawn(largest, 2, {**bench.deft, "DEFT_PARK_AFTER": f"{PARK_AFTER_SECONDS}s"})
        urgent = bench.spawn(NATIVE, 1, {**bench.deft, "DEFT_PRIORITY": "high"})

        def take(method: str) -> None:
            for kind in counts:
                with noting(failures):
                    mib[kind, method] = bench.mib_each(kind, groups[method, kind])
                    say(f"{kind}, {method}: {mib[kind, method]:.0f} MiB")

        take(PLAIN)
        take(LEAN)
        with noting(failures):
            targets += bench.parking(largest, alone, largest, gated=False)
            _ask(urgent, "open")
            targets += bench.parking(largest, behind, f"{largest}, gated", gated=True)
        dismiss([alone, behind, *urgent])
        if (
            daemon
        ):  # Last, since its server stays. The first kind's figure has a share of the server's memory.
            take(MPS)
            if not daemon.has_server():
                failures.append("the workers did not connect to an MPS server")
                mib = {key: each for key, each in mib.items() if key[1] != MPS}
    for kind in counts:
        saved = mib[kind, PLAIN] - mib[kind, LEAN] if {(kind, PLAIN), (kind, LEAN)} <= set(mib) else None
        targets.append(judge("Lean saves at least 250 MiB a process", kind, saved, "{:.0f} MiB", 1e9, 250))
    rows = [
        [kind, method, str(len(groups[method, kind])), f"{each:.0f}"] for (kind, method), each in mib.items()
    ]
    table = text.table(["Workers", "Method", "Processes", "MiB each"], sorted(rows, key=lambda row: row[0]))
    return f"{table}\n\n{text.table(['Target', 'Case', 'Measured', 'Verdict'], targets)}"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench.sh memory", description=__doc__.partition("\n")[0])
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--native", type=int, default=96, help="the number of native workers (96)")
    parser.add_argument("--pytorch", type=int, default=8, help="the number of PyTorch workers (8)")
    parser.add_argument("--simulated", action="store_true", help="exercise the harness without a GPU")
    arguments = parser.parse_args()
    asked = {NATIVE: arguments.native, PYTORCH: 0 if arguments.simulated else arguments.pytorch}
    if not (counts := {kind: count for kind, count in asked.items() if count > 0}):
        parser.error("--native or --pytorch must be at least 1")
    failures: list[str] = []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="deft-bench-", dir="/dev/shm") as folder:
        bench = Bench(arguments.build_dir.resolve(), Path(folder), arguments.simulated)
        report = measure(bench, counts, not arguments.simulated, failures)
    print(f"{'SIMULATED driver' if arguments.simulated else machine.gpu_name()}\n\n{report}")
    if failures:
        raise ValueError("; ".join(failures))


if __name__ == "__main__":
    try:
        main()
    except (ValueError, WorkerError, *MPS_ERRORS) as error:
        say(f"error: {error}")
        sys.exit(1)
