"""Drawing individuals from frequencies, one random word for two loci of two samples.

A locus with frequency p reads one uniform number u for a pair of samples. They differ if u < 2p(1 − p), and
a further random bit then says which has the one. Otherwise both have a one if u < p + p(1 − p).

Of a word w, two loci take the lowest two bits for that choice. The first reads its u from the other 30, and
the second from those of w × LATTICE. These points form a lattice that fills the unit square almost perfectly
evenly. The errors of the words only add up; docs/random-numbers.md bounds them.
"""

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.deferred import Array, jax, jnp
from uedas_jax.numerics import fixed_point, streams
from uedas_jax.numerics.bits import GROUP, Layout

MAX_SAMPLES = 2**20  # in one iteration
MAX_BITS_AN_ITERATION = 2**30
LATTICE = np.uint32(0x278E7A6B)  # over 2³⁰, its continued fraction has no term above 2

_U = np.uint32
_MAX_HOISTED = 2**10  # samples


class Use(enum.IntEnum):
    """The separate streams of one iteration."""

    SAMPLES = 0
    FLIPS = 1
    GAUSSIAN = 2
    RULE = 3
    FITNESS = 4


@dataclass(frozen=True)
class RandomStream:
    """The random numbers of one iteration.

    Philox's key is the use, and its counter holds a position, the run's key and the iteration. That way its
    key schedule is constant, and three of its products are the same for many positions.
    """

    layout: Layout
    key: tuple[Array, Array]  # uint32 per run
    iteration: tuple[Array, Array]  # its low and high digit, int32 per run
    drawn: Any = None  # the rule's `draws`, if they have been made ahead

    def per_run(self, use: Use, index: Array | int = 0) -> tuple[Array, ...]:
        """Four uint32 words for each run, apart from those that any group gets."""
        return streams.philox((_U(use), _U(1)), (jnp.asarray(index).astype(_U), *self._identity))

    def positions(self, count: int) -> Array:
        """uint32[count, groups, 1]: a number for each group of each of `count` individuals."""
        layout = self.layout
        groups = (layout.length + GROUP - 1) // GROUP if count > 1 else 0
        return (layout.spread(layout.sample_index(count)) * groups + layout.group_index()).astype(_U)

    def per_group(self, use: Use, positions: Array) -> tuple[Array, ...]:
        """Four uint32 words for each of these `positions` and each run."""

        def multiply(words: Array, factor: np.uint32) -> tuple[Array, Array]:
            product = streams.wide_product(words, factor)
            return self.layout.keep(product) if words.ndim == 1 else product

        return streams.philox((_U(use), _U(0)), (positions, *self._identity), multiply=multiply)

    @property
    def _identity(self) -> tuple[Array, Array, Array]:
        clock, epoch = (digit.astype(_U) for digit in self.iteration)
        return self.key[0] + epoch, clock, self.key[1]

    def rounding(self) -> tuple[Array, Array]:
        """A uint32 word for each run, and 30 bits for each locus that are uniform whatever that word is.

        Those of any two loci are independent in their top 13 bits, so loci do not round alike.
        """
        start, stride = (self.layout.keep(word) for word in self.per_run(Use.SAMPLES)[:2])
        return stride, (start + self.layout.locus_index().astype(_U) * stride >> 2).astype(np.int32)


class Thresholds(NamedTuple):
    """A frequency p and its p(1 − p), in fixed point."""

    frequency: Array | None  # without it, loci on which a pair agrees are left 0
    variance: Array

    @classmethod
    def of(cls, frequency: Array) -> "Thresholds":
        return cls(frequency, fixed_point.variance(frequency))


def draw_group(words: Sequence[Array], thresholds: Sequence[Thresholds], count: int = 2) -> Array:
    """One or two samples of eight loci, in the lowest bytes of a uint32, from four random words."""
    differ = either = first_has_it = jnp.uint32(0)
    for k, (frequency, variance) in enumerate(thresholds):
        word, bit = words[k // 2] * LATTICE if k % 2 else words[k // 2], _U(1 << k)
        uniform = (word >> 2).astype(np.int32)
        if frequency is None:
            differ |= jnp.where((word >> 3).astype(np.int32) < variance, bit, _U(0))
            continue
        if count > 1:
            uniform -= variance
            differ |= jnp.where(uniform < variance, bit, _U(0))
        either |= jnp.where(uniform < frequency, bit, _U(0))
    for i, word in enumerate(words):
        first_has_it ^= word << 2 * i
    first = differ & first_has_it | either & ~differ
    return first | (first ^ differ) << GROUP


def draw_samples(
    stream: RandomStream, use: Use, count: int, thresholds: Callable[..., Thresholds], *inputs: Array
) -> Array:
    """The words of `count` samples, from the elementwise `thresholds(*inputs)`, padded with 0."""
    layout = stream.layout
    if count > 2:
        stored = layout.keep(thresholds(*inputs))
        thresholds, inputs = Thresholds, tuple(jax.tree.leaves(stored))

    def draw(
        positions: tuple[Array, ...],
        real: Array,
        key: tuple[Array, Array],
        iteration: tuple[Array, Array],
        *inputs: Array,
    ) -> Array:
        words = RandomStream(layout, key, iteration).per_group(use, functools.reduce(jnp.add, positions))
        loci = ([values[k] if values.ndim == 3 else values for values in inputs] for k in range(GROUP))
        return draw_group(words, [thresholds(*locus) for locus in loci], count) & real

    real = layout.keep(without_padding(layout, jnp.uint32(0xFF)) * 0x101)
    positions = [stream.positions(-(-count // 2))]
    if count > _MAX_HOISTED:
        # Two summands, and this zero, keep XLA from storing a table that would not fit the cache.
        positions = [positions[0][:, :1] + (stream.iteration[0].astype(_U) >> 31), positions[0][:1]]
    return layout.from_pairs(draw, (tuple(positions), real, stream.key, stream.iteration, *inputs), count)


def without_padding(layout: Layout, words: Array) -> Array:
    """`words` with zeros beyond locus n."""
    real = jnp.clip(layout.length - GROUP * layout.group_index(), 0, GROUP)
    return words & ((1 << real) - 1).astype(words.dtype)
