"""What was observed of a case, and what is wrong with it."""

import re
from dataclasses import dataclass, field

PLAIN, URGENT, BACKGROUND = ROLES = ("plain", "urgent", "background")
PASSED, FAILED, NOT_INSTALLED, NOT_FINISHED = "pass", "FAIL", "not installed", "not finished"

WARNING = re.compile(r"deft\[\d+\]: (?:warning|error): (.*)")
# It is about processes outside the container, and the suite has none.
HARMLESS_WARNING = "is private to this container"


@dataclass
class Run:
    """One case in one role."""

    finished: bool = False
    error: str | None = None
    seconds: float = 0.0
    digests: list[str] = field(default_factory=list)
    counted: dict = field(default_factory=dict)  # In the measured sections, without Deft's help.
    seen: dict = field(default_factory=dict)  # The rise of Deft's counters over the same sections.
    status: dict = field(default_factory=dict)  # Deft's row for the process, afterwards.
    expected_mode: str | None = None
    kernel_names: dict = field(default_factory=dict)
    stderr: list[str] = field(default_factory=list)


def warnings_in(lines):
    matches = (WARNING.search(line) for line in lines)
    return [match[1] for match in matches if match and HARMLESS_WARNING not in match[1]]


def _problems_of_any_role(case, run):
    if len(run.digests) != 1:
        yield f"gave {len(run.digests)} different results"
    if run.counted["launches"] + run.counted["graph_launches"] == 0:
        yield "no launch was counted"
    elif case.uses_graphs and run.counted["graph_launches"] == 0:
        yield "no graph was launched"


def _problems_under_deft(role, run, plain):
    if plain.digests and run.digests != plain.digests:
        yield "the result differs from that without Deft"
    for counter, count in run.counted.items():
        if run.seen[counter] != count:
            yield f"Deft saw {run.seen[counter]} of {count} {counter.replace('_', ' ')}"
    if run.status["mode"] != run.expected_mode:
        yield f"the mode is {run.status['mode']}, not {run.expected_mode}"
    if role == URGENT:
        if run.seen["points"] > 0:
            yield "was given preemption points"
    elif run.seen["points"] == 0:
        yield "was given no preemption point"
    elif run.seen["held_seconds"] <= 0:
        yield "was never held"


def problems(case, role, runs):
    """Those known so far."""
    run = runs[role]
    found = [run.error] if run.error else []
    found += [f"Deft warned: {text}" for text in warnings_in(run.stderr)]
    if run.finished and not run.error:
        found += _problems_of_any_role(case, run)
        if role != PLAIN:
            found += _problems_under_deft(role, run, runs[PLAIN])
    return found


def verdict(case, role, runs):
    """A run cannot pass without a sound plain one to compare it with."""
    if problems(case, role, runs):
        return FAILED
    comparable = role == PLAIN or verdict(case, PLAIN, runs) == PASSED
    return PASSED if runs[role].finished and comparable else NOT_FINISHED
