import contextlib

import pytest
from harness import Rig
from stage import Stage


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the real driver in place of the simulated one")


def pytest_runtest_setup(item):
    if item.config.getoption("--gpu"):
        if item.get_closest_marker("sim_only"):
            pytest.skip("needs the simulated driver")
    elif item.get_closest_marker("gpu_only"):
        pytest.skip("needs a real GPU (--gpu)")


@pytest.fixture
def rig(request):
    """A private table and driver. Its processes are killed when the test ends."""
    with Rig(request.config.getoption("--gpu")) as made:
        yield made


@pytest.fixture(scope="module")
def module_rig(request):
    """A rig for clients that several tests reuse: a real context takes long to make."""
    with Rig(request.config.getoption("--gpu")) as made:
        yield made


@pytest.fixture(scope="module", params=["gate", "sync"])
def mode(request):
    """Runs a test once for each kind of preemption point."""
    return request.param


@pytest.fixture(scope="module")
def module_urgent(module_rig):
    return module_rig.start(priority="high")


@pytest.fixture
def stage(module_rig, module_urgent, mode):
    """Background clients beside a more urgent process, once for each kind of point."""
    with contextlib.closing(Stage(module_rig, module_urgent, mode)) as made:
        yield made
