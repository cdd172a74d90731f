"""Checks that programs behave the same under Deft, as the urgent process and as the background.

The cases inherit DEFT_* variables, except for the priority and the table's folder. The exit code is 0 if
every installed case passed, and there was one.
"""

import argparse
import os
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import machine

from .catalog import GROUPS
from .results import Results
from .stage import caller_options
from .suite import Suite

ROOT = Path(__file__).resolve().parents[3]


def positive(text):
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse(arguments, names):
    parser = argparse.ArgumentParser(prog="scripts/compat.sh", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    build_dir = os.environ.get("BUILD_DIR", ROOT / "build")
    add("--build-dir", type=Path, default=build_dir, metavar="DIR", help="use this build as it is")
    add("--output", type=Path, metavar="DIR", help="for the results (default: compat/ in the build)")
    add("--only", type=lambda text: text.split(","), default=names, metavar="A,B", help="run these cases")
    add("--list", action="store_true", help="name the cases and exit")
    cores = len(os.sched_getaffinity(0))
    add("--jobs", type=positive, default=cores, metavar="N", help="groups at once (default: one a core)")
    add(
        "--timeout",
        type=positive,
        default=30,
        metavar="SECONDS",
        help="for one step of a case, and thrice that to load a framework (default: 30)",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.only if name not in names]:
        parser.error(f"no such case: {', '.join(map(repr, unknown))}; see --list")
    return options


def main(arguments=None, groups=GROUPS):
    options = parse(arguments, [case.name for group in groups for case in group.cases])
    groups = [replace(each, cases=tuple(c for c in each.cases if c.name in options.only)) for each in groups]
    cases = [case for group in groups for case in group.cases]
    if options.list:
        print("\n".join(f"{case.name:18} {case.title}" for case in cases))
        return 0

    build_dir = options.build_dir.resolve()
    for name in ("libdeft.so", "deft", "tests/bin/cuda_client"):
        if not (build_dir / name).exists():
            sys.exit(f"error: {build_dir / name} is missing; build with -DDEFT_BUILD_TESTS=ON")
    if (gpu := machine.gpu_name()) is None:
        sys.exit("error: the suite needs a GPU, and the driver shows none")
    output = options.output or build_dir / "compat"
    try:
        results = Results(output, cases, {"gpu": gpu, **machine.describe(build_dir, False)}, caller_options())
    except OSError as error:
        sys.exit(f"error: cannot write the results: {error}")

    with tempfile.TemporaryDirectory(prefix="deft-compat-", ignore_cleanup_errors=True) as scratch:
        suite = Suite(results, build_dir, Path(scratch), options.timeout)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: suite.interrupt())
        suite.run(groups, options.jobs)
    print(f"\n{results.markdown()}\nThe table, its JSON and failures.log are in {output}")
    return 0 if results.succeeded() else 1


if __name__ == "__main__":
    sys.exit(main())
