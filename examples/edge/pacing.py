"""The main loop of the three programs."""

import itertools
import statistics
import time
from collections.abc import Callable


def repeat(work: Callable[[], object], period: float, count: int | None) -> None:
    """Calls `work` in each period, and prints its latency. Like a camera, it drops what it is late for."""
    milliseconds = []
    for number in itertools.islice(itertools.count(1), count):
        if period:
            time.sleep(-time.monotonic() % period)
        start = time.monotonic()
        work()
        milliseconds.append(1000 * (time.monotonic() - start))
        if len(milliseconds) == 100 or number == count:
            print(
                f"p50 {statistics.median(milliseconds):.2f} ms, worst {max(milliseconds):.2f} ms", flush=True
            )
            milliseconds.clear()
