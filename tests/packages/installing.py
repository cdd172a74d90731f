"""Each way to install Deft, into an empty folder. Each returns the prefix that has bin/deft."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD

REPOSITORY = Path(__file__).parents[2]
VERSION = re.search(r"project\(deft VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
ARCH = os.environ.get("TEST_ARCH", platform.machine())
DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[ARCH]

TARBALL = REPOSITORY / "dist" / f"deft-{VERSION}-linux-{ARCH}.tar.gz"
DEB = REPOSITORY / "dist" / f"deft_{VERSION}_{DEBIAN_ARCH}.deb"
WHEEL = REPOSITORY / "dist" / f"deft-{VERSION}-py3-none-manylinux_2_28_{ARCH}.whl"


def run(*command, **arguments):
    done = subprocess.run(command, capture_output=True, text=True, timeout=3600, check=False, **arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tarball(folder):
    run("tar", "-xzf", TARBALL, "--strip-components=1", "-C", folder)
    return folder


def deb(folder):
    # A private root has no libc6 on its books, so that dependency is waived.
    run(
        *("dpkg", f"--root={folder}", f"--log={folder / 'log'}", "--force-depends,not-root,bad-path"),
        *("--install", DEB),
    )
    return folder / "usr"


def pip(folder, requirement):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", requirement, cwd=folder
    )
    return folder


def wheel(folder):
    return pip(folder, WHEEL)


def pip_from_source(folder):
    return pip(folder, f"git+{REPOSITORY.as_uri()}")


def cmake_from_source(folder):
    run("cmake", "--install", BUILD, "--prefix", folder)
    return folder
