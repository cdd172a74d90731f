"""Shows urgent latency alone, shared, and shared under Deft. It needs only Python's standard library."""

import argparse
import sys
from pathlib import Path

from . import figures, machine, session, text
from .arrivals import RANDOM
from .console import printable, say
from .methods import ALONE, DEFT, TIME_SLICING, built_in
from .options import DEFAULT_BUILD_DIR
from .parts.latency import compare
from .store import Results
from .workloads import SPIN, WORKLOADS

REQUESTS = 300
TITLES = {ALONE: "alone", TIME_SLICING: "shared", DEFT: "shared under Deft"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo.sh", description=__doc__, allow_abbrev=False)
    parser.add_argument("--build-dir", type=Path, default=DEFAULT_BUILD_DIR, help="use this build as it is")
    parser.add_argument("--simulated", action="store_true", help="use the simulated driver even with a GPU")
    arguments = parser.parse_args()
    build_dir = arguments.build_dir.resolve()
    gpu = None if arguments.simulated else machine.gpu_name()
    if missing := machine.missing_files(build_dir, simulated=gpu is None):
        parser.error(printable(f"missing {', '.join(missing)}"))
    background, urgent = SPIN.backgrounds[0], SPIN.urgents[0]
    print(f"Running on {gpu}." if gpu else "Running on the SIMULATED driver: these are not a GPU's figures.")
    print(f"Urgent process: {REQUESTS} requests of {WORKLOADS[urgent].title}, with pauses of 4-12 ms.")
    print(f"Background process: steps of {WORKLOADS[background].title}, back to back.", flush=True)

    results, methods = Results(), built_in([])
    results.add_run("demo", {"simulated": gpu is None})
    job = compare("latency", background, [urgent], RANDOM, (TIME_SLICING, DEFT), REQUESTS)
    with session.open_rig(build_dir, gpu is None, methods) as rig:
        session.measure(rig, [job], results, "demo", methods, lambda key: say(f"ran {TITLES[key.method]}"))
        for warning in rig.warnings():
            say(warning)

    print(f"\n{'' if gpu else '(simulated)':<18}{'p50, ms':>9}{'p99, ms':>9}  background's throughput")
    for row in figures.rows(results, "latency"):
        throughput = text.number(row.throughput, ".0%")
        print(f"{TITLES[row.key.method]:<18}{row.latency[50]:9.2f}{row.latency[99]:9.2f}  {throughput}")
    return 1 if rig.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
