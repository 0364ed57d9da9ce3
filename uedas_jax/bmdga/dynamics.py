"""The flow's step on a device: equation (6), ψ ← ψ·b/Pf, and its asynchronous variants."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from uedas_jax.bmdga.alleles import fold, sum_rows
from uedas_jax.bmdga.batches import CONVERGED, HALTED, MAX_STEPS, slots_first, slots_last
from uedas_jax.bmdga.fitness import Fitness, advantages
from uedas_jax.deferred import Array
from uedas_jax.engine.program import Tiling, Tree

UPDATES = ("synchronous", "genes", "components")


class Stopping(NamedTuple):
    """A flow has converged once its gap is at most `gap`, from step `earliest` on."""

    gap: Array
    earliest: Array


class Settings(NamedTuple):
    max_steps: Array
    marks: Array  # int32[records]: the ascending steps to record, none if nothing is recorded


class State(NamedTuple):
    psi: Array
    steps: Array
    reason: Array  # HALTED while the job runs
    records: Any  # ψ [records, genes, alleles, slots] and Pf [records, slots], NaN until written
    stopping: Stopping
    fitness: Any


@dataclass(frozen=True)
class FlowProgram:
    updates: str
    x64: bool

    def tiling(self, device: jax.Device) -> Tiling:
        if device.platform != "cpu":
            return Tiling((256,), fixed_steps=64 if self.updates == "synchronous" else 1)
        return Tiling((8 if self.x64 else 16,), refill_cost=8)

    def start(self, jobs: Tree, shared: Tree) -> State:
        (psi, stopping), own = slots_last(jobs)
        zeros, marks = jnp.zeros(psi.shape[-1], jnp.int32), len(shared[0].marks)
        records = [jnp.full((marks, *like.shape), jnp.nan, psi.dtype) for like in (psi, zeros) if marks]
        return State(psi, zeros, zeros + HALTED, records, stopping, own)

    def advance(self, state: State, shared: Tree, steps: int | jax.Array) -> State:
        settings, fitness = shared[0], state.fitness or shared[1]
        return lax.fori_loop(0, steps, lambda _, state: self._step(state, fitness, settings), state)

    def _step(self, state: State, fitness: Fitness, settings: Settings) -> State:
        """Judge the present state, and move on from it unless the flow stops there."""
        psi = state.psi
        mean, slopes = fitness.evaluate(psi)
        gains = lax.optimization_barrier(advantages(psi, slopes))
        # An allele of probability zero never returns, so it offers nothing to wait for.
        gap = sum_rows(fold(jnp.maximum, jnp.where(psi > 0, gains, 0)))[0]
        mean = lax.optimization_barrier(mean)
        converged = (gap <= state.stopping.gap) & (state.steps >= state.stopping.earliest) | (mean <= 0)
        reason = jnp.where(state.steps < settings.max_steps, state.reason, MAX_STEPS)
        reason = lax.optimization_barrier(jnp.where(converged, CONVERGED, reason))
        running = reason == HALTED
        if self.updates == "synchronous":
            moved = _replicate(psi, gains, mean)
        else:
            moved = _sweep(fitness, psi, mean, self.updates == "components")
        return state._replace(
            psi=jnp.where(running, moved, psi),
            steps=state.steps + running,
            reason=reason,
            records=_record(state, mean, settings.marks),
        )

    def finished(self, state: State) -> jax.Array:
        return state.reason != HALTED

    def report(self, state: State, shared: Tree) -> Tree:
        return slots_first((state.psi, state.steps, state.reason, state.records))


def _replicate(psi: jax.Array, gains: jax.Array, mean: jax.Array) -> jax.Array:
    """Equation (6) as an increment, which also takes back what rounding has added to each gene's sum."""
    moved = psi + psi * (gains * (1 / mean) + (1 - fold(jnp.add, psi)))
    # Underflow would end an allele for good, though it may later be the best.
    floor = jnp.finfo(psi.dtype).tiny * 2**24
    return jnp.where(psi > 0, jnp.maximum(moved, floor), 0)


def _sweep(fitness: Fitness, psi: jax.Array, mean: jax.Array, by_component: bool) -> jax.Array:
    """Update the genes in order, each from the state that those before it left."""

    def update(gene: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        psi, summaries, mean = carry
        slopes, old = fitness.gene_slopes(summaries, gene), psi[gene]

        def mean_at(new: jax.Array) -> jax.Array:
            return mean + fold(jnp.add, (new - old) * slopes)[0]

        def replicated(now: jax.Array) -> jax.Array:
            return jnp.where(mean_at(now) > 0, _replicate(now, advantages(now, slopes), mean_at(now)), now)

        def move_component(allele: jax.Array, now: jax.Array) -> jax.Array:
            # The all-zero allele pays for the change, and cannot pay more than it has.
            pair = now[0] + now[allele]
            share = jnp.minimum(replicated(now)[allele], pair)
            return now.at[allele].set(share).at[0].set(pair - share)

        new = lax.fori_loop(1, len(old), move_component, old) if by_component else replicated(old)
        new = lax.optimization_barrier(new)
        return psi.at[gene].set(new), summaries.at[gene].set(fitness.summarise(new)), mean_at(new)

    return lax.fori_loop(jnp.int32(0), jnp.int32(len(psi)), update, (psi, fitness.summarise(psi), mean))[0]


def _record(state: State, mean: jax.Array, marks: jax.Array) -> list[jax.Array]:
    """Write the state to the next record due, which so ends with its own step or the flow's last."""
    if not state.records:
        return []
    rows, slots = jnp.searchsorted(marks, state.steps), jnp.arange(len(mean))
    return [
        record.at[rows, ..., slots].set(value, mode="drop")
        for record, value in zip(state.records, slots_first((state.psi, mean)), strict=True)
    ]
