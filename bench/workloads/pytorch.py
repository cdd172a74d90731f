"""The PyTorch runtime, and inference workloads in fp16. All have random weights and random data."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision

from . import PASSES_AT_A_SIZE, Step, Workload, language, training
from .decoder import Decoder

Forward = Callable[[], Any]

HEIGHT, WIDTH = 720, 1280


def _vision_model(name: str, **options: Any) -> Any:
    model = torchvision.models.get_model(name, weights=None, **options).half().eval()
    # Untrained residual blocks double the variance each, which overflows fp16. NaNs draw less power than
    # real data does, and compare as equal whatever was computed.
    for module in model.modules():
        if isinstance(module, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(module.bn3.weight, 0.2)
    return model


def _classifier(name: str, batch: int) -> Forward:
    return partial(_vision_model(name), torch.randn(batch, 3, 224, 224, dtype=torch.half))


def resnet(depth: int, batch: int) -> Forward:
    return _classifier(f"resnet{depth}", batch)


def varying_resnet(depth: int, batch: int, sizes: int) -> Forward:
    """One whole cycle through the multiples of `batch`, so that every step does the same work."""
    model = _vision_model(f"resnet{depth}")
    batches = [torch.randn(batch * (size + 1), 3, 224, 224, dtype=torch.half) for size in range(sizes)]
    # Each request ends with fetching its answer, which waits for the GPU.
    return lambda: [model(images).argmax(1).cpu() for images in batches for _ in range(PASSES_AT_A_SIZE)]


def _segmenter(name: str, batch: int) -> Forward:
    model = _vision_model(name, weights_backbone=None)
    return partial(model, torch.randn(batch, 3, HEIGHT, WIDTH, dtype=torch.half))


def _detector(name: str, batch: int, **options: float) -> Forward:
    model = _vision_model(name, weights_backbone=None, min_size=HEIGHT, max_size=WIDTH, **options)
    images = list(torch.rand(batch, 3, HEIGHT, WIDTH))

    def forward() -> Any:
        # The areas of boxes overflow fp16; autocast suppresses overlaps in fp32.
        with torch.autocast(images[0].device.type, torch.half):
            return model(images)

    return forward


def bert(batch: int, tokens: int) -> Forward:
    """The encoder of BERT-large, without embeddings."""
    layer = torch.nn.TransformerEncoderLayer(
        1024, 16, 4096, activation="gelu", batch_first=True, dtype=torch.half
    )
    model = torch.nn.TransformerEncoder(layer, 24, enable_nested_tensor=False).eval()
    hidden = torch.randn(batch, tokens, 1024, dtype=torch.half)
    return lambda: model(hidden)


def matmul(size: int, count: int) -> Forward:
    left, right, product = (torch.randn(size, size, dtype=torch.half) for _ in range(3))

    def forward() -> Any:
        for _ in range(count):
            torch.mm(left, right, out=product)
        return product

    return forward


BUILDERS: dict[str, Callable[..., Forward]] = {
    "resnet": resnet,
    "varying_resnet": varying_resnet,
    "vit": partial(_classifier, "vit_b_16"),
    "deeplab": partial(_segmenter, "deeplabv3_resnet50"),
    "fcn": partial(_segmenter, "fcn_resnet101"),
    # Untrained scores are low. With the usual thresholds, no box would be left to post-process.
    "faster_rcnn": partial(_detector, "fasterrcnn_resnet50_fpn", box_score_thresh=0.012),
    "fcos": partial(_detector, "fcos_resnet50_fpn", score_thresh=0.1),
    "bert": bert,
    "matmul": matmul,
    "decoder": Decoder,
    "llama_decoding": language.llama_decoding,
    "gpt2_decoding": language.gpt2_decoding,
    "llama_training": training.llama,
    "resnet_training": training.resnet,
    "vit_training": training.vit,
}


class Graphed:
    """Replays a forward pass as one CUDA graph."""

    def __init__(self, forward: Forward) -> None:
        self._forward = forward  # The graph reads its weights, which would otherwise be freed.
        # Libraries must set themselves up on the capturing stream before the capture starts.
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            forward()
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = forward()

    def __call__(self) -> Any:
        self._graph.replay()
        return self._output


class Runtime:
    def __init__(self, side_stream: bool) -> None:
        self._needs_side_stream = side_stream
        torch.set_grad_enabled(False)

    def build(self, workload: Workload) -> Step:
        if self._needs_side_stream:
            torch.cuda.set_stream(torch.cuda.Stream())
            self._needs_side_stream = False
        arguments = dict(workload.arguments)
        as_graph, fetch = arguments.pop("graph", False), arguments.pop("fetch", False)
        torch.manual_seed(0)
        with torch.device("cuda"):
            forward = BUILDERS[workload.builder](**arguments)
        if as_graph:
            forward = Graphed(forward)
        stream = torch.cuda.current_stream()

        def step() -> None:
            if fetch:
                forward().item()
            else:
                forward()
                stream.synchronize()

        return step

    def profile(self, workload: Workload, step: Step, count: int) -> float:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            for _ in range(count):
                step()
        on_gpu = [event for event in profiler.events() if event.device_type.name == "CUDA"]
        return float(sum(event.time_range.elapsed_us() for event in on_gpu)) / 1e6

    def trim(self) -> None:
        torch.cuda.empty_cache()

    def describe(self) -> dict[str, str]:
        packages = [name for name in ("torch", "torchvision", "transformers") if name in sys.modules]
        return {
            "gpu": torch.cuda.get_device_name(),
            **{name: str(sys.modules[name].__version__) for name in packages},
            "cuda_runtime": str(torch.version.cuda),
        }
