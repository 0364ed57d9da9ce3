"""How much of the work is done, unfinished runs included, and how long the rest will take.

Each part's time is kept as a range [least, most]: from its own runs once enough have ended, and until then
from its neighbours'. A time is given only if the ranges add up to a narrow one.
"""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.outlines import Outline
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


class Meter:
    """Tells a callback of the progress of parts 0, 1, …, which have these numbers of runs.

    One that has a method `show` gets a `Forecast` there, in the place of its two numbers. The arrays have an
    entry for each part. Lengths of runs are in evaluations.
    """

    def __init__(self, progress: Progress | None, outlines: Sequence[Outline], runs: Sequence[int]) -> None:
        self._progress, self._show = progress, getattr(progress, "show", None)
        kins = {kin: number for number, kin in enumerate({outline.kin for outline in outlines})}
        table = np.array([(kins[outline.kin], *outline[1:]) for outline in outlines], float).reshape(-1, 5)
        self._kin, self._weight, self._n, self._budget, uses_budget = table.T
        self._uses_budget, self._runs = uses_budget > 0, np.array(runs, float)
        self._ended, self._ended_length, self._longest = np.zeros((3, len(runs)))
        self._pace, self._work, self._working_seconds = np.full(len(runs), np.nan), Work(), 0.0
        budgets = [int(outline.budget) for outline in outlines if outline.budget < np.inf]
        self._budgets, self._share = (min(budgets), max(budgets)) if budgets else None, 0.0
        self._began = self._next = time.monotonic()

    def finish(self, part: int, lengths: NDArray) -> None:
        self._ended[part] += len(lengths)
        if self._show:
            self._ended_length[part] += lengths.sum(dtype=float)
            self._longest[part] = max(self._longest[part], lengths.max())

    def tick(self, work: Work) -> None:
        if self._progress is None or not len(self._runs):
            return
        done, total = int(self._ended.sum()), int(self._runs.sum())
        if not self._show:
            return self._progress(done, total)
        is_same_batch = work.parts is self._work.parts
        self._working_seconds += work.seconds - (self._work.seconds if is_same_batch else 0)
        self._work, self._pace[work.parts] = work, work.pace
        if (now := time.monotonic()) >= self._next or done == total:
            share = (done + (work.evaluations / self._budget[work.parts]).sum()) / total
            self._share = 1.0 if done == total else min(max(self._share, share), 0.999)
            left = self._seconds_left(now - self._began)
            self._show(Forecast(self._share, done, total, self._budgets, left))
            self._next = now + max(FORECAST_SECONDS, 20 * (time.monotonic() - now))

    @np.errstate(all="ignore")
    def _seconds_left(self, seconds_gone: float) -> float | None:
        work, left, has_begun = self._work, self._runs - self._ended, np.isfinite(self._pace)
        running, age, oldest, pace = *np.zeros((3, len(left))), self._pace.copy()
        running[work.parts], oldest[work.parts] = np.minimum(work.running, left[work.parts]), work.oldest
        age[work.parts], pace[work.parts] = np.nan_to_num(work.evaluations / work.running), work.recent_pace

        low, high = self._mean_length(running, age, oldest)
        # A tile goes on until its longest run has ended.
        final = np.minimum(3 * np.maximum.reduce([high, self._longest, age]), self._budget)
        of_running = running * np.array([np.maximum(low - age, 0), final - age])
        own = pace * ((left - running) * np.array([low, high]) + of_running)

        is_known = has_begun & ((left == 0) | (high <= 1.5 * low))
        a_run = self._from_neighbours(is_known, np.sqrt(low * high) * self._pace)
        guessed = np.maximum(a_run * left - np.nan_to_num(running * age * pace), 0)
        is_refuted = oldest * self._pace > 2 * a_run[1]
        seconds = np.where(is_known | np.isnan(a_run) | is_refuted, own, guessed)

        least, most = seconds[:, left > 0].sum(axis=1)
        most += (seconds_gone - self._working_seconds) * (~has_begun).sum() / has_begun.sum()  # compiling
        is_narrow = least >= _LEAST_SECONDS and most <= _WIDEST_RANGE * least
        return math.sqrt(least * most) if is_narrow else None

    def _mean_length(self, running: NDArray, age: NDArray, oldest: NDArray) -> tuple[NDArray, NDArray]:
        """It is at least that so far, and at most about that of a memoryless law, unless runs are stuck."""
        ended, total = self._ended, self._ended_length + running * age
        low = np.fmax(total / (ended + running), self._ended_length / ended)
        high = np.fmin(total / ended * (1 + 2 / ended), self._budget)
        may_use_budget = self._uses_budget | (running > 0) & (oldest > 3 * self._longest)
        return np.where(self._uses_budget, self._budget, low), np.where(may_use_budget, self._budget, high)

    def _from_neighbours(self, is_known: NDArray, seconds: NDArray) -> NDArray:
        """The range of the seconds of one run, by a power law among the known kin, or NaN."""
        found, x, y = np.full((2, len(seconds)), np.nan), np.log(self._weight), np.log(seconds)
        for kin in np.unique(self._kin[is_known]):
            own, known = self._kin == kin, np.flatnonzero(is_known & (self._kin == kin))
            known = known[x[known].argsort()]
            largest = known[-max(len(known) // 3, 3) :]
            slope, error = 1.0, 0.3 if self._uses_budget[known[0]] else 1.0
            if len(largest) >= 3 and np.ptp(x[largest]) > 0.1:
                line = np.polyfit(x[largest], y[largest], 1)
                slope, error = max(line[0], 0.5), 0.3 + np.std(y[largest] - np.polyval(line, x[largest]))
            above, below = np.maximum(x[own] - x[known[-1]], 0), np.maximum(x[known[0]] - x[own], 0)
            likely = np.interp(x[own], x[known], y[known]) + slope * above
            spread = error + 0.2 * slope * above + below
            whole_budget = self._budget[own] * self._n[own] * self._pace[known[-1]] / self._n[known[-1]]
            found[0, own] = np.minimum(np.exp(likely - spread), whole_budget / 2)
            found[1, own] = np.minimum(np.exp(likely + spread), whole_budget * 2)
        return found
