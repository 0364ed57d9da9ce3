"""A graph's weights and the annealer's constants for each vertex, as whole numbers."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.neighbours import NeighbourLists, padded_table

_MIN_VERTICES = 2**10
_MAX_ROUNDING = 0.015  # of σ: how much annealing may blur a field by using the upper halves of the weights


class Vertex(NamedTuple):
    """A row of `Tables.vertices`. Its weights are scaled by a power of two, so that Σ|w| is below 2³¹.

    The annealer counts in units of 2¹⁶ of that, or of 2^`shift` in a wide table.
    """

    first_chunk: jax.Array | NDArray
    end_chunk: jax.Array | NDArray
    half_sum: jax.Array | NDArray  # Σw / 2
    rounded: jax.Array | NDArray  # how many weights were rounded, each by less than 1
    shift: jax.Array | NDArray
    narrow_half_sum: jax.Array | NDArray  # of the weights' upper halves
    echo: jax.Array | NDArray  # c σ/2
    reach: jax.Array | NDArray  # 4 · σ/2r, below 2¹³
    haste: jax.Array | NDArray  # 2¹³ r, where r multiplies the vertex's η
    warmth: jax.Array | NDArray  # 2¹³ r times the vertex's addition to T


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tables:
    n: jax.Array | np.uint32
    vertices: jax.Array | NDArray[np.int32]
    chunks: jax.Array | NDArray[np.int32]  # as from `NeighbourLists.chunked`
    loudness: jax.Array | NDArray[np.int16]  # times 2¹¹
    # Whether annealing adds up whole weights, and not just their upper halves.
    is_wide: bool = field(metadata={"static": True})


def tables_of(graph: Graph) -> Tables:
    """The graph must have neither isolated vertices nor zero weights."""
    n, lists = graph.n, NeighbourLists.of(graph)
    magnitudes, exponents = np.frexp(lists.sums(np.abs(lists.weights)))
    weights = np.ldexp(lists.weights, np.repeat(-exponents, lists.degrees))
    sums, squares = lists.sums(weights), lists.sums(weights * weights)
    # In a dense graph the mean weight only keeps the sides balanced, and is no part of the field's spread.
    spreads = np.sqrt(squares - np.maximum(sums, 0) ** 2 * (n - 2) / (n - 1) ** 2)
    sizes = np.ldexp(spreads, exponents - exponents.max())
    # Fitted together with the schedule: heavy vertices take longer steps, and so settle first, and few
    # neighbours return a stronger echo.
    heaviness = np.clip(sizes / np.sqrt(np.mean(sizes * sizes)), 1 / 3, 3)
    crowd = np.minimum(magnitudes**2 / squares, 32) / 8
    half_spreads, haste = spreads * heaviness**0.2 / 2, heaviness**0.75 * crowd**0.25

    finest = 11 - np.frexp(half_spreads / haste)[1]
    bits = np.minimum(finest, 15)
    is_wide = bool((np.sqrt(lists.degrees / 12) > _MAX_ROUNDING * np.ldexp(spreads, bits)).any())
    weights *= np.repeat(np.ldexp(1.0, bits + 16), lists.degrees)
    whole = weights.astype(np.int32)
    half_spreads = np.ldexp(half_spreads, finest if is_wide else bits)
    firsts, chunks = lists.chunked(whole)
    vertices = padded_table(n, len(Vertex._fields), _MIN_VERTICES)
    vertices[:n].T[:] = Vertex(
        first_chunk=firsts[:-1],
        end_chunk=firsts[1:],
        half_sum=lists.sums(whole) >> 1,
        rounded=lists.sums((whole != weights).astype(np.int32)),
        shift=np.maximum(16 + bits - finest, 0),
        narrow_half_sum=lists.sums(whole >> 16) >> 1,
        echo=0.63 * crowd**-0.33 * half_spreads,
        reach=4 * half_spreads / haste,
        haste=2**13 * haste,
        warmth=2**13 * 0.07 * haste * np.log(crowd),
    )
    return Tables(np.uint32(n), vertices, chunks, (2**11 * _loudness(n)).astype(np.int16), is_wide)


def _loudness(n: int) -> NDArray[np.float64]:
    """What multiplies the noise of runs 0 … 31, and so on in turn. Any few of them span the range.

    No one level suits all graphs. On a small one, quiet runs all follow the same mean field into the same
    optimum, right or wrong, so the range goes up to 8 there, and to 2 from 512 vertices.
    """
    octaves = min(4, max(2, 6.5 - math.log2(n) / 2))
    return 2 ** (octaves * ((0.5 + 0.618 * np.arange(32)) % 1) - 1)
