"""The registry of workloads. A workload is ordinary GPU code and knows nothing of Deft.

To add one, write its builder in a framework's module (`pytorch` or `spin`), describe it in WORKLOADS, and
name it on the command line or in a Suite.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

Role = Literal["urgent", "background"]
Step = Callable[[], None]

PASSES_AT_A_SIZE = 3  # In a job that changes its batch size.
GENERATED_TOKENS = 50
NATIVE = "native"  # The framework of workloads that tests/apps/cuda_client runs.
MIB = 1 << 20


@dataclass(frozen=True)
class Workload:
    role: Role
    title: str
    framework: str  # The module of this package that builds it.
    builder: str
    nominal_seconds: float  # One step alone on an H100; used only to estimate how long a run takes.
    arguments: Mapping[str, int] = field(default_factory=dict)
    passes: int = 1  # The requests of its own that make up a step.
    bulky: bool = False  # It holds so much memory that it is loaded only while it is measured.
    load_seconds: float = 0.0  # To load a bulky one and warm it up; also only for the estimate.
    imports: tuple[
        str, ...
    ] = ()  # Slow modules that its builder imports, from packages that few others need.


class Runtime(Protocol):
    """What each framework's module provides, under this name. Constructing it may not touch the GPU."""

    def build(self, workload: Workload) -> Step:
        """Returns a function that runs one step and waits for it."""

    def profile(self, workload: Workload, step: Step, count: int) -> float:
        """Runs the steps, and returns the seconds that their kernels and copies took on the GPU."""

    def trim(self) -> None:
        """Gives cached device memory back."""

    def describe(self) -> dict[str, str]:
        """Names the GPU and the framework's versions."""


def _pytorch(role: Role, title: str, builder: str, seconds: float, **arguments: int) -> Workload:
    return Workload(role, title, "pytorch", builder, seconds, arguments)


def _bulky(workload: Workload, load_seconds: float, family: str = "") -> Workload:
    """The family is that of a model from `transformers`."""
    imports = (f"transformers.models.{family}.modeling_{family}",) if family else ()
    return replace(workload, bulky=True, load_seconds=load_seconds, imports=imports)


def _decoding(shape: str, family: str, seconds: float, **sizes: int) -> Workload:
    title = f"One token of a transformers model shaped like {shape}, eager, read by the host"
    return _bulky(_pytorch("urgent", title, f"{family}_decoding", seconds, fetch=True, **sizes), 1.5, family)


def _training(model: str, builder: str, seconds: float, family: str = "", **sizes: int) -> Workload:
    return _bulky(_pytorch("background", f"Training {model}, bf16", builder, seconds, **sizes), 2.5, family)


def _spin(role: Role, kernels: int, microseconds: int) -> Workload:
    arguments = {"kernels": kernels, "microseconds": microseconds}
    title = f"{kernels} kernels of {microseconds} µs"
    return Workload(role, title, "spin", "spin", kernels * microseconds / 1e6, arguments)


def _copy(title: str, builder: str, mib: int, gb_per_second: float, **arguments: int) -> Workload:
    seconds = mib * MIB / gb_per_second / 1e9
    arguments["size"] = mib * MIB
    return Workload("background", f"{mib} MiB, {title}", "spin", builder, seconds, arguments, bulky=True)


def _copies(suffix: str, host_mib: int, device_mib: int) -> dict[str, Workload]:
    return {
        f"upload{suffix}": _copy("pinned host to device", "upload", host_mib, 50, pinned=True),
        f"download{suffix}": _copy("device to pinned host", "download", host_mib, 50),
        f"upload-pageable{suffix}": _copy("pageable host to device", "upload", host_mib, 10, pinned=False),
        f"device-copy{suffix}": _copy("device to device", "device_copy", device_mib, 1500),
    }


