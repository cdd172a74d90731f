"""Commands for `deft compare` that run the scriptable client, and the programs' own view of a run."""

import json
import shlex
from pathlib import Path

from harness import CLIENT, DEFT

HOSTILE = "</script><img src=x onerror=alert(1)>\x1b[31m\u202e'\"$(false)"
REQUEST = {"kernels": [700] * 4}  # Longer than a time slice, so that sharing slows it for certain.
STEP = {"kernels": [250] * 40}


def script(*commands):
    """A shell command that prints the client's input: `open`, and then these."""
    lines = [json.dumps(command) for command in ({"command": "open"}, *commands)]
    return shlex.join(["printf", r"%s\n", *lines])


def client(*commands):
    return f"{script(*commands)} | {shlex.quote(str(CLIENT))}"


def serving(**arguments):
    return client({"command": "serve", **arguments})


SERVER = serving(period_us=20_000, **REQUEST)
TRAINER = serving(**STEP)


def compare(rig, *arguments):
    return [DEFT, "compare", "--logs", rig.root / "logs", *arguments]


def own_timings(log):
    """The (start, seconds) of each request, from the lines that `time_requests` answers with."""
    answers = [json.loads(line) for line in Path(log).read_text().splitlines() if '"starts"' in line]
    return [pair for answer in answers for pair in zip(answer["starts"], answer["seconds"], strict=True)]


def windows(result, program, scenario):
    found = [each for each in result["windows"] if (each["program"], each["scenario"]) == (program, scenario)]
    assert [each["round"] for each in found] == list(range(1, result["rounds"] + 1))
    return [(each["start_seconds"], each["end_seconds"]) for each in found]


def within(timings, spans):
    return [seconds for start, seconds in timings if any(begin <= start < end for begin, end in spans)]
