"""Bringing together the edges that join one pair of vertices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class ParallelEdges(NamedTuple):
    """The distinct pairs u < v of a list of edges, in ascending order. Loops are left out.

    Attributes:
        rows: Positions in the list, with those of each pair together and in their first order.
        firsts: Where each pair starts in `rows`.
    """

    u: NDArray
    v: NDArray
    rows: NDArray
    firsts: NDArray

    @classmethod
    def of(cls, n: int, u: NDArray, v: NDArray) -> "ParallelEdges":
        rows = np.flatnonzero(u != v)
        keys = (np.minimum(u, v).astype(np.int64, copy=False) * n + np.maximum(u, v))[rows]
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        u, v = np.divmod(keys[firsts], n)
        return cls(u, v, rows[order], firsts)

    def sums(self, weights: NDArray) -> NDArray:
        """Each pair's total, given a weight for each edge of the list."""
        return np.add.reduceat(weights[self.rows], self.firsts)
