"""Clients that always have work, and the GPU time that they get."""

import statistics
import time

from harness import wait_until
from held_work import submit


def saturate(client, us=200):
    """With a queue that never drains. Returns a function for its GPU seconds so far."""
    submit(client, 10_000_000, us=us, stream="side")
    return lambda: client.completed() * us / 1e6


def in_steps(client, kernels, **arguments):
    """The same in steps that it waits for. Each kernel counts at the mean of their lengths."""
    client.do("serve", kernels=kernels, thread="server", wait=False, **arguments)
    return lambda: client.completed() * statistics.mean(kernels) / 1e6


def uses(*clocks, seconds=1.5):
    """Each one's part of the time that passes, once all have run for a moment."""
    wait_until(lambda: all(clock() > 0.03 for clock in clocks))
    time.sleep(0.2)
    start, before = time.monotonic(), [clock() for clock in clocks]
    time.sleep(seconds)
    after = [clock() for clock in clocks]
    return [(last - first) / (time.monotonic() - start) for first, last in zip(before, after, strict=True)]


def shares(*clocks, **arguments):
    """Each one's part of what they got together, which a busy machine does not change."""
    found = uses(*clocks, **arguments)
    return [use / sum(found) for use in found]


def assert_keep_to(limit, *clocks):
    """The lower bound is loose, since the simulated GPU is slow to pass a gate that has just opened."""
    use = sum(uses(*clocks))
    assert 0.6 * limit < use < limit + 0.05, f"they used {use:.3f}"
