"""Weight matrices of small graphs, one in each slot, so that one tile serves many graphs."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from uedas_jax.bmdga.alleles import sum_rows
from uedas_jax.deferred import Array

MAX_STACKED_VERTICES = 128


class WeightStack(NamedTuple):
    weights: Array  # [vertices, vertices, slots], symmetric

    def times(self, spins: jax.Array) -> jax.Array:
        return functools.reduce(jnp.add, [self.weights[j] * spins[j] for j in range(len(spins))])

    def rows_times(self, spins: jax.Array, first: jax.Array, count: int) -> jax.Array:
        """Rows first … first + count − 1 of the product."""
        return sum_rows(lax.dynamic_slice_in_dim(self.weights, first, count, axis=1) * spins[:, None])


class BitStack(NamedTuple):
    """Unweighted graphs. At one bit an entry, a tile stays in the fastest cache and is quick to refill."""

    words: Array  # uint32[vertices, words, slots]

    def times(self, spins: jax.Array) -> jax.Array:
        total = jnp.zeros((len(self.words), spins.shape[-1]), spins.dtype)
        for j in range(len(spins)):
            is_edge = self.words[:, j // 32] & np.uint32(1 << j % 32) != 0
            total = jnp.where(is_edge, total + spins[j], total)
        return total

    def rows_times(self, spins: jax.Array, first: jax.Array, count: int) -> jax.Array:
        """Rows first … first + count − 1 of the product."""
        return BitStack(lax.dynamic_slice_in_dim(self.words, first, count)).times(spins)


def stacked(
    count: int, n: int, owners: NDArray, u: NDArray, v: NDArray, weights: NDArray | None
) -> WeightStack | BitStack:
    """The matrices of `count` graphs, with the graphs on the first axis as the scheduler takes them."""
    columns, entries = (-(-n // 32) * 32, np.True_) if weights is None else (n, weights)
    dense = np.zeros((count, n, columns), entries.dtype)
    flat, rows = dense.reshape(-1), owners * n
    flat[(rows + u) * columns + v] = flat[(rows + v) * columns + u] = entries
    if weights is None:
        return BitStack(np.packbits(flat, bitorder="little").view("<u4").reshape(count, n, -1))
    return WeightStack(dense)
