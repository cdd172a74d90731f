"""Simulated machines, and clients that Deft places on them.

As a command, it times the placement of processes that start CUDA at the same moment:

    python3 tests/e2e/placing.py [PROCESSES]
"""

import collections
import contextlib
import json
import statistics
import sys
import time
import uuid

from harness import Rig, wait_until

DEVICE_UNAVAILABLE = 46
NO_DEVICE = 100
FOURTEEN_INSTANCES = {"SIMCUDA_DEVICES": "2", "SIMCUDA_MIG": "xxxxxxx,xxxxxxx"}


def uuid_of(gpu, instance=None):
    """As the simulated NVML gives it."""
    digits = uuid.UUID(bytes=bytes([0x51 + gpu, 0xA0 if instance is None else 0xA1 + instance, *[0x51] * 14]))
    return f"{'GPU' if instance is None else 'MIG'}-{digits}"


def devices_in(answer):
    """The devices that `init` answered: a GPU's index, or that and an instance's."""
    return [b[0] - 0x51 if b[1] == 0xA0 else (b[0] - 0x51, b[1] - 0xA1) for b in answer["uuids"]]


def machine(rig, count, mig="", quirks="", denied=""):
    rig.env |= {"SIMCUDA_DEVICES": str(count), "SIMCUDA_MIG": mig}
    rig.env |= {"SIMNVML_QUIRKS": quirks, "SIMCUDA_DENIED": denied}


def applicant(rig, **options):
    """A client that will be placed when it starts CUDA."""
    return rig.start(devices=(), **{"gpu": "auto"} | options)


def placed(rig, **options):
    """A client that has started CUDA, with its `devices`."""
    client = applicant(rig, **options)
    client.devices = devices_in(client.do("init"))
    return client


def refusal(rig, **options):
    """What a client says when it can get no device."""
    client = applicant(rig, **options)
    assert client.result_of("init") == DEVICE_UNAVAILABLE
    return client.stderr()


def queued(rig, **options):
    """A client that is waiting for a device. receive() gives its answer."""
    client = applicant(rig, **{"gpu_wait": "forever"} | options)
    client.send("init")
    wait_until(lambda: "waiting" in client.stderr())
    return client


def start_together(clients):
    """Each client's device."""
    for client in clients:
        client.send("init")
    return [devices_in(client.receive())[0] for client in clients]


def gpus(rig):
    return json.loads(rig.deft("gpus", "--json").stdout)


def holders(rig):
    return [holder for device in gpus(rig)["devices"] for holder in device["holders"]]


def time_placement(count, choice):
    with contextlib.closing(Rig(gpu=False)) as rig:
        rig.env |= FOURTEEN_INSTANCES
        clients = [applicant(rig, gpu=choice) for _ in range(count)]
        start = time.monotonic()
        spread = collections.Counter(start_together(clients)).values()
        return time.monotonic() - start, spread


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for choice in ("off", "auto"):
        times, spreads = zip(*[time_placement(count, choice) for _ in range(5)], strict=True)
        loads = [load for spread in spreads for load in spread]
        print(
            f"DEFT_GPU={choice}: {count} starts in {statistics.median(times):.2f} s "
            f"(median of 5, at most {max(times):.2f} s), {min(loads)} to {max(loads)} on each instance used"
        )
    print("Target: 2 s for 200")


if __name__ == "__main__":
    main()
