"""The time per token of an urgent language model. A request here is one token."""

from collections.abc import Iterator

from ..arrivals import GENERATIONS
from ..methods import TIME_SLICING
from ..plan import Job, Selection
from .latency import compare


def jobs(selection: Selection) -> Iterator[Job]:
    suite = selection.suite
    for background in selection.chosen(suite.model_backgrounds) or selection.backgrounds:
        job = compare(
            "tokens", background, [suite.decoder], GENERATIONS, selection.main_methods, selection.requests
        )
        # The tail is made of each generation's first token, so it takes more to settle.
        job.cells = {
            key: count * (1 if key.method == TIME_SLICING else 2) for key, count in job.cells.items()
        }
        yield job
