"""One worker's tile: what it starts next, how wide it is, and how long a call to its device lasts."""

import functools
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.scheduler import background
from uedas_jax.scheduler.devices import Devices, worker_devices, working_on
from uedas_jax.scheduler.program import MAX_STEPS, Program, Tree
from uedas_jax.scheduler.rounds import (
    Executable,
    RoundArguments,
    RoundStatistics,
    Slots,
    executable,
    narrow,
    zeros,
)
from uedas_jax.scheduler.states import with_jobs

# Calls return this often, so that progress is shown and Ctrl-C is prompt.
CALL_SECONDS = 0.05
# A narrower tile must be compiled first, so wait until idle slots have wasted about as much time.
NARROWING_PATIENCE_SECONDS = 0.7
_BRIEF_STEPS, _BRIEF_JOBS = 2**12, 32
_JOBS_AT_ONCE = 2**15  # as many as keep the arrays that describe them in the cache


@dataclass(frozen=True)
class Batch:
    """Jobs 0 … count − 1 of one program. They start in order, so put the longest first.

    Attributes:
        jobs: Given job numbers int64[k], returns a pytree of NumPy arrays [k, ...] that describes them.
        shared: A pytree of NumPy arrays that every job reads.
        halt: Once set, running jobs are reported as they stand and no more are started.
        resumed: The states from which the first jobs go on, as `rows_of` gives them.
    """

    program: Program
    count: int
    jobs: Callable[[NDArray], Tree]
    shared: Tree = ()
    halt: threading.Event = field(default_factory=threading.Event)
    resumed: NDArray = field(default_factory=lambda: np.zeros(0, np.uint8))

    def arrangement(self, devices: Devices) -> tuple[list[jax.Device], int]:
        """The device of each worker that it needs, and the width of their tiles."""
        workers = worker_devices(devices)
        width = self.program.tiling(workers[0]).best_width(math.ceil(self.count / len(workers)))
        return workers[: math.ceil(self.count / width)], width

    def executable(self, width: int, device: jax.Device) -> Executable:
        return executable(self.program, width, device, self.jobs(np.arange(1)), self.shared)


class Reports(NamedTuple):
    """What one call to a device did."""

    jobs: NDArray  # the numbers of those that finished
    values: Tree  # NumPy arrays [len(jobs), ...]
    slot_steps: int  # the work spent, that of idle slots included
    busy_steps: int  # about that of the others
    seconds: float


class Backlog:
    """Hands out consecutive jobs, in smaller ranges towards the end so that workers finish together."""

    def __init__(self, count: int, workers: int) -> None:
        self._next, self._count, self.workers, self._lock = 0, count, workers, threading.Lock()

    def take(self, least: int, most: int, unit: int = 1, end: int | None = None) -> range:
        """More than `least` come in whole units: jobs of equal length end a whole tile at a time."""
        with self._lock:
            left = max((end or self._count) - self._next, 0)
            ahead, fair_share = left // (2 * self.workers * unit) * unit, -(-self._count // self.workers)
            size = min(left, most, max(min(least, fair_share), ahead))
            self._next += size
            return range(self._next - size, self._next)


@functools.partial(jax.jit, static_argnums=1)
def _head(log: Tree, length: int) -> Tree:
    return jax.tree.map(lambda rows: rows[:length].copy(), log)


def first_rows(log: Tree, count: int, on_host: bool) -> Callable[[], Tree]:
    """A function that gives them as NumPy arrays, so that a worker need not wait for an accelerator's."""
    if not count:
        head = jax.tree.map(lambda rows: np.zeros((0, *rows.shape[1:]), rows.dtype), log)
    elif on_host:
        head = jax.tree.map(lambda rows: np.asarray(rows)[:count].copy(), log)
    else:  # few more than these are copied, and few lengths are compiled
        head = _head(log, max(1 << (count - 1).bit_length(), 2**10))
    return lambda: jax.tree.map(lambda rows: np.asarray(rows)[:count], head)


