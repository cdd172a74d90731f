"""Progress lines."""

import sys
import time

_START = time.monotonic()


def printable(text: str) -> str:
    """Keeps workers' logs and users' names from driving the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def say(text: str) -> None:
    print(f"[{time.monotonic() - _START:4.0f} s] {printable(text)}", file=sys.stderr, flush=True)
