"""A default run of deft compare on three pairs of PyTorch programs, against what those measure themselves."""

import json
import shlex
import socket
import statistics
import sys
import time
from importlib.util import find_spec

import pytest
from comparing import compare, own_timings, windows, within
from harness import BUILD, wait_until
from scenarios import HERE, START_SECONDS

pytestmark = pytest.mark.skipif(not find_spec("torchvision"), reason="needs torch and torchvision")

# 30 requests a second, and those that it is late for follow at once.
LOAD = """
import http.client, itertools, sys, time
zero = time.monotonic()
for number in itertools.count():
    time.sleep(max(0, zero + number / 30 - time.monotonic()))
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/")
    connection.getresponse()
    connection.close()
"""
BY_HAND_SECONDS = 15


def worker(*arguments):
    return shlex.join([sys.executable, str(HERE / "compare_worker.py"), *arguments])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def steps_a_second(timings, spans):
    """A step counts with the part of it that lies within a span."""
    parts = (
        max(0, min(start + seconds, end) - max(start, begin)) / seconds
        for start, seconds in timings
        for begin, end in spans
    )
    return sum(parts) / sum(end - begin for begin, end in spans)


def percentiles(seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return {"p50_seconds": cuts[49], "p95_seconds": cuts[94], "p99_seconds": cuts[98]}


def run_by_hand(rig, commands, load):
    """Each program's own timings, and the span in which all were warm."""
    logs = [rig.root / f"by-hand-{index}.log" for index in range(len(commands))]
    path = {"PATH": f"{BUILD}:{rig.env['PATH']}"}
    started = []
    for line, log in zip(commands, logs, strict=True):
        log.touch()
        started.append(rig.start_program(["bash", "-c", f"{line} > {log}"], deft=False, env=path))
    if load:
        retried = f"until {load} 2>/dev/null; do sleep 0.5; done"
        started.append(rig.start_program(["sh", "-c", retried], deft=False))
    wait_until(lambda: all(log.read_text().count("\n") > 100 for log in logs), START_SECONDS)
    time.sleep(5)  # For the backlog of the first, slow requests.
    begin = time.monotonic()
    time.sleep(BY_HAND_SECONDS + 1)
    for process in started:
        process.kill()
    return [own_timings(log) for log in logs], [(begin, begin + BY_HAND_SECONDS)]


@pytest.mark.parametrize(
    ("urgent", "background"), [("graph", "inference"), ("two_stages", "training"), ("server", "training")]
)
def test_its_figures_and_its_promise_hold_within_a_tenth(rig, show, urgent, background):
    port = free_port()
    load = shlex.join([sys.executable, "-c", LOAD, port]) if urgent == "server" else None
    arguments = ["--urgent", worker(urgent, port), "--background", worker(background), "--json"]
    command = compare(rig, *arguments, *(["--load", load] if load else []))
    result = json.loads(rig.run(command, deft=False, timeout=600).stdout)
    show(f"{urgent} beside {background}: {result['verdict']['text']}")
    seconds = result["windows"][-1]["end_seconds"] - result["windows"][0]["start_seconds"]

    latencies, throughputs = (program["figures"] for program in result["programs"])
    requests, steps = (own_timings(program["log"]) for program in result["programs"])
    alone = steps_a_second(steps, windows(result, 1, "alone"))
    errors = {}
    for scenario, figures in latencies.items():
        for name, own in percentiles(within(requests, windows(result, 0, scenario))).items():
            errors[scenario, name] = figures[name]["value"] / own - 1
        own = steps_a_second(steps, windows(result, 1, scenario)) / alone
        errors[scenario, "throughput"] = throughputs[scenario]["throughput"]["value"] / own - 1
    show(f"the rounds took {seconds:.0f} s")
    show("errors: " + ", ".join(f"{' '.join(key)} {error:+.1%}" for key, error in errors.items()))

    chosen = result["verdict"]["scenario"] or "deft"
    commands = next(each["commands"] for each in result["scenarios"] if each["id"] == chosen)
    (requests, steps), spans = run_by_hand(rig, commands, load)
    by_hand, promised = percentiles(within(requests, spans)), latencies[chosen]
    kept = steps_a_second(steps, spans) / alone
    for name, own in by_hand.items():
        show(f"by hand, {name}: {own:.5f} for {promised[name]['value']:.5f}")
    show(f"by hand, throughput: {kept:.1%} for {throughputs[chosen]['throughput']['value']:.1%}")

    assert result["verdict"]["helps"] and seconds < 110
    assert not {key: error for key, error in errors.items() if abs(error) > 0.1}
    for name, own in by_hand.items():
        assert own <= 1.1 * promised[name]["value"] + promised[name]["margin"], name
    assert kept >= 0.9 * throughputs[chosen]["throughput"]["value"]
