import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
import scenarios
from harness import Rig

from bench.machine import gpu_name


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if gpu_name() is None:
        pytest.skip("needs a real GPU")


@pytest.fixture
def rig():
    with Rig(gpu=True) as made:
        yield made


@pytest.fixture(scope="module")
def module_rig():
    with Rig(gpu=True) as made:
        yield made


@pytest.fixture(scope="session")
def started(gpu):
    """Starts every scenario at once, since a PyTorch process takes many seconds to start."""
    running = {}
    with ThreadPoolExecutor(max_workers=16) as pool:
        if find_spec("torch") and find_spec("torchvision"):
            observations = {role: {} for role in scenarios.ROLES}
            running["pytorch"] = {
                role: (pool.submit(scenarios.pytorch, role, seen), seen)
                for role, seen in observations.items()
            }
            running["examples"] = pool.submit(scenarios.examples)
        if shutil.which("nvcc"):
            running["graph updates"] = pool.submit(scenarios.graph_updates)
        yield running


@pytest.fixture
def torch_runs(started):
    return started.get("pytorch") or pytest.skip("needs torch and torchvision")


@pytest.fixture
def example_runs(started):
    return started.get("examples") or pytest.skip("needs torch and torchvision")


@pytest.fixture
def graph_updates(started):
    return started.get("graph updates") or pytest.skip("needs nvcc")


@pytest.fixture
def show(capsys):
    """Prints a line even when the test passes."""

    def print_line(line):
        with capsys.disabled():
            print(f"\n{line}", end=" ")

    return print_line
