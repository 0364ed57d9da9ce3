"""Small problems by enumeration: their ranking, Property 1, and Lemma 1's tournament.

Individual number i has bit j equal to bit j of i.
"""

import functools
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError
from uedas_jax.deferred import Array, jax
from uedas_jax.numerics.bits import Layout, to_words
from uedas_jax.problems.base import Problem
from uedas_jax.problems.blocks import Trap
from uedas_jax.problems.dynamic_binval import DynamicBinVal
from uedas_jax.problems.linear import BinVal, Linear, OneMax
from uedas_jax.problems.noise import Noise
from uedas_jax.problems.scoring import Data, Samples, Scorer
from uedas_jax.problems.unitation import Jump
from uedas_jax.results.margins import are_optimal

MAX_ENUMERATED_BITS = 20
_SCORED_AT_ONCE = 2**14
Reals = TypeVar("Reals", NDArray, Array)


def check_noiseless(problem: Problem) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a problem such as OneMax(100), not {problem!r}")
    if problem.values > 2:
        raise InputError(f"the theory covers bits only, not values = {problem.values}; simulate instead")
    if isinstance(problem, Noise):
        raise InputError("the theory does not cover noise; remove the noise, or simulate")
    if isinstance(problem, DynamicBinVal):
        raise InputError("the theory does not cover a fitness that changes; simulate instead")


def is_onemax(problem: Problem) -> bool:
    """Whether the problem is known, without evaluating it, to rank individuals as OneMax does."""
    if isinstance(problem, Linear):
        return set(problem.integer_weights.multiples) == {1}
    return isinstance(problem, OneMax) or (isinstance(problem, Jump | Trap) and problem.k == 1)


def individuals(n: int) -> NDArray:
    """uint8[2ⁿ, n]."""
    if n > MAX_ENUMERATED_BITS:
        raise InputError(
            f"this lists all 2^n individuals, so n must be at most {MAX_ENUMERATED_BITS}, not {n}"
        )
    octets = np.arange(2**n, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(octets, axis=1, count=n, bitorder="little")


def _in_chunks(n: int) -> list[NDArray]:
    return np.split(individuals(n), max(1, 2**n // _SCORED_AT_ONCE))


def ranks(problem: Problem) -> NDArray:
    """int[2ⁿ]: each individual's place among the distinct fitness values, the lowest being 0."""
    check_noiseless(problem)
    scores = np.concatenate([problem.scores(chunk) for chunk in _in_chunks(problem.n)])
    if scores.dtype.kind == "f" and np.isnan(scores).any():
        raise InputError(
            f"the fitness is NaN at {individuals(problem.n)[np.isnan(scores).argmax()].tolist()}"
        )
    return np.unique(scores, return_inverse=True)[1]


def optima(problem: Problem, ranking: NDArray) -> NDArray:
    """bool[2ⁿ]: where the engine counts a success or, if the optimum is unknown, the fittest."""
    if not problem.knows_optimum:
        return ranking == ranking.max()
    with jax.enable_x64(problem.scorer.x64), jax.numpy_rank_promotion("allow"):
        chunks = (to_words(chunk).T[None] for chunk in _in_chunks(problem.n))
        verdicts = [_compiled_judge()(problem.scorer, words, problem.data) for words in chunks]
    return are_optimal(np.concatenate(verdicts))


@functools.cache
def _compiled_judge() -> Any:
    def judge(scorer: Scorer, words: Array, data: Data) -> Array:
        return scorer.is_optimal(Samples(words, scorer, data, Layout(scorer.n)))[0]

    return jax.jit(judge, static_argnums=0)


def split_at(table: NDArray, locus: int) -> tuple[NDArray, NDArray]:
    """The entries of a table [2ⁿ] with this bit 0 and with it 1, each [2ⁿ⁻¹]."""
    halves = table.reshape(-1, 2, 2**locus)
    return halves[:, 0].ravel(), halves[:, 1].ravel()


def has_property_1(problem: Problem) -> bool:
    """Whether turning any 0 into a 1 raises the fitness.

    Raises:
        InputError: For a nonlinear problem of more than 20 bits on which no violation is found.
    """
    check_noiseless(problem)
    n = problem.n
    if is_onemax(problem) or isinstance(problem, BinVal):
        return True
    if isinstance(problem, Linear):
        return min(problem.integer_weights.multiples) > 0
    if n <= MAX_ENUMERATED_BITS:
        ranking = ranks(problem)
        return all(np.less(*split_at(ranking, locus)).all() for locus in range(n))
    zeros = np.unique([1, n - 1, *np.linspace(0, n, 17, dtype=int)])[::-1]
    climb = problem.scores(np.arange(n) >= zeros[:, None])
    if (climb[1:] <= climb[:-1]).any():
        return False
    raise InputError(
        f"Property 1 is verified by enumeration, for at most {MAX_ENUMERATED_BITS} bits and not {n:,}; "
        "if the fitness is linear, give it as Linear(weights)"
    )


def advantage_floor(n: int) -> float:
    """Under Property 1, H_d − ½ ≥ 2⁻ⁿ: two samples agree on all other loci with probability at least 2¹⁻ⁿ."""
    return 0.5**n


def checked_frequencies(frequencies: ArrayLike, n: int) -> NDArray:
    try:
        p = np.broadcast_to(np.asarray(frequencies, np.float64), n)
    except (TypeError, ValueError):
        raise InputError(f"frequencies must be one number or {n:,} of them") from None
    if not ((p >= 0) & (p <= 1)).all():
        raise InputError("frequencies must lie in [0, 1]")
    return p


def sampling_distribution(p: Reals, xp: ModuleType = np) -> Reals:
    """The probability of each individual. `xp` is NumPy, or jax.numpy to differentiate."""
    chances = xp.ones(1, np.float64)
    for frequency in p:
        chances = xp.concatenate([chances * (1 - frequency), chances * frequency])
    return chances


def tournament_distributions(problem: Problem, frequencies: ArrayLike = 0.5) -> tuple[NDArray, NDArray]:
    """Lemma 1: each individual's probability of being the winner, and the loser, of one tournament."""
    ranking = ranks(problem)
    chances = sampling_distribution(checked_frequencies(frequencies, problem.n))
    level = np.bincount(ranking, chances)
    at_most, at_least = level.cumsum(), level[::-1].cumsum()[::-1]
    return chances * (2 * at_most - level)[ranking], chances * (2 * at_least - level)[ranking]
