"""How much of the work is done, and how long the rest will take, as far as the runs so far tell.

The time that each part still needs is kept as a range: from its own runs once some have ended, and otherwise
from its neighbours'. A time is given only if the ranges add up to a narrow one.
"""

import math
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Work
from uedas_jax.scheduler import Progress

FORECAST_SECONDS = 0.25
_WIDEST_RANGE = 9  # so that its geometric mean is within a factor of three of either end
_LEAST_SECONDS = 2  # a shorter time is swamped by what is not counted


class Forecast(NamedTuple):
    share: float  # of the runs; an unfinished one counts by how much of its budget it has used
    runs_done: int
    runs: int
    budgets: tuple[int, int] | None  # the smallest and the largest, in evaluations
    seconds_left: float | None


@runtime_checkable
class ShowsForecasts(Protocol):
    """A progress callback that wants more than two numbers."""

    def show(self, forecast: Forecast) -> None: ...


class Outline(NamedTuple):
    """What is known of a part's runs before any is simulated."""

    kin: Hashable  # equal for parts whose times can be read off one curve
    weight: float  # a guess at the work of a run, by which neighbours on that curve are found
    n: int = 1
    budget: float = math.inf
    uses_budget: bool = False


def outline_of(cell: Cell) -> Outline:
    """The weight is right for OneMax."""
    n, budget, uses_budget = cell.problem.n, cell.max_evaluations or 0, cell.stop == "budget"
    expected = math.ceil(cell.algorithm.drift_size * math.sqrt(n)) * cell.samples
    kin = (
        cell.algorithm.name,
        cell.algorithm.border is None,
        repr(cell.problem).replace(f"n={n}", ""),
        cell.stop,
    )
    return Outline(kin, n * (budget if uses_budget else min(budget, expected)), n, budget, uses_budget)


class Meter:
    """Tells a callback of the progress of parts 0, 1, …, which have these numbers of runs."""

    def __init__(self, progress: Progress | None, outlines: Sequence[Outline], runs: Sequence[int]) -> None:
        self._progress, self._runs = progress, np.array(runs, float)
        self._display = progress if isinstance(progress, ShowsForecasts) else None
        self.runs, self._runs_done, self._share = sum(runs), 0, 0.0
        kins = {kin: i for i, kin in enumerate(dict.fromkeys(outline.kin for outline in outlines))}
        table = np.array([(kins[outline.kin], *outline[1:]) for outline in outlines], float).reshape(-1, 5)
        self._kin, self._weight, self._n, self._budget, self._uses_budget = table.T
        self._ended, self._spent, self._longest = np.zeros((3, len(runs)))  # the last two in evaluations
        self._pace, self._work = np.full(len(runs), np.nan), Work()
        self._began = self._next = time.monotonic()
        self._working_seconds = 0.0

    def finish(self, part: int, evaluations: NDArray) -> None:
        """Runs have ended, after so many evaluations each."""
        self._runs_done += len(evaluations)
        if self._display:
            self._ended[part] += len(evaluations)
            self._spent[part] += evaluations.sum(dtype=float)
            self._longest[part] = max(self._longest[part], evaluations.max())

    def tick(self, work: Work) -> None:
        if self._progress is None or not self.runs:
            return
        if not self._display:
            return self._progress(self._runs_done, self.runs)
        self._working_seconds += work.seconds - (self._work.seconds if work.parts is self._work.parts else 0)
        self._work, self._pace[work.parts] = work, work.pace
        if (now := time.monotonic()) >= self._next or self._runs_done == self.runs:
            used = (work.evaluations / self._budget[work.parts]).sum()
            share = min(max(self._share, (self._runs_done + used) / self.runs), 1 - 1e-9)
            self._share = 1.0 if self._runs_done == self.runs else share
            budgets = self._budget[self._budget < math.inf]
            ends = (int(budgets.min()), int(budgets.max())) if len(budgets) else None
            self._display.show(Forecast(self._share, self._runs_done, self.runs, ends, self._seconds_left()))
            self._next = now + max(FORECAST_SECONDS, 20 * (time.monotonic() - now))

    @np.errstate(all="ignore")
    def _seconds_left(self) -> float | None:
        work, ended, longest, budget = self._work, self._ended, self._longest, self._budget
        running, so_far, oldest, pace = *np.zeros((3, len(ended))), self._pace.copy()
        running[work.parts], so_far[work.parts], oldest[work.parts] = work[1:4]
        running, pace[work.parts] = np.minimum(running, self._runs - ended), work.recent_pace
        age, waiting = np.where(running > 0, so_far / running, 0), self._runs - ended - running

        # The mean of a run is at least that so far, and at most about that of a memoryless law.
        total = self._spent + running * age
        is_stuck = (running > 0) & (oldest > 3 * longest)
        low = np.where(self._uses_budget, budget, np.fmax(total / (ended + running), self._spent / ended))
        high = np.where(
            is_stuck | (self._uses_budget > 0), budget, np.fmin(total / ended * (1 + 2 / ended), budget)
        )
        last = np.minimum(np.maximum.reduce([high, longest, 2 * age]), budget)
        own = pace * np.array(
            [waiting * low + running * np.maximum(low - age, 0), waiting * high + running * (last - age)]
        )

        is_known = np.isfinite(self._pace) & ((ended == self._runs) | (high <= 3 * low))
        a_run = self._from_neighbours(is_known, np.sqrt(low * high) * self._pace)
        guessed = np.maximum(a_run * (waiting + running) - np.nan_to_num(running * age * pace), 0)
        # A run that is far older than its neighbours' were refutes the guess.
        is_guessed = (
            ~is_known & (ended < self._runs) & np.isfinite(a_run[0]) & ~(oldest * self._pace > 2 * a_run[1])
        )
        least, most = np.where(ended == self._runs, 0, np.where(is_guessed, guessed, own)).sum(1)
        begun = np.isfinite(self._pace).sum()
        most += (
            (time.monotonic() - self._began - self._working_seconds) * (len(ended) - begun) / begun
        )  # compiling
        return math.sqrt(least * most) if least >= _LEAST_SECONDS and most <= _WIDEST_RANGE * least else None

    def _from_neighbours(self, is_known: NDArray, seconds: NDArray) -> NDArray:
        """The least and the most seconds of a run of each part, or NaN, by a power law among its kin."""
        found, x, y = np.full((2, len(seconds)), np.nan), np.log(self._weight), np.log(seconds)
        for kin in np.unique(self._kin[is_known]):
            own, known = self._kin == kin, np.flatnonzero(is_known & (self._kin == kin))
            known = known[x[known].argsort()]
            largest = known[min(len(known) // 2, max(len(known) - 3, 0)) :]
            slope, error = 1.0, 0.3 if self._uses_budget[known[0]] else 1.0
            if len(largest) >= 3 and np.ptp(x[largest]) > 0.1:
                line = np.polyfit(x[largest], y[largest], 1)
                slope, error = max(line[0], 0.5), 0.3 + np.std(y[largest] - np.polyval(line, x[largest]))
            above, below = np.maximum(x[own] - x[known[-1]], 0), np.maximum(x[known[0]] - x[own], 0)
            likely, error = np.interp(x[own], x[known], y[known]) + slope * above, error + 0.3 * above + below
            whole_budget = self._budget[own] * self._n[own] * self._pace[known[-1]] / self._n[known[-1]]
            found[:, own] = np.minimum(
                np.exp([likely - error, likely + error]), [whole_budget / 2, whole_budget * 2]
            )
        return found
