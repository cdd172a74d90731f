"""Deft works wherever it is installed, and uses nothing of the checkout."""

import gzip
import json
from pathlib import Path

import installing
import pytest
from harness import CLIENT, Rig
from held_work import finishes, is_held, submit


@pytest.fixture(scope="module", params=["tarball", "deb", "wheel", "pip_from_source", "cmake_from_source"])
def prefix(request, tmp_path_factory):
    return getattr(installing, request.param)(tmp_path_factory.mktemp(request.param))


@pytest.fixture
def rig(prefix):
    """Has the installed `deft` on its PATH."""
    with Rig(gpu=False) as made:
        made.env["PATH"] = f"{prefix / 'bin'}:{made.env['PATH']}"
        yield made


def run(rig, *command, **settings):
    return rig.run(command, deft=False, **settings).stdout


def test_the_version_is_the_projects(rig):
    assert run(rig, "deft", "--version") == f"deft {installing.VERSION}\n"


def test_deft_run_holds_the_background_for_urgent_work(rig, prefix):
    urgent, background = (
        rig.start(deft=False, prefix=["deft", "run", "--priority", priority, "--min-share", "0", "--"])
        for priority in ("high", "low")
    )
    urgent.block()
    submit(background, 10)
    assert is_held(background)
    rows = json.loads(run(rig, "deft", "status", "--json"))["gpus"][0]["processes"]
    assert [row["state"] for row in rows] == ["active", "held"]
    urgent.release()
    assert finishes(background, 10)
    for client in (urgent, background):
        assert str(prefix / "lib" / "libdeft.so") in Path(f"/proc/{client.pid}/maps").read_text()
        assert client.stderr() == ""


def test_deft_report_finds_its_library(rig, tmp_path):
    commands = [{"command": "open"}, {"command": "launch", "count": 3, "sync_every": 3}]
    script = "".join(json.dumps(command) + "\n" for command in commands)
    run(rig, "deft", "report", "--json", "--output", tmp_path / "report", "--", CLIENT, input=script)
    assert json.loads((tmp_path / "report").read_text())["gpus"][0]["launches"] == 3


def test_the_manual_is_sound(rig, prefix):
    (page,) = (prefix / "share" / "man" / "man1").glob("deft.1*")
    text = gzip.decompress(page.read_bytes()).decode() if page.suffix == ".gz" else page.read_text()
    assert "--priority" in run(rig, "mandoc", "-T", "html", "-W", "error", input=text)


def test_fish_completes(rig, prefix):
    script = "source $argv[1]; complete -C 'deft run --priority '; complete -C 'deft run --lean ech'"
    file = prefix / "share" / "fish" / "vendor_completions.d" / "deft.fish"
    offered = [line.split()[0] for line in run(rig, "fish", "-N", "-c", script, file).splitlines()]
    assert {"low", "normal", "high", "echo"} <= set(offered)


def test_zsh_completes(rig, prefix):
    (file,) = (prefix / "share" / "zsh").glob("*/_deft")
    # The completion system exists only in an interactive shell, which zpty types into.
    script = r"""zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -Du"
        zpty -w shell $'deft ru\t--prio\thi\t-- ech\t\C-aecho typed: \C-e; exit'
        zpty -r shell"""
    output = run(rig, "zsh", "-fc", script, "zsh", file.parent, env={"TERM": "vt100"})
    assert "typed: deft run --priority high -- echo" in output.replace("\r", "")
