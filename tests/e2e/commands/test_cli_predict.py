"""`deft predict`, on profiles with known answers and on one that a process saved."""

import json
import os
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "data" / "profile_v1.json"
US = 1000
SHORT_LAUNCHES = [[20 * US, 0, 0, 0]] * 1000


def name_part(text):
    """The documented rule for file names."""
    raw, digest = os.fsencode(text), 0xCBF29CE484222325
    for byte in raw:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    readable = "".join(chr(byte) if bytes([byte]).isalnum() else "_" for byte in raw[:40])
    return f"{readable}-{digest:016x}"


@pytest.fixture
def save(rig):
    def write(name, model="GPU A10", launches=SHORT_LAUNCHES, priority=25, latency_ns=1000 * US):
        profile = json.loads(EXAMPLE.read_text())
        profile |= {"name": name, "gpu_model": model, "priority": priority, "mode": "gate"}
        profile["slo"]["factor"] = 0
        profile["demand"] |= {"latency_ns": latency_ns, "rate_hz": 100, "deadline_ns": 0}
        profile["workload"] = {"requests": 1, "names": ["short", "long\x1b[2J"], "launches": launches}
        rig.profile_dir.mkdir(exist_ok=True)
        path = rig.profile_dir / f"{name_part(name)}.{name_part(model)}.json"
        path.write_text(json.dumps(profile, indent=1))
        return path

    return write


def predict(rig, *arguments):
    return json.loads(rig.deft("predict", *arguments, "--json").stdout)


def row(report, spacing=None):
    [found] = [r for r in report["spacings"] if (r["sync_every"] == spacing if spacing else r["chosen"])]
    return found


def refusal(rig, *arguments, code=1):
    done = rig.deft("predict", *arguments, check=False)
    assert (done.returncode, done.stdout) == (code, "")
    return done.stderr


def test_both_delays_match_a_calculation_by_hand(rig, save):
    save("job")
    report = predict(rig, "job", "--mode", "sync")
    assert report["workload"]["launches"] == 1000
    assert report["workload"]["alone_latency_seconds"] == pytest.approx(0.02)
    every_20 = row(report, "20")
    assert every_20["points"] == 50
    assert every_20["latency_seconds"] == pytest.approx(0.02 + 50 * 11e-6)
    assert every_20["cost"] == pytest.approx(50 * 11e-6 / 0.02)
    # The default switch, and half of a run of 400 us, less the little that time-slicing cuts off.
    assert every_20["mean_preemption_seconds"] == pytest.approx(150e-6 + 200e-6, rel=0.06)
    assert (every_20["own_misses"], every_20["urgent_misses"], report["obstacle"]) == (None, None, None)
    assert row(predict(rig, "job"), "20")["cost"] < every_20["cost"]
    assert not rig.dir.exists()


def test_the_text_marks_the_choice_and_says_what_it_assumed(rig, save):
    save("job")
    report, text = predict(rig, "job"), rig.deft("predict", "job").stdout
    [marked] = [line for line in text.splitlines() if line.endswith("<- auto")]
    assert marked.split()[0] == report["choice"] == row(report)["sync_every"]
    assert "one short request, assumed" in text
    assert [(u["name"], u["assumed"], u["priority"]) for u in report["urgent"]] == [(None, True, 75)]
    assert [r["spacing_kernels"] for r in report["spacings"] if not r["spacing_seconds"]] == [1, 4, 20]


def test_priorities_and_deadlines_move_the_choice(rig, save):
    save("job")
    save("server", priority=75)

    def chosen(*flags):
        return row(predict(rig, "job", "--urgent", "server", *flags))

    usual = chosen()["spacing_seconds"]
    assert chosen("--urgent-priority", "100")["spacing_seconds"] < usual
    assert chosen("--priority", "74")["spacing_seconds"] > usual
    tight, loose = chosen("--urgent-slo", "1.2x"), chosen("--urgent-slo", "20 ms")
    assert tight["spacing_seconds"] < usual < loose["spacing_seconds"]
    assert tight["urgent_misses"] == loose["urgent_misses"] == 0
    assert chosen("--rate", "500Hz")["shared_latency_seconds"] > chosen()["shared_latency_seconds"]
    assert chosen("--slo", "10ms")["own_misses"] == 1


def test_several_urgent_processes_come_most_urgent_first(rig, save):
    save("job")
    save("camera", priority=90)
    server = save("server", priority=75, latency_ns=0)
    report = predict(rig, "--urgent", server, "--urgent", "camera", "job", "--urgent-slo", "2x")
    assert [(u["name"], u["deadline_seconds"]) for u in report["urgent"]] == [
        ("camera", 0.002),
        ("server", 0.04),
    ]


