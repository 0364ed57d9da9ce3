"""Compiling the programs of later batches on spare cores."""

import collections
import contextlib
import threading
from collections.abc import Callable

from uedas_jax.scheduler import background
from uedas_jax.scheduler.cores import core_count
from uedas_jax.scheduler.devices import Devices, working_on
from uedas_jax.scheduler.tiles import Batch


class Compiler:
    """Works through batches in order. An error is left for whoever runs the batch to meet."""

    def __init__(self, devices: Devices) -> None:
        self._devices, self._waiting = devices, collections.deque[Callable[[], Batch]]()
        self._cores = threading.Semaphore(core_count())

    def add(self, make_batch: Callable[[], Batch]) -> None:
        self._waiting.append(make_batch)
        background.submit(self._compile_next)

    def close(self) -> None:
        self._waiting.clear()

    def _compile_next(self) -> None:
        with self._cores, contextlib.suppress(IndexError):
            batch = self._waiting.popleft()()
            workers, width = batch.arrangement(self._devices)
            with working_on(workers[0], batch.program.x64):
                batch.executable(width, workers[0]).compile()
