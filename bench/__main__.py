"""The benchmark's entry point. It exits with 1 if a method failed or it was interrupted, 2 on wrong use."""

import argparse
import dataclasses
import shlex
import sys
import time
from datetime import datetime, timezone
from importlib.util import find_spec

from . import figures, machine, options, report, session, text
from .console import say
from .methods import Method
from .parts import PARTS
from .plan import Job, setup_of
from .process import NATIVE_CLIENT
from .store import FILE_NAME, Key, Results, ResultsError
from .targets import targets
from .workloads import NATIVE


def write_outputs(results: Results, arguments: argparse.Namespace) -> None:
    # matplotlib takes a second to import, which --help and plan need not wait for.
    from .plot import plot
    from .predictor.plot import plot_forecasts

    rows = [figures.row(results, key) for key, cell in results.cells.items() if "windows" in cell]
    results.save(
        arguments.output / FILE_NAME,
        targets=[target._asdict() for target in targets(results)],
        rows=[{**dataclasses.asdict(row), "key": row.key._asdict()} for row in rows],
        costs=[{"key": key._asdict(), **cost._asdict()} for key, cost in figures.costs(results).items()],
    )
    (arguments.output / "report.md").write_text(report.markdown(results), encoding="utf-8")
    plot(results, arguments.output / report.PLOT_NAME)
    plot_forecasts(results, arguments.output)
    print(report.targets_table(results), flush=True)
    say(f"the report is {arguments.output / 'report.md'}")


def run(jobs: list[Job], results: Results, methods: dict[str, Method], arguments: argparse.Namespace) -> bool:
    """Whether all went well."""
    deadline = time.monotonic() + (arguments.time_limit or float("inf"))
    build_dir, simulated = arguments.build_dir.resolve(), arguments.simulated
    if missing := machine.missing_files(build_dir, simulated):
        raise ValueError(f"missing {', '.join(missing)}; run scripts/build.sh or give --build-dir")
    packages = {module.partition(".")[0] for module in session.imports(jobs)}
    if absent := sorted(package for package in packages if not find_spec(package)):
        raise ValueError(
            f"{sys.executable} lacks {', '.join(absent)}; install it there, or leave out the part serving"
        )
    gpu = "simulated" if simulated else machine.gpu_name()
    if gpu is None:
        raise ValueError("there is no usable GPU; --simulated runs the harness without one")
    if "pytorch" in session.frameworks(jobs) and not all(map(find_spec, ("torch", "torchvision"))):
        raise ValueError(
            f"{sys.executable} lacks torch or torchvision; install them there, "
            "or set PYTHON to an interpreter that has them, scipy and matplotlib"
        )
    if NATIVE in session.frameworks(jobs) and not (build_dir / NATIVE_CLIENT).exists():
        raise ValueError(f"missing {build_dir / NATIVE_CLIENT}; build the tests, or leave out the part crowd")
    name = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    about = {"gpu": gpu, "arguments": shlex.join(sys.argv[1:]), **machine.describe(build_dir, simulated)}
    results.add_run(name, {"simulated": simulated, **about})
    if len({each["libdeft_sha256"] for each in results.runs.values()}) > 1:
        say("note: earlier results here come from another build of Deft; --redo measures them again")
    wanted = {key: samples for job in jobs for key, samples in job.cells.items()}
    finished = set()

    def on_cell(key: Key) -> None:
        results.save(arguments.output / FILE_NAME)
        if results.has(key, setup_of(key, methods), wanted[key]):
            finished.add(key)
        say(f"{len(finished)}/{len(wanted)} {'simulated ' * simulated}{text.progress(results, key)}")

    interrupted = False
    with session.open_rig(build_dir, simulated, methods) as rig:
        try:
            session.measure(rig, jobs, results, name, methods, on_cell, deadline)
        except KeyboardInterrupt:
            interrupted = True
        results.runs[name].update(failed=rig.failures, skipped=rig.skipped, warnings=rig.warnings())
        for warning in rig.warnings():
            say(warning)
        write_outputs(results, arguments)
    if len(finished) < len(wanted):
        say(f"{len(wanted) - len(finished)} cells are unfinished; the same command resumes")
    return not (interrupted or rig.failures)


def main(arguments: argparse.Namespace) -> int:
    results = Results()
    saved = arguments.output / FILE_NAME
    for path in [saved] * saved.exists() + arguments.merge:
        results.merge(path)
    if arguments.mode == "report":
        if not results.cells:
            raise ValueError(f"there are no results in {saved}; give --output or --merge")
        jobs = []
    else:
        methods, selection = options.methods(arguments), options.selection(arguments)
        if results.runs and results.simulated != arguments.simulated:
            raise ValueError("simulated and real results cannot be mixed; use another --output")
        planned = [job for part in options.parts(arguments) for job in PARTS[part](selection)]
        jobs = session.pending(planned, Results() if arguments.redo else results, methods)
        if jobs:
            seconds = session.estimate(jobs)
            shares = ", ".join(f"{part} {value:.0f}" for part, value in seconds.items())
            say(f"{sum(len(job.cells) for job in jobs)} cells, about {sum(seconds.values()):.0f} s: {shares}")
        else:
            say("nothing is left to measure")
    if arguments.mode == "plan":
        for job in jobs:
            print("\n".join(f"{job.seconds(key):5.1f} s  {key}" for key in job.cells))
        return 0
    arguments.output.mkdir(parents=True, exist_ok=True)
    if jobs:
        return 0 if run(jobs, results, methods, arguments) else 1
    write_outputs(results, arguments)
    return 0


if __name__ == "__main__":
    parser = options.parser()
    try:
        sys.exit(main(parser.parse_args()))
    except (ValueError, OSError, ResultsError) as error:
        say(f"error: {error}")
        sys.exit(2)
