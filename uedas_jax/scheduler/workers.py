"""The host's side of scheduling: one thread for each core or device, each keeping a tile full.

Workers post calls to the caller's thread, which makes them in order. Nothing decided here (who takes which
job, tile widths, steps between refills) can change a result.
"""

import contextlib
import itertools
import math
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import jax
import numpy as np

from uedas_jax.scheduler import Progress, background, calls
from uedas_jax.scheduler.devices import Devices, place_of, working_on
from uedas_jax.scheduler.program import Tree
from uedas_jax.scheduler.tiles import Backlog, Batch, Reports, Tile
from uedas_jax.scheduler.watching import Watch, Watcher

TICK_SECONDS = 0.1
PATIENCE_SECONDS = 1.0  # after a stop, for a worker in a long call or a compilation; its last states stand
_BACKED_UP = 16  # calls, after which a worker waits for a slow caller instead of filling the memory


class Task(NamedTuple):
    batch: Batch
    devices: Devices
    finished: Callable[[Reports], None]  # after each call to a device, even if no job has ended
    watch: Watch | None = None


def run_batch(batch: Batch, devices: Devices = None, progress: Progress | None = None) -> Tree:
    """The reports of all jobs, as NumPy arrays [count, ...]."""
    results, done = None, 0

    def finished(reports: Reports) -> None:
        nonlocal results, done
        if results is None:
            results = jax.tree.map(lambda x: np.zeros((batch.count, *x.shape[1:]), x.dtype), reports.values)
        for column, rows in zip(jax.tree.leaves(results), jax.tree.leaves(reports.values), strict=True):
            column[reports.jobs] = rows
        done += len(reports.jobs)
        if progress:
            progress(done, batch.count)

    run_tasks([Task(batch, devices, finished)])
    return results


def run_tasks(tasks: Iterable[Task], at_once: int = 1) -> None:
    """Returns when all jobs have been reported, or given up after a stop. Raises what a worker raises."""
    inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
    waiting, crews = iter(tasks), list[_Crew]()
    try:
        while True:
            for task in itertools.islice(waiting, at_once - len(crews)):
                crews.append(_Crew(task, inbox))
                crews[-1].start()
            if not crews:
                return
            call = None
            with contextlib.suppress(queue.Empty):
                call = inbox.get(timeout=TICK_SECONDS)
            if call:
                call()
            crews = [crew for crew in crews if crew.goes_on(heard_nothing=not call)]
    finally:
        for crew in crews:
            crew.dismiss()


class _Dismissed(BaseException):
    """Ends a worker whose caller no longer listens."""


class _Crew:
    """The workers of one task."""

    def __init__(self, task: Task, inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
        self._task, self._inbox, self._place = task, inbox, place_of(task.devices)
        self._workers, self._width = task.batch.arrangement(task.devices)
        count, resumed = task.batch.count, max(map(len, jax.tree.leaves(task.batch.resumed)), default=0)
        sharing = len(self._workers), math.ceil(count / len(self._workers))
        self._saved, self._fresh = Backlog(range(resumed), *sharing), Backlog(range(resumed, count), *sharing)
        self._futures: list[Future[None]] = []
        self._room = threading.Semaphore(_BACKED_UP * len(self._workers))
        self._at_work, self._is_dismissed, self._silence = len(self._workers), False, 0.0

    def start(self) -> None:
        for number, device in enumerate(self._workers):
            self._futures.append(background.submit(self._work, number, device))
            self._futures[-1].add_done_callback(lambda future: self._inbox.put(lambda: self._end(future)))

    def goes_on(self, heard_nothing: bool) -> bool:
        if watch := self._task.watch:
            self._silence = self._silence + TICK_SECONDS if heard_nothing and watch.stop.is_set() else 0
            watch.tick()
            if self._silence >= PATIENCE_SECONDS:
                self.dismiss(patience=0)
                return False
        return self._at_work > 0

    def dismiss(self, patience: float = PATIENCE_SECONDS) -> None:
        self._is_dismissed = True
        if self._task.watch:
            self._task.watch.stop.set()
        self._room.release(len(self._workers))
        wait(self._futures, patience)

    def _end(self, future: Future[None]) -> None:
        self._at_work -= 1
        future.result()

    def _deliver(self, device: jax.Device, fetch: Callable[[], Reports]) -> None:
        with working_on(device, self._task.batch.program.x64):
            reports = fetch()
        calls[self._place] += 1
        self._task.finished(reports)

    def _post(self, function: Callable[..., None], *arguments: Any) -> None:
        def call() -> None:
            self._room.release()
            function(*arguments)

        self._room.acquire()
        if self._is_dismissed:
            raise _Dismissed
        self._inbox.put(call)

    def _work(self, number: int, device: jax.Device) -> None:
        batch, watch = self._task.batch, self._task.watch
        with working_on(device, batch.program.x64), contextlib.suppress(_Dismissed):
            tile = Tile(batch, self._fresh, device, self._width)
            if not watch:
                while tile.find_work():
                    self._post(self._deliver, device, tile.call())
                return
            watcher = Watcher(tile, number, watch, self._post)
            while not watch.stop.is_set() and (
                (tile.resuming and tile.resume(self._saved)) or tile.find_work()
            ):
                # Python may break off a call at a stop, which then counts for nothing.
                before = jax.tree.map(np.array, tile.slots) if tile.tiling.calls_python else None
                fetch = tile.call(watcher.safe_steps())
                if before and watch.stop.is_set():
                    tile.slots = before
                    break
                self._post(self._deliver, device, fetch)
                watcher.look()
            watcher.look(is_last=True)
