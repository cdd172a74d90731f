"""NCCL through torch.distributed."""

import torch
from torch import distributed

DEVICE, BACKEND = "cuda:0", "nccl"


def one_rank():
    torch.manual_seed(0)
    values = torch.randn(1 << 14).to(DEVICE)
    distributed.init_process_group(BACKEND, store=distributed.HashStore(), rank=0, world_size=1)

    def step():
        # With one rank most collectives are copies. All-to-all still launches a kernel of NCCL's.
        sent = values.sin()
        received, gathered = torch.zeros_like(sent), torch.zeros_like(sent)
        distributed.all_reduce(sent)
        distributed.all_to_all_single(received, sent)
        distributed.all_gather_into_tensor(gathered, received.cos())
        return [received.cpu(), gathered.cpu()]

    try:
        yield step
    finally:
        distributed.destroy_process_group()
