"""Max-Cut as a fitness: being quadratic, it needs one matrix product for all slopes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import DTypeLike, NDArray

from uedas_jax.bmdga.alleles import spin_table
from uedas_jax.bmdga.fitness import TIE_MARGIN, Evaluation, Scales, average
from uedas_jax.bmdga.matrices import OwnMatrices, Shape, SharedMatrix, places_of, shared_matrix
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import DenseMatrix, Table
from uedas_jax.xla.loops import UNROLLED, at, fold, in_pairs, kept, larger, mix, sum_rows

_EDGES_AT_ONCE = 2**13  # larger temporaries would take fresh pages from the system each time


class Cut(NamedTuple):
    """The fitness C + cut. Edges inside a gene are tabulated, and the others form the matrix."""

    matrix: OwnMatrices | SharedMatrix
    inner: Table  # [alleles, genes, slots]: −½ Σ w s s over the edges inside each gene
    constant: Table  # [slots]: C + half the total weight
    margins: Table

    @property
    def genes(self) -> int | jax.Array:
        return self.matrix.genes

    @property
    def is_simple(self) -> bool:
        return len(self.inner) <= UNROLLED

    @property
    def is_native(self) -> bool:
        is_dense = isinstance(self.matrix, SharedMatrix) and isinstance(self.matrix.product, DenseMatrix)
        return self.is_simple and not is_dense

    @property
    def scratch(self) -> int:
        assert isinstance(self.matrix, SharedMatrix)
        return self.matrix.product.scratch

    @property
    def _spins(self) -> NDArray:
        return spin_table(len(self.inner).bit_length() - 1)

    def summarise(self, psi: jax.Array) -> jax.Array:
        """Half the mean spin of each vertex."""
        return mix(self._spins.T / 2, psi)

    def evaluate(self, psi: jax.Array) -> Evaluation:
        halves = kept(self.summarise(psi))
        fields = self.matrix.times(halves)
        across = average(halves, fields)
        # A gene of one bit has no edge inside.
        within = kept(average(psi, self.inner)) if len(halves) > 1 else 0

        def slopes(alleles: slice) -> jax.Array:
            outer = mix(-self._spins[alleles], fields)
            return outer + self.inner[alleles] if len(halves) > 1 else outer

        # Were these taken from the array of all slopes, XLA would store it.
        rows = [slopes(slice(z, z + 1))[0] for z in range(len(psi))] if self.is_simple else None
        steepest = in_pairs(larger, rows) if rows else fold(larger, slopes(slice(None)))
        return Evaluation(
            self.constant + sum_rows(within - across), slopes(slice(None)), within - 2 * across, steepest
        )

    def gene_slopes(self, summaries: jax.Array, gene: jax.Array) -> jax.Array:
        return at(self.inner, gene, axis=1) + mix(-self._spins, self.matrix.gene_times(summaries, gene))

    def cropped(self, shape: Shape) -> "Cut":
        """A job's own, with less padding."""
        assert isinstance(self.matrix, OwnMatrices)
        weights = self.matrix.weights[: shape.row_genes, ..., : shape.genes, :]
        inner, margins = self.inner[:, : shape.genes], self.margins[: shape.genes]
        return Cut(self.matrix._replace(weights=weights), inner, self.constant, margins)


def cut_scale(graph: Graph) -> tuple[float, ...]:
    """Its row of `Scales`."""
    sizes = np.abs(graph.weights, dtype=np.float64)
    # A power of two changes no digit, and keeps float32 far from its limits.
    unit = math.ldexp(0.5, math.frexp(sizes.max())[1])
    terms, total = int(np.count_nonzero(sizes)), float(sizes.sum()) / unit
    return unit, terms, total / terms if terms else 1.0, total, float(sizes[graph.weights < 0].sum())


def common_weights(graphs: Sequence[Graph]) -> tuple[NDArray, NDArray]:
    """The weight that all edges of each graph have, or 0 if they differ; and the number of edges."""
    counts, common = _edge_counts(graphs), np.ones(len(graphs))
    for some, starts in _in_parts(counts):
        weights = np.concatenate([graphs[i].weights for i in some.tolist()])
        lowest = np.minimum.reduceat(weights, starts)
        common[some] = np.where(lowest == np.maximum.reduceat(weights, starts), lowest, 0)
    return common, counts


