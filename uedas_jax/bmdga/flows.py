"""The infinite-population flow of Carpentieri's paper: 1BGSC, 2BGSC and larger genes."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.bmdga.alleles import distributions
from uedas_jax.bmdga.batches import SMALL_GRAPH, Cuts, Group, Job, Jobs, Places, Shared, store
from uedas_jax.bmdga.dynamics import STRIDE, UPDATES, FlowProgram, Stopping
from uedas_jax.bmdga.objectives import Objective, check_memory
from uedas_jax.bmdga.placement import ALONE, WIDE, Devices, anywhere, are_cpus
from uedas_jax.checks import InputError, one_of, real_number, whole_number
from uedas_jax.graphs.graph import Graph
from uedas_jax.numerics.streams import Purpose
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.devices import Fallback, host_devices
from uedas_jax.scheduler.program import Tiling
from uedas_jax.scheduler.tiles import Batch
from uedas_jax.scheduler.workers import run_batch

MAX_PERTURBATION = 0.08  # below 1/12, so that the all-zero allele keeps some probability
_MAX_STEPS = 2**31 - 1
_TILE_COPIES = 32  # of each record, on the devices
_VECTOR_BYTES = 32


def flow(
    graphs: Objective | Sequence[Objective],
    gene_size: int = 2,
    starts: int = 1,
    seed: int = 0,
    *,
    perturbation: float = 0.01,
    tolerance: float = 0.01,
    max_steps: int | None = None,
    updates: str = "synchronous",
    initial: ArrayLike | None = None,
    record: bool | Sequence[int] = False,
    trajectory: bool = True,
    first_graph: int = 0,
    first_start: int = 0,
    halt: threading.Event | None = None,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Cuts:
    """Follow ψ ← ψ·b/Pf until it levels off, then fix one gene at a time to its best allele.

    Here ψ[k, z] is the probability of allele z in gene k, b[k, z] = E[f | gene k = z] and Pf = E[f].

    Args:
        graphs: A `Graph` or a `Polynomial`, or a sequence of them.
        gene_size: 1 for 1BGSC, 2 for 2BGSC, and so on up to 16.
        perturbation: Each allele but the all-zero one starts within this distance of 2^−gene_size.
            It is scaled down for genes of more than two bits.
        tolerance: Stop when Σ_k (max_z b − Pf) is at most this times the mean magnitude of a weight.
        max_steps: By default 10¹⁰/(vertices + edges), kept between 10⁴ and 10⁶.
        updates: "synchronous"; "genes", one gene at a time; or "components", one ψ[k, z] at a time.
        initial: ψ to start from, [genes, alleles], [starts, …] or [graphs, starts, …].
        record: True keeps the last ψ. Ascending steps, such as `range(100)`, also keep ψ and the mean
            fitness after each of them; a flow that has stopped repeats its last.
        trajectory: False keeps only the mean fitness at those steps, which needs far less memory.
        first_graph, first_start: The numbers of the first graph and start, to replay or extend a batch.
        halt: Once set, running flows are rounded as they stand and no more are started.
        progress: Called with the jobs done and the jobs in all.
    """
    jobs = Jobs(graphs, gene_size, starts, seed, first_graph, first_start)
    alleles = 2**jobs.gene_size
    perturbation = real_number("perturbation", perturbation, 0, MAX_PERTURBATION)
    spread = perturbation * min(1, 12 / (alleles * (alleles - 1)))
    tolerance, updates = real_number("tolerance", tolerance, 0, 1e6), one_of("updates", updates, UPDATES)
    if max_steps is not None:
        max_steps = whole_number("max_steps", max_steps, 0, _MAX_STEPS)
    marks = _marks(record, jobs, trajectory)
    records_psi = bool(trajectory and len(marks))
    if initial is None:
        keys = jobs.keys(Purpose.FLOW)
    else:
        given = jobs.for_each_job(distributions(initial, jobs.n, jobs.gene_size, "initial"), axes=2)
        spread = 0.0
    gaps, earliest = tolerance * jobs.scales.typical, _earliest_stops(jobs, spread)
    limits = _step_limits(jobs, max_steps)
    is_single = _is_single_enough(jobs, spread, tolerance)
    gathers = ~is_single & _can_gather(jobs, spread, tolerance) & (updates == "synchronous")
    is_single |= gathers

    def plan(group: Group) -> tuple[FlowProgram, Devices]:
        chosen, tiles = _placement(jobs, group, devices, updates, len(marks) if records_psi else 0)
        options = initial is not None, group.dtype is np.float64, bool(gathers[group.members[0]])
        return FlowProgram(tiles, updates, records_psi, *options, group.shapes), chosen

    def describe(places: Places, genes: int) -> tuple[NDArray, Stopping]:
        graphs = places.graphs
        first = _perturbed(jobs, keys[places], genes, spread) if initial is None else given[*places, :genes]
        gap = gaps[graphs].astype(np.float32 if is_single[graphs[0]] else np.float64)
        return first, Stopping(gap, earliest[graphs], limits[graphs])

    def run_all() -> Cuts:
        """After a failure every flow begins again, so that all round alike."""
        recorded = {} if record is False else {"psi": np.zeros(jobs.psi_shape)}
        if records_psi:
            recorded["trajectory"] = np.zeros((*jobs.shape, len(marks), *jobs.psi_shape[2:]))
        if len(marks):
            recorded["mean_fitness"] = np.zeros((*jobs.shape, len(marks)))

        def read(group: Group, places: Places, report: tuple[NDArray | None, Any]) -> tuple[NDArray, ...]:
            alleles, course = report
            if recorded:
                for name, rows in _records(jobs, places, course).items():
                    store(recorded[name], places, rows)
            if alleles is None:
                alleles = _round_on_host(jobs, group, places, course.psi, devices)
            return alleles, course.steps, course.reason

        mixes_shapes = are_cpus(devices) and updates == "synchronous" and not records_psi
        groups = jobs.groups(is_single, np.where(jobs.sizes <= 64, 8, 16), mixes_shapes)
        return replace(jobs.run(groups, plan, describe, marks, devices, halt, progress, read), **recorded)

    return Fallback().attempt(run_all)


def _placement(
    jobs: Jobs, group: Group, devices: Devices, updates: str, recorded_states: int
) -> tuple[Devices, Tiling]:
    tiling = jobs.lone_tiling(group) if updates == "synchronous" else ALONE
    if group.fitness and jobs.fits_wide_tile(group):
        if not jobs.is_graph[group.members[0]]:
            tiling = WIDE
        elif group.fitness.is_native and updates == "synchronous":
            # Starts on a sparse graph share the reading of its edges. They round alike in either width.
            tiling = Tiling(
                (1, _VECTOR_BYTES // np.dtype(group.dtype).itemsize), step_overhead=2, refill_cost=30
            )
    if updates != "synchronous":
        return host_devices(devices), tiling
    scratch = group.fitness.scratch if group.fitness else math.prod(group.shapes[-1]) * jobs.gene_size**2
    numbers = (1 + recorded_states) * group.genes * 2**jobs.gene_size + scratch
    return anywhere(devices, tiling, group.dtype, numbers, steps=64)


def _round_on_host(jobs: Jobs, group: Group, places: Places, psi: NDArray, devices: Devices) -> NDArray:
    """As flows of no steps."""

    def describe(rows: NDArray) -> Job[Stopping]:
        zeros = np.zeros(len(rows), np.int32)
        stopping = Stopping(zeros.astype(psi.dtype), zeros, zeros)
        return Job(psi[rows], stopping, jobs.own_fitness(group, places.graphs[rows]))

    program = FlowProgram(ALONE, "synchronous", False, False, group.dtype is np.float64)
    batch = Batch(program, len(psi), describe, Shared(np.zeros(0, np.int32), group.fitness))
    alleles, _ = run_batch(batch, host_devices(devices))
    return alleles


def _marks(record: object, jobs: Jobs, trajectory: bool) -> NDArray:
    if isinstance(record, bool):
        return np.zeros(0, np.int32)
    if not isinstance(record, Sequence | np.ndarray) or np.isscalar(record):
        raise InputError(f"record must be True, False or a list of steps such as range(100), not {record!r}")
    copies = max(math.prod(jobs.shape), _TILE_COPIES)
    size = math.prod(jobs.psi_shape[2:]) if trajectory else 1
    check_memory(len(record) * copies * size, "the number of recorded steps")
    marks = np.array([whole_number("a recorded step", step, 0, _MAX_STEPS) for step in record], np.int32)
    if (np.diff(marks) <= 0).any():
        raise InputError("the steps to record must be ascending")
    return marks


def _perturbed(jobs: Jobs, keys: NDArray, genes: int, spread: float) -> NDArray:
    others = 2**jobs.gene_size - 1
    words = jobs.words(keys, genes * others).reshape(-1, genes, others)
    offsets = spread * ((words + 0.5) * 2.0**-31 - 1)
    return 1 / (others + 1) + np.concatenate([-offsets.sum(axis=-1, keepdims=True), offsets], axis=-1)


def _earliest_stops(jobs: Jobs, spread: float) -> NDArray:
    """Where a faint perturbation could pass for convergence, the steps that it needs to grow."""
    scales = jobs.scales
    steps = np.ceil(np.minimum(-2 * math.log(spread or 1) * scales.ceiling / scales.typical, _MAX_STEPS))
    return np.where(spread * np.minimum(jobs.sizes, scales.terms) >= 0.3, 0, steps).astype(np.int32)


def _step_limits(jobs: Jobs, max_steps: int | None) -> NDArray:
    default = np.clip(10**10 // (jobs.sizes + jobs.scales.terms + 1), 10**4, 10**6)
    return (default if max_steps is None else np.full(len(default), max_steps)).astype(np.int32)


def _is_single_enough(jobs: Jobs, spread: float, tolerance: float) -> NDArray:
    """Where float32's rounding can neither hide the perturbation nor keep the gap from closing."""
    # An allele stalls once its advantage is below this share of a typical weight.
    resolution = 2.0**-24 * jobs.scales.ceiling / jobs.scales.typical
    return jobs.is_graph & (64 * resolution < spread) & (2 * jobs.sizes * resolution < tolerance)


