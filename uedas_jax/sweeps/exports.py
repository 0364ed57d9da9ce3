"""A store's runs as one CSV file, or replayed for IOHprofiler, which needs each run's progress."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, whole_number
from uedas_jax.engine.cells import Cell
from uedas_jax.files import replacing
from uedas_jax.numerics.streams import STREAM_VERSION
from uedas_jax.report import ioh
from uedas_jax.report.rebuilding import algorithm_of, options_of, problem_of
from uedas_jax.results.columns import Columns, columns_of
from uedas_jax.results.record import LAST_CHECKPOINT, Record
from uedas_jax.results.runs import Runs
from uedas_jax.results.spreadsheets import as_cell
from uedas_jax.scheduler import Progress
from uedas_jax.store.entries import Entry
from uedas_jax.store.manifests import upgrade_advice
from uedas_jax.store.reading import Store
from uedas_jax.sweeps.contents import algorithm_digest, content_digest, function_digest
from uedas_jax.sweeps.measuring import traceable

MAX_IOH_RUNS = 10**6
CHECKPOINTS_A_DECADE = 100
_BITS_AT_ONCE = 2**22


def export_csv(store: Store, path: Path, most_runs: int | None, curve: str | None = None) -> None:
    """What `load` gives. Cells may have different columns, so a first pass finds them all."""
    names = list(dict.fromkeys(name for frame in store.frames(most_runs, curve) for name in frame))
    with replacing(path) as part, part.open("w", encoding="utf-8", newline="") as file:
        for i, frame in enumerate(store.frames(most_runs, curve)):
            texts = {name: frame[name].map(as_cell) for name in frame.select_dtypes("category")}
            frame = frame.assign(**texts).reindex(columns=names)
            frame.to_csv(file, header=not i, index=False, lineterminator="\n")


def export_ioh(store: Store, folder: Path, most_runs: int | None, progress: Progress) -> None:
    """Everything is checked before any run is replayed."""
    if store.entries[0].is_maxcut:
        raise InputError("Max-Cut methods have no evaluations for IOHprofiler to show; use --format csv")
    if store.manifest["stream_version"] != STREAM_VERSION:
        raise InputError(
            "this release draws other random numbers and cannot replay these runs; use --format csv"
        )
    if not folder.parent.is_dir() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
        cause = "it already exists" if folder.exists() else f"the folder {folder.parent} does not exist"
        raise InputError(f"cannot write {folder}: {cause}; choose another --out")
    entries = [dataclasses.replace(e, runs=min(e.runs, most_runs or e.runs)) for e in store.finished()]
    total = whole_number("the runs to export (see --runs)", sum(e.runs for e in entries), 1, MAX_IOH_RUNS)
    cells, done = list(_rebuilt(entries, store.manifest)), 0
    functions: dict[str, int] = {}
    with replacing(folder) as part:
        for cell, (entry, columns) in zip(cells, store.read(entries), strict=True):
            algorithm, function = _title(entry, "algorithm"), _title(entry, "problem")
            number = functions.setdefault(function, len(functions) + 1)
            replays = _replays(cell, columns, entry.record.best_at)
            ioh.write_experiment(part / entry.id, replays, algorithm, function, number, entry.labels)
            done += entry.runs
            progress(done, total)


def _rebuilt(entries: list[Entry], manifest: dict[str, Any]) -> Iterator[Cell]:
    def check_unchanged(subject: object, digest: str | None, stored: str | None) -> None:
        if digest != stored and digest not in manifest["accepted_edits"].get(stored, ()):
            raise InputError(
                f"{subject!r} has changed since the sweep, so its runs cannot be replayed; "
                f"restore it, or use --format csv{upgrade_advice(manifest)}"
            )

    problems = {}
    for entry in entries:
        settings, key = entry.settings, repr((entry.parameters["problem"], options_of(entry, "problem")))
        if key not in problems:
            problems[key] = problem = problem_of(entry)
            check_unchanged(problem, content_digest(problem, entry.parameters), settings["content"])
        algorithm, problem = algorithm_of(entry), problems[key]
        check_unchanged(algorithm, algorithm_digest(algorithm, problem), settings.get("algorithm_content"))
        if abs(problem.optimum or 0) >= 2**1023:
            raise InputError(f"the fitness of {problem!r} exceeds IOHprofiler's doubles; use --format csv")
        rules: Any = {name: settings.get(name) for name in ("stop", "max_evaluations", "target")}
        event = traceable(settings["stop_when"], "stop_when") if "stop_when" in settings else None
        cell = Cell(algorithm, problem, entry.runs, entry.seed, stop_when=event, **rules)
        if event:
            check_unchanged(
                settings["stop_when"], function_digest(event, cell), settings["stop_when_content"]
            )
        yield cell


def _title(entry: Entry, kind: str) -> str:
    """IOHprofiler compares equal titles across dimensions, so an algorithm's formula stands for its values.

    Variables and limits count as the algorithm's.
    """
    of_problem = options_of(entry, "problem")
    shown = ", ".join(
        f"{name}={entry.origins[0].get(name, value) if kind == 'algorithm' else value}"
        for name, value in entry.parameters.items()
        if name not in ("algorithm", "problem", "n") and (name in of_problem) == (kind == "problem")
    )
    return f"{entry.parameters[kind]}({shown})" if shown else entry.parameters[kind]


def _replays(cell: Cell, stored: Columns, recorded_at: Sequence[int]) -> Iterator[Runs]:
    from uedas_jax.engine.simulation import simulate_cells

    # With the sweep's own checkpoints, the export is never coarser than the sweep's plots.
    record = Record(best_at=sorted({*_checkpoints(int(stored["evaluations"].max())).tolist(), *recorded_at}))
    size = max(1, _BITS_AT_ONCE // (cell.problem.n + len(record.best_at)))
    for first in range(0, cell.runs, size):
        part = dataclasses.replace(cell, first_run=first, runs=min(size, cell.runs - first))
        (runs,) = simulate_cells([part], record=record, warn=False)
        # A run that starts converged draws a sample only when its best is recorded.
        began = stored["iterations"][first : first + size] > 0
        for name, values in columns_of(runs.arrays).items():
            if name in stored and (values != stored[name][first : first + size])[began].any():
                raise InputError(
                    f"replaying {cell.algorithm!r} on {cell.problem!r} gave other {name} than are stored. "
                    "A floating-point fitness repeats only on the device and JAX version of the sweep"
                )
        yield runs


def _checkpoints(longest: int) -> NDArray:
    """Whole decades, so that most cells share one compiled program."""
    decades = math.ceil(math.log10(min(max(longest, 10), LAST_CHECKPOINT)))
    return np.unique(np.logspace(0, decades, decades * CHECKPOINTS_A_DECADE + 1).round().astype(np.int64))
