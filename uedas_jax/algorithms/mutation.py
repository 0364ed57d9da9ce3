"""Mutation operators, which turn the words of copies into those of children."""

from __future__ import annotations

import decimal
import functools
import itertools
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.algorithms.rule import Numbers
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import GROUP, Layout
from uedas_jax.numerics.fixed_point import ONE, high_product
from uedas_jax.numerics.sampling import RandomStream, Thresholds, Use, draw_samples

_MAX_FLIPS = 64  # beyond this, drawing every bit is faster
_SHARED_FLIPS = 16


class _Flips(NamedTuple):
    """[flips, calls of the generator, children, slots]."""

    group: jax.Array
    bit: jax.Array  # a word, which is 0 beyond a child's number of flips


@dataclass(frozen=True)
class Mutation:
    def draw(self, children: int, numbers: Numbers, stream: RandomStream, on: jax.Array) -> Any:
        """What `apply` needs to mutate the children of the runs that are `on`."""
        raise NotImplementedError

    def apply(self, copies: jax.Array, drawn: Any, stream: RandomStream) -> jax.Array:
        raise NotImplementedError

    def widened(self) -> Mutation:
        """One that gives the same children, and serves more rates."""
        return self


@dataclass(frozen=True)
class OneFlip(Mutation):
    """Flip one uniformly chosen bit."""

    def draw(self, children: int, numbers: Numbers, stream: RandomStream, on: jax.Array) -> _Flips:
        return _drawn_flips(stream, on[None].astype(np.int32), 0, 1, 1)

    def apply(self, copies: jax.Array, drawn: _Flips, stream: RandomStream) -> jax.Array:
        return _flipped(stream.layout, copies, drawn)


@dataclass(frozen=True)
class EveryBit(Mutation):
    def draw(self, children: int, numbers: Numbers, stream: RandomStream, on: jax.Array) -> jax.Array:
        rate = stream.layout.keep(jnp.where(on, numbers["rate"], 0))
        return draw_samples(stream, Use.SAMPLES, children, Thresholds.of, rate)

    def apply(self, copies: jax.Array, drawn: jax.Array, stream: RandomStream) -> jax.Array:
        return stream.layout.keep(copies ^ drawn)


@dataclass(frozen=True)
class _FewFlips(Mutation):
    """A Poisson number of flips at uniform positions, which may repeat.

    Each bit is then flipped a Poisson(x) number of times, independently of the others, and so ends up changed
    with probability (1 − e⁻²ˣ)/2. That is standard bit mutation, with no search for distinct positions.
    """

    loci_a_word: int  # of a random word
    most: int  # more flips are rarer than 2⁻³³

    def widened(self) -> _FewFlips:
        return _FewFlips(self.loci_a_word, self.most + -self.most % _SHARED_FLIPS)

    def draw(
        self, children: int, numbers: Numbers, stream: RandomStream, on: jax.Array
    ) -> tuple[jax.Array, _Flips]:
        """How many flips each child has, and the first few. A CPU draws rarer ones when they occur."""
        layout, at_once = stream.layout, self.loci_a_word
        word = layout.keep(stream.per_run(Use.SAMPLES, layout.sample_index(children))[0])
        tails = (numbers[f"flips {k}"].astype(np.uint32) for k in range(self.most))
        counts = layout.keep(jnp.where(on, sum((word < tail).astype(np.int32) for tail in tails), 0))
        calls = self.most // at_once
        if layout.on_cpu:
            calls = 1 if counts.size == 1 else self.most // (3 if counts.size <= 256 else 2) // at_once
        return counts, _drawn_flips(stream, counts, 0, calls, at_once)

    def apply(self, copies: jax.Array, drawn: tuple[jax.Array, _Flips], stream: RandomStream) -> jax.Array:
        layout, (counts, usual) = stream.layout, drawn
        (at_once, calls), copies = usual.bit.shape[:2], _flipped(layout, copies, usual)
        if not layout.on_cpu:
            return copies

        def go_on(call: jax.Array, copies: jax.Array) -> jax.Array:
            return _flipped(layout, copies, _drawn_flips(stream, counts, call, 1, at_once))

        return lax.fori_loop(
            np.int32(calls), lax.div(counts.max() + at_once - 1, np.int32(at_once)), go_on, copies
        )


@functools.lru_cache(maxsize=256)
def standard_mutation(n: int, rate: Fraction) -> tuple[Mutation, dict[str, int]]:
    """What flips each of n bits with this probability, and its numbers."""
    tails = _poisson_tails(n, rate) if rate < 0.25 and n * rate < _MAX_FLIPS else None
    if tails is None or len(tails) > min(_MAX_FLIPS, n):
        return EveryBit(), {"rate": round(rate * ONE)}
    # Similar rates share a program.
    mutation = _FewFlips(_loci_a_word(n), max(12, len(tails) + -len(tails) % 4))
    padded = np.pad(np.array(tails, np.uint32), (0, mutation.widened().most - len(tails)))
    return mutation, {f"flips {k}": int(tail) for k, tail in enumerate(padded.view(np.int32))}


def _poisson_tails(n: int, rate: Fraction) -> list[int]:
    """2³² P(more than k flips) for k = 0, 1, …. Decimals are the same on every machine."""
    with decimal.localcontext(decimal.Context(prec=40)):
        mean = -n * (1 - decimal.Decimal(2 * rate.numerator) / rate.denominator).ln() / 2
        terms = itertools.accumulate(
            itertools.count(1), lambda term, k: term * mean / k, initial=(-mean).exp()
        )
        tails = (min(round((1 - below) * 2**32), 2**32 - 1) for below in itertools.accumulate(terms))
        return list(itertools.takewhile(bool, tails))


def _loci_a_word(n: int) -> int:
    return 4 if n <= 2**8 else 2 if n <= 2**16 else 1


def _drawn_flips(
    stream: RandomStream, flips: jax.Array, first: jax.Array | int, calls: int, at_once: int
) -> _Flips:
    """Those of each child's `flips` that these calls of the generator decide, `at_once` for each."""
    layout, children, width = stream.layout, len(flips), 32 // at_once
    call = first + layout.spread(layout.sample_index(calls))
    words = stream.per_run(
        Use.SAMPLES, (1 + call) * layout.size("offspring", children) + layout.sample_index(children)
    )
    # Each locus has its own random word. They are stored together, or XLA would hash once for each.
    loci = (high_product(words[k], jnp.uint32(layout.length)) << width * k for k in range(at_once))
    packed, place = (
        layout.keep(functools.reduce(jnp.bitwise_or, loci)),
        np.arange(at_once).reshape(-1, 1, 1, 1),
    )
    locus = (packed >> (width * place).astype(np.uint32)).astype(np.int32) & 2 ** min(width, 31) - 1
    counts = call * at_once + place.astype(np.int32) < flips
    kind = np.uint8 if layout.groups <= 2**8 else layout.integer_type(layout.groups)
    bit = layout.keep(jnp.where(counts, 1 << (locus & GROUP - 1), 0).astype(np.uint8))
    return _Flips(layout.keep((locus >> 3).astype(kind)), bit)


def _flipped(layout: Layout, copies: jax.Array, flips: _Flips) -> jax.Array:
    group, bit = map(layout.spread, flips)
    for flip in np.ndindex(group.shape[:2]):
        copies ^= jnp.where(group[flip] == layout.group_index().astype(group.dtype), bit[flip], 0)
    return layout.keep(copies)
