"""The manual page and shell completion agree with --help."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, TIMEOUT

BASH_COMPLETION = Path(__file__).parents[3] / "packaging" / "completion" / "deft.bash"


def subcommands(rig):
    return re.findall(r"^  (\w+)", rig.deft("--help").stdout.partition("Subcommands:")[2], re.MULTILINE)


def flags(rig, subcommand):
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", rig.deft(subcommand, "--help").stdout, re.MULTILINE))


def complete(rig, line):
    """What bash offers after `line`, split as readline splits it."""
    words = re.findall(r"[=:]|[^\s=:]+", line) + ([""] if line.endswith(" ") else [])
    script = """source "$1"; COMP_LINE=$2; COMP_POINT=${#2}; shift 2
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        compopt() { echo "(files)"; }
        _deft deft "${COMP_WORDS[-1]#=}"; printf '%s\\n' "${COMPREPLY[@]}" """
    command = ["bash", "-c", script, "bash", BASH_COMPLETION, line, *words]
    environment = rig.env | {"PATH": f"{BUILD}:{rig.env['PATH']}"}
    return subprocess.check_output(command, env=environment, text=True, timeout=TIMEOUT).split()


def test_every_subcommand_and_flag_is_completed(rig):
    assert {"run", "status"} < set(subcommands(rig))
    assert complete(rig, "deft ") == subcommands(rig)
    for subcommand in subcommands(rig):
        assert set(complete(rig, f"deft {subcommand} --")) == flags(rig, subcommand)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("deft --v", ["--version"]),
        ("deft run --priority ", ["low", "normal", "high"]),
        ("deft run --priority=", ["low", "normal", "high"]),
        ("deft run --gpu auto:2 --lean --priority=h", ["high"]),
        ("deft run --name ", []),
        ("deft run --dir ", ["(files)"]),
        ("deft report --output=", ["(files)"]),
        ("deft set trainer --pri", ["--priority"]),
        ("deft run --lean python --pri", ["(files)"]),
        ("deft run --name python --pri", ["--priority"]),
        ("deft nothing --", []),
    ],
)
def test_what_is_offered_depends_on_the_place(rig, line, offered):
    assert complete(rig, line) == offered


@pytest.mark.parametrize("line", ["deft run ech", "deft run --priority=low -- ech", "deft report --json ech"])
def test_a_command_follows_the_flags(rig, line):
    assert "echo" in complete(rig, line)


@pytest.mark.parametrize("subcommand", [[], ["status"], ["run"]])
def test_help_is_also_a_word(rig, subcommand):
    assert rig.deft("help", *subcommand).stdout == rig.deft(*subcommand, "--help").stdout


def test_the_manual_has_every_subcommand_flag_and_variable(rig):
    page = rig.deft("__manual").stdout.replace("\\-", "-").replace("\\&", "")
    shared = page.partition(".SH OPTIONS")[2]
    for subcommand in subcommands(rig):
        section = re.search(rf"^\.SS deft {subcommand} .*?^\.S[SH]", page, re.MULTILINE | re.DOTALL)[0]
        section += shared if "under OPTIONS" in section else ""
        assert set(re.findall(r"(--[\w-]+)\\fR", section)) == flags(rig, subcommand) - {"--help"}
    variables = set(re.findall(r"\((DEFT_\w+)\)", rig.deft("run", "--help").stdout))
    assert set(re.findall(r"\\fB(DEFT_\w+)", shared)) == variables | {"DEFT_SHARE_BY", "DEFT_MEMORY_QUOTA"}
