"""The threads that compile, feed devices and write."""

import atexit
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Starting a thread takes most of a millisecond, so idle ones are kept. No work ever waits for one.
_THREADS = ThreadPoolExecutor(sys.maxsize, "uedas")
unfinished: set[Future[Any]] = set()  # Python waits for these at its exit


def submit(function: Callable[..., Result], *arguments: Any, threads: Executor = _THREADS) -> Future[Result]:
    future = threads.submit(function, *arguments)
    unfinished.add(future)
    future.add_done_callback(unfinished.discard)
    return future


@atexit.register
def _end_if_interrupted() -> None:
    """Ctrl-C cuts short Python's wait for the threads. It would then abort, as it shuts down around XLA."""
    if any(thread.name.startswith("uedas_") for thread in threading.enumerate()) and unfinished:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
