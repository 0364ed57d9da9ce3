"""Selection schemes. Each turns an iteration's samples into the words of those that it selects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from uedas_jax.checks import InputError, whole_number
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import Layout, Sizes
from uedas_jax.numerics.sampling import MAX_SAMPLES
from uedas_jax.problems.scoring import FEW_DIGITS, Samples, beats

# Up to here, comparing every two samples beats searching for the cut-off.
_MAX_COMPARED = 64


@dataclass(frozen=True)
class Tournament:
    """The winners of `count` independent pairs, the paper's λ. The first of a pair wins a tie."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "count", whole_number("the number of tournaments", self.count, 1, MAX_SAMPLES // 2)
        )

    @property
    def samples(self) -> int:
        return 2 * self.count

    @property
    def selected(self) -> int:
        return self.count

    @property
    def sizes(self) -> Sizes:
        return {"samples": self.samples, "selected": self.count}

    def widened(self, capacity: Sizes) -> Tournament:
        return Tournament(capacity.get("samples", self.samples) // 2)

    def select(self, samples: Samples) -> jax.Array:
        layout, winners = samples.layout, winners_and_losers(samples)[0]
        is_held = layout.is_held("selected", self.count)
        return winners if isinstance(is_held, bool) else jnp.where(layout.spread(is_held), winners, 0)


def winners_and_losers(samples: Samples) -> tuple[jax.Array, jax.Array]:
    first, second = samples.words[0::2], samples.words[1::2]
    first_wins = samples.layout.spread(samples.layout.keep(samples.scorer.first_wins(samples)))
    return jnp.where(first_wins, first, second), jnp.where(first_wins, second, first)


@dataclass(frozen=True)
class Truncation:
    """The `best` fittest `of` the samples. The earlier sample wins a tie."""

    best: int
    of: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "best", whole_number("best", self.best))
        object.__setattr__(self, "of", whole_number("of", self.of, 1, MAX_SAMPLES))
        if self.best > self.of:
            raise InputError(
                f"cannot select the best {self.best} of {self.of} samples; best must not exceed of"
            )

    @property
    def samples(self) -> int:
        return self.of

    @property
    def selected(self) -> int:
        return self.best

    @property
    def sizes(self) -> Sizes:
        """A lone sample is drawn otherwise than the first of a pair."""
        return {"samples": self.of, "selected": self.best} if self.of > 1 else {}

    def widened(self, capacity: Sizes) -> Truncation:
        return Truncation(capacity["samples"], capacity["samples"]) if "samples" in capacity else self

    def select(self, samples: Samples) -> jax.Array:
        """The words of all samples, with zeros for those that are not selected."""
        layout = samples.layout
        best, competes = layout.size("selected", self.best), layout.is_held("samples", self.of)
        chosen = fittest(layout, samples.scorer.ranked(samples), samples.scorer.observed_bits, best, competes)
        return jnp.where(layout.spread(layout.keep(chosen)), samples.words, 0)


def fittest(
    layout: Layout,
    score: jax.Array,
    bits: int,
    best: jax.Array | int,
    competes: jax.Array | bool,
    lots: jax.Array | None = None,
) -> jax.Array:
    """bool[samples, slots]: the `best` highest scores. Ties go to the higher lot, then to the earlier."""
    if len(score) > _MAX_COMPARED or score.shape[-2] > FEW_DIGITS:
        return _by_cut_off(layout, score, bits, best, competes, lots)
    index, counter = layout.sample_index(len(score)), layout.integer_type(len(score))

    def is_chosen(own_score: jax.Array, own_index: jax.Array, *own_lots: jax.Array) -> jax.Array:
        on_a_tie = index[:, None] < own_index
        if lots is not None:
            on_a_tie = lots[:, None] + on_a_tie > own_lots[0]
        losses = beats(score[:, None], own_score[None], on_a_tie)
        losses = (losses if competes is True else losses & jnp.expand_dims(competes, 1)).astype(counter)
        # With the work of several digits inside it, the sum would not be vectorised.
        is_long = score.shape[-2] > 1 or lots is not None
        return layout.over_samples("add", layout.keep(losses) if is_long else losses) < jnp.asarray(
            best, counter
        )

    return layout.map_samples(is_chosen, score, index, *jax.tree.leaves(lots)) & competes


def _by_cut_off(
    layout: Layout,
    score: jax.Array,
    bits: int,
    best: jax.Array | int,
    competes: jax.Array | bool,
    lots: jax.Array | None,
) -> jax.Array:
    """Radix selection: from the highest bit down, keep those that are still tied for the last place."""
    samples, counter = len(score), layout.integer_type(len(score))

    def count(flags: jax.Array) -> jax.Array:
        return layout.over_samples("add", flags.astype(counter))

    def settle(
        bits: int, state: tuple[jax.Array, jax.Array], digit: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        chosen, tied = state
        needed = jnp.asarray(best, counter) - count(chosen)

        def try_bit(step: jax.Array, cut_off: jax.Array) -> jax.Array:
            trial = cut_off | digit.dtype.type(1) << (bits - 1 - step).astype(digit.dtype)
            return jnp.where(count(tied & (digit >= trial)) >= needed, trial, cut_off)

        cut_off = lax.fori_loop(np.int32(0), np.int32(bits), try_bit, jnp.zeros_like(digit[0]))
        return chosen | tied & (digit > cut_off), tied & (digit == cut_off)

    digits, bits = _unsigned_digits(score, bits)
    tied = jnp.broadcast_to(competes, digits.shape[1:])
    state, _ = lax.scan(
        lambda state, digit: (settle(bits, state, digit), None),
        (jnp.zeros_like(tied), tied),
        digits,
        reverse=True,
    )
    if lots is not None:
        state = settle(31, state, lots)
    earliness = jnp.broadcast_to(samples - 1 - layout.sample_index(samples), tied.shape).astype(counter)
    chosen, tied = settle((samples - 1).bit_length(), state, earliness)
    return chosen | tied


def _unsigned_digits(score: jax.Array, bits: int) -> tuple[jax.Array, int]:
    """Unsigned digits [digits, samples, slots] in the order of the scores, and the bits that each has."""
    digits = jnp.moveaxis(score, -2, 0)
    if bits < 32 and digits.dtype.kind != "f":
        return digits.astype(np.uint8 if bits <= 8 else np.uint16 if bits <= 16 else np.uint32), bits
    size = digits.dtype.itemsize
    unsigned = np.dtype(f"u{size}")
    sign = unsigned.type(1 << 8 * size - 1)
    if digits.dtype.kind == "f":
        raw = lax.bitcast_convert_type(jnp.where(digits == 0, 0, digits), unsigned)
        return jnp.where(raw >= sign, ~raw, raw | sign), 8 * size
    return (digits if digits.dtype.kind == "u" else digits.astype(unsigned) ^ sign), 8 * size
