"""The rule of the evolutionary algorithms. In the place of frequencies it keeps the words of its parents."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.algorithms.mutation import EveryBit, Mutation
from uedas_jax.algorithms.rule import Drawn, Memory, Numbers, Rule, Update
from uedas_jax.algorithms.selection import fittest
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Layout, group_count
from uedas_jax.numerics.sampling import RandomStream, Thresholds, Use, draw_samples
from uedas_jax.problems.scoring import FEW_DIGITS, Samples, at_least, lowest_score

_FEW_ROWS = 16
_MAX_SCANNED = 64  # up to here, passing over every row beats fetching the right one for each run


class Draws(NamedTuple):
    parents: jax.Array | None  # the one that each child copies, if there are several
    mutation: Any
    lot: jax.Array | None  # for a single child's place among several worst parents


@dataclass(frozen=True)
class PopulationRule(Rule):
    """The samples of an iteration are the parents, if they are evaluated again, and then the children.

    During the warm-up the children are unchanged copies of the parents that have not been evaluated yet.
    """

    offspring: int
    comma: bool
    reevaluate: bool
    mutation: Mutation

    @classmethod
    def of(
        cls, n: int, parents: int, offspring: int, comma: bool, reevaluate: bool, mutation: Mutation
    ) -> PopulationRule:
        return cls(
            offspring,
            comma,
            reevaluate,
            mutation,
            samples=offspring + parents if reevaluate else offspring,
            population=parents,
            stays_converged=False,
            frequency_type=np.uint8,
            is_packed=not isinstance(mutation, EveryBit),
            scratch_bytes=parents * (group_count(n) + 8),
        )

    def start_frequencies(self, initial: jax.Array, numbers: Numbers, stream: RandomStream) -> jax.Array:
        parents = draw_samples(stream, Use.RULE, self.population, Thresholds.of, initial)
        return jnp.where(
            jnp.asarray(stream.layout.is_held("parents", self.population))[..., None], parents, 0
        )

    def per_locus(self, layout: Layout, frequencies: jax.Array) -> jax.Array:
        return layout.tally(frequencies)

    def frequency(self, scaled: jax.Array, numbers: Numbers) -> jax.Array:
        bits = fixed_point.bits_for(self.population)
        return fixed_point.times(scaled.astype(np.int32), numbers["share"], numbers["share_remainder"], bits)

    def start_memory(self, samples: Samples, numbers: Numbers) -> Memory:
        """The fitness that each parent was seen to have, where it is needed."""
        if self.comma or self.reevaluate:
            return ()
        return jnp.repeat(lowest_score(samples.observed), self.population, axis=0)

    def draws(self, numbers: Numbers, stream: RandomStream) -> Draws:
        layout, is_warm = stream.layout, self._is_warm(stream)
        mutation = self.mutation.draw(self.offspring, numbers, stream, is_warm)
        if self.population == 1:
            return Draws(None, mutation, None)
        child, count = layout.sample_index(self.offspring), layout.size("parents", self.population)
        chosen = fixed_point.high_product(stream.per_run(Use.RULE, child)[0], jnp.uint32(count))
        in_turn = jnp.minimum(self._evaluated(stream, 0) + child, count - 1)
        parents = jnp.where(is_warm, chosen.astype(np.int32), in_turn)
        return Draws(parents, mutation, _lot(stream) if self.offspring == 1 else None)

    def sample(
        self,
        frequencies: jax.Array,
        memory: Memory,
        numbers: Numbers,
        stream: RandomStream,
        only_compared: bool,
    ) -> Drawn:
        layout, parents, drawn = stream.layout, frequencies, stream.drawn or self.draws(numbers, stream)
        copies = jnp.broadcast_to(parents[0], (self.offspring, *parents.shape[1:]))
        if drawn.parents is not None:
            copies = _take(layout, drawn.parents, parents, copies)
        children = self.mutation.apply(copies, drawn.mutation, stream)
        return Drawn(layout.keep(jnp.concatenate([parents, children])) if self.reevaluate else children)

    def learn(self, frequencies: jax.Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        layout, stream = samples.layout, samples.stream
        assert stream is not None
        seen = samples.scorer.ranked(samples) if self.comma or self.reevaluate else samples.observed
        scores = seen[-self.offspring :], seen[: -self.offspring] if self.reevaluate else memory
        done, due = self._evaluated(stream, 0), self._evaluated(stream, 1)
        is_paid = samples.paid == self.samples_due(stream)
        if self.offspring == 1 and not self.comma:
            place = _worst_place(stream, *scores)
            if self.population > 1 or self.reevaluate:
                place = jnp.where(self._is_warm(stream), place, -1 if self.reevaluate else done)
            place = place.astype(layout.integer_type(self.population))
            replace = functools.partial(_replaced_at, layout, layout.keep(jnp.where(is_paid, place, -1)))
        else:
            own = layout.sample_index(self.population)
            in_turn = jnp.where((done <= own) & (own < due) & (not self.reevaluate), own - done, -1)
            sources = jnp.where(self._is_warm(stream), self._sources(samples, *scores), in_turn)
            replace = functools.partial(_take, layout, jnp.where(is_paid, sources, -1))
        parents = replace(samples.words[-self.offspring :], frequencies)
        if not (self.comma or self.reevaluate):
            memory = replace(samples.observed, memory)
        return Update(parents, memory, spares_unpaid=True)

    def _is_warm(self, stream: RandomStream) -> jax.Array:
        clock, epoch = stream.iteration
        return (clock >= stream.layout.size("warm_up", self.warm_up)) | (epoch > 0)

    def _evaluated(self, stream: RandomStream, ahead: int) -> jax.Array:
        """The parents that the warm-up has evaluated, this many iterations from now."""
        size = stream.layout.size
        clock = jnp.minimum(stream.iteration[0] + ahead, size("warm_up", self.warm_up))
        return jnp.maximum(
            size("first_samples", self.first_samples) + (clock - 1) * size("samples", self.samples), 0
        )

    def _sources(self, samples: Samples, score: jax.Array, parents: jax.Array) -> jax.Array:
        """From their scores, [parents, slots]: the child that takes each parent's place, or −1."""
        layout, stream, count = samples.layout, samples.stream, self.offspring
        assert stream is not None
        priority = None
        competes, is_parent = layout.is_held("offspring", count), layout.is_held("parents", self.population)
        is_parent = jnp.broadcast_to(is_parent, (self.population, 1))
        if not self.comma:
            score = layout.keep(jnp.concatenate([score, parents]))
        if not self.comma and layout.sizes:
            competes = jnp.concatenate([jnp.broadcast_to(competes, (count, 1)), is_parent])
        if not self.comma and self.population > 1:
            index = layout.sample_index(len(score))
            lots = stream.per_run(Use.RULE, index - count + layout.size("offspring", count))[0]
            priority = layout.keep(jnp.where(index < count, fixed_point.ONE, (lots >> 2).astype(np.int32)))
        bits, best = samples.scorer.observed_bits, layout.size("parents", self.population)
        survives = layout.keep(fittest(layout, score, bits, best, competes, priority))
        dies = is_parent if self.comma else is_parent & ~survives[count:]
        return jnp.where(
            dies, _first_reaching(layout, _totals(layout, survives[:count]), _totals(layout, dies)), -1
        )


