"""Solvers that move all vertices at once with one product W·s a step, which suits an accelerator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from numpy.typing import NDArray
from scipy.sparse import csr_array

from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import DenseMatrix, SparseMatrix, product_matrix, rounded_up
from uedas_jax.maxcut.replicas import SNAPSHOTS, Finished, Round, between
from uedas_jax.maxcut.sequential import SequentialAnnealer
from uedas_jax.numerics import streams
from uedas_jax.scheduler.devices import DeviceFailure, host_devices, memory_bytes
from uedas_jax.scheduler.program import Tiling
from uedas_jax.scheduler.tiles import Batch, Reports
from uedas_jax.scheduler.workers import Task, run_tasks

_LARGE = 2**17  # vertices from which a CPU's tile is narrow, to spare memory
_WIDEST_TILE = 128
# What a slot needs for each vertex, with snapshots, so that recording changes neither the tile nor a result.
_BYTES_A_VERTEX = 128 + 8 * SNAPSHOTS
_STABLE_EIGENVALUE = 6.0  # in units of σ: larger ones make the full step overshoot
_DAMPED_EIGENVALUE = 4.0
_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99, eps=1e-12)


class Runs(NamedTuple):
    """A job is one run. As part of the state, the slots are on the last axis."""

    key: jax.Array | NDArray[np.uint32]
    steps: jax.Array | NDArray[np.int32]


class Spectrum(NamedTuple):
    mode: jax.Array | NDArray[np.float32]  # [vertices, 1]: W − mode · modeᵀ has its top eigenvalue damped
    gains: jax.Array | NDArray[np.float32]  # [vertices, 1]
    step_size: jax.Array | np.float32


class Shared(NamedTuple):
    matrix: DenseMatrix | SparseMatrix
    spectrum: Spectrum | None


class State(NamedTuple):
    position: jax.Array  # [vertices, slots]: mean spins or logits, whose signs are the partition
    memory: optax.OptState  # whatever else the rule keeps
    snapshots: jax.Array  # bool[SNAPSHOTS or 0, vertices, slots]
    taken: jax.Array
    runs: Runs


def _noise(state: State) -> jax.Array:
    """Uniform in (−1, 1) at a resolution of 8 bits, so that a hash serves 16 vertices."""
    counter = jnp.arange(len(state.position) // 16, dtype=jnp.uint32)[:, None]
    words = streams.draw(jnp.asarray(state.runs.key), counter, state.taken.astype(jnp.uint32))
    words = lax.optimization_barrier(jnp.concatenate(words))
    octets = words >> jnp.arange(0, 32, 8, dtype=jnp.uint32)[:, None, None] & 255
    return ((octets.astype(jnp.int32).astype(jnp.float32) - 127.5) / 128).reshape(state.position.shape)


@dataclass(frozen=True)
class Gradient:
    """Adam on the logits θ of the expected cut, where a vertex's mean spin is tanh θ."""

    def spectrum(self, matrix: csr_array) -> None:
        """Adam scales its own steps."""

    def start(self, state: State) -> tuple[jax.Array, optax.OptState]:
        logits = 0.01 * _noise(state)
        return logits, jax.vmap(_ADAM.init, -1, -1)(logits)

    def step(self, state: State, shared: Shared) -> tuple[jax.Array, optax.OptState]:
        means = lax.optimization_barrier(jnp.tanh(state.position))
        slopes = shared.matrix.times(means) * (1 - means * means)
        moves, memory = jax.vmap(_ADAM.update, -1, -1)(slopes, state.memory)
        rate = jnp.minimum(0.1, 8 / state.runs.steps.astype(jnp.float32))  # a longer run takes finer steps
        return state.position - rate * moves, memory


@dataclass(frozen=True)
class Annealing:
    """The rule of `passes` with momentum, and with a step that the spectrum keeps stable.

    A dense graph has one eigenvalue far above the rest, whose mode would flip all spins together. That
    mode alone is damped, and the step answers to the next eigenvalue.
    """

    def spectrum(self, matrix: csr_array) -> Spectrum:
        from scipy.sparse.linalg import eigsh

        squares = (matrix * matrix).sum(axis=1)
        n, start = np.count_nonzero(squares), np.cos(np.arange(len(squares)) ** 2.0) + 1
        (second, first), vectors = eigsh(matrix, 2, which="LA", v0=start, tol=0.02)
        typical = np.sqrt(squares.sum() / n)
        bulk = np.sqrt(max(typical**2 - first**2 / n, typical**2 / 100))
        damped = min(first, max(second, _DAMPED_EIGENVALUE * bulk))
        ratios = np.clip(np.sqrt(squares) / typical, 1e-6, None)
        mode = vectors[:, 1] * np.sqrt(first - damped)
        gains, step_size = ratios**-0.25 / bulk, min(1, _STABLE_EIGENVALUE * bulk / damped)
        return Spectrum(
            mode[:, None].astype(np.float32), gains[:, None].astype(np.float32), np.float32(step_size)
        )

    def start(self, state: State) -> tuple[jax.Array, jax.Array]:
        return state.position, state.position

    def step(self, state: State, shared: Shared) -> tuple[jax.Array, jax.Array]:
        assert shared.spectrum
        mode, gains, step_size = shared.spectrum
        means, time = state.position, state.taken.astype(jnp.float32) / state.runs.steps.astype(jnp.float32)
        is_up = means > between((0.26, 0.01), time) * _noise(state)
        spins = lax.optimization_barrier(jnp.where(is_up, np.float32(1), np.float32(-1)))
        fields = shared.matrix.times(spins) - mode * (mode * spins).sum(axis=0)
        force = gains * fields + between((3.1, 0.27), time) * means + 0.37 * spins
        velocity = 0.85 * state.memory - step_size * between((0.12, 0.41), time) * force
        moved = means + velocity
        return jnp.clip(moved, -1, 1), jnp.where(jnp.abs(moved) > 1, np.float32(0), velocity)


