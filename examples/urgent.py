"""Serves ResNet-50 requests, each one CUDA graph launch, and prints their latency."""

import argparse
import random
import statistics
import time

import torch
import torchvision

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=10, help="of 500 requests each (default: %(default)s)")
arguments = parser.parse_args()

torch.set_grad_enabled(False)
model = torchvision.models.resnet50().cuda().half().eval()
image = torch.randn(1, 3, 224, 224, device="cuda", dtype=torch.half)
model(image)  # cuDNN sets itself up on first use, which cannot be captured.
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    scores = model(image)

for _ in range(arguments.rounds):
    milliseconds = []
    for _ in range(500):
        time.sleep(random.uniform(0.004, 0.012))
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        milliseconds.append(1000 * (time.perf_counter() - start))
    percentiles = statistics.quantiles(milliseconds, n=100)
    print(f"p50 {percentiles[49]:.2f} ms, p99 {percentiles[98]:.2f} ms", flush=True)
