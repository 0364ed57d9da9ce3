"""The flow's step on a device: equation (6), ψ ← ψ·b/Pf, and its asynchronous variants."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from uedas_jax.bmdga.batches import (
    CONVERGED,
    HALTED,
    MAX_STEPS,
    Job,
    Shared,
    fitness_of,
    on_device,
    slots_first,
)
from uedas_jax.bmdga.cuts import Cut
from uedas_jax.bmdga.fitness import Fitness, average
from uedas_jax.bmdga.matrices import Shape
from uedas_jax.bmdga.networks import rounded
from uedas_jax.graphs.products import Table
from uedas_jax.scheduler.program import Tiling
from uedas_jax.xla.loops import at, fold, kept, larger, natively, put, sum_rows, unfused

Result = TypeVar("Result")

UPDATES = ("synchronous", "genes", "components")
STRIDE = 32  # steps whose changes a flow may gather before it adds them to ψ


class Stopping(NamedTuple):
    """A flow has converged once its gap is at most `gap`, from step `earliest` on."""

    gap: Table
    earliest: Table
    max_steps: Table


class Course(NamedTuple):
    psi: jax.Array
    change: jax.Array | None  # what is still to be added to ψ, if steps are too small to add one by one
    last_mean: jax.Array  # Pf a step ago, or 0
    steps: jax.Array
    reason: jax.Array  # HALTED while the job runs
    records: list[jax.Array]  # Pf and perhaps ψ, [records + 1, ..., slots], NaN until written

    @property
    def present(self) -> jax.Array:
        return self.psi if self.change is None else self.psi + self.change

    def indexed(self, last_axis: int | None) -> "Course":
        psi, change = jax.tree.map(lambda values: values[..., last_axis], (self.psi, self.change))
        return self._replace(psi=psi, change=change)


class State(NamedTuple):
    course: Course
    stopping: Stopping
    fitness: Cut | None


@dataclass(frozen=True)
class FlowProgram:
    """Its settings are the ascending steps to record, int32[records]."""

    tiles: Tiling
    updates: str
    records_psi: bool
    has_zeros: bool  # whether a probability may be exactly 0
    x64: bool
    gathers_changes: bool = False
    shapes: tuple[Shape, ...] = ()  # if there are several, its tiles have one slot and it records no ψ

    @property
    def is_on_host(self) -> bool:
        return self.tiles.fixed_steps is None

    def tiling(self, device: jax.Device) -> Tiling:
        return self.tiles

    def start(self, jobs: Job[Stopping], shared: Shared) -> State:
        psi, stopping, own = on_device(jobs)
        zeros, marks = jnp.zeros(psi.shape[-1], jnp.int32), len(shared.settings)
        shapes = [zeros.shape, psi.shape] if self.records_psi else [zeros.shape]
        records = [jnp.full((marks + 1, *shape), jnp.nan, psi.dtype) for shape in shapes if marks]
        change = jnp.zeros_like(psi) if self.gathers_changes else None
        return State(
            Course(psi, change, zeros.astype(psi.dtype), zeros, zeros + HALTED, records), stopping, own
        )

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        def advanced(own: State) -> Course:
            course = self._advanced(own, shared, steps)
            return course._replace(psi=_padded_like(state.course.psi, course.psi))

        return state._replace(course=self._in_own_shape(advanced, state))

    def _in_own_shape(self, function: Callable[[State], Result], state: State) -> Result:
        """The padding that a job shares with larger ones would cost time, and change the order of sums."""
        fitness, course = state.fitness, state.course
        if fitness is None or len(self.shapes) < 2:
            return function(state)

        def on_cropped(shape: Shape) -> Result:
            cropped = course._replace(psi=course.psi[:, : shape.genes])
            return function(State(cropped, state.stopping, fitness.cropped(shape)))

        too_small = sum(jnp.int32(shape.row_genes < fitness.genes) for shape in self.shapes)
        return lax.switch(too_small, [functools.partial(on_cropped, shape) for shape in self.shapes])

    def _advanced(self, state: State, shared: Shared, steps: int | jax.Array) -> Course:
        fitness = fitness_of(state.fitness, shared)
        step = functools.partial(self._step, fitness, state.stopping, shared.settings)
        # In the loop ψ has a last axis of 1, so that it is updated in place and in vectors: see `kept`.
        first, stride = state.course.indexed(None), STRIDE if self.gathers_changes else 1

        def take_stride(course: Course) -> Course:
            if not self.gathers_changes:
                return step(course)
            return _settled(lax.fori_loop(0, stride, lambda _, now: step(now), course))

        def has_work(carry: tuple[jax.Array, Course]) -> jax.Array:
            return (carry[0] < steps) & (carry[1].reason == HALTED).any()

        def take_steps(course: Course) -> Course:
            carry = jnp.int32(0), course
            return lax.while_loop(has_work, lambda now: (now[0] + stride, take_stride(now[1])), carry)[1]

        if self.is_on_host:
            last = natively(take_steps, first) if fitness.is_native else take_steps(first)
        else:
            last = lax.fori_loop(0, steps // stride, lambda _, course: take_stride(course), first)
        return last.indexed(0)

    def finished(self, state: State) -> jax.Array:
        return state.course.reason != HALTED

    def report(self, state: State, shared: Shared) -> tuple[jax.Array | None, Course]:
        """The rounded alleles, unless they are left to the host, and the course."""
        course = state.course._replace(psi=state.course.present, change=None)

        def best_alleles(own: State) -> jax.Array:
            return _padded_like(course.psi, rounded(fitness_of(own.fitness, shared), own.course.present))

        alleles = self._in_own_shape(best_alleles, state) if self.is_on_host else None
        return slots_first((alleles, course))

    def _step(self, fitness: Fitness, stopping: Stopping, marks: Table, course: Course) -> Course:
        """Judge the present state, and move on from it unless the flow stops there."""
        psi, steps = course.indexed(0).present, course.steps
        mean, slopes, averages, steepest = fitness.evaluate(psi)
        if self.has_zeros:  # such an allele never returns, so it offers nothing to wait for
            steepest = fold(larger, jnp.where(psi > 0, slopes, -jnp.inf))
        offers = steepest - averages
        # XLA repeats a long expression only so often, and would rather store its parts.
        mean, gap = kept(mean), sum_rows(kept(offers) if len(psi) > 2 else offers)
        converged = (gap <= stopping.gap) & (steps >= stopping.earliest) | (mean <= 0)
        reason = jnp.where(steps < stopping.max_steps, course.reason, MAX_STEPS)
        reason = kept(jnp.where(converged, CONVERGED, reason))
        running = reason == HALTED
        rate = kept(jnp.where(running, 1 / mean, 0))[:, None]
        moved, change = course.psi, course.change
        if self.updates != "synchronous":
            sweep = functools.partial(_sweep, fitness, self.updates == "components")
            swept = natively(sweep, psi, mean) if fitness.is_simple else sweep(psi, mean)
            moved = jnp.where(running, swept, psi)[..., None]
        elif change is not None:
            gains = (slopes - (kept(averages) if len(psi) > 2 else averages))[..., None]
            change += unfused((change + course.psi) * gains * rate)
        else:
            gains = (slopes - kept(_levels(psi, averages, course.last_mean)))[..., None]
            if len(steps) > 1:
                moved = _replicate(moved, gains, rate, self.has_zeros)
            else:  # a branch, so that the step need not wait for the gap
                moved = jnp.where(running, _replicate(moved, gains, 1 / mean, self.has_zeros), moved)
        records = self._record(course.records, (mean, psi), marks, steps)
        return Course(moved, change, mean, steps + running, reason, records)

    def _record(
        self, records: list[jax.Array], values: tuple[jax.Array, ...], marks: Table, steps: jax.Array
    ) -> list[jax.Array]:
        """Write the state to the next record due, which so ends with its own step or the flow's last."""
        if not records:
            return []
        rows = jnp.searchsorted(marks, steps, method="scan_unrolled")
        values = values[: len(records)]
        if not self.is_on_host:
            return list(map(jax.vmap(put, -1, -1), records, values, [rows] * len(values)))

        def write(slot: jax.Array, records: list[jax.Array]) -> list[jax.Array]:
            return [
                lax.dynamic_update_slice(
                    record,
                    at(value, slot, axis=value.ndim - 1)[None, ..., None],
                    (at(rows, slot), *[jnp.int32(0)] * (value.ndim - 1), slot),
                )
                for record, value in zip(records, values, strict=True)
            ]

        return lax.fori_loop(jnp.int32(0), jnp.int32(len(steps)), write, records)


