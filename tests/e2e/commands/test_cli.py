"""`deft status` and `deft set` against running processes."""

import json
import os
import shutil
import subprocess

import pytest
from harness import DEFT, TIMEOUT, wait_until
from isolation import AS_NOBODY, need

NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc"]


def deft_under(prefix, rig, tmp_path, *arguments):
    """Runs a copy of the command by a relative path, since another user may not reach the build folder."""
    tmp_path.chmod(0o755)
    shutil.copy(DEFT, tmp_path)
    command = [*need(prefix), "./deft", *map(str, arguments)]
    return subprocess.run(command, env=rig.env, cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)


def priorities(*clients):
    return [client.status()["priority"] for client in clients]


def test_an_empty_status_says_where_it_looked_and_creates_nothing(rig):
    assert f"No process is using Deft in {rig.dir}" in rig.deft("status").stdout
    assert rig.status() == {"schema_version": 1, "dir": str(rig.dir), "gpus": [], "other_releases": []}
    assert not rig.dir.exists()


def test_status_lists_processes_most_urgent_first(rig):
    trainer = rig.start(priority="low", name="trainer", mode="sync")
    trainer.do("launch", count=7)
    server = rig.start(priority="high", name="server")
    server.block()

    uuid, *lines = rig.deft("status").stdout.splitlines()
    titles, first, second = (line.split() for line in lines)
    assert uuid == server.uuids[0]
    assert " ".join(titles) == (
        "PID USER NAME PRIORITY STATE MODE LAUNCHES GRAPHS BURSTS HELD SPACING DELAY GPU-TIME WASTED "
        "REQUESTS MISSES VERSION"
    )
    user = server.status()["user"] or str(os.getuid())
    assert " ".join(first[:-5]) == f"{server.pid} {user} server 75 active gate 1 0 1 0ms auto -"
    assert first[-1] == server.status()["version"]
    assert [second[i] for i in (0, 2, 3, 5, 6)] == [str(trainer.pid), "trainer", "25", "sync", "7"]


def test_a_damaged_table_does_not_hide_the_others(rig):
    client = rig.start(name="survivor")
    [table] = rig.dir.glob(f"{client.uuids[0]}*")
    damaged = table.with_stem("GPU-0.v2")
    damaged.write_bytes(b"not a table")

    for form in ([], ["--json"]):
        done = rig.deft("status", *form, check=False)
        assert done.returncode == 1
        assert "survivor" in done.stdout
        assert str(damaged) in done.stderr
    assert len(json.loads(done.stdout)["gpus"]) == 1
    assert "50 -> 25" in rig.deft("set", "survivor", "low").stdout


@pytest.mark.parametrize(
    ("name", "in_json", "in_text"),
    [
        ("a\x1b[2J\nb", "a\x1b[2J\nb", r"a\x1b[2J\x0ab"),
        ('{}%s"\\ 推理', '{}%s"\\ 推理', '{}%s"\\ 推理'),
        (os.fsdecode(b"caf\xe9"), r"caf\xe9", r"caf\xe9"),
    ],
    ids=["escape_codes", "format_marks", "not_utf8"],
)
def test_any_name_stays_text(rig, name, in_json, in_text):
    client = rig.start(name=name)
    assert client.status()["name"] == in_json
    _, _, row = rig.deft("status").stdout.splitlines()
    assert in_text in row
    for target in (name, in_text):
        assert rig.deft("set", target, "low").stdout.startswith(f"{in_text} (PID {client.pid})")


def test_set_by_pid_changes_only_that_process(rig):
    chosen, other = rig.start(), rig.start()
    rig.deft("set", chosen.pid, "HIGH")
    assert priorities(chosen, other) == [75, 50]
    rig.deft("set", chosen.pid, "--priority", "3")
    assert priorities(chosen, other) == [3, 50]


def test_set_by_name_changes_every_process_with_exactly_that_name(rig):
    clients = [rig.start(name=name) for name in ("worker", "worker", "worker2")]
    rig.deft("set", "worker", "low")
    assert priorities(*clients) == [25, 25, 50]


@pytest.mark.sim_only
def test_set_changes_a_process_on_all_of_its_gpus(rig):
    client = rig.start(devices=(0, 1), env={"SIMCUDA_DEVICES": "2"})
    rig.deft("set", client.pid, "low")
    assert [client.status(device)["priority"] for device in (0, 1)] == [25, 25]


