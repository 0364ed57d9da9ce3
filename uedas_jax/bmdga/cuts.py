"""Max-Cut as a fitness: being quadratic, it needs one matrix product for all slopes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike, NDArray

from uedas_jax.bmdga.alleles import fold, gene_count, mix, spin_table, sum_rows
from uedas_jax.bmdga.fitness import TIE_MARGIN, Scale
from uedas_jax.bmdga.products import product_matrix
from uedas_jax.bmdga.stacks import stacked
from uedas_jax.deferred import Array
from uedas_jax.graphs.graph import Graph

_WIDEST_READ = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cut:
    """The fitness C + cut. Edges inside a gene are tabulated, and the others form the matrix."""

    matrix: Any
    inner: Array  # [genes, alleles, slots]: −½ Σ w s s over the edges inside each gene
    constant: Array  # [slots]: C + half the total weight
    margins: Array
    gene_size: int = field(metadata={"static": True})

    def summarise(self, psi: jax.Array) -> jax.Array:
        """The mean spin of each vertex."""
        return mix(spin_table(self.gene_size).T, psi)

    def evaluate(self, psi: jax.Array) -> tuple[jax.Array, jax.Array]:
        spins = lax.optimization_barrier(self.summarise(psi))
        fields = self.matrix.times(spins.reshape(-1, spins.shape[-1])).reshape(spins.shape)
        fields = lax.optimization_barrier(fields)
        shares = fold(jnp.add, psi * self.inner) - fold(jnp.add, spins * fields) / 4
        return self.constant + sum_rows(shares)[0], self._slopes(self.inner, fields)

    def gene_slopes(self, summaries: jax.Array, gene: jax.Array) -> jax.Array:
        spins = summaries.reshape(-1, summaries.shape[-1])
        fields = self.matrix.rows_times(spins, gene * self.gene_size, self.gene_size)
        inner = lax.dynamic_index_in_dim(self.inner, gene, keepdims=False)
        return self._slopes(inner, lax.optimization_barrier(fields))

    def _slopes(self, inner: jax.Array, fields: jax.Array) -> jax.Array:
        return inner + mix(spin_table(self.gene_size) / -2, fields)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SharedMatrix:
    """One graph's matrix for all slots: a product for whole steps, and CSR lists for single genes."""

    product: Any
    offsets: Array
    columns: Array  # this and `weights` are padded by `width`, so that no read runs over the end
    weights: Array
    width: int = field(metadata={"static": True})  # entries read at once

    def times(self, spins: jax.Array) -> jax.Array:
        return self.product.times(spins)

    def rows_times(self, spins: jax.Array, first: jax.Array, count: int) -> jax.Array:
        offsets = lax.dynamic_slice_in_dim(self.offsets, first, count + 1)

        def read(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            start, total = carry
            columns = lax.dynamic_slice_in_dim(self.columns, start, self.width)
            weights = lax.dynamic_slice_in_dim(self.weights, start, self.width)
            for i in range(self.width):
                in_row = (offsets[:-1] <= start + i) & (start + i < offsets[1:])
                neighbour = lax.dynamic_slice_in_dim(spins, columns[i], 1)
                total += jnp.where(in_row, weights[i], 0)[:, None] * neighbour
            return start + self.width, total

        zeros = jnp.zeros((count, spins.shape[-1]), spins.dtype)
        return lax.while_loop(lambda carry: carry[0] < offsets[-1], read, (offsets[0], zeros))[1]


def cut_scale(graph: Graph) -> tuple[Scale, bool]:
    """The scale of the weights, and whether they are all one positive number."""
    weights, count = graph.weights, len(graph.weights)
    if not count or (weights[0] > 0 and (weights == weights[0]).all()):
        return Scale(float(weights[0]) if count else 1.0, count, 1.0, count, 0.0), True
    sizes = np.abs(weights, dtype=np.float64)
    # A power of two changes no digit, and keeps float32 far from its limits.
    unit = math.ldexp(0.5, math.frexp(sizes.max())[1])
    terms, total = int(np.count_nonzero(sizes)), float(sizes.sum()) / unit
    return Scale(unit, terms, total / terms if terms else 1.0, total, float(sizes[weights < 0].sum())), False


class _Edges(NamedTuple):
    owners: NDArray
    u: NDArray
    v: NDArray
    weights: NDArray


def _tabulate(
    graphs: Sequence[Graph], scales: Sequence[Scale], gene_size: int, dtype: DTypeLike
) -> tuple[list[NDArray], _Edges]:
    """The tables of a `Cut` with the graphs on the first axis, and the edges between genes."""
    genes, spins = gene_count(graphs[0].n, gene_size), spin_table(gene_size)
    owners = np.repeat(np.arange(len(graphs)), [len(graph.weights) for graph in graphs])
    u, v = np.concatenate([graph.edges for graph in graphs]).T
    units = np.array([scale.unit for scale in scales])
    weights = np.concatenate([graph.weights for graph in graphs]) / units[owners]
    lower, upper = owners * genes + u // gene_size, owners * genes + v // gene_size
    inside = lower == upper
    blocks = np.zeros((len(graphs) * genes, gene_size, gene_size))
    blocks[lower[inside], u[inside] % gene_size, v[inside] % gene_size] = weights[inside]
    pairs = (spins[:, :, None] * spins[:, None, :]).reshape(len(spins), -1)
    inner = np.einsum("kp,zp->kz", blocks.reshape(len(blocks), -1), pairs / -2)
    # C + Σw/2 is half the sum of the magnitudes.
    constant = np.array([scale.ceiling / 2 for scale in scales])
    touching = sum(np.bincount(end, np.abs(weights), len(blocks)) for end in (lower, upper))
    tables = inner.reshape(len(graphs), genes, -1), constant, np.reshape(TIE_MARGIN * touching, (-1, genes))
    between = _Edges(*(column[~inside] for column in (owners, u, v, weights)))
    return [table.astype(dtype) for table in tables], between


def stacked_cuts(
    graphs: Sequence[Graph], scales: Sequence[Scale], gene_size: int, dtype: DTypeLike, unweighted: bool
) -> Cut:
    """Small graphs with equal numbers of genes, on the first axis."""
    (inner, constant, margins), (owners, u, v, weights) = _tabulate(graphs, scales, gene_size, dtype)
    size = inner.shape[1] * gene_size
    matrix = stacked(len(graphs), size, owners, u, v, None if unweighted else weights.astype(dtype))
    return Cut(matrix, inner, constant, margins, gene_size)


def shared_cut(graph: Graph, scale: Scale, gene_size: int, dtype: DTypeLike) -> Cut:
    """One graph for all slots."""
    tables, (_, u, v, weights) = _tabulate([graph], [scale], gene_size, dtype)
    inner, constant, margins = (np.moveaxis(table, 0, -1) for table in tables)
    size = len(inner) * gene_size
    rows = Graph(size, np.stack([u, v], axis=1), weights, range(size)).to_matrix()
    width = int(np.clip(np.diff(rows.indptr[::gene_size]).max(), 1, _WIDEST_READ))
    lists = np.pad(rows.indices, (0, width)).astype(np.int32), np.pad(rows.data, (0, width)).astype(dtype)
    matrix = SharedMatrix(product_matrix(rows, dtype), rows.indptr.astype(np.int32), *lists, width)
    return Cut(matrix, inner, constant, margins, gene_size)
