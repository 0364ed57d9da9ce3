"""Exact shrinking of a graph before it is searched.

If one edge weighs at least as much as all the others at a vertex, some maximum cut satisfies it (cuts it
if it is positive, spares it if not), so the vertex can follow its neighbour. That removes every vertex of
degree 1 or 2, and so solves trees and cycles outright. So is a graph whose edges can all be satisfied at
once, such as a bipartite one, where a search would have to wait for domain walls to meet.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.merging import ParallelEdges

_MIN_SHARE = 0.03  # a pass that would remove fewer of the vertices costs more than it saves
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
        followers, edges = _dominated(n, u, v, np.abs(weights))
        if len(followers) <= _MIN_SHARE * np.count_nonzero(degrees):
            break
        root, flipped = _roots(n, followers, u[edges] + v[edges] - followers, weights[edges] > 0)
        leader, is_opposite = root[leader], is_opposite ^ flipped[leader]
        inverted = flipped[u] ^ flipped[v]
        offset += float(weights[inverted].sum())
        merged = ParallelEdges.of(n, root[u], root[v])
        u, v, weights = merged.u, merged.v, merged.sums(np.where(inverted, -weights, weights))
    if (sides := _satisfying_sides(n, u, v, weights > 0)) is not None:
        nothing = Graph(0, np.zeros((0, 2), np.int32), weights[:0], range(0))
        offset += float(weights[weights > 0].sum())
        return Contraction(nothing, np.zeros_like(leader), is_opposite ^ sides[leader], offset)
    count = int(np.count_nonzero(degrees))
    rank = np.empty(n, np.int32)
    rank[np.argsort(-degrees, kind="stable")] = np.minimum(np.arange(n), count)
    u, v = rank[u], rank[v]
    core = Graph(count, np.stack([np.minimum(u, v), np.maximum(u, v)], axis=1), weights, range(count))
    return Contraction(core, rank[leader], is_opposite, offset)


def _dominated(n: int, u: NDArray, v: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray]:
    """The vertices that have a dominant edge, and that edge of each."""
    totals = np.zeros(n, sizes.dtype)  # bincount would round whole weights beyond 2⁵³
    for ends in (u, v):
        np.add.at(totals, ends, sizes)
    at_u, at_v = (np.flatnonzero(2 * sizes >= totals[ends]) for ends in (u, v))
    vertices, edges = np.concatenate([u[at_u], v[at_v]]), np.concatenate([at_u, at_v])
    # One order among equal edges allows no cycle longer than two; a scrambled one keeps chains short.
    order = np.lexsort((edges.astype(np.uint32) * _SCRAMBLE, -sizes[edges], vertices))
    firsts = order[np.flatnonzero(np.diff(vertices[order], prepend=-1))]
    return vertices[firsts], edges[firsts]


def _satisfying_sides(n: int, u: NDArray, v: NDArray, is_cut: NDArray) -> NDArray | None:
    """The partition that cuts exactly these edges, if there is one. Most graphs fail in the first pass."""
    leader, sides = np.arange(n), np.zeros(n, bool)
    while count := len(u):
        choices = np.full(n, n * count)
        np.minimum.at(choices, np.maximum(u, v), np.minimum(u, v) * count + np.arange(count))
        followers = np.flatnonzero(choices < n * count)
        parents, edges = np.divmod(choices[followers], count)
        root, flipped = _roots(n, followers, parents, is_cut[edges])
        u, v, is_cut = root[u], root[v], is_cut ^ flipped[u] ^ flipped[v]
        if (is_cut & (u == v)).any():
            return None
        leader, sides = root[leader], sides ^ flipped[leader]
        u, v, is_cut = u[u != v], v[u != v], is_cut[u != v]
    return sides


def _roots(n: int, followers: NDArray, parents: NDArray, is_cut: NDArray) -> tuple[NDArray, NDArray]:
    """The end of each vertex's chain of parents, and whether the two lie on opposite sides."""
    root, flipped = np.arange(n), np.zeros(n, bool)
    root[followers], flipped[followers] = parents, is_cut
    heads = followers[(root[parents] == followers) & (followers < parents)]
    root[heads], flipped[heads] = heads, False
    while ((grandparent := root[root]) != root).any():
        root, flipped = grandparent, flipped ^ flipped[root]
    return root, flipped
