"""Cells of Max-Cut methods on random graphs, in which run k is graph k."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.bmdga.methods import PAPERS_METHODS, run_method
from uedas_jax.checks import InputError, real_number, whole_number
from uedas_jax.graphs.listing import MAX_EDGES, MAX_VERTICES
from uedas_jax.graphs.random import random_graphs
from uedas_jax.maxcut.settings import Settings
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.options import Option
from uedas_jax.results.columns import Columns
from uedas_jax.results.ranges import Ranges
from uedas_jax.scheduler import Place, Progress, calls

GRAPH_OPTIONS = {"n": Option("Number of vertices."), "p": Option("Probability of each edge.")}
METHOD_OPTIONS = {
    "replicas": Option("Starts on each graph, of which the best counts."),
    "steps": Option("The length of a run, or its cap for the paper's methods."),
}
MAX_SPINS = 2**22  # vertices × replicas × graphs at once
_BATCH_SECONDS = 15  # since a batch of graphs is saved only when all of it is solved
_FIRST_BATCH_WORK = 2**16  # in spins or edges


@dataclass
class RandomGraphs:
    n: Any = None
    p: Any = None

    def __post_init__(self) -> None:
        if self.n is None or self.p is None:
            raise InputError("random graphs need n, the vertices, and p, the probability of each edge")
        self.n, self.p = whole_number("n", self.n, 1, MAX_VERTICES), real_number("p", self.p, 0, 1)
        if self.mean_edges > MAX_EDGES:
            raise InputError(
                f"a graph may have {MAX_EDGES:,} edges, not {self.mean_edges:,.0f}; lower n or p"
            )

    @property
    def mean_edges(self) -> float:
        return self.n * (self.n - 1) // 2 * self.p


@dataclass(frozen=True)
class GraphCell:
    solver: Settings
    graphs: RandomGraphs
    graph_seed: int
    seed: int
    runs: int

    def __post_init__(self) -> None:
        whole_number("runs", self.runs)
        whole_number("n × replicas", self.graphs.n * self.solver.replicas, 1, 8 * MAX_SPINS)

    @property
    def size(self) -> int:
        return max(self.graphs.n * self.solver.replicas, int(self.graphs.mean_edges))

    @property
    def batch_runs(self) -> int:
        """The paper's methods take many graphs in one batch, and the others one at a time."""
        return max(1, min(1024, MAX_SPINS // self.size)) if self.solver.method in PAPERS_METHODS else 1


def solve_graphs(
    cell: GraphCell, runs: Ranges, devices: Any, halt: threading.Event, tick: Callable[[], None]
) -> Iterator[tuple[NDArray, Columns, Place]]:
    """Run numbers, their results and their place, until `halt` is set. `tick` is called meanwhile."""
    from uedas_jax.scheduler.devices import host_devices, place_of

    most = _FIRST_BATCH_WORK // cell.size
    for first, end in runs.tolist():
        while first < end and not halt.is_set():
            count, start = max(1, min(most, cell.batch_runs, end - first)), time.monotonic()
            calls_before = calls.copy()
            columns = _solve_batch(cell, first, count, devices, halt, lambda done, total: tick())
            if not halt.is_set():  # or else the cuts are not final
                place = place_of(devices)  # as it is now, since a batch begins again after a failure
                if calls[place] == calls_before[place]:
                    place = place_of(host_devices(devices))
                yield first + np.arange(count), columns, place
            first, most = first + count, int(count * _BATCH_SECONDS / (time.monotonic() - start + 1e-3))


def _solve_batch(
    cell: GraphCell, first: int, count: int, devices: Any, halt: threading.Event, progress: Progress
) -> Columns:
    from uedas_jax.maxcut.solving import solve_maxcut

    solver = cell.solver
    graphs = random_graphs(cell.graphs.n, cell.graphs.p, count, cell.graph_seed, first)
    cuts, capped = np.zeros(count, np.int64), np.zeros(count, bool)
    options: dict[str, Any] = {"halt": halt, "progress": progress, "devices": devices}
    if solver.method in PAPERS_METHODS:
        options |= {"max_steps": solver.steps, "first_graph": first}
        for found in run_method(solver.method, graphs, solver.replicas, cell.seed, **options):
            cuts = np.maximum(cuts, found.cuts.max(axis=1))
            capped |= (found.stop_reason == "max_steps").any(axis=1)
    else:
        seed = derived_seed(cell.seed, str(first))
        cuts[0] = solve_maxcut(
            graphs[0], solver.method, solver.replicas, seed, steps=solver.steps, **options
        ).cut
    return {"edges": np.array([len(graph.edges) for graph in graphs]), "cut": cuts, "capped": capped}
