"""The m or rate at which the success probability reaches a target, found by simulation.

Candidates form a ladder from the boldest to the most careful. Each trial takes fresh runs and may show
that its rung is too low or high enough. It does so wrongly with probability at most
(1 − coverage) / MAX_TRIALS, so all verdicts hold together however the rungs were chosen.

A budget that the user did not choose must not decide the answer. Under the default one, a rung is too low
only if it would be so had all its cut-off runs succeeded.
"""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.algorithms.base import SMALLEST_RATE, Algorithm
from uedas_jax.checks import InputError, proper_fraction, real_number, seed_number, whole_number
from uedas_jax.engine.cells import Cell, check_kinds
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.problems.base import Problem
from uedas_jax.results.runs import CutOffWarning
from uedas_jax.results.statistics import clopper_pearson
from uedas_jax.theory.sizing import guaranteed_size

MAX_TRIALS = 64
MAX_RUNS = 2 * 10**7
_BUDGET_NOTE = "Some runs were cut off and count as failures, so the answer depends on max_evaluations."
_RATES_A_DECADE = 200


class Trial(NamedTuple):
    value: float
    seed: int
    runs: int
    successes: int
    budget_hits: int  # runs that the budget ended before they succeeded


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` found.

    Attributes:
        parameter: "m", "alpha", "rho", UMDA's "of", or the one that a user's algorithm declares.
        value: The estimate of the smallest m, or the largest rate, that reaches the target.
        interval: Holds the true value with probability at least `coverage`, if success grows with m
            and falls with the rate.
        verified: The end of the interval at which the target was shown to be reached. This needs no
            assumption.
        guaranteed, paper: What `lower_bound` and the paper's rule demand, or None where they do not apply.
        trials: Every simulation made.
    """

    parameter: str
    value: float
    interval: tuple[float, float]
    verified: float
    confidence: float
    coverage: float
    guaranteed: float | None
    paper: float | None
    trials: list[Trial] = field(repr=False)


def calibrate(
    algorithm: Algorithm,
    problem: Problem,
    confidence: float = 0.95,
    seed: int = 0,
    *,
    coverage: float = 0.95,
    tolerance: float = 0.03,
    runs: int | None = None,
    limit: float | None = None,
    stop: str | None = None,
    max_evaluations: int | None = None,
    progress: Callable[[Trial], None] | None = None,
) -> Calibration:
    """The smallest m, or the largest alpha or rho, whose success probability is at least `confidence`.

    The algorithm's own m, alpha or rho is ignored. For UMDA it finds the smallest `of`, and keeps the share
    best / of that was given. Where the answer depends on the budget, as it nearly always does with
    borders, `max_evaluations` must be given.

    Args:
        coverage: The confidence level of the interval.
        tolerance: Stop once the ends of the interval differ by at most this share.
        runs: The most runs of one trial; by default 256 times those of the first.
        limit: The largest m, or 1 / rate, to try; by default 32 n, and at least 1,000.
        progress: Called with each trial.

    Example:
        >>> calibrate(CGA(m=2), OneMax(100), 0.95).value
    """
    options = {"coverage": coverage, "tolerance": tolerance, "runs": runs, "limit": limit}
    rules = {"stop": stop, "max_evaluations": max_evaluations}
    return _Search(algorithm, problem, confidence, seed, **options, **rules).run(progress)


class _Search:
    """Checks its arguments when made, and simulates when run."""

    def __init__(
        self, algorithm: Algorithm, problem: Problem, confidence: float, seed: int, **options: Any
    ) -> None:
        self._rules = {name: options[name] for name in ("stop", "max_evaluations")}
        check_kinds(algorithm, problem)
        proper_fraction("confidence", confidence, 0.95)
        if not problem.knows_optimum:
            raise InputError("success needs a known optimum; give the problem one")
        if (size := algorithm.declared_size()) is None:
            raise InputError(
                f"{algorithm.name} has no size or rate to calibrate; sweep its options instead, or declare "
                "the size_parameter of an algorithm of your own"
            )
        self.algorithm, self.problem, (self.parameter, self._is_rate) = algorithm, problem, size
        self.confidence, self.seed = confidence, seed_number(seed)
        self.coverage = real_number("coverage", options["coverage"], 0.5, 0.999999)
        self.tolerance = real_number("tolerance", options["tolerance"], 0, 10)
        self._tail = (1 - self.coverage) / MAX_TRIALS
        # Twice the runs in which unbroken success can first be told from the target.
        self.runs = math.ceil(-2 * math.log(self._tail) / min(confidence, 1 - confidence))
        whole_number(f"the runs needed to verify a confidence of {confidence}", self.runs, 1, MAX_RUNS)
        most = min(256 * self.runs, MAX_RUNS) if options["runs"] is None else options["runs"]
        self._most_runs = whole_number("runs", most, self.runs, MAX_RUNS)
        usual = min(max(1000, 32 * problem.n) * (problem.values - 1) ** 2, 1 / SMALLEST_RATE)
        limit = usual if options["limit"] is None else options["limit"]
        self._unit = algorithm.size_unit(problem.n, problem.values)
        self._top = self._rung(real_number("limit", limit, max(2, self._unit), 1 / SMALLEST_RATE))
        self.low, self.high = -1, self._top + 1  # rungs shown to be too low, and high enough
        self._trials: list[tuple[int, Trial]] = []

    def value(self, rung: int) -> float:
        if not self._is_rate:
            return (rung + 1) * self._unit
        return float(f"{10 ** (-rung / _RATES_A_DECADE):.3g}")

    def _rung(self, size: float) -> int:
        """The highest at which m, or 1 / rate, is at most `size`."""
        if not self._is_rate:
            return int(size // self.value(0)) - 1
        return math.floor(_RATES_A_DECADE * math.log10(size))

    def _cell(self, rung: int, seed: int = 0) -> Cell:
        resized = dataclasses.replace(self.algorithm, **self.algorithm.size_options(self.value(rung)))
        return Cell(resized, self.problem, self.runs, seed, **self._rules)

    def run(self, progress: Callable[[Trial], None] | None) -> Calibration:
        self._progress = progress
        self._climb()
        while not self._is_narrow() and len(self._trials) + 3 <= MAX_TRIALS:
            low, width = self.low, self.high - self.low
            self._try(sorted({low + min(max(1, round(width * k / 4)), width - 1) for k in (1, 2, 3)}))
            if self.runs == self._most_runs and self.high - self.low == width:
                break
            if self.high - self.low > (width + 1) // 2:
                self._use_more_runs()
        trials, value = [trial for _, trial in self._trials], self._estimate(lambda trial: trial.successes)
        least, most = sorted([value, self._estimate(self._possible_successes)])
        if most > least * (1 + self.tolerance):
            raise self._budget_error(max(trials, key=lambda trial: trial.budget_hits / trial.runs))
        # A budget that was given may cut off runs near the answer, other than by the stopping rule.
        is_limit = self._rules["max_evaluations"] is not None and self._rules["stop"] != "budget"
        if is_limit and any(t.budget_hits for rung, t in self._trials if self.low <= rung <= self.high):
            warnings.warn(_BUDGET_NOTE, CutOffWarning, stacklevel=3)
        return Calibration(
            self.parameter,
            value,
            self._interval(),
            self.value(self.high),
            self.confidence,
            self.coverage,
            self._demanded(paper=False),
            self._demanded(paper=True),
            trials,
        )

    def _use_more_runs(self) -> None:
        self.runs = min(4 * self.runs, self._most_runs)

    def _climb(self) -> None:
        """Double the size until a rung is high enough."""
        size = self.value(0)
        while self.high > self._top:
            rung = min(self._rung(size), self._top)
            self._try([rung])
            size *= 2
            if rung == self._top < self.high:
                if self.low == rung or self.runs == self._most_runs:
                    raise InputError(self._failure())
                self._use_more_runs()

    def _failure(self) -> str:
        best = max((trial for _, trial in self._trials), key=lambda trial: trial.successes / trial.runs)
        limits = "limit or max_evaluations" if any(t.budget_hits for _, t in self._trials) else "limit"
        return (
            f"no {self.parameter} as far as {self.value(self._top):g} was shown to reach {self.confidence}; "
            f"the best success rate was {best.successes / best.runs:.3g}, at {best.value:g}. "
            f"Raise {limits}, or lower the confidence"
        )

    def _try(self, rungs: list[int]) -> None:
        from uedas_jax.engine.simulation import simulate_cells

        seeds = [derived_seed(self.seed, f"trial {len(self._trials) + i}") for i in range(len(rungs))]
        results = simulate_cells(list(map(self._cell, rungs, seeds)), warn=False)
        for rung, seed, runs in zip(rungs, seeds, results, strict=True):
            successes = int(np.count_nonzero(np.asarray(runs.success)))
            trial = Trial(self.value(rung), seed, self.runs, successes, int(np.count_nonzero(runs.cut_off)))
            self._trials.append((rung, trial))
            if self._progress:
                self._progress(trial)
            (least, most), (could_least, could_most) = (
                clopper_pearson(count, self.runs, 1 - 2 * self._tail)
                for count in (successes, self._possible_successes(trial))
            )
            if least >= self.confidence:
                self.high = min(self.high, rung)
            elif most < self.confidence <= could_least:
                raise self._budget_error(trial)
            elif could_most < self.confidence and rung < self.high:
                self.low = rung

    def _possible_successes(self, trial: Trial) -> int:
        is_default = self._rules["max_evaluations"] is None
        return trial.successes + trial.budget_hits if is_default else trial.successes

    def _budget_error(self, trial: Trial) -> InputError:
        return InputError(
            f"the default budget, which changes with {self.parameter}, would decide the answer: it cut off "
            f"{trial.budget_hits:,} of {trial.runs:,} runs at {self.parameter} = {trial.value:g}.\n"
            "Give max_evaluations, the evaluations within which a run should succeed."
        )

    def _interval(self) -> tuple[float, float]:
        # A rate is continuous, so the truth may lie anywhere between two rungs.
        if not self._is_rate:
            return self.value(self.low + 1), self.value(self.high)
        return self.value(self.high), self.value(max(self.low, 0))

    def _is_narrow(self) -> bool:
        least, most = self._interval()
        return self.high - self.low == 1 or most <= least * (1 + self.tolerance)

    def _estimate(self, successes: Callable[[Trial], int]) -> float:
        """Where the best monotone fit to all trials reaches the target."""
        from scipy.optimize import isotonic_regression

        rungs, places = np.unique([rung for rung, _ in self._trials], return_inverse=True)
        runs = np.bincount(places, [trial.runs for _, trial in self._trials])
        rates = np.bincount(places, [successes(trial) for _, trial in self._trials]) / runs
        candidates = np.arange(self.low + 1, self.high + 1)
        fitted = np.interp(candidates, rungs, isotonic_regression(rates, weights=runs).x)
        return self.value(min(self.low + 1 + int(np.searchsorted(fitted, self.confidence)), self.high))

    def _demanded(self, paper: bool) -> float | None:
        with contextlib.suppress(InputError):  # the theory does not apply
            return guaranteed_size(self._cell(0).algorithm, self.problem, self.confidence, paper)
        return None
