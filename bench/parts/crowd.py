"""One urgent process among dozens of busy ones. All are native, since so many interpreters would not fit."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..arrivals import RANDOM
from ..console import say
from ..methods import ALONE, MPS, TIME_SLICING
from ..mps import MOST_CLIENTS
from ..plan import Job, Selection, running_method
from ..process import Worker
from ..rig import START_SECONDS, Rig
from ..store import Data, Key
from ..worker import Reply
from ..workloads import WORKLOADS

BACKGROUND = "native-worker"
URGENT = "native-request"
SLICED_REQUESTS = 30
SETTLE_SECONDS = 0.5
CONTEXT_SECONDS = 0.3  # To make one and to end it; the driver does few at a time.
SLICE_SECONDS = 0.002
SLOWEST_REQUEST_SECONDS = 0.05


def key_of(size: int, method: str) -> Key:
    return Key("crowd", BACKGROUND, URGENT, f"{size} workers", method)


def size_of(key: Key) -> int:
    return int(key.variant.split()[0]) if key.variant else 0


def _ask(workers: list[Worker], command: str, timeout: float | None = None, **arguments: Any) -> list[Reply]:
    for worker in workers:
        worker.send(command, **arguments)
    return [worker.receive(timeout) for worker in workers]


class Processes:
    """A method's urgent process and its crowd, which grows."""

    def __init__(self, rig: Rig, method: str) -> None:
        self._rig, self._method = rig, method
        self._workers: list[Worker] = []
        (self._urgent,) = rig.spawn(method, URGENT, 1)
        _ask([self._urgent], "open", START_SECONDS)
        self._urgent.call("serve", requests=5, **self._step(URGENT))

    def _step(self, workload: str) -> Data:
        sizes = WORKLOADS[workload].arguments
        stream = "side" if self._rig.method(self._method).side_stream else "default"
        return {"kernels": [sizes["microseconds"]] * sizes["kernels"], "stream": stream}

    def grow(self, size: int) -> None:
        start = time.monotonic()
        added = self._rig.spawn(self._method, BACKGROUND, size - len(self._workers), named=False)
        _ask(added, "open", START_SECONDS, context="created", blocking_sync=True)
        self._workers += added
        if len(added) > 1:
            say(f"started {len(added)} workers under {self._method} in {time.monotonic() - start:.0f} s")

    def _progress(self) -> tuple[float, list[int]]:
        """The time, and the kernels that each worker has completed."""
        start = time.monotonic()
        completed = [reply["completed"] for reply in _ask(self._workers, "progress")]
        return (start + time.monotonic()) / 2, completed

    def _start(self) -> None:
        _ask(self._workers, "serve", thread="serving", wait=False, **self._step(BACKGROUND))
        time.sleep(SETTLE_SECONDS)

    def _stop(self) -> None:
        _ask(self._workers, "stop")
        _ask(self._workers, "join", thread="serving")

    def step_seconds(self) -> float:
        """Of the first worker, with no requests."""
        self._start()
        start, before = self._progress()
        time.sleep(SETTLE_SECONDS)
        end, after = self._progress()
        self._stop()
        return (end - start) * WORKLOADS[BACKGROUND].arguments["kernels"] / max(1, after[0] - before[0])

    def window(self, count: int) -> Data:
        """Unrecorded requests surround the window, so that progress is only ever read under load."""
        gaps = RANDOM.gaps(count, 0.0, seed=0)
        edge = gaps[: max(2, count // 50)]
        limit = sum(gaps) + count * SLOWEST_REQUEST_SECONDS + self._urgent.patience
        self._start()
        for series in (edge, edge, gaps, edge):
            self._urgent.send(
                "time_requests", pauses_us=[round(gap * 1e6) for gap in series], **self._step(URGENT)
            )
        self._urgent.receive(limit)
        start, before = self._progress()
        self._urgent.receive(limit)
        latencies = self._urgent.receive(limit)["seconds"]
        end, after = self._progress()
        self._urgent.receive(limit)
        self._stop()
        kernels = WORKLOADS[BACKGROUND].arguments["kernels"]
        steps = [(last - first) / kernels for first, last in zip(before, after, strict=True)]
        return {
            "latencies": [round(latency, 7) for latency in latencies],
            "seconds": sum(gaps) + sum(latencies),
            "busy_seconds": sum(latencies),
            "work_steps": sum(steps),
            "work_seconds": end - start,
            "worker_steps": steps,
        }


@dataclass
class Crowd(Job):
    cells: dict[Key, int]
    exclusive = True  # The contexts take half a GiB each.

    def seconds(self, key: Key) -> float:
        size, alone = size_of(key), WORKLOADS[URGENT].nominal_seconds
        smaller = [
            size_of(other) for other in self.cells if other.method == key.method and size_of(other) < size
        ]
        latency = size * SLICE_SECONDS if key.method == TIME_SLICING else alone + 0.0005
        contexts = size - max(smaller, default=-1)
        return (
            contexts * CONTEXT_SECONDS
            + 2 * SETTLE_SECONDS
            + 1.1 * RANDOM.seconds(self.cells[key], alone, latency)
        )

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        step_alone = 0.0
        for method in dict.fromkeys([TIME_SLICING, *map(running_method, self.cells)]):
            rig.dismiss_all()
            if method != TIME_SLICING and not step_alone:
                return
            with rig.guard():
                processes = Processes(rig, method)
                if method == MPS:
                    rig.check_mps()
                for key in sorted((key for key in self.cells if running_method(key) == method), key=size_of):
                    if key.method != ALONE:
                        step_alone = step_alone or _step_alone(processes)
                        processes.grow(size_of(key))
                    window = {**processes.window(self.cells[key]), "step_alone": step_alone}
                    yield key, {"samples": self.cells[key], "windows": [window]}
                step_alone = step_alone or _step_alone(processes)


def _step_alone(plain: Processes) -> float:
    plain.grow(1)
    return plain.step_seconds()


def jobs(selection: Selection) -> Iterator[Job]:
    cells = {Key("crowd", "", URGENT, "", ALONE): selection.requests}
    for method in selection.serving_methods:
        if method == TIME_SLICING:
            cells[key_of(selection.crowds[0], method)] = min(SLICED_REQUESTS, selection.requests)
        else:
            sizes = [size for size in selection.crowds if method != MPS or size < MOST_CLIENTS]
            cells.update({key_of(size, method): selection.requests for size in sizes})
    yield Crowd(cells)
