"""Trains ResNet-50 as fast as it can."""

import argparse

import torch
import torchvision
from pacing import repeat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, help="steps (default: until it is stopped)")
parser.add_argument("--batch", type=int, default=64, help="images at a time (default: %(default)s)")
arguments = parser.parse_args()

model = torchvision.models.resnet50().cuda().half()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
images = torch.randn(arguments.batch, 3, 224, 224, device="cuda", dtype=torch.half)
labels = torch.randint(1000, (arguments.batch,), device=images.device)


def step() -> float:
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images).float(), labels)
    loss.backward()
    optimizer.step()
    return float(loss.item())


repeat(step, period=0, count=arguments.count)
