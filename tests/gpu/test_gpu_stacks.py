"""Kernels that use a stack give the same results in a lean context, however they were built."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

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


def build(rig, program, kernel, flags):
    rig.run(["nvcc", *flags.split(), f"-DKERNEL_{kernel}", SOURCE, "-o", program], deft=False, timeout=120)
    return program


@pytest.fixture(scope="module")
def outputs(module_rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")

    def run_both(number, kernel, flags, argument, _):
        command = [build(module_rig, folder / str(number), kernel, flags), argument]
        return [module_rig.run(command, check=False, timeout=60, deft=deft, lean=1) for deft in (False, True)]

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
    command = [build(rig, tmp_path / "managed", "managed", "-arch=native"), "idle"]
    program = rig.start_program(command, park_after="200ms")
    wait_until(lambda: "stays resident" in program.stderr(), 10)
    assert program.finish().split()[0] == str(64 * 128 * 17)
