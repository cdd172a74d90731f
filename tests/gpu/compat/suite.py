"""Runs groups side by side, and the three roles of each."""

import shutil
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from bench import mps

from . import nvcc
from .role import Role
from .stage import Stage
from .verdicts import FAILED, NOT_INSTALLED, ROLES, Run

NATIVE = Path(__file__).resolve().parent / "native"


def missing_for(group, case):
    programs = ["nvcc"] * bool(group.program) + [mps.CONTROL] * group.under_mps
    modules = [name for name in case.needs if find_spec(name) is None]
    return modules + [name for name in programs if shutil.which(name) is None]


class Suite:
    def __init__(self, results, build_dir, scratch, timeout):
        self._results = results
        self._build_dir = build_dir
        self._scratch = scratch
        self._timeout = timeout
        self._stages = []
        self._programs = {}
        self._interrupted = threading.Event()
        self._start = time.monotonic()

    def run(self, groups, jobs):
        groups = [group for group in map(self._installed_part, groups) if group.cases]
        with ThreadPoolExecutor(jobs) as compilers, ThreadPoolExecutor(jobs) as pool:
            for number, program in enumerate({group.program for group in groups} - {None}):
                arguments = NATIVE / program.source, program.flags, self._scratch / f"program-{number}"
                self._programs[program] = compilers.submit(nvcc.compile_program, *arguments)
            if self._programs:
                self._results.record_versions({"nvcc": nvcc.version()})
            self._stages = [Stage(group, self._build_dir, self._scratch) for group in groups]
            list(pool.map(self._run_group, groups, self._stages))

    def interrupt(self):
        """What has not finished by now is reported as such."""
        self._interrupted.set()
        for stage in self._stages:
            stage.interrupt()

    def _say(self, text):
        print(f"{time.monotonic() - self._start:5.1f} s  {text}\n", end="", file=sys.stderr, flush=True)

    def _installed_part(self, group):
        cases = []
        for case in group.cases:
            if missing := missing_for(group, case):
                self._results.record_missing(case, missing)
                self._say(f"{case.name}: {NOT_INSTALLED}: {', '.join(missing)}")
            else:
                cases.append(case)
        return replace(group, cases=tuple(cases))

    def _run_group(self, group, stage):
        if self._interrupted.is_set():
            return
        try:
            command = [sys.executable, "-m", "compat.worker"]
            if group.program:
                command = [str(self._programs[group.program].result())]
            at_once = 1 if group.one_role_at_a_time else len(ROLES)
            with stage.opened(), ThreadPoolExecutor(at_once) as pool:
                list(pool.map(lambda role: self._run_role(group, stage, command, role), ROLES))
        except Exception as error:
            self._say(f"group {group.name}: {error}")
            if not self._interrupted.is_set():
                self._results.record_fault(group, str(error).partition("\n")[0], traceback.format_exc())

    def _run_role(self, group, stage, command, name):
        role = Role(name, stage, command, self._timeout, compiles=not group.program)
        for case in group.cases:
            run = role.run(case, is_last=case is group.cases[-1])
            if self._interrupted.is_set():
                self._results.record(case, name, Run(stderr=run.stderr, seconds=run.seconds))
                self._say(f"{case.name}, {name}: interrupted")
                return
            self._results.record_versions(role.versions)
            problems = self._results.record(case, name, run)
            outcome = f"{FAILED}: {'; '.join(problems)}" if problems else "done"
            self._say(f"{case.name}, {name}: {outcome} ({run.seconds:.1f} s)")