def test_each_urgent_process_may_have_its_own_settings(rig, save):
    for name in ("job", "camera", "voice"):
        save(name)
    camera = ["--urgent", "camera", "--urgent-priority", "80", "--urgent-slo", "33ms", "--rate", "30"]
    voice = ["--urgent", "voice", "--urgent-priority", "90", "--urgent-slo", "none", "--rate", "5"]
    urgent = predict(rig, "job", *camera, *voice)["urgent"]
    assert [(u["name"], u["priority"], u["deadline_seconds"], u["rate_hz"]) for u in urgent] == [
        ("voice", 90, None, 5),
        ("camera", 80, 0.033, 30),
    ]
    done = rig.deft("predict", "job", *camera, *voice, "--urgent", "job", check=False)
    assert done.returncode == 2 and "given 2 times for 3 urgent processes" in done.stderr


def test_a_deadline_that_cannot_be_met_is_explained(rig, save):
    save("job", launches=[*SHORT_LAUNCHES[:10], [1400 * US, 0, 1, 0]])
    obstacle = predict(rig, "job", "--urgent-slo", "1.6x")["obstacle"]
    assert (obstacle["kernel"], obstacle["seconds"]) == ("long\x1b[2J", 0.0014)
    assert r"In the way: long\x1b[2J (1.400ms)" in rig.deft("predict", "job", "--urgent-slo", "1.6x").stdout
    assert "the context switch itself" in rig.deft("predict", "job", "--urgent-slo", "1.1x").stdout
    assert "takes 1.000ms undisturbed" in rig.deft("predict", "job", "--urgent-slo", "500us").stdout
    assert "job cannot meet its deadline" in rig.deft("predict", "job", "--slo", "1ms").stdout
    assert "Note" not in rig.deft("predict", "job", "--urgent-slo", "5x").stdout


def test_the_gpu_model_is_chosen_by_name_and_the_urgent_profile_follows(rig, save):
    for model, latency in (("GPU A10", 3000 * US), ("GPU A100", 2000 * US)):
        save("job", model)
        other_model = save("server", model, priority=75, latency_ns=latency)
    assert '"GPU A10", "GPU A100"; choose one with --gpu-model' in refusal(rig, "job")
    assert 'only for "GPU A10", "GPU A100"' in refusal(rig, "job", "--gpu-model", "H100")
    for model, latency in (("gpu a10", 0.003), ("a100", 0.002)):
        [urgent] = predict(rig, "job", "--gpu-model", model, "--urgent", "server")["urgent"]
        assert urgent["latency_seconds"] == latency
    assert 'only for "GPU A100"' in refusal(rig, "job", "--gpu-model", "GPU A10", "--urgent", other_model)


def test_a_damaged_profile_is_named_and_hides_no_other(rig, save):
    damaged = save("job")
    damaged.write_text(damaged.read_text()[:500])
    assert f"{damaged}: it is truncated" in refusal(rig, "job")
    save("job", "GPU B")
    done = rig.deft("predict", "job")
    assert done.stdout.startswith("job on GPU B")
    assert str(damaged) in done.stderr
    damaged.write_text(EXAMPLE.read_text())
    assert 'it is for "trainer"' in refusal(rig, "job", "--gpu-model", "A10")


@pytest.mark.parametrize("name", ["team/job", "job.json", "[a,b]", "推理 {}"])
def test_any_name_is_found(rig, save, name):
    save(name)
    assert predict(rig, name)["name"] == name
    save("low", priority=0)
    assert predict(rig, "low", "--urgent", name)["urgent"][0]["name"] == name


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["jbo"], 1, "deft run --name"),
        (["./gone.json"], 1, "no file or profile"),
        (["job", "--profile-dir", "/dev/null"], 1, "--profile-dir"),
        (["new"], 1, "no launches yet"),
        (["job", "--urgent", "new"], 1, "no latency yet"),
        (["job", "--urgent", "job"], 1, "is not more urgent"),
        (["job", "--priority", "high"], 1, "the assumed request (priority 75) is not more urgent"),
        (["job", "--urgent-slo", "20"], 2, "--urgent-slo takes a time"),
        (["job", "--mode", "off"], 2, "off is only for starting"),
        (["job", "--mode", "observe"], 2, "auto, gate or sync"),
        (["job", "--rate", "30ms"], 2, "--rate takes"),
        ([], 2, "PROFILE is required"),
    ],
)
def test_a_mistake_is_explained(rig, save, arguments, code, message):
    save("job")
    save("new", launches=[], priority=75, latency_ns=0)
    assert message in refusal(rig, *arguments, code=code)


def test_an_equal_priority_preempts_only_with_a_deadline(rig):
    report = predict(rig, EXAMPLE, "--urgent", EXAMPLE)
    assert report["urgent"][0]["deadline_seconds"] == 0.00512
    assert predict(rig, EXAMPLE, "--urgent", EXAMPLE, "--slo", "none")["urgent"] == report["urgent"]


def test_it_reads_what_a_process_saved(rig):
    client = rig.start(priority="low", name="job", mode="sync")
    client.do("serve", kernels=[200] * 8, requests=20)
    assert client.exit() == 0
    report = predict(rig, "job")
    assert (report["priority"], report["mode"], report["workload"]["launches"]) == (25, "sync", 8)
    assert report["workload"]["longest"]["kernel"] == "spin"
