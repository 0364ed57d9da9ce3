"""Runs of an estimation-of-distribution algorithm, as a program for the scheduler."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from uedas_jax.algorithms.rule import Memory
from uedas_jax.deferred import Array
from uedas_jax.engine import checkpoints, tilings
from uedas_jax.engine.limits import limit_words
from uedas_jax.engine.native_loop import repeat_natively
from uedas_jax.engine.recorders import Kept, Recorder, Table
from uedas_jax.engine.run_functions import Moment
from uedas_jax.engine.series import Series
from uedas_jax.engine.step import EPOCH, Fixed, Iteration, Moving, Stepper, StopCode, status_bits
from uedas_jax.numerics.bits import GROUP, Layout
from uedas_jax.numerics.sampling import RandomStream
from uedas_jax.numerics.streams import Purpose, job_key
from uedas_jax.problems.scoring import Data, Samples
from uedas_jax.scheduler.program import MAX_STEPS, Tiling

NO_HIT = -1
EVENT = -1  # the status of a run that a recorder has ended, beside those of `StopCode`
Column = TypeVar("Column")  # a number, or an array of them on the host or on a device
# A job in the queue begins with the halves of its run's number and of its seed. In a tile its key does.
RUN_COLUMNS, KEY_COLUMNS = 4, 2
# If a problem has instances, a job's last numbers are the cell's seed, and in a tile the instance's key.
INSTANCE = "instance low", "instance high"


class JobColumns(NamedTuple, Generic[Column]):
    """The first columns of a job. The algorithm's numbers follow."""

    key_low: Column
    key_high: Column
    last_epoch: Column  # the budget ends in this epoch,
    last_clock: Column  # at this clock, in 1 … EPOCH,
    last_samples: Column  # after this many samples of its last iteration


class RunStatus(NamedTuple, Generic[Column]):
    """How far a run has come. These are the first columns of its report."""

    epoch: Column
    clock: Column
    status: Column
    hit_epoch: Column  # when an optimum was first sampled
    hit_clock: Column
    hit_sample: Column


_FRESH = RunStatus(0, 0, StopCode.RUNNING.value, 0, 0, NO_HIT)


class Shared(NamedTuple):
    data: Data
    initial: Array | NDArray  # per-locus frequencies: one column for all runs, or one for each
    tables: tuple[Table, ...]  # for each recorder
    sizes: dict[str, Any]  # of the cells, if the program has a capacity

    def of_one_run(self) -> "Shared":
        return self._replace(initial=self.initial[..., :1])


class State(NamedTuple):
    job: Array  # int32[columns, slots]
    run_status: Array  # int32[fields of RunStatus, slots]
    frequencies: Array
    memory: Memory
    records: tuple[Kept, ...]
    curves: tuple[Series | None, ...] = ()  # for each recorder that has a `length`


Block = tuple[Moving, tuple[Kept, ...]]  # what changes within a block: the runs, and what recorders keep


