"""Processes of real separate users, each in PID, mount and time namespaces of its own."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, CLIENT, LIBDEFT, TIMEOUT, stays, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to start processes of other users")

ALICE, BOB, GROUP = 61001, 61002, 61003
NAMESPACES = ["--pid", "--fork", "--mount-proc"]


class Tenants:
    """Starts clients that have only `shared` in common, which each sees as `mount_point`."""

    def __init__(self, rig, home):
        self.rig = rig
        self.home = home
        self.shared = rig.root / "shared"
        self.mount_point = home / "shared"
        for folder, mode in [(self.shared, 0o1777), (self.mount_point, 0o755), (home / "sim", 0o777)]:
            folder.mkdir()
            folder.chmod(mode)
        # The build folder may be out of other users' reach, and /dev/shm may forbid programs.
        for file in [CLIENT, LIBDEFT, *([] if rig.gpu else [BUILD / "sim" / "libcuda.so.1"])]:
            Path(shutil.copy(file, home)).chmod(0o755)
        self.env = {"LD_PRELOAD": str(home / LIBDEFT.name), "HOME": "/dev/shm"}
        if not rig.gpu:
            self.env |= {"LD_LIBRARY_PATH": str(home), "SIMCUDA_DIR": str(home / "sim")}

    def prefixes(self, uid, umask, groups):
        """Best first: a sandbox may lack time namespaces, or allow the rest only in a user namespace."""
        user = [
            "setpriv",
            f"--reuid={uid}",
            f"--regid={uid}",
            f"--groups={','.join(map(str, [uid, *groups]))}",
        ]
        steps = (
            f"mount --bind {self.shared} {self.mount_point} && mount -t tmpfs shm /dev/shm && umask {umask}"
        )
        for outer, flags, inner in [([], [], user), (user, ["--user", "--map-root-user"], [])]:
            for clock in (["--time", "--monotonic", str(uid % 100 * 86400)], []):
                client = shlex.join([*inner, str(self.home / CLIENT.name)])
                script = f'cd / && {steps} && shift && exec {client} "$@"'
                yield [*outer, "unshare", *flags, *NAMESPACES, *clock, "sh", "-c", script, "sh"]

    def start(self, uid, umask="022", groups=(), folder="deft", **options):
        if self.rig.gpu:
            groups = [*groups, *{node.stat().st_gid for node in Path("/dev").glob("nvidia*")}]
        for prefix in self.prefixes(uid, umask, groups):
            probe = subprocess.run(
                ["env", *prefix, CLIENT, "--help"], capture_output=True, text=True, timeout=TIMEOUT
            )
            if probe.returncode == 0:
                print(f"user {uid}: {shlex.join(prefix[:-4])}")
                self.rig.env["DEFT_DIR"] = str(self.shared / folder)
                return self.rig.start(prefix=prefix, env=self.env, dir=self.mount_point / folder, **options)
        return pytest.skip(f"this machine does not allow such namespaces: {probe.stderr.strip()}")


@pytest.fixture
def tenants(rig):
    with tempfile.TemporaryDirectory(prefix="deft-test-", dir="/tmp") as home:
        os.chmod(home, 0o755)
        yield Tenants(rig, Path(home))


def assert_preempts(rig, urgent, background):
    def has_stopped():
        before = background.completed()
        return stays(lambda: background.completed() == before, 0.2)

    background.do("serve", requests=0, kernels=[200] * 10, thread="worker", wait=False)
    wait_until(background.completed)
    urgent.block()
    wait_until(lambda: [row["state"] for row in rig.processes()] == ["active", "held"] and has_stopped())
    stopped_at = background.completed()
    urgent.release()
    wait_until(lambda: background.completed() > stopped_at)
    assert [row["mode"] for row in rig.processes()] == ["gate", "gate"]


@pytest.mark.parametrize(
    ("first", "umask"), [("high", "077"), ("low", "777")], ids=["urgent_first", "background_first"]
)
def test_one_user_preempts_another_across_namespaces(rig, tenants, first, umask):
    users = {"high": ALICE, "low": BOB}
    clients = {
        priority: tenants.start(users[priority], umask, priority=priority, min_share="0")
        for priority in sorted(users, key=lambda priority: priority != first)
    }
    for priority, client in clients.items():
        assert f"Uid:\t{users[priority]}\t" in Path(f"/proc/{client.pid}/status").read_text()
    assert [row["namespace_pid"] for row in rig.processes()] == [1, 1]
    assert_preempts(rig, clients["high"], clients["low"])
    # A sandbox may describe its mounts so that the first process takes the folder for private.
    assert rig.gpu or [client.stderr() for client in clients.values()] == ["", ""]


@pytest.mark.sim_only
@pytest.mark.parametrize("made_by", ["deft setup", "hand"])
def test_only_the_group_joins_a_restricted_folder(rig, tenants, made_by):
    folder = tenants.shared / "run/deft"
    if made_by == "hand":  # Without the set-group-ID bit.
        folder.mkdir(parents=True)
        os.chown(folder, 0, GROUP)
        folder.chmod(0o770)
    else:
        rig.deft("setup", "--root", tenants.shared, "--group", GROUP)
    folder.parent.chmod(0o755)
    urgent = tenants.start(ALICE, "077", [GROUP], "run/deft", priority="high")
    outsider = tenants.start(BOB, "077", [], "run/deft", priority="100")
    background = tenants.start(BOB, "077", [GROUP], "run/deft", priority="low", min_share="0")
    outsider.do("launch", count=3, sync_every=3)
    (line,) = outsider.stderr().splitlines()
    assert "running without scheduling" in line
    assert "Permission denied" in line
    assert_preempts(rig, urgent, background)
