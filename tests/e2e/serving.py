"""Clients that serve streams of requests, and what the predictor makes of them."""

import contextlib
import time

import pytest
from harness import TIMEOUT

SHORT_KERNELS = [100] * 40  # Microseconds each.


@contextlib.contextmanager
def serving(client, kernels=SHORT_KERNELS, **arguments):
    """Runs `serve` on a thread of the client's. A failing test leaves it to be killed."""
    client.do("serve", kernels=kernels, thread="server", wait=False, **arguments)
    yield
    client.do("stop")
    client.do("join", thread="server")


def row_when(client, condition):
    """The client's first status row that meets the condition."""
    deadline = time.monotonic() + TIMEOUT
    while not condition(row := client.status()):
        assert time.monotonic() < deadline, f"the last row was {row}"
        time.sleep(0.03)  # Each look starts a process, which disturbs the timing of the requests.
    return row


def forecast_when(client, condition=bool):
    return row_when(client, lambda row: row["forecast"] and condition(row["forecast"]))["forecast"]


def forecast_of(client, kernels=SHORT_KERNELS):
    """Waits for a forecast that has these kernels' count and GPU time."""
    expected = (len(kernels), pytest.approx(sum(kernels) / 1e6, rel=0.25))
    return forecast_when(client, lambda forecast: (forecast["launches"], forecast["gpu_seconds"]) == expected)


def learn_demand(client, kernel_us=500):
    """Serves separate requests until the client knows its latency, and returns its demand."""
    with serving(client, [kernel_us], period_us=kernel_us + 5000):
        client_row = row_when(client, lambda row: row["bursts"] > 20 and row["demand"])
    return client_row["demand"]


def points_in_a_request(client, kernels=SHORT_KERNELS):
    before = client.status()["points"]
    client.do("serve", kernels=kernels, requests=1)
    return client.status()["points"] - before
