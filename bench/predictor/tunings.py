"""The settings that are compared, each under the name that its cells carry."""

from ..methods import sync_name

SWEEP, FINAL = "sweep", "final"  # The stages, as the variant of a cell's key.

AUTO = "auto"
AUTO_SYNC = "auto-sync"
AUTO_DEADLINE = "auto-deadline"
GATES = ("gate-1", "gate-4", "gate-20")
SYNCS = tuple(map(sync_name, (1, 4, 20)))
FIXED = GATES + SYNCS

# These stand for a fixed setting that is known only once the pair has run.
PAPER = "paper"
BEST_GATE = "best-gate"
BEST_FIXED = "best-fixed"
BEST_SYNC = "best-single-sync"

DEADLINE_FACTOR = 1.6
PAPER_SPACINGS = (1, 2, 4, 8, 10, 20, 50, 100, 500, 1000)
PAPER_SYNC_MS = 0.0115


def paper_spacing(kernels: int, mean_ms: float, queue_depth: int) -> int:
    """The rule of Xia et al. (2023): the least sum of the preemption delay and the syncs' cost."""
    return min(PAPER_SPACINGS, key=lambda k: min(k, queue_depth) * mean_ms + PAPER_SYNC_MS * (kernels // k))


def background_flags(tuning: str) -> list[str]:
    """For `deft set`."""
    automatic = {AUTO: "auto-auto", AUTO_DEADLINE: "auto-auto", AUTO_SYNC: "sync-auto"}
    mode, spacing = automatic.get(tuning, tuning).split("-")
    return ["--mode", mode, "--sync-every", spacing]


def urgent_flags(tuning: str) -> list[str]:
    return ["--slo", f"{DEADLINE_FACTOR}x" if tuning == AUTO_DEADLINE else "none"]
