"""Starts OpenCL programs on PoCL. tests/apps/opencl_mock.c makes its devices pose as the simulated GPUs."""

import sys
import textwrap
from pathlib import Path

from harness import BUILD

CLIENT = Path(__file__).with_name("opencl_client.py")
MOCK = BUILD / "tests" / "bin" / "libnvidia-opencl-mock.so"


def pocl(devices=1, kind="pthread", mock="", **more):
    """The environment. `mock` lists the mock's quirks; with None, PoCL is itself."""
    return {
        "OCL_ICD_VENDORS": "libpocl.so.2" if mock is None else str(MOCK),
        "MOCK_OPENCL": mock or "",
        "POCL_DEVICES": " ".join([kind] * devices),
        "POCL_CACHE_DIR": str(BUILD / "pocl-cache"),
        "POCL_MAX_PTHREAD_COUNT": "2",
        **more,
    }


class OpenclClient:
    """Call it with Python code for opencl_client.py. Other attributes are those of its Process."""

    def __init__(self, rig, *, loader="libOpenCL.so.1", prefix=(), env=None, **settings):
        command = [*prefix, sys.executable, CLIENT, loader]
        self._process = rig.start_program(command, env=pocl() if env is None else env, **settings)

    def __call__(self, code):
        return self._process.do(textwrap.dedent(code))["value"]

    def __getattr__(self, name):
        return getattr(self._process, name)
