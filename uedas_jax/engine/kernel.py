"""The GPU kernel, which keeps runs in registers for a whole block of iterations.

It is `EdaProgram.iterate`, traced for the groups that one thread holds and then unrolled.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uedas_jax.engine.checkpoints import at_checkpoints
from uedas_jax.engine.eda_program import Block, EdaProgram, RunStatus, Shared, State
from uedas_jax.engine.series import Series
from uedas_jax.engine.step import Fixed
from uedas_jax.numerics.bits import GROUP, Layout, Values, resized
from uedas_jax.scheduler.devices import DeviceFailure
from uedas_jax.scheduler.program import Tiling
from uedas_jax.xla.threads import devices
from uedas_jax.xla.threads.code import BLOCK, WARP, Loop, Unsupported
from uedas_jax.xla.threads.unrolling import exchange, unroll

MAX_SAMPLES = 32
MAX_INSTRUCTIONS = 80_000  # of one iteration, before the compiler simplifies them
_LANES = (1, 2, 4, 8, 16, WARP, BLOCK)  # the threads that may share a run
_MAX_LIVE_REGISTERS = 190  # a thread has 255, and the compiler's order needs more than ours
_THREADS_TO_FILL_A_GPU = 2**16

failed: set[jax.Device] = set()  # those on which it is not tried again


@dataclass(frozen=True)
class _Registers(Layout):
    """All groups in one thread."""

    def integer_type(self, largest: int) -> type[np.signedinteger]:
        return np.int32

    def keep(self, values: Values) -> Values:
        return values

    def count_ones(self, words: Array) -> Array:
        return lax.population_count(words.astype(np.int32))

    def tally(self, words: Array) -> Array:
        if len(words) == 1 or self.values > 2:
            return super().tally(words)
        # One product moves four bits into four bytes, which are then added up together.
        nibbles = words[:, None].astype(np.int32) >> np.array([0, 4], np.int32)[:, None, None] & 15
        sums = (nibbles * 0x00204081 & 0x01010101).sum(0)
        return (sums[:, None] >> np.array([0, 8, 16, 24], np.int32)[:, None, None] & 255).reshape(
            GROUP, *words.shape[1:]
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Lane(_Registers):
    """The groups of one of a run's `lanes` threads: the bundles `lane`, `lane + lanes` and so on."""

    bundle: int = dataclasses.field(default=1)
    lanes: int
    lane: Array

    @property
    def groups(self) -> int:
        return -(-super().groups // (self.lanes * self.bundle)) * self.bundle

    def group_index(self) -> Array:
        return self._held(self.groups)[:, None]

    def _held(self, count: int) -> Array:
        """The positions of its `count` entries among those of all lanes."""
        bundles, places = np.divmod(np.arange(count, dtype=np.int32), self.bundle)
        first = self.lane * self.bundle if self.bundle > 1 else self.lane
        return bundles * self.lanes * self.bundle + places + first

    def share(self, table: Array) -> Array:
        padded = resized(table, self.groups * self.lanes)
        held = self._held(padded.size // self.lanes).reshape(*padded.shape[:-2], -1, 1)
        return padded.ravel().at[held].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def whole(self, words: Array) -> Array:
        words = self._from_first(self.lanes, words.reshape(*words.shape[:-2], -1, self.bundle), axis=-2)
        return super().whole(words.reshape(*words.shape[:-3], -1, 1))

    def map_samples(self, function: Callable[..., Array], *per_sample: Array) -> Array:
        """The threads share out the samples: this one takes `lane`, `lane + lanes` and so on."""
        samples = len(per_sample[0])
        lanes = min(self.lanes, samples)

        def own(values: Array) -> Array:
            padded = jnp.pad(values, [(0, -samples % lanes)] + [(0, 0)] * (values.ndim - 1))
            chosen = padded[::lanes]
            for lane in range(1, lanes):
                chosen = jnp.where(self.lane == lane, padded[lane::lanes], chosen)
            return chosen

        results = function(*map(own, per_sample))
        return self._from_first(lanes, results, axis=1).reshape(-1, *results.shape[1:])[:samples]

    def map_whole(self, function: Callable[[Layout, Array], Array], words: Array) -> Array:
        return self.map_samples(
            functools.partial(function, _Registers(self.n, values=self.values)), self.whole(words)
        )

    def _from_first(self, lanes: int, values: Array, axis: int) -> Array:
        """`values` as each of the first threads has them, along a new axis."""
        theirs = [exchange(values, lane) for lane in range(lanes)] if self.lanes > 1 else [values]
        return jnp.stack(theirs, axis)

    def over_groups(self, operation: str, values: Array) -> Array:
        total, join = (
            super().over_groups(operation, values),
            getattr(lax, operation.replace("any", "bitwise_or")),
        )
        for bit in range(self.lanes.bit_length() - 1):
            total = join(total, exchange(total, self.lane ^ 1 << bit))
        return total


def _is_series(node: object) -> bool:
    return isinstance(node, Series)


def _without_series(block: Block) -> Block:
    return jax.tree.map(lambda node: None if _is_series(node) else node, block, is_leaf=_is_series)


class _Changing(NamedTuple):
    goes_on: Array
    step: Array
    block: Block


class _Unchanging(NamedTuple):
    last_step: Array
    lane: Array
    fixed: Fixed


@dataclass(frozen=True)
class KernelProgram(EdaProgram):
    """Attributes:
    loop: Its registers hold a `_Changing` and then an `_Unchanging`.
    shapes: Of the leaves of the block, in one thread.
    width: The only one, because idle threads cost nothing and each width is compiled and checked anew.
    """

    loop: Loop
    shapes: tuple[tuple[int, ...], ...]
    bundle: int
    width: int
    backend = "kernel"

    def tiling(self, device: jax.Device) -> Tiling:
        return Tiling((self.width,), refill_cost=16)

    def advance(self, state: State, shared: Shared, steps: int | Array) -> State:
        """Each run goes as far as its next checkpoint. XLA takes an iteration that has one within it."""
        if any(state.curves):
            state, ahead = at_checkpoints(self, state, shared)
            steps = jnp.minimum(steps, ahead)
        if not any(map(_is_series, jax.tree.leaves(state.records, _is_series))):
            return self.leg(state, shared, steps)
        plain = EdaProgram(*(getattr(self, field.name) for field in dataclasses.fields(EdaProgram)))
        state = plain.leg(state, shared, 1, jnp.broadcast_to(jnp.minimum(steps, 1), self.width))
        status, steps = RunStatus(*state.run_status), jnp.maximum(steps - 1, 0)
        for kept, table in zip(state.records, shared.tables, strict=True):
            for series in filter(_is_series, jax.tree.leaves(kept, _is_series)):
                steps = jnp.minimum(steps, series.steps_ahead(table.clocks, status.epoch, status.clock))
        return self.leg(state, shared, steps)

    def repeat(self, steps: int | Array, shared: Shared, fixed: Fixed, block: Block) -> Block:
        lanes, slots, bundle = self.loop.lanes, len(fixed.clock), self.bundle
        leaves, structure = jax.tree.flatten(_without_series(block))
        last = jnp.minimum(fixed.allowed, steps)

        def by_thread(values: Array, shape: tuple[int, ...] | None = None) -> Array:
            """[registers, slots, lanes]."""
            if shape is None or shape[:-1] == values.shape[:-1]:
                return jnp.broadcast_to(values.reshape(-1, slots, 1), (values.size // slots, slots, lanes))
            bundles = resized(values, shape[-2] * lanes).reshape(-1, lanes, bundle, slots)
            return jnp.moveaxis(bundles, 1, -1).reshape(-1, slots, lanes)

        def by_run(registers: Array, like: Array, shape: tuple[int, ...]) -> Array:
            if shape[:-1] == like.shape[:-1]:
                return registers[..., 0].reshape(like.shape).astype(like.dtype)
            bundles = jnp.moveaxis(registers.reshape(-1, bundle, slots, lanes), -1, 1)
            return resized(bundles.reshape(*shape[:-2], -1, slots), like.shape[-2]).astype(like.dtype)

        threads = jax.tree.unflatten(structure, map(by_thread, leaves, self.shapes))
        changing = _Changing(by_thread(last > 0), by_thread(jnp.zeros_like(last)), threads)
        lane = lax.broadcasted_iota(np.int32, (1, slots, lanes), 2)
        parts = jax.tree.leaves(
            (changing, _Unchanging(by_thread(last), lane, jax.tree.map(by_thread, fixed)))
        )
        registers = jnp.concatenate([part.astype(np.int32) for part in parts]).reshape(-1, slots * lanes)
        with jax.enable_x64(False):
            results = self._run(registers)[2:].reshape(-1, slots, lanes)
        rows = jnp.split(results, np.cumsum([math.prod(shape) for shape in self.shapes])[:-1])
        moved = jax.tree.unflatten(structure, map(by_run, rows, leaves, self.shapes))
        return jax.tree.map(lambda old, new: old if new is None else new, block, moved, is_leaf=_is_series)

    def _run(self, registers: Array) -> Array:
        threads = registers.shape[1]
        if self.layout.on_cpu:
            results = jax.ShapeDtypeStruct((len(self.loop.results), threads), np.int32)
            return jax.pure_callback(self.loop.interpret, results, registers)
        from uedas_jax.xla.threads.mosaic import launch

        return launch(self.loop, jnp.pad(registers, [(0, 0), (0, -threads % BLOCK)]))[:, :threads]


class KernelFailure(DeviceFailure):
    """The device may still work under XLA."""

    def avoid(self) -> str:
        failed.add(self.device)
        return "without the kernel"


def obstacle(program: EdaProgram, device: jax.Device) -> str | None:
    """What the kernel needs and does not have, as far as that shows without unrolling it."""
    if device.platform != "cpu" and (lacking := devices.obstacle(device)):
        return lacking
    rule = program.stepper.rule
    needs = {
        "the cGA, PBIL, UMDA or MMAS without a schedule": rule.fits_any_layout and not rule.x64,
        "a built-in problem other than DynamicBinVal": program.stepper.scorer.fits_any_layout,
        "no floating-point code of your own": not program.steps_in_x64,
        "measures at checkpoints or at the end only, and no stop_when": not any(
            recorder.applies_in_the_loop for recorder in program.recorders
        ),
        f"at most {MAX_SAMPLES} samples an iteration": rule.samples <= MAX_SAMPLES,
    }
    return next((need for need, is_met in needs.items() if not is_met), None)


def with_kernel(program: EdaProgram, shared: Shared, width: int) -> KernelProgram:
    """`program` for this problem's data alone, with its loop in the kernel. A CPU interprets that.

    A run gets as few threads as hold it, which spares exchanges, unless the GPU would stand idle.

    Raises:
        Unsupported: If it is too large.
    """
    refusal = Unsupported("a run does not fit in the registers of a block of threads")
    for bundle, lanes in _divisions(program.layout, width):
        try:
            loop, shapes = _unrolled(program, shared, bundle, lanes)
        except Unsupported as error:
            refusal = error
            continue
        if loop.live_registers <= _MAX_LIVE_REGISTERS:
            return KernelProgram(**vars(program), loop=loop, shapes=shapes, bundle=bundle, width=width)
    raise refusal


def _divisions(layout: Layout, width: int) -> Iterator[tuple[int, int]]:
    """The bundles and lanes to try. Variables that are held singly each take a hash of their own."""
    for bundle in dict.fromkeys((layout.bundle, 1)):
        loci, bundles = layout.places * layout.groups, layout.groups // bundle
        wanted = max(loci / _MAX_LIVE_REGISTERS, min(bundles, WARP, _THREADS_TO_FILL_A_GPU / width))
        for fewer, lanes in itertools.pairwise((0, *_LANES)):
            if fewer < bundles and lanes >= wanted:
                yield bundle, lanes


def _unrolled(
    program: EdaProgram, shared: Shared, bundle: int, lanes: int
) -> tuple[Loop, tuple[tuple[int, ...], ...]]:
    def layout(lane: Array) -> Layout:
        n, values, lane = program.layout.n, program.layout.values, lane if lanes > 1 else jnp.int32(0)
        return _Lane(n, values=values, bundle=bundle, lanes=lanes, lane=lane)

    def begin(lane: Array, fixed: Fixed, shared: Shared) -> Block:
        moving, records = _without_series(program.begin(layout(lane), shared, fixed))
        return moving._replace(frequencies=moving.frequencies.astype(np.int32)), records

    def body(changing: _Changing, given: _Unchanging, shared: Shared) -> _Changing:
        block = program.iterate(layout(given.lane), shared, given.fixed, changing.step, changing.block)
        return _Changing(
            (block[0].stop == 0) & (changing.step + 1 < given.last_step), changing.step + 1, block
        )

    def per_run(zeros: Array) -> Fixed:
        key, numbers = zeros.astype(np.uint32), dict.fromkeys(program.number_names, zeros)
        return Fixed((key, key), numbers, *[zeros] * (len(Fixed._fields) - 2))

    scalar: Any = np.zeros((), np.int32)
    one_run = scalar[None]
    fixed = jax.eval_shape(per_run, one_run)
    with jax.enable_x64(False), jax.numpy_rank_promotion("allow"):
        block = jax.eval_shape(begin, scalar, fixed, shared.of_one_run())
        loop = unroll(
            body,
            _Changing(one_run, scalar, block),
            _Unchanging(scalar, scalar, fixed),
            shared._replace(initial=scalar),
            lanes,
            MAX_INSTRUCTIONS,
        )
    return loop, tuple(leaf.shape for leaf in jax.tree.leaves(block))
