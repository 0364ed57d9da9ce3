"""`solve_maxcut`: the methods, and how long each runs."""

import contextlib
import threading
from collections.abc import Sequence

import jax
import numpy as np

from uedas_jax.bmdga.methods import PAPERS_METHODS, run_method
from uedas_jax.graphs.graph import Graph
from uedas_jax.maxcut.replicas import SNAPSHOTS
from uedas_jax.maxcut.rounds import run_rounds
from uedas_jax.maxcut.search import Search, Solution, Trace, ctrl_c_as_event
from uedas_jax.maxcut.settings import Settings, check_graph
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.devices import Devices, Fallback

_FLOW_STEPS = 200_000


def solve_maxcut(
    graph: Graph,
    method: str = "anneal",
    replicas: int = 64,
    seed: int = 0,
    time_limit: float | None = None,
    *,
    target: float | None = None,
    steps: int | None = None,
    record: bool = False,
    halt: threading.Event | None = None,
    progress: Progress | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Solution:
    """Search for a large cut with independent replicas of one method.

    Args:
        method: "anneal", "gradient", or the paper's "1bgsc", "2bgsc", "12bgsc" or "2dnn".
        time_limit: Seconds. "anneal" and "gradient" fill them with longer and longer runs.
        target: A cut that is good enough. "anneal" and "gradient" double their runs until they reach it.
        steps: The length of a run, by default chosen from the graph. For the paper's methods, its cap.
        record: Keep the progress of the mean cut in `trace`. This changes no result.
        halt: Once set, the best cut so far is returned. Without it Ctrl-C does that, so a caller that
            wants the KeyboardInterrupt passes an event of its own.
        progress: Called with the work done and the work in all.
    """
    settings = Settings(method, replicas, seed, time_limit, target, steps)
    check_graph(graph, settings.replicas, settings.method)
    with contextlib.nullcontext(halt) if halt else ctrl_c_as_event() as interrupt:
        search = Search(graph, settings, interrupt, progress)
        if settings.method in PAPERS_METHODS and graph.weights.any():
            _run_papers(search, record, devices)
        else:
            # After a failure the search begins again on what is left, and keeps its best cuts.
            Fallback().attempt(lambda: run_rounds(search, record, devices))
        return search.solution()


def _run_papers(search: Search, record: bool, devices: Devices) -> None:
    settings = search.settings
    cap, means = settings.steps or _FLOW_STEPS, []
    marks = np.unique(np.geomspace(1, cap, SNAPSHOTS).round().astype(int))
    for found in run_method(
        settings.method,
        search.graph,
        settings.replicas,
        settings.seed,
        max_steps=cap,
        record=marks.tolist() if record else (),
        halt=search.halt,
        progress=lambda done, total: search.tick(done / total),
        devices=devices,
    ):
        begun = np.flatnonzero(found.stop_reason[0] != "skipped")
        search.offer(begun, found.partitions[0, begun].astype(bool))
        search.steps = max(search.steps, int(found.steps.max()))
        if found.mean_fitness is not None and len(begun):
            means.append(found.mean_fitness[0, begun].mean(axis=0))
    if means:
        count = np.searchsorted(marks, search.steps) + 1
        search.trace = Trace(np.minimum(marks, search.steps)[:count], np.mean(means, axis=0)[:count])
