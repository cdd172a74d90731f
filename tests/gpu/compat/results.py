"""The findings, in three files that are rewritten at every change, so that a run may be cut short."""

import copy
import json
import re
import threading
from dataclasses import asdict

from .verdicts import BACKGROUND, FAILED, NOT_FINISHED, NOT_INSTALLED, PASSED, ROLES, Run, problems, verdict

# Raised when a field is removed or changes its meaning.
SCHEMA_VERSION = 1
LOG_TAIL_LINES = 120
HEADER = ("Case", "Without Deft", "Urgent", "Background", "Launches seen", "Points", "Held")
LEGEND = (
    "A pass under Deft has the same bits as the run without it, every launch seen, no hang and no warning. "
    "Launches seen are Deft's count / an independent one, over both roles. Points and time held are the "
    "background's."
)


def _table(rows):
    lines = [HEADER, ["---"] * len(HEADER), *rows]
    escaped = ([re.sub(r"[\\|<>`*]", r"\\\g<0>", cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


class Results:
    def __init__(self, folder, cases, machine, options):
        self._folder = folder
        self._cases = cases
        self._machine = machine
        self._options = options
        self._versions = {}
        self._missing = {}
        self._faults = []
        self._runs = {case.name: {role: Run() for role in ROLES} for case in cases}
        self._lock = threading.RLock()
        folder.mkdir(parents=True, exist_ok=True)
        self._write()

    def record(self, case, role, run):
        with self._lock:
            self._runs[case.name][role] = copy.deepcopy(run)
            self._write()
            return problems(case, role, self._runs[case.name])

    def record_missing(self, case, names):
        with self._lock:
            self._missing[case.name] = names
            self._write()

    def record_versions(self, versions):
        with self._lock:
            self._versions |= versions

    def record_fault(self, group, summary, details):
        """A failure of a whole group, which fails what it had yet to run."""
        with self._lock:
            self._faults.append(f"group {group.name}: {details}")
            for run in (run for case in group.cases for run in self._runs[case.name].values()):
                run.error = run.error if run.finished else summary
            self._write()

    def verdicts(self, case):
        if case.name in self._missing:
            return dict.fromkeys(ROLES, NOT_INSTALLED)
        return {role: verdict(case, role, self._runs[case.name]) for role in ROLES}

    def succeeded(self):
        found = {each for case in self._cases for each in self.verdicts(case).values()}
        return PASSED in found and not found & {FAILED, NOT_FINISHED} and not self._faults

    def _row(self, case):
        runs, verdicts = self._runs[case.name], self.verdicts(case)
        cells = [
            f"{FAILED}: {problems(case, role, runs)[0][:100]}" if each == FAILED else each
            for role, each in verdicts.items()
        ]
        measured = [run for run in runs.values() if run.seen]

        def ratio(counter):
            seen = sum(run.seen[counter] for run in measured)
            return f"{seen} / {sum(run.counted[counter] for run in measured)}"

        launches = ratio("launches") if measured else "-"
        if any(run.seen["graph_launches"] or run.counted["graph_launches"] for run in measured):
            launches += f", graphs {ratio('graph_launches')}"
        background = runs[BACKGROUND]
        if not background.seen:
            return [case.title, *cells, launches, "-", "-"]
        points = f"{background.seen['points']} {background.status['mode']}"
        return [case.title, *cells, launches, points, f"{background.seen['held_seconds'] * 1000:.1f} ms"]

    def markdown(self):
        versions = ", ".join(f"{name} {version}" for name, version in sorted(self._versions.items()))
        options = " ".join(f"{name}={value}" for name, value in sorted(self._options.items()))
        setting = f"{self._machine['gpu']}, driver {self._machine['driver']}"
        setting += f"; {versions}" if versions else ""
        setting += f"; with `{options}`" if options else ""
        return f"{setting}.\n\n{_table(map(self._row, self._cases))}\n\n{LEGEND}\n"

    def _json(self):
        def describe(case):
            runs = self._runs[case.name]
            roles = {
                role: {"verdict": each, "problems": problems(case, role, runs), **asdict(runs[role])}
                for role, each in self.verdicts(case).items()
            }
            missing = self._missing.get(case.name, [])
            return {"name": case.name, "title": case.title, "missing": missing, "roles": roles}

        content = {
            "schema_version": SCHEMA_VERSION,
            "succeeded": self.succeeded(),
            "machine": self._machine,
            "versions": self._versions,
            "options": self._options,
            "faults": self._faults,
            "cases": [describe(case) for case in self._cases],
        }
        return json.dumps(content, indent=1) + "\n"

    def _log(self):
        lines = [f"=== {fault}" for fault in self._faults]
        for case in self._cases:
            for role, run in self._runs[case.name].items():
                if found := problems(case, role, self._runs[case.name]):
                    lines.append(f"=== {case.name}, {role}: {'; '.join(found)}")
                    lines.append(f"digests {run.digests}, counted {run.counted}, seen {run.seen}")
                    lines += [f"{count:6} {name}" for name, count in run.kernel_names.items()]
                    lines += run.stderr[-LOG_TAIL_LINES:]
        return "".join(f"{line}\n" for line in lines)

    def _write(self):
        files = {
            "compatibility.md": self.markdown(),
            "compatibility.json": self._json(),
            "failures.log": self._log(),
        }
        for name, text in files.items():
            partial = self._folder / f".{name}"
            partial.write_text(text, encoding="utf-8")
            partial.replace(self._folder / name)
