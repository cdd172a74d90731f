"""Urgent requests beside long matrix products, which Deft cuts, and with the same Deft leaving them whole."""

from collections.abc import Iterator

from ..arrivals import RANDOM_AFTER_CHECKS
from ..methods import DEFT, DEFT_WHOLE
from ..plan import Job, Selection
from .latency import compare

PART = "products"


def jobs(selection: Selection) -> Iterator[Job]:
    methods = [*selection.serving_methods, *[DEFT_WHOLE] * (DEFT in selection.serving_methods)]
    for background in selection.narrowed(selection.suite.long_products):
        yield compare(PART, background, selection.urgents, RANDOM_AFTER_CHECKS, methods, selection.requests)
