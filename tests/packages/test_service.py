"""The systemd unit of the .deb. No test speaks to a running systemd."""

import configparser
import re
import shlex

import installing
import pytest
from harness import Rig, wait_until
from installing import run


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return installing.deb(tmp_path_factory.mktemp("deb")).parent


@pytest.fixture
def unit(root):
    return root / "usr" / "lib" / "systemd" / "system" / "deft-metrics.service"


def test_systemd_accepts_it(root, unit):
    # It only warns of a misspelt key. The private root has none of systemd's own units.
    command = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", f"--root={root}", unit]
    assert run("sh", "-c", '"$@" 2>&1', "sh", *command) == ""


def test_it_is_off_until_it_is_enabled(root):
    assert not (root / "etc").exists()
    run("systemctl", f"--root={root}", "enable", "deft-metrics")
    assert (root / "etc/systemd/system/multi-user.target.wants/deft-metrics.service").is_symlink()


def test_its_command_serves_on_loopback(root, unit):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(unit)
    name, _, address = parser["Service"]["Environment"].partition("=")
    any_port = re.sub(r":\d+$", ":0", address)
    program, *arguments = shlex.split(parser["Service"]["ExecStart"].replace(f"${{{name}}}", any_port))
    with Rig(gpu=False) as rig:
        exporter = rig.start_program([f"{root}{program}", *arguments], deft=False)
        assert wait_until(exporter.stderr).startswith("deft: serving http://127.0.0.1:")
