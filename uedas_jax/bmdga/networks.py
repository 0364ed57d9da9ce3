"""The discrete network 2DNN (Section VI of Carpentieri's paper), whose sweep also rounds a flow."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike, NDArray

from uedas_jax.bmdga.alleles import alleles_of, one_hot
from uedas_jax.bmdga.batches import (
    CONVERGED,
    HALTED,
    MAX_STEPS,
    Cuts,
    Group,
    Job,
    Jobs,
    Places,
    Shared,
    fitness_of,
    on_device,
    slots_first,
)
from uedas_jax.bmdga.cuts import Cut
from uedas_jax.bmdga.fitness import Fitness
from uedas_jax.bmdga.objectives import Objective
from uedas_jax.bmdga.placement import WIDE, Devices
from uedas_jax.checks import whole_number
from uedas_jax.numerics.streams import Purpose
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.devices import host_devices
from uedas_jax.scheduler.program import Tiling
from uedas_jax.xla.loops import at, fold, natively, put

MAX_SWEEPS = 10_000
_GRAIN = 32  # a few sweeps are quick, so it pays more to compile few shapes
_UNDECIDED = -1


def network(
    graphs: Objective | Sequence[Objective],
    gene_size: int = 2,
    starts: int = 1,
    seed: int = 0,
    *,
    initial: ArrayLike | None = None,
    max_steps: int = MAX_SWEEPS,
    first_graph: int = 0,
    first_start: int = 0,
    halt: threading.Event | None = None,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Cuts:
    """Sweep the genes in order, giving each its best allele, until a sweep changes nothing.

    A gene keeps its allele if that is a maximiser and otherwise takes the first maximiser, so the
    fitness never falls. With `gene_size=1` this is Hopfield's network. It always runs on the host's CPU.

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
    if initial is None:
        keys = jobs.keys(Purpose.NETWORK)
    else:
        given = jobs.for_each_job(alleles_of(initial, jobs.n, jobs.gene_size, "initial"), axes=1)

    def describe(places: Places, genes: int) -> tuple[NDArray, None]:
        if initial is None:
            first = jobs.words(keys[places], genes) >> np.uint32(32 - jobs.gene_size)
        else:
            first = given[*places, :genes]
        return one_hot(first, jobs.gene_size), None

    host, limit = host_devices(devices), np.array(max_steps, np.int32)

    def plan(group: Group) -> tuple[NetworkProgram, Devices]:
        return NetworkProgram(WIDE if jobs.fits_wide_tile(group) else jobs.lone_tiling(group)), host

    groups = jobs.groups(np.zeros(len(jobs.problems), bool), _GRAIN)
    return jobs.run(groups, plan, describe, limit, host, halt, progress)


class State(NamedTuple):
    summaries: jax.Array  # [k, genes, slots]
    alleles: jax.Array  # int32[genes, slots]
    sweeps: jax.Array
    reason: jax.Array  # HALTED while the job runs
    fitness: Cut | None


@dataclass(frozen=True)
class NetworkProgram:
    """A step is a sweep. It works in float64, where whole weights tie exactly."""

    tiles: Tiling
    x64 = True

    def tiling(self, device: jax.Device) -> Tiling:
        return self.tiles

    def start(self, jobs: Job[None], shared: Shared) -> State:
        psi, _, own = on_device(jobs)
        numbers = jnp.arange(len(psi), dtype=jnp.int32)[:, None, None]
        alleles = fold(jnp.maximum, jnp.where(psi == 1, numbers, 0))
        zeros = jnp.zeros(psi.shape[-1], jnp.int32)
        return State(fitness_of(own, shared).summarise(psi), alleles, zeros, zeros + HALTED, own)

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        max_sweeps, fitness = shared.settings, fitness_of(state.fitness, shared)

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

    def report(self, state: State, shared: Shared) -> tuple[jax.Array, jax.Array, jax.Array]:
        return slots_first((state.alleles, state.sweeps, state.reason))


def rounded(fitness: Fitness, psi: jax.Array) -> jax.Array:
    """int32[genes, slots]: one gene at a time, the best allele given the rest. Its fitness is at least Pf."""
    return _sweep(fitness, fitness.summarise(psi), jnp.full(psi.shape[1:], _UNDECIDED, jnp.int32))[1]


def _sweep(fitness: Fitness, summaries: jax.Array, alleles: jax.Array) -> tuple[jax.Array, jax.Array]:
    def update(gene: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        summaries, alleles = carry
        slopes = fitness.gene_slopes(summaries, gene)
        numbers = jnp.arange(len(slopes), dtype=jnp.int32)[:, None]
        current = at(alleles, gene)
        is_best = slopes >= fold(jnp.maximum, slopes) - at(fitness.margins, gene)
        first = fold(jnp.minimum, jnp.where(is_best, jnp.where(numbers == current, -1, numbers), len(slopes)))
        alleles = put(alleles, jnp.where(first < 0, current, first), gene)
        summary = fitness.summarise((numbers == at(alleles, gene)).astype(summaries.dtype))
        return put(summaries, summary, gene, axis=1), alleles

    def all_genes(*carry: jax.Array) -> tuple[jax.Array, jax.Array]:
        return lax.fori_loop(jnp.int32(0), jnp.int32(fitness.genes), update, carry)

    return natively(all_genes, summaries, alleles) if fitness.is_simple else all_genes(summaries, alleles)
