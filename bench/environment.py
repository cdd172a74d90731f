"""The environment that every child process starts from."""

import os
from pathlib import Path


def prepend_path(environment: dict[str, str], name: str, path: Path) -> None:
    environment[name] = os.pathsep.join(filter(None, [str(path), environment.get(name)]))


def plain_environment() -> dict[str, str]:
    """The caller's, without Deft, with this package in reach and one CPU thread for each library."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("DEFT_") and not (name == "LD_PRELOAD" and "libdeft" in value)
    }
    prepend_path(environment, "PYTHONPATH", Path(__file__).resolve().parents[1])
    environment.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return environment