LARGE_COPIES = _copies("", 512, 4096)
SMALL_COPIES = _copies("-small", 2, 4)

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
    "resnet50": _pytorch("urgent", "ResNet-50 b1, eager", "resnet", 0.005, depth=50, batch=1),
    "faster-rcnn": _pytorch(
        "background", "Faster R-CNN R50-FPN b2, 720p, eager", "faster_rcnn", 0.02, batch=2
    ),
    "fcos": _pytorch("background", "FCOS R50-FPN b8, 720p, eager", "fcos", 0.06, batch=8),
    "deeplab": _pytorch("background", "DeepLabV3 R50 b2, 720p, eager", "deeplab", 0.02, batch=2),
    "fcn": _pytorch("background", "FCN R101 b4, 720p, eager", "fcn", 0.04, batch=4),
    "vit256": _pytorch("background", "ViT-B/16 b256, eager", "vit", 0.03, batch=256),
    "resnet50-varying": replace(
        _pytorch(
            "background",
            f"ResNet-50 b64, b128 and b192 in turn, {PASSES_AT_A_SIZE} requests of each, eager",
            "varying_resnet",
            0.12,
            depth=50,
            batch=64,
            sizes=3,
        ),
        passes=3 * PASSES_AT_A_SIZE,
    ),
    "resnet50b4-graph": _pytorch(
        "urgent", "ResNet-50 b4, one graph", "resnet", 0.0013, depth=50, batch=4, graph=True
    ),
    "vit4-graph": _pytorch("urgent", "ViT-B/16 b4, one graph", "vit", 0.0011, batch=4, graph=True),
    "bert1-graph": _pytorch(
        "urgent", "BERT-large b1 x 384, one graph", "bert", 0.0016, batch=1, tokens=384, graph=True
    ),
    "llama8b": replace(
        _pytorch(
            "urgent",
            "One token of a decoder shaped like Llama 3 8B, one graph, read by the host",
            "decoder",
            0.006,
            graph=True,
            fetch=True,
        ),
        bulky=True,
    ),
    "llama1b": _decoding(
        "Llama 3.2 1B", "llama", 0.013, layers=16, width=2048, inner=8192, vocabulary=128256
    ),
    "gpt2-medium": _decoding("GPT-2 medium", "gpt2", 0.01, layers=24, width=1024, heads=16),
    "train-llama": _training(
        "three layers shaped like Llama 3 8B's with a vocabulary of 8,192, b2 x 4,096, AdamW",
        "llama_training",
        0.095,
        "llama",
        batch=2,
        tokens=4096,
        layers=3,
        width=4096,
        inner=14336,
        vocabulary=8192,
    ),
    "train-resnet50": _training("ResNet-50 b192, SGD", "resnet_training", 0.05, depth=50, batch=192),
    "train-vit": _training("ViT-B/16 b96, AdamW", "vit_training", 0.04, batch=96),
    "spin-graph": replace(
        _spin("background", 40, 100), title="40 kernels of 100 µs, one graph", builder="graph"
    ),
    "spin-coarse": _spin("background", 8, 1400),
    "spin-batch": _spin("background", 80, 250),
    "spin-short": _spin("background", 10, 100),
    "spin-request": _spin("urgent", 4, 250),
    "spin-many": _spin("urgent", 20, 50),
    "spin-eager": Workload(
        "urgent",
        "8 kernels of 50 µs, each after 250 µs on the host",
        "spin",
        "paced",
        0.0025,
        {"kernels": 8, "microseconds": 50, "host_microseconds": 250},
    ),
    "spin-long": _spin("urgent", 100, 5000),
    "spin-transfers": replace(
        _spin("urgent", 20, 50),
        title="588 KiB from pinned memory, 20 kernels of 50 µs, 4 KiB back",
        builder="transfers",
    ),
    **LARGE_COPIES,
    **SMALL_COPIES,
    "native-worker": replace(_spin("background", 20, 50), framework=NATIVE),
    "native-request": replace(_spin("urgent", 20, 50), framework=NATIVE),
}


class Pair(NamedTuple):
    background: str
    urgent: str

    def __str__(self) -> str:
        return f"{self.urgent} beside {self.background}"


@dataclass(frozen=True)
class Suite:
    """The workloads of a default run."""

    backgrounds: tuple[str, ...]  # The targets speak of these...
    urgents: tuple[str, ...]  # ...beside each of these.
    other_backgrounds: tuple[str, ...]
    eager_urgent: str
    long_kernels: str  # The background of periodic arrivals.
    predictor_pairs: tuple[Pair, ...]  # No two have the same background.
    graph: str  # The background that is one CUDA graph.
    decoder: str  # The urgent workload whose step is a token.
    eager_decoding: tuple[Pair, ...]
    trainers: tuple[str, ...]  # The backgrounds of a busy server. The first also has its other loads.
    long_products: tuple[str, ...]  # The backgrounds whose products Deft should cut.
    copies: tuple[str, ...]
    crowds: tuple[int, ...]
    unsteady: tuple[str, ...] = ()  # Backgrounds whose steps vary by several percent, even alone.

    @property
    def model_backgrounds(self) -> tuple[str, ...]:
        return (*self.backgrounds, self.graph)


MODELS = Suite(
    ("resnet152", "bert128"),
    ("resnet50-graph", "bert8-graph"),
    ("matmul", "resnet152-graph"),
    "resnet50",
    "matmul",
    (
        Pair("resnet152", "resnet50-graph"),
        Pair("bert128", "bert8-graph"),
        Pair("faster-rcnn", "resnet50b4-graph"),
        Pair("fcos", "resnet50-graph"),
        Pair("deeplab", "vit4-graph"),
        Pair("fcn", "bert1-graph"),
        Pair("vit256", "resnet50b4-graph"),
        Pair("resnet50-varying", "resnet50-graph"),
    ),
    graph="resnet152-graph",
    decoder="llama8b",
    eager_decoding=(Pair("train-llama", "llama1b"), Pair("train-vit", "gpt2-medium")),
    trainers=("train-resnet50", "train-llama"),
    long_products=("matmul", "train-llama"),
    copies=tuple(LARGE_COPIES),
    crowds=(32, 95),
    unsteady=("bert128",),
)
SPIN = Suite(
    ("spin-batch",),
    ("spin-request",),
    ("spin-coarse", "spin-graph"),
    "spin-many",
    "spin-coarse",
    (Pair("spin-batch", "spin-request"), Pair("spin-coarse", "spin-many")),
    graph="spin-graph",
    decoder="spin-many",
    eager_decoding=(Pair("spin-batch", "spin-eager"),),
    trainers=("spin-graph", "spin-batch"),
    long_products=("spin-coarse",),
    copies=tuple(SMALL_COPIES),
    crowds=(2, 4),
)
