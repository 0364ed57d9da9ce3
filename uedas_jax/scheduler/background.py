"""The threads that compile, feed devices and write."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

# Starting a thread takes most of a millisecond, so idle ones are kept. No work ever waits for one.
_THREADS = ThreadPoolExecutor(sys.maxsize, "uedas")
unfinished: set[Future[Any]] = set()  # Python waits for these at its exit


def submit(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    future = _THREADS.submit(function, *arguments)
    unfinished.add(future)
    future.add_done_callback(unfinished.discard)
    return future
