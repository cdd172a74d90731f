"""A real Slurm of one node, with accounting, from the packages that scripts/examples.sh unpacks.

It has network and PID namespaces of its own, so no port is open to the machine and no process outlives it.
"""

import contextlib
import os
from pathlib import Path

from deployed import EXAMPLES
from harness import TIMEOUT, wait_until
from observing import ROOT

UNPACKED = ROOT / ".deps" / "slurm" / "usr"
NODE = "gpu1"

COMMON = """
SlurmUser=root
PluginDir={plugins}
AuthInfo=socket={folder}/munge.socket
"""
SLURM = """
ClusterName=test
SlurmctldHost=localhost
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={folder}/munge.socket
"""
ACCOUNTING = """
DbdHost=localhost
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
"""


def program(name):
    """Debian 12 adds -wlm to the names of some daemons, which work only under their plain ones."""
    for renamed in UNPACKED.glob(f"sbin/{name}-wlm"):
        with contextlib.suppress(FileExistsError):
            renamed.with_name(name).symlink_to(renamed.name)
    return next(UNPACKED.glob(f"*bin/{name}"))


class Cluster:
    """Lives in the rig's folder, which is in memory, and short enough for the paths of sockets."""

    def __init__(self, rig):
        self.rig = rig
        self.folder = folder = rig.root
        self.plugins = next(UNPACKED.glob("lib/*/slurm-wlm"))
        self.env = {"LD_LIBRARY_PATH": str(self.plugins), "SLURM_CONF": str(folder / "slurm.conf")}
        rig.env = self.env | {"PATH": os.environ["PATH"]}  # A job must get the rest from its user.
        # glibc resolves no IPv4 address while 127.0.0.1 is the only one.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && read -r _"
        # Unlike dash, bash reaps orphans while it reads; a job does not end before that.
        unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        keeper = rig.start_program([*unshare, "bash", "-c", network], deft=False)
        assert keeper.read_line() == "ready"
        first = Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children").read_text().strip()
        self.enter = ["nsenter", "--target", first, "--net", "--pid", "--mount", f"--wd={folder}"]

    def start(self):
        self.write_configuration()
        folder = self.folder
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.spawn(program("munged"), "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        (folder / "database").mkdir()
        (folder / "spool").mkdir()
        database = [
            f"--datadir={folder}/database",
            f"--socket={folder}/database.socket",
            "--skip-grant-tables",
        ]
        self.spawn(
            "/usr/sbin/mariadbd", "--no-defaults", "--user=root", "--innodb-log-file-size=8M", *database
        )
        wait_until(lambda: (folder / "munge.socket").exists() and (folder / "database.socket").exists())

        self.spawn(program("slurmdbd"), "-D")
        wait_until(lambda: self.run("sacctmgr", "list", "cluster", check=False).returncode == 0, 4 * TIMEOUT)
        self.run("sacctmgr", "--immediate", "add", "cluster", "test")
        self.run("sacctmgr", "--immediate", "add", "qos", "urgent,scavenger")
        self.spawn(program("slurmctld"), "-D")
        self.spawn(program("slurmd"), "-D", "-N", NODE, "-d", program("slurmstepd"))
        wait_until(
            lambda: (
                self.run("sinfo", "--noheader", "--Node", "--format=%T", check=False).stdout[:5] == "idle\n"
            )
        )

    def write_configuration(self):
        """The example's own lines, but for its paths and the node's address."""
        example = EXAMPLES / "slurm"
        places = {"folder": self.folder, "plugins": self.plugins}
        lines = (example / "slurm.conf").read_text().replace("/etc/slurm", str(example))
        lines = lines.replace(f"NodeName={NODE}", f"NodeName={NODE} NodeAddr=127.0.0.1")
        for name, text in {
            "slurm.conf": (COMMON + SLURM).format(**places) + lines,
            "slurmdbd.conf": (COMMON + ACCOUNTING).format(**places),
            "gres.conf": (example / "gres.conf").read_text().replace("/dev/nvidia0", "/dev/null"),
            "munge.key": os.urandom(32).hex(),
        }.items():
            (self.folder / name).touch(0o600)
            (self.folder / name).write_text(text)

    def spawn(self, *command):
        self.rig.start_program([*self.enter, *command], deft=False)

    def run(self, name, *arguments, **settings):
        command = [*self.enter, program(name), *arguments]
        return self.rig.run(command, deft=False, timeout=2 * TIMEOUT, **settings)
