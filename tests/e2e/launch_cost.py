"""What Deft adds to a launch that places no point, on the simulated driver. Run it to print the figures."""

import contextlib
import statistics
import time

from harness import Rig

INSTANT = {"SIMCUDA_INSTANT": "1", "SIMCUDA_DEVICES": "8"}
# The priority of the other members. A spacing this wide places no point.
STANDINGS = {"not outranked": "normal", "outranked": "high"}
NO_POINTS = 1_000_000


def start(rig, gpus=1, **arguments):
    client = rig.start(devices=range(gpus), env=INSTANT, sync_every=NO_POINTS, **arguments)
    for device in reversed(range(gpus)):
        # Work that never ends keeps the process in one burst, as real kernels would.
        client.block(device=device, stream="side2")
        client.do("time_launches", device=device, stream="side", count=2000)
    return client


def add_members(rig, count, priority):
    for _ in range(count):
        rig.start(priority=priority, env={"SIMNVML_PROCESS_MIB": "2"})  # So that a hundred contexts fit.


def settle(client):
    """Has its kernel timed, and then keeps its stream from running dry, so every launch takes one path."""
    for _ in range(3):
        client.do("time_launches", stream="side", count=2000)
        time.sleep(0.1)
    client.block(stream="side")
    return client


def instructions(client):
    client.do("time_launches", stream="side", count=20_000)  # Ends any recording of the profiler's.
    return client.do("count_instructions", stream="side", count=3)["instructions"]


def added_ns(plain, client, stream):
    """The median difference over interleaved pairs."""

    def mean_ns(each):
        return each.do("time_launches", stream=stream, count=500_000)["ns"]

    return statistics.median(mean_ns(client) - mean_ns(plain) for _ in range(21))


def main():
    print("Added to a launch that places no point (simulated driver)")
    for standing, priority in STANDINGS.items():
        with contextlib.closing(Rig(gpu=False)) as rig:
            add_members(rig, 1, priority)
            plain, client = start(rig, deft=False), start(rig)
            for stream in ("side", "default"):
                print(f"{standing:>14}, {stream:>7} stream: {added_ns(plain, client, stream):4.0f} ns")


if __name__ == "__main__":
    main()
