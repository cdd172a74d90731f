"""CPU and host memory of idle processes. They are small ones: PyTorch's memory varies by megabytes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..arrivals import RANDOM
from ..methods import DEFT, TIME_SLICING
from ..plan import Job, Selection
from ..process import REPLY_SECONDS
from ..rig import Rig
from ..store import Data, Key

BACKGROUND = "spin-short"
URGENT = "spin-request"
REQUESTS = 20
SETTLE_SECONDS = 0.5
KEY = Key("footprint", BACKGROUND, URGENT, "", DEFT)


@dataclass
class Footprint(Job):
    cells: dict[Key, int]
    idle_seconds: float

    def seconds(self, key: Key) -> float:
        return self.idle_seconds + SETTLE_SECONDS + 1

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        workers = {}
        for method in (TIME_SLICING, DEFT):
            background, urgent = rig.worker(method, BACKGROUND), rig.worker(method, URGENT)
            workers.update({(method, "background"): background, (method, "urgent"): urgent})
            # Both work first, so that whatever Deft sets up for gates and bursts is there.
            background.call("repeat", workload=BACKGROUND, lead_seconds=0.1)
            gaps = RANDOM.gaps(REQUESTS, 0.0, seed=0)
            urgent.call(
                "serve", workload=URGENT, gaps=gaps, open_loop=False, seconds=0, limit=REPLY_SECONDS / 2
            )
            background.call("stop")
        time.sleep(SETTLE_SECONDS)
        before = {name: worker.call("clock") for name, worker in workers.items()}
        time.sleep(self.idle_seconds)
        processes: Data = {"background": {}, "urgent": {}}
        for (method, role), worker in workers.items():
            first, last = before[method, role], worker.call("clock")
            cores = (last["cpu"] - first["cpu"]) / (last["wall"] - first["wall"])
            processes[role][method] = {"cores": cores, **worker.call("memory")}
        yield KEY, {"samples": 1, "processes": processes}


def jobs(selection: Selection) -> Iterator[Job]:
    yield Footprint({KEY: 1}, selection.seconds)
