"""Submitting work that may be held, and telling what became of it."""

from harness import checksum_of, stays, wait_until


def submit(client, count, **arguments):
    """On a thread of its own, since a sync point blocks the caller."""
    client.do("launch", count=count, thread="worker", wait=False, **arguments)


def is_held(client, completed=0):
    wait_until(lambda: client.status()["state"] == "held")
    return stays(lambda: client.completed() == completed)


def finishes(client, count):
    wait_until(lambda: client.completed() == count)
    return client.checksum() == checksum_of(range(1, count + 1))
