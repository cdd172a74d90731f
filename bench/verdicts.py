"""A target, and the verdict on it."""

from typing import NamedTuple

from . import text

NOT_MEASURED = "not measured"


class Target(NamedTuple):
    goal: str
    case: str
    measured: str
    verdict: str


def judge(goal: str, case: str, value: float | None, form: str, most: float, least: float = -1e9) -> Target:
    if value is None:
        return Target(goal, case, text.MISSING, NOT_MEASURED)
    return Target(goal, case, form.format(value), "met" if least <= value <= most else "MISSED")


def remark(target: Target, applies: bool, words: str) -> Target:
    return target._replace(verdict=f"{target.verdict} ({words})") if applies else target