def _can_gather(jobs: Jobs, spread: float, tolerance: float) -> NDArray:
    """Large graphs on which float32 loses nothing that matters, if it gathers the changes of a stride."""
    scales = jobs.scales
    is_fit = jobs.is_graph & (jobs.sizes > SMALL_GRAPH) & (spread > 2.0**-12)
    is_fit &= 2.0**-22 * scales.ceiling < tolerance * scales.typical  # the most that rounding adds to the gap
    for i in np.flatnonzero(is_fit).tolist():
        graph = jobs.problems[i]
        assert isinstance(graph, Graph)
        touching = np.bincount(graph.edges.ravel() // jobs.gene_size, abs(graph.weights).repeat(2), 1)
        # A step changes ψ by at most a share touching/Pf, and a stride must not cancel its digits.
        is_fit[i] = STRIDE * touching.max() / scales.unit[i] < scales.ceiling[i] / 2
    return is_fit


def _records(jobs: Jobs, places: Places, course: Any) -> dict[str, NDArray]:
    """These jobs' rows of the fields of `Cuts` that are recorded. A stopped flow repeats its last record."""
    is_used = jobs.is_used(places, course.psi.shape[-1])[..., None]
    rows = {"psi": course.psi.swapaxes(1, 2) * is_used}
    if course.records:
        means, *states = course.records
        written = (~np.isnan(means)).sum(axis=1, keepdims=True)
        latest = np.arange(len(means))[:, None], np.minimum(np.arange(means.shape[1] - 1), written - 1)
        scales = jobs.scales.of(places.graphs[:, None])
        rows["mean_fitness"] = means[latest] * scales.unit - scales.shift
        if states:
            rows["trajectory"] = states[0][latest].swapaxes(2, 3) * is_used[:, None]
    return rows
