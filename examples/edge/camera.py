"""A camera at 30 frames a second: detect on the GPU, choose regions on the host, classify on the GPU."""

import argparse

import torch
import torchvision
from pacing import repeat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, help="frames (default: until it is stopped)")
arguments = parser.parse_args()

torch.set_grad_enabled(False)
# Without its last two layers, it gives a score for each cell of 32 by 32 pixels. The weights are random.
detector = torch.nn.Sequential(*list(torchvision.models.resnet18().children())[:-2]).cuda().half().eval()
classifier = torchvision.models.resnet50().cuda().half().eval()
picture = torch.randn(1, 3, 720, 1280, device="cuda", dtype=torch.half)


def frame() -> None:
    scores = detector(picture)[0].amax(dim=0).cpu().float()
    cells = [divmod(cell, scores.shape[1]) for cell in scores.flatten().topk(4).indices.tolist()]
    corners = [(min(32 * row, 720 - 224), min(32 * column, 1280 - 224)) for row, column in cells]
    regions = torch.cat([picture[:, :, top : top + 224, left : left + 224] for top, left in corners])
    classifier(regions).argmax(dim=1).cpu()


repeat(frame, period=1 / 30, count=arguments.count)
