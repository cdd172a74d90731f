"""What the library brings into a process that has no driver, or no use for one."""

import sys

import pytest
from elf_files import LIBC_EXPORTS, exports, foreign_exports, needs_beyond_glibc, versions_too_new
from loader_host import BIN, LAUNCHER, SIM_DRIVER, lookup

CUDA_ERROR_NAMES = {"3": "NOT_INITIALIZED", "34": "STUB_LIBRARY", "100": "NO_DEVICE", "500": "NOT_FOUND"}

DESCRIBE_SELF = """
import ctypes, os, re
ctypes.CDLL(None).getpid()
print(len(os.listdir("/proc/self/task")), sorted(os.listdir("/proc/self/fd")))
print(re.findall(r"(?:Umask|SigBlk|SigIgn|SigCgt):.*", open("/proc/self/status").read()))
print("libcuda" in open("/proc/self/maps").read())
"""


def test_only_the_listed_libc_and_driver_entry_points_are_exported(host):
    assert "cuLaunchKernel" in exports(host.library)
    assert foreign_exports(host.library) == LIBC_EXPORTS


def test_only_glibc_and_libgcc_are_needed(host):
    assert needs_beyond_glibc(host.library) == {"libgcc_s.so.1"}


@pytest.mark.skipif(not LAUNCHER, reason="only the packages' toolchain builds for an old glibc")
def test_an_old_glibc_is_enough(host):
    assert versions_too_new(host.library) == []


@pytest.mark.parametrize("scope", ["default", "next", "program"])
def test_without_a_driver_no_hook_can_be_found(host, scope):
    names = [name for name in exports(host.library) if name not in LIBC_EXPORTS]
    assert set(host.unchanged(lookup(*[f"find program {scope} {name}" for name in names]))) == {"null"}


def test_without_a_driver_a_weak_import_is_null(host):
    assert host.unchanged([BIN / "loader_direct_call"]) == ["absent"]


def test_without_a_driver_a_direct_call_returns_an_error(host):
    result, loader_error = host.run([BIN / "loader_direct_call", "call"], [host.library], DEFT_LOG="off")
    assert result in CUDA_ERROR_NAMES
    assert loader_error == "none"


@pytest.mark.skipif(bool(LAUNCHER), reason="this Python needs this machine's glibc")
def test_a_process_that_never_uses_cuda_gets_no_thread_file_or_output(host):
    noisy = {"DEFT_LOG": "debug", "DEFT_PRIORITY": "hgih", "DEFT_MDOE": "gate"}
    output = host.unchanged([sys.executable, "-c", DESCRIBE_SELF], SIM_DRIVER, **noisy)
    assert output[0].startswith("1 ")
    assert output[-1] == "False"
    assert not host.rig.dir.exists()
