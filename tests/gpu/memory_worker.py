"""Uses GPU memory through PyTorch or JAX, and prints what it saw as JSON. It knows nothing of Deft."""

import gc
import json
import os
import subprocess
import sys

MIB = 1 << 20
MOST_BLOCKS = 64  # Keeps a process whose cap has failed from taking the whole GPU.


def process_bytes():
    """This process's memory by NVML, or None where that does not list it, as in some containers."""
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout
        (used,) = (line.split(",")[1] for line in lines.splitlines() if line.startswith(f"{os.getpid()},"))
        return int(used) * MIB
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def fill(make, block, is_out_of_memory):
    """Gives the blocks, and whether it was a lack of memory that ended them."""
    blocks = []
    try:
        while len(blocks) < MOST_BLOCKS:
            blocks.append(make(block, len(blocks)))
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        return blocks, True
    return blocks, False


def observe(sizes, make, is_out_of_memory, describe):
    rounds = []
    for block in sizes:
        blocks, refused = fill(make, block, is_out_of_memory)
        seen = {"block": block, "bytes": block * len(blocks), "refused": refused, "process": process_bytes()}
        seen["intact"] = all(int(each[-1]) == index for index, each in enumerate(blocks))
        rounds.append(seen | describe())
        del blocks
        gc.collect()
    return rounds


def pytorch(sizes):
    import torch

    def make(block, value):
        return torch.full((block,), value, dtype=torch.uint8, device="cuda")

    def is_out_of_memory(error):
        # PyTorch asks NVML while it words that error, and asserts where a container forbids the query.
        return isinstance(error, torch.OutOfMemoryError) or "NVML_SUCCESS" in str(error)

    def describe():
        return {"reserved": torch.cuda.memory_reserved(), "free": torch.cuda.mem_get_info()[0]}

    int(make(MIB, 1)[-1])  # Loads the kernel, whose memory is the context's.
    torch.cuda.empty_cache()
    seen = {
        "backend": torch.cuda.get_allocator_backend(),
        "totals": [torch.cuda.mem_get_info()[1], torch.cuda.get_device_properties(0).total_memory],
        "process": process_bytes(),
        "rounds": observe(sizes, make, is_out_of_memory, describe),
    }
    if seen["backend"] == "native":
        seen["expandable"] = any(each.get("is_expandable") for each in torch.cuda.memory_snapshot())
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    return seen | {"free_at_end": torch.cuda.mem_get_info()[0]}


def with_jax(_sizes):
    """It is not made to run out, which it would retry for ten seconds inside its own arena."""
    import jax

    def total(block):
        return int(jax.numpy.ones(block // 4, dtype="int32").sum()) * 4

    sums = [total(128 * MIB), total(128 * MIB)]
    statistics = jax.devices()[0].memory_stats()
    return {
        "platform": jax.devices()[0].platform,
        "sums": sums,
        "arena": statistics["bytes_limit"],
        "pool": statistics.get("pool_bytes"),
        "process": process_bytes(),
    }


if __name__ == "__main__":
    framework = {"torch": pytorch, "jax": with_jax}[sys.argv[1]]
    print(json.dumps(framework([int(size) for size in sys.argv[2:]])))
