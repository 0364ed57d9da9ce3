"""Reading a sweep's folder. docs/store-format.md describes it; nothing here writes to it."""

import dataclasses
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uedas_jax.checks import InputError, one_of
from uedas_jax.results import ranges
from uedas_jax.results.columns import Columns, frame_of
from uedas_jax.results.ranges import NO_RUNS, Ranges
from uedas_jax.results.record import CURVES
from uedas_jax.store import parquet_files
from uedas_jax.store.entries import GOALS, Entry
from uedas_jax.store.faults import known_fault
from uedas_jax.store.machines import mixed_note
from uedas_jax.store.manifests import PIECES, read_manifest
from uedas_jax.store.parquet_files import Piece
from uedas_jax.store.summaries import summary_row

RULES = ("stop", "max_evaluations", "record", *GOALS)
_RUNS_AT_ONCE = 2**21
_FRAME_ROWS = 2**17

Note = Callable[[str], None]


def load(
    folder: str | Path, summary: bool = False, everything: bool = False, curve: str | None = None
) -> pd.DataFrame:
    """The stored results of the study that was last swept into this folder.

    Args:
        summary: Give a row for each finished cell, as in summary.csv, instead of a row for each run.
        everything: Also give the cells and runs that only earlier studies asked for. The columns `stop`,
            `max_evaluations` and `record` then tell cells of equal parameters apart.
        curve: "best_so_far", "variance", or a measure with several numbers a run: give a row for each of
            them, in a column of this name. The checkpoint is in `best_at`, `variance_at` or NAME_at, and
            the place in a flattened array in NAME_index.

    Example:
        >>> load("results").groupby("m").success.mean()
    """
    if summary and curve:
        raise InputError("the summary has a row a cell and no curves; ask for one of the two")
    store = Store.for_reading(folder, warnings.warn, everything)
    if summary:
        frame = pd.DataFrame(store.summary())
    else:
        frame = pd.concat(store.frames(curve=curve), ignore_index=True)
    return naming_its_sweep(frame, folder, everything)


def naming_its_sweep(frame: pd.DataFrame, folder: str | Path, everything: bool = False) -> pd.DataFrame:
    """So that plots and comparisons of it, or of some of its rows, can read what its columns lack."""
    frame.attrs = {"sweep": str(Path(folder).resolve()), "everything": everything}
    return frame


