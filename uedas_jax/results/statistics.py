"""Estimates with their intervals. Runs that never finished count as infinitely long."""

import bisect
import functools
import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from uedas_jax.checks import proper_fraction, real_number

Interval = tuple[float, float]


def clopper_pearson(successes: int, runs: int, confidence: float = 0.95) -> Interval:
    """An interval that covers the success probability at least `confidence` of the time."""
    tail = _tail(confidence)
    low = special.betaincinv(successes, runs - successes + 1, tail) if successes else 0
    high = special.betainccinv(successes + 1, runs - successes, tail) if successes < runs else 1
    return float(low), float(high)


def quantile(
    times: NDArray, level: float, confidence: float = 0.95, least: float = 0
) -> tuple[float, Interval]:
    """The least time by which `level` of the runs had finished, and its distribution-free interval.

    A value is infinite where too few runs finished, or there are too few runs, to determine it.
    """
    count, level = len(times), real_number("the level of a quantile", level, 0, 1)
    low, high = _interval_ranks(count, level, _tail(confidence))
    middle = max(math.ceil(round(level * count, 6)) - 1, 0)
    value, lowest, highest = np.sort(times).take([middle, low, high], mode="clip").tolist()
    return value, (lowest if low >= 0 else float(least), highest if high < count else math.inf)


def ratio_of_sums(costs: NDArray, gains: NDArray, confidence: float = 0.95) -> tuple[float, Interval]:
    """Σ costs / Σ gains, with the normal approximation's interval for its logarithm."""
    cost, gain = float(costs.sum(dtype=float)), float(gains.sum())
    if gain < 2 or not cost:
        return cost / gain, (0.0, math.inf)
    error = math.sqrt(len(costs) * np.var(costs / cost - gains / gain, ddof=1))
    factor = math.exp(-special.ndtri(_tail(confidence)) * error)
    return cost / gain, (cost / gain / factor, cost / gain * factor)


def slope(x: NDArray, y: NDArray, margins: NDArray) -> tuple[float, float]:
    """The least-squares slope, and half the width of its 95% interval, or NaN if there is none.

    `margins` are those of the independent `y`. If one is unknown, the scatter about the line stands in.
    """
    centred = x - x.mean()
    weights = centred / (centred @ centred)
    value, freedom = float(weights @ y), len(x) - 2
    if np.isfinite(margins).all():
        return value, float(np.linalg.norm(weights * margins))
    if not freedom:
        return value, math.nan
    scatter = np.linalg.norm(y - y.mean() - value * centred) / math.sqrt(freedom)
    return value, float(special.stdtrit(freedom, 0.975) * scatter * np.linalg.norm(weights))


@functools.lru_cache(maxsize=16)
def _interval_ranks(count: int, level: float, tail: float) -> tuple[int, int]:
    """The order statistics that enclose a quantile; −1 or `count` where none does."""

    def below(rank: int) -> float:
        """The chance that at most `rank` runs are shorter than the true quantile."""
        return special.bdtr(rank, count, level)

    ranks = range(count)
    return bisect.bisect_right(ranks, tail, key=below) - 1, bisect.bisect_left(ranks, 1 - tail, key=below)


def _tail(confidence: float) -> float:
    return (1 - proper_fraction("confidence", confidence, 0.95)) / 2