def test_set_changes_only_the_options_that_it_is_given(rig):
    client = rig.start(name="job", sync_every="4", slo="1.6 X")

    def settings():
        row = client.status()
        return row["priority"], row["sync_every"], row["slo"]

    assert settings() == (50, "4", "1.6x")
    assert rig.deft("set", "job", "--slo", "0.02s").stdout.endswith(": deadline 1.6x -> 20ms\n")
    assert settings() == (50, "4", "20ms")
    wait_until(lambda: client.status()["deadline_seconds"] == 0.02)
    rig.deft("set", "job", "low", "--sync-every", "0.2 ms")
    assert settings() == (25, "200us", "20ms")
    rig.deft("set", "job", "--sync-every", "auto", "--slo", "none")
    assert settings() == (25, "auto", None)
    wait_until(lambda: client.status()["deadline_seconds"] is None)


def test_set_changes_the_mode(rig):
    client = rig.start()
    for wanted, in_use in (("sync", "sync"), ("auto", "gate")):
        rig.deft("set", client.pid, "--mode", wanted)
        wait_until(lambda in_use=in_use: client.status()["mode"] == in_use)


def test_set_frees_a_held_process_at_once(rig, mode):
    urgent = rig.start(priority="high")
    background = rig.start(priority="low", min_share="0", mode=mode)
    urgent.block()
    background.do("launch", count=10, thread="worker", wait=False)
    wait_until(lambda: background.status()["state"] == "held")
    rig.deft("set", background.pid, "100")
    wait_until(lambda: background.completed() == 10)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["nobody", "low"], 1, 'has the name "nobody"'),
        (["4000000000", "low"], 1, 'has the PID "4000000000"'),
        (["job", "hgih"], 2, "takes low (25), normal (50), high (75)"),
        (["job", "-1"], 2, "takes low (25), normal (50), high (75)"),
        (["job"], 2, "needs a priority"),
        (["job", "low", "--mode", "off"], 2, "--mode takes auto, gate, sync or observe"),
        (["job", "low", "--slo", "20"], 2, "--slo takes a time"),
        (["job", "low", "--sync-every", ""], 2, "--sync-every is empty"),
        (["job", "low", "--priority", "high"], 2, "--priority"),
    ],
)
def test_set_explains_a_mistake_and_changes_nothing(rig, arguments, code, message):
    client = rig.start(name="job")
    done = rig.deft("set", *arguments, check=False)
    assert done.returncode == code
    assert message in done.stderr
    assert priorities(client) == [50]


def test_another_user_can_look_but_not_set(rig, tmp_path):
    client = rig.start(name="job")
    assert str(client.pid) in deft_under(AS_NOBODY, rig, tmp_path, "status").stdout.split()
    for target in ("job", client.pid):
        done = deft_under(AS_NOBODY, rig, tmp_path, "set", target, "low")
        assert done.returncode == 1
        assert "only its owner or root" in done.stderr
    assert priorities(client) == [50]


def test_a_process_in_a_container_goes_by_its_host_pid(rig):
    first, second = (rig.start(prefix=need(NEW_PID_NAMESPACE)) for _ in range(2))
    assert [client.status()["namespace_pid"] for client in (first, second)] == [1, 1]
    assert rig.deft("set", "1", "low", check=False).returncode == 1
    rig.deft("set", second.pid, "high")
    assert priorities(first, second) == [50, 75]


def test_from_a_sibling_container_only_the_name_matches(rig, tmp_path):
    client = rig.start(name="job", prefix=need(NEW_PID_NAMESPACE))

    def sibling(*arguments):
        return deft_under(NEW_PID_NAMESPACE, rig, tmp_path, *arguments)

    [row] = json.loads(sibling("status", "--json").stdout)["gpus"][0]["processes"]
    assert (row["pid"], row["namespace_pid"]) == (None, 1)
    assert "(1)" in sibling("status").stdout.split()
    assert "only inside its own namespace" in sibling("set", "1", "low").stderr
    assert priorities(client) == [50]
    assert sibling("set", "job", "low").returncode == 0
    assert priorities(client) == [25]
