"""Kernels that use a stack give the same results in a lean context, however they were built."""

import contextlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import LIBDEFT, Rig, wait_until

from bench.machine import gpu_name

SOURCE = Path(__file__).with_name("stacks.cu")
FULL_STACK = 1024
# The kernel, nvcc's flags, the program's argument, and whether the context must stay lean.
CASES = {
    "frame": ("frame", "-arch=native", "", True),
    "printf": ("printf", "-arch=native", "", True),
    "malloc": ("malloc", "-arch=native", "", True),
    "malloc, compressed": ("malloc", "-arch=native -Xfatbin=-compress-all", "graph", True),
    "function pointer": ("pointer", "-arch=native", "", False),
    "recursion": ("recursion", "-arch=native", "", False),
    "recursion in a capture": ("recursion", "-arch=native -Xfatbin=-compress-all", "graph", False),
    "recursion, linked": ("recursion", "-arch=native -rdc=true", "", False),
    "recursion, debug": ("recursion", "-arch=native -G", "", False),
    "recursion, PTX": ("recursion", "-gencode=arch=compute_75,code=compute_75", "", False),
    "alloca": ("alloca", "-arch=native", "", False),
    "dynamic parallelism": ("child", "-arch=native -rdc=true", "", False),
}


def build(program, kernel, flags):
    subprocess.run(
        ["nvcc", *flags.split(), f"-DKERNEL_{kernel}", SOURCE, "-o", program], check=True, timeout=120
    )
    return program


@pytest.fixture(scope="module")
def rig():
    if gpu_name() is None or not shutil.which("nvcc"):
        pytest.skip("needs a real GPU and nvcc")
    with contextlib.closing(Rig(gpu=True)) as made:
        yield made


@pytest.fixture(scope="module")
def outputs(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")

    def run_both(number, kernel, flags, argument, _):
        command = [build(folder / str(number), kernel, flags), argument]
        return [
            subprocess.run(
                command, env=rig.env | extra, capture_output=True, text=True, timeout=60, check=False
            )
            for extra in ({}, {"LD_PRELOAD": str(LIBDEFT), "DEFT_LEAN": "1"})
        ]

    with ThreadPoolExecutor(len(CASES)) as pool:
        yield {
            name: pool.submit(run_both, number, *case) for number, (name, case) in enumerate(CASES.items())
        }


@pytest.mark.parametrize("name", CASES)
def test_a_lean_context_gives_the_same_result(outputs, name):
    plain, lean = outputs[name].result()
    assert (plain.returncode, lean.returncode, lean.stderr) == (0, 0, ""), plain.stdout + lean.stdout
    *result, limit = lean.stdout.splitlines()
    assert result == plain.stdout.splitlines()[:-1]
    assert (int(limit) < FULL_STACK) == CASES[name][-1]


def test_a_managed_variable_keeps_a_process_resident_and_right(rig, tmp_path):
    variables = {"LD_PRELOAD": str(LIBDEFT), "DEFT_PARK_AFTER": "200ms"}
    command, errors = [build(tmp_path / "managed", "managed", "-arch=native"), "idle"], tmp_path / "errors"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        errors.open("w") as log,
        subprocess.Popen(command, env=rig.env | variables, stderr=log, **pipes) as program,
    ):
        wait_until(lambda: "stays resident" in errors.read_text(), 10)
        assert program.communicate("\n", timeout=20)[0].split()[0] == str(64 * 128 * 17)
