"""The lab of docs/deployment.md, with real separate users and its file as /etc/deft.conf."""

import json
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from deployed import EXAMPLES
from harness import BUILD, CLIENT, DEFT, LIBDEFT, stays, wait_until
from held_work import submit
from shares import assert_keep_to, saturate, shares

USERS = {"root": 0, "alice": 61001, "bob": 61002, "prof": 61003, "guest": 61004, "service": 61005}
GROUPS = {"staff": "prof", "guests": "guest", "serving": "service"}


class Lab:
    """Each command sees the lab's own /etc, /run and /var/lib, and has read the login profile."""

    def __init__(self, rig, root):
        self.rig, self.root = rig, root
        for folder in ("etc", "run/deft", "lib/deft", "bin", "sim"):
            (root / folder).mkdir(parents=True)
            (root / folder).chmod(0o755 if folder in ("etc", "bin") else 0o1777)
        for file in (
            CLIENT,
            DEFT,
            LIBDEFT,
            BUILD / "sim" / "libcuda.so.1",
            BUILD / "sim" / "libnvidia-ml.so.1",
        ):
            shutil.copy(file, root / "bin")
        shutil.copy(EXAMPLES / "lab" / "profile.sh", root / "etc")
        defaults = (EXAMPLES / "lab" / "deft.conf").read_text()
        (root / "etc/deft.conf").write_text(re.sub(r"(?m)^# (?=DEFT_)", "", defaults))
        (root / "etc/passwd").write_text("".join(f"{n}:x:{u}:{u}::/:/bin/sh\n" for n, u in USERS.items()))
        groups = [f"{name}:x:{62000 + i}:{member}\n" for i, (name, member) in enumerate(GROUPS.items())]
        (root / "etc/group").write_text("".join(groups))
        del rig.env["DEFT_DIR"], rig.env["DEFT_PROFILE_DIR"]
        rig.env |= {"PATH": f"{root}/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": f"{root}/bin"}
        rig.env |= {"SIMCUDA_DIR": f"{root}/sim", "SIMCUDA_MEMORY_MIB": "16384"}
        # The tables must be on tmpfs.
        self.tables = rig.dir
        self.tables.mkdir()
        self.tables.chmod(0o1777)

    def login(self, user):
        mounts = {"etc": "/etc", "run": "/run", "lib": "/var/lib", self.tables: "/run/deft"}
        steps = "".join(
            f"mount -n --bind {self.root / source} {target} && " for source, target in mounts.items()
        )
        become = ["setpriv", f"--reuid={USERS[user]}", f"--regid={USERS[user]}", "--init-groups"]
        shell = ["sh", "-c", 'cd / && . /etc/profile.sh && exec "$@"', "sh"]
        return ["unshare", "--mount", "sh", "-c", f'{steps}exec "$@"', "sh", *become, *shell]

    def start(self, user, **options):
        own_copy = ["sh", "-c", f'shift && exec {CLIENT.name} "$@"', "sh"]
        return self.rig.start(deft=False, prefix=[*self.login(user), *own_copy], **options)

    def deft(self, user, *arguments, check=True):
        return self.rig.run([*self.login(user), "deft", *map(str, arguments)], check=check, deft=False)

    def row(self, client):
        (gpu,) = json.loads(self.deft("root", "status", "--json").stdout)["gpus"]
        return next(row for row in gpu["processes"] if row["pid"] == client.pid)


@pytest.fixture
def lab(rig):
    with tempfile.TemporaryDirectory(prefix="deft-lab-") as root:
        Path(root).chmod(0o755)
        yield Lab(rig, Path(root))


def test_users_get_their_shares_whatever_they_run_and_the_service_goes_first(lab):
    escapes = {"mode": "off", "dir": "/tmp", "weight": 1000, "priority": 100, "sync_every": 1_000_000}
    greedy = [lab.start("alice", **escapes), lab.start("alice", slo="5ms"), lab.start("alice")]
    assert "DEFT_MODE is ignored" in greedy[0].stderr()
    alice = [saturate(client) for client in greedy]
    bob, prof = saturate(lab.start("bob")), saturate(lab.start("prof"))
    found = shares(lambda: sum(clock() for clock in alice), bob, prof)
    assert found == pytest.approx([0.25, 0.25, 0.5], abs=0.06)

    service = lab.start("service", priority="high")
    service.block()
    wait_until(lambda: lab.row(greedy[0])["state"] == "held")
    service.release()

    lab.deft("root", "set", "--user", "bob", "--weight", "5")
    bob_too = saturate(lab.start("bob"))
    found = shares(lambda: sum(clock() for clock in alice), lambda: bob() + bob_too(), prof)
    assert found == pytest.approx([1 / 8, 5 / 8, 2 / 8], abs=0.06)


def test_a_guest_is_capped_on_an_idle_gpu(lab):
    clients = [lab.start("guest", compute_limit="none") for _ in range(2)]
    lab.deft("guest", "set", clients[0].pid, "--compute-limit", "100%")
    for change in (["--user", "guest", "--compute-limit", "none"], [clients[0].pid, "--sync-every", "60s"]):
        assert "only root may" in lab.deft("guest", "set", *change, check=False).stderr
    assert_keep_to(0.3, *map(saturate, clients))


def test_what_root_has_set_the_owner_cannot_undo(lab):
    client = lab.start("alice")
    lab.deft("root", "set", client.pid, "low", "--compute-limit", "10%")
    lab.deft("root", "pause", "--user", "alice")
    late = lab.start("alice")
    for undo in (
        ["set", client.pid, "normal"],
        ["set", client.pid, "--compute-limit", "none"],
        ["set", client.pid, "--sync-every", "auto"],
        ["resume", client.pid],
        ["resume", "--job", late.pid],
        ["resume", "--user", "alice"],
    ):
        done = lab.deft("alice", *undo, check=False)
        assert (done.returncode, "only root may" in done.stderr) == (1, True), undo
    assert "only its owner or root" in lab.deft("bob", "pause", client.pid, check=False).stderr
    lab.deft("alice", "set", client.pid, "--slo", "1s")
    row = lab.row(client)
    assert (row["priority"], row["compute_limit"], row["state"], row["slo"]) == (25, 0.1, "paused", "1s")
    submit(late, 1)
    assert stays(lambda: late.completed() == 0)

    lab.deft("root", "resume", "--user", "alice")
    wait_until(late.completed)
    lab.deft("alice", "pause", late.pid)
    lab.deft("alice", "resume", late.pid)


def test_two_users_jobs_with_one_label_are_apart(lab):
    bobs = lab.start("bob", job_id="train")
    lab.deft("bob", "pause", "--job", "train")
    alices = lab.start("alice", job_id="train")
    assert [lab.row(client)["state"] for client in (bobs, alices)] == ["paused", "idle"]