def _padded_like(psi: jax.Array, values: jax.Array) -> jax.Array:
    """[..., genes, slots] with as many genes as ψ."""
    widths = [(0, 0)] * values.ndim
    widths[-2] = 0, psi.shape[-2] - values.shape[-2]
    return jnp.pad(values, widths)


def _settled(course: Course) -> Course:
    """Add the change to ψ, restoring each gene's sum, and keep what rounding leaves over."""
    assert course.change is not None
    psi, present, running = course.psi, course.present, (course.reason == HALTED)[:, None]
    change = kept(course.change + unfused(present * kept(1 - fold(jnp.add, present))))
    moved = kept(_floored(psi + change))
    left_over = jnp.where(moved == psi + change, change - (moved - psi), 0)
    return course._replace(
        psi=jnp.where(running, moved, psi), change=jnp.where(running, left_over, course.change)
    )


def _floored(psi: jax.Array) -> jax.Array:
    """Underflow would end an allele for good, though it may later be the best."""
    return larger(psi, jnp.finfo(psi.dtype).tiny * 2**24)


def _levels(psi: jax.Array, averages: jax.Array, mean: jax.Array) -> jax.Array:
    """The average slopes, shifted so that a step takes back what rounding has added to each gene's sum.

    Any `mean` up to Pf will do. That of the step before saves waiting for this one's.
    """
    return averages + unfused((fold(jnp.add, psi) - 1) * mean)


