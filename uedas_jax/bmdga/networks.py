"""The discrete network 2DNN (Section VI of Carpentieri's paper), whose sweep also rounds a flow."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike, NDArray

from uedas_jax.bmdga.alleles import alleles_of, fold, one_hot
from uedas_jax.bmdga.batches import CONVERGED, HALTED, MAX_STEPS, Cuts, Jobs, Problem, slots_first, slots_last
from uedas_jax.bmdga.fitness import Fitness
from uedas_jax.checks import whole_number
from uedas_jax.deferred import Array
from uedas_jax.engine.program import Tiling, Tree
from uedas_jax.engine.scheduler import Progress
from uedas_jax.streams import Purpose

_UNDECIDED = -1


def network(
    graphs: Problem | Sequence[Problem],
    gene_size: int = 2,
    starts: int = 1,
    seed: int = 0,
    *,
    initial: ArrayLike | None = None,
    max_steps: int = 10_000,
    first_graph: int = 0,
    first_start: int = 0,
    halt: threading.Event | None = None,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Cuts:
    """Sweep the genes in order, giving each its best allele, until a sweep changes nothing.

    A gene keeps its allele if that is a maximiser and otherwise takes the first maximiser, so the
    fitness never falls. With `gene_size=1` this is Hopfield's network.

    Args:
        graphs: A `Graph` or a `Polynomial`, or a sequence of them.
        initial: Partitions [n], [starts, n] or [graphs, starts, n]. By default they are random.
        max_steps: The most sweeps.
        first_graph, first_start: The numbers of the first graph and start, to replay or extend a batch.
        halt: Once set, running jobs are reported as they stand and no more are started.
        progress: Called with the jobs done and the jobs in all.
    """
    jobs = Jobs(graphs, gene_size, starts, seed, first_graph, first_start)
    max_steps = whole_number("max_steps", max_steps, 1, 2**31 - 1)
    if initial is not None:
        given = jobs.for_each_job(alleles_of(initial, jobs.n, jobs.gene_size, "initial"), axes=1)

    def first_states(graphs: NDArray, starts: NDArray, genes: int) -> NDArray:
        if initial is not None:
            return one_hot(given[graphs, starts, :genes], jobs.gene_size)
        words = jobs.words(graphs, starts, genes, Purpose.NETWORK)
        return one_hot(words >> np.uint32(32 - jobs.gene_size), jobs.gene_size)

    return jobs.result(*sweep_jobs(jobs, first_states, max_steps, devices, halt, progress))


def sweep_jobs(
    jobs: Jobs,
    first_states: Callable[[NDArray, NDArray, int], NDArray],
    max_sweeps: int,
    devices: Sequence[jax.Device] | None,
    halt: threading.Event | None = None,
    progress: Progress | None = None,
    chosen: NDArray | None = None,
) -> tuple[NDArray, NDArray, NDArray]:
    """Each job's alleles, sweeps and stop reason, from the ψ that `first_states` gives."""
    alleles = np.zeros(jobs.psi_shape[:-1], np.int32)
    sweeps, reasons = np.zeros(jobs.shape, np.int64), np.zeros(jobs.shape, np.int8)
    done = 0
    for group in jobs.groups([np.float64] * len(jobs.problems)):

        def describe(graphs: NDArray, starts: NDArray, genes: int = group.genes) -> NDArray:
            return first_states(graphs, starts, genes)

        reports = jobs.run(group, NetworkProgram(), describe, np.int32(max_sweeps), devices, halt, chosen)
        for places, report in reports:
            alleles[*places, : group.genes], sweeps[places], reasons[places] = report
            done += len(places[0])
            if progress:
                progress(done, sweeps.size)
    return alleles, sweeps, reasons


class State(NamedTuple):
    summaries: Array  # [genes, k, slots]
    alleles: Array  # int32[genes, slots]
    sweeps: Array
    reason: Array  # HALTED while the job runs
    fitness: Any


@dataclass(frozen=True)
class NetworkProgram:
    """A step is a sweep. It works in float64, where whole weights tie exactly."""

    x64 = True

    def tiling(self, device: jax.Device) -> Tiling:
        return Tiling((32,), refill_cost=1) if device.platform == "cpu" else Tiling((256,), fixed_steps=1)

    def start(self, jobs: Tree, shared: Tree) -> State:
        psi, own = slots_last(jobs)
        numbers = jnp.arange(psi.shape[1], dtype=jnp.int32)[:, None]
        alleles = fold(jnp.maximum, jnp.where(psi == 1, numbers, _UNDECIDED))[:, 0]
        zeros = jnp.zeros(psi.shape[-1], jnp.int32)
        return State((own or shared[1]).summarise(psi), alleles, zeros, zeros + HALTED, own)

    def advance(self, state: State, shared: Tree, steps: int | jax.Array) -> State:
        max_sweeps, fitness = shared[0], state.fitness or shared[1]

        def step(carry: tuple[jax.Array, State]) -> tuple[jax.Array, State]:
            taken, old = carry
            running = old.reason == HALTED
            summaries, alleles = _sweep(fitness, old.summaries, old.alleles)
            sweeps = old.sweeps + running
            reason = jnp.where(sweeps < max_sweeps, old.reason, MAX_STEPS)
            reason = jnp.where((alleles == old.alleles).all(axis=0), CONVERGED, reason)
            # A finished job keeps its alleles; its summaries are never read again.
            alleles, reason = jnp.where(running, alleles, old.alleles), jnp.where(running, reason, old.reason)
            return taken + 1, State(summaries, alleles, sweeps, reason, old.fitness)

        def has_work(carry: tuple[jax.Array, State]) -> jax.Array:
            return (carry[0] < steps) & (carry[1].reason == HALTED).any()

        return lax.while_loop(has_work, step, (jnp.int32(0), state))[1]

    def finished(self, state: State) -> jax.Array:
        return state.reason != HALTED

    def report(self, state: State, shared: Tree) -> Tree:
        return slots_first((state.alleles, state.sweeps, state.reason))


def _sweep(fitness: Fitness, summaries: jax.Array, alleles: jax.Array) -> tuple[jax.Array, jax.Array]:
    def update(gene: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        summaries, alleles = carry
        slopes = fitness.gene_slopes(summaries, gene)
        numbers = jnp.arange(len(slopes), dtype=jnp.int32)[:, None]
        current, margin = (lax.dynamic_slice_in_dim(rows, gene, 1) for rows in (alleles, fitness.margins))
        is_best = slopes >= fold(jnp.maximum, slopes) - margin
        preference = jnp.where(is_best, jnp.where(numbers == current, -1, numbers), len(slopes))
        first = fold(jnp.minimum, preference)
        chosen = lax.optimization_barrier(jnp.where(first < 0, current, first))
        summary = fitness.summarise((numbers == chosen).astype(summaries.dtype))
        return (
            lax.dynamic_update_index_in_dim(summaries, summary, gene, 0),
            lax.dynamic_update_index_in_dim(alleles, chosen, gene, 0),
        )

    return lax.fori_loop(jnp.int32(0), jnp.int32(len(alleles)), update, (summaries, alleles))
