"""Runs of an estimation-of-distribution algorithm, as a program for the scheduler."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from uedas_jax.bits import GROUP, Layout, each
from uedas_jax.deferred import Array
from uedas_jax.engine import tilings
from uedas_jax.engine.program import Tiling
from uedas_jax.engine.recorders import Recorder
from uedas_jax.engine.step import EPOCH, Fixed, Iteration, Moving, Status, Stepper
from uedas_jax.fixed_point import HALF
from uedas_jax.problems.base import Data, Samples
from uedas_jax.sampling import Chance

NO_HIT = -1


class Settings(NamedTuple):
    """The first columns of a job. The algorithm's numbers follow."""

    key_low: Any
    key_high: Any
    last_epoch: Any  # the budget ends in this epoch,
    last_clock: Any  # at this clock, in 1 … EPOCH,
    last_samples: Any  # after this many samples of its last iteration


class Outcome(NamedTuple):
    """The columns of a run's report."""

    epoch: Any
    clock: Any
    status: Any
    is_at_optimum: Any  # whether the frequencies, rounded, are an optimum
    hit_epoch: Any  # when an optimum was first sampled
    hit_clock: Any
    hit_sample: Any  # or NO_HIT


class Shared(NamedTuple):
    data: Data
    initial: Array  # per-locus frequencies
    checkpoints: tuple[Array, ...]  # a table for each recorder


class State(NamedTuple):
    job: Array  # int32[columns, slots]
    moving: Moving
    epoch: Array
    hit: Array  # int32[3, slots], as in Outcome
    records: tuple[Any, ...]


@dataclass(frozen=True)
class EdaProgram:
    stepper: Stepper
    number_names: tuple[str, ...]  # the algorithm's columns of a job
    judges_limit: bool  # whether to report if the point converged to is an optimum
    may_start_converged: bool
    recorders: tuple[Recorder, ...]

    @property
    def layout(self) -> Layout:
        return Layout(self.stepper.scorer.n)

    @property
    def x64(self) -> bool:
        return self.stepper.rule.x64 or self.stepper.scorer.x64

    def tiling(self, device: jax.Device) -> Tiling:
        ledger_bytes = sum(recorder.ledger_bytes(self.layout) for recorder in self.recorders)
        return tilings.for_runs(self.stepper, ledger_bytes, device)

    def start(self, jobs: Array, shared: Shared) -> State:
        rule, layout, job = self.stepper.rule, self.layout, self.layout.keep(jobs.T)
        numbers = each(layout.spread, self._numbers(job))
        zeros = jnp.zeros_like(job[0])
        shape = GROUP, layout.groups, len(zeros)
        levels = jnp.broadcast_to(rule.start(shared.initial, numbers), shape).astype(rule.level_type)
        status = zeros + Status.RUNNING.value
        if self.may_start_converged:
            status = jnp.where(
                self.stepper.has_converged(layout, levels, numbers), Status.CONVERGED.value, status
            )
        hit = jnp.full((3, len(zeros)), NO_HIT, np.int32)
        fixed = self._fixed(job, zeros, hit)
        chance = Chance(layout, fixed.key, (zeros, zeros))
        blank = Samples(
            jnp.zeros((1, *shape[1:]), np.uint8), self.stepper.scorer, shared.data, layout, chance
        )
        moving = Moving(levels, rule.start_memory(blank), zeros, status)
        example = Iteration(rule, fixed, moving, moving, blank, zeros)
        return State(job, moving, zeros, hit, tuple(recorder.start(example) for recorder in self.recorders))

    def advance(self, state: State, shared: Shared, steps: int | Array) -> State:
        fixed = self._fixed(state.job, state.epoch, state.hit)
        moving, records = self.repeat(steps, shared, self.layout.keep(fixed), state.moving, state.records)

        status, clock, hit = moving.status, moving.clock, state.hit
        if self.stepper.seeks_optimum:
            is_hit = status >= Status.HIT.value
            hit = jnp.where(is_hit, jnp.stack([state.epoch, clock, status - Status.HIT.value]), hit)
            if not self.stepper.stops_at_hit:
                status = jnp.where(is_hit, Status.RUNNING.value, status)
        is_last_epoch = state.epoch == _settings(state.job).last_epoch
        at_limit = (status == Status.RUNNING.value) & (clock == fixed.limit)
        status = jnp.where(at_limit & is_last_epoch, Status.BUDGET.value, status)
        turns = at_limit & ~is_last_epoch
        moving = moving._replace(status=status, clock=jnp.where(turns, 0, clock))
        return State(state.job, moving, state.epoch + turns.astype(np.int32), hit, records)

    def repeat(
        self, steps: int | Array, shared: Shared, fixed: Fixed, moving: Moving, records: tuple[Any, ...]
    ) -> tuple[Moving, tuple[Any, ...]]:
        """Iterate `steps` times. This is the part that a kernel replaces."""

        def step(_: Array, carried: tuple[Moving, tuple[Any, ...]]) -> tuple[Moving, tuple[Any, ...]]:
            iteration = self.stepper.iterate(self.layout, shared.data, fixed, carried[0])
            watching = zip(self.recorders, carried[1], shared.checkpoints, strict=True)
            return iteration.after, tuple(
                recorder.observe(kept, iteration, at) for recorder, kept, at in watching
            )

        return lax.fori_loop(0, steps, step, (moving, records))

    def finished(self, state: State) -> Array:
        return state.moving.status != Status.RUNNING.value

    def report(self, state: State, shared: Shared) -> tuple[Array, tuple[Any, ...]]:
        rule, moving = self.stepper.rule, state.moving
        numbers = each(self.layout.spread, self._numbers(state.job))
        is_at_optimum = jnp.zeros_like(moving.status)
        if self.judges_limit:
            ones = (rule.frequency(moving.levels, numbers) > HALF).astype(np.uint8)
            words = self.layout.keep(sum(ones[k] << k for k in range(GROUP)))
            limit = Samples(jnp.expand_dims(words, 0), self.stepper.scorer, shared.data, self.layout)
            is_at_optimum = self.stepper.scorer.is_optimal(limit)[0].astype(np.int32)
        outcome = Outcome(state.epoch, moving.clock, moving.status, is_at_optimum, *state.hit)
        records = zip(self.recorders, state.records, strict=True)
        return jnp.stack(outcome, axis=1), tuple(
            r.report(kept, rule, moving.levels, numbers) for r, kept in records
        )

    def _fixed(self, job: Array, epoch: Array, hit: Array) -> Fixed:
        settings = _settings(job)
        is_last_epoch = epoch == settings.last_epoch
        return Fixed(
            key=(settings.key_low.astype(np.uint32), settings.key_high.astype(np.uint32)),
            numbers=self._numbers(job),
            epoch=epoch,
            limit=jnp.where(is_last_epoch, settings.last_clock, EPOCH),
            last_samples=jnp.where(is_last_epoch, settings.last_samples, self.stepper.rule.samples),
            seeking=(hit[2] == NO_HIT).astype(np.int32),
        )

    def _numbers(self, job: Array) -> dict[str, Array]:
        return dict(zip(self.number_names, job[len(Settings._fields) :], strict=True))


def _settings(job: Array) -> Settings:
    return Settings(*job[: len(Settings._fields)])
