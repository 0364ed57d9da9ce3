"""The device's side of scheduling: refill free slots from a queue, advance, and log finished jobs."""

import functools
import threading
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from uedas_jax.scheduler.devices import memory_bytes
from uedas_jax.scheduler.program import Program, RecordBuffer, Tree, is_record_buffer
from uedas_jax.xla.loops import kept, natively
from uedas_jax.xla.memory_maps import make_room
from uedas_jax.xla.options import compiler_options

IDLE = -1
Count = TypeVar("Count", int, jax.Array)  # on the host, or on the device


class Slots(NamedTuple):
    state: Tree
    job: Any  # int32[slots]: the number of the job in each slot, or IDLE


class RoundArguments(NamedTuple, Generic[Count]):
    """What the host asks of one call. They travel as one int32 vector."""

    first_job: Count  # the number of the queue's first job
    cursor: Count  # queue entries already started
    queued: Count  # queue entries that are real
    rounds: Count  # the most rounds to take
    steps: Count  # steps a round
    until_busy: Count  # once the queue is empty, return when no more than this many slots are busy
    halt: Count  # report every job as it stands


class RoundStatistics(NamedTuple, Generic[Count]):
    """What one call did. It travels as one int32 vector."""

    rounds: Count
    cursor: Count
    logged: Count
    busy: Count


def run_rounds(
    program: Program,
    fixed_steps: int | None,
    on_cpu: bool,
    slots: Slots,
    log: tuple[jax.Array, Tree],
    queue: Tree,
    shared: Tree,
    packed_request: jax.Array,
) -> tuple[Slots, tuple[jax.Array, Tree], jax.Array]:
    """The slots after some rounds, the log of finished jobs (numbers and reports), and the counts.

    The log is passed in only to reuse its memory.
    """
    request = RoundArguments(*packed_request)
    capacity = len(log[0])

    def refill(slots: Slots, cursor: jax.Array) -> tuple[Slots, jax.Array]:
        free = slots.job == IDLE
        entry = kept(cursor + _rank(free))
        fresh = free & (entry < request.queued)
        jobs = jax.tree.map(lambda column: _read(column, entry), queue)
        started = Slots(program.start(jobs, shared), request.first_job + entry)

        def renew(new: Tree, old: Tree) -> Tree:
            return old if is_record_buffer(old) else lax.select(jnp.broadcast_to(fresh, old.shape), new, old)

        return jax.tree.map(renew, started, slots, is_leaf=is_record_buffer), cursor + fresh.sum(
            dtype=jnp.int32
        )

    def is_done(slots: Slots) -> jax.Array:
        return (slots.job != IDLE) & (program.finished(slots.state) | (request.halt != 0))

    def advance(slots: Slots, rounds: jax.Array) -> tuple[Tree, jax.Array]:
        """A block, and on a CPU further ones while there is nothing to log or to refill."""

        def block(carry: tuple[Tree, jax.Array]) -> tuple[Tree, jax.Array]:
            return program.advance(carry[0], shared, fixed_steps or request.steps), carry[1] + 1

        def is_quiet(carry: tuple[Tree, jax.Array]) -> jax.Array:
            has_news = is_done(slots._replace(state=carry[0])).any()
            return (carry[1] == rounds) | ~has_news & (carry[1] < request.rounds)

        first = slots.state, rounds
        return lax.while_loop(is_quiet, block, first) if on_cpu and not fixed_steps else block(first)

    def one_round(carry: tuple[Slots, Tree, RoundStatistics]) -> tuple[Slots, Tree, RoundStatistics]:
        slots, log, counts = carry
        slots, cursor = refill(slots, counts.cursor)
        (state, rounds), job = advance(slots, counts.rounds), slots.job
        done = is_done(Slots(state, job))
        row = jnp.where(done, counts.logged + _rank(done), capacity + jnp.arange(len(job), dtype=jnp.int32))
        entries = job, program.report(state, shared)
        log = jax.tree.map(lambda rows, entry: _written(rows, row, entry), log, entries)
        job = jnp.where(done, IDLE, job)
        logged = counts.logged + done.sum(dtype=jnp.int32)
        return Slots(state, job), log, RoundStatistics(rounds, cursor, logged, _busy(job))

    def unfinished(carry: tuple[Slots, Tree, RoundStatistics]) -> jax.Array:
        counts = carry[2]
        has_work = (counts.cursor < request.queued) | (counts.busy > request.until_busy)
        return has_work & (counts.rounds < request.rounds)

    counts = RoundStatistics(jnp.int32(0), request.cursor, jnp.int32(0), _busy(slots.job))
    slots, log, counts = lax.while_loop(unfinished, one_round, (slots, log, counts))
    return slots, log, jnp.stack(counts)


def _read(rows: jax.Array, indices: jax.Array) -> jax.Array:
    if len(indices) == 1:  # a native function can neither gather nor scatter
        return lax.dynamic_slice_in_dim(rows, indices[0], 1, allow_negative_indices=False)
    return rows.at[indices].get(mode="clip")


