"""Writing to a sweep's folder, so that a crash, a full disk or a second writer loses nothing."""

import contextlib
import csv
import io
import itertools
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax import files
from uedas_jax.numerics.streams import STREAM_VERSION
from uedas_jax.results.columns import Columns
from uedas_jax.results.spreadsheets import as_cell
from uedas_jax.scheduler import Place, background
from uedas_jax.scheduler.cadence import Cadence
from uedas_jax.scheduler.saved import States, furthest
from uedas_jax.store import parquet_files
from uedas_jax.store.entries import Entry, Plan
from uedas_jax.store.locks import Locks
from uedas_jax.store.machines import Machine, with_machines
from uedas_jax.store.manifests import MANIFEST, PIECES, SUMMARY, compatible_manifest, manifest_with
from uedas_jax.store.reading import Note, Store
from uedas_jax.store.shards import Shard
from uedas_jax.store.states import STATES, SavedStates, columns_for

_FILE_BYTES = 2**23  # before compression
_WRITES_AT_ONCE = 4


class _Rows(NamedTuple):
    """What waits to be written. Rows with the same `about`, column names and types share files."""

    cell: str
    columns: Columns
    about: tuple[tuple[str, Any], ...] = ()


class Writer:
    """One shard's right to write."""

    def __init__(self, folder: Path, shard: Shard, note: Note) -> None:
        self.folder, self._note = folder, note
        self._locks, self._cadence = Locks(folder, shard, note), Cadence()
        self._results: list[_Rows] = []
        self._cut_off: list[_Rows] = []
        self._waiting_bytes = 0
        self._writes: deque[Future[list[Path]]] = deque()  # of results, beside the simulation
        self.machines: list[Machine] = []  # as in the manifest
        self._new_machines: dict[Place, set[str]] = defaultdict(set)
        self._noted: set[Place] = set()
        self._running: dict[str, dict[str, list[States]]] = {}  # by cell and form
        self._ended: dict[str, list[NDArray]] = defaultdict(list)  # runs whose states may still be held
        self._running_files: list[Path] = []
        self._running_is_new = False

    @contextlib.contextmanager
    def claim(self, study: Plan, add_bounds: Callable[[list[Entry]], None]) -> Iterator[Store]:
        """Make `study` the folder's. `add_bounds` completes the entries that are new to it."""
        compatible_manifest(self.folder, study)
        (self.folder / PIECES).mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            with self._locks.turn():
                old = compatible_manifest(self.folder, study)
                is_alone = self._locks.is_alone(old is not None and old["study"] == study.description)
                held.enter_context(self._locks.own_share())
                store = Store(self.folder, manifest_with(study, old, add_bounds))
                self._set_aside(store.scan())
                if is_alone:
                    for subfolder in (PIECES, STATES):  # beside them, a plot or export may be under way
                        files.remove_leftovers(self.folder / subfolder)
                    self._drop_outdated_states(store)
                self._write_manifest(store.manifest)
                self.machines = store.manifest["machines"]
            try:
                yield store
            finally:
                self.save()

    def _set_aside(self, damaged: list[Path]) -> None:
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
            self._note(f"{path} is damaged. It was renamed, and its runs will be recomputed.")

    def _drop_outdated_states(self, store: Store) -> None:
        states = SavedStates(store)
        for path in states.damaged:
            self._note(f"{path} is damaged. It was deleted, and its runs will begin anew.")
        for path in [*states.damaged, *states.outdated()]:
            path.unlink(missing_ok=True)

    def note_machine(self, place: Place, rounded: Entry | None) -> None:
        """It has done some of the work, and in floating point for the cell that is `rounded`."""
        if rounded or place not in self._noted:
            self._new_machines[place].update([rounded.family] if rounded else [])
        self._noted.add(place)

    def add(self, cell: str, runs: NDArray, columns: Columns) -> None:
        """Finished runs, in any order."""
        if cell in self._running:
            self._ended[cell].append(runs)
        self._wait(self._results, _Rows(cell, {"run": runs} | columns))

    def add_states(self, cell: str, states: States) -> None:
        """They are kept until their runs end, or for good if those are cut off."""
        if states.is_cut_off:
            self._wait(self._cut_off, _rows_of(cell, states))
        else:
            self._running.setdefault(cell, {}).setdefault(states.form, []).append(states)
            self._running_is_new = True

    def _wait(self, waiting: list[_Rows], rows: _Rows) -> None:
        if len(rows.columns["run"]):
            waiting.append(rows)
            self._waiting_bytes += sum(values.nbytes for values in rows.columns.values())
        if self._waiting_bytes >= _FILE_BYTES:
            self._begin_writing()

    def save_if_due(self) -> None:
        if self._cadence.is_due and (self._waiting_bytes or self._running_is_new):
            with self._cadence.saving():
                if self._running_is_new:
                    self.save()
                else:
                    self._begin_writing()

    def save(self) -> None:
        """Nothing is deleted until what replaces it is on the disk."""
        self._begin_writing()
        self._finish_writing(but=0)
        if self._running_is_new:
            old, self._running_files = self._running_files, self._write_rows(STATES, self._unfinished())
            self._running_is_new = False
            for path in set(old) - set(self._running_files):
                path.unlink(missing_ok=True)

    def _unfinished(self) -> list[_Rows]:
        held, self._running, rows = self._running, {}, []
        for cell, forms in held.items():
            ended = np.concatenate([*self._ended.pop(cell, []), [-1]])
            for latest in filter(None, map(furthest, forms.values())):
                if len((left := latest.only(~np.isin(latest.numbers, ended))).numbers):
                    self._running.setdefault(cell, {})[left.form] = [left]
                    rows.append(_rows_of(cell, left))
        return rows

    def _begin_writing(self) -> None:
        if self._new_machines:
            with self._locks.turn():
                manifest = json.loads((self.folder / MANIFEST).read_bytes())
                self.machines = with_machines(manifest["machines"], self._new_machines)
                self._write_manifest(manifest | {"machines": self.machines})
            self._new_machines.clear()
        for subfolder, waiting in ((STATES, self._cut_off), (PIECES, self._results)):
            if waiting:
                self._writes.append(background.submit(self._write_rows, subfolder, waiting))
        self._cut_off, self._results, self._waiting_bytes = [], [], 0
        self._finish_writing(but=_WRITES_AT_ONCE)

    def _finish_writing(self, but: int) -> None:
        """Raises the error of a write, but only when no other is under way."""
        while self._writes and (len(self._writes) > but or self._writes[0].done()):
            if error := self._writes.popleft().exception():
                wait(self._writes)
                raise error

    def _write_rows(self, subfolder: str, waiting: list[_Rows]) -> list[Path]:
        alike, paths = defaultdict(list), []
        for rows in waiting:
            kinds = tuple((name, values.dtype, values.shape[1:]) for name, values in rows.columns.items())
            alike[rows.about, kinds].append(rows)
        for (about, _), group in alike.items():
            for content in _encoded(group, {"stream_version": STREAM_VERSION, **dict(about)}):
                paths.append(self.folder / subfolder / parquet_files.file_name(content))
                self._write(paths[-1], content)
        return paths

    def summarise(self, store: Store) -> list[dict[str, Any]] | None:
        """Write and return the summary, if all shards have finished."""
        self.save()
        with self._locks.turn():
            self._set_aside(store.scan())
            if store.unfinished():
                return None
            self._drop_outdated_states(store)
            rows, text = store.summary(), io.StringIO()
            table = csv.writer(text, lineterminator="\n")
            table.writerows([rows[0], *(map(as_cell, row.values()) for row in rows)])
            self._write(self.folder / SUMMARY, text.getvalue().encode())
        return rows

    def _write_manifest(self, manifest: dict[str, Any]) -> None:
        lines = (f"{json.dumps(key)}: {json.dumps(value, default=vars)}" for key, value in manifest.items())
        self._write(self.folder / MANIFEST, ("{\n" + ",\n".join(lines) + "\n}\n").encode())

    def _write(self, path: Path, content: bytes) -> None:
        """The file appears whole or not at all."""
        if path.exists() and path.read_bytes() == content:
            return
        try:
            path.parent.mkdir(exist_ok=True)
            with files.replacing(path) as part:
                part.write_bytes(content)
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write to {self.folder}: {error.strerror}. "
                "What is stored is intact; make room and run the same command to go on",
            ) from None


def _rows_of(cell: str, states: States) -> _Rows:
    return _Rows(cell, columns_for(states), (("form", states.form), ("cut_off", states.is_cut_off)))


def _encoded(group: list[_Rows], about: dict[str, Any]) -> Iterator[bytes]:
    """Files of a moderate size, since each is read whole."""
    group = sorted(group, key=lambda rows: rows.cell)
    columns = {name: np.concatenate([rows.columns[name] for rows in group]) for name in group[0].columns}
    totals = np.cumsum([len(rows.columns["run"]) for rows in group])
    ends = {rows.cell: total for rows, total in zip(group, totals, strict=True)}
    cells, bounds = np.array(list(ends)), np.array([0, *ends.values()])
    spans = itertools.pairwise(bounds.tolist())
    order = np.concatenate([first + columns["run"][first:end].argsort() for first, end in spans])
    size = max(1, 2 * _FILE_BYTES // sum(values[:1].nbytes for values in columns.values()))
    for first in range(0, len(order), size):
        counts = np.diff(bounds.clip(first, first + size))
        own = {name: values.take(order[first : first + size], axis=0) for name, values in columns.items()}
        yield parquet_files.encode(cells[counts > 0].tolist(), counts[counts > 0].tolist(), own, about)
