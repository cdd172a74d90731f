"""What the packaged binaries need from a system, and what they offer it."""

import hashlib
import json
import os
import re
import zipfile

import installing
import pytest
from elf_files import LIBC_EXPORTS, foreign_exports, needs_beyond_glibc, versions_too_new
from installing import run
from loader_host import LAUNCHER, SYSTEM_LIBRARIES

LIBRARIES = ["lib/libdeft.so", "lib/libdeft-report.so"]
BINARIES = ["bin/deft", *LIBRARIES]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return installing.tarball(tmp_path_factory.mktemp("tarball"))


@pytest.mark.parametrize("name", BINARIES)
def test_only_an_old_glibc_and_libgcc_are_needed(tree, name):
    assert needs_beyond_glibc(tree / name) == {"libgcc_s.so.1"}
    assert versions_too_new(tree / name) == []


@pytest.mark.parametrize("name", BINARIES)
def test_the_stack_is_not_executable(tree, name):
    assert re.search(r"GNU_STACK.* RW  ", run("readelf", "--program-headers", "--wide", tree / name))


@pytest.mark.parametrize("name", LIBRARIES)
def test_only_the_listed_libc_and_driver_entry_points_are_exported(tree, name):
    assert foreign_exports(tree / name) == LIBC_EXPORTS


def test_the_three_packages_have_the_same_binaries(tree, tmp_path):
    run("dpkg-deb", "--extract", installing.DEB, tmp_path)
    with zipfile.ZipFile(installing.WHEEL) as wheel:
        for name in BINARIES:
            in_wheel = wheel.read(f"deft-{installing.VERSION}.data/data/{name}")
            copies = [(tree / name).read_bytes(), (tmp_path / "usr" / name).read_bytes(), in_wheel]
            assert len({hashlib.sha256(copy).digest() for copy in copies}) == 1, name


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_command_and_the_libraries_start_on_the_oldest_glibc(tree, library, tmp_path):
    assert LAUNCHER, "run tests/packages/check.sh"
    environment = {
        "LD_LIBRARY_PATH": ":".join(SYSTEM_LIBRARIES),
        "LD_PRELOAD": str(tree / library),
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": str(tmp_path / "loaded"),
    }
    status = run(*LAUNCHER, tree / "bin" / "deft", "status", "--json", "--dir", tmp_path, env=environment)
    assert json.loads(status)["gpus"] == []
    started = re.findall(r"calling init: (.*)", next(tmp_path.glob("loaded.*")).read_text())
    assert str(tree / library) in started
    (libc,) = (path for path in started if path.endswith("/libc.so.6"))
    assert os.path.realpath(libc).endswith("/libc-2.28.so")
