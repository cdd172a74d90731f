"""PyTorch programs for `deft compare`. Each prints its own timings as the client's `time_requests` does.

The requests are large enough to be bound by the GPU, as they are on an edge box. Otherwise Deft would gain
too little for a recommendation.

Usage: compare_worker.py ROLE [PORT]
"""

import http.server
import json
import random
import sys
import time

import torch
import torchvision

role = sys.argv[1]
torch.set_grad_enabled(role == "training")


def model(name):
    return getattr(torchvision.models, name)().cuda().half().train(role == "training")


def images(count):
    return torch.randn(count, 3, 224, 224, device="cuda", dtype=torch.half)


def timed(work):
    """From just before the first launch until all work has finished."""
    start = time.monotonic()
    work()
    torch.cuda.synchronize()
    print(json.dumps({"starts": [start], "seconds": [time.monotonic() - start]}), flush=True)


def repeat(work, pause=lambda: 0):
    while True:
        time.sleep(pause())
        timed(work)


def graph():
    network, batch = model("resnet50"), images(8)
    network(batch)
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        network(batch)
    repeat(captured.replay, lambda: random.uniform(0.004, 0.012))


def two_stages():
    detector, classifier, picture, regions = model("resnet18"), model("resnet50"), images(256), images(96)

    def frame():
        detector(picture).cpu()
        time.sleep(0.003)
        classifier(regions).cpu()

    repeat(frame, lambda: -time.monotonic() % (1 / 20))


def server():
    network, batch = model("resnet50"), images(128)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            timed(lambda: network(batch).cpu())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    http.server.HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()


def inference():
    network, batch = model("resnet152"), images(128)
    repeat(lambda: network(batch))


def training():
    network, batch = model("resnet50"), images(128)
    optimizer = torch.optim.SGD(network.parameters(), lr=1e-6)

    def step():
        optimizer.zero_grad()
        network(batch).float().square().mean().backward()
        optimizer.step()

    repeat(step)


{each.__name__: each for each in (graph, two_stages, server, inference, training)}[role]()