@dataclass(frozen=True)
class SynchronousProgram:
    rule: Gradient | Annealing
    vertices: int
    width: int
    record: bool
    x64 = False

    def tiling(self, device: jax.Device) -> Tiling:
        if device.platform == "cpu":
            return Tiling((self.width,), refill_cost=1)
        return Tiling((self.width,), fixed_steps=32, queue_jobs=self.width)

    def start(self, jobs: Runs, shared: Shared) -> State:
        zeros = jnp.zeros((self.vertices, len(jobs.steps)), jnp.float32)
        snapshots = jnp.zeros((SNAPSHOTS if self.record else 0, *zeros.shape), bool)
        state = State(zeros, (), snapshots, jnp.zeros_like(jobs.steps), jobs._replace(key=jobs.key.T))
        position, memory = self.rule.start(state)
        return state._replace(position=position, memory=memory)

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        def step(_: jax.Array, old: State) -> State:
            running = old.taken < old.runs.steps
            position, memory = self.rule.step(old, shared)
            position = jnp.where(running, position, old.position)
            slot = old.taken * SNAPSHOTS // jnp.maximum(old.runs.steps, 1)
            is_due = jnp.arange(len(old.snapshots), dtype=jnp.int32)[:, None, None] >= slot
            snapshots = jnp.where(is_due, position > 0, old.snapshots)
            return State(position, memory, snapshots, old.taken + running, old.runs)

        return lax.fori_loop(0, steps, step, state)

    def finished(self, state: State) -> jax.Array:
        return state.taken >= state.runs.steps

    def report(self, state: State, shared: Shared) -> tuple[jax.Array, jax.Array, jax.Array]:
        return (state.position > 0).T, self.finished(state), jnp.moveaxis(state.snapshots, -1, 0)


def _tile_width(vertices: int, matrix: DenseMatrix | SparseMatrix, device: jax.Device) -> int:
    """It depends on the graph and the device alone, since results in floating point depend on it."""
    if device.platform == "cpu":
        return 8 if vertices > _LARGE else 32
    leaves = jax.tree.leaves(matrix)
    fixed, slot = sum(leaf.nbytes for leaf in leaves), _BYTES_A_VERTEX * vertices + 8 * matrix.scratch
    if (slots := (3 * memory_bytes(device) // 4 - fixed) // slot) < 1:
        raise DeviceFailure(
            device, f"out of memory: this graph needs {(fixed + slot) * 4 / 3 / 2**30:,.1f} GiB"
        )
    return min(_WIDEST_TILE, 1 << slots.bit_length() - 1)


class SynchronousSolver:
    """The host finishes the runs, since the discrete network takes one vertex at a time."""

    def __init__(
        self, rule: Gradient | Annealing, graph: Graph, replicas: int, devices: Sequence[jax.Device]
    ) -> None:
        self._rule, self._n, self._vertices, self._devices = rule, graph.n, rounded_up(graph.n), devices
        scaled = graph.weights / np.abs(graph.weights).max()  # out of reach of overflow
        matrix = replace(graph, weights=scaled).to_matrix()
        matrix.resize(self._vertices, self._vertices)
        product = product_matrix(matrix, np.float32, devices[0])
        self._width = _tile_width(self._vertices, product, devices[0])
        self._shared = Shared(product, rule.spectrum(matrix))
        self.finish = SequentialAnnealer(graph, replicas, host_devices(devices)).finish

    def batch(self, round_: Round) -> Batch:
        keys = streams.job_keys(round_.seed, np.arange(round_.runs), streams.Purpose.REPLICA, round_.number)

        def jobs(numbers: NDArray) -> Runs:
            return Runs(keys[numbers], np.full(len(numbers), round_.steps, np.int32))

        program = SynchronousProgram(self._rule, self._vertices, self._width, round_.record)
        return Batch(program, round_.runs, jobs, self._shared, round_.halt)

    def run(self, round_: Round, take: Callable[[Finished], None]) -> None:
        n, work = self._n, 0

        def finished(reports: Reports) -> None:
            nonlocal work
            work, (sides, is_done, snapshots) = work + reports.slot_steps, reports.values
            round_.tick(work / (round_.runs * round_.steps))
            if len(reports.jobs):
                is_recorded = round_.record and is_done.all()
                taken = iter(snapshots[..., :n].swapaxes(0, 1)) if is_recorded else None
                take(Finished(reports.jobs, self.finish(sides[:, :n], round_), taken))

        run_tasks([Task(self.batch(round_), self._devices, finished)])
