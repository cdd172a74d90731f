"""The benchmark's command line."""

import argparse
import os
import re
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from .methods import ALONE, DEFT, MPS, TIME_SLICING, Method, built_in, sync_name
from .parts import PARTS, QUICK_PARTS
from .plan import Selection
from .workloads import MODELS, NATIVE, SPIN, WORKLOADS, Role

DEFAULT_BUILD_DIR = Path(os.environ.get("BUILD_DIR") or Path(__file__).resolve().parents[1] / "build")
QUICK = {"requests": 150, "pairs": 8}


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in text.split(",")))


def _counts(text: str) -> list[int]:
    return [at_least(1)(name) for name in _names(text)]


def _workloads(role: Role) -> list[str]:
    return [
        name for name, workload in WORKLOADS.items() if workload.role == role and workload.framework != NATIVE
    ]


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        prog="scripts/bench.sh",
        description="Compares ways of sharing a GPU between an urgent process and a background one. "
        "Results are saved as they come, and cells that are finished are not measured again.",
        allow_abbrev=False,
    )
    add = result.add_argument
    add(
        "mode",
        nargs="?",
        choices=["run", "plan", "report"],
        default="run",
        help="plan lists the cells left and the time they take; neither it nor report needs a GPU",
    )
    add("--build-dir", type=Path, default=DEFAULT_BUILD_DIR, metavar="DIR", help="use this build as it is")
    add("--output", type=Path, default=Path("bench-results"), metavar="DIR", help="default: %(default)s")
    add("--merge", type=Path, action="append", default=[], metavar="JSON", help="take in earlier results")
    add("--redo", action="store_true", help="measure the selected cells again, finished or not")
    add("--simulated", action="store_true", help="run spin kernels on the simulated driver")
    size = result.add_mutually_exclusive_group().add_argument
    size("--quick", action="store_true", help="the main pairs and methods only, in about a minute")
    size("--full", action="store_true", help="every method for every pair and kind of arrivals")
    add("--parts", type=_names, metavar="A,B", help=f"of {', '.join(PARTS)}")
    add("--backgrounds", type=_names, metavar="A,B", help=f"of {', '.join(_workloads('background'))}")
    add("--urgents", type=_names, metavar="A,B", help=f"of {', '.join(_workloads('urgent'))}")
    add(
        "--methods",
        type=_names,
        metavar="A,B",
        help=f"of {TIME_SLICING}, {MPS}, sync-K, {DEFT} and the peers",
    )
    add(
        "--predictor-pairs",
        type=_names,
        metavar="A,B",
        help=f"by background, of {', '.join(pair.background for pair in MODELS.predictor_pairs)}",
    )
    add(
        "--crowds",
        type=_counts,
        metavar="N,N",
        help=f"the numbers of background processes (default: {','.join(map(str, MODELS.crowds))})",
    )
    add("--sync-every", type=_counts, default=[1, 4], metavar="K,K", help="for sync-K (default: 1,4)")
    add(
        "--peer",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "URGENT", "BACKGROUND"),
        help="another method, as the command prefixes of its two processes; outside the parts latency and "
        "cost it runs only if --methods names it",
    )
    add(
        "--side-stream",
        action="append",
        default=[],
        metavar="NAME",
        help="this peer avoids the default stream",
    )
    add("--requests", type=at_least(2), metavar="N", help=f"for a row (default: {Selection.requests})")
    add("--pairs", type=at_least(2), metavar="N", help=f"for a cost (default: {Selection.pairs})")
    add("--trials", type=at_least(1), metavar="N", help=f"of recovery (default: {Selection.trials})")
    add(
        "--seconds",
        type=at_least(1),
        metavar="N",
        help=f"of a steady state (default: {Selection.seconds:.0f})",
    )
    add(
        "--time-limit", type=at_least(1), metavar="SECONDS", help="start no further group of cells after this"
    )
    return result


def _check(option: str, names: Collection[str] | None, known: Collection[str]) -> None:
    for name in names or ():
        if name not in known:
            raise ValueError(f"{option}: {name!r} is not one of: {', '.join(known) or '(none)'}")


def methods(arguments: argparse.Namespace) -> dict[str, Method]:
    found = built_in(arguments.sync_every)
    for name, urgent, background in arguments.peer:
        if name in (*found, ALONE) or not re.fullmatch(r"[^\W_][\w.+=%-]*", name):
            raise ValueError(f"--peer: {name!r} must be a new name of letters, digits and . _ + = % -")
        for prefix in (urgent, background):
            try:
                shlex.split(prefix)
            except ValueError as error:
                raise ValueError(f"--peer: cannot split {prefix!r}: {error}") from error
        prefixes: dict[Role, str] = {"urgent": urgent, "background": background}
        found[name] = Method(name, prefixes=prefixes, side_stream=name in arguments.side_stream)
    _check("--side-stream", arguments.side_stream, [peer[0] for peer in arguments.peer])
    return found


def parts(arguments: argparse.Namespace) -> list[str]:
    _check("--parts", arguments.parts, PARTS)
    chosen = arguments.parts or (QUICK_PARTS if arguments.quick else PARTS)
    return [part for part in PARTS if part in chosen]  # An early part must not disturb a later one.


def selection(arguments: argparse.Namespace) -> Selection:
    suite = SPIN if arguments.simulated else MODELS
    peers = [peer[0] for peer in arguments.peer]
    mps = [MPS] * (not arguments.simulated)
    every = (TIME_SLICING, *mps, *map(sync_name, arguments.sync_every), DEFT, *peers)
    rivals = (TIME_SLICING, *mps * (not arguments.quick), DEFT, *peers)
    _check("--methods", arguments.methods, (ALONE, *every))
    named = tuple(name for name in arguments.methods or () if name != ALONE)
    framework = WORKLOADS[suite.urgents[0]].framework
    roles: tuple[Role, ...] = ("background", "urgent")
    for role in roles:
        usable = [name for name in _workloads(role) if WORKLOADS[name].framework == framework]
        _check(f"--{role}s", getattr(arguments, f"{role}s"), usable)
    pairs = {pair.background: pair for pair in suite.predictor_pairs}
    _check("--predictor-pairs", arguments.predictor_pairs, pairs)
    given = {name: getattr(arguments, name) for name in ("requests", "pairs", "trials", "seconds")}
    sizes = {**(QUICK if arguments.quick else {}), **{name: value for name, value in given.items() if value}}
    return Selection(
        suite=suite,
        backgrounds=arguments.backgrounds
        or suite.backgrounds + suite.other_backgrounds * (not arguments.quick),
        urgents=arguments.urgents or suite.urgents,
        methods=named or (rivals if arguments.quick else every),
        rival_methods=named or rivals,
        main_methods=named or (TIME_SLICING, DEFT),
        serving_methods=named or (TIME_SLICING, *mps, DEFT),
        named_workloads=(*(arguments.backgrounds or ()), *(arguments.urgents or ())),
        crowds=tuple(sorted(arguments.crowds or suite.crowds)),
        predictor_pairs=tuple(pairs[name] for name in arguments.predictor_pairs or pairs),
        full=arguments.full,
        quick=arguments.quick,
        **sizes,
    )
