"""Two jobs share the GPU: `many`, with up to six processes, and `one`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..methods import DEFT, TIME_SLICING
from ..store import Key
from ..workloads import Suite

PART = "fairness"
MOST_PROCESSES = 6


@dataclass(frozen=True)
class Case:
    kind: Literal["split", "total", "limit", "urgent"]
    many: str  # The workload of each of that job's processes.
    count: int = 1
    one: str = ""  # Empty if that job is idle.
    percent: int = 50  # The share of `many`, or its limit.
    urgent: str = ""
    method: str = DEFT

    @property
    def name(self) -> str:
        jobs = f"{self.count} x {self.many}" + (f" against {self.one}" if self.one else "")
        if self.kind == "limit":
            return f"{jobs}, limit {self.percent}%"
        return f"{jobs}, {self.percent}:{100 - self.percent}" if self.one else jobs

    @property
    def key(self) -> Key:
        return Key(PART, self.many, self.urgent, f"{self.kind}: {self.name}", self.method)


def cases(suite: Suite) -> Iterator[Case]:
    trainer = suite.trainers[0]
    for method in (TIME_SLICING, DEFT):
        yield Case("total", trainer, 1, trainer, 50, method=method)
        yield Case("total", trainer, 3, trainer, 75, method=method)
    for percent in (50, 75, 90):
        yield Case("split", trainer, 1, trainer, percent)
        yield Case("split", trainer, MOST_PROCESSES, trainer, percent)
        yield Case("split", suite.long_kernels, 1, suite.graph, percent)
    for percent in (10, 30, 70):
        yield Case("limit", trainer, percent=percent)
    # Last, since the others should have no urgent process above them.
    yield Case("urgent", trainer, urgent=suite.urgents[0])
    yield Case("urgent", trainer, 3, trainer, 75, urgent=suite.urgents[0])