class Store:
    """The manifest of a folder, and the runs that its intact files hold."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        self.entries: list[Entry] = manifest["cells"]
        self._files: set[Path] = set()
        self._places: dict[str, list[tuple[Path, Piece]]] = defaultdict(list)
        self._stored: dict[str, Ranges] = {}

    @classmethod
    def for_reading(cls, folder: str | Path, note: Note, everything: bool = False) -> "Store":
        store = cls(Path(folder), read_manifest(Path(folder)))
        for path in store.scan():
            note(f"{path} is damaged and was left out. Sweep again to recompute it.")
        if everything:
            store.entries = list(store._all_entries())
        if not (started := list(filter(store.is_started, store.entries))):
            raise InputError(f"{folder} holds no runs yet")
        if fault := known_fault(store.manifest["stream_version"], started):
            note(f"{folder}: {fault}")
        if mixed := mixed_note(store.manifest["machines"], started):
            note(mixed)
        if unfinished := store.unfinished():
            note(
                f"{unfinished:,} of {len(store.entries):,} cells are unfinished. Sweep again to finish them."
            )
        return store

    def _all_entries(self) -> Iterator[Entry]:
        """The cells of every study, each up to its last stored run."""
        for entry in [*self.entries, *self.manifest["earlier_cells"]]:
            if entry.id in self._stored:
                shown = {name: entry.settings[name] for name in RULES if name in entry.settings}
                yield dataclasses.replace(self.in_full(entry), parameters=entry.parameters | shown)

    def in_full(self, entry: Entry) -> Entry:
        """The cell up to its last stored run, whichever study asked for that."""
        return dataclasses.replace(entry, runs=int(self._stored[entry.id][-1, 1]))

    @functools.cached_property
    def families(self) -> dict[str, list[Entry]]:
        """The cells of every study, by what they share whatever their budgets."""
        found = defaultdict(list)
        for entry in [*self.entries, *self.manifest["earlier_cells"]]:
            found[entry.family].append(entry)
        return found

    def scan(self) -> list[Path]:
        """Take in the files that are new, and return those of them that are damaged."""
        damaged = []
        for path in sorted(parquet_files.files_in(self.folder / PIECES) - self._files):
            found = parquet_files.listing(path, self.manifest["stream_version"], ["run"])
            if found is None:
                damaged.append(path)
                continue
            self._files.add(path)
            for piece in found.pieces:
                self._places[piece.cell].append((path, piece))
                new = ranges.ranges_of(found.columns["run"][piece.rows])
                self._stored[piece.cell] = ranges.union([self._stored.get(piece.cell, NO_RUNS), new])
        return damaged

    def all_stored(self, entry: Entry) -> Ranges:
        return self._stored.get(entry.id, NO_RUNS)

    def stored(self, entry: Entry) -> Ranges:
        """The runs of this cell that the study asks for and the store has."""
        return ranges.below(self.all_stored(entry), entry.runs)

    def is_started(self, entry: Entry) -> bool:
        return len(self.stored(entry)) > 0

    def finished(self) -> list[Entry]:
        return [entry for entry in self.entries if self.stored(entry)[:1].tolist() == [[0, entry.runs]]]

    def unfinished(self) -> int:
        return len(self.entries) - len(self.finished())

    def other_cells(self) -> int:
        """How many cells of earlier studies are stored."""
        return len(self._stored.keys() - {entry.id for entry in self.entries})

    def read(
        self, entries: Iterable[Entry], curve: str | Collection[str] | None = None
    ) -> Iterator[tuple[Entry, Columns]]:
        """Each cell's columns and these curves, with zeros for runs that are not stored.

        Few cells are held at a time.
        """
        curves = [curve] if isinstance(curve, str) else curve or ()
        group: list[Entry] = []
        held = 0
        for entry in entries:
            size = entry.runs * (1 + sum(entry.curves.get(name, 0) for name in curves))
            if held + size > _RUNS_AT_ONCE:
                yield from self._read_together(group, curves)
                group, held = [], 0
            group.append(entry)
            held += size
        yield from self._read_together(group, curves)

    def _read_together(
        self, entries: list[Entry], curves: Collection[str]
    ) -> Iterator[tuple[Entry, Columns]]:
        wanted = defaultdict(list)
        for entry in entries:
            for path, piece in self._places[entry.id]:
                if piece.first_run < entry.runs:
                    wanted[path].append((entry, piece))
        found: dict[str, Columns] = defaultdict(dict)
        for path, places in wanted.items():
            table = parquet_files.decode(
                path, {entry.column_of(name) for entry, _ in places for name in curves}
            )
            numbers, table = table.pop("run"), {name: _narrowed(values) for name, values in table.items()}
            for entry, piece in places:
                columns, runs = found[entry.id], numbers[piece.rows]
                runs = runs[: runs.searchsorted(entry.runs)]
                for name, values in table.items():
                    if name not in columns:
                        columns[name] = np.zeros((entry.runs, *values.shape[1:]), values.dtype)
                    elif not np.can_cast(values.dtype, columns[name].dtype):
                        columns[name] = columns[name].astype(values.dtype)
                    columns[name][runs] = values[piece.rows][: len(runs)]
        for entry in entries:
            yield entry, found.pop(entry.id)

    def summary(self) -> list[dict[str, Any]]:
        """A row for each finished cell. All rows have the same keys, parameters first."""
        version = {"stream_version": self.manifest["stream_version"]}
        blank = dict.fromkeys(_label_names(self.entries))
        rows = [
            blank | entry.labels | summary_row(entry, columns) | version | {"cell": entry.id}
            for entry, columns in self.read(self.finished())
        ]
        blank = dict.fromkeys(name for names in dict.fromkeys(map(tuple, rows)) for name in names)
        return [blank | row for row in rows]

    def curve_named(self, name: str) -> str:
        known = {curve: None for entry in self.entries for curve in (*CURVES, *entry.curves)}
        return name if name in known else one_of("curve", name.replace("-", "_"), known)

    def frames(self, most_runs: int | None = None, curve: str | None = None) -> Iterator[pd.DataFrame]:
        """A row for each stored run below `most_runs`, or for each point of its curve, a part at a time."""
        curve = curve and self.curve_named(curve)
        if curve and not any(curve in entry.curves for entry in self.entries):
            raise InputError(
                f"{self.folder} has no {curve} curves; add a line such as "
                f"{CURVES[curve]} = [10, 100, 1000] to the top of the sweep file, and sweep again"
            )
        labels = pd.DataFrame([entry.labels for entry in self.entries], columns=_label_names(self.entries))
        labels = labels.assign(cell=[entry.id for entry in self.entries])
        labels = labels.astype(dict.fromkeys(labels.select_dtypes(exclude="number"), "category"))
        for _, alike in itertools.groupby(self._slices(most_runs, curve), lambda part: part[0]):
            parts = [columns for _, columns in alike]
            own: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            repeated = labels.take(own.pop("entry")).reset_index(drop=True)
            yield pd.concat([repeated, frame_of(widened(own))], axis=1)

    def _slices(self, most_runs: int | None, curve: str | None) -> Iterator[tuple[Any, Columns]]:
        """Parts of cells, each after a key that is equal for those that go into one frame."""
        places, rows = {entry.id: place for place, entry in enumerate(self.entries)}, 0
        wanted = (entry for entry in self.entries if not curve or curve in entry.curves)
        for entry, columns in self.read(filter(self.is_started, wanted), curve):
            types = {name: _full_type(values) for name, values in columns.items()}
            size, end = max(1, _FRAME_ROWS // entry.curves.get(curve or "", 1)), most_runs or entry.runs
            for start in range(0, min(end, entry.runs), size):
                runs = np.arange(start, min(start + size, end, entry.runs))
                runs = runs[ranges.contains(self.all_stored(entry), runs)]
                if not len(runs):
                    continue
                part = {"entry": np.full(len(runs), places[entry.id]), "run": runs}
                part |= {name: columns[name][runs] for name in columns}
                part = _by_number(part, entry, curve) if curve else part
                yield (rows // _FRAME_ROWS, types, list(part)), part
                rows += len(part["run"])


def _by_number(columns: Columns, entry: Entry, curve: str) -> Columns:
    """With a row for each number of the curve."""
    name, size, checkpoints = entry.column_of(curve), entry.curves[curve], entry.record.checkpoints_of(curve)
    values, each = columns[name], size // max(len(checkpoints), 1)
    rows = {other: own.repeat(size) for other, own in columns.items() if other != name}
    if checkpoints:
        at = CURVES[curve] if name == curve else f"{curve}_at"
        rows[at] = np.tile(np.repeat(checkpoints, each), len(values))
    if values.ndim > (2 if checkpoints else 1):
        rows[f"{curve}_index"] = np.arange(values.size) % each
    return rows | {name: values.ravel()}


def _narrowed(values: NDArray) -> NDArray:
    """Counts in as few bytes as hold them, since a whole cell is in memory at once."""
    if values.dtype != np.int64 or values.min() < 0:
        return values
    return values.astype(np.min_scalar_type(-int(values.max()) - 1))


def _full_type(values: NDArray) -> np.dtype:
    return np.dtype(np.int64) if values.dtype.kind == "i" else values.dtype


def widened(columns: Columns) -> Columns:
    """The columns that `Store.read` gives, in the types that they were computed in."""
    return {
        name: values if name == "stop_reason" else values.astype(_full_type(values), copy=False)
        for name, values in columns.items()
    }


def _label_names(entries: list[Entry]) -> list[str]:
    names = dict.fromkeys(name for entry in entries for name in entry.labels)
    return sorted(names, key=lambda name: (name not in ("algorithm", "problem", "method"), "seed" in name))
