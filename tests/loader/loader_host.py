"""Runs the C programs of this folder with and without a build of the library."""

import os
import select
import subprocess

from harness import BUILD, TIMEOUT

BIN = BUILD / "tests" / "bin"
NO_DRIVER = [BIN]
MOCK_DRIVER = [BIN / "mock_driver", BIN]
SIM_DRIVER = [BUILD / "sim", BIN]
MOCK_LAUNCH_RESULT = "719"

# For programs of another glibc or architecture: the command that starts one, and their system's libraries.
LAUNCHER = os.environ.get("TEST_LAUNCHER", "").splitlines()
SYSTEM_LIBRARIES = os.environ.get("TEST_SYSTEM_LIBRARIES", "").splitlines()


class Host:
    def __init__(self, rig, library):
        assert library.exists(), f"{library} is not built"
        self.rig = rig
        self.library = library

    def environment(self, preloads, folders, variables):
        paths = {"LD_PRELOAD": preloads, "LD_LIBRARY_PATH": folders + SYSTEM_LIBRARIES}
        return self.rig.env | {name: ":".join(map(str, value)) for name, value in paths.items()} | variables

    def run(self, command, preloads, folders=NO_DRIVER, **variables):
        """The output lines of a command that must succeed and write nothing to stderr."""
        done = subprocess.run(
            [*LAUNCHER, *command],
            env=self.environment(preloads, folders, variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    def both(self, command, folders=NO_DRIVER, **variables):
        """The output without the library, and with it."""
        return [self.run(command, preloads, folders, **variables) for preloads in ([], [self.library])]

    def unchanged(self, command, folders=NO_DRIVER, **variables):
        """The output, which the library must not change."""
        plain, preloaded = self.both(command, folders, **variables)
        assert preloaded == plain
        return plain

    def count_launches(self, preloads, **variables):
        """Runs the launcher on the simulated driver. Returns its count in `deft status`, and its output."""
        with subprocess.Popen(
            [*LAUNCHER, BIN / "loader_launcher"],
            env=self.environment(preloads, SIM_DRIVER, variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        ) as process:
            try:
                output = b""
                while b"main ran" not in output:
                    assert select.select([process.stdout], [], [], TIMEOUT)[0], f"hung after {output}"
                    line = process.stdout.readline()
                    assert line, f"ended with {process.wait(TIMEOUT)} after {output}"
                    output += line
                launches = sum(row["launches"] for row in self.rig.processes())
                output += process.communicate(timeout=TIMEOUT)[0]
            finally:
                process.kill()
        assert process.returncode == 0, output
        return launches, output.decode().splitlines()


def lookup(*steps):
    """The command for these steps; lookup.c describes them."""
    return [BIN / "loader_lookup", *" ".join(steps).split()]
