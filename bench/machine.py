"""Asks about the machine and the build that the benchmark runs on."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .environment import plain_environment


def _output(command: list[str]) -> str:
    return subprocess.run(
        command, env=plain_environment(), capture_output=True, text=True, timeout=30, check=True
    ).stdout


def _first_line(command: list[str]) -> str | None:
    try:
        return _output(command).partition("\n")[0].strip()
    except (OSError, subprocess.SubprocessError):
        return None


def gpu_name() -> str | None:
    """Asks in another process, so that this one stays off the GPU."""
    return _first_line([sys.executable, "-m", "bench.workloads.spin"])


def deft_status(build_dir: Path, table: Path) -> list[dict[str, Any]]:
    """The processes in a table, as `deft status` gives them."""
    status = json.loads(_output([str(build_dir / "deft"), "status", "--json", "--dir", str(table)]))
    return [process for gpu in status["gpus"] for process in gpu["processes"]]


def deft_usage(build_dir: Path, table: Path) -> dict[str, float]:
    """The GPU time of each name in the record beside a table, as `deft usage` gives it."""
    command = [str(build_dir / "deft"), "usage", "--json", "--by", "name", "--dir", str(table)]
    return {row["name"]: row["gpu_seconds"] for row in json.loads(_output(command))["rows"]}


def free_device_memory(build_dir: Path, environment: Mapping[str, str]) -> int:
    """On all devices together, by NVML."""
    command = [str(build_dir / "deft"), "gpus", "--json"]
    devices = json.loads(subprocess.check_output(command, env=environment, timeout=30))["devices"]
    return sum(device["memory_free_bytes"] or 0 for device in devices)


def deft_set(build_dir: Path, table: Path, words: list[str]) -> None:
    _output([str(build_dir / "deft"), "set", "--dir", str(table), *words])


def missing_files(build_dir: Path, simulated: bool) -> list[str]:
    names = ["libdeft.so", "deft", *["sim/libcuda.so.1"] * simulated]
    return [str(build_dir / name) for name in names if not (build_dir / name).exists()]


def describe(build_dir: Path, simulated: bool) -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return {
        "driver": "simulated" if simulated else _first_line(query) or "unknown",
        "cpu": f"{model or platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "system": platform.platform(),
        "python": platform.python_version(),
        "deft": _first_line([str(build_dir / "deft"), "--version"]) or "unknown",
        "libdeft_sha256": hashlib.sha256((build_dir / "libdeft.so").read_bytes()).hexdigest()[:12],
    }
