"""Each way to install Deft, into an empty folder. Each returns the prefix that has bin/deft."""

import os
import platform
import re
import sys
from pathlib import Path

from harness import BUILD, Rig

REPOSITORY = Path(__file__).parents[2]
VERSION = re.search(r"project\(deft VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
ARCH = os.environ.get("TEST_ARCH", platform.machine())
DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[ARCH]

TARBALL = REPOSITORY / "dist" / f"deft-{VERSION}-linux-{ARCH}.tar.gz"
DEB = REPOSITORY / "dist" / f"deft_{VERSION}_{DEBIAN_ARCH}.deb"
WHEEL = REPOSITORY / "dist" / f"deft-{VERSION}-py3-none-manylinux_2_28_{ARCH}.whl"


def run(*command, **settings):
    """The output of a tool, which may have to build Deft."""
    with Rig(gpu=True) as rig:  # Nothing here uses a GPU, and no build is to see the simulated driver.
        return rig.run(command, deft=False, timeout=3600, **settings).stdout


def tarball(folder):
    run("tar", "-xzf", TARBALL, "--strip-components=1", "-C", folder)
    return folder


def deb(folder):
    # A private root has no libc6 on its books, so that dependency is waived. Nor has it a shell.
    run(
        *("dpkg", f"--root={folder}", f"--log={folder / 'log'}", "--force-depends,not-root,bad-path"),
        *("--force-script-chrootless", "--install", DEB),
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
