"""`deft setup`, on a system image or in a mount namespace of the test's own."""

import os
import shutil
import stat
import subprocess

import pytest
from harness import DEFT, TIMEOUT
from isolation import container

pytestmark = pytest.mark.sim_only

GROUP = 4242 if os.geteuid() == 0 else os.getegid()
FOLDER = "run/deft"
RECORD = "var/lib/deft"
RULE = "etc/tmpfiles.d/deft.conf"


@pytest.fixture
def image(rig):
    (rig.root / "image").mkdir()
    return rig.root / "image"


def setup(rig, image, *arguments, check=True):
    return rig.deft("setup", "--root", image, *arguments, check=check)


def access(path):
    return stat.S_IMODE(path.stat().st_mode), path.stat().st_gid


def files_in(folder):
    return [path for path in folder.iterdir() if path.is_file()]


def test_a_group_gets_the_folder_and_its_tables_until_that_is_undone(rig, image):
    folder = image / FOLDER
    assert "open to all users" in setup(rig, image).stdout
    rig.start(dir=folder, gpu="auto")
    assert (access(folder)[0], [access(file)[0] for file in files_in(folder)]) == (0o1777, [0o666] * 2)

    assert setup(rig, image, "--group", GROUP).stderr == ""
    rig.start(dir=folder, devices=(1,), env={"SIMCUDA_DEVICES": "2"})
    assert access(folder) == access(image / RECORD) == (0o3770, GROUP)
    assert [access(file) for file in files_in(folder)] == [(0o660, GROUP)] * 3

    setup(rig, image, "--undo")
    assert not (image / RULE).exists()
    assert access(image / RECORD)[0] == 0o1777
    assert (access(folder)[0], [access(file)[0] for file in files_in(folder)]) == (0o1777, [0o666] * 3)
    assert "nothing to undo" in setup(rig, image, "--undo").stdout


@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("systemd-tmpfiles"), reason="needs root and systemd"
)
@pytest.mark.parametrize(("flags", "expected"), [([], (0o1777, 0)), (["--group", GROUP], (0o3770, GROUP))])
def test_systemd_makes_the_same_folder_at_boot(rig, image, flags, expected):
    setup(rig, image, *flags)
    assert access(image / FOLDER) == access(image / RECORD) == expected
    (image / FOLDER).rmdir()
    (image / RECORD).rmdir()
    subprocess.run(["systemd-tmpfiles", "--create", "--boot", f"--root={image}"], check=True, timeout=TIMEOUT)
    assert access(image / FOLDER) == access(image / RECORD) == expected


def test_processes_in_the_earlier_folder_are_pointed_out(rig, image):
    (image / "dev/shm").mkdir(parents=True)
    client = rig.start(dir=image / "dev/shm/deft")
    assert "restart them" in setup(rig, image).stderr
    client.kill()
    assert setup(rig, image).stderr == ""


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_the_folder_is_not_followed(rig, image, link):
    setup(rig, image)
    other = image / "private"
    other.touch(0o600)
    before = access(other)
    link(other, image / FOLDER / "GPU-0.v2.table")
    assert "is left as it is" in setup(rig, image, "--group", GROUP).stderr
    assert access(other) == before


def test_a_refusal_changes_nothing(rig, image):
    unknown = setup(rig, image, "--group", "no such\x1bgroup", check=False)
    assert (unknown.returncode, list(image.iterdir())) == (2, [])
    assert 'no group "no such\\x1bgroup"; make it with groupadd' in unknown.stderr
    assert setup(rig, image, "--undo", "--group", GROUP, check=False).returncode == 2
    assert setup(rig, image / "missing", check=False).returncode == 2

    (image / "run").mkdir()
    (image / FOLDER).symlink_to(image)
    before = access(image)
    assert "is not a folder" in setup(rig, image, check=False).stderr
    assert (access(image), (image / RULE).exists()) == (before, False)

    (image / RULE).write_text("d /run/deft 0700 - - -\n")
    for flags in ([], ["--undo"]):
        done = setup(rig, image, *flags, check=False)
        assert (done.returncode, "was not written by deft setup" in done.stderr) == (1, True)
    assert (image / RULE).read_text() == "d /run/deft 0700 - - -\n"


def test_on_the_running_system_it_changes_the_default_and_says_what_is_amiss(rig):
    prefix = container(
        *(f"mount -t tmpfs tmpfs {folder}" for folder in ("/run", "/etc", "/dev/shm", "/var/lib"))
    )
    script = '"$0" setup && DEFT_DIR= "$0" status && DEFT_DIR= "$0" usage && "$0" usage'
    done = subprocess.run(
        [*prefix, "sh", "-c", script, DEFT], env=rig.env, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert "No process is using Deft in /run/deft" in done.stdout
    assert f"recorded in /var/lib/deft.\nNo usage is recorded in {rig.dir}/usage." in done.stdout
    assert f"DEFT_DIR is {rig.dir}, so processes do not use this folder" in done.stderr
    assert "systemd is not running" in done.stderr
