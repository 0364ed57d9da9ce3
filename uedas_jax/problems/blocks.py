"""Functions in which the positions of the ones matter. Their scores lie in 0 … n."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uedas_jax.checks import InputError, whole_number
from uedas_jax.deferred import Array, jnp, lax
from uedas_jax.numerics.bits import GROUP, Layout, Sizes
from uedas_jax.options import Option
from uedas_jax.problems.base import UpToN
from uedas_jax.problems.scoring import Samples, Scorer, one_digit, set_frozen
from uedas_jax.problems.values import LeadingTopValues, WithValues


def _first_break(samples: Samples, breaks: Array, bonus: Array | int = 0) -> Array:
    """The first locus that is set in the words `breaks`, plus its group's `bonus`, or else n."""
    layout = samples.layout
    kind = layout.integer_type(layout.n + 2 * GROUP)
    within = (layout.count_ones(~breaks & breaks - 1) + bonus).astype(kind)
    first = jnp.minimum(GROUP * layout.group_index(), layout.n)  # groups of padding might overflow
    locus = jnp.where(breaks == 0, layout.n, first.astype(kind) + within)
    return one_digit(jnp.minimum(layout.over_groups("min", locus), jnp.asarray(layout.length, kind)))


@dataclass(frozen=True, repr=False)
class LeadingOnes(WithValues, UpToN):
    """The number of ones before the first zero, or of leading variables at their highest value."""

    name = "leadingones"
    value_scorer = LeadingTopValues

    def score(self, samples: Samples) -> Array:
        return _first_break(samples, ~samples.words)


@dataclass(frozen=True)
class DeceptiveLeadingBlocks(UpToN):
    """With b leading pairs `11`: n at the optimum, 2b + 1 if the next pair is `00`, and 2b otherwise."""

    name = "deceptiveleadingblocks"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n % 2:
            raise InputError(f"DeceptiveLeadingBlocks needs an even n, not {self.n}")

    def score(self, samples: Samples) -> Array:
        words = samples.words
        unsolved = ~(words & words >> 1) & 0x55
        is_deceived = (words | words >> 1) & unsolved & -unsolved == 0
        return _first_break(samples, *samples.layout.keep((unsolved, is_deceived.astype(np.uint8))))


@dataclass(frozen=True)
class Trap(UpToN):
    """The sum over blocks of k bits with u ones: k if u = k, and k − 1 − u otherwise."""

    name = "trap"
    size_names = ("n", "k")
    k: Annotated[int, Option("Length of Trap's blocks.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, k=whole_number("k", self.k, 1, self.n), scratch_bytes=2 * self.n)
        if self.n % self.k:
            raise InputError(f"Trap needs an n that is a multiple of k, not n = {self.n} and k = {self.k}")

    def widened(self, capacity: Sizes) -> Scorer:
        return Trap(capacity["n"], 1)

    def score(self, samples: Samples) -> Array:
        layout = samples.layout
        return one_digit(layout.map_whole(_in_turn if layout.sizes else self._at_once, samples.words))

    def _at_once(self, layout: Layout, words: Array) -> Array:
        bits = layout.unpack(words).astype(layout.integer_type(self.k))
        ones = layout.over_groups("add", bits.reshape(len(bits), -1, self.k, bits.shape[-1]))
        return layout.over_groups("add", _worth(ones, self.k).astype(layout.integer_type(self.n)))


def _worth(ones: Array, k: Array | int) -> Array:
    return jnp.where(ones == k, k, k - 1 - ones)


def _in_turn(layout: Layout, words: Array) -> Array:
    """Trap's score for a traced k, which cannot shape an array."""
    kind = layout.integer_type(layout.n)
    k = layout.sizes["k"].astype(kind)
    is_end = layout.keep(((layout.locus_index() + 1) % layout.sizes["k"] == 0) & layout.is_real())

    def read_group(group: Array, sums: Array) -> Array:
        word, ends = (lax.dynamic_index_in_dim(each, group, 1, False) for each in (words, is_end))
        ones, total = sums
        for place in range(GROUP):
            ones += (word >> place & 1).astype(kind)
            ones, total = jnp.where(ends[place], 0, ones), total + jnp.where(ends[place], _worth(ones, k), 0)
        return jnp.stack([ones, total])

    start = jnp.zeros((2, len(words), words.shape[-1]), kind)
    return lax.fori_loop(np.int32(0), (layout.length + GROUP - 1) // GROUP, read_group, start)[1]
