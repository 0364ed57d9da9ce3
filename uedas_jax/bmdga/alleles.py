"""Genes and their alleles.

Gene k holds bits k·g … k·g + g − 1, and an allele is those bits read as a binary number, lowest bit
index first. On a device ψ is [alleles, genes, slots]; on the host it is [..., genes, alleles].
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError

MAX_GENE_SIZE = 16


def gene_count(n: int, gene_size: int) -> int:
    """The last gene is padded with bits that the fitness ignores. There is always one gene."""
    return max(1, -(-n // gene_size))


def bits_of(alleles: NDArray, gene_size: int) -> NDArray:
    """[..., genes] alleles as int8[..., genes × gene_size] bits."""
    bits = alleles[..., None] >> np.arange(gene_size, dtype=alleles.dtype)[::-1] & 1
    return bits.astype(np.int8).reshape(*alleles.shape[:-1], -1)


def alleles_of(bits: ArrayLike, n: int, gene_size: int, name: str) -> NDArray:
    """A user's [..., n] bits as [..., genes] alleles."""
    bits = _numbers(bits)
    if bits.shape[-1:] != (n,) or ((bits != 0) & (bits != 1)).any():
        raise InputError(f"{name} must hold a 0 or a 1 for each of the {n} bits on its last axis")
    padded = np.zeros((*bits.shape[:-1], gene_count(n, gene_size), gene_size), np.int32)
    padded.reshape(*bits.shape[:-1], -1)[..., :n] = bits
    return padded @ (1 << np.arange(gene_size, dtype=np.int32)[::-1])


def distributions(psi: ArrayLike, n: int, gene_size: int, name: str) -> NDArray:
    """A user's ψ as float64[..., genes, alleles]."""
    psi, shape = _numbers(psi), (gene_count(n, gene_size), 2**gene_size)
    if psi.shape[-2:] != shape:
        raise InputError(f"{name} must be numbers of shape [..., {shape[0]} genes, {shape[1]} alleles]")
    sums = psi.sum(axis=-1, keepdims=True, dtype=np.float64)
    if not ((psi >= 0).all() and (abs(sums - 1) < 1e-5).all()):
        raise InputError(f"each gene of {name} must hold probabilities that add up to 1")
    return psi / sums


def _numbers(values: ArrayLike) -> NDArray:
    """A numeric array, or one without axes, which fails every check of shape."""
    try:
        array = np.asarray(values)
    except ValueError:
        return np.zeros(())
    return array if array.dtype.kind in "biuf" else np.zeros(())


def one_hot(alleles: NDArray, gene_size: int) -> NDArray:
    return (alleles[..., None] == np.arange(2**gene_size)).astype(np.float64)


def spin_table(gene_size: int) -> NDArray:
    """int8[alleles, gene_size]: +1 for a one, −1 for a zero."""
    return 2 * bits_of(np.arange(2**gene_size)[:, None], gene_size) - 1
