"""One iteration of a tile of runs: sample, select, update, stop. XLA and the GPU kernel both call this.

Iterations come in blocks, between which the scheduler refills the tile. Within a block a run carries
nothing but its frequencies, its memory and one word that says when and why it stopped, because under XLA each
further array costs a loop of its own.
"""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from uedas_jax.algorithms.rule import NEEDS_RANKS, Memory, Numbers, Rule
from uedas_jax.checks import InputError
from uedas_jax.deferred import Array
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.numerics.sampling import RandomStream
from uedas_jax.numerics.values import FEW_VALUES, describe_values, within_borders
from uedas_jax.problems.scoring import Data, Samples, Scorer
from uedas_jax.results.margins import DOUBTFUL, DOUBTFUL_OPTIMUM

EPOCH = 2**30  # iterations are counted in two digits of this base: the epoch and the clock


class StopCode(enum.IntEnum):
    """Why a run is not moving. HIT + i says that sample i of its last iteration was optimal."""

    RUNNING = 0
    CONVERGED = 1
    BUDGET = 2
    UNDEFINED_FITNESS = 3
    INVALID_RATE = 4
    NOT_BITS = 5
    NEEDS_RANKS = 6
    DOUBTFUL = 7
    HIT = 16


def status_bits(rule: Rule) -> int:
    return max(16, (StopCode.HIT + rule.samples).bit_length())


class Fixed(NamedTuple):
    """What stays the same for each run throughout a block."""

    key: tuple[Array, Array]
    numbers: Numbers
    epoch: Array
    clock: Array  # at the start of the block
    allowed: Array  # iterations until the budget or the epoch ends; 0 for a run that has stopped
    last_samples: Array  # how many samples the budget leaves for the last of these
    seeking: Array  # nonzero until an optimum has been sampled


class Moving(NamedTuple):
    frequencies: Array
    memory: Memory
    stop: Array  # 0, or once the run stops, its iterations in this block << status_bits | its StopCode


class Iteration(NamedTuple):
    """What happened in one iteration, for those who record it."""

    rule: Rule
    fixed: Fixed
    clock: Array
    before: Moving
    after: Moving
    samples: Samples
    evaluated: Array  # how many of the samples count; 0 for a run that is not moving


@dataclass(frozen=True)
class Stepper:
    rule: Rule
    scorer: Scorer
    seeks_optimum: bool  # among the samples
    stops_at_hit: bool  # for good; otherwise the run only pauses until the time has been noted
    stops_converged: bool
    shows_samples: bool  # to a recorder

    def check(self, status: NDArray, clock: NDArray, runs: NDArray) -> None:
        """Raise an error if any of these finished runs has met a fault."""
        self.scorer.raise_failure()
        allowed = describe_values(self.scorer.values)
        messages = {
            StopCode.UNDEFINED_FITNESS: "the fitness was NaN for a sample",
            StopCode.INVALID_RATE: self.rule.failure,
            StopCode.NOT_BITS: f"`sample` must return {allowed}, but returned other values",
            StopCode.NEEDS_RANKS: NEEDS_RANKS,
            StopCode.DOUBTFUL: DOUBTFUL_OPTIMUM,
        }
        for code, message in messages.items():
            for row in np.flatnonzero(status == code):
                raise InputError(f"in iteration {clock[row]} of run {runs[row]}, {message}")

    def iterate(
        self, layout: Layout, data: Data, fixed: Fixed, step: Array, run: Moving, drawn: Any = None
    ) -> Iteration:
        """Iteration number `step` of the block."""
        rule, clock = self.rule, fixed.clock + step
        stream = RandomStream(layout, fixed.key, (clock, fixed.epoch), drawn)
        live = (run.stop == 0) & (step < fixed.allowed)
        due = rule.samples_due(stream)
        affordable = jnp.where(step + 1 == fixed.allowed, fixed.last_samples, due)
        numbers = fixed.numbers
        only_compared = self.scorer.is_linear and not (self.seeks_optimum or self.shows_samples)
        words, are_not_bits = rule.sample(run.frequencies, run.memory, numbers, stream, only_compared)
        paid = jnp.where(live, affordable, 0)
        samples = Samples(words, self.scorer, data, layout, stream, paid, self.stops_at_hit)
        update = rule.learn(run.frequencies, run.memory, numbers, samples)
        moved, memory, learns = update.frequencies, update.memory, live & (affordable == due)
        if rule.bordered:
            lower = jnp.where(learns, numbers["border"], 0)
            if layout.values > 2:
                moved = within_borders(stream, moved, layout.keep(lower))
            else:
                moved = jnp.clip(moved, *layout.keep((lower, ONE - lower)))
        if not update.spares_unpaid:
            # A mask as wide as the frequencies needs no conversion at each locus.
            signs = layout.keep(-learns.astype(f"i{moved.dtype.itemsize}"))
            moved, memory = jax.tree.map(
                lambda new, old: jnp.where(signs < 0, new, old),
                (moved, memory),
                (run.frequencies, run.memory),
            )
        frequencies = layout.keep(moved)

        status, evaluated = run.stop, affordable
        if self.stops_converged:
            is_many = layout.on_cpu and layout.values > FEW_VALUES
            has_converged = self._has_converged(layout, frequencies[-1:] if is_many else frequencies, numbers)
            if is_many:  # the other values matter only once the highest is settled
                has_converged = jax.lax.cond(
                    (has_converged & live).any(),
                    lambda: self._has_converged(layout, frequencies, numbers),
                    lambda: jnp.zeros_like(live),
                )
            status = jnp.where(has_converged, StopCode.CONVERGED.value, status)
        if self.seeks_optimum:
            verdicts = self.scorer.is_optimal(samples)
            first = _first(layout, verdicts.astype(bool))
            is_hit = (first < affordable) & (fixed.seeking != 0)
            status = jnp.where(is_hit, StopCode.HIT.value + first, status)
            if verdicts.dtype != bool:
                is_doubtful = is_hit & (_first(layout, verdicts == DOUBTFUL) == first)
                status = jnp.where(is_doubtful, StopCode.DOUBTFUL.value, status)
            if self.stops_at_hit:
                evaluated = jnp.where(is_hit, first + 1, affordable)
        undefined = self.scorer.is_undefined(samples)
        # Causes come after their effects, and so are the ones that get reported.
        for code, has_happened in (
            (StopCode.INVALID_RATE, update.is_invalid),
            (StopCode.NEEDS_RANKS, update.needs_ranks),
            (StopCode.UNDEFINED_FITNESS, None if undefined is None else undefined.any(0)),
            (StopCode.NOT_BITS, are_not_bits),
        ):
            if has_happened is not None:
                status = jnp.where(has_happened, code.value, status)
        stop = jnp.where(live & (status != 0), step + 1 << status_bits(rule) | status, run.stop)
        after = Moving(frequencies, memory, stop)
        return Iteration(rule, fixed, clock, run, after, samples, jnp.where(live, evaluated, 0))

    def _has_converged(self, layout: Layout, frequencies: Array, numbers: Numbers) -> Array:
        least, greatest = self.rule.unsettled(numbers)
        # Those below the least wrap around, so one minimum checks both ends.
        excess = frequencies.astype(f"u{frequencies.dtype.itemsize}") - least
        return layout.over_loci("min", excess) >= jnp.asarray(greatest - least + 1).astype(excess.dtype)


def _first(layout: Layout, flags: Array) -> Array:
    """The index of each run's first sample with the flag, or the number of samples if it has none."""
    return layout.over_samples("min", jnp.where(flags, layout.sample_index(len(flags)), len(flags)))
