"""PyTorch without a compiler."""

import copy
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

DEVICE = "cuda"


def _network_and_images():
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.GELU(), nn.Flatten()]
    network = nn.Sequential(*layers, nn.Linear(16 * 12 * 12, 64), nn.LayerNorm(64), nn.Linear(64, 10))
    return network.to(DEVICE), torch.randn(32, 3, 16, 16)


def eager():
    network, images = _network_and_images()
    side = torch.cuda.Stream()

    @torch.no_grad()
    def step():
        scores = network(images.to(DEVICE))
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            chances = scores.softmax(1).cpu()
        return [scores.cpu(), chances]

    yield step


def training():
    """Two threads train on streams of their own, and autograd's thread runs both backward passes."""
    initial, images = _network_and_images()
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()

    def train(stream, rate):
        with torch.cuda.stream(stream):
            network, inputs = copy.deepcopy(initial), images.to(DEVICE)
            optimizer = torch.optim.SGD(network.parameters(), lr=rate, momentum=0.9)
            for _ in range(3):
                optimizer.zero_grad()
                network(inputs).square().mean().backward()
                optimizer.step()
            return nn.utils.parameters_to_vector(network.parameters()).detach().cpu()

    with ThreadPoolExecutor(len(streams)) as pool:
        yield lambda: list(pool.map(train, streams, (0.01, 0.02)))


def _loader(start_method):
    """The workers start once CUDA is in use, and outlive the measured section."""
    network, images = _network_and_images()
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(images),
        batch_size=8,
        num_workers=2,
        pin_memory=True,
        persistent_workers=True,
        multiprocessing_context=start_method,
    )

    @torch.no_grad()
    def step():
        return [torch.cat([network(batch.to(DEVICE, non_blocking=True)) for (batch,) in loader]).cpu()]

    yield step


def loader_by_fork():
    yield from _loader("fork")


def loader_by_spawn():
    yield from _loader("spawn")


def _growing_and_shrinking():
    """Takes memory from the driver while kernels are queued, and gives it back."""
    torch.manual_seed(0)
    seed = torch.randn(1 << 18).to(DEVICE)

    def step():
        values = seed
        for _ in range(6):
            values = torch.cat([values.sin(), values.cos()])
        sample = values[::4099].cpu()
        del values
        torch.cuda.empty_cache()
        return [sample]

    return step


def expandable_segments():
    step = _growing_and_shrinking()
    assert any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot()), "none is expandable"
    yield step


def async_allocator():
    step = _growing_and_shrinking()
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync", "another allocator is in use"
    yield step
