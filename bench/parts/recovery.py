"""How soon a held background works again after the urgent process is killed or stopped in mid-request."""

import random
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ..methods import DEFT_NO_SHARE
from ..plan import Job, Selection
from ..process import Worker, WorkerTimeoutError
from ..rig import Rig
from ..store import Data, Key

BACKGROUND = "spin-short"
URGENT = "spin-long"
HELD_SECONDS = 0.1
PATIENCE_SECONDS = 3.0


@dataclass
class Recovery(Job):
    """The minimum share is 0 here, since the background's slices would pass for a recovery."""

    cells: dict[Key, int]

    def needs(self, key: Key) -> list[tuple[str, str]]:
        return [(key.method, BACKGROUND)]

    def seconds(self, key: Key) -> float:
        return 0.8 * self.cells[key]

    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        victims = rig.load(rig.spawn(DEFT_NO_SHARE, URGENT, max(self.cells.values())), URGENT)
        background = rig.worker(DEFT_NO_SHARE, BACKGROUND)
        # The signal comes at varying phases of the watchdog's period.
        generator = random.Random(0)
        for key in self.cells:
            number = signal.Signals[key.variant]
            trials = [_trial(background, victim, number, generator.uniform(0.15, 0.3)) for victim in victims]
            yield key, {"samples": len(trials), "trials": trials}


def _trial(background: Worker, urgent: Worker, number: signal.Signals, delay: float) -> Data:
    background.call("repeat", workload=BACKGROUND, lead_seconds=0.02)
    urgent.send("steps", workload=URGENT)
    time.sleep(delay)
    signalled = time.monotonic()
    urgent.signal(number)
    try:
        # The reply comes when the step under way is complete.
        background.send("stop")
        boundaries = background.receive(PATIENCE_SECONDS)["boundaries"]
    except WorkerTimeoutError:
        boundaries = None
    finally:
        urgent.signal(signal.SIGCONT)
    if number == signal.SIGSTOP:
        urgent.receive()
    if boundaries is None:
        background.receive()
        return {"held": True, "seconds": PATIENCE_SECONDS, "recovered": False}
    held = not any(signalled - HELD_SECONDS < boundary <= signalled for boundary in boundaries)
    resumed = next((boundary for boundary in boundaries if boundary > signalled), signalled)
    return {"held": held, "seconds": resumed - signalled, "recovered": True}


def jobs(selection: Selection) -> Iterator[Job]:
    # The same processes serve both, so they are killed last.
    keys = [Key("recovery", BACKGROUND, URGENT, name, DEFT_NO_SHARE) for name in ("SIGSTOP", "SIGKILL")]
    yield Recovery(dict.fromkeys(keys, selection.trials))
