"""Exact shrinking of a graph before it is searched.

If one edge weighs at least as much as all the others at a vertex, some maximum cut satisfies it (cuts it
if it is positive, spares it if not), so the vertex can follow its neighbour. That removes every vertex of
degree 1 or 2, and so solves trees and cycles outright.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph

_LEAST_SHARE = 0.03  # a pass that would remove fewer of the vertices costs more than it saves
_SCRAMBLE = np.uint32(0x9E3779B1)


class Contraction(NamedTuple):
    """A cut of the core, plus `offset`, is a cut of the whole graph; local optima stay local optima."""

    core: Graph  # no zero weights and no isolated vertices, in order of falling degree
    leader: NDArray  # for each vertex, the core's vertex that it follows, or core.n if it stays on side 0
    is_opposite: NDArray
    offset: float

    def expand(self, sides: NDArray) -> NDArray:
        """bool[k, n] from the core's bool[k, core.n]."""
        columns = np.concatenate([sides.T, np.zeros((1, len(sides)), bool)])
        return (columns.take(self.leader, axis=0) ^ self.is_opposite[:, None]).T


def contract(graph: Graph) -> Contraction:
    n, (u, v), weights = graph.n, graph.edges.T.astype(np.intp, order="C"), graph.weights
    leader, is_opposite, offset = np.arange(n), np.zeros(n, bool), 0.0
    while True:
        if not weights.all():
            u, v, weights = u[weights != 0], v[weights != 0], weights[weights != 0]
        degrees = np.bincount(u, minlength=n) + np.bincount(v, minlength=n)
        followers, edges = _dominated(n, u, v, np.abs(weights, dtype=np.float64))
        if len(followers) <= _LEAST_SHARE * np.count_nonzero(degrees):
            break
        root, flipped = _roots(n, followers, u[edges] + v[edges] - followers, weights[edges] > 0)
        leader, is_opposite = root[leader], is_opposite ^ flipped[leader]
        inverted = flipped[u] ^ flipped[v]
        offset += float(weights[inverted].sum())
        u, v, weights = _merged(n, root[u], root[v], np.where(inverted, -weights, weights))
    count = int(np.count_nonzero(degrees))
    rank = np.empty(n, np.int32)
    rank[np.argsort(-degrees, kind="stable")] = np.minimum(np.arange(n), count)
    u, v = rank[u], rank[v]
    core = Graph(count, np.stack([np.minimum(u, v), np.maximum(u, v)], axis=1), weights, range(count))
    return Contraction(core, rank[leader], is_opposite, offset)


def _dominated(n: int, u: NDArray, v: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The vertices that have a dominant edge, and that edge of each."""
    halves = (np.bincount(u, sizes, n) + np.bincount(v, sizes, n)) / 2
    at_u, at_v = np.flatnonzero(sizes >= halves[u]), np.flatnonzero(sizes >= halves[v])
    vertices, edges = np.concatenate([u[at_u], v[at_v]]), np.concatenate([at_u, at_v])
    # One order among equal edges allows no cycle longer than two; a scrambled one keeps chains short.
    order = np.lexsort((edges.astype(np.uint32) * _SCRAMBLE, -sizes[edges], vertices))
    firsts = order[np.flatnonzero(np.diff(vertices[order], prepend=-1))]
    return vertices[firsts], edges[firsts]


def _roots(n: int, followers: NDArray, parents: NDArray, is_cut: NDArray) -> tuple[NDArray, NDArray]:
    """The end of each vertex's chain of parents, and whether the two lie on opposite sides."""
    root, flipped = np.arange(n), np.zeros(n, bool)
    root[followers], flipped[followers] = parents, is_cut
    heads = followers[(root[parents] == followers) & (followers < parents)]
    root[heads], flipped[heads] = heads, False
    while ((grandparent := root[root]) != root).any():
        root, flipped = grandparent, flipped ^ flipped[root]
    return root, flipped


def _merged(n: int, u: NDArray, v: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Without loops, and with parallel edges added up."""
    kept = np.flatnonzero(u != v)
    keys = (np.minimum(u, v) * n + np.maximum(u, v))[kept]
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return *np.divmod(keys[order[firsts]], n), np.add.reduceat(weights[kept[order]], firsts)