class Tile:
    def __init__(self, batch: Batch, backlog: Backlog, device: jax.Device, width: int) -> None:
        self.batch, self.backlog, self.device, self.width = batch, backlog, device, width
        self.tiling, self.on_host = batch.program.tiling(device), device.platform == "cpu"
        # Even with nothing to move, `device_put` takes a share of a brief batch's time.
        is_there = all(getattr(leaf, "device", None) is device for leaf in jax.tree.leaves(batch.shared))
        self.shared = batch.shared if is_there else jax.device_put(batch.shared, device)
        self._executable = functools.cache(lambda width: batch.executable(width, device))
        self.executable = self._executable(width)
        self.slots: Slots = self.executable.idle_slots()
        self.log = zeros(self.executable.log)
        self.job_range, self.cursor, self.busy = range(0), 0, 0
        self.queue: Tree = None
        self._buffers: list[Tree] = []
        self._next_queue: Future[tuple[range, Tree]] | None = None
        self.resuming, self.draining = len(batch.resumed) > 0, False
        # The slots that may be busy. Python's time goes by those, and is unknown until the first call.
        self.room = 1 if self.tiling.calls_python else width
        self.steps, self.rounds = self.tiling.fixed_steps or 1, 1
        if self.tiling.is_brief:
            self.steps, self.rounds = _BRIEF_STEPS, _BRIEF_JOBS
        self.steps_taken, self.seconds, self.wasted_seconds = 0, 0.0, 0.0

    def _resume(self) -> bool:
        """Fill free slots with jobs that go on from a state. False once there are no more of them."""
        free, rows = self.room - self.busy, self.batch.resumed
        if jobs := self.backlog.take(free, free, end=len(rows)):
            self.slots = with_jobs(self.slots, np.arange(jobs.start, jobs.stop), rows[jobs.start : jobs.stop])
            self.busy += len(jobs)
            self.queue = self._queue_of(range(0)) if self.queue is None else self.queue
        self.resuming = bool(jobs) or not free
        return self.resuming

    def find_work(self) -> bool:
        """Prepare the next call, if there is anything left to do."""
        if self.batch.halt.is_set():
            return self.busy > 0
        if self.resuming and self._resume():
            return True
        if self.cursor == len(self.job_range) and self.busy < self.room and not self.draining:
            job_range, queue = self._next_queue.result() if self._next_queue else (range(0), None)
            if not job_range:
                job_range, queue = self._take(self._least_to_take())
            self.draining = not job_range
            if job_range:
                self.job_range, self.queue, self.cursor = job_range, queue, 0
                if not self.on_host:  # an accelerator's next jobs travel while it works on these
                    least = self.executable.queue_length if self.backlog.workers == 1 else 0
                    self._next_queue = background.submit(self._take, least)
        if self.draining and self.busy:
            self._narrow_if_worthwhile()
        return self.busy > 0 or not self.draining

    def _least_to_take(self) -> int:
        """A job held in reserve may miss another worker's free slot, but it spares a short batch calls."""
        if self.tiling.is_brief:
            return _BRIEF_JOBS
        return max(self.room - self.busy, self.width // 4 if self.seconds < CALL_SECONDS else 0)

    def _take(self, least: int) -> tuple[range, Tree]:
        most = self.executable.queue_length if self.room == self.width else self.room - self.busy
        job_range = self.backlog.take(least, most, self.width)
        return job_range, self._queue_of(job_range) if job_range else None

    def _queue_of(self, job_range: range) -> Tree:
        # Two arrays take turns, because fresh memory costs more than filling it.
        queue = self._buffers.pop(0) if len(self._buffers) == 2 else zeros(self.executable.queue)
        self._buffers.append(queue)
        for start in range(0, len(job_range), _JOBS_AT_ONCE):
            part = job_range[start : start + _JOBS_AT_ONCE]
            jobs = self.batch.jobs(np.arange(part.start, part.stop))
            for column, rows in zip(jax.tree.leaves(queue), jax.tree.leaves(jobs), strict=True):
                column[start : start + len(part)] = rows
        if self.on_host:  # where the call itself takes NumPy arrays faster
            return queue
        with working_on(self.device, self.batch.program.x64):
            return jax.device_put(queue, self.device)

    def _narrower_widths(self) -> list[int]:
        cost = self.tiling.step_cost
        return [width for width in self.tiling.widths if cost(width) < 0.7 * cost(self.width)]

    def _narrow_if_worthwhile(self) -> None:
        impatient = self.wasted_seconds >= NARROWING_PATIENCE_SECONDS
        for width in self._narrower_widths():
            if width >= self.busy and (impatient or self._executable(width).compiled):
                self.width, self.room, self.wasted_seconds = width, width, 0.0
                self.executable, self._buffers = self._executable(width), []
                self.slots, self.log = narrow(self.slots, width), zeros(self.executable.log)
                self.queue = self._queue_of(range(0))
                return

    def call(self, most_steps: int = sys.maxsize) -> Callable[[], Reports]:
        """Advance the tile. Any thread may then fetch the reports."""
        halt = self.batch.halt.is_set() and self.busy > 0
        rounds, steps = self._rounds_and_steps(most_steps)
        if halt:
            until_busy = steps = 0
        elif self.resuming:  # only the host can put saved states into slots
            until_busy = 3 * self.busy // 4
        elif self.draining:
            until_busy = max((width for width in self._narrower_widths() if width < self.busy), default=0)
        else:
            until_busy = self.room - 1
        queued = self.cursor if halt else len(self.job_range)
        request = RoundArguments(self.job_range.start, self.cursor, queued, rounds, steps, until_busy, halt)
        compiled = self.executable.compile()
        clock = time.perf_counter()
        self.slots, self.log, packed_counts = compiled(
            self.slots, self.log, self.queue, self.shared, np.array(request, np.int32)
        )
        counts = RoundStatistics(*np.asarray(packed_counts).tolist())
        seconds, taken = time.perf_counter() - clock, counts.rounds * steps
        self.cursor, self.busy = counts.cursor, counts.busy
        self.steps_taken, self.seconds = self.steps_taken + taken, self.seconds + seconds
        work = taken * self.width, taken * min(counts.busy + counts.logged, self.room), seconds
        if self.draining:
            self.wasted_seconds += seconds * (1 - self.busy / self.width)
        self._adapt(counts, max(counts.rounds, 1) * (steps or self.steps), seconds)
        finished = first_rows(self.log, counts.logged, self.on_host)
        return lambda: Reports._make((*finished(), *work))

    def _rounds_and_steps(self, most_steps: int) -> tuple[int, int]:
        if self.rounds * self.steps <= most_steps:
            return self.rounds, self.steps
        if self.tiling.fixed_steps:
            return most_steps // self.steps, self.steps
        rounds = math.ceil(most_steps / self.steps)
        return rounds, most_steps // rounds

    def _adapt(self, counts: RoundStatistics, steps_taken: int, seconds: float) -> None:
        """Balance the cost of refilling often against that of finished jobs waiting in their slots."""
        steps_a_call = min(CALL_SECONDS / seconds, 16) * steps_taken
        if self.room < self.width and steps_a_call >= 4:
            self.room, steps_a_call = min(4 * self.room, self.width), steps_a_call / 4
        if not self.tiling.fixed_steps:
            job_length = steps_taken * max(self.busy, 1) / max(counts.logged, 0.5)
            balanced = math.sqrt(2 * self.tiling.refill_cost * job_length)
            self.steps = math.ceil(min(balanced, 4 * self.steps, steps_a_call, MAX_STEPS))
        self.rounds = math.ceil(steps_a_call / self.steps)
