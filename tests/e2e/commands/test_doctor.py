"""deft doctor: each planted fault is found, and comes with its fix."""

import json
import os
import shutil
import subprocess

import pytest
from harness import BUILD, DEFT, LIBDEFT, TIMEOUT

sim_only = pytest.mark.sim_only


def examine(rig, *flags, program=DEFT, **env):
    command = [program, "doctor", "--json", *flags]
    done = subprocess.run(command, env=rig.env | env, capture_output=True, text=True, timeout=TIMEOUT)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["healthy"] else 1)
    for check in result["checks"]:
        assert bool(check["fix"]) == (check["result"] in ("warning", "failed")), check
    return result


def found(result, name):
    """The last finding of that check: its result, and its words."""
    check = [check for check in result["checks"] if check["check"] == name][-1]
    return check["result"], f"{check['detail']}; {check['fix']}"


def test_a_sound_machine_passes_and_is_left_as_it_was(rig):
    result = examine(rig)
    for name in ("settings", "preload", "table", "driver", "gates", "nvml"):
        assert found(result, name)[0] == "ok", found(result, name)
    assert [path.name for path in rig.root.iterdir() if path.name != "sim"] == []


@sim_only
def test_it_does_not_join_the_table_when_it_is_preloaded_itself(rig):
    assert examine(rig, LD_PRELOAD=str(LIBDEFT))["healthy"]
    assert not rig.dir.exists()


@sim_only
def test_without_a_gpu_the_other_checks_still_run(rig, tmp_path):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (tmp_path / name).write_text("not a library, and found before any real one " * 4)
    result = examine(rig, LD_LIBRARY_PATH=str(tmp_path))
    verdicts = [
        found(result, name)[0] for name in ("driver", "gates", "nvml", "neighbours", "preload", "table")
    ]
    assert verdicts == ["failed", "skipped", "warning", "skipped", "ok", "ok"]
    assert "install NVIDIA's driver" in found(result, "driver")[1]


@sim_only
@pytest.mark.parametrize(
    ("env", "check", "verdict", "words"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "driver", "failed", "check CUDA_VISIBLE_DEVICES"),
        ({"SIMCUDA_VERSION": "12020"}, "driver", "warning", "upgrade the driver"),
        ({"SIMCUDA_VERSION": "no number"}, "driver", "failed", "crashed"),
        ({"SIMCUDA_NO_MEMOPS": "1"}, "gates", "warning", "cuStreamBatchMemOp_v2 failed"),
        ({"SIMCUDA_NO_HOST_REGISTER": "1"}, "gates", "warning", "sync points"),
        ({"CUDA_SCALE_LAUNCH_QUEUES": "2x"}, "gates", "warning", "unset it"),
        ({"SIMCUDA_VERSION": "12040"}, "gates", "warning", "older than CUDA 12.6"),
        ({"SIMCUDA_MPS": "1"}, "gates", "skipped", "MPS"),
        ({"SIMNVML_QUIRKS": "no_processes"}, "neighbours", "skipped", "visible"),
        ({"DEFT_PRIORITY": "hgih"}, "settings", "failed", "DEFT_PRIORITY"),
        ({"DEFT_PRIORTY": "high"}, "settings", "warning", "did you mean DEFT_PRIORITY"),
        ({"DEFT_MODE": "off"}, "settings", "warning", "does nothing"),
        ({"DEFT_CONFIG": "/no/such.conf"}, "settings", "failed", "/no/such.conf"),
        ({"DEFT_DIR": "/no/such/folder"}, "table", "failed", "/no/such does not exist"),
        ({"DEFT_DIR": "/dev/null"}, "table", "failed", "not a folder"),
        ({"LD_PRELOAD": "/no/such/libdeft.so"}, "preload", "failed", "is missing"),
        ({"LD_PRELOAD": os.path.relpath(LIBDEFT)}, "preload", "warning", "changes its folder"),
        ({"PATH": "/no/such"}, "report", "warning", "install binutils"),
    ],
)
def test_a_fault_is_named(rig, env, check, verdict, words):
    result, text = found(examine(rig, **env), check)
    assert (result, words in text) == (verdict, True), text


def test_a_damaged_table_is_named_and_kept(rig):
    rig.dir.mkdir()
    table = rig.dir / "GPU-0.v2.table"
    table.write_text("junk")
    result, text = found(examine(rig), "table")
    assert (result, f"{table} is damaged" in text, table.read_text()) == ("failed", True, "junk")


@pytest.mark.parametrize("library", ["missing", "broken"])
def test_an_incomplete_installation_is_named(rig, tmp_path, library):
    program = shutil.copy(BUILD / "deft", tmp_path)
    if library == "broken":
        (tmp_path / "libdeft.so").write_bytes(bytes(4096))
    result = examine(rig, program=program)
    assert (found(result, "preload")[0], found(result, "report")[0]) == ("failed", "warning")


@sim_only
def test_only_a_process_without_deft_is_a_neighbour(rig):
    rig.start()
    assert found(examine(rig), "neighbours")[0] == "ok"
    assert found(examine(rig, SIMNVML_QUIRKS="hidden_pids"), "neighbours")[0] == "skipped"
    outsider = rig.start(deft=False)
    result, text = found(examine(rig), "neighbours")
    assert (result, f"cuda_client (PID {outsider.pid})" in text) == ("warning", True)


@sim_only
def test_it_keeps_off_a_device_that_someone_has_alone(rig):
    rig.start(gpu="auto", exclusive="1")
    assert found(examine(rig), "gates") == ("skipped", "each device is reserved exclusively; None")
    assert found(examine(rig, SIMCUDA_DEVICES="2"), "gates")[0] == "ok"


def test_each_setting_names_its_source(rig):
    config = rig.root / "deft.conf"
    config.write_bytes(
        b'\xef\xbb\xbf# Defaults\r\nDEFT_SLO = "20ms"\r\nDEFT_PRIORITY=low\r\nDEFT_MIN_SHARE=5%\r\n'
    )
    result = examine(
        rig, "--dir", rig.dir, DEFT_CONFIG=str(config), DEFT_PRIORITY="high", DEFT_MIN_SHARE="lots"
    )
    settings = {row["variable"]: (row["value"], row["source"]) for row in result["settings"]}
    assert settings["DEFT_DIR"] == (str(rig.dir), "flag")
    assert settings["DEFT_PRIORITY"] == ("high", "environment")
    assert settings["DEFT_SLO"] == ("20ms", f"{config}:2")
    assert settings["DEFT_MIN_SHARE"] == ("5%", f"{config}:4")
    assert settings["DEFT_MODE"] == ("auto", "default")
