"""`deft run`, and option values in the command and in the library."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import DEFT, LIBDEFT, TIMEOUT

PRINT_SELF = "import json, os, sys; print(json.dumps([os.getpid(), sys.argv[1:], dict(os.environ)]))"

BAD_VALUES = [
    ("priority", "hgih"),
    ("priority", "101"),
    ("slo", "20"),
    ("slo", "0.5x"),
    ("mode", "gates"),
    ("sync_every", "0"),
    ("sync_every", "0.5"),
    ("min_share", "10"),
    ("min_share", "0.1"),
    ("min_share", "150%"),
    ("log", "loud"),
]


def run(rig, *arguments, deft=DEFT, cwd=None, **variables):
    command = [deft, "run", *arguments]
    environment = rig.env | variables
    return subprocess.run(
        command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT, check=False
    )


def environment_under(rig, *flags, **keywords):
    done = run(rig, *flags, "--", sys.executable, "-c", PRINT_SELF, **keywords)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)[2]


def install(folder, library_folder=None):
    folder.mkdir(parents=True)
    if library_folder:
        library_folder.mkdir(exist_ok=True)
        shutil.copy(LIBDEFT, library_folder)
    return shutil.copy(DEFT, folder)


def test_run_puts_a_cuda_program_under_deft(rig):
    flags = ["--priority", "High", "--mode=sync", "--min-share", "12.5 %", "--name", "my server"]
    client = rig.start(deft=False, prefix=[DEFT, "run", *flags, "--"])
    row = client.status()
    assert (row["priority"], row["mode"], row["min_share"], row["name"]) == (75, "sync", 0.125, "my server")


def test_run_becomes_the_command_and_leaves_its_arguments_alone(rig):
    arguments = ["--priority", "hgih", "--", "[a,b]", "", "++", "status", "--help"]
    command = [DEFT, "run", "--priority", "low", sys.executable, "-c", PRINT_SELF, *arguments]
    with subprocess.Popen(command, env=rig.env, stdout=subprocess.PIPE) as process:
        assert json.loads(process.communicate(timeout=TIMEOUT)[0])[:2] == [process.pid, arguments]


def test_flags_win_over_variables(rig):
    variables = {"DEFT_PRIORITY": "hgih", "DEFT_NAME": "old", "DEFT_MODE": "sync"}
    seen = environment_under(rig, "--name=", "--priority", "low", **variables)
    assert [seen.get(name) for name in variables] == ["low", None, "sync"]


def test_other_preloads_are_kept_and_nested_runs_add_deft_once(rig):
    seen = environment_under(rig, DEFT, "run", LD_PRELOAD="libm.so.6")
    assert seen["LD_PRELOAD"] == f"{LIBDEFT}:libm.so.6"


@pytest.mark.parametrize(("flag", "variable"), [("--dir", "DEFT_DIR"), ("--profile-dir", "DEFT_PROFILE_DIR")])
def test_a_relative_folder_is_made_absolute(rig, tmp_path, flag, variable):
    expected = str(tmp_path.resolve() / "tables")
    assert environment_under(rig, flag, "tables", cwd=tmp_path)[variable] == expected
    assert environment_under(rig, cwd=tmp_path, **{variable: '"tables"\r'})[variable] == expected


def test_an_installed_command_finds_the_library_also_through_a_link(rig, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(install(tmp_path / "prefix/bin", tmp_path / "prefix/lib"))
    assert os.path.samefile(
        environment_under(rig, deft=link)["LD_PRELOAD"], tmp_path / "prefix/lib/libdeft.so"
    )


def test_a_missing_library_is_an_error(rig, tmp_path):
    done = run(rig, "echo", "ran", deft=install(tmp_path / "bin"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "bin/libdeft.so" in done.stderr


def test_a_path_that_cannot_be_preloaded_is_an_error(rig, tmp_path):
    done = run(rig, "echo", "ran", deft=install(tmp_path / "my build", tmp_path / "my build"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "LD_PRELOAD cannot hold" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["sh", "-c", "exit 42"], 42),
        (["./no-such-command"], 127),
        (["/dev/null"], 126),
        ([], 2),
        (["--priorty", "high", "true"], 2),
        (["--name", "--", "true"], 2),
    ],
)
def test_exit_codes(rig, arguments, code):
    assert run(rig, *arguments).returncode == code


def test_version(rig):
    assert re.fullmatch(r"deft \d+\.\d+\.\d+\n", rig.deft("--version").stdout)


@pytest.mark.parametrize(("option", "value"), BAD_VALUES)
def test_the_command_refuses_a_bad_value(rig, option, value):
    flag, variable = f"--{option.replace('_', '-')}", f"DEFT_{option.upper()}"
    outcomes = {flag: run(rig, flag, value, "echo"), variable: run(rig, "echo", **{variable: value})}
    for source, done in outcomes.items():
        assert (done.returncode, done.stdout) == (2, "")
        assert re.fullmatch(f'deft: {source} takes .+, not "{value}"\n', done.stderr)


@pytest.mark.parametrize(("option", "value"), BAD_VALUES)
def test_the_library_warns_once_about_a_bad_value_and_uses_the_default(rig, option, value):
    client = rig.start(**{option: value})
    client.do("launch", count=3)
    row = client.status()
    assert (row["priority"], row["mode"], row["min_share"], row["launches"]) == (50, "gate", 0.01, 3)
    assert re.fullmatch(rf"deft\[\d+\]: warning: DEFT_{option.upper()} takes .+\n", client.stderr())


def test_a_misspelt_variable_gives_a_warning_but_a_foreign_one_does_not(rig):
    variables = {"DEFT_PRIORTY": "high", "DEFT_PORT": "tcp://deft:80"}
    done = run(rig, "true", **variables)
    assert done.returncode == 0
    for output in (done.stderr, rig.start(env=variables).stderr()):
        [line] = output.splitlines()
        assert "did you mean DEFT_PRIORITY?" in line