def count_cuts(graphs: Sequence[Graph], sides: NDArray) -> NDArray:
    """The edges that cross one partition of each graph, without the overhead of a call for each."""
    counts, cuts = _edge_counts(graphs), np.zeros(len(graphs), np.int64)
    for some, starts in _in_parts(counts):
        ends = np.concatenate([graphs[i].edges for i in some.tolist()]).T
        offsets = np.repeat(some * sides.shape[1], counts[some])
        cuts[some] = np.add.reduceat(
            sides.take(offsets + ends[0]) ^ sides.take(offsets + ends[1]), starts, dtype=np.int32
        )
    return cuts


def own_cuts(
    graphs: Sequence[Graph], scales: Scales, gene_size: int, used: NDArray, shape: Shape, dtype: DTypeLike
) -> Cut:
    """Small graphs on the first axis, of `used` genes. Matrices without weights travel as int8."""
    rows, genes = shape
    entry = np.int8 if scales.is_unweighted.all() else dtype
    dense = np.zeros((len(graphs), rows, gene_size, gene_size, genes), entry)
    flat, size, places = dense.reshape(-1), gene_size * genes, places_of(gene_size, genes)
    counts = _edge_counts(graphs)
    for some, _ in _in_parts(counts):
        listed = [graphs[i] for i in some.tolist()]
        ends = np.concatenate([graph.edges for graph in listed]).T.astype(np.intp, order="C")
        weights: NDArray | int = 1
        if not scales.is_unweighted[some].all():
            weights = np.concatenate([graph.weights for graph in listed]) / np.repeat(
                scales.unit[some], counts[some]
            )
        firsts = np.repeat(some * dense[0].size, counts[some]) + size * ends
        flat[firsts + places.take(ends[::-1])] = weights
    magnitudes = (dense if scales.is_unweighted.all() else abs(dense)).reshape(len(dense), -1, size)
    touching = np.einsum("cij->cj", magnitudes).reshape(-1, gene_size, genes).sum(axis=1)
    blocks, diagonal = np.zeros((len(graphs), genes, gene_size, gene_size)), np.arange(rows)
    blocks[:, :rows] = dense[:, diagonal, :, :, diagonal].swapaxes(0, 1)
    dense[:, diagonal, :, :, diagonal] = 0
    tables = (table.astype(dtype) for table in _tables(blocks, scales, touching))
    return Cut(OwnMatrices(dense, used.astype(np.int32)), *tables)


def shared_cut(graph: Graph, scale: Scales, gene_size: int, genes: int, dtype: DTypeLike) -> Cut:
    """One graph for all slots. Genes beyond the graph's own must be uniform."""
    weights, (gene, bit) = graph.weights / scale.unit, np.divmod(graph.edges.T, gene_size)
    is_inside = gene[0] == gene[1]
    blocks = np.zeros((1, genes, gene_size, gene_size))
    blocks[0, gene[0, is_inside], *bit[:, is_inside]] = weights[is_inside]
    touching = np.bincount(gene.ravel(), np.tile(abs(weights), 2), genes)[None]
    matrix = shared_matrix(graph.n, gene_size, genes, graph.edges[~is_inside], weights[~is_inside], dtype)
    tables = _tables(blocks, scale, touching)
    return Cut(matrix, *(np.moveaxis(table, 0, -1).astype(dtype) for table in tables))


def _tables(blocks: NDArray, scales: Scales, touching: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Those of a `Cut`, with the graphs first. `blocks` holds the weights inside each gene."""
    spins, (first, second) = spin_table(blocks.shape[-1]), np.triu_indices(blocks.shape[-1], 1)
    inner = np.einsum("ckp,zp->czk", blocks[..., first, second], spins[:, first] * spins[:, second] / -2)
    # C + Σw/2 is half the sum of the magnitudes.
    return inner, scales.ceiling / 2, TIE_MARGIN * touching


def _edge_counts(graphs: Sequence[Graph]) -> NDArray:
    return np.array([len(graph.weights) for graph in graphs], np.int64)


def _in_parts(counts: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Graphs with edges, as many as fit the cache together, and where each one's edges begin."""
    (listed,) = np.nonzero(counts)
    starts = np.cumsum(counts[listed]) - counts[listed]
    _, firsts = np.unique(starts // _EDGES_AT_ONCE, return_index=True)
    for first, end in itertools.pairwise([*firsts, len(listed)]):
        yield listed[first:end], starts[first:end] - starts[first]
