"""Runs the C programs of this folder with and without a build of the library."""

import os

from harness import BUILD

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

    def settings(self, preloads, folders, variables):
        """For the rig. The tests choose the preloads, and their order."""
        paths = {"LD_PRELOAD": preloads, "LD_LIBRARY_PATH": folders + SYSTEM_LIBRARIES}
        env = {name: ":".join(map(str, value)) for name, value in paths.items()}
        return {"deft": False, "env": env | variables}

    def run(self, command, preloads, folders=NO_DRIVER, **variables):
        """The output lines of a command that must succeed and write nothing to stderr."""
        done = self.rig.run([*LAUNCHER, *command], **self.settings(preloads, folders, variables))
        assert done.stderr == ""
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
        command = [*LAUNCHER, BIN / "loader_launcher"]
        launcher = self.rig.start_program(command, **self.settings(preloads, SIM_DRIVER, variables))
        output = [launcher.read_line()]
        while not output[-1].startswith("main ran"):
            output.append(launcher.read_line())
        launches = sum(row["launches"] for row in self.rig.processes())
        output += launcher.finish().splitlines()
        return launches, output + launcher.stderr().splitlines()


def lookup(*steps):
    """The command for these steps; lookup.c describes them."""
    return [BIN / "loader_lookup", *" ".join(steps).split()]
