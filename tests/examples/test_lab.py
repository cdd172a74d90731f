"""examples/lab/, in real shells and the real JupyterHub."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from deployed import EXAMPLES, STRICT, assert_holds, priorities, stand_in
from harness import LIBDEFT, TIMEOUT

LAB = EXAMPLES / "lab"
SHELLS = ["dash", "bash", "zsh"]


def login(shell):
    """Reads the profile twice, as a login shell within another does."""
    return [shutil.which(shell), "-euc", '. "$0"; . "$0"; exec "$@"', LAB / "profile.sh"]


def preload_after_login(rig, shell, **variables):
    command = [*login(shell), "/bin/sh", "-c", 'echo "${LD_PRELOAD-unset}"']
    return rig.run(command, deft=False, env=variables)


@pytest.fixture
def server(rig):
    """By its number, the group "serving" need not exist on this machine."""
    config = rig.root / "deft.conf"
    config.write_text((LAB / "deft.conf").read_text().replace(".group.serving", ".group.4242"))
    rig.env |= {"DEFT_CONFIG": str(config)} | STRICT
    return rig


@pytest.mark.parametrize("shell", SHELLS)
def test_programs_of_a_login_shell_are_scheduled(server, shell):
    usual = server.start(deft=False, prefix=login(shell))
    batch = server.start(deft=False, prefix=[*login(shell), "deft", "run", "--priority", "low", "--"])
    assert priorities(server) == [50, 25]
    assert_holds(server, usual, batch)


def test_a_login_reserves_nothing_and_its_programs_spread_over_the_gpus(server):
    server.env["SIMCUDA_DEVICES"] = "2"
    server.start(deft=False, prefix=login("bash"), devices=())
    assert [gpu["state"] for gpu in json.loads(server.deft("gpus", "--json").stdout)["devices"]] == [
        "free"
    ] * 2
    first, second = (server.start(deft=False, prefix=login("bash")) for _ in range(2))
    assert first.uuids != second.uuids


@pytest.mark.parametrize("shell", SHELLS)
def test_the_profile_keeps_other_preloads_and_adds_deft_once(server, shell):
    done = preload_after_login(server, shell, LD_PRELOAD="libm.so.6")
    assert (done.stdout, done.stderr) == (f"{LIBDEFT}:libm.so.6\n", "")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_login_goes_on_when_deft_is_missing_or_fails(server, shell, tmp_path):
    done = preload_after_login(server, shell, PATH=str(tmp_path))
    assert (done.stdout, done.stderr) == ("unset\n", "")
    stand_in(server, tmp_path, "deft", "exit 1")
    assert preload_after_login(server, shell).stdout == "unset\n"


def test_a_wrong_line_or_variable_leaves_the_ceilings_in_force(server):
    with open(server.env["DEFT_CONFIG"], "a") as config:
        config.write("DEFT_PARK_AFTER=soon\n")
    client = server.start(deft=False, prefix=login("bash"), priority="high", slo="quick")
    assert client.status()["priority"] == 50
    assert "DEFT_PARK_AFTER takes" in client.stderr()


def test_nobody_may_raise_the_minimum_share(server):
    student = server.start(deft=False, prefix=login("bash"), min_share="50%")
    assert student.status()["min_share"] == pytest.approx(0.01)


def test_only_the_serving_group_may_be_urgent(server, tmp_path):
    server.env["DEFT_CONFIG"] = str(LAB / "deft.conf")
    other = server.start(deft=False, prefix=login("bash"), priority="high")
    assert other.status()["priority"] == 50
    assert "lowered to 50" in other.stderr()
    groups = tmp_path / "group"
    groups.write_text("serving:x:4242:\n")
    member = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", groups, "/etc/group", "setpriv", "--groups=4242"]
    assert (
        server.start(deft=False, prefix=[*member, *login("bash")], priority="high").status()["priority"] == 75
    )


def test_a_notebook_of_jupyterhub_is_scheduled_and_capped(server, tmp_path):
    command = [sys.executable, Path(__file__).with_name("hub_environment.py"), LAB / "jupyterhub_config.py"]
    done = server.run(command, deft=False, cwd=tmp_path, timeout=4 * TIMEOUT)
    assert "not recognized" not in done.stderr
    notebook = server.start(deft=False, env=json.loads(done.stdout))
    batch = server.start(priority="low")
    assert notebook.do("memory_info")["total"] == server.start(deft=False).do("memory_info")["total"] // 4
    assert_holds(server, notebook, batch)
