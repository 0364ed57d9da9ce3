"""The search of "anneal" and "gradient": contraction, then rounds in which every replica runs once more."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.graphs.graph import Graph
from uedas_jax.maxcut.contraction import Contraction, contract
from uedas_jax.maxcut.crossover import MAX_PARENTS, Crossover
from uedas_jax.maxcut.replicas import SNAPSHOTS, Finished, Round, Solver, pass_work
from uedas_jax.maxcut.search import Search, Trace
from uedas_jax.maxcut.sequential import LANES, SequentialAnnealer
from uedas_jax.maxcut.settings import MAX_SPINS, MAX_STEPS, Settings
from uedas_jax.scheduler.devices import Devices, worker_devices

_TARGET_PATIENCE = 64  # without a time limit, give up on a target at this many times the default length
# In the units of `pass_work`: a round costs the host about the first, and a default run at most the second.
_MIN_WORK, _MAX_WORK = 1_500_000, 3 * 10**9
_MIN_STEPS = 40  # about what it costs to finish a run and to recompute its cut
_TINY, _TINY_RUNS = 32, 4  # up to these vertices runs cost next to nothing, and a replica makes several
_STEPS_A_CORE = 50  # of a run, for each core whose results the host can take in meanwhile


def default_steps(graph: Graph) -> int:
    return max(100, min(max(400, round(40 * math.sqrt(graph.n))), _MAX_WORK // pass_work(graph)))


def run_rounds(search: Search, record: bool, devices: Devices) -> None:
    settings, contraction = search.settings, contract(search.graph)
    core = contraction.core
    if not core.n:
        search.offer(np.arange(settings.replicas), contraction.expand(np.zeros((1, 0), bool)))
        search.is_optimal = True
        return
    workers = worker_devices(devices)
    solver, crossover = _solver(settings, core, workers), Crossover(core)
    for number, steps in enumerate(_lengths(search, settings, core)):
        runs = settings.replicas * _runs_a_replica(settings, search.graph, core, steps, workers)
        round_ = Round(runs, steps, settings.seed, number, record, search.halt, search.tick)
        is_crossed = settings.method == "anneal" and crossover.is_worth_trying(steps)
        parents = _run_round(search, solver, round_, contraction, MAX_PARENTS if is_crossed else 0)
        if parents and not (search.has_reached_target or search.is_overdue):
            children = _taken(crossover.children(parents, steps), search, contraction)
            if children:
                search.improve(contraction.expand(solver.finish(np.array(children), round_)))
        if search.reason_to_stop:
            return
    if settings.time_limit is not None:
        search.halt.set()


def _solver(settings: Settings, core: Graph, workers: Sequence[jax.Device]) -> Solver:
    if settings.method == "anneal" and workers[0].platform == "cpu":
        return SequentialAnnealer(core, settings.replicas, workers)
    from uedas_jax.maxcut.synchronous import Annealing, Gradient, SynchronousSolver

    rule = Annealing() if settings.method == "anneal" else Gradient()
    return SynchronousSolver(rule, core, settings.replicas, workers)


def _runs_a_replica(
    settings: Settings, graph: Graph, core: Graph, steps: int, workers: Sequence[jax.Device]
) -> int:
    """The runs of which a replica keeps the best. Only under a time limit may cores change the result."""
    runs = _TINY_RUNS if settings.method == "anneal" and core.n <= _TINY and not settings.steps else 1
    if settings.time_limit is not None and settings.replicas >= LANES and workers[0].platform == "cpu":
        runs = max(runs, LANES * min(len(workers), steps // _STEPS_A_CORE) // settings.replicas)
    return min(runs, MAX_SPINS // (graph.n * settings.replicas))


def _run_round(
    search: Search, solver: Solver, round_: Round, contraction: Contraction, kept: int
) -> list[NDArray[np.bool_]]:
    """Returns the core's partitions from the first `kept` runs, in their order."""
    totals, recorded = np.zeros(SNAPSHOTS), 0
    parents: dict[int, NDArray[np.bool_]] = {}

    def take(finished: Finished) -> None:
        nonlocal totals, recorded
        runs, sides, snapshots = finished
        search.offer(runs // (round_.runs // search.settings.replicas), contraction.expand(sides))
        parents.update({runs[row]: sides[row] for row in np.flatnonzero(runs < kept)})
        if snapshots:
            totals += [contraction.core.cut(taken).sum(dtype=np.float64) for taken in snapshots]
            recorded += len(runs)

    solver.run(round_, take)
    if recorded and round_.steps >= search.steps:
        search.trace = Trace(round_.snapshot_steps, totals / recorded + contraction.offset)
    search.steps = max(search.steps, round_.steps)
    return [parents[run] for run in sorted(parents)]


def _taken(
    offspring: Iterator[NDArray[np.bool_] | None], search: Search, contraction: Contraction
) -> list[NDArray[np.bool_]]:
    """Every child that was a gain. With the last alone, further replicas could lower the finished cut."""
    children, target = [], search.settings.target
    for child in offspring:
        search.tick(None)
        if child is not None:
            children.append(child)
            if target is not None and contraction.core.cut(child) >= target - contraction.offset:
                return [child]
        if search.is_overdue:
            break
    return children


def _lengths(search: Search, settings: Settings, core: Graph) -> Iterator[int]:
    """The steps of each round. The caller runs a round before it asks for the next."""
    if settings.time_limit is None and (settings.target is None or settings.steps):
        yield settings.steps or default_steps(core)
        return
    # About 3n/√edges steps reach 99.5% of the best cut of a random graph.
    cheap, enough = _MIN_WORK // pass_work(core), round(3 * core.n / math.sqrt(len(core.edges)))
    shortest = settings.steps or min(max(_MIN_STEPS, cheap, min(enough, 8 * cheap)), 400)
    if settings.time_limit is None:
        doubled = (shortest * 2**k for k in itertools.count())
        yield from itertools.takewhile(lambda steps: steps <= _TARGET_PATIENCE * default_steps(core), doubled)
        return
    # Short runs measure the pace, and then one long run takes most of the time, which it uses best.
    steps, growth = shortest, 8 if settings.target is None else 2
    while True:
        before = time.perf_counter()
        yield steps
        if (search.seconds_left < 0.1 * settings.time_limit and steps > shortest) or search.seconds_left <= 0:
            return
        fitting = 0.93 * search.seconds_left * steps / (time.perf_counter() - before)
        wanted = fitting if fitting < 3 * growth * steps and settings.target is None else growth * steps
        steps = settings.steps or int(max(shortest, min(wanted, fitting, MAX_STEPS)))
