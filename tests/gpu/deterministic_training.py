"""Trains wide layers, prints a digest of the weights, and waits for its input to end."""

import hashlib
import sys

import torch
from torch import nn

WIDTH, INNER, TOKENS = 4096, 14336, 8192


def main():
    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16)
    # PyTorch takes cuBLASLt for a layer with a bias, and cuBLAS for one without.
    layers = [nn.Linear(WIDTH, INNER), nn.GELU(), nn.Linear(INNER, WIDTH, bias=False), nn.LayerNorm(WIDTH)]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(int(sys.argv[1])):
        batch = torch.randn(TOKENS, WIDTH)
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss.isfinite()
    weights = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    print(hashlib.sha256(weights.view(torch.int16).cpu().numpy().tobytes()).hexdigest(), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
