"""From the problems that a user lists to the scheduler's batches, and back to one result."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from uedas_jax.bmdga.alleles import bits_of
from uedas_jax.bmdga.cuts import Cut, count_cuts, own_cuts
from uedas_jax.bmdga.fitness import Fitness
from uedas_jax.bmdga.matrices import Shape, own_shape, shared_genes
from uedas_jax.bmdga.objectives import (
    Objective,
    check_memory,
    checked_problem,
    checked_size,
    scales_of,
    shared_fitness,
)
from uedas_jax.bmdga.placement import ALONE, BRIEF, Devices, are_cpus
from uedas_jax.checks import InputError, seed_number, whole_number
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import Table
from uedas_jax.numerics import streams
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.program import Program, Tiling
from uedas_jax.scheduler.tiles import Batch, Reports
from uedas_jax.scheduler.workers import Task, run_tasks

Arrays = TypeVar("Arrays")  # any pytree

SMALL_GRAPH = 128  # up to this many vertices a job brings its own matrix
_WIDE_STATE = 2**18
_BATCHES_AT_ONCE = 3  # on a CPU, so that no core waits for a straggler

FLOW_STOP_REASONS = ("skipped", "halted", "converged", "max_steps")
SKIPPED, HALTED, CONVERGED, MAX_STEPS = range(4)


@dataclass(frozen=True, eq=False)
class Cuts:
    """What `flow` and `network` found. Problems smaller than the largest are padded with zeros.

    Attributes:
        cuts: [graphs, starts], recomputed from the partitions. For a polynomial, its value.
        partitions: int8[graphs, starts, n].
        steps: [graphs, starts]: a flow's steps, or the network's sweeps.
        stop_reason: [graphs, starts]: "converged" or "max_steps"; or, once `halt` was set, "halted" for
            a job that was running and "skipped", with a partition of zeros, for one that had not begun.
        psi: [graphs, starts, genes, alleles]: a flow's last state, if it was recorded.
        trajectory: [graphs, starts, records, genes, alleles]: its states at the recorded steps.
        mean_fitness: [graphs, starts, records]: their expected cuts, Pf − C.
    """

    cuts: NDArray
    partitions: NDArray
    steps: NDArray
    stop_reason: NDArray
    psi: NDArray | None = None
    trajectory: NDArray | None = None
    mean_fitness: NDArray | None = None

    def __repr__(self) -> str:
        graphs, starts = self.cuts.shape
        return f"<Cuts of {graphs:,} graphs × {starts:,} starts, mean {self.cuts.mean():.6g}>"


class Job(NamedTuple, Generic[Arrays]):
    psi: Table  # [jobs, alleles, genes]
    details: Arrays
    fitness: Cut | None = None


class Shared(NamedTuple):
    settings: Table
    fitness: Fitness | None  # None if each job has its own


class Group(NamedTuple):
    """Problems that share tiles. Each one's shape and type depend on that problem alone."""

    members: NDArray
    genes: int
    shapes: tuple[Shape, ...]  # of the jobs' own matrices, ascending; they travel padded to the last
    dtype: type
    fitness: Fitness | None  # if all jobs share one instead


class Places(NamedTuple):
    """Where some jobs stand in [graphs, starts]."""

    graphs: NDArray
    starts: NDArray


