"""The ways of sharing a GPU that are compared. Each is only a way to start the two processes."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .workloads import Role

ALONE = "alone"  # Not a Method: the urgent process of TIME_SLICING, with nothing else running.
TIME_SLICING = "time-slicing"
MPS = "mps"
DEFT = "deft"
DEFT_NO_URGENT = "deft-no-urgent"
DEFT_SHARE = "deft-share"
DEFT_NO_SHARE = "deft-no-share"
DEFT_WHOLE = "deft-whole"
DEFT_TUNED = "deft-tuned"  # Its options are changed with `deft set` as it runs.
DEFT_DEADLINE = "deft-deadline"  # Not a Method: the processes of DEFT, while the urgent one has a deadline.
DEFT_AGAIN = "deft-again"  # Not a Method: the processes of DEFT, once they have checked their products.
SHARE_PERCENT = 10
DEADLINE_MS = 10


@dataclass(frozen=True)
class Method:
    name: str
    variables: Mapping[Role, Mapping[str, str]] = field(default_factory=dict)
    prefixes: Mapping[Role, str] = field(default_factory=dict)
    preloads_deft: bool = False
    side_stream: bool = False
    roles: tuple[Role, ...] = ("urgent", "background")

    @property
    def is_peer(self) -> bool:
        return bool(self.prefixes)

    def prefix(self, role: Role) -> list[str]:
        return shlex.split(self.prefixes.get(role, ""))

    def environment(self, role: Role, build_dir: Path) -> dict[str, str]:
        preload = {"LD_PRELOAD": str(build_dir / "libdeft.so")} if self.preloads_deft else {}
        return {**preload, **self.variables.get(role, {})}

    def setup(self) -> str:
        """All that sets it apart, as recorded with its results."""
        sides = []
        for role in self.roles:
            words = [f"{name}={value}" for name, value in self.variables.get(role, {}).items()]
            sides.append(f"{role}: {shlex.join(words + self.prefix(role)) or 'plain'}")
        return "; ".join(sides + ["on side streams"] * self.side_stream)


def _deft(name: str, roles: tuple[Role, ...] = ("urgent", "background"), **background: str) -> Method:
    variables: dict[Role, dict[str, str]] = {
        "urgent": {"DEFT_PRIORITY": "high"},
        "background": {"DEFT_PRIORITY": "low", **background},
    }
    return Method(name, variables, preloads_deft=True, roles=roles)


def sync_name(every: int) -> str:
    return f"sync-{every}"


def is_rival(name: str) -> bool:
    """Whether a method in the results is MPS or a peer."""
    return name == MPS or not (
        name in (ALONE, DEFT_DEADLINE, DEFT_AGAIN, *built_in([])) or re.fullmatch(r"sync-\d+", name)
    )


def built_in(sync_every: list[int]) -> dict[str, Method]:
    methods = [
        Method(TIME_SLICING),
        Method(
            MPS,
            {"urgent": {"CUDA_MPS_CLIENT_PRIORITY": "0"}, "background": {"CUDA_MPS_CLIENT_PRIORITY": "1"}},
        ),
        *(_deft(sync_name(k), DEFT_MODE="sync", DEFT_SYNC_EVERY=str(k)) for k in sync_every),
        _deft(DEFT),
        _deft(DEFT_TUNED),
        _deft(DEFT_WHOLE, DEFT_CUT="off"),
        _deft(DEFT_NO_URGENT, roles=("background",)),
        _deft(DEFT_SHARE, DEFT_MIN_SHARE=f"{SHARE_PERCENT}%"),
        _deft(DEFT_NO_SHARE, DEFT_MIN_SHARE="0%"),
    ]
    return {method.name: method for method in methods}
