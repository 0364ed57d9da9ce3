"""What the engine is asked for, and the one way in which it answers."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.results.ranges import Ranges, between
from uedas_jax.results.record import Record
from uedas_jax.scheduler import Place
from uedas_jax.scheduler.saved import States

Fields = dict[str, NDArray]  # of `Runs`


class Part(NamedTuple):
    """Some of a cell's runs. A request holds parts under numbers of the caller's choice."""

    cell: Cell  # its own `runs` and `first_run` are not used
    runs: Ranges
    record: Record

    @classmethod
    def whole(cls, cell: Cell, record: Record) -> "Part":
        return cls(cell, between(cell.first_run, cell.first_run + cell.runs), record)


Parts = dict[int, Part]


class Origin(NamedTuple):
    """What has worked on some runs."""

    place: Place
    backend: str
    is_floating: bool  # so that another kind of device would give other runs


class Work(NamedTuple):
    """How the batch under way is doing. The arrays have an entry for each of its parts."""

    parts: NDArray = np.zeros(0, int)
    running: NDArray = np.zeros(0)  # runs that have begun and not ended
    evaluations: NDArray = np.zeros(0)  # of all those together
    oldest: NDArray = np.zeros(0)  # the evaluations of the one that has come furthest
    seconds: float = 0.0  # of work on the batch, without compiling
    pace: float = np.nan  # the seconds that an evaluation has cost
    recent_pace: float = np.nan


class Sink:
    """Takes what the engine gives, always on the caller's thread. This one drops it all.

    Attributes:
        stop: Set it, from any thread, to have the engine give up the states of its runs and return.
        keeps_states: Whether states are wanted from time to time, and before runs are cut off.
    """

    keeps_states = False

    def __init__(self, stop: threading.Event | None = None) -> None:
        self.stop = stop or threading.Event()

    def saved(self, part: int, form: str, before: int) -> States | None:
        """The furthest states of this form with fewer steps than `before`. Unwanted runs do no harm."""
        return None

    def working(self, part: int, origin: Origin) -> None:
        """Called before the first results or states of a part that come from there."""

    def finished(self, part: int, runs: NDArray, fields: Fields) -> None:
        """Runs, by their numbers, in no order."""

    def checkpoint(self, part: int, states: States) -> None:
        pass

    def tick(self, work: Work) -> None:
        """Called several times a second."""


class Relay(Sink):
    """A sink in front of another, to which it passes whatever it does not change."""

    def __init__(self, sink: Sink) -> None:
        self.sink, self.stop, self.keeps_states = sink, sink.stop, sink.keeps_states

    def working(self, part: int, origin: Origin) -> None:
        self.sink.working(part, origin)
