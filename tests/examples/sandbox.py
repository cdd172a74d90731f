"""Stands in for a container engine: bubblewrap, with only what an example declares."""

from dataclasses import dataclass, field
from pathlib import Path

from deployed import STRICT
from harness import BUILD, CLIENT, LIBDEFT

# Two libraries of glibc that nothing loads unasked, to stand for an application's own preloads.
OWN_PRELOAD, OTHER_PRELOAD = "libBrokenLocale.so.1", "libanl.so.1"


@dataclass
class Mount:
    source: Path
    target: str
    read_only: bool = False


@dataclass
class Container:
    mounts: list
    variables: dict = field(default_factory=dict)
    uid: int = 0
    capabilities: tuple = ()
    host_pid: bool = False
    host_network: bool = False

    def prefix(self, rig):
        """The image is this machine's /usr, and the simulated driver is mounted into it."""
        gpus = rig.root / "sim"
        gpus.mkdir(exist_ok=True)
        gpus.chmod(0o777)
        command = ["bwrap", "--die-with-parent", "--unshare-ipc", "--clearenv"]
        command += [] if self.host_network else ["--unshare-net"]
        command += [] if self.host_pid else ["--unshare-pid"]
        command += ["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]
        image = [Mount(Path(folder), folder, True) for folder in ("/usr", "/bin", "/lib", "/lib64")]
        driver = [Mount(BUILD / "sim", "/driver", True), Mount(gpus, "/gpus")]
        for mount in [*(m for m in image if m.source.exists()), *driver, Mount(CLIENT, str(CLIENT), True)]:
            command += bind(mount)
        for mount in self.mounts:
            command += bind(mount)
        own = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": "/driver", "SIMCUDA_DIR": "/gpus"}
        for name, value in (own | STRICT | self.variables).items():
            command += ["--setenv", name, value]
        allowed = "".join(f",+{name.lower()}" for name in self.capabilities)
        user = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        return [*command, "setpriv", *user, "--inh-caps=-all", f"--bounding-set=-all{allowed}"]

    def run(self, rig, command, check=True):
        return rig.run([*self.prefix(rig), *command], deft=False, check=check)

    def start_client(self, rig):
        """The test client takes the place of the container's command."""
        return rig.start(deft=False, prefix=self.prefix(rig))


def bind(mount):
    # Bubblewrap would make the parents for root alone.
    parents = [word for parent in reversed(Path(mount.target).parents[:-1]) for word in ("--dir", parent)]
    return [*parents, "--ro-bind" if mount.read_only else "--bind", mount.source, mount.target]


def has_loaded(client, library):
    return f"/{library}" in Path(f"/proc/{client.pid}/maps").read_text()


def host_path(rig, path):
    """What stands for a path of a host on which Deft is installed."""
    return {"/run/deft": rig.dir, "/usr/local/lib/libdeft.so": LIBDEFT}.get(path) or Path(path)
