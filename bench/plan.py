"""What a run is asked to measure, and the form in which parts answer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from .methods import ALONE, DEFT, DEFT_AGAIN, DEFT_DEADLINE, DEFT_TUNED, TIME_SLICING, Method
from .rig import Rig
from .store import Data, Key, Results
from .workloads import Pair, Suite

PUBLISHED_REQUESTS = 500
PUBLISHED_QUEUED_REQUESTS = 1000  # Those in a queue are slow together, so a tail takes more of them.
PREDICTOR = "predictor"  # The part whose cells all use one pair of processes under Deft.


@dataclass(frozen=True)
class Selection:
    suite: Suite
    backgrounds: tuple[str, ...]
    urgents: tuple[str, ...]
    methods: tuple[str, ...]  # Those compared in the latency and cost parts.
    rival_methods: tuple[str, ...]  # Those compared beside the suite's other backgrounds.
    main_methods: tuple[str, ...]  # Those that are measured everywhere.
    serving_methods: tuple[str, ...]
    named_workloads: tuple[str, ...]  # On the command line.
    crowds: tuple[int, ...]
    predictor_pairs: tuple[Pair, ...]
    requests: int = PUBLISHED_REQUESTS
    pairs: int = 12
    trials: int = 5
    seconds: float = 3.0  # Of each steady state that is watched: a share, an idle process.
    full: bool = False
    quick: bool = False

    def chosen(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name in self.backgrounds + self.urgents)

    def narrowed(self, names: Collection[str]) -> Collection[str]:
        """Those that were named, or all if none was."""
        return [name for name in names if name in self.named_workloads] or names


class Job(ABC):
    """Cells that are measured together. `cells` gives the number of samples that each must have."""

    cells: dict[Key, int]
    exclusive = False  # Whether it dismisses all other workers, and so runs last.

    def needs(self, key: Key) -> list[tuple[str, str]]:
        """The pairs of a method and a workload that the cell uses."""
        workloads = list(filter(None, (key.background, key.urgent)))
        return [(method, name) for method in (TIME_SLICING, running_method(key)) for name in workloads]

    def is_stale(self, key: Key, results: Results) -> bool:
        """Whether a finished cell rests on a choice that these results no longer make."""
        return False

    @abstractmethod
    def seconds(self, key: Key) -> float:
        """An estimate for an H100."""

    @abstractmethod
    def run(self, rig: Rig) -> Iterator[tuple[Key, Data]]:
        """Yields a cell whenever it has grown."""

    def run_after(self, results: Results, rig: Rig) -> Iterator[tuple[Key, Data]]:
        """For a job that builds on earlier results to override."""
        return self.run(rig)


def running_method(key: Key) -> str:
    if key.method in (ALONE, TIME_SLICING):
        return TIME_SLICING
    if key.method in (DEFT_DEADLINE, DEFT_AGAIN):
        return DEFT
    return DEFT_TUNED if key.part == PREDICTOR else key.method


def setup_of(key: Key, methods: Mapping[str, Method]) -> str:
    return "" if key.method == ALONE else methods[running_method(key)].setup()