class Jobs:
    """Several starts on each of several problems."""

    def __init__(
        self, problems: Any, gene_size: int, starts: int, seed: int, first_graph: int, first_start: int
    ) -> None:
        is_listed = isinstance(problems, Iterable) and not hasattr(problems, "number_of_nodes")
        self.problems: list[Objective] = list(problems) if is_listed else [problems]
        if not self.problems:
            raise InputError("there are no graphs; give one Graph or a list of them")
        sizes = np.array([checked_size(problem) for problem in self.problems])
        self.gene_size, genes = checked_problem(self.problems[sizes.argmax()], gene_size)
        self.sizes, self._genes = sizes, np.maximum(1, -(-sizes // self.gene_size))
        self.n = int(sizes.max())
        self.shape = len(self.problems), whole_number("starts", starts, 1, 2**31)
        self.psi_shape = *self.shape, genes, 2**self.gene_size
        check_memory(math.prod(self.psi_shape), "starts, gene_size or the number of graphs")
        self._seed = seed_number(seed)
        self._first_graph = whole_number("first_graph", first_graph, 0, 2**62)
        self._first_start = whole_number("first_start", first_start, 0, 2**31)
        self.is_graph = np.array([isinstance(problem, Graph) for problem in self.problems])
        self._has_own_matrix = self.is_graph & (sizes <= SMALL_GRAPH)
        self.scales = scales_of(self.problems)

    def for_each_job(self, values: NDArray, axes: int) -> NDArray:
        """A user's initial values, whose last `axes` axes describe one job, as [graphs, starts, ...]."""
        try:
            return np.broadcast_to(values, (*self.shape, *values.shape[-axes:]))
        except ValueError:
            raise InputError(
                f"initial holds states of shape {list(values.shape[:-axes])}, which does not fit "
                f"[graphs, starts] = {list(self.shape)}; set starts to match"
            ) from None

    def keys(self, purpose: streams.Purpose) -> NDArray:
        """uint32[graphs, starts, 2]."""
        graphs, starts = np.indices(self.shape).reshape(2, -1)
        keys = streams.job_keys(self._seed, self._first_graph + graphs, purpose, self._first_start + starts)
        return keys.reshape(*self.shape, 2)

    def words(self, keys: NDArray, count: int) -> NDArray:
        """uint32[jobs, count]: random words of each job's own, different for each gene size."""
        counter = np.arange(-(-count // 4), dtype=np.uint32)
        words = streams.draw(keys.T[:, :, None], counter, np.uint32(self.gene_size))
        return np.stack(words, axis=-1).reshape(len(keys), -1)[:, :count]

    def groups(
        self, is_single: NDArray, grains: NDArray | int, mixes_shapes: bool = False
    ) -> Iterator[Group]:
        """`is_single` marks those in float32. Small graphs are padded to a multiple of `grains` vertices.

        With `mixes_shapes`, a group takes all shapes between two powers of two.
        """
        rows, genes = own_shape(self._genes, self.gene_size, grains)
        classes = np.frexp(rows - 1)[1] if mixes_shapes else rows
        kinds = 4 * classes + 2 * self.scales.is_unweighted + is_single
        kinds = np.where(self._has_own_matrix, kinds, ~np.arange(len(rows)))
        order = np.argsort(-kinds, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            i = int(members[0])
            dtype = np.float32 if is_single[i] else np.float64
            if self._has_own_matrix[i]:
                examples = members[np.unique(rows[members], return_index=True)[1]]
                shapes = tuple(map(Shape, rows[examples].tolist(), genes[examples].tolist()))
                yield Group(members, shapes[-1].genes, shapes, dtype, None)
            else:
                count = int(self._genes[i])
                count = shared_genes(count, self.gene_size) if self.is_graph[i] else count
                fitness = shared_fitness(self.problems[i], self.scales.of([i]), self.gene_size, count, dtype)
                yield Group(members, count, (), dtype, fitness)

    def fits_wide_tile(self, group: Group) -> bool:
        """Whether many slots can share the fitness, in little memory even if most are idle."""
        return group.fitness is not None and group.genes * 2**self.gene_size <= _WIDE_STATE

    def lone_tiling(self, group: Group) -> Tiling:
        return BRIEF if group.fitness is None and self.gene_size <= 2 else ALONE

    def run(
        self,
        groups: Iterable[Group],
        plan: Callable[[Group], tuple[Program, Devices]],
        describe: Callable[[Places, int], tuple[NDArray, object]],
        settings: NDArray,
        devices: Devices,
        halt: threading.Event | None,
        progress: Progress | None,
        read: Callable[[Group, Places, Any], tuple[NDArray, ...]] = lambda group, places, report: report,
    ) -> Cuts:
        """Runs each group with the program and the devices that `plan` gives it.

        `describe(places, genes)` gives the jobs' first ψ and whatever else they need, and `read` makes the
        reports of finished jobs into their alleles, steps and reasons to stop.
        """
        alleles = np.zeros(self.psi_shape[:-1], np.int32)
        steps, reasons = np.zeros(self.shape, np.int64), np.full(self.shape, SKIPPED, np.int8)
        done, halt = 0, halt or threading.Event()

        def finished(group: Group, reports: Reports) -> None:
            nonlocal done
            if len(reports.jobs):
                places = self._places(group, reports.jobs)
                last, steps[places], reasons[places] = read(group, places, reports.values)
                store(alleles, places, last)
            done += len(reports.jobs)
            if progress:
                progress(done, steps.size)

        def task(group: Group) -> Task:
            count, (program, chosen) = len(group.members) * self.shape[1], plan(group)
            jobs = functools.partial(self._describe, group, describe)
            batch = Batch(program, count, jobs, Shared(settings, group.fitness), halt)
            return Task(batch, chosen, functools.partial(finished, group))

        wanted = itertools.takewhile(lambda _: not halt.is_set(), groups)
        run_tasks(map(task, wanted), _BATCHES_AT_ONCE if are_cpus(devices) else 1)
        return self._result(alleles, steps, reasons)

    def _places(self, group: Group, numbers: NDArray) -> Places:
        return Places(group.members[numbers // self.shape[1]], numbers % self.shape[1])

    def _describe(self, group: Group, describe: Callable, numbers: NDArray) -> Job:
        places = self._places(group, numbers)
        genes, alleles = min(group.genes, self.psi_shape[2]), self.psi_shape[3]
        first, details = describe(places, genes)
        # Padding genes are uniform and touch no edge, so they never move and their spins are exactly 0.
        psi = np.full((len(numbers), alleles, group.genes), 1 / alleles, group.dtype)
        np.copyto(psi[..., :genes], first.swapaxes(1, 2), where=self.is_used(places, genes)[:, None])
        return Job(psi, details, self.own_fitness(group, places.graphs))

    def is_used(self, places: Places, genes: int) -> NDArray:
        """bool[jobs, genes]: False for padding."""
        return np.arange(genes) < self._genes[places.graphs, None]

    def own_fitness(self, group: Group, graphs: NDArray) -> Cut | None:
        if group.fitness is not None:
            return None
        distinct, rows = np.unique(graphs, return_inverse=True)
        problems: list[Any] = [self.problems[i] for i in distinct.tolist()]
        scales, used = self.scales.of(distinct), self._genes[distinct]
        cuts = own_cuts(problems, scales, self.gene_size, used, group.shapes[-1], group.dtype)
        return cuts if np.array_equal(distinct, graphs) else jax.tree.map(lambda table: table[rows], cuts)

    def _result(self, alleles: NDArray, steps: NDArray, reasons: NDArray) -> Cuts:
        partitions = bits_of(alleles, self.gene_size)[..., : self.n]
        partitions *= np.arange(self.n) < self.sizes[:, None, None]
        graphs: list[Any] = self.problems
        if self.shape[1] == 1 and (self.scales.is_unweighted & (self.scales.unit == 1)).all():
            cuts = count_cuts(graphs, np.ascontiguousarray(partitions[:, 0]))[:, None]
        else:
            cuts = np.array(
                [
                    (problem.cut if isinstance(problem, Graph) else problem)(sides[:, : problem.n].view(bool))
                    for problem, sides in zip(self.problems, partitions, strict=True)
                ]
            )
        return Cuts(cuts, partitions, steps, np.array(FLOW_STOP_REASONS)[reasons])


def on_device(jobs: Job[Arrays]) -> tuple[jax.Array, Arrays, Cut | None]:
    """With the slots last, and compact matrices in ψ's type."""
    psi, details, own = slots_last(jobs)
    own = jax.tree.map(lambda leaf: leaf.astype(psi.dtype) if leaf.dtype == np.int8 else leaf, own)
    return jnp.asarray(psi), details, own


def fitness_of(own: Cut | None, shared: Shared) -> Fitness:
    fitness = own or shared.fitness
    assert fitness is not None
    return fitness


def store(whole: NDArray, places: Places, rows: NDArray) -> None:
    """Write jobs' rows to [graphs, starts, ...], where either side may have more padding genes."""
    common: Any = [slice(min(sizes)) for sizes in zip(whole.shape[2:], rows.shape[1:], strict=True)]
    whole[*places, *common] = rows[:, *common]


def slots_first(arrays: Arrays) -> Arrays:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), arrays)


def slots_last(arrays: Arrays) -> Arrays:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), arrays)
