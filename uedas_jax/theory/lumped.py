"""The cGA's chain on OneMax, lumped by symmetry.

A state says how many loci have each count 1 … m − 1. Loci that have reached 0 or m no longer affect a
tournament, so they are dropped. Its key has those numbers as digits in base n + 1.
"""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from uedas_jax.theory.absorption import Chain

# For each way that some loci can move: the change of key, rises − falls, its probability, whether one hits 0.
_Outcomes = tuple[NDArray, ...]


def log10_size(n: int, m: int) -> tuple[float, float]:
    """Of the states, and of the moves: at each count some loci rise, some fall and some stay."""

    def log10_multisets(kinds: int) -> float:
        return (math.lgamma(n + kinds + 1) - math.lgamma(n + 1) - math.lgamma(kinds + 1)) / math.log(10)

    return log10_multisets(m - 1), log10_multisets(3 * (m - 1))


def keys_fit(n: int, m: int) -> bool:
    return (m - 1) * math.log2(n + 1) < 62


def chains(m: int, counts: NDArray) -> tuple[Chain, Chain]:
    """The whole chain from these initial counts, and that of the moves in which no locus reaches 0."""
    n = len(counts)
    place = np.array([0, *((n + 1) ** k for k in range(m - 1)), 0], np.int64)
    # Sorted running totals give every way to put at most n loci on the inner counts, by ascending key.
    totals = np.array(list(itertools.combinations_with_replacement(range(n + 1), m - 1)), np.int64)
    states = np.diff(totals, prepend=0)[:, ::-1]
    keys, choices = states @ place[1:-1], _pascal(n)

    @functools.cache
    def outcomes(count: int, loci: int) -> _Outcomes:
        moved, down = np.tril_indices(loci + 1)
        up, odds = moved - down, count * (m - count) / m**2
        ways = choices[loci, moved] * choices[moved, down]
        shift = up * place[count + 1] + down * place[count - 1] - moved * place[count]
        chances = ways * odds**moved * (1 - 2 * odds) ** (loci - moved)
        return shift, up - down, chances, (count == 1) & (down > 0)

    def moves_from(state: NDArray, key: int) -> tuple[NDArray, NDArray, NDArray]:
        parts = [outcomes(count, loci) for count, loci in enumerate(state.tolist(), 1) if loci or count == 1]
        shift, lead, chance, harms = functools.reduce(_combine, parts)
        # Either sample may be the winner, so a lead doubles the probability. The first outcome is idle.
        happens = np.flatnonzero(lead >= 0)[1:]
        chance = chance[happens] * (1 + (lead[happens] > 0))
        targets, which = np.unique(key + shift[happens], return_inverse=True)
        harmless = np.bincount(which, chance * ~harms[happens])
        return keys.searchsorted(targets), np.bincount(which, chance), harmless

    targets, chances, harmless = zip(*map(moves_from, states, keys), strict=True)
    pattern = np.concatenate(targets), np.cumsum([0, *map(len, targets)])
    move_probability = np.array([column.sum() for column in chances], np.float64)
    start = int(keys.searchsorted(place[counts].sum()))

    def chain(columns: tuple[NDArray, ...]) -> Chain:
        moves = sparse.csc_array((np.concatenate(columns), *pattern), (len(keys),) * 2)
        return Chain(moves, move_probability, start, goal=keys == 0)

    return chain(chances), chain(harmless)


def _combine(first: _Outcomes, second: _Outcomes) -> _Outcomes:
    """The outcomes of two independent sets of loci together."""
    joins = np.add, np.add, np.multiply, np.logical_or
    return tuple(join.outer(a, b).ravel() for join, a, b in zip(joins, first, second, strict=True))


def _pascal(n: int) -> NDArray:
    rows = np.zeros((n + 1, n + 1))
    rows[:, 0] = 1
    for row in range(n):
        rows[row + 1, 1:] = rows[row, 1:] + rows[row, :-1]
    return rows
