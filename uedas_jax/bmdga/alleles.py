"""Genes, their alleles, and sums over both.

Gene k holds bits k·g … k·g + g − 1, and an allele is those bits read as a binary number, lowest bit
index first. On a device ψ is [genes, alleles, slots]; on the host the last axis is the alleles'.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError

MAX_GENE_SIZE = 16
# XLA reduces a major axis slowly on a CPU, so short reductions are written out term by term.
_UNROLLED = 16
_UNROLLED_GENES = 64


def gene_count(n: int, gene_size: int) -> int:
    """The last gene is padded with bits that the fitness ignores. There is always one gene."""
    return max(1, -(-n // gene_size))


def bits_of(alleles: NDArray, gene_size: int) -> NDArray:
    """[..., genes] alleles as int8[..., genes × gene_size] bits."""
    bits = alleles[..., None] >> np.arange(gene_size, dtype=alleles.dtype)[::-1] & 1
    return bits.astype(np.int8).reshape(*alleles.shape[:-1], -1)


def alleles_of(bits: ArrayLike, n: int, gene_size: int, name: str) -> NDArray:
    """A user's [..., n] bits as [..., genes] alleles."""
    bits = np.asarray(bits)
    if bits.shape[-1:] != (n,) or ((bits != 0) & (bits != 1)).any():
        raise InputError(f"{name} must hold a 0 or a 1 for each of the {n} bits on its last axis")
    padded = np.zeros((*bits.shape[:-1], gene_count(n, gene_size), gene_size), np.int32)
    padded.reshape(*bits.shape[:-1], -1)[..., :n] = bits
    return padded @ (1 << np.arange(gene_size, dtype=np.int32)[::-1])


def distributions(psi: ArrayLike, n: int, gene_size: int, name: str) -> NDArray:
    """A user's ψ as float64[..., genes, alleles]."""
    psi, shape = np.asarray(psi), (gene_count(n, gene_size), 2**gene_size)
    if psi.shape[-2:] != shape or psi.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers of shape [..., {shape[0]} genes, {shape[1]} alleles]")
    sums = psi.sum(axis=-1, keepdims=True, dtype=np.float64)
    if not ((psi >= 0).all() and (abs(sums - 1) < 1e-5).all()):
        raise InputError(f"each gene of {name} must hold probabilities that add up to 1")
    return psi / sums


def one_hot(alleles: NDArray, gene_size: int) -> NDArray:
    return (alleles[..., None] == np.arange(2**gene_size)).astype(np.float64)


def spin_table(gene_size: int) -> NDArray:
    """int8[alleles, gene_size]: +1 for a one, −1 for a zero."""
    return 2 * bits_of(np.arange(2**gene_size)[:, None], gene_size) - 1


def fold(operation: Callable[..., jax.Array], values: jax.Array) -> jax.Array:
    """Reduce [..., k, slots] to [..., 1, slots], for k up to 16 or a power of two."""
    while values.shape[-2] > _UNROLLED:
        values = lax.optimization_barrier(
            functools.reduce(operation, jnp.split(values, min(_UNROLLED, values.shape[-2]), axis=-2))
        )
    return functools.reduce(operation, [values[..., i : i + 1, :] for i in range(values.shape[-2])])


def mix(table: NDArray, values: jax.Array) -> jax.Array:
    """A constant [j, k] table times [..., k, slots]."""
    table = table.astype(values.dtype)
    if table.shape[1] > _UNROLLED:
        return jnp.matmul(table, values, precision=lax.Precision.HIGHEST)
    terms = [table[:, i : i + 1] * values[..., i : i + 1, :] for i in range(table.shape[1])]
    return functools.reduce(jnp.add, terms)


def sum_rows(values: jax.Array) -> jax.Array:
    """Add up [rows, ..., slots] over its first axis."""
    values = lax.optimization_barrier(values)
    rows, *rest = values.shape
    if rows <= _UNROLLED_GENES:
        return functools.reduce(jnp.add, list(values))
    padded = jnp.pad(values, [(0, -rows % _UNROLLED)] + [(0, 0)] * len(rest))
    return sum_rows(sum_rows(padded.reshape(_UNROLLED, -1, *rest)))
