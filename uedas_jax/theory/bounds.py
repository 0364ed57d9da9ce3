"""Bounds on the probability of converging to the optimum: the paper's formulas, and proved ones.

Each locus has odds of failure ε_d = exp(−scale × exponent_d), where the scale is m/2 or λ/(2α) and the
exponent depends on H_d alone. Sums are taken in logarithms, so that neither P nor 1 − P is lost.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.cga import CGA
from uedas_jax.algorithms.pbil import PBIL
from uedas_jax.algorithms.selection import Tournament
from uedas_jax.checks import InputError
from uedas_jax.problems.base import Problem
from uedas_jax.theory.advantages import LeastAdvantage, least_advantage


@dataclass(frozen=True)
class Bound:
    """A probability P, with log₁₀ P and log₁₀(1 − P) for where it rounds to 0 or 1."""

    probability: float
    log10_probability: float
    log10_failure: float


def lower_bound(algorithm: Algorithm, problem: Problem) -> float:
    """A proved lower bound on the probability of converging to the optimum: max(0, 1 − Σ ε_d / (1 + ε_d)).

    It needs Property 1, the cGA or tournament PBIL, no borders, no noise and a start at ½, and otherwise
    raises InputError with the reason.

    Example:
        >>> lower_bound(CGA(m=60), OneMax(100))  # 0.8877
    """
    return success_bound(algorithm, problem).probability


def paper_bound(algorithm: Algorithm, problem: Problem) -> float:
    """Rastegar's formulas (22) and (24) as printed, Π 1 / (1 + ε_d).

    They are not always bounds: for the cGA with m = 2 on OneMax(7) this exceeds the true probability.
    """
    return success_bound(algorithm, problem, paper=True).probability


def success_bound(algorithm: Algorithm, problem: Problem, paper: bool = False) -> Bound:
    """`lower_bound`, or with `paper` `paper_bound`, together with its logarithms."""
    check_covered(algorithm, problem)
    return bound_from(algorithm, least_advantage(problem), paper)


def bound_from(algorithm: Algorithm, least: LeastAdvantage, paper: bool) -> Bound:
    """The same for an algorithm that `check_covered` has passed, from H_d that is already known."""
    exponents, counts = locus_exponents(isinstance(algorithm, CGA), least, paper)
    scale = algorithm.m / 2 if isinstance(algorithm, CGA) else tournaments(algorithm) / (2 * algorithm.alpha)  # type: ignore[attr-defined]
    return (_product if paper else union)(scale * exponents, counts)


def check_covered(algorithm: Algorithm, problem: Problem) -> None:
    """Refuse an algorithm for which the bounds are not proved."""
    if not isinstance(algorithm, Algorithm) or not isinstance(problem, Problem):
        raise InputError("give an algorithm and then a problem, such as CGA(m=50) and OneMax(100)")
    if problem.values > 2:
        raise InputError(
            f"the bounds are proved for bits only, not values = {problem.values}; simulate instead"
        )
    algorithm.check_values(2)
    if isinstance(algorithm, PBIL) and isinstance(algorithm.selection, Tournament):
        if callable(algorithm.alpha):
            raise InputError("the bounds need a constant alpha, not a schedule")
    elif not isinstance(algorithm, CGA):
        raise InputError(
            "the bounds need tournaments (the cGA, or PBIL with tournament selection), "
            "not truncation or elitist selection; simulate instead"
        )
    if algorithm.border is not None:
        raise InputError("with borders a run never converges, so the bounds do not apply; remove the border")
    if (algorithm.initial_frequencies(problem.n) != 0.5).any():
        raise InputError("the bounds need every initial frequency to be ½; remove initial")


def tournaments(algorithm: Algorithm) -> int:
    """The paper's λ."""
    return algorithm.rule_for(1).samples // 2


@functools.lru_cache(4)  # a sweep asks again for each cell
def locus_exponents(is_cga: bool, least: LeastAdvantage, paper: bool) -> tuple[NDArray, NDArray]:
    """The distinct exponents, ascending, and how many loci have each."""
    advantages, counts = np.unique(least.values, return_counts=True)
    t = np.minimum(2 * advantages, 1)
    if is_cga:
        with np.errstate(divide="ignore"):
            return 2 * np.arctanh(t), counts  # ln(H / (1 − H))
    return np.log1p(t) if paper else pbil_exponent(t), counts


def pbil_exponent(t: NDArray) -> NDArray:
    """The positive root of x = 2H (1 − e⁻ˣ), given t = 2H − 1."""
    large = np.maximum(t, 1e-3)
    x = 2 * large
    for _ in range(7):  # Newton's method, which falls to the root from above
        x = x - (x + (1 + large) * np.expm1(-x)) / (1 - (1 + large) * np.exp(-x))
    return np.where(t < 1e-3, t * (2 - t * (2 / 3 - t * (4 / 9 - t * 44 / 135))), x)


def union(log_odds: NDArray, counts: NDArray) -> Bound:
    """The proved bound, from each −ln ε."""
    log_failure = min(0.0, np.logaddexp.reduce(np.log(counts) - np.logaddexp(0, log_odds)))
    return _from_logs(_log_complement(log_failure), log_failure)


def _product(log_odds: NDArray, counts: NDArray) -> Bound:
    log_success = -float(counts @ np.logaddexp(0, -log_odds))
    if log_success > -1e-20:  # here the two formulas agree to rounding, and only the union's cannot underflow
        return union(log_odds, counts)
    return _from_logs(log_success, _log_complement(log_success))


def _log_complement(log_p: float) -> float:
    if log_p == 0:
        return -math.inf
    return math.log(-math.expm1(log_p)) if log_p > -1 else math.log1p(-math.exp(log_p))


def _from_logs(log_success: float, log_failure: float) -> Bound:
    # Adding 0 turns −0 into 0.
    return Bound(
        math.exp(log_success), *(float(log) / math.log(10) + 0 for log in (log_success, log_failure))
    )
