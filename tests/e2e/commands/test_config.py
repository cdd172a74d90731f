"""The file of defaults and ceilings, in the library and in the command."""

import subprocess
import sys

import pytest
from harness import LIBDEFT, TIMEOUT

# As a runtime starts CUDA for torch.cuda.is_available(), long before the first context.
SETS_ITS_PRIORITY_LATE = """
import ctypes, os
cuda, answer = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t()
assert cuda.cuInit(0) == cuda.cuDeviceTotalMem_v2(ctypes.byref(answer), 0) == 0
os.environ.update(DEFT_PRIORITY="77", DEFT_LOG="info")
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(answer), 0) == 0
"""


@pytest.fixture
def config(rig):
    path = rig.root / "deft.conf"
    rig.env["DEFT_CONFIG"] = str(path)
    return path


def test_a_process_takes_its_defaults_from_the_file(rig, config):
    config.write_text("DEFT_PRIORITY=low\r\nDEFT_NAME=café\r\n", encoding="utf-16")
    client = rig.start()
    assert (client.status()["priority"], client.status()["name"], client.stderr()) == (25, "café", "")


def test_a_program_may_set_its_options_until_its_first_context(rig):
    command, environment = (
        [sys.executable, "-c", SETS_ITS_PRIORITY_LATE],
        rig.env | {"LD_PRELOAD": str(LIBDEFT)},
    )
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=TIMEOUT, check=True
    )
    assert "with priority 77" in done.stderr


def test_a_ceiling_binds_the_library_and_deft_set(rig, config):
    config.write_text("DEFT_MAX_PRIORITY=60\n")
    client = rig.start(priority="high")
    assert client.status()["priority"] == 60
    assert client.stderr().count("lowered to 60") == 1
    rig.deft("set", client.pid, "low")
    assert "lowered to 60" in rig.deft("set", client.pid, "100").stderr
    assert client.status()["priority"] == 60


def test_a_wrong_line_stops_deft_run_but_only_warns_elsewhere(rig, config):
    config.write_text("DEFT_MODE=sync\nDEFT_PRIORITY=hgih\n")
    message = f"{config}:2: DEFT_PRIORITY takes"
    refused = rig.deft("run", "true", check=False)
    assert (refused.returncode, message in refused.stderr) == (2, True)
    assert message in rig.deft("status").stderr
    client = rig.start()
    assert (client.status()["mode"], client.stderr().count(message)) == ("sync", 1)


@pytest.mark.parametrize(("flag", "value"), [("--exclusive", "true"), ("--exclusive=no", "no")])
def test_a_switch_does_not_take_the_command_for_its_value(rig, flag, value):
    assert rig.deft("run", flag, "printenv", "DEFT_EXCLUSIVE").stdout == f"{value}\n"
