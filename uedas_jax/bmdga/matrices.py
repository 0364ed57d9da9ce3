"""The two ways in which a tile holds weight matrices. Spins are [gene_size, genes, slots]."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike, NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import DenseMatrix, SparseMatrix, Table, product_matrix
from uedas_jax.xla.loops import LANES, UNROLLED, at, flattened, fold, in_pairs, kept, sum_rows, unfused

_ROWS_AT_ONCE = 8  # as many spins as stay in registers


class Shape(NamedTuple):
    """The genes in the rows and in the columns of a job's own matrix, padding included."""

    row_genes: int
    genes: int


class OwnMatrices(NamedTuple):
    """A dense matrix for each slot, so that one compiled program serves many small graphs."""

    weights: Table  # [row genes, gene_size, gene_size, genes, slots]: the rows of each gene
    used: Table  # int32[slots]: the genes that are not padding

    @property
    def genes(self) -> jax.Array:
        """Sweeps take one job at a time."""
        return at(self.used, 0)

    def times(self, spins: jax.Array) -> jax.Array:
        terms = [
            self.weights[gene, bit] * spins[bit, gene] for gene, bit in np.ndindex(self.weights.shape[:2])
        ]
        fields = jnp.zeros_like(spins)
        for first in range(0, len(terms), _ROWS_AT_ONCE):
            fields = kept(fields + in_pairs(jnp.add, terms[first : first + _ROWS_AT_ONCE]))
        return fields

    def gene_times(self, spins: jax.Array, gene: jax.Array) -> jax.Array:
        return jnp.stack([sum_rows(fold(jnp.add, row * spins)) for row in at(self.weights, gene)])


class SharedMatrix(NamedTuple):
    """One graph's matrix for all slots: a product for whole steps, and CSR lists for single genes."""

    product: DenseMatrix | SparseMatrix
    offsets: Table  # [gene_size, genes, 2]: where each vertex's entries start and end
    neighbours: Table  # [entries, 2]: the bit and the gene
    weights: Table

    @property
    def genes(self) -> int:
        return self.offsets.shape[1]

    def times(self, spins: jax.Array) -> jax.Array:
        return self.product.times(flattened(spins)).reshape(spins.shape)

    def gene_times(self, spins: jax.Array, gene: jax.Array) -> jax.Array:
        def add(entry: jax.Array, total: jax.Array) -> jax.Array:
            # Flattening the spins here would copy them for every gene.
            start = *at(self.neighbours, entry), jnp.int32(0)
            spin = lax.dynamic_slice(spins, start, (1, 1, len(total)), allow_negative_indices=False)
            return total + unfused(at(self.weights, entry) * spin[0, 0])

        zeros = jnp.zeros(spins.shape[-1], spins.dtype)
        return jnp.stack(
            [lax.fori_loop(low, high, add, zeros) for low, high in at(self.offsets, gene, axis=1)]
        )


def own_shape(genes: NDArray, gene_size: int, grain: NDArray | int) -> tuple[NDArray, NDArray]:
    """The genes of a matrix's rows, about a multiple of `grain` vertices, and of its columns."""
    rows = genes + -genes % np.maximum(1, grain // gene_size)
    return rows, rows + -rows % LANES


def shared_genes(genes: int, gene_size: int) -> int:
    """Small genes get at least one more, at which a sparse matrix's padding points, and fill whole sums.

    An odd number of blocks keeps the alleles' rows from competing for the same lines of a cache.
    """
    return genes if 2**gene_size > UNROLLED else ((genes // LANES**2 + 1) | 1) * LANES**2


def places_of(gene_size: int, genes: int) -> NDArray:
    """Where each vertex stands among the flattened spins."""
    return np.arange(gene_size * genes).reshape(gene_size, genes).T.ravel()


def shared_matrix(
    n: int, gene_size: int, genes: int, edges: NDArray, weights: NDArray, dtype: DTypeLike
) -> SharedMatrix:
    size = gene_size * genes
    rows = Graph(size, np.sort(places_of(gene_size, genes)[edges]), weights, range(size)).to_matrix()
    offsets = np.stack([rows.indptr[:-1], rows.indptr[1:]], axis=-1).reshape(gene_size, genes, 2)
    padding = 0, 1  # an empty list cannot be indexed
    neighbours = np.stack(np.divmod(np.pad(rows.indices, padding), genes), axis=-1).astype(np.int32)
    entries = np.pad(rows.data, padding).astype(dtype)
    product = product_matrix(rows, dtype, zero_spin=size - 1 if n <= size - gene_size else None)
    return SharedMatrix(product, offsets.astype(np.int32), neighbours, entries)
