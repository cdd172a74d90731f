"""Processes of two releases on one GPU."""

import fcntl

from harness import stays, wait_until
from held_work import finishes


def test_each_member_shows_the_version_of_its_library(rig):
    version = rig.deft("--version").stdout.split()[-1]
    assert rig.start().status()["version"] == version
    assert version in rig.deft("status").stdout


def test_a_member_of_another_releases_table_is_named_and_left_alone(rig):
    client = rig.start()
    first_version = rig.dir / f"{client.uuids[0]}.table"
    content = b"DEFTTABL\x01".ljust(1 << 20, b"\0")
    first_version.write_bytes(content)
    assert stays(lambda: rig.status()["other_releases"] == [] and not client.stderr(), 1.2)

    with first_version.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 4096)  # As its members do.
        assert "not scheduled together" in wait_until(client.stderr)
        assert len(rig.status()["other_releases"]) == 1
        shown = rig.deft("status")
        assert "not scheduled together" in shown.stdout + shown.stderr
        assert "not scheduled together" in rig.deft("doctor", check=False).stdout
    client.do("launch", count=3)
    assert finishes(client, 3)
    assert first_version.read_bytes() == content
