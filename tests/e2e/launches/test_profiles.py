"""A named process saves its profile, and a later run starts from it."""

import json
import os

import pytest
from harness import wait_until
from serving import SHORT_KERNELS, forecast_of, points_in_a_request, serving


def start(rig, **options):
    return rig.start(priority="low", sync_every="2ms", **{"name": "job"} | options)


def learn_and_exit(client):
    with serving(client):
        forecast_of(client)
    assert client.exit() == 0


def save_a_profile(rig):
    client = start(rig)
    client.do("serve", kernels=SHORT_KERNELS, requests=5)
    assert (client.exit(), client.stderr()) == (0, "")
    (path,) = rig.profile_dir.iterdir()
    return path


@pytest.fixture(autouse=True)
def urgent(rig):
    return rig.start(priority="high")


def test_a_later_run_starts_from_the_saved_profile(rig):
    first = start(rig)
    cold = points_in_a_request(first)
    learn_and_exit(first)
    second = start(rig)
    forecast_of(second)
    assert second.status()["launches"] == 0
    assert points_in_a_request(second) < cold / 4
    assert first.stderr() + second.stderr() == ""
    assert start(rig, name="another job").status()["forecast"] is None


def test_a_short_run_saves_its_profile_at_exit(rig):
    profile = json.loads(save_a_profile(rig).read_text())
    assert (profile["name"], profile["workload"]["names"]) == ("job", ["spin"])
    assert len(profile["workload"]["launches"]) == profile["workload"]["requests"] * len(SHORT_KERNELS)


def test_a_process_that_is_killed_leaves_a_profile_even_if_it_was_alone(rig, urgent):
    urgent.exit()
    client = start(rig)
    client.do("serve", kernels=SHORT_KERNELS, thread="server", wait=False)
    wait_until(lambda: list(rig.profile_dir.glob("*.json")))
    assert client.status()["points"] == 0
    client.kill()
    rig.start(priority="high")
    assert forecast_of(start(rig))["launches"] == len(SHORT_KERNELS)


def test_an_unnamed_process_saves_nothing(rig):
    learn_and_exit(start(rig, name=""))
    assert not rig.profile_dir.exists()


def rewrite(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 200), "truncated"),
        (lambda path: rewrite(path, gpu_model="Another GPU"), "Another GPU"),
        (lambda path: rewrite(path, version=99), "version 99"),
        (lambda path: os.truncate(path, 64 * 2**20 + 1), "64 MiB"),
    ],
    ids=["damaged", "foreign", "newer", "oversized"],
)
def test_an_unusable_profile_is_reported_and_kept(rig, spoil, cause):
    def identity():
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    path = save_a_profile(rig)
    spoil(path)
    before = identity()
    client = start(rig)
    learn_and_exit(client)
    (line,) = client.stderr().splitlines()
    assert str(path) in line
    assert cause in line
    assert (identity(), list(rig.profile_dir.iterdir())) == (before, [path])


def test_a_folder_that_cannot_be_written_gives_one_warning(rig):
    client = start(rig)
    with serving(client):
        rig.profile_dir.write_text("mine")  # Permissions would not stop root.
        wait_until(client.stderr)
    learn_and_exit(client)
    (line,) = client.stderr().splitlines()
    assert "DEFT_PROFILE_DIR" in line
    assert rig.profile_dir.read_text() == "mine"