def _written(rows: jax.Array, indices: jax.Array, entries: jax.Array) -> jax.Array:
    """Entries beyond the end are dropped, but a lone one goes to the last row, which is then still free."""
    if len(indices) == 1:
        return lax.dynamic_update_slice_in_dim(rows, entries, indices[0], 0, allow_negative_indices=False)
    return rows.at[indices].set(entries, mode="drop", unique_indices=True)


def _rank(chosen: jax.Array) -> jax.Array:
    return jnp.cumsum(chosen, dtype=jnp.int32) - 1


def _busy(job: jax.Array) -> jax.Array:
    return (job != IDLE).sum(dtype=jnp.int32)


@functools.partial(jax.jit, static_argnums=1)
def narrow(slots: Slots, width: int) -> Slots:
    """The busy slots, gathered into a tile of `width`."""
    busy = jnp.argsort(slots.job == IDLE)[:width]

    def gather(node: Tree) -> Tree:
        return RecordBuffer(node.rows[busy]) if is_record_buffer(node) else node[..., busy]

    return jax.tree.map(gather, slots, is_leaf=is_record_buffer)


def placeholders(tree: Tree, rows: int | None = None) -> Tree:
    """The shapes and types, with `rows` as the length of each first axis if given."""

    def like(leaf: jax.Array) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape if rows is None else (rows, *leaf.shape[1:]), leaf.dtype)

    return jax.tree.map(like, tree)


def zeros(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), tree)


class Executable:
    """`run_rounds` for one program, tile width and device, compiled on first use."""

    # A long queue makes calls rare; large jobs and reports make it shorter.
    _QUEUE_TILES = 16
    _QUEUE_JOBS = 256
    _QUEUE_BYTES = 2**25
    _MEMORY_A_QUEUE = 256  # on an accelerator

    def __init__(self, program: Program, width: int, device: jax.Device, structure: Any, *leaves: Any):
        self.program, self.width, self.device = program, width, device
        self._jobs, self._shared = jax.tree.unflatten(structure, leaves)
        self._tiling = program.tiling(device)
        self._lock = threading.Lock()
        self.compiled: jax.stages.Compiled | None = None

    @functools.cached_property
    def _state(self) -> Tree:
        return jax.eval_shape(self.program.start, self._jobs, self._shared)

    def idle_slots(self) -> Slots:
        return Slots(zeros(self._state), np.full(self.width, IDLE, np.int32))

    @functools.cached_property
    def _entries(self) -> tuple[Any, Tree]:
        """Placeholders, as `queue` and `log` are."""
        numbers = jax.ShapeDtypeStruct((self.width,), np.int32)
        return numbers, jax.eval_shape(self.program.report, self._state, self._shared)

    @functools.cached_property
    def queue_length(self) -> int:
        travelling = jax.tree.leaves((self._jobs, self._entries))
        tile_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in travelling)
        jobs = self._tiling.queue_jobs or max(self._QUEUE_TILES * self.width, self._QUEUE_JOBS)
        on_cpu = self.device.platform == "cpu"
        most_bytes = self._QUEUE_BYTES if on_cpu else memory_bytes(self.device) // self._MEMORY_A_QUEUE
        return self.width * max(1, min(jobs // self.width, most_bytes // tile_bytes))

    @property
    def queue(self) -> Tree:
        return placeholders(self._jobs, self.queue_length)

    @property
    def log(self) -> tuple[Any, Tree]:
        return placeholders(self._entries, self.queue_length + self.width)

    def trace(self, **options: Any) -> jax.stages.Traced:
        on_cpu = self.device.platform == "cpu"
        function = functools.partial(run_rounds, self.program, self._tiling.fixed_steps, on_cpu)
        if self._tiling.is_native:
            function = functools.partial(natively, function)
        request = jax.ShapeDtypeStruct((len(RoundArguments._fields),), jnp.int32)
        arguments = Slots(self._state, self._entries[0]), self.log, self.queue, self._shared, request
        return jax.jit(function, donate_argnums=(0, 1), **options).trace(*arguments)

    def compile(self) -> jax.stages.Compiled:
        with self._lock:
            if self.compiled is None:
                make_room(_cached_executable.cache_clear)
                here = jax.sharding.make_single_device_sharding(self.device)
                lowered = self.trace(in_shardings=here, out_shardings=here).lower()
                self.compiled = lowered.compile(
                    compiler_options(
                        self.device,
                        self._tiling.whole_reductions,
                        self._tiling.library_calls,
                        self.width in self._tiling.short_loops,
                        cuda_graphs=self._tiling.fixed_steps is not None,
                    )
                )
            return self.compiled


_cached_executable = functools.lru_cache(maxsize=128)(Executable)
_cache_lock = threading.Lock()


def executable(program: Program, width: int, device: jax.Device, job: Tree, shared: Tree) -> Executable:
    """For jobs and shared arrays of these shapes and types."""
    leaves, structure = jax.tree.flatten((placeholders(job, width), placeholders(shared)))
    # lru_cache alone would let two threads each make one, and so compile twice.
    with _cache_lock:
        return _cached_executable(program, width, device, structure, *leaves)  # type: ignore[arg-type]
