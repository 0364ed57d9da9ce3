"""BinVal with its weights in a fresh random order in each iteration."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import GROUP, Layout
from uedas_jax.numerics.fixed_point import high_product
from uedas_jax.numerics.sampling import RandomStream, Use, without_padding
from uedas_jax.problems.base import UpToN
from uedas_jax.problems.linear import count_ones
from uedas_jax.problems.scoring import Samples, at_least, set_frozen

_MAX_RANKED = 16  # the work grows with the cube of the samples


@dataclass(frozen=True)
class DynamicBinVal(UpToN):
    """Σ 2^π(i) x[i], with a fresh uniform permutation π in each iteration. It is exact for every n.

    So of two samples the fitter has the 1 at a uniformly chosen locus among those where they differ. An
    individual has no lasting fitness, so results and `evaluate` give its number of ones.
    """

    name = "dynamicbinval"
    is_dynamic = True
    fits_any_layout = False
    digit_bits = GROUP
    least_padded_samples = _MAX_RANKED + 1

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, observed_bits=GROUP)

    def score(self, samples: Samples) -> jax.Array:
        """In as many digits as the algorithm sees, so that noise is on one scale with them."""
        ones = samples.layout.spread(count_ones(samples).astype(np.int32))
        return (ones >> jnp.minimum(GROUP * samples.layout.group_index(), 31)).astype(np.uint8)

    def to_fitness(self, scores: NDArray) -> NDArray:
        return scores.astype(np.int64)

    def observe(self, samples: Samples) -> jax.Array:
        layout, stream = samples.layout, samples.stream
        assert stream is not None
        order = jnp.pad(_permutation(stream), ((0, -self.n % GROUP), (0, 0))).reshape(
            layout.groups, GROUP, -1
        )
        words = jnp.uint8(0)
        for k in range(GROUP):
            held = jnp.take_along_axis(samples.words, order[None, :, k] >> 3, 1, mode="promise_in_bounds")
            words |= (held >> (order[:, k] & GROUP - 1).astype(np.uint8) & 1) << k
        return layout.keep(without_padding(layout, words))

    def first_wins(self, samples: Samples) -> jax.Array:
        ranked = self.ranked(samples)
        return at_least(ranked[0::2], ranked[1::2])

    def ranked(self, samples: Samples) -> jax.Array:
        """Few samples are put in order by the heaviest loci that tell them apart, without the others."""
        layout, stream, words = samples.layout, samples.stream, samples.words
        assert stream is not None
        if len(words) > _MAX_RANKED:
            return samples.observed
        if len(words) == 2:
            behind, differing = _count(layout, words[1] & ~words[0]), _count(layout, words[1] ^ words[0])
            wins = layout.keep(_below(stream, 0, differing) >= behind)
            return jnp.stack([wins, ~wins | (differing == 0)])[:, None].astype(np.int8)

        def split(turn: jax.Array, ranks: jax.Array) -> jax.Array:
            differences = jnp.where(layout.spread(ranks[:, None] == ranks), words[:, None] ^ words, 0)
            telling = layout.over_samples("any", layout.keep(layout.over_samples("any", differences)))
            locus = _any_locus(stream, turn, layout.keep(telling))
            has_one = layout.over_groups("any", words & _before(layout, locus + 1) & ~_before(layout, locus))
            return 2 * ranks + (has_one != 0)

        ranks = lax.fori_loop(
            np.int32(0), np.int32(len(words) - 1), split, jnp.zeros_like(words[:, 0], np.int32)
        )
        return ranks[:, None]


def _count(layout: Layout, words: jax.Array) -> jax.Array:
    return layout.over_groups("add", layout.count_ones(words).astype(layout.integer_type(layout.n)))


def _below(stream: RandomStream, turn: jax.Array | int, count: jax.Array) -> jax.Array:
    """Per run, a uniform number below `count`."""
    return high_product(stream.per_run(Use.FITNESS, turn)[0], count.astype(np.uint32)).astype(count.dtype)


def _before(layout: Layout, locus: jax.Array) -> jax.Array:
    """The words that have ones below each run's `locus`."""
    kind = layout.integer_type(2 * layout.groups)
    group, part = layout.keep(((locus >> 3).astype(kind), ((1 << (locus & GROUP - 1)) - 1).astype(np.uint8)))
    index = layout.group_index().astype(kind)
    return jnp.where(index < group, np.uint8(255), jnp.where(index == group, part, 0))


def _any_locus(stream: RandomStream, turn: jax.Array, words: jax.Array) -> jax.Array:
    """Per run, a uniformly chosen one of the loci that are set, by bisection."""
    layout, bits = stream.layout, (stream.layout.n - 1).bit_length()
    passed = layout.keep(_below(stream, turn, _count(layout, words)))

    def try_bit(step: jax.Array, locus: jax.Array) -> jax.Array:
        trial = locus | 1 << bits - 1 - step
        return jnp.where(_count(layout, words & _before(layout, trial)) <= passed, trial, locus)

    return lax.fori_loop(np.int32(0), np.int32(bits), try_bit, jnp.zeros_like(passed, np.int32))


def _permutation(stream: RandomStream) -> jax.Array:
    """int32[n, slots]: the loci in the order of random keys, by a bitonic network, which vectorises."""
    layout, n = stream.layout, stream.layout.n
    bits, locus = (n - 1).bit_length(), layout.sample_index(n)
    high, low, *_ = stream.per_run(Use.FITNESS, locus)
    own_bits = jnp.asarray(32 - lax.clz(jnp.int32(layout.length - 1)), np.uint32)
    keys = high, low << own_bits | locus.astype(np.uint32)
    if layout.sizes:  # loci beyond the length come last
        keys = jax.tree.map(lambda key: jnp.where(locus < layout.length, key, ~np.uint32(0)), keys)
    masks = [mask for k in range(bits) for mask in ((2 << k) - 1, *(1 << j for j in reversed(range(k))))]

    def exchange(
        keys: tuple[jax.Array, jax.Array], mask: jax.Array
    ) -> tuple[tuple[jax.Array, jax.Array], None]:
        partner = jnp.where(locus ^ mask < n, locus ^ mask, locus)
        (high, low), others = keys, [key.at[partner[:, 0]].get(mode="promise_in_bounds") for key in keys]
        stays = ((high < others[0]) | (high == others[0]) & (low < others[1])) == (locus < partner)
        return (jnp.where(stays, high, others[0]), jnp.where(stays, low, others[1])), None

    (_, low), _ = lax.scan(exchange, keys, jnp.array(masks, np.int32))
    return layout.keep(jnp.minimum(low & (1 << own_bits) - 1, n - 1).astype(np.int32))
