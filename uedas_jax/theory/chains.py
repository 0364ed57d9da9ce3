"""The cGA's success probability and mean runtime, from its Markov chain."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.cga import CGA
from uedas_jax.checks import InputError
from uedas_jax.problems.base import Problem
from uedas_jax.theory import lumped, tables
from uedas_jax.theory.absorption import Chain, absorb

MAX_STATES = 2_000_000
MAX_MOVES = 25_000_000
_MAX_FACTORISED_STATES = 300_000
_MAX_FACTORISED_BITS = 2
# A neutral locus takes some m² steps to settle, and each step of the solver reads every move.
_MAX_WORK = 1e10


class ChainTooLarge(InputError):
    """The chain has more states or moves than can be solved."""


@dataclass(frozen=True)
class Exact:
    """What `simulate` estimates under stop="converged". Idle iterations count."""

    success_probability: float
    mean_iterations: float


def exact(algorithm: Algorithm, problem: Problem) -> Exact:
    """Solve the Markov chain of the borderless cGA, in float64, for any problem without noise.

    The chain has (m + 1)ⁿ states, or far fewer for OneMax. Too large a one is refused at once. If the
    problem's optimum is unknown, success is converging to a fittest individual.

    Example:
        >>> exact(CGA(m=2), OneMax(7)).success_probability  # 155913 / 1763776
    """
    counts = initial_counts(algorithm, problem, "exact")
    n, m = problem.n, algorithm.frequency_scale
    factorise = n <= _MAX_FACTORISED_BITS
    if tables.is_onemax(problem) and m > 1 and not factorise and lumped.keys_fit(n, m):
        _check_size(*lumped.log10_size(n, m), m, factorise)
        whole, harmless = lumped.chains(m, counts)
        return Exact(absorb(harmless, factorise)[0] if counts.all() else 0.0, absorb(whole, factorise)[1])
    _check_size(n * math.log10(m + 1), n * math.log10(max(3 * m - 1, 4)), m, factorise)
    return Exact(*absorb(_full_chain(problem, m, counts), factorise))


def initial_counts(algorithm: Algorithm, problem: Problem, asker: str) -> NDArray:
    """The initial state of the borderless cGA on a noiseless problem. Anything else is refused."""
    if not isinstance(algorithm, CGA):
        raise InputError(f"{asker} is for the cGA, not {algorithm!r}; simulate instead")
    if algorithm.border is not None:
        raise InputError(f"with borders a run never converges, so {asker} does not apply; remove the border")
    if algorithm.initial_frequencies(problem.n).ndim > 1:
        raise InputError(f"{asker} is for one start; give initial as one row")
    tables.check_noiseless(problem)
    algorithm.check_values(2)
    return np.rint(algorithm.m * algorithm.initial_frequencies(problem.n)).astype(np.int64)


def _check_size(log10_states: float, log10_moves: float, m: int, factorise: bool) -> None:
    most_states = _MAX_FACTORISED_STATES if factorise else MAX_STATES
    most_moves = MAX_MOVES if factorise else min(MAX_MOVES, _MAX_WORK / m**2)
    if log10_states > math.log10(most_states) or log10_moves > math.log10(most_moves):
        raise ChainTooLarge(
            f"the chain is too large: it has {_count(log10_states)} states and {_count(log10_moves)} moves, "
            f"and here the limits are {most_states:,} and {most_moves:,.0f}\n"
            "Lower n or m, or use simulate or estimate_rare."
        )


def _count(log10: float) -> str:
    return f"{10**log10:,.0f}" if log10 < 12 else f"about {10 ** (log10 % 1):.1f}e{int(log10)}"


def _full_chain(problem: Problem, m: int, counts: NDArray) -> Chain:
    n, ranking = problem.n, tables.ranks(problem)
    count, step, pair_chances = _locus_moves(m)
    # Either sample may be the winner, so the pair (winner, loser) has weight 2, 1 on a tie, or 0.
    weights = 1.0 + np.sign(ranking[:, None] - ranking)
    chances = weights.reshape([2] * 2 * n).transpose(np.arange(2 * n).reshape(2, n).T.ravel())
    for _ in range(n):
        chances = chances.reshape(4, -1).T @ pair_chances.T

    places = (m + 1) ** np.arange(n, dtype=np.int32)

    def states(levels: NDArray) -> NDArray:
        return functools.reduce(np.add.outer, [levels * place for place in places[::-1]]).ravel()

    chances, sources, targets = chances.ravel(), states(count), states(count + step)
    happens = (chances > 0) & (sources != targets)
    chances, sources, targets = chances[happens], sources[happens], targets[happens]
    size = (m + 1) ** n
    goal = np.zeros(size, bool)
    goal[tables.individuals(n) @ (m * places)] = tables.optima(problem, ranking)
    moves = sparse.coo_array((chances, (targets, sources)), (size, size))
    return Chain(moves, np.bincount(sources, chances, size), int(counts @ places), goal)


def _locus_moves(m: int) -> tuple[NDArray, NDArray, NDArray]:
    """Each count and step of one locus, and the probability of making it by the bits 00, 01, 10 and 11."""
    inner = np.arange(1, m, dtype=np.int32)
    count = np.concatenate([inner, np.arange(m + 1, dtype=np.int32), inner])
    step = np.repeat(np.array([-1, 0, 1], np.int32), [m - 1, m + 1, m - 1])
    one, zero = count / m, (m - count) / m
    pairs = np.stack([zero * zero, zero * one, one * zero, one * one], axis=1)
    return count, step, pairs * (step[:, None] == [0, -1, 1, 0])
