"""Classifies batches of images with ResNet-152 as fast as it can, and prints its throughput."""

import argparse
import time

import torch
import torchvision

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=20, help="of 5 seconds each (default: %(default)s)")
parser.add_argument("--batch", type=int, default=256, help="images at a time (default: %(default)s)")
arguments = parser.parse_args()

torch.set_grad_enabled(False)
model = torchvision.models.resnet152().cuda().half().eval()
images = torch.randn(arguments.batch, 3, 224, 224, device="cuda", dtype=torch.half)
model(images).cpu()  # The first batch loads the kernels.

for _ in range(arguments.rounds):
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < 5:
        done += len(model(images).argmax(dim=1).cpu())
    print(f"{done / (time.perf_counter() - start):.0f} images/s", flush=True)
