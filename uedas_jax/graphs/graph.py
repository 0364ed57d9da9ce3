"""An undirected, weighted graph."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, is_number
from uedas_jax.graphs.listing import Listing, check_size, index_labels, note

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from scipy import sparse

_PARTITIONS_AT_ONCE, _EDGES_AT_ONCE = 64, 2048


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Make one with `read_graph`, `random_graphs` or a `from_…` method, which check their input.

    Attributes:
        n: The number of vertices.
        edges: int32[E, 2], numbered from 0 with u < v, each pair once.
        weights: [E], int64 if all are whole and their sums fit, else float64.
        labels: The user's name for each vertex.
    """

    n: int
    edges: NDArray
    weights: NDArray
    labels: Sequence[Hashable]

    def __post_init__(self) -> None:
        self.edges.flags.writeable = self.weights.flags.writeable = False

    def __repr__(self) -> str:
        return f"Graph({self.n} vertices, {len(self.edges)} edges, total weight {self.total_weight})"

    @property
    def total_weight(self) -> int | float:
        return self.weights.sum().item()

    def cut(self, sides: ArrayLike) -> NDArray:
        """The weight of the edges that cross each partition: [..., n] zeros and ones give [...]."""
        sides = np.asarray(sides)
        if sides.shape[-1:] != (self.n,) or (sides.dtype != bool and ((sides != 0) & (sides != 1)).any()):
            raise InputError(f"sides must hold a 0 or a 1 for each of the {self.n} vertices")
        rows = sides.reshape(math.prod(sides.shape[:-1]), self.n)
        cuts = np.zeros(len(rows), self.weights.dtype)
        for first in range(0, len(rows), _PARTITIONS_AT_ONCE):
            cuts[first : first + _PARTITIONS_AT_ONCE] = self._cuts(rows[first : first + _PARTITIONS_AT_ONCE])
        return cuts.reshape(sides.shape[:-1])[()]

    def _cuts(self, rows: NDArray) -> NDArray:
        # NumPy would add up a lone column in another order, and so round it differently.
        columns = np.ascontiguousarray((rows if len(rows) > 1 else rows[[0, 0]]).T, bool)
        cuts = np.zeros(columns.shape[1], self.weights.dtype)
        for first in range(0, len(self.edges), _EDGES_AT_ONCE):
            block = slice(first, first + _EDGES_AT_ONCE)
            (u, v), weights = self.edges[block].T, self.weights[block]
            if weights.dtype.kind == "i" and np.abs(weights).sum() < 2**24:
                weights = weights.astype(np.float32)  # exact, and several times faster
            crossing = columns.take(u, axis=0) ^ columns.take(v, axis=0)
            sums = np.einsum("e,ek->k", weights, crossing.view(np.uint8).astype(weights.dtype))
            cuts += sums.astype(cuts.dtype)
        return cuts[: len(rows)]

    def to_matrix(self) -> "sparse.csr_array":
        """The symmetric weight matrix, as a scipy CSR array."""
        from scipy import sparse

        u, v = self.edges.T
        entries = np.tile(self.weights, 2), (np.concatenate([v, u]), np.concatenate([u, v]))
        return sparse.csr_array(entries, shape=(self.n, self.n))

    @classmethod
    def from_listing(cls, listing: Listing, sum_duplicates: bool = False) -> "Graph":
        """The simple graph that a raw list of pairs means."""
        return cls(len(listing.labels), *listing.simplified(sum_duplicates), listing.labels)

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[Any]],
        weights: ArrayLike | None = None,
        *,
        n: int | None = None,
        sum_duplicates: bool = False,
    ) -> "Graph":
        """The graph with these (u, v) or (u, v, weight) rows, or a dict {(u, v): weight}.

        Weights default to 1. With `n`, the vertices are 0 … n − 1. Without it they are the labels that
        occur: whole numbers in ascending order, anything else in order of appearance.
        """
        if isinstance(edges, dict) and weights is None:  # a networkx edge view is a Mapping too
            weights = np.fromiter(edges.values(), object)
        try:
            rows = np.asarray(edges) if hasattr(edges, "__array__") else np.array(_as_tuples(edges), object)
        except (TypeError, ValueError):
            rows = np.zeros(1)
        rows = rows if rows.size else np.zeros((0, 2), np.int64)
        if rows.ndim != 2 or rows.shape[1] not in (2, 3 if weights is None else 2):
            raise InputError("edges must be (u, v) rows, or (u, v, weight) rows without a separate weights")
        if rows.shape[1] == 3:
            weights = rows[:, 2]
        pairs, labels = index_labels(rows[:, :2])
        if n is not None:
            vertices = range(check_size(n))
            for label in labels:
                if not isinstance(label, int) or label not in vertices:
                    raise InputError(f"with n={n} a vertex is a number from 0 to {n - 1}, not {label!r}")
            pairs, labels = np.asarray(labels, np.int64)[pairs], vertices
        return cls.from_listing(Listing(pairs, weights, labels), sum_duplicates)

    @classmethod
    def from_networkx(
        cls, graph: "nx.Graph", weight: str | None = "weight", *, sum_duplicates: bool = False
    ) -> "Graph":
        """The vertices of a networkx graph, in its order. An edge without the attribute weighs 1."""
        import networkx as nx

        if not isinstance(graph, nx.Graph):
            raise InputError(f"expected a networkx graph, not {type(graph).__name__}")
        position = {label: i for i, label in enumerate(graph)}
        pairs = np.array([(position[u], position[v]) for u, v in graph.edges()], np.int64).reshape(-1, 2)
        attributes = [own for *_, own in graph.edges(data=True)]
        weights = np.fromiter((own.get(weight, 1) for own in attributes), object)
        if weight is not None and (lacking := sum(weight not in own for own in attributes)):
            if lacking < len(attributes):
                note(f"{lacking:,} of {len(attributes):,} edges lack the attribute {weight!r}, and weigh 1")
            elif weight != "weight":
                raise InputError(f"no edge has the attribute {weight!r}; for weights of 1, pass weight=None")
            elif unused := [name for own in attributes for name in own if is_number(own[name])]:
                note(f"every edge weighs 1; to say so, pass weight=None, or else weight={unused[0]!r}")
        return cls.from_listing(Listing(pairs, weights, tuple(position)), sum_duplicates)

    @classmethod
    def from_matrix(
        cls, matrix: "ArrayLike | sparse.sparray | pd.DataFrame", *, sum_duplicates: bool = False
    ) -> "Graph":
        """The graph of a symmetric matrix, dense or scipy sparse; or, when summing, of W + Wᵀ.

        A pandas frame names the vertices by its index.
        """
        listing = Listing.of_matrix(matrix)
        if hasattr(matrix, "columns"):
            names = cast("pd.DataFrame", matrix).index.tolist()
            # Read from a file, the column names are text even where the index holds numbers.
            if list(map(str, names)) != list(map(str, matrix.columns)) or len(set(names)) < len(names):
                raise InputError(
                    "a frame's index and columns must name each vertex once, in the same order; "
                    "to ignore the names, pass frame.to_numpy()"
                )
            listing = replace(listing, labels=tuple(names))
        return cls.from_listing(listing, sum_duplicates)


def _as_tuples(edges: Iterable[Sequence[Any]]) -> list[NDArray]:
    # A label may itself be a tuple, which NumPy would otherwise unpack.
    return [np.fromiter(row, object) for row in edges]
