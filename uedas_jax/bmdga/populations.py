"""The finite-population system (Section II of Carpentieri's paper), of which the flow is the limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import ArrayLike, NDArray

from uedas_jax.bmdga.alleles import distributions
from uedas_jax.bmdga.batches import slots_first, slots_last
from uedas_jax.bmdga.fitness import Fitness
from uedas_jax.bmdga.objectives import (
    MAX_STATE,
    Objective,
    check_memory,
    checked_problem,
    scales_of,
    shared_fitness,
)
from uedas_jax.bmdga.placement import anywhere
from uedas_jax.checks import InputError, seed_number, whole_number
from uedas_jax.numerics import streams
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.devices import Fallback
from uedas_jax.scheduler.program import Tiling
from uedas_jax.scheduler.workers import Batch, run_batch
from uedas_jax.xla.loops import put

MAX_POPULATION = 2**30
_BLOCK = 128  # individuals sampled in one step


def finite_system(
    problem: Objective,
    population: int,
    generations: int,
    gene_size: int = 2,
    runs: int = 1,
    seed: int = 0,
    *,
    initial: ArrayLike | None = None,
    first_run: int = 0,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> NDArray:
    """The allele frequencies φ of each run, float64[runs, generations + 1, genes, alleles].

    A generation samples `population` strings, each gene independently from φ, and the next φ is the
    fitness-weighted frequency of each allele among them. If their fitness is all zero, φ stays.

    Args:
        problem: A `Graph` or a `Polynomial`. Its fitness is shifted as for `flow`.
        initial: φ of generation 0, [genes, alleles] or [runs, genes, alleles]. By default it is uniform.
        first_run: The number of the first run, to replay or extend a batch.
    """
    gene_size, genes = checked_problem(problem, gene_size)
    population = whole_number("population", population, 1, MAX_POPULATION)
    generations, runs = whole_number("generations", generations, 0), whole_number("runs", runs)
    seed, first_run = seed_number(seed), whole_number("first_run", first_run, 0, 2**62)
    shape = genes, 2**gene_size
    check_memory(genes * shape[1] * _BLOCK, "gene_size", 4 * MAX_STATE)
    check_memory(genes * shape[1] * (generations + 1), "generations or gene_size", MAX_STATE)
    check_memory(genes * shape[1] * (generations + 1) * runs, "runs or generations")
    first = (
        np.full(shape, 1 / shape[1])
        if initial is None
        else distributions(initial, problem.n, gene_size, "initial")
    )
    if first.shape[:-2] not in ((), (runs,)):
        raise InputError(f"initial must hold one state, or one for each of the {runs} runs")
    first = np.broadcast_to(first, (runs, *shape)).swapaxes(1, 2)

    def jobs(numbers: NDArray) -> tuple[NDArray, NDArray]:
        return first[numbers], streams.job_keys(seed, first_run + numbers, streams.Purpose.POPULATION)

    fitness = shared_fitness(problem, scales_of([problem]), gene_size, genes)
    slot_numbers = (_BLOCK + generations + 1) * first[0].size + _BLOCK * fitness.scratch

    def run_all() -> NDArray:
        chosen, tiles = anywhere(devices, Tiling((1,)), np.float64, slot_numbers, steps=16)
        batch = Batch(PopulationProgram(tiles, generations), runs, jobs, (np.int32(population), fitness))
        return run_batch(batch, chosen, progress)

    return Fallback().attempt(run_all).swapaxes(2, 3)


Shared = tuple[jax.Array, Fitness]  # the size of the population, and the fitness


class State(NamedTuple):
    key: jax.Array
    frequencies: jax.Array  # [alleles, genes]
    tallies: jax.Array  # [alleles, genes]: the fitness of this generation's strings so far, by allele
    sampled: jax.Array
    generation: jax.Array
    history: jax.Array  # [generations + 1, alleles, genes]


@dataclass(frozen=True)
class PopulationProgram:
    """A step samples one block of a run's population, so that any size runs in the same memory and code."""

    tiles: Tiling
    generations: int
    x64 = True

    def tiling(self, device: jax.Device) -> Tiling:
        return self.tiles

    def start(self, jobs: tuple[jax.Array, jax.Array], shared: Shared) -> State:
        first, key = slots_last(jobs)
        zeros = jnp.zeros(key.shape[-1], jnp.int32)
        history = jnp.broadcast_to(first, (self.generations + 1, *first.shape))
        return State(key, first, jnp.zeros_like(first), zeros, zeros, history)

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        def take_steps(run: State) -> State:
            return lax.fori_loop(0, steps, lambda _, run: self._step(run, *shared), run)

        return jax.vmap(take_steps, -1, -1)(state)

    def _step(self, run: State, population: jax.Array, fitness: Fitness) -> State:
        numbers = run.sampled + jnp.arange(_BLOCK, dtype=jnp.int32)
        strings = _sample(run, numbers)
        # The mean fitness of a state that holds one string is that string's fitness.
        values = fitness.evaluate(strings).mean
        # Fractional weights leave a fitness of 0 as rounding error, which must not select.
        values = jnp.where((numbers < population) & (values > fitness.margins.sum()), values, 0)
        tallies = run.tallies + jnp.matmul(strings, values, precision=lax.Precision.HIGHEST)
        totals = tallies.sum(axis=0)
        ends = (run.sampled + _BLOCK >= population) & (run.generation < self.generations)
        frequencies = jnp.where(ends & (totals > 0), tallies / totals, run.frequencies)
        return State(
            run.key,
            frequencies,
            jnp.where(ends, 0, tallies),
            jnp.where(run.sampled + _BLOCK >= population, 0, run.sampled + _BLOCK),
            run.generation + ends,
            put(run.history, frequencies, jnp.minimum(run.generation + 1, self.generations)),
        )

    def finished(self, state: State) -> jax.Array:
        return state.generation == self.generations

    def report(self, state: State, shared: Shared) -> jax.Array:
        return slots_first(state.history)


def _sample(run: State, numbers: jax.Array) -> jax.Array:
    """[alleles, genes, individuals]: 1 for the allele that each individual has, and 0 for the others."""
    genes = run.frequencies.shape[1]
    hashes = jnp.arange(-(-genes // 4), dtype=jnp.uint32)[:, None]
    words = streams.draw(run.key, hashes, numbers.astype(jnp.uint32), run.generation.astype(jnp.uint32))
    words = lax.optimization_barrier(jnp.concatenate(words))[:genes]
    uppers = jnp.cumsum(run.frequencies, axis=0)
    draws = (words.astype(jnp.float64) + 0.5) * 2.0**-32 * uppers[-1, :, None]
    lowers = jnp.concatenate([jnp.zeros_like(uppers[:1]), uppers[:-1]])
    return lax.optimization_barrier(
        ((lowers[..., None] <= draws) & (draws < uppers[..., None])).astype(jnp.float64)
    )
