"""Training steps in bf16, on one random batch: forward, backward and the optimizer's update."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from torch.nn import functional

from . import language

Train = Callable[[], torch.Tensor]  # Gives the loss.

CLASSES = 1000
# Low rates, since a model that has learnt its one batch, or has diverged, draws less power than a real one.
ADAMW = partial(torch.optim.AdamW, lr=1e-6, fused=True)
SGD = partial(torch.optim.SGD, lr=1e-4, momentum=0.9)


def _trainer(optimizer: Any, forward: Callable[[], torch.Tensor]) -> Train:
    def train() -> torch.Tensor:
        # The runtime turns gradients off for the sake of the other workloads.
        with torch.enable_grad():
            loss = forward()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return train


def llama(batch: int, tokens: int, **sizes: int) -> Train:
    model = language.llama(**sizes).train()
    text = torch.randint(model.config.vocab_size, (batch, tokens))
    return _trainer(
        ADAMW(model.parameters()), lambda: model(input_ids=text, labels=text, use_cache=False).loss
    )


def _classifier(name: str, batch: int, optimizer: Callable[..., Any]) -> Train:
    model = torchvision.models.get_model(name, weights=None).to(memory_format=torch.channels_last).train()
    images = torch.randn(batch, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (batch,))

    def forward() -> torch.Tensor:
        with torch.autocast(images.device.type, torch.bfloat16):
            return functional.cross_entropy(model(images), labels)

    return _trainer(optimizer(model.parameters()), forward)


def resnet(depth: int, batch: int) -> Train:
    return _classifier(f"resnet{depth}", batch, SGD)


def vit(batch: int) -> Train:
    return _classifier("vit_b_16", batch, ADAMW)
