"""A graph laid out for sweeps over its vertices."""

from typing import NamedTuple

import numpy as np

from uedas_jax.deferred import Array
from uedas_jax.graphs.graph import Graph

_CHUNK = 4
_LEAST_VERTICES = 2**10
_LEAST_CHUNKS = 2**13


class Neighbours(NamedTuple):
    """Each vertex's neighbours in chunks of four, so that a hub pads nothing but its own last chunk.

    The arrays are padded to powers of two, which graphs of about one size share with their compiled code.

    Attributes:
        count: The number of real vertices.
        offsets: Vertex i owns the chunks from offsets[i] up to offsets[i + 1].
        columns, weights: [chunks, 4]. Each vertex's weights are scaled by a power of two of its own.
        constants: [vertices, 6]: half the sum of the weights; σ/2; the vertex's addition to T; its c;
            1/r, where r multiplies its η; and 2r/σ.
    """

    count: Array
    offsets: Array
    columns: Array
    weights: Array
    constants: Array


def neighbours_of(graph: Graph) -> Neighbours:
    """The graph must have neither isolated vertices nor zero weights."""
    n, rows = graph.n, graph.edges.ravel()
    # Sorting each end together with its place is several times faster than a stable argsort.
    order = np.sort(rows.astype(np.int64) << 32 | np.arange(len(rows))) & (2**32 - 1)
    columns, weights = rows[order ^ 1], graph.weights.astype(np.float64)[order >> 1]
    degrees = np.bincount(rows, minlength=n)
    starts = np.cumsum(degrees) - degrees
    magnitudes, exponents = np.frexp(np.add.reduceat(np.abs(weights), starts))
    weights = np.ldexp(weights, np.repeat(-exponents, degrees))
    sums, squares = np.add.reduceat(weights, starts), np.add.reduceat(weights * weights, starts)
    # In a dense graph the mean weight only keeps the sides balanced, and is no part of the field's spread.
    spreads = np.sqrt(squares - np.maximum(sums, 0) ** 2 * (n - 2) / (n - 1) ** 2)
    sizes = np.ldexp(spreads, exponents - exponents.max())
    # Fitted together with the schedule: heavy vertices take longer steps, and so settle first, and few
    # neighbours return a stronger echo.
    heaviness = np.clip(sizes / np.sqrt(np.mean(sizes * sizes)), 1 / 3, 3)
    crowd = np.minimum(magnitudes**2 / squares, 32) / 8
    spreads, pace = spreads * heaviness**0.2, heaviness**0.75 * crowd**0.25
    constants = sums / 2, spreads / 2, 0.07 * np.log(crowd), 0.63 * crowd**-0.33, 1 / pace, 2 * pace / spreads

    ends = np.cumsum(-(-degrees // _CHUNK))
    vertices = max(_LEAST_VERTICES, 1 << (n - 1).bit_length())
    chunks = max(_LEAST_CHUNKS, 1 << int(ends[-1] - 1).bit_length())
    lists = Neighbours(
        np.uint32(n),
        np.zeros(vertices + 1, np.uint32),
        np.zeros((chunks, _CHUNK), np.uint32),
        np.zeros((chunks, _CHUNK), np.float32),
        np.zeros((vertices, len(constants)), np.float32),
    )
    lists.offsets[1 : n + 1], lists.constants[:n] = ends, np.transpose(constants)
    places = np.arange(len(rows)) + np.repeat(_CHUNK * lists.offsets[:n].astype(np.intp) - starts, degrees)
    lists.columns.reshape(-1)[places], lists.weights.reshape(-1)[places] = columns, weights
    return lists
