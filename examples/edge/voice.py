"""A voice model that encodes the latest second of sound every 40 ms."""

import argparse

import torch
from pacing import repeat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, help="pieces of sound (default: until it is stopped)")
arguments = parser.parse_args()

torch.set_grad_enabled(False)
layer = torch.nn.TransformerEncoderLayer(d_model=512, nhead=8, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, num_layers=6).cuda().half().eval()
sound = torch.randn(1, 100, 512, device="cuda", dtype=torch.half)

repeat(lambda: encoder(sound).argmax(dim=2).cpu(), period=0.04, count=arguments.count)