def _replicate(psi: jax.Array, gains: jax.Array, rate: jax.Array, has_zeros: bool = True) -> jax.Array:
    """Equation (6) as an increment, given b − Pf and 1/Pf."""
    moved = _floored(psi + unfused(psi * gains * rate))
    return jnp.where(psi > 0, moved, 0) if has_zeros else moved


def _sweep(fitness: Fitness, by_component: bool, psi: jax.Array, mean: jax.Array) -> jax.Array:
    """Update the genes in order, each from the state that those before it left."""

    def update(gene: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        updated, summaries, mean = carry
        # Were the gene read from the array that is written, XLA would copy all of it for each gene.
        slopes, old = fitness.gene_slopes(summaries, gene), at(psi, gene, axis=1)

        def mean_at(new: jax.Array) -> jax.Array:
            return mean + fold(jnp.add, (new - old) * slopes)

        def replicated(now: jax.Array) -> jax.Array:
            gains = slopes - _levels(now, average(now, slopes), mean_at(now))
            moved = _replicate(now, gains, 1 / mean_at(now))
            return jnp.where(mean_at(now) > 0, moved, now)

        def move_component(allele: jax.Array, now: jax.Array) -> jax.Array:
            # The all-zero allele pays for the change, and cannot pay more than it has.
            pair = now[0] + at(now, allele)
            share = jnp.minimum(at(replicated(now), allele), pair)
            return put(put(now, share, allele), pair - share, 0)

        new = lax.fori_loop(1, len(old), move_component, old) if by_component else replicated(old)
        summaries = put(summaries, fitness.summarise(new), gene, axis=1)
        return put(updated, new, gene, axis=1), summaries, mean_at(new)

    carry = psi, fitness.summarise(psi), mean
    return lax.fori_loop(jnp.int32(0), jnp.int32(fitness.genes), update, carry)[0]
