"""Checks that an urgent and a background process under Deft give right results for minutes, and do not grow.

Both launch changing shapes, and make and destroy graphs, streams and threads, while brief members join.
A control does the background's work without Deft, so that the driver's own growth is not blamed on Deft.

The GPU may have other users, and NVML may hide PIDs. So device memory is judged from inside each process: by
what Deft's memory cap counts, by the driver's mappings, and by the addresses that the driver has reserved.
"""

import argparse
import functools
import random
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from checked_work import CheckedWork
from harness import Rig

MIB = 2**20
# The driver takes device memory in blocks of 2 MiB, and addresses in blocks of 32.
ALLOWED_GROWTH = {
    "RSS, MiB": 2,
    "descriptors": 0,
    "threads": 0,
    "allocated on the device, MiB": 0,
    "driver mappings, MiB": 2,
    "reserved addresses, MiB": 32,
    "streams, events and graphs": 10,  # Only the simulated driver counts them.
}
# A step takes about 0.5 ms of GPU time, so these pauses keep the load near 10%.
ROLES = {
    "urgent": (0.02, {"priority": "high", "name": "urgent", "memory_limit": "2GiB"}),
    "background": (0.02, {"priority": "low", "name": "background", "memory_limit": "2GiB"}),
    "control": (0.02, {"deft": False}),
}


def measure(client, capped, simulated):
    proc = Path(f"/proc/{client.process.pid}")
    mapped = reserved = 0
    for line in (proc / "maps").read_text().splitlines():
        addresses, permissions, _, _, _, *path = line.split()
        start, end = (int(address, 16) for address in addresses.split("-"))
        if path and "nvidia" in path[0] and path[0].startswith("/dev/"):
            mapped += end - start
        elif not path and permissions.startswith("---") and end - start >= MIB:
            reserved += end - start
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    memory = client.do("memory_info")
    return {
        "RSS, MiB": int(status["VmRSS"].split()[0]) / 1024,
        "descriptors": len(list((proc / "fd").iterdir())),
        "threads": len(list((proc / "task").iterdir())),
        "allocated on the device, MiB": (memory["total"] - memory["free"]) / MIB if capped else 0,
        "driver mappings, MiB": mapped / MIB,
        "reserved addresses, MiB": reserved / MIB,
    } | ({"streams, events and graphs": client.do("count_objects")["count"]} if simulated else {})


class Resident:
    def __init__(self, rig, role):
        self.pause, options = ROLES[role]
        self.client = rig.start(**options)
        self.measure = functools.partial(measure, self.client, "memory_limit" in options, not rig.gpu)
        self.work = CheckedWork(self.client, random.Random(role == "urgent"))
        self.samples = []

    def run(self, stop, warm_at, sample_period):
        next_sample = warm_at
        while not stop.wait(self.pause):
            self.work.step()
            if time.monotonic() >= next_sample:
                self.samples.append(self.measure())
                next_sample += sample_period

    def first_and_last(self, figure):
        """Medians of the first and the last tenth of the samples, since one may catch a thread ending."""
        values = [sample[figure] for sample in self.samples]
        tenth = max(len(values) // 10, 1)
        return statistics.median_low(values[:tenth]), statistics.median_low(values[-tenth:])

    def response_to(self, mebibytes):
        """How far each figure moves for an allocation, which shows whether it can see one."""
        before = self.measure()
        self.client.do("take", bytes=mebibytes * MIB)
        return {name: value - before[name] for name, value in self.measure().items()}


def send_visitors(rig, stop):
    rng, count = random.Random(0), 0
    while not stop.wait(2):
        client = rig.start(priority=rng.choice([10, 25, 50, 90]), mode=rng.choice(["gate", "sync"]))
        work = CheckedWork(client, rng)
        for _ in range(10):
            work.step()
        assert (client.exit(), client.stderr()) == (0, ""), client.stderr()
        rig.forget(client)
        count += 1
    return count


def report_growth(residents, judged):
    """Prints the figures, and returns those that grew."""
    grown = []
    print(f"{'':30}" + "".join(f"{role:>26}" for role in residents) + f"{'allowed':>10}")
    for figure in residents["control"].samples[0]:
        allowed = ALLOWED_GROWTH[figure]
        ends = {role: resident.first_and_last(figure) for role, resident in residents.items()}
        cells = "".join(f"{f'{first:.2f} -> {last:.2f}':>26}" for first, last in ends.values())
        print(f"{figure:30}{cells}{f'+{allowed}' if figure in judged else 'any':>10}")
        growth = {role: last - first for role, (first, last) in ends.items()}
        limit = allowed + max(growth.pop("control"), 0)
        grown += [f"{role}: {figure}" for role in growth if figure in judged and growth[role] > limit]
    return grown


def soak(rig, seconds):
    """Returns what is wrong."""
    rig.env["MALLOC_ARENA_MAX"] = "1"  # Each further arena would reserve addresses too.
    residents = {role: Resident(rig, role) for role in ROLES}
    stop, warm_up = threading.Event(), seconds / 5
    with ThreadPoolExecutor(len(residents) + 1) as pool:
        timing = (stop, time.monotonic() + warm_up, (seconds - warm_up) / 200)
        visitors = pool.submit(send_visitors, rig, stop)
        threads = [visitors, *(pool.submit(resident.run, *timing) for resident in residents.values())]
        for thread in threads:
            thread.add_done_callback(lambda _: stop.set())  # Early only after a failure.
        try:
            stop.wait(seconds)
        finally:
            stop.set()
    for thread in threads:
        thread.result()

    print(f"{seconds:g} s on the {'real' if rig.gpu else 'simulated'} driver, {warm_up:g} s of them warm-up")
    print(f"{visitors.result()} brief members came and went; every result was right")
    rows = {row["name"]: row for row in rig.processes()}
    for role, row in rows.items():
        counts = ", ".join(f"{row[name]} {name}" for name in ("launches", "gated_graph_launches", "points"))
        print(f"{role}: {residents[role].work.steps} steps, {counts}, held for {row['held_seconds']:.1f} s")
    # The simulated driver frees none of its objects, so that it can catch their later use.
    problems = report_growth(residents, [name for name in ALLOWED_GROWTH if rig.gpu or "RSS" not in name])
    problems = [f"{figure} grew" for figure in problems]
    moves = residents["background"].response_to(256).items()
    print(
        "Allocating 256 MiB moves " + "; ".join(f"{name} by {by:+.0f}" for name, by in moves if "MiB" in name)
    )

    if sorted(rows) != ["background", "urgent"]:
        problems.append(f"the table has {sorted(rows)}")
    elif not all(rows["background"][name] for name in ("points", "gated_graph_launches", "held_seconds")):
        problems.append("the background was not scheduled")
    for role, resident in residents.items():
        if (ending := (resident.client.exit(), resident.client.stderr())) != (0, ""):
            problems.append(f"{role} ended with {ending}")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--simulated", action="store_true", help="use the simulated driver")
    arguments = parser.parse_args()
    if arguments.seconds < 3:
        parser.error("--seconds takes at least 3")
    with Rig(gpu=not arguments.simulated) as rig:
        problems = soak(rig, arguments.seconds)
    print("FAILED: " + "; ".join(problems) if problems else "Passed")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
