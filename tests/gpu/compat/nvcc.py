"""Compiles test programs for this machine's GPU."""

import re
import shutil
import subprocess
from pathlib import Path

COMPILE_SECONDS = 120


class CompileError(Exception):
    pass


def version():
    text = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, timeout=30).stdout
    return match[1] if (match := re.search(r"release ([\d.]+)", text)) else "unknown"


def compile_program(source, flags, output):
    nvcc = Path(shutil.which("nvcc")).resolve()
    libraries = ["-Xlinker", f"-rpath={nvcc.parents[1] / 'lib64'}"]
    command = [nvcc, "-std=c++17", "-arch=native", *flags, *libraries, source, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, timeout=COMPILE_SECONDS)
    if done.returncode != 0:
        raise CompileError(f"{source.name} did not compile\n{done.stdout}{done.stderr}")
    return output
