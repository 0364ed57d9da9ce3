"""`sweep`: compute those runs of a study that its store lacks."""

import contextlib
import dataclasses
import functools
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from uedas_jax.checks import InputError, one_of
from uedas_jax.engine.cells import BACKENDS, Cell
from uedas_jax.results import ranges
from uedas_jax.results.runs import CutOffWarning
from uedas_jax.scheduler import Progress
from uedas_jax.store.entries import Entry
from uedas_jax.store.machines import mixed_note
from uedas_jax.store.reading import Note, Store, naming_its_sweep
from uedas_jax.store.shards import Shard
from uedas_jax.store.writing import Writer
from uedas_jax.sweeps.combinations import Study
from uedas_jax.sweeps.reuse import copy_finished_runs
from uedas_jax.sweeps.shares import share
from uedas_jax.sweeps.signals import deferred_signals
from uedas_jax.sweeps.storing import StoringSink
from uedas_jax.sweeps.study import Source, read_study


def sweep(
    study: Source,
    out: str | Path,
    *,
    shard: str | tuple[int, int] | None = None,
    accept_edits: bool = False,
    backend: str = "auto",
    devices: Any = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Simulate every cell of a study into the folder `out`, skipping what is already there.

    On Ctrl-C or SIGTERM it saves its work, unfinished runs included, and raises KeyboardInterrupt or
    SystemExit.

    Args:
        study: A TOML file, or a dictionary of the same form.
        shard: "i/N" or (i, N), counted from 0: do only this share of the work. Under `jax.distributed`,
            pass `(jax.process_index(), jax.process_count())`.
        accept_edits: State that edits to your code since the folder was swept change no stored result.
        backend, devices: As for `simulate`.
        progress: Called with the runs done and the runs to do.

    Returns:
        A row a cell, as in summary.csv. It is empty while other shards have work left.

    Example:
        >>> sweep("study.toml", "results").success_rate
    """
    expanded = read_study(study, out, accept_edits)
    outcome = run_study(expanded, Path(out), Shard.of(shard), warnings.warn, backend, devices, progress)
    if cut_offs := outcome.cut_off_note():
        warnings.warn(cut_offs, CutOffWarning, stacklevel=2)
    return naming_its_sweep(pd.DataFrame(outcome.summary), out)


@dataclasses.dataclass(frozen=True)
class Outcome:
    store: Store
    simulated_runs: int
    reused_runs: int  # from other budgets
    summary: list[dict[str, Any]] | None

    def cut_off_note(self) -> str | None:
        rows = self.summary or []
        cells = sum(row["budget_hits"] > 0 and row.get("stop") != "budget" for row in rows)
        remedy = "steps" if self.store.entries[0].is_maxcut else "max_evaluations"
        where = f"{cells:,} of {len(rows):,} cells (see budget_hits)"
        return f"Runs were cut off in {where}. Raise {remedy} to let them finish." if cells else None


def run_study(
    study: Study,
    folder: Path,
    shard: Shard,
    note: Note,
    backend: str = "auto",
    devices: Any = None,
    progress: Progress | None = None,
) -> Outcome:
    writer, backend = Writer(folder, shard, note), one_of("backend", backend, BACKENDS)
    with writer.claim(study, functools.partial(_add_bounds, study)) as store:
        own = share(study.cells, shard).items()
        missing = {cell: ranges.without(runs, store.all_stored(study.entries[cell])) for cell, runs in own}
        reused = copy_finished_runs(study, store, writer, missing)
        missing = {cell: runs for cell, runs in missing.items() if len(runs)}
        if missing:
            with deferred_signals() as stop:
                StoringSink(study, missing, store, writer, progress, stop).fill(backend, devices)
                writer.save()
        summary = writer.summarise(store)
        if mixed := mixed_note(writer.machines, store.entries):
            note(mixed)
        return Outcome(store, sum(map(ranges.count, missing.values())), reused, summary)


def _add_bounds(study: Study, entries: list[Entry]) -> None:
    """They are stored, so that plots need neither the problem nor JAX."""
    from uedas_jax.theory.advantages import least_advantage
    from uedas_jax.theory.bounds import bound_from, check_covered

    advantages: dict[Any, Any] = {}
    for entry in entries:
        cell = study.cells[entry.id]
        if not isinstance(cell, Cell) or cell.stop != "converged" or cell.problem.optimum is None:
            continue
        if cell.target is not None:
            continue
        if cell.problem.scorer.on_host:  # the bounds would call it on every individual
            continue
        with contextlib.suppress(InputError):  # the theory does not apply
            check_covered(cell.algorithm, cell.problem)
            if cell.problem not in advantages:
                advantages[cell.problem] = None
                advantages[cell.problem] = least_advantage(cell.problem)
            if least := advantages[cell.problem]:
                for name, paper in (("lower_bound", False), ("paper_bound", True)):
                    entry.bounds[name] = bound_from(cell.algorithm, least, paper).probability
