"""The host's side of scheduling: one thread for each core or device, each keeping a tile full.

Workers post calls to the caller's thread, which makes them in order. Nothing decided here (who takes which
job, tile widths, steps between refills) can change a result.
"""

import contextlib
import functools
import itertools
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

Crew = set[Future[None]]  # the workers of one task whose end the caller has not heard of


class Task(NamedTuple):
    batch: Batch
    devices: Devices
    finished: Callable[[Reports], None]  # after each call to a device, even if no job has ended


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


def run_tasks(tasks: Iterable[Task], at_once: int = 1, watch: Watch | None = None) -> None:
    """Returns when all jobs have been reported, or given up after a stop. Raises what a worker raises."""
    inbox, waiting, crews, silence = _Inbox(), iter(tasks), list[Crew](), 0.0
    try:
        while silence < PATIENCE_SECONDS:
            crews += [_start(task, watch, inbox) for task in itertools.islice(waiting, at_once - len(crews))]
            if not crews:
                return
            has_heard = inbox.make_next_call()
            crews = [crew for crew in crews if crew]
            if watch:
                silence = silence + TICK_SECONDS if watch.stop.is_set() and not has_heard else 0
                watch.tick()
    finally:
        inbox.is_closed = True
        if watch and crews:
            watch.stop.set()
        wait(set().union(*crews), PATIENCE_SECONDS - silence)


class _Dismissed(BaseException):
    """Ends a worker whose caller no longer listens."""


class _Inbox(queue.SimpleQueue[Callable[[], None]]):
    is_closed = False

    def post(self, room: threading.Semaphore, function: Callable[..., None], *arguments: Any) -> None:
        """Waits while the sender has no `room` for another call."""

        def call() -> None:
            room.release()
            function(*arguments)

        while not self.is_closed:
            if room.acquire(timeout=TICK_SECONDS):
                return self.put(call)
        raise _Dismissed

    def make_next_call(self) -> bool:
        try:
            call = self.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return False
        call()
        return True


def _start(task: Task, watch: Watch | None, inbox: _Inbox) -> Crew:
    batch, place = task.batch, place_of(task.devices)
    workers, width = batch.arrangement(task.devices)
    backlog = Backlog(batch.count, len(workers))

    def deliver(device: jax.Device, fetch: Callable[[], Reports]) -> None:
        with working_on(device, batch.program.x64):
            reports = fetch()
        calls[place] += 1
        task.finished(reports)

    def work(number: int, device: jax.Device) -> None:
        post = functools.partial(inbox.post, threading.Semaphore(_BACKED_UP))
        send = functools.partial(post, deliver, device)
        with working_on(device, batch.program.x64), contextlib.suppress(_Dismissed):
            tile = Tile(batch, backlog, device, width)
            if watch:
                return Watcher(tile, number, watch, post).work(send)
            while tile.find_work():
                send(tile.call())

    def end(worker: Future[None]) -> None:
        crew.remove(worker)
        worker.result()

    crew = {background.submit(work, number, device) for number, device in enumerate(workers)}
    for worker in crew:
        worker.add_done_callback(lambda ended: inbox.put(functools.partial(end, ended)))
    return crew
