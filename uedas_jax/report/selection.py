"""Whatever a user hands to a plot, a comparison or a table, as cells that are read when needed."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from uedas_jax.checks import InputError, one_of
from uedas_jax.results.columns import MEASURE, STOP_REASONS, Columns, columns_of
from uedas_jax.results.record import CURVES
from uedas_jax.results.runs import Runs
from uedas_jax.store.entries import GOALS, Entry, runs_of
from uedas_jax.store.reading import Store
from uedas_jax.store.summaries import summary_row

Results: TypeAlias = "Runs | pd.DataFrame | str | Path | Selection | Mapping[str, Runs] | Sequence[Results]"
Reader = Callable[[Sequence[Entry], str | None], Iterator[tuple[Entry, Columns]]]  # as `Store.read`


class NothingToDraw(InputError):
    """These results do not suit this kind of figure."""


class StoredCell(NamedTuple):
    entry: Entry
    reader: Reader
    own_row: Mapping[str, Any] = {}  # of a summary that the user gave, and may have added to


@dataclasses.dataclass(frozen=True)
class Selection:
    cells: list[StoredCell]

    @classmethod
    def of(cls, results: Results) -> "Selection":
        only = results[0] if isinstance(results, tuple) and len(results) == 1 else results
        if isinstance(only, Selection):
            return only  # with the summary that it may have made
        if not (cells := list(_cells(results))):
            raise InputError("there are no results: give at least one run, or one finished cell of a sweep")
        return cls(cells)

    @classmethod
    def of_store(cls, store: Store) -> "Selection":
        """Only finished cells, since the runs that an unfinished one has are its shortest."""
        if not (entries := store.finished()):
            raise InputError(f"no cell in {store.folder} is finished yet")
        return cls([StoredCell(entry, store.read) for entry in entries])

    @property
    def entries(self) -> list[Entry]:
        return [cell.entry for cell in self.cells]

    def where(self, name: str, values: Sequence[object]) -> "Selection":
        name = one_of("parameter", name, {name: None for entry in self.entries for name in entry.labels})

        wanted = set(map(spelling, values))

        def is_chosen(entry: Entry) -> bool:
            """By its value or its formula. A cell without this parameter is not ruled out by it."""
            formulas = (way[name] for way in entry.origins if name in way)
            return any(spelling(each) in wanted for each in (entry.labels.get(name, values[0]), *formulas))

        cells = [cell for cell in self.cells if is_chosen(cell.entry)]
        if not any(name in cell.entry.labels for cell in cells):
            known = list({str(entry.labels[name]): None for entry in self.entries if name in entry.labels})
            raise InputError(f"no cell has {name} = {values[0]}; there are {', '.join(known[:10])}")
        return Selection(cells)

    def read(self, curve: str | None = None) -> Iterator[tuple[Entry, Columns]]:
        if curve and not all(curve in entry.curves for entry in self.entries):
            if curve not in CURVES:
                raise NothingToDraw(f"not all cells have a measure {curve!r} that is taken at checkpoints")
            raise NothingToDraw(
                f"no {curve} curves were recorded. Put {CURVES[curve]} = [10, 100, 1000] or the like at the "
                f"top of the sweep file, or simulate with record=Record({CURVES[curve]}=[…])"
            )
        for reader, cells in itertools.groupby(self.cells, lambda cell: cell.reader):
            yield from reader([cell.entry for cell in cells], curve)

    @functools.cached_property
    def summary(self) -> list[dict[str, Any]]:
        """The labels and results of each cell, and in `cut_off` the number of its runs that were."""
        rows = []
        for cell, (entry, columns) in zip(self.cells, self.read(), strict=True):
            cut_off = columns["capped"] if entry.is_maxcut else runs_of(entry, columns).cut_off
            row = entry.labels | summary_row(entry, columns) | {"cut_off": int(np.count_nonzero(cut_off))}
            rows.append(row | dict(cell.own_row))
        return rows


def spelling(value: object) -> str:
    """The same for a value, for what a label shows of it, and for what a user types."""
    if isinstance(value, float):
        return value_text(value)
    return str(value).replace(" ", "").lower()


def value_text(value: object) -> str:
    text = f"{value:.{6 if value % 1 else 15}g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else f"{text[:39]}…"


def _cells(results: Results) -> Iterator[StoredCell]:
    if isinstance(results, Selection):
        yield from results.cells
    elif isinstance(results, Runs):
        yield _simulated(results, results.algorithm)
    elif isinstance(results, str | Path):
        yield from Selection.of_store(Store.for_reading(results, warnings.warn)).cells
    elif isinstance(results, pd.DataFrame):
        yield from _loaded(results)
    elif isinstance(results, Mapping) and all(isinstance(runs, Runs) for runs in results.values()):
        yield from (_simulated(runs, str(name)) for name, runs in results.items())
    elif isinstance(results, list | tuple):
        yield from itertools.chain.from_iterable(map(_cells, results))
    else:
        raise InputError(
            "results are what simulate, sweep or load returns, a sweep's folder, a list of those, or a "
            f"dictionary of names and Runs; not {type(results).__name__}"
        )


def _simulated(runs: Runs, name: str) -> StoredCell:
    settings: dict[str, Any] = {"stop": runs.stop, "max_evaluations": runs.max_evaluations, "record": []}
    settings |= {"n": None, "margins": runs.margins} | {
        field: getattr(runs.record, field) for field in CURVES.values()
    }
    for key, measure in runs.record.measures.items():
        shape = runs.measures[key].shape[2 if measure.at else 1 :]
        settings.setdefault("measures", {})[key] = measure.description("unknown:function", shape)
    goals = {name: runs.about[name] for name in GOALS if name in runs.about}
    parameters = {"algorithm": name, "problem": runs.problem} | goals
    entry = Entry("", parameters, [{}], settings | goals, runs.seed, len(runs))
    columns = columns_of(runs.arrays, curves=True)
    return StoredCell(entry, lambda entries, curve: ((entry, columns) for entry in entries))


def _loaded(frame: pd.DataFrame) -> Iterator[StoredCell]:
    """A frame chooses cells and runs. What it lacks, such as formulas and curves, comes from its folder."""
    if "sweep" not in frame.attrs or "cell" not in frame:
        raise InputError(
            "this table does not name its sweep and cells. Give what ue.load or ue.sweep returns, or some of "
            "its rows; give several sweeps as a list, without joining them"
        )
    store = Store.for_reading(frame.attrs["sweep"], lambda note: None, frame.attrs["everything"])
    own = frame.drop_duplicates(["cell", "run"] if "run" in frame else "cell")
    places = own.groupby("cell", observed=True).indices
    if places.keys() - {entry.id for entry in store.entries}:
        raise InputError(f"{store.folder} has been swept with another study since; load it again")
    entries = {entry.id: entry for entry in store.finished() if entry.id in places}
    if "run" not in frame:
        rows = own.set_index("cell").to_dict("index")
        for entry in entries.values():
            row = {name: value for name, value in rows[entry.id].items() if name not in entry.labels}
            yield StoredCell(
                entry, store.read, {name: value for name, value in row.items() if pd.notna(value)}
            )
        return

    def read(chosen: Sequence[Entry], curve: str | None) -> Iterator[tuple[Entry, Columns]]:
        stored = store.read([entries[entry.id] for entry in chosen], curve)
        for entry, (_, columns) in zip(chosen, stored, strict=True):
            rows = own.iloc[places[entry.id]].sort_values("run")
            yield entry, {name: _column(rows, name, values) for name, values in columns.items()}

    for entry in entries.values():
        yield StoredCell(dataclasses.replace(entry, runs=len(places[entry.id])), read)


def _column(rows: pd.DataFrame, name: str, stored: np.ndarray) -> np.ndarray:
    """The frame's own values, which the user may have changed."""
    name = name.removeprefix(MEASURE)
    if name not in rows or stored.ndim > 1:
        return stored[rows["run"].to_numpy()]
    if name == "stop_reason":
        return pd.Index(STOP_REASONS).get_indexer(rows[name])
    return rows[name].to_numpy(bool if stored.dtype == bool else None)
