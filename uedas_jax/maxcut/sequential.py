"""The annealer for a CPU, and the discrete network that finishes the runs of every device."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import Table
from uedas_jax.maxcut.passes import Runs, annealing_pass, network_pass, random_sides
from uedas_jax.maxcut.replicas import SNAPSHOTS, Finished, Round, pass_work
from uedas_jax.maxcut.tables import Tables, tables_of
from uedas_jax.numerics import streams
from uedas_jax.scheduler.devices import worker_devices
from uedas_jax.scheduler.program import Tiling
from uedas_jax.scheduler.tiles import Batch, Reports
from uedas_jax.scheduler.workers import Task, run_tasks
from uedas_jax.xla.native import as_one_function

LANES = 32  # runs in a job: a bit each of a word, and 16 bits each of a cache line
_FEW_LANES = 16  # one AVX2 vector; with fewer still, a pass is no faster

_MAX_NETWORK_PASSES = 1000
_WORK_BETWEEN_CHECKS = 10_000_000
_FAINT = 2.0**-18  # of the largest weight


class Job(NamedTuple):
    key: Table  # uint32[2]
    first_run: Table
    steps: Table  # with none, the network alone improves `sides`
    max_passes: Table  # of the annealer and the network together
    sides: Table  # uint32[vertices]


class State(NamedTuple):
    spins: jax.Array
    passes: jax.Array
    max_passes: jax.Array
    is_done: jax.Array
    snapshots: jax.Array  # uint32[SNAPSHOTS or 0, vertices]
    runs: Runs


Shared = tuple[Tables, jax.Array]  # and the passes in one of the scheduler's steps


@dataclass(frozen=True)
class SequentialProgram:
    """A tile is one job, so that the schedule is a scalar."""

    lanes: int
    record: bool
    x64 = False

    def tiling(self, device: jax.Device) -> Tiling:
        return Tiling((1,), fixed_steps=1, queue_jobs=1)

    def start(self, jobs: Job, shared: Shared) -> State:
        job, lanes = jax.tree.map(lambda leaf: leaf[0], jobs), jnp.arange(self.lanes, dtype=jnp.uint32)
        numbers, levels = job.first_run + lanes, jnp.asarray(shared[0].loudness)
        runs = Runs(job.key, numbers, levels[numbers % len(levels)], job.steps)
        sides = lax.optimization_barrier(jnp.where(job.steps, random_sides(runs, len(job.sides)), job.sides))
        spins = (sides[:, None] >> lanes & 1).astype(jnp.int16)
        snapshots = jnp.zeros((SNAPSHOTS if self.record else 0, len(spins)), jnp.uint32)
        state = State(spins, jnp.int32(0), job.max_passes, jnp.bool_(False), snapshots, runs)
        return jax.tree.map(lambda leaf: leaf[..., None], state)

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        tables, stride = shared
        state = jax.tree.map(lambda leaf: leaf[..., 0], state)
        last, length = state.passes + steps * stride, state.runs.steps

        def anneal(old: State) -> State:
            stop, slot = jnp.minimum(last, length), old.passes * SNAPSHOTS // length
            if self.record:
                stop = jnp.minimum(stop, -(-(slot + 1) * length // SNAPSHOTS))
            spins = as_one_function(_annealing_passes, old.spins, tables, old.runs, old.passes, stop)
            is_due = jnp.arange(len(old.snapshots))[:, None] >= slot
            return old._replace(
                spins=spins, passes=stop, snapshots=jnp.where(is_due, _packed(spins), old.snapshots)
            )

        def descend(old: State) -> State:
            spins, passes = as_one_function(network_pass, old.spins, tables), old.passes + 1
            is_stable = ((spins ^ old.spins) & 1).max() == 0
            return old._replace(spins=spins, passes=passes, is_done=is_stable | (passes >= old.max_passes))

        state = lax.while_loop(lambda now: now.passes < jnp.minimum(last, length), anneal, state)
        state = lax.while_loop(lambda now: ~now.is_done & (now.passes < last), descend, state)
        return jax.tree.map(lambda leaf: leaf[..., None], state)

    def finished(self, state: State) -> jax.Array:
        return state.is_done

    def report(self, state: State, shared: Shared) -> tuple[jax.Array, jax.Array, jax.Array]:
        return _packed(state.spins[..., 0])[None], state.is_done, state.snapshots[None, ..., 0]


def _annealing_passes(
    spins: jax.Array, tables: Tables, runs: Runs, first: jax.Array, stop: jax.Array
) -> jax.Array:
    return lax.fori_loop(first, stop, lambda step, spins: annealing_pass(spins, tables, runs, step), spins)


def _packed(spins: jax.Array) -> jax.Array:
    bits = (spins & 1).astype(jnp.uint32) << np.arange(spins.shape[1], dtype=np.uint32)
    return lax.reduce(bits, np.uint32(0), lax.bitwise_or, (1,))


def _has_faint_edges(graph: Graph) -> bool:
    """Whether many weights are so far below the largest that 32 bits may overlook them."""
    sizes = np.abs(graph.weights)
    return 10 * int(np.count_nonzero(sizes < sizes.max() * _FAINT)) > len(sizes)


class SequentialAnnealer:
    def __init__(self, graph: Graph, replicas: int, devices: Sequence[jax.Device]) -> None:
        self._graph, self._devices, tables = graph, devices, tables_of(graph)
        self._vertices = len(tables.vertices)
        self._stride = max(8, _WORK_BETWEEN_CHECKS // pass_work(graph))
        self._shared = jax.device_put((tables, np.int32(self._stride)), devices[0])
        has_spare_cores = len(worker_devices(devices)) >= -(-replicas // _FEW_LANES)
        self._lanes = _FEW_LANES if has_spare_cores else LANES
        self._has_faint_edges = _has_faint_edges(graph)

    def run(self, round_: Round, take: Callable[[Finished], None]) -> None:
        firsts = np.arange(0, round_.runs, self._lanes)
        work, halted = 0, []

        def finished(reports: Reports) -> None:
            nonlocal work
            work += reports.slot_steps * self._stride
            round_.tick(work / (len(firsts) * round_.steps))
            for first, packed, is_done, snapshots in zip(firsts[reports.jobs], *reports.values, strict=True):
                runs = np.arange(first, min(first + self._lanes, round_.runs))
                sides = self._unpacked(packed, len(runs))
                if is_done:
                    taken = (self._unpacked(words, len(sides)) for words in snapshots)
                    take(Finished(runs, self._refined(sides, round_), taken if round_.record else None))
                else:
                    halted.append((runs, sides))

        run_tasks([Task(self._batch(round_, firsts), self._devices, finished)])
        if halted:
            runs, sides = map(np.concatenate, zip(*halted, strict=True))
            take(Finished(runs, self.finish(sides, round_), None))

    def finish(self, sides: NDArray[np.bool_], round_: Round) -> NDArray[np.bool_]:
        """[k, n], improved by the discrete network until no single move gains; after a halt, briefly."""
        n, count = self._graph.n, -(-len(sides) // self._lanes)
        lanes = np.resize(sides, (count, self._lanes, n)).transpose(0, 2, 1)
        octets = np.ascontiguousarray(np.packbits(lanes, axis=-1, bitorder="little"))
        packed = np.zeros((count, self._vertices), np.uint32)
        packed[:, :n] = octets.view(f"<u{self._lanes // 8}")[..., 0]
        is_finished, descent = np.zeros(count, bool), round_._replace(steps=0, record=False)

        def finished(left: NDArray, reports: Reports) -> None:
            packed[left[reports.jobs]], is_finished[left[reports.jobs]], _ = reports.values
            round_.tick(None)

        for halt, passes in (round_.halt, _MAX_NETWORK_PASSES), (threading.Event(), self._stride):
            if len(left := np.flatnonzero(~is_finished)) and not halt.is_set():
                batch = self._batch(descent._replace(halt=halt), left, packed[left], passes)
                run_tasks([Task(batch, self._devices, functools.partial(finished, left))])
        sides = np.concatenate([self._unpacked(words, self._lanes) for words in packed])[: len(sides)]
        return self._refined(sides, round_)

    def _refined(self, sides: NDArray[np.bool_], round_: Round) -> NDArray[np.bool_]:
        """Finished once more in double precision, if the graph needs that."""
        if not self._has_faint_edges or round_.halt.is_set():
            return sides
        from uedas_jax.bmdga.networks import network

        found = network(
            self._graph,
            gene_size=1,
            starts=len(sides),
            initial=sides,
            halt=round_.halt,
            progress=lambda done, total: round_.tick(None),
            devices=self._devices,
        )
        return np.where(found.stop_reason[0, :, None] == "skipped", sides, found.partitions[0] == 1)

    def _batch(
        self, round_: Round, firsts: NDArray, sides: NDArray | None = None, passes: int = _MAX_NETWORK_PASSES
    ) -> Batch:
        seed = streams.derived_seed(round_.seed, f"round {round_.number}")
        key, firsts = np.array([divmod(seed, 2**32)], np.uint32), firsts.astype(np.uint32)

        def jobs(numbers: NDArray) -> Job:
            steps = np.full(len(numbers), round_.steps, np.int32)
            given = np.zeros((len(numbers), self._vertices), np.uint32) if sides is None else sides[numbers]
            return Job(key.repeat(len(numbers), 0), firsts[numbers], steps, steps + passes, given)

        program = SequentialProgram(self._lanes, round_.record)
        return Batch(program, len(firsts), jobs, self._shared, round_.halt)

    def _unpacked(self, words: NDArray[np.uint32], count: int) -> NDArray[np.bool_]:
        octets = words[: self._graph.n].astype("<u4").view(np.uint8)
        return np.unpackbits(octets, bitorder="little").view(bool).reshape(-1, 32).T[:count]
