"""The results file. It holds raw measurements; every figure in the report is derived from them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

SCHEMA_VERSION = 1
FILE_NAME = "results.json"

Data = dict[str, Any]


class ResultsError(Exception):
    """A results file is unreadable, or does not go with the others."""


class Key(NamedTuple):
    """Names a cell. A workload that plays no part in it is empty."""

    part: str
    background: str
    urgent: str
    variant: str  # The arrivals, or the signal.
    method: str

    def __str__(self) -> str:
        return " / ".join(filter(None, self))


class Results:
    """Each cell has its key's fields, its method's `setup`, its number of `samples`, and its `run`."""

    def __init__(self) -> None:
        self.runs: dict[str, Data] = {}
        self.cells: dict[Key, Data] = {}

    @property
    def simulated(self) -> bool:
        return any(run["simulated"] for run in self.runs.values())

    @property
    def where(self) -> str:
        gpu = next((run["gpu"] for run in self.runs.values() if "gpu" in run), "")
        return "SIMULATED driver" if self.simulated else str(gpu)

    def add_run(self, name: str, run: Data) -> None:
        for other in self.runs.values():
            if other["simulated"] != run["simulated"]:
                raise ResultsError("simulated and real results cannot be mixed; use another --output")
            if len({other.get("gpu"), run.get("gpu")} - {None}) > 1:
                raise ResultsError(f"{other['gpu']} and {run['gpu']} cannot be mixed; use another --output")
        self.runs[name] = run

    def has(self, key: Key, setup: str, samples: int) -> bool:
        cell = self.cells.get(key, {})
        return cell.get("setup") == setup and cell["samples"] >= samples and not cell.get("partial")

    def merge(self, path: Path) -> None:
        """Of two versions of a cell, keeps that of the later run."""
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            if document["schema_version"] != SCHEMA_VERSION:
                raise ResultsError(f"{path} has schema {document['schema_version']}, not {SCHEMA_VERSION}")
            for name, run in document["runs"].items():
                self.add_run(name, run)
            for cell in document["cells"]:
                key = Key(*(cell.pop(field) for field in Key._fields))
                if key not in self.cells or cell["run"] >= self.cells[key]["run"]:
                    self.cells[key] = cell
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ResultsError(f"cannot read results from {path}: {error!r}") from error

    def save(self, path: Path, **derived: Any) -> None:
        cells = [{**key._asdict(), **cell} for key, cell in self.cells.items()]
        document = {"schema_version": SCHEMA_VERSION, "simulated": self.simulated, "runs": self.runs}
        # A run that is killed must not leave half a file.
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({**document, **derived, "cells": cells}) + "\n", encoding="utf-8")
        partial.replace(path)
