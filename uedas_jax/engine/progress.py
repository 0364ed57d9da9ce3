"""How much of the work is done, unfinished runs included."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.forecasts import Forecaster, Outline
from uedas_jax.engine.parts import Work
from uedas_jax.scheduler import Progress

FORECAST_SECONDS = 0.25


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


class Meter:
    """Tells a callback of the progress of parts 0, 1, …, which have these numbers of runs."""

    def __init__(self, progress: Progress | None, outlines: Sequence[Outline], runs: Sequence[int]) -> None:
        self._progress, self._forecaster = progress, Forecaster(outlines, runs)
        self._display = progress if isinstance(progress, ShowsForecasts) else None
        self._runs, self._runs_done, self._share = sum(runs), 0, 0.0
        budgets = [int(outline.budget) for outline in outlines if outline.budget < np.inf]
        self._budgets = (min(budgets), max(budgets)) if budgets else None
        self._began = self._next = time.monotonic()

    def finish(self, part: int, evaluations: NDArray) -> None:
        """Runs have ended, after so many evaluations each."""
        self._runs_done += len(evaluations)
        if self._display:
            self._forecaster.finish(part, evaluations)

    def tick(self, work: Work) -> None:
        if self._progress is None or not self._runs:
            return
        if not self._display:
            return self._progress(self._runs_done, self._runs)
        self._forecaster.see(work)
        is_complete = self._runs_done == self._runs
        if (now := time.monotonic()) >= self._next or is_complete:
            used = (work.evaluations / self._forecaster.budget[work.parts]).sum()
            share = (self._runs_done + used) / self._runs
            self._share = 1.0 if is_complete else min(max(self._share, share), 0.999)
            left = self._forecaster.seconds_left(now - self._began)
            self._display.show(Forecast(self._share, self._runs_done, self._runs, self._budgets, left))
            self._next = now + max(FORECAST_SECONDS, 20 * (time.monotonic() - now))
