"""What a binary offers and needs."""

import re
import subprocess

GLIBC = re.compile(r"(libc|libm|libdl|librt|libpthread|ld-linux[\w-]*)\.so\.\d")
# GCC 8 is the compiler of the systems that have glibc 2.28.
NEWEST_VERSIONS = {"GLIBC": (2, 28), "GCC": (8, 0, 0)}
# The functions of libc that the library stands before.
LIBC_EXPORTS = {
    *["dlclose", "dlopen", "dlsym"],
    *["sigaction", "signal", "bsd_signal", "sysv_signal", "__sysv_signal", "sigset", "sigignore"],
    *["sigprocmask", "pthread_sigmask"],
    "exit",
    *["execl", "execle", "execlp", "execv", "execve", "execveat", "execvp", "execvpe", "fexecve"],
    *["posix_spawn", "posix_spawnp", "system", "popen"],
}


def exports(library):
    lines = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True).splitlines()
    return [line.split()[-1] for line in lines]


def foreign_exports(library):
    """Those that are not named like the driver's."""
    return {name for name in exports(library) if not re.fullmatch(r"cu[A-Z]\w+", name)}


def needs_beyond_glibc(binary):
    """The libraries that it needs, and any RPATH."""
    dynamic = subprocess.check_output(["readelf", "--dynamic", "--wide", binary], text=True)
    needed = re.findall(r"\((?:NEEDED|RPATH|RUNPATH)\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    return {name for name in needed if not GLIBC.fullmatch(name)}


def versions_too_new(binary):
    """The symbol versions that it needs and that the oldest supported system lacks."""
    described = subprocess.check_output(["readelf", "--version-info", "--wide", binary], text=True)
    versions = re.findall(r"Name: (\w+?)_(\S+)  Flags", described)
    assert {family for family, _ in versions} == set(NEWEST_VERSIONS)
    return [
        f"{family}_{version}"
        for family, version in versions
        if tuple(map(int, version.split("."))) > NEWEST_VERSIONS[family]
    ]
