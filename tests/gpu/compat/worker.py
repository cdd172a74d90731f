"""Runs Python cases on command. native/protocol.cuh answers the same commands.

prepare   sets a case up and warms it up; answers its `digests`, and `versions`
measure   repeats its step for SECTION_SECONDS; answers `digests`, and its own count of `kernels` and `graphs`
finish    cleans up

An exception is answered with `error`, so that the next case can still run.
"""

import contextlib
import faulthandler
import hashlib
import pkgutil
import signal
import sys
import time
import traceback

import numpy

from bench.worker import obey

# torch.compile records its graph in the second call, and replays it from the third.
WARM_UP_STEPS = 3
# Long enough to meet many of the rival's requests.
SECTION_SECONDS = 0.25


def digest(arrays):
    """Refuses what would compare as equal whatever had been computed."""
    arrays = [numpy.asarray(array) for array in arrays]
    if not arrays or not all(numpy.isfinite(each).all() and each.min() < each.max() for each in arrays):
        raise ValueError("the result is constant or not finite")
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()[:16]


class Commands:
    def __init__(self):
        self._case = contextlib.ExitStack()

    def prepare(self, body, counter, needs):
        self._count = pkgutil.resolve_name(counter)
        self._step = self._case.enter_context(contextlib.contextmanager(pkgutil.resolve_name(body))())
        digests = {digest(self._step()) for _ in range(WARM_UP_STEPS)}
        versions = {name: getattr(pkgutil.resolve_name(name), "__version__", "unknown") for name in needs}
        return {"digests": sorted(digests), "versions": versions}

    def measure(self):
        digests = set()

        def section():
            end = time.monotonic() + SECTION_SECONDS
            while not digests or time.monotonic() < end:
                digests.add(digest(self._step()))

        return {**self._count(section), "digests": sorted(digests)}

    def finish(self):
        self._case.close()
        return {}

    def answer(self, command, **arguments):
        try:
            return getattr(self, command)(**arguments)
        except Exception as error:
            traceback.print_exc()
            sys.stderr.flush()
            return {"error": traceback.format_exception_only(error)[0].strip().partition("\n")[0]}


if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # The runner asks where a process hangs.
    obey(Commands().answer)
