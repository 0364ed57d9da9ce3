"""The best cut so far, and when to stop looking for a better one."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.maxcut.settings import Settings
from uedas_jax.scheduler import Progress

_GRACE_SECONDS = 0.2  # of search, even when compiling has used up the time limit
_BRIEF_SECONDS = 0.5
_PROGRESS_UNITS = 100


class Trace(NamedTuple):
    """The replicas' mean cut after some numbers of steps. For the paper's flows, the expected cut."""

    steps: NDArray
    cuts: NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What `solve_maxcut` found. Every cut is recomputed from its partition in 64 bits.

    Attributes:
        cut: The best cut.
        sides: int8[n], its partition in the order of `labels`.
        cuts: The best cut of each replica, but for those that were stopped before they began.
        steps: The length of the longest run.
        stop_reason: "finished", "optimal" (proved), "target", "time_limit" or "interrupted".
        trace: The progress of the longest whole run, if it was recorded.
    """

    method: str
    cut: int | float
    sides: NDArray[np.int8]
    labels: Sequence[Hashable]
    cuts: NDArray
    steps: int
    stop_reason: str
    seconds: float
    trace: Trace | None

    def __repr__(self) -> str:
        return f"Solution(cut {self.cut} by {self.method}, {len(self.cuts):,} replicas, {self.stop_reason})"

    @cached_property
    def partition(self) -> dict[Hashable, int]:
        """The side, 0 or 1, of each vertex by its label."""
        return dict(zip(self.labels, self.sides.tolist(), strict=True))


class Search:
    def __init__(
        self, graph: Graph, settings: Settings, interrupt: threading.Event, progress: Progress | None
    ) -> None:
        self.graph, self.settings = graph, settings
        self.halt = threading.Event()  # what the workers watch
        self.steps, self.is_optimal = 0, False
        self.trace: Trace | None = None
        self._interrupt, self._progress = interrupt, progress
        self._no_cut = np.iinfo(np.int64).min if graph.weights.dtype.kind == "i" else -np.inf
        self._cuts = np.full(settings.replicas, self._no_cut, graph.weights.dtype)
        self._sides, self._winner = np.zeros(graph.n, np.int8), 0
        self._start, self._halted_at, self._has_ticked = time.perf_counter(), math.inf, False
        self._deadline = self._start + (settings.time_limit or math.inf)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    @property
    def is_overdue(self) -> bool:
        """Whether the search was halted so long ago that even its results may not be improved."""
        return time.perf_counter() > self._halted_at + _GRACE_SECONDS

    def tick(self, share: float | None) -> None:
        """Called whenever a device has reported, with the share of the work that is done if it is known."""
        now = time.perf_counter()
        if time_limit := self.settings.time_limit:
            if not self._has_ticked and now - self._start > _GRACE_SECONDS:
                self._deadline = max(self._deadline, now + min(time_limit, _GRACE_SECONDS))
            share = (now - self._start) / (self._deadline - self._start)
        self._has_ticked = True
        if now >= self._deadline or self._interrupt.is_set():
            self.halt.set()
            self._halted_at = min(self._halted_at, now)
        if self._progress and share is not None:
            self._progress(int(min(share, 1) * _PROGRESS_UNITS), _PROGRESS_UNITS)

    def offer(self, replicas: NDArray, sides: NDArray) -> None:
        """Take in the partitions of these replicas: [k, n], or [1, n] if they all have the same."""
        if not len(replicas):
            return
        cuts = self.graph.cut(sides)
        # Of equal cuts the lowest replica's wins, whichever core finishes first.
        row = np.lexsort((replicas[: len(cuts)], -cuts))[0]
        if (cuts[row], -replicas[row]) > (self._cuts[self._winner], -self._winner):
            self._winner, self._sides = replicas[row], sides[row].astype(np.int8)
        np.maximum.at(self._cuts, replicas, cuts)  # a replica may come several times

    def improve(self, sides: NDArray) -> None:
        """Let the best replica take the best of these partitions, [k, n], if that is better."""
        self.offer(np.array([self._winner]), sides[[self.graph.cut(sides).argmax()]])

    @property
    def has_reached_target(self) -> bool:
        return self.settings.target is not None and bool(self._cuts[self._winner] >= self.settings.target)

    @property
    def reason_to_stop(self) -> str | None:
        if self._interrupt.is_set():
            return "interrupted"
        if self.has_reached_target:
            return "target"
        return "optimal" if self.is_optimal else "time_limit" if self.halt.is_set() else None

    def solution(self) -> Solution:
        method, cuts = self.settings.method, self._cuts[self._cuts > self._no_cut]
        cut = (cuts.max() if len(cuts) else self.graph.cut(self._sides)).item()
        reason, seconds = self.reason_to_stop or "finished", time.perf_counter() - self._start
        return Solution(
            method, cut, self._sides, self.graph.labels, cuts, self.steps, reason, seconds, self.trace
        )


@contextlib.contextmanager
def ctrl_c_as_event(after_seconds: float = _BRIEF_SECONDS) -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, and a second raises KeyboardInterrupt.

    So does one that comes within `after_seconds`, or a loop over many small graphs could not be stopped.
    """
    event, start = threading.Event(), time.perf_counter()
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield event
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if event.is_set() or time.perf_counter() - start < after_seconds:
            raise KeyboardInterrupt
        event.set()

    signal.signal(signal.SIGINT, handle)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
