"""The weight of a cut, as a fitness function."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from uedas_jax.checks import InputError, plain, real_number, whole_number
from uedas_jax.deferred import Array, jnp
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.io import options as reading
from uedas_jax.numerics.bits import Layout, Sizes, with_rows
from uedas_jax.options import Option
from uedas_jax.problems.base import MAX_BITS, KnownOptimum, Problem
from uedas_jax.problems.scoring import Data, Samples, Scorer, carry, set_frozen
from uedas_jax.problems.weights import IntegerWeights

MAX_EDGES = 2**24


@dataclass(frozen=True)
class _CutScorer(Scorer):
    """The sizes of the weights, summed over positive edges that are cut and negative ones that are not."""

    n: int
    edges: int
    digit_bits: int
    observed_bits: int
    size_names = ("n", "edges")
    fits_any_layout = True

    def __post_init__(self) -> None:
        set_frozen(self, scratch_bytes=self.n + 2 * self.edges)

    def widened_data(self, data: Data, capacity: Sizes) -> Data:
        """With more weightless loops."""
        tables = {name: with_rows(data[name], capacity["edges"]) for name in ("is_negative", "weights")}
        return data | tables | {"ends": with_rows(data["ends"].T, capacity["edges"]).T}

    def score(self, samples: Samples) -> Array:
        return samples.layout.map_whole(functools.partial(self._score_whole, samples.data), samples.words)

    def _score_whole(self, data: Data, layout: Layout, words: Array) -> Array:
        sides = layout.unpack(words)
        tails, heads = (sides.at[:, ends].get(mode="promise_in_bounds") for ends in data["ends"])
        counted = layout.keep(tails ^ heads != data["is_negative"])
        sums = [layout.over_groups("add", jnp.where(counted, digit, 0)) for digit in data["weights"]]
        return carry(jnp.stack(sums, axis=-2), self.digit_bits)


class MaxCut(Problem):
    """The total weight of the edges whose ends differ. Real weights are rounded as `Linear`'s are.

    Args:
        optimum: The best cut, or any target. Without it, success is unknown.
    """

    name = "maxcut"

    def __init__(self, graph: Graph, optimum: float | None = None) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"MaxCut needs a Graph, such as read_graph gives, not a {type(graph).__name__}")
        self.graph = graph
        self.n = whole_number("the number of vertices", graph.n, 1, MAX_BITS)
        whole_number("the number of edges", len(graph.edges), 0, MAX_EDGES)
        if optimum is not None:
            real_number("optimum", optimum)
        self.optimum = plain(optimum)
        # A weightless loop keeps the arrays from being empty.
        ends = graph.edges.T if len(graph.edges) else np.zeros((2, 1), np.int32)
        weights = self._weights = IntegerWeights.of(graph.weights.tolist() or [0])
        self.unit, self.offset, self.rounding = weights.unit, weights.negative_total, weights.rounding
        self.exceeds_64_bits = weights.exceeds_64_bits
        self.scorer = _CutScorer(self.n, ends.shape[1], weights.digit_bits, weights.digit_bits)
        self.data = {
            "ends": np.ascontiguousarray(ends),
            "is_negative": (weights.signs < 0).astype(np.uint8)[:, None],
            "weights": weights.digits()[..., None],
        }
        if optimum is not None:
            self.data["optimum"] = weights.digits([self._lowest_optimal_score()])

    @classmethod
    def from_options(
        cls,
        graph: Annotated[str, Option("A graph file.", "text")],
        optimum: KnownOptimum = None,
        format: Annotated[str | None, reading.FORMAT] = None,
        ends: Annotated[str | None, reading.ENDS] = None,
        weight: Annotated[str | None, reading.WEIGHT] = None,
        header: Annotated[bool | None, reading.HEADER] = None,
        encoding: Annotated[str | None, reading.ENCODING] = None,
        sum_duplicates: Annotated[bool, reading.SUM_DUPLICATES] = False,
    ) -> "MaxCut":
        from uedas_jax.graphs.io.reading import read_graph

        read = read_graph(
            graph,
            format,
            ends=ends,
            weight=weight,
            header=header,
            encoding=encoding,
            sum_duplicates=sum_duplicates,
        )
        return cls(read, optimum)

    def __repr__(self) -> str:
        return f"MaxCut({self.graph!r}, optimum={self.optimum})"

    def _lowest_optimal_score(self) -> int:
        # A cut computed from the weights as given differs from ours by their rounding and its own.
        given = self.graph.weights
        slack = 0.0
        if given.dtype.kind == "f":
            rounded = np.array(self._weights.multiples, float) * float(self.unit)
            slack = abs(rounded - given).sum() + 1e-13 * abs(given).sum()
        score = math.ceil((Fraction(str(self.optimum)) - Fraction(slack)) / self.unit) - self.offset
        if score > self._weights.total:
            raise InputError(f"optimum {self.optimum} exceeds the sum of the graph's positive weights")
        return max(score, 0)