@dataclass(frozen=True)
class EdaProgram:
    stepper: Stepper
    layout: Layout
    number_names: tuple[str, ...]  # the algorithm's columns of a job
    judges_limit: bool  # whether the report's last column says if the rounded frequencies are optimal
    recorders: tuple[Recorder, ...]
    stride: int  # on an accelerator, it divides the steps between checkpoints
    capacity: tuple[tuple[str, int], ...]  # empty unless it serves cells of several sizes
    backend: ClassVar[str] = "xla"

    @property
    def is_floating(self) -> bool:
        """Otherwise its runs are the same on every device."""
        readings = (recorder.reading for recorder in self.recorders if recorder.applies_in_the_loop)
        return any(part and part.is_floating for part in (self.stepper.rule, self.stepper.scorer, *readings))

    @property
    def steps_in_x64(self) -> bool:
        return self.stepper.rule.x64 or self.stepper.scorer.x64

    @property
    def x64(self) -> bool:
        return self.steps_in_x64 or any(recorder.reading for recorder in self.recorders)

    @property
    def _may_be_native(self) -> bool:
        """Users' functions and recorders may do what a native function cannot; unpacking is slow in one."""
        is_plain = not (self.steps_in_x64 or self.stepper.scorer.scratch_bytes)
        return (
            self.layout.on_cpu
            and is_plain
            and all(each.may_be_native for each in self.recorders if each.watches)
        )

    def tiling(self, device: jax.Device) -> Tiling:
        buffer_bytes = sum(recorder.buffer_bytes(self.layout) for recorder in self.recorders)
        tiling = tilings.for_runs(self.stepper, buffer_bytes, self._may_be_native, self.is_floating, device)
        if self.capacity:  # few widths, since each is compiled
            widths = (1, max(width for width in tiling.widths if width <= tilings.CPU_VECTOR))
            tiling = dataclasses.replace(
                tiling, widths=tuple(sorted(set(widths))), penalties=tiling.penalties[:1]
            )
        return dataclasses.replace(tiling, calls_python=self.stepper.scorer.on_host)

    def _sized(self, shared: Shared) -> "EdaProgram":
        return dataclasses.replace(self, layout=dataclasses.replace(self.layout, sizes=shared.sizes))

    def start(self, jobs: Array, shared: Shared) -> State:
        self = self._sized(shared)
        columns = self.layout.keep(jobs.T)
        halves = list(columns[:RUN_COLUMNS].astype(np.uint32))

        def key(seed: Any, subindex: int) -> Array:
            words = job_key(seed, halves[:2], Purpose.RUN, np.uint32(subindex))
            return self.layout.keep(jnp.stack(words).astype(np.int32))

        job = jnp.concatenate([key(halves[2:], 0), columns[RUN_COLUMNS:]])
        if INSTANCE[0] in self.number_names:
            job = jnp.concatenate([job[:-2], key(list(columns[-2:].astype(np.uint32)), 1)])
        job = self.layout.keep(job)
        run_status = jnp.broadcast_to(np.array(_FRESH, np.int32)[:, None], (len(_FRESH), len(jobs)))
        if shared.initial.shape[-1] > 1:
            shared = shared._replace(initial=jnp.take(shared.initial, columns[0], axis=-1, mode="clip"))
        moving, records = self.begin(self.layout, shared, self._fixed(job, RunStatus(*run_status)))
        state = State(job, run_status, moving.frequencies, moving.memory, records)
        return state._replace(curves=checkpoints.empty_curves(self, state, shared))

    def begin(self, layout: Layout, shared: Shared, fixed: Fixed) -> Block:
        """Runs that have taken no step, in this layout."""
        rule, shape = self.stepper.rule, (GROUP, layout.groups, len(fixed.clock))
        stream = RandomStream(layout, fixed.key, (fixed.clock, fixed.epoch))
        frequencies = rule.start_frequencies(layout.share(jnp.asarray(shared.initial)), fixed.numbers, stream)
        blank = Samples(
            jnp.zeros((1, *shape[1:]), np.uint8),
            self.stepper.scorer,
            _data(shared, fixed.numbers),
            layout,
            stream,
        )
        moving = Moving(frequencies, rule.start_memory(blank, fixed.numbers), fixed.clock)
        example = Iteration(rule, fixed, fixed.clock, moving, moving, blank, fixed.clock)
        return moving, tuple(recorder.start(example) for recorder in self.recorders)

    def advance(self, state: State, shared: Shared, steps: int | Array) -> State:
        self = self._sized(shared)
        if any(state.curves):
            return checkpoints.in_legs(self, state, shared, steps)
        return self.leg(state, shared, steps)

    def moment(self, state: State) -> Moment:
        status, numbers = RunStatus(*state.run_status), self._numbers(state.job)
        return Moment(
            self.stepper.rule,
            self.layout,
            numbers,
            state.frequencies,
            state.memory,
            status.epoch,
            status.clock,
        )

    def leg(self, state: State, shared: Shared, steps: int | Array, ahead: Array | None = None) -> State:
        """`steps` iterations, of which each run takes at most its own steps `ahead`."""
        was, bits = RunStatus(*state.run_status), status_bits(self.stepper.rule)
        if (most := 2 ** (31 - bits) - 1) < MAX_STEPS:
            steps = min(steps, most) if isinstance(steps, int) else jnp.minimum(steps, most)
        fixed = self.layout.keep(self._fixed(state.job, was, ahead))
        moving = Moving(state.frequencies, state.memory, jnp.zeros_like(was.clock))
        moving, records = self.repeat(steps, shared, fixed, (moving, state.records))

        taken = jnp.where(moving.stop == 0, jnp.minimum(fixed.allowed, steps), moving.stop >> bits)
        now = was._replace(clock=was.clock + taken, status=was.status | moving.stop & 2**bits - 1)
        if self.stepper.seeks_optimum:
            status = jnp.where(self.stepper.stops_at_hit, now.status, StopCode.RUNNING.value)
            noted = RunStatus(
                now.epoch,
                now.clock,
                status,
                now.epoch,
                now.clock,
                now.status - StopCode.HIT.value,
            )
            now = _either(now.status >= StopCode.HIT.value, noted, now)
        if (has_ended := self._has_ended(records)) is not None:
            is_event = has_ended & (now.status == StopCode.RUNNING.value)
            now = now._replace(status=jnp.where(is_event, EVENT, now.status))
        settings, is_running = _settings(state.job), now.status == StopCode.RUNNING.value
        is_spent = is_running & (now.epoch == settings.last_epoch) & (now.clock == settings.last_clock)
        now = _either(is_running & (now.clock == EPOCH), now._replace(epoch=now.epoch + 1, clock=0), now)
        now = now._replace(status=jnp.where(is_spent, StopCode.BUDGET.value, now.status))
        return State(state.job, jnp.stack(now), moving.frequencies, moving.memory, records, state.curves)

    def _has_ended(self, records: tuple[Kept, ...]) -> Array | None:
        """Only the last recorder may end runs."""
        return self.recorders[-1].has_ended(records[-1]) if self.recorders else None

    def iterate(
        self, layout: Layout, shared: Shared, fixed: Fixed, step: Array, block: Block, drawn: Any = None
    ) -> Block:
        iteration = self.stepper.iterate(layout, _data(shared, fixed.numbers), fixed, step, block[0], drawn)
        watching, after = zip(self.recorders, block[1], shared.tables, strict=True), iteration.after
        records = tuple(recorder.observe(kept, iteration, table) for recorder, kept, table in watching)
        if (has_ended := self._has_ended(records)) is not None:
            pauses = has_ended & (iteration.evaluated > 0) & (after.stop == 0)
            after = after._replace(
                stop=jnp.where(pauses, step + 1 << status_bits(iteration.rule), after.stop)
            )
        return after, records

    def repeat(self, steps: int | Array, shared: Shared, fixed: Fixed, block: Block) -> Block:
        """`steps` iterations. This is the part that a kernel replaces."""
        rule = self.stepper.rule
        bits = len(fixed.clock) * self.layout.n * rule.samples // (2 * GROUP if rule.is_packed else 1)
        if self._may_be_native and bits <= tilings.MAX_NATIVE_BITS:
            return repeat_natively(self, steps, shared, fixed, block)
        return lax.fori_loop(
            np.int32(0), steps, functools.partial(self.iterate, self.layout, shared, fixed), block
        )

    def finished(self, state: State) -> Array:
        return RunStatus(*state.run_status).status != StopCode.RUNNING.value

    def report(self, state: State, shared: Shared) -> tuple[Array, tuple[Kept, ...]]:
        self = self._sized(shared)
        rule, layout, columns = self.stepper.rule, self.layout, state.run_status
        numbers = self._numbers(state.job)
        if self.judges_limit:
            words = layout.keep(limit_words(rule, state.frequencies, numbers, layout.values))
            limit = Samples(words, self.stepper.scorer, _data(shared, numbers), layout)
            columns = jnp.concatenate([columns, self.stepper.scorer.is_optimal(limit).astype(np.int32)])
        reports, moment = [], self.moment(state)
        for recorder, kept, table, curve in zip(
            self.recorders, state.records, shared.tables, state.curves, strict=True
        ):
            last = recorder.report(kept, moment, table)
            reports.append(curve.report(last) if curve else last)
        return columns.T, tuple(reports)

    def _fixed(self, job: Array, run_status: RunStatus[Array], ahead: Array | None = None) -> Fixed:
        settings = _settings(job)
        is_last_epoch = run_status.epoch == settings.last_epoch
        allowed = jnp.where(is_last_epoch, settings.last_clock, EPOCH) - run_status.clock
        samples = self.layout.size("samples", self.stepper.rule.samples)
        last_samples = jnp.where(is_last_epoch, settings.last_samples, samples)
        key = settings.key_low.astype(np.uint32), settings.key_high.astype(np.uint32)
        if ahead is not None:
            last = RandomStream(self.layout, key, (run_status.clock + ahead - 1, run_status.epoch))
            due = self.stepper.rule.samples_due(last)
            allowed, last_samples = jnp.minimum(ahead, allowed), jnp.where(ahead < allowed, due, last_samples)
        return Fixed(
            key=key,
            numbers=self._numbers(job),
            epoch=run_status.epoch,
            clock=run_status.clock,
            allowed=jnp.where(run_status.status == StopCode.RUNNING.value, allowed, 0),
            last_samples=last_samples,
            seeking=(run_status.hit_sample == NO_HIT).astype(np.int32),
        )

    def _numbers(self, job: Array) -> dict[str, Array]:
        return dict(zip(self.number_names, job[len(JobColumns._fields) :], strict=True))


def _data(shared: Shared, numbers: dict[str, Array]) -> Data:
    if INSTANCE[0] not in numbers:
        return shared.data
    return shared.data | {"instance": jnp.stack([numbers[name] for name in INSTANCE], -1).astype(np.uint32)}


def _settings(job: Array) -> JobColumns[Array]:
    return JobColumns(*job[: len(JobColumns._fields)])


def _either(condition: Array, chosen: RunStatus[Array], other: RunStatus[Array]) -> RunStatus[Array]:
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), chosen, other)
