"""What the solvers' programs have in common."""

import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph

SNAPSHOTS = 24


class Round(NamedTuple):
    """Independent runs of one length."""

    runs: int
    steps: int
    seed: int
    number: int
    record: bool
    halt: threading.Event
    tick: Callable[[float | None], None]  # called often, with the share of the round that is done if known

    @property
    def snapshot_steps(self) -> NDArray:
        """The steps taken at each snapshot; a step t from 0 writes snapshot t · SNAPSHOTS // steps."""
        return -(-np.arange(1, SNAPSHOTS + 1) * self.steps // SNAPSHOTS)


class Finished(NamedTuple):
    """Runs that the discrete network has finished."""

    runs: NDArray[np.int64]
    sides: NDArray[np.bool_]  # [k, n]
    snapshots: Iterator[NDArray[np.bool_]] | None  # [k, n] for each snapshot, if recorded and not halted


class Solver(Protocol):
    def run(self, round_: Round, take: Callable[[Finished], None]) -> None: ...

    def finish(self, sides: NDArray[np.bool_], round_: Round) -> NDArray[np.bool_]: ...


def between(ends: tuple[float, float], share: jax.Array) -> jax.Array:
    return ends[0] + (ends[1] - ends[0]) * share


def pass_work(graph: Graph) -> int:
    """About the nanoseconds that one core needs for a step of 32 runs."""
    cache_misses = min(4, 1 + graph.n // 2**18)
    return (2 * len(graph.edges) + 6 * graph.n + 1000) * cache_misses
