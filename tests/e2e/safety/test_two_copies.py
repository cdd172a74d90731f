"""A process that preloads Deft in a container which has it in /etc/ld.so.preload already."""

import json
import shutil

import pytest
from harness import BUILD, DEFT, LIBDEFT
from held_work import finishes, is_held, submit


@pytest.fixture
def second_copy(tmp_path):
    return shutil.copy(LIBDEFT, tmp_path)


@pytest.mark.parametrize("route", ["import", "dlsym", "proc"])
def test_only_the_first_copy_acts(rig, second_copy, route):
    urgent = rig.start(priority="high")
    both = {"LD_PRELOAD": f"{LIBDEFT}:{second_copy}"}
    background = rig.start(priority="low", min_share="0", memory_limit="2GiB", route=route, env=both)
    urgent.block()
    submit(background, 5)
    assert is_held(background)
    urgent.release()
    assert finishes(background, 5)
    assert [row["launches"] for row in rig.processes()] == [1, 5]
    assert background.do("memory_info")["total"] == 2 << 30
    assert background.stderr() == ""


def test_a_report_counts_each_launch_once(rig, second_copy):
    both = f"LD_PRELOAD={BUILD / 'libdeft-report.so'}:{second_copy}"
    report = rig.root / "report"
    client = rig.start(deft=False, prefix=[DEFT, "report", "--json", "--output", report, "--", "env", both])
    client.do("launch", count=3, sync_every=3)
    assert [row["launches"] for row in rig.processes()] == [3]
    assert client.exit() == 0
    assert json.loads(report.read_text())["gpus"][0]["launches"] == 3