def _lot(stream: RandomStream) -> jax.Array:
    return stream.per_run(Use.RULE, 1)[0]


def _worst_place(stream: RandomStream, child: jax.Array, parents: jax.Array) -> jax.Array:
    """From their scores, the parent that a single child replaces, or −1, in time linear in the parents."""
    layout = stream.layout
    if len(parents) == 1:
        return at_least(child, parents)[0].astype(np.int8) - 1

    def narrow(is_worst: jax.Array, digit: jax.Array) -> tuple[jax.Array, jax.Array]:
        highest = np.inf if digit.dtype.kind == "f" else np.iinfo(digit.dtype).max
        least = layout.keep(layout.over_samples("min", jnp.where(is_worst, digit, digit.dtype.type(highest))))
        return is_worst & (digit == least), least

    digits = jnp.moveaxis(parents, -2, 0)
    is_parent = jnp.broadcast_to(layout.is_held("parents", len(parents)), digits.shape[1:])
    is_worst, worst = lax.scan(narrow, is_parent, digits, reverse=True, unroll=FEW_DIGITS)
    totals, word = _totals(layout, is_worst), stream.drawn.lot if stream.drawn else _lot(stream)
    lot = fixed_point.high_product(word, totals[-1].astype(np.uint32)).astype(totals.dtype)
    place = layout.over_samples("add", (totals <= layout.keep(lot)).astype(totals.dtype))
    return jnp.where(at_least(child[0], worst), place, -1)


def _totals(layout: Layout, flags: jax.Array) -> jax.Array:
    """The running sums of [rows, slots]."""
    index, kind = layout.sample_index(len(flags)), layout.integer_type(len(flags))
    if flags.shape[-1] == 1 and len(flags) <= _FEW_ROWS and layout.on_cpu:  # these stay in registers
        return jnp.stack(list(itertools.accumulate(flags.astype(np.int32))))
    if len(flags) > 32:
        return layout.keep(lax.associative_scan(jnp.add, flags.astype(kind)))
    word = layout.keep(layout.over_samples("add", flags.astype(np.int32) << index))
    return layout.keep(lax.population_count(word & (2 << index) - 1).astype(kind))


def _first_reaching(layout: Layout, totals: jax.Array, targets: jax.Array) -> jax.Array:
    """For each target, the first row of the running sums that is at least as large."""
    if len(totals) > _MAX_SCANNED:
        targets = jnp.broadcast_to(targets, (len(targets), totals.shape[-1]))
        return jax.vmap(jnp.searchsorted, -1, -1)(totals, targets).astype(np.int32)
    return layout.over_samples("add", (totals[:, None] < targets).astype(np.int8))


def _take(layout: Layout, index: jax.Array, rows: jax.Array, others: jax.Array) -> jax.Array:
    """For each run `rows[index]`, or `others` where the index is negative."""
    index = layout.spread(layout.keep(index.astype(layout.integer_type(len(rows)))))
    if len(rows) > _MAX_SCANNED or (rows.shape[-1] == 1 and len(rows) > 1):
        taken = jnp.take_along_axis(rows, jnp.maximum(index, 0).astype(np.int32), 0, mode="promise_in_bounds")
        return jnp.where(index < 0, others, taken)
    for row in range(len(rows)):
        others = jnp.where(index == row, rows[row], others)
    return others


def _replaced_at(layout: Layout, place: jax.Array, child: jax.Array, parents: jax.Array) -> jax.Array:
    if not (parents.shape[-1] == 1 < len(parents) and layout.on_cpu):
        own = layout.sample_index(len(parents)).astype(layout.integer_type(len(parents)))
        return jnp.where(layout.spread(own == place.astype(own.dtype)), child, parents)
    # A lone run writes only the row that changes.
    row = layout.keep(jnp.where(place[0] < 0, parents[:1], child))
    return lax.dynamic_update_slice_in_dim(
        parents, row, jnp.maximum(place[0], 0), 0, allow_negative_indices=False
    )
