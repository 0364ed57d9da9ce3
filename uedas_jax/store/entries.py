"""What a store knows about a cell, and the columns that hold its runs."""

import functools
import json
import math
from dataclasses import dataclass, field
from typing import Any

from uedas_jax.results.columns import MEASURE, Columns, fields_of, with_measures
from uedas_jax.results.record import BUILT_INS, CURVES, SWITCHES, Measure, Record
from uedas_jax.results.runs import Runs

GOALS = ("stop_when", "target")  # settings that a cell has only if they were given
RECORDS = tuple(name for name in SWITCHES if BUILT_INS[name].columns)  # those that a store can hold


@dataclass
class Entry:
    """One cell of the manifest.

    Attributes:
        id: A hash of everything that its runs depend on.
        parameters: The values that the study gives it, variables included.
        origins: For each way in which the study arrives at it, the variables and the formulas used.
        settings: What the study implies, such as the stopping rule and the budget.
        family: The same hash without the budget. Cells of one family have the same runs until it ends.
        bounds: `lower_bound` and `paper_bound`, where the theory applies.
    """

    id: str
    parameters: dict[str, Any]
    origins: list[dict[str, Any]]
    settings: dict[str, Any]
    seed: int
    runs: int
    family: str = ""
    bounds: dict[str, float] = field(default_factory=dict)

    @property
    def is_maxcut(self) -> bool:
        return "graph_seed" in self.settings

    @property
    def record(self) -> Record:
        """Its measures only name their functions."""
        checkpoints = ((name, tuple(self.settings.get(name, ()))) for name in CURVES.values())
        switches = ((name, True) for name in self.settings["record"])
        return _record(json.dumps(self.settings.get("measures", {})), *switches, *checkpoints)

    @property
    def curves(self) -> dict[str, int]:
        """What is stored with several numbers a run, and how many: built-in curves, and such measures."""
        sizes = {name: len(self.settings[at]) for name, at in CURVES.items() if self.settings.get(at)}
        for name, measure in self.settings.get("measures", {}).items():
            if measure["at"] or measure["shape"]:
                sizes[name] = max(len(measure["at"]), 1) * math.prod(measure["shape"])
        return sizes

    def column_of(self, curve: str) -> str:
        return MEASURE + curve if curve in self.settings.get("measures", ()) else curve

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that tell this cell from others in a table. Lists become text."""
        labels = {
            name: str(value) if isinstance(value, list) else value for name, value in self.parameters.items()
        }
        implied = "graph_seed" if self.is_maxcut else "n"
        return labels | {implied: self.settings[implied], "seed": self.seed}


@dataclass
class Plan:
    """What a store is told of a study.

    Attributes:
        description: The sweep file's keys and values.
        entries: What is stored about each cell, by its id, in the order of the file.
        contents: A digest of each graph file and user's fitness.
        accepted_edits: For some of these, the digests of later code that is said to give the same runs.
    """

    description: dict[str, Any]
    seed: int
    entries: dict[str, Entry] = field(default_factory=dict)
    contents: dict[str, str] = field(default_factory=dict)
    accepted_edits: dict[str, list[str]] = field(default_factory=dict)


@functools.lru_cache(maxsize=256)
def _record(measures: str, *requests: tuple[str, Any]) -> Record:
    described = json.loads(measures).items()
    own = {name: Measure(each["function"], at=each["at"], over=each["over"]) for name, each in described}
    return Record(**dict(requests), measures=own)


def runs_of(entry: Entry, columns: Columns) -> Runs:
    """A stored cell as `simulate` gave it, without the best individuals and the machine."""
    return Runs(
        entry.parameters["algorithm"],
        entry.parameters["problem"],
        entry.seed,
        first_run=0,
        stop=entry.settings["stop"],
        max_evaluations=entry.settings["max_evaluations"],
        device="",
        backend="",
        record=entry.record,
        stop_when=entry.settings.get("stop_when"),
        target=entry.settings.get("target"),
        margins=entry.settings.get("margins"),
        **with_measures(fields_of(columns)),
    )
