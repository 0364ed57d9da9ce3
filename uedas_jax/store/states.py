"""Saved states of runs that are unfinished or were cut off. They are never results, only time saved."""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np

from uedas_jax.results import ranges
from uedas_jax.results.columns import Columns
from uedas_jax.scheduler.saved import States, furthest
from uedas_jax.store import parquet_files
from uedas_jax.store.entries import Entry
from uedas_jax.store.reading import Store

STATES = "states"
_CONTENT = "saved_"  # begins the names of the columns that hold it


def columns_for(states: States) -> Columns:
    content = {_CONTENT + name: values for name, values in states.columns.items()}
    return {"run": states.numbers, "iterations": states.steps} | content


class SavedStates:
    """What the folder held when this was made. Until they are read, states hold only their file and row."""

    def __init__(self, store: Store) -> None:
        self._store, self._current = store, {entry.id for entry in store.entries}
        self._by_family: dict[str, list[tuple[Entry, States]]] = defaultdict(list)
        self._content = functools.lru_cache(maxsize=2)(parquet_files.decode)
        self._paths = sorted(parquet_files.files_in(store.folder / STATES))
        self.damaged: list[Path] = []
        entries = {entry.id: entry for family in store.families.values() for entry in family}
        for file, path in enumerate(self._paths):
            try:
                found = parquet_files.listing(path, store.manifest["stream_version"], ["run", "iterations"])
            except FileNotFoundError:  # another shard has just replaced it
                continue
            if found is None:
                self.damaged.append(path)
                continue
            runs, steps = found.columns.values()
            places = {"file": np.full(len(runs), file), "row": np.arange(len(runs))}
            states = States(found.about["form"], runs, steps, places, found.about["cut_off"])
            for cell, _, rows in found.pieces:
                if entry := entries.get(cell):
                    self._by_family[entry.family].append((entry, states.only(rows)))

    def furthest(self, entry: Entry, wanted: ranges.Ranges, form: str, before: int) -> States | None:
        """For each wanted run, the last state of this form that has fewer steps than `before`."""
        best = furthest(
            states.only(ranges.contains(wanted, states.numbers) & (states.steps < before))
            for owner, states in self._by_family.get(entry.family, ())
            # Another shard may be at another cell of this study, and about to replace its file.
            if states.form == form
            and (states.is_cut_off or owner.id == entry.id or owner.id not in self._current)
        )
        if not best:
            return None
        files = best.columns["file"]
        return furthest(self._read(best.only(files == file)) for file in np.unique(files))

    def _read(self, states: States) -> States:
        table, rows = self._content(self._paths[states.columns["file"][0]]), states.columns["row"]
        names = (name for name in table if name.startswith(_CONTENT))
        return states._replace(columns={name.removeprefix(_CONTENT): table[name][rows] for name in names})

    def outdated(self) -> set[Path]:
        """The files in which no state can save any more time."""
        alike, owners, files, useful = defaultdict(list), {}, set[int](), set[int]()
        for entry, states in (each for family in self._by_family.values() for each in family):
            alike[entry.id, states.form, states.is_cut_off].append(states)
            owners[entry.id] = entry
            files.add(states.columns["file"][0])
        for (cell, _, is_cut_off), several in alike.items():
            budget = owners[cell].settings["max_evaluations"]
            least = budget + 1 if is_cut_off else budget  # of the cells that these states could serve
            family = self._store.families[owners[cell].family]
            done = ranges.union(
                [self._store.all_stored(e) for e in family if e.settings["max_evaluations"] >= least]
            )
            if best := furthest(several):
                useful.update(np.unique(best.columns["file"][~ranges.contains(done, best.numbers)]))
        return {self._paths[file] for file in files - useful}
