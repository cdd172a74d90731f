"""Deft's messages never kill or block the program, whatever stderr is."""

import contextlib
import os
import resource
import subprocess

import pytest
from harness import CLIENT, DEFT, LIBDEFT, TIMEOUT

SIZE_LIMIT = 1 << 30  # Above all that the driver writes.
COMMANDS = b'{"command": "open"}\n{"command": "launch", "count": 3, "sync_every": 3}\n'


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (SIZE_LIMIT, SIZE_LIMIT))


@pytest.fixture(params=["file past ulimit -f", "closed pipe", "full pipe"])
def stderr(request, tmp_path):
    reader, writer = os.pipe()
    with open(reader, "rb") as reading, open(writer, "wb") as writing, open(tmp_path / "log", "ab") as log:
        if request.param == "file past ulimit -f":
            log.truncate(SIZE_LIMIT + 1)
            yield log
            return
        if request.param == "closed pipe":
            reading.close()
        else:
            os.set_blocking(writer, False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    os.write(writer, bytes(4096))
            os.set_blocking(writer, True)
        yield writing


def run(rig, command, stderr, **variables):
    return subprocess.run(
        command,
        env=rig.env | {"DEFT_PRIORTY": "a misspelt name, for its warning"} | variables,
        input=COMMANDS,
        stdout=subprocess.PIPE,
        stderr=stderr,
        preexec_fn=limit_file_size,
        timeout=TIMEOUT,
    )


def test_a_program_ends_as_it_does_without_deft(rig, stderr):
    assert b"DEFT_PRIORTY" in run(rig, [CLIENT], subprocess.PIPE, LD_PRELOAD=str(LIBDEFT)).stderr
    plain = run(rig, [CLIENT], stderr)
    preloaded = run(rig, [CLIENT], stderr, LD_PRELOAD=str(LIBDEFT), DEFT_LOG="debug")
    assert (plain.returncode, len(plain.stdout.splitlines())) == (0, 2)
    assert (preloaded.returncode, preloaded.stdout) == (0, plain.stdout)


def test_deft_run_starts_its_command_though_its_warning_is_lost(rig, stderr):
    done = run(rig, [DEFT, "run", "echo", "started"], stderr)
    assert (done.returncode, done.stdout) == (0, b"started\n")
