"""Urgent requests that copy their input and result, beside a background that only makes large copies."""

from collections.abc import Iterator

from ..arrivals import SHORT_PAUSES
from ..methods import TIME_SLICING
from ..plan import Job, Selection
from ..store import Key
from .cost import Cost
from .latency import compare

URGENT = "spin-transfers"


def jobs(selection: Selection) -> Iterator[Job]:
    for background in selection.suite.copies:
        job = compare(
            "copies", background, [URGENT], SHORT_PAUSES, selection.main_methods, selection.requests
        )
        job.rounds = 1
        yield job
        keys = [
            Key("copies", background, "", "", name) for name in selection.main_methods if name != TIME_SLICING
        ]
        yield Cost(dict.fromkeys(keys, selection.pairs), URGENT, selection.suite.eager_urgent)
