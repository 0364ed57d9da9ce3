"""The runs of several parts, numbered consecutively as jobs in the order in which they start."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.eda_program import INSTANCE, KEY_COLUMNS, RUN_COLUMNS, EdaProgram, JobColumns
from uedas_jax.engine.parts import Parts
from uedas_jax.engine.run_functions import SCALE
from uedas_jax.engine.step import EPOCH
from uedas_jax.results import ranges
from uedas_jax.scheduler.saved import States

# A few runs of a few parts go first, so that it is soon known how long the others will take.
_PILOT_PARTS, _PILOT_RUNS = 32, 16


class JobTable:
    """Saved runs come first, then the pilots, and then long runs before short ones.

    It knows a part by its position among `parts`.
    """

    def __init__(self, program: EdaProgram, parts: Parts, saved: dict[int, States]) -> None:
        self._settings = np.array([_settings(program, part.cell) for part in parts.values()], np.int32)
        resumed = {index: ranges.ranges_of(states.numbers) for index, states in saved.items()}
        order = sorted(parts, key=lambda index: -parts[index].cell.algorithm.drift_size)
        fresh = {i: ranges.without(parts[i].runs, resumed.get(i, ranges.NO_RUNS)) for i in order}
        pilots = {i: ranges.below(fresh[i], parts[i].runs[0, 0] + _PILOT_RUNS) for i in _piloted(order)}
        fresh |= {i: ranges.without(fresh[i], runs) for i, runs in pilots.items()}
        indices, runs = zip(*resumed.items(), *pilots.items(), *fresh.items(), strict=True)
        positions = {index: position for position, index in enumerate(parts)}
        firsts, ends = np.concatenate(runs).T
        # For each range of runs:
        self._positions = np.repeat([positions[index] for index in indices], list(map(len, runs)))
        self._ends = np.cumsum(ends - firsts)
        self._shifts, self.count = ends - self._ends, int(self._ends[-1])

    def positions_of(self, jobs: NDArray) -> NDArray:
        return self._positions[np.searchsorted(self._ends, jobs, side="right")]

    def _positions_and_runs(self, jobs: NDArray) -> tuple[NDArray, NDArray]:
        """Just one position if all jobs are in one range, as they mostly are."""
        first, last = np.searchsorted(self._ends, [jobs.min(), jobs.max()], side="right")
        places = [first] if first == last else np.searchsorted(self._ends, jobs, side="right")
        return self._positions[places], jobs + self._shifts[places]

    def jobs(self, numbers: NDArray) -> NDArray:
        positions, runs = self._positions_and_runs(numbers)
        jobs = self._settings.take(np.broadcast_to(positions, len(numbers)), axis=0)
        jobs[:, :2] = runs.astype("<i8").view("<i4").reshape(-1, 2)
        return jobs

    def resumed(self, saved: dict[int, States]) -> NDArray:
        """Their rows. Each begins with its job's key and budget, and that may have been another."""
        rows = np.concatenate([states.columns["state"] for states in saved.values()])
        budgets = rows[:, 4 * KEY_COLUMNS : 4 * len(JobColumns._fields)].view(np.int32)
        budgets[:] = self.jobs(np.arange(len(rows)))[:, RUN_COLUMNS : RUN_COLUMNS + budgets.shape[1]]
        return rows

    def split(self, jobs: NDArray) -> Iterator[tuple[int, NDArray | slice, NDArray]]:
        """The position of each part among these jobs, its rows among them, and their numbers as runs."""
        if not len(jobs):
            return
        positions, runs = self._positions_and_runs(jobs)
        if positions.min() == positions.max():
            yield positions[0], slice(None), runs
            return
        order = np.argsort(positions.astype(np.min_scalar_type(positions.max())), kind="stable")  # by radix
        for rows in np.split(order, np.flatnonzero(np.diff(positions[order])) + 1):
            yield positions[rows[0]], rows, runs[rows]


def _piloted(order: list[int]) -> list[int]:
    """A few parts, evenly spread over these. A lone one needs no pilot."""
    if len(order) == 1:
        return []
    return [order[i] for i in np.unique(np.linspace(0, len(order) - 1, _PILOT_PARTS, dtype=int))]


def _settings(program: EdaProgram, cell: Cell) -> list[int]:
    """A job whose run number is yet to be filled in."""
    full_iterations, last_sample = map(int, cell.rule.place_of(cell.max_evaluations or 0))
    epoch, clock = divmod(full_iterations, EPOCH)
    # A run keeps its instance through the stages of a restart, which have seeds of their own.
    *run_and_seed, low, high = np.array([0, cell.own_seed, cell.seed], "<u8").view("<i4").tolist()
    numbers = {SCALE: cell.algorithm.frequency_scale, INSTANCE[0]: low, INSTANCE[1]: high}
    numbers |= cell.algorithm.numbers_for(cell.problem)
    return [*run_and_seed, epoch, clock + 1, last_sample + 1, *map(numbers.__getitem__, program.number_names)]
