"""The population size or learning rate at which a bound reaches a given confidence."""

import math

from numpy.typing import NDArray

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.cga import CGA
from uedas_jax.checks import InputError, proper_fraction
from uedas_jax.problems.base import Problem
from uedas_jax.theory.advantages import LeastAdvantage, least_advantage
from uedas_jax.theory.bounds import check_covered, locus_exponents, tournaments, union

_SMALLEST_EXPONENT = 1e-300


def guaranteed_size(
    algorithm: Algorithm, problem: Problem, confidence: float, paper: bool = False
) -> int | float:
    """The smallest even m, or the largest alpha, whose `lower_bound` is at least `confidence`.

    The algorithm's own m or alpha is ignored. The answer may be beyond what can be simulated: m above 10⁸,
    or alpha below 10⁻⁸.

    Args:
        paper: Use the paper's rule instead, ε ≤ confidence^(−1/n) − 1 at the smallest H_d. It is unproved.
    """
    check_covered(algorithm, problem)
    proper_fraction("confidence", confidence, 0.95)
    return size_from(algorithm, least_advantage(problem), confidence, paper)


def size_from(algorithm: Algorithm, least: LeastAdvantage, confidence: float, paper: bool) -> int | float:
    """The same for checked arguments, from H_d that is already known."""
    exponents, counts = locus_exponents(isinstance(algorithm, CGA), least, paper)
    if exponents[0] < _SMALLEST_EXPONENT:
        raise InputError(
            "the smallest H_d is within 1e-300 of ½, so m or 1/alpha would exceed 1e300; lower n"
        )
    if paper:
        scale = _paper_scale(float(exponents[0]), len(least.values), confidence)
    else:
        scale = _proved_scale(exponents, counts, confidence)
    if isinstance(algorithm, CGA):
        return 2 * max(1, math.ceil(scale))
    # The margin keeps rounding from putting the bound at this alpha just under the confidence.
    return 1.0 if 2 * scale <= tournaments(algorithm) else tournaments(algorithm) / (2 * scale) * (1 - 1e-13)


def _paper_scale(exponent: float, n: int, confidence: float) -> float:
    if confidence <= 0.5**n:
        raise InputError(f"the paper's rule needs a confidence above 2^−n, which is {0.5**n:g}")
    return -math.log(math.expm1(-math.log(confidence) / n)) / exponent


def _proved_scale(exponents: NDArray, counts: NDArray, confidence: float) -> float:
    # No algorithm has a scale under ½, and at the upper end each ε is below e⁻⁶⁰.
    low, high = 0.25, max(0.5, 60 / float(exponents[0]))
    allowed = math.log1p(-confidence) / math.log(10)
    for _ in range(70):
        middle = math.sqrt(low) * math.sqrt(high)
        if union(middle * exponents, counts).log10_failure <= allowed:
            high = middle
        else:
            low = middle
    return high
