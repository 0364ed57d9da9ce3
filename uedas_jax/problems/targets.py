"""Any problem, with a given fitness in the place of its optimum."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from uedas_jax.checks import InputError, is_number, plain
from uedas_jax.deferred import Array
from uedas_jax.numerics.bits import Sizes, with_rows
from uedas_jax.problems.base import Problem
from uedas_jax.problems.custom import Custom
from uedas_jax.problems.noise import Noise
from uedas_jax.problems.scoring import Data, Samples, at_least, set_frozen
from uedas_jax.problems.wrappers import ProblemAround, ScorerAround

_ROUNDING = 2.0**-46  # relative; as when 0.07 × 100 exceeds 7


def checked_target(target: Any, problem: Problem) -> int | float:
    target = plain(target)
    if not is_number(target) or not abs(target) < math.inf:
        raise InputError(f"target must be a finite number, not {target!r}")
    target = int(target) if target % 1 == 0 else float(target)
    if problem.optimum is not None and _lowest(target, problem) > problem.optimum:
        raise InputError(
            f"the target {target} is above the optimum {problem.optimum}, so no run can reach it"
        )
    return target


def _lowest(target: float, problem: Problem) -> Fraction:
    return Fraction(target if target % 1 == 0 else target - _ROUNDING * abs(target)) - problem.rounding


@functools.lru_cache(maxsize=64)  # so that the cells of a sweep share a batch
def with_target(problem: Problem, target: float) -> Problem:
    if getattr(problem, "target", None) == target:
        return problem
    if isinstance(problem, Noise):
        return dataclasses.replace(problem, problem=with_target(problem.problem, target))
    return problem.with_target(target) if isinstance(problem, Custom) else _Targeted(problem, target)


@dataclass(frozen=True)
class _TargetScorer(ScorerAround):
    unchanged = ("score", "observe", "first_wins", "ranked")

    def widened_data(self, data: Data, capacity: Sizes) -> Data:
        scorer, data = self.inner.widened(capacity), self.inner.widened_data(data, capacity)
        return data | {"lowest success": with_rows(data["lowest success"], scorer.digit_count(data))}

    def is_optimal(self, samples: Samples) -> Array:
        return at_least(samples.score, samples.data["lowest success"])


@dataclass(frozen=True, repr=False)
class _Targeted(ProblemAround):
    target: float

    def __post_init__(self) -> None:
        super().__post_init__()
        inner, bits = self.problem, self.problem.scorer.digit_bits
        count = inner.scorer.digit_count(inner.data)
        score = math.ceil(_lowest(self.target, inner) / inner.unit) - inner.offset
        digits = [score >> bits * place & 2**bits - 1 for place in range(count - 1)]
        digits.append(min(max(score >> bits * (count - 1), -(2**31)), 2**31 - 1))
        data = inner.data | {"lowest success": np.array(digits, np.int32)[:, None]}
        set_frozen(self, optimum=self.target, scorer=_TargetScorer(inner.scorer), data=data)

    def __repr__(self) -> str:
        return repr(self.problem)
