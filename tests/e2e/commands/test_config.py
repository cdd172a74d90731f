"""The file of defaults and ceilings, in the library and in the command."""

import json
import subprocess
import sys

import pytest
from harness import LIBDEFT, TIMEOUT
from plugins import build_plugin
from programs import PRELUDE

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


# As when the name service needs the loader's lock, and a constructor that has it starts CUDA.
NAME_SERVICE_THAT_WAITS = """#include <pthread.h>
int cuDevicePrimaryCtxRetain(void**, int);
_Atomic int lookups;
void* retain(void* context) { cuDevicePrimaryCtxRetain(&context, 0); return 0; }
int getgrnam_r(void* name, void* group, void* buffer, long size, void** found) {
    pthread_t thread;
    if (lookups++ == 0) { pthread_create(&thread, 0, retain, 0); pthread_join(thread, 0); }
    *found = 0;
    return 0;
}"""


@pytest.mark.sim_only
def test_the_name_service_may_wait_for_another_thread_that_starts_cuda(rig, config, tmp_path):
    config.write_text("DEFT_MAX_PRIORITY.group.staff=high\n")
    plugin = build_plugin(tmp_path, NAME_SERVICE_THAT_WAITS, "-l:libcuda.so.1")
    program = PRELUDE + "start(); print(c.c_int.in_dll(libc, 'lookups').value > 0)"
    assert rig.python(program, env={"LD_PRELOAD": f"{LIBDEFT}:{plugin}"}) == "True\n"


def test_a_ceiling_binds_the_library_and_deft_set(rig, config):
    config.write_text("DEFT_MAX_PRIORITY=60\n")
    client = rig.start(priority="high")
    assert client.status()["priority"] == 60
    assert client.stderr().count("lowered to 60") == 1
    rig.deft("set", client.pid, "low")
    assert "lowered to 60" in rig.deft("set", client.pid, "100").stderr
    assert client.status()["priority"] == 60


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("DEFT_PRIORITY=hgih", "DEFT_PRIORITY takes"),
        ("DEFT_PROFILE_DIR=/scratch/$USER", "DEFT_PROFILE_DIR takes one plain value"),
        ("DEFT_MAX_PRIORITY.group.studnets=low", 'there is no group "studnets"'),
    ],
)
def test_a_wrong_line_is_named_everywhere_and_the_others_count(rig, config, line, message):
    config.write_text(f"DEFT_MODE=sync\n{line}\nDEFT_MAX_PRIORITY=40\n")
    message = f"{config}:2: {message}"
    assert message in rig.deft("run", "true").stderr
    checks = json.loads(rig.deft("doctor", "--json", check=False).stdout)["checks"]
    assert any(message in str(value) for check in checks for value in check.values())
    client = rig.start()
    assert (client.status()["mode"], client.status()["priority"]) == ("sync", 40)
    assert client.stderr().count(message) == 1


def test_deft_run_stops_if_the_file_that_it_was_given_is_missing(rig, config):
    refused = rig.deft("run", "true", check=False)
    assert (refused.returncode, f"{config}: there is no such file" in refused.stderr) == (2, True)


@pytest.mark.sim_only
def test_a_wrong_wait_is_named_when_the_process_gets_no_device(rig):
    rig.start(gpu="auto", exclusive="1")
    second = rig.start(gpu="auto", exclusive="1", gpu_wait="600", devices=())
    assert second.result_of("open") != 0
    assert second.stderr().count("DEFT_GPU_WAIT takes") == 1


@pytest.mark.parametrize(("flag", "value"), [("--exclusive", "true"), ("--exclusive=no", "no")])
def test_a_switch_does_not_take_the_command_for_its_value(rig, flag, value):
    assert rig.deft("run", flag, "printenv", "DEFT_EXCLUSIVE").stdout == f"{value}\n"
