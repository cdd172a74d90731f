"""The PyTorch and TensorRT examples, as far as they go without a GPU."""

import re
from pathlib import Path

import pytest
from deployed import CONDA_PREFIX, EXAMPLES, stand_in
from harness import BUILD, DEFT, LIBDEFT, TIMEOUT, wait_until

EDGE_OUTPUT = r"p50 [\d.]+ ms, worst [\d.]+ ms\n"


@pytest.mark.parametrize(
    ("name", "arguments", "output"),
    [
        ("urgent.py", ["--rounds", "1"], r"p50 [\d.]+ ms, p99 [\d.]+ ms\n"),
        ("background.py", ["--rounds", "1", "--batch", "1"], r"\d+ images/s\n"),
        ("edge/camera.py", ["--count", "1"], EDGE_OUTPUT),
        ("edge/voice.py", ["--count", "2"], EDGE_OUTPUT),
        ("edge/retrain.py", ["--count", "1", "--batch", "2"], EDGE_OUTPUT),
    ],
)
def test_a_pytorch_example_runs_on_the_cpu(rig, name, arguments, output):
    python = [CONDA_PREFIX / "bin" / "python", Path(__file__).with_name("without_gpu.py")]
    command = [DEFT, "run", "--", *python, EXAMPLES / name, *arguments]
    done = rig.run(command, deft=False, env={"OMP_NUM_THREADS": "1"}, timeout=10 * TIMEOUT)
    assert re.fullmatch(output, done.stdout)
    assert "deft" not in done.stderr


def test_the_edge_script_hands_its_three_programs_to_deft_compare(rig, tmp_path):
    python = f"""
        echo "$DEFT_PRIORITY $DEFT_SLO" > "{tmp_path}/$(basename "$1")"
        until [ "$(cat {tmp_path}/*.py | wc -l)" = 3 ]; do sleep 0.05; done
        exit 3"""
    stand_in(rig, tmp_path, "a python", python)
    command = [EXAMPLES / "edge" / "compare.sh", "--logs", tmp_path]
    done = rig.run(command, deft=False, check=False, env={"BUILD_DIR": str(BUILD), "PYTHON": "a python"})
    assert done.stderr.endswith(".py failed with exit code 3\n")
    settings = {path.name: path.read_text().split() for path in tmp_path.glob("*.py")}
    assert settings == {"camera.py": ["high", "1.5x"], "voice.py": ["high", "3x"], "retrain.py": ["low"]}


def test_the_tensorrt_script_starts_both_engines_and_ends_the_background(rig, tmp_path):
    trtexec = f"""
        cd {tmp_path}
        echo "$LD_PRELOAD $1" > "$DEFT_PRIORITY"
        [ "$DEFT_PRIORITY" = high ] || {{ echo $$ > pid; exec sleep {2 * TIMEOUT}; }}
        until [ -s pid ]; do sleep 0.05; done"""
    stand_in(rig, tmp_path, "trtexec", trtexec)
    command = [EXAMPLES / "tensorrt.sh", "an urgent.plan", "other.plan"]
    rig.run(command, deft=False, env={"BUILD_DIR": str(BUILD)})
    assert (tmp_path / "high").read_text() == f"{LIBDEFT} --loadEngine=an urgent.plan\n"
    assert (tmp_path / "low").read_text() == f"{LIBDEFT} --loadEngine=other.plan\n"
    wait_until(lambda: not Path("/proc", (tmp_path / "pid").read_text().strip(), "exe").exists())
