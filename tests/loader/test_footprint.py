"""What the library brings into a process that has no driver, or no use for one."""

import re
import subprocess
import sys

import pytest
from loader_host import BIN, SIM_DRIVER, lookup

CUDA_ERROR_NAMES = {"3": "NOT_INITIALIZED", "34": "STUB_LIBRARY", "100": "NO_DEVICE", "500": "NOT_FOUND"}
GLIBC = re.compile(r"(libc|libm|libdl|librt|libpthread|ld-linux[\w-]*)\.so\.\d")

DESCRIBE_SELF = """
import ctypes, os, re
ctypes.CDLL(None).getpid()
print(len(os.listdir("/proc/self/task")), sorted(os.listdir("/proc/self/fd")))
print(re.findall(r"(?:Umask|SigBlk|SigIgn|SigCgt):.*", open("/proc/self/status").read()))
print("libcuda" in open("/proc/self/maps").read())
"""


def exports(library):
    lines = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True).splitlines()
    return [line.split()[-1] for line in lines]


def test_only_dlsym_and_driver_entry_points_are_exported(host):
    names = exports(host.library)
    assert "cuLaunchKernel" in names
    assert [name for name in names if not re.fullmatch(r"cu[A-Z]\w+", name)] == ["dlsym"]


def test_only_glibc_and_libgcc_are_needed(host):
    dynamic = subprocess.check_output(["readelf", "--dynamic", "--wide", host.library], text=True)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert {name for name in needed if not GLIBC.fullmatch(name)} <= {"libgcc_s.so.1"}
    assert not re.search(r"\((RPATH|RUNPATH)\)", dynamic)


@pytest.mark.parametrize("scope", ["default", "next", "program"])
def test_without_a_driver_no_hook_can_be_found(host, scope):
    names = [name for name in exports(host.library) if name != "dlsym"]
    assert set(host.unchanged(lookup(*[f"find program {scope} {name}" for name in names]))) == {"null"}


def test_without_a_driver_a_direct_call_returns_an_error(host):
    plain, (result, loader_error) = host.both([BIN / "loader_direct_call"], DEFT_LOG="off")
    assert plain == ["absent"]
    assert result in CUDA_ERROR_NAMES
    assert loader_error == "none"


def test_a_process_that_never_uses_cuda_gets_no_thread_file_or_output(host):
    noisy = {"DEFT_LOG": "debug", "DEFT_PRIORITY": "hgih", "DEFT_MDOE": "gate"}
    output = host.unchanged([sys.executable, "-c", DESCRIBE_SELF], SIM_DRIVER, **noisy)
    assert output[0].startswith("1 ")
    assert output[-1] == "False"
    assert not host.rig.dir.exists()
