"""Deft survives a truncated table, and the application sees SIGBUS just as it does without Deft."""

import signal
import sys

import pytest
from loader_host import BIN, LAUNCHER, SIM_DRIVER

pytestmark = [
    pytest.mark.skipif(bool(LAUNCHER), reason="the program starts itself again, without the launcher"),
    pytest.mark.parametrize("host", ["optimised"], indirect=True),
]

KILLED = -signal.SIGBUS
# Not "gpu": the simulated GPU is a thread, which would take the signal.
SENT_WHILE_BLOCKED = "handle plain block reserve reserve kill show reserve show unblock"
ROUTES = ["plain", "nodefer", "altstack", "signal", "sigset"]
# The steps (signals.c describes them), the exit code, and how often the application's handler reports.
CASES = [
    ("gpu show truncate show", 0, 0),
    ("gpu truncate fault", KILLED, 0),
    ("gpu kill", KILLED, 0),
    *[(f"handle {route} gpu show truncate fault kill show", 0, 2) for route in ROUTES],
    *[(f"gpu handle {route} show truncate fault kill show", 0, 2) for route in ROUTES],
    ("handle once gpu truncate show fault show fault", KILLED, 1),
    ("gpu handle sysv_signal fault show truncate", 0, 1),
    ("handle ignore gpu kill truncate show fault", KILLED, 0),
    ("block gpu truncate show", 0, 0),
    ("gpu block gpu show truncate unblock show", 0, 0),
    ("handle plain block gpu fault", KILLED, 0),
    (SENT_WHILE_BLOCKED, 0, 1),
    ("handle plain gpu in_handler show fault", 0, 1),
    ("handle signal gpu fault_and_jump fault show truncate", 0, 1),
    ("handle plain block gpu vfork show truncate unblock fault", 0, 1),
    ("handle plain block gpu fork show unblock fault handle signal show", 0, 1),
    *[(f"handle ignore block gpu {route} show", 0, 0) for route in ["exec", "spawn", "fork exec", "system"]],
    ("handle plain gpu spawn show fault", 128 + signal.SIGBUS, 0),
]


def outcome(host, command, preloads):
    done = host.rig.run(command, check=False, **host.settings(preloads, SIM_DRIVER, {"DEFT_LOG": "off"}))
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(("steps", "exit_code", "handled"), CASES, ids=[case[0] for case in CASES])
def test_the_application_sees_its_own_bus_errors_and_no_others(host, steps, exit_code, handled):
    command = [BIN / "loader_signals", *steps.split()]
    plain = outcome(host, command, [])
    assert (plain[0], plain[1].count("handled")) == (exit_code, handled)
    assert outcome(host, command, [host.library]) == plain
    assert list(host.rig.dir.iterdir())


def test_a_thread_that_is_just_starting_does_not_take_a_blocked_signal(host):
    command = [BIN / "loader_signals", *SENT_WHILE_BLOCKED.split()]
    # The signal meets the start of Deft's thread in only a few runs of a hundred.
    assert {outcome(host, command, [host.library]) for _ in range(200)} == {outcome(host, command, [])}


FAULTHANDLER = """
import ctypes, faulthandler, glob, mmap, os, resource, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
cuda = ctypes.CDLL("libcuda.so.1")
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
faulthandler.enable()
(table,) = glob.glob(os.environ["DEFT_DIR"] + "/*")
os.truncate(table, 0)
while not os.path.getsize(table):
    time.sleep(0.01)
print("repaired", flush=True)
own = os.memfd_create("own")
os.ftruncate(own, 1)
page = mmap.mmap(own, 1)
os.ftruncate(own, 0)
page[0]
"""


def test_pythons_faulthandler_reports_only_the_programs_own_fault(host):
    exit_code, output, errors = outcome(host, [sys.executable, "-c", FAULTHANDLER], [host.library])
    assert (exit_code, output, errors.count("Fatal Python error: Bus error")) == (KILLED, "repaired\n", 1)
