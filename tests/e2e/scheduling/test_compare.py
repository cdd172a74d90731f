"""One whole run of `deft compare`: a server under an open-loop load, beside a job of two processes."""

import json
import os
import shlex
import statistics
import sys
from pathlib import Path

import pytest
from comparing import HOSTILE, REQUEST, STEP, compare, own_timings, script, windows, within
from harness import BUILD, CLIENT, wait_until

PERIOD = 0.02
# It keeps to its schedule whatever the server does, so requests pile up in the pipe during a pause.
LOAD = f"""
import itertools, sys, time
with open(sys.argv[1], "w", buffering=1) as pipe:
    zero = time.monotonic()
    print(zero, flush=True)
    for number in itertools.count():
        time.sleep(max(0, zero + number * {PERIOD} - time.monotonic()))
        print({json.dumps({"command": "time_requests", "pauses_us": [3000], **REQUEST})!r}, file=pipe)
"""


@pytest.fixture(scope="module")
def result(module_rig):
    rig, pipe = module_rig, module_rig.root / "requests"
    os.mkfifo(pipe)
    server = f"({script()}; cat {pipe}) | {CLIENT} # {HOSTILE}"
    step = json.dumps({"command": "time_requests", "pauses_us": [0], **STEP})
    worker = f"({script()}; yes '{step}') | {CLIENT}"
    arguments = [
        "--urgent",
        server,
        "--slo",
        "8 ms",
        "--name",
        HOSTILE,
        "--background",
        f"{worker} & {worker}",
    ]
    arguments += ["--load", shlex.join([sys.executable, "-c", LOAD, str(pipe)])]
    done = rig.run(
        compare(rig, *arguments, "--duration", "7s", "--rounds", "2", "--json"), deft=False, timeout=120
    )
    assert done.stdout.isascii()
    assert "Round 2 of 2\n" in done.stderr
    assert not {"\x1b", "\u202e"} & set(done.stderr)
    assert rig.processes() == []
    return json.loads(done.stdout)


def test_latencies_agree_with_the_server_s_own(result):
    assert result["schema_version"] == 1
    server = result["programs"][0]
    timings = own_timings(server["log"])
    for scenario, figures in server["figures"].items():
        own = within(timings, windows(result, 0, scenario))
        assert figures["p50_seconds"]["value"] == pytest.approx(statistics.median(own), rel=0.3), scenario
        assert figures["requests"] == pytest.approx(len(own), rel=0.2, abs=4), scenario
        late = statistics.fmean(seconds > 0.008 for seconds in own)
        assert figures["misses"]["value"] == pytest.approx(late, abs=0.25), scenario


def test_requests_that_keep_the_gpu_busy_are_not_taken_for_host_work(result):
    assert result["programs"][0]["figures"]["alone"]["gpu_share"] > 0.5


def test_throughput_agrees_with_the_workers_own(result):
    job = result["programs"][1]
    timings = own_timings(job["log"])

    def steps_a_second(scenario):
        spans = windows(result, 1, scenario)
        return len(within(timings, spans)) / sum(end - begin for begin, end in spans)

    for scenario, figures in job["figures"].items():
        own = steps_a_second(scenario) / steps_a_second("alone")
        assert figures["throughput"]["value"] == pytest.approx(own, rel=0.2), scenario


def test_alone_means_that_all_other_processes_stand_still(result):
    for program, other in ((0, 1), (1, 0)):
        assert within(own_timings(result["programs"][other]["log"]), windows(result, program, "alone")) == []


def test_the_scenarios_differ_as_they_should(result):
    p50 = {name: each["p50_seconds"]["value"] for name, each in result["programs"][0]["figures"].items()}
    assert max(p50["alone"], p50["deft-no-deadlines"]) < p50["time-sliced"]


def test_the_backlog_of_a_pause_is_not_measured(result):
    server = result["programs"][0]
    zero = float(Path(server["log"]).with_name("load-1.log").read_text().split()[0])
    waits = [(start, start - zero - n * PERIOD) for n, (start, _) in enumerate(own_timings(server["log"]))]
    longest = max(wait for _, wait in waits)
    assert longest > 0.5
    # Time-slicing follows the pause. The first request that it measures has hardly had to wait.
    assert min(within(waits, [span])[0] for span in windows(result, 0, "time-sliced")) < longest / 3


def test_the_printed_commands_start_the_programs_with_those_settings(result, module_rig):
    rig = module_rig
    server, job = next(each["commands"] for each in result["scenarios"] if each["id"] == "deft-closer")
    assert (server + job).isprintable()
    path = {"PATH": f"{BUILD}:{rig.env['PATH']}"}
    started = [rig.start_program(["bash", "-c", line], deft=False, env=path) for line in (server, job)]
    urgent, *workers = wait_until(lambda: len(rows := rig.processes()) == 3 and rows)
    assert (urgent["name"], urgent["priority"], urgent["slo"]) == (HOSTILE, 75, "8ms")
    assert {(row["priority"], row["sync_every"]) for row in workers} == {(25, job.split()[5])}
    for process in started:
        process.kill()


def test_names_and_commands_stay_text(result):
    server = result["programs"][0]
    assert server["name"] == HOSTILE
    assert server["command"].endswith(HOSTILE)
    assert result["verdict"]["text"].replace("\n", "").isprintable()
    page = Path(result["page"]).read_text()
    assert "<img" not in page
    data = page.partition('type="application/json">')[2].partition("</script>")[0]
    assert json.loads(data)["programs"] == result["programs"]
