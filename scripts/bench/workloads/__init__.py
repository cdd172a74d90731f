"""The registry of workloads. A workload is ordinary GPU code and knows nothing of Deft.

To add one, write its builder in a framework's module (`pytorch` or `spin`), describe it in WORKLOADS, and
name it on the command line or in a Suite.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

Role = Literal["urgent", "background"]
Step = Callable[[], None]


@dataclass(frozen=True)
class Workload:
    role: Role
    title: str
    framework: str  # The module of this package that builds it.
    builder: str
    nominal_seconds: float  # One step alone on an H100; used only to estimate how long a run takes.
    arguments: Mapping[str, int] = field(default_factory=dict)


class Runtime(Protocol):
    """What each framework's module provides, under this name. Constructing it may not touch the GPU."""

    def build(self, workload: Workload) -> Step:
        """Returns a function that runs one step and waits for it."""

    def trim(self) -> None:
        """Gives cached device memory back."""

    def describe(self) -> dict[str, str]:
        """Names the GPU and the framework's versions."""


def _pytorch(role: Role, title: str, builder: str, seconds: float, **arguments: int) -> Workload:
    return Workload(role, title, "pytorch", builder, seconds, arguments)


def _spin(role: Role, kernels: int, microseconds: int) -> Workload:
    arguments = {"kernels": kernels, "microseconds": microseconds}
    title = f"{kernels} kernels of {microseconds} µs"
    return Workload(role, title, "spin", "spin", kernels * microseconds / 1e6, arguments)


WORKLOADS = {
    "resnet152": _pytorch("background", "ResNet-152 b512, eager", "resnet", 0.095, depth=152, batch=512),
    "bert128": _pytorch("background", "BERT-large b128 x 384, eager", "bert", 0.07, batch=128, tokens=384),
    "matmul": _pytorch("background", "Eight 8192³ matrix products", "matmul", 0.013, size=8192, count=8),
    "resnet152-graph": _pytorch(
        "background", "ResNet-152 b128, one graph", "resnet", 0.025, depth=152, batch=128, graph=True
    ),
    "resnet50-graph": _pytorch(
        "urgent", "ResNet-50 b1, one graph", "resnet", 0.0009, depth=50, batch=1, graph=True
    ),
    "bert8-graph": _pytorch(
        "urgent", "BERT-large b8 x 384, one graph", "bert", 0.0043, batch=8, tokens=384, graph=True
    ),
    "resnet50": _pytorch("urgent", "ResNet-50 b1, eager", "resnet", 0.006, depth=50, batch=1),
    "spin-batch": _spin("background", 80, 250),
    "spin-short": _spin("background", 10, 100),
    "spin-request": _spin("urgent", 4, 250),
    "spin-many": _spin("urgent", 20, 50),
    "spin-long": _spin("urgent", 100, 5000),
}


@dataclass(frozen=True)
class Suite:
    """The workloads of a default run."""

    backgrounds: tuple[str, ...]  # The targets speak of these...
    urgents: tuple[str, ...]  # ...beside each of these.
    other_backgrounds: tuple[str, ...]
    eager_urgent: str


MODELS = Suite(
    ("resnet152", "bert128"), ("resnet50-graph", "bert8-graph"), ("matmul", "resnet152-graph"), "resnet50"
)
SPIN = Suite(("spin-batch",), ("spin-request",), (), "spin-many")
