"""How samples are scored and compared on the device.

A score is an array [..., digits, slots] of exact integer digits, the least significant first, so that
comparisons are exact whatever the size of the fitness. A `Custom` score is one digit of its own type.
"""

import functools
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from uedas_jax.deferred import Array, jax, jnp, lax
from uedas_jax.numerics.bits import Layout, Sizes, group_count, with_rows
from uedas_jax.numerics.sampling import RandomStream

FEW_DIGITS = 4  # scores this short are compared without a reduction

Data = dict[str, Any]  # a problem's pytrees, passed to compiled code as arguments


def set_frozen(instance: object, **values: Any) -> None:
    """Give a frozen dataclass the attributes that follow from its fields."""
    vars(instance).update(values)


class Scorer:
    """The static, hashable part of a problem. Equal scorers share compiled code."""

    n: int
    values: int = 2  # of each variable
    digit_bits: int = 30  # the base of the score is 2 to this power
    observed_bits: int = 30  # digits that selection sees lie in [0, 2^observed_bits), or anywhere at 32
    is_linear: bool = False  # a pair's difference decides its tournament
    size_names: ClassVar[tuple[str, ...]] = ()  # its fields that it can read from `Layout.size`

    # These decide where it runs, and in which tiles.
    fits_any_layout: bool = False  # it works where only some groups are held, or more than n needs
    x64: bool = False
    is_floating: bool = False  # scoring rounds, so that results may depend on the shape of the tile
    on_host: bool = False  # it calls plain Python, which must see no sample that is not counted
    scratch_bytes: int = 0  # roughly the memory needed to score one sample
    least_padded_samples: int = 1  # with fewer, its random numbers depend on how many there are

    @property
    def sizes(self) -> Sizes:
        """Without any, it shares no program."""
        return {name: getattr(self, name) for name in self.size_names}

    def widened(self, capacity: Sizes) -> "Scorer":
        """One that serves all `sizes` up to these."""
        return replace(self, **{name: capacity[name] for name in self.size_names})  # type: ignore[type-var]

    def widened_data(self, data: Data, capacity: Sizes) -> Data:
        tables = data.keys() & {"target", "matters", "weights"}
        return data | {name: with_rows(data[name], group_count(capacity["n"])) for name in tables}

    def digit_count(self, data: Data) -> int:
        words = jax.ShapeDtypeStruct((1, group_count(self.n, self.values), 1), np.uint8)
        return jax.eval_shape(functools.partial(score_words, self), words, data).shape[-2]

    def score(self, samples: "Samples") -> Array:
        """The true score of each sample."""
        raise NotImplementedError

    def whole_score(self, samples: "Samples", evaluated: Array) -> Array:
        """The same, even where `score` spares the samples beyond the `evaluated` ones."""
        return samples.score

    def is_optimal(self, samples: "Samples") -> Array:
        """bool[samples, slots], or the `margins.verdicts` of a fitness that rounds."""
        return at_least(samples.score, samples.data["optimum"])

    def observe(self, samples: "Samples") -> Array:
        """The score that the algorithm sees."""
        return samples.score

    def first_wins(self, samples: "Samples") -> Array:
        """Whether the first of each pair of samples is seen to be at least as fit as the second."""
        return at_least(samples.observed[0::2], samples.observed[1::2])

    def ranked(self, samples: "Samples") -> Array:
        """Scores in the order of those observed, which need mean nothing in another iteration."""
        return samples.observed

    def is_undefined(self, samples: "Samples") -> Array | None:
        """bool[samples, slots], for a fitness that can be NaN."""
        return None

    def raise_failure(self) -> None:
        """Raise what a fitness on the host has raised, if anything."""


@dataclass(frozen=True, eq=False)
class Samples:
    """The individuals of one iteration. What is known about them is computed once, when first asked for."""

    words: Array
    scorer: Scorer
    data: Data
    layout: Layout
    stream: RandomStream | None = None
    paid: Array | None = None  # how many of them each run's budget pays for; none if it has stopped
    stops_at_hit: bool = False  # whether those after an optimum are not counted either
    notes: dict[str, Array] = field(default_factory=dict, init=False)  # that the scorer keeps about them

    @functools.cached_property
    def score(self) -> Array:
        return self.layout.keep(self.scorer.score(self))

    @functools.cached_property
    def observed(self) -> Array:
        return self.scorer.observe(self)


def at_least(first: Array, second: Array) -> Array:
    """Compare scores: the highest digit on which they differ decides."""
    digits = first.shape[-2]
    if digits <= FEW_DIGITS:
        return beats(first, second, True)
    place = lax.broadcasted_iota(np.int32, (digits, 1), 0)
    return verdicts(first, second, place).max(-2) & 1 == 0


def beats(first: Array, second: Array, on_a_tie: Array | bool) -> Array:
    """Compare scores of few digits."""
    holds = jnp.asarray(on_a_tie)
    for digit in range(first.shape[-2]):
        ours, theirs = first[..., digit, :], second[..., digit, :]
        holds = (ours > theirs) | (ours == theirs) & holds
    return holds


def verdicts(first: Array, second: Array, place: Array) -> Array:
    """Numbers whose maximum is odd just if `first` is less at the highest place where the two differ."""
    return jnp.where(first == second, 0, 2 * place + (first < second).astype(place.dtype))


def lowest_score(like: Array) -> Array:
    """A score that every other is at least as high as."""
    return jnp.full_like(like, -np.inf if like.dtype.kind == "f" else np.iinfo(like.dtype).min)


def carry(digits: Array, digit_bits: int) -> Array:
    """The same score with every digit but the highest in [0, 2^digit_bits)."""

    def place(carried: Array, digit: Array) -> tuple[Array, Array]:
        return digit + carried >> digit_bits, digit + carried & (1 << digit_bits) - 1

    places = jnp.moveaxis(digits, -2, 0)
    if len(places) == 1:
        return digits
    carried, lower = lax.scan(place, jnp.zeros_like(places[0]), places[:-1], unroll=8)
    return jnp.moveaxis(jnp.concatenate([lower, (places[-1] + carried)[None]]), 0, -2)


def score_words(scorer: Scorer, words: Array, data: Data) -> Array:
    return Samples(words, scorer, data, Layout(scorer.n, values=scorer.values)).score


def one_digit(values: Array) -> Array:
    return values[..., None, :]
