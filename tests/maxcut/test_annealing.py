"""The annealer's noise, its use of cores and devices, and the graphs that are hard for it."""

import threading

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from significance import LEVEL
from stand_in import StandIn

import uedas_jax as ue
from uedas_jax.graphs.products import Lists, SparseMatrix
from uedas_jax.maxcut import sequential, synchronous
from uedas_jax.maxcut.crossover import Crossover
from uedas_jax.maxcut.passes import Noise, Runs
from uedas_jax.maxcut.replicas import Round
from uedas_jax.scheduler import devices

CPU = jax.local_devices(backend="cpu")[:1]


def a_round(steps=0, tick=lambda share: None):
    return Round(32, steps, 0, 0, False, threading.Event(), tick)


def best_moves(graph, sides):
    spins = 2 * np.atleast_2d(sides).T.astype(int) - 1
    return (spins * (graph.to_matrix() @ spins)).max(axis=0)


def assert_binomial(counts, trials, probability):
    law = stats.binom(trials, probability)
    edges = np.unique(law.ppf([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]))
    expected = np.diff(law.cdf(edges), prepend=0, append=1) * counts.size
    observed = np.bincount(np.searchsorted(edges, counts.ravel()), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > LEVEL


def test_rare_noise_is_binomial_over_vertices_runs_and_steps():
    runs = Runs(jnp.array([3, 4], jnp.uint32), jnp.arange(256, dtype=jnp.uint32), None, None)

    def is_rare(step):
        noise = jax.vmap(Noise.drawn(runs, step, 512).at)(jnp.arange(512, dtype=jnp.uint32))
        rare = noise >= 2**15 - 2**10
        return rare[:, 0], rare[0], rare[:, 0] & rare[:, 1]

    one_run, one_vertex, two_runs = jax.jit(lambda steps: jax.lax.map(is_rare, steps))(jnp.arange(2000))
    assert_binomial(np.sum(one_run, axis=1), 512, 2**-6)
    assert_binomial(np.sum(one_run, axis=0), 2000, 2**-6)
    assert_binomial(np.sum(one_vertex, axis=1), 256, 2**-6)
    assert_binomial(np.sum(one_vertex, axis=0), 2000, 2**-6)
    assert_binomial(np.sum(two_runs, axis=0), 2000, 2**-12)


def test_more_cores_share_the_work_and_change_nothing(monkeypatch):
    def solve(cores, **options):
        monkeypatch.setattr(devices, "core_count", lambda: cores)
        return ue.solve_maxcut(graph, **options), jobs[-1]

    def run_tasks(tasks, original=sequential.run_tasks):
        if tasks[0].batch.jobs(np.arange(1)).steps:
            jobs.append(tasks[0].batch.count)
        original(tasks)

    graph, jobs = spin_glass(10, 20, "normal")[0], []
    monkeypatch.setattr(sequential, "run_tasks", run_tasks)
    (few, two), (many, four) = solve(2, steps=20), solve(4, steps=20)
    assert (two, four) == (2, 4)
    assert (few.cuts == many.cuts).all() and (few.sides == many.sides).all()
    found, count = solve(12, steps=1000, time_limit=60, target=0)
    assert count >= 12 and len(found.cuts) == 64


def test_defaults_find_the_optimum_of_small_complete_graphs():
    # With quiet noise alone about one of these in a hundred draws all replicas into a wrong optimum.
    random, edges = np.random.default_rng(0), np.stack(np.triu_indices(13, 1), axis=1)
    sides = (np.arange(2**12)[:, None] >> np.arange(13) & 1).astype(bool)
    crossing = (sides[:, edges[:, 0]] ^ sides[:, edges[:, 1]]).astype(float)
    for lightest in np.resize([-99, 1, 90], 180):
        weights = random.integers(lightest, 100, len(edges))
        assert ue.solve_maxcut(ue.Graph.from_edges(edges, weights)).cut == (crossing @ weights).max()


def spin_glass(width, length, kind):
    """A grid with random weights, and its largest cut by dynamic programming over the last `width` sides."""
    random, n = np.random.default_rng(1), width * length
    up, left = random.choice([-1, 1], (2, n)) if kind == "signs" else random.standard_normal((2, n))
    up[:width], left[::width] = 0, 0
    best, states = np.zeros(2**width), np.arange(2**width)
    for vertex in range(n):
        column = vertex % width
        best = np.maximum(best, best[states ^ 1 << column] + up[vertex])
        best += left[vertex] * ((states >> column ^ states >> (column - 1) % width) & 1)
    edges = {(v - back, v): w for back, row in ((width, up), (1, left)) for v, w in enumerate(row) if w}
    return ue.Graph.from_edges(edges), best.max()


@pytest.mark.parametrize("kind", ["signs", "normal"])
def test_defaults_come_close_to_the_ground_state_of_a_spin_glass(kind):
    graph, best = spin_glass(14, 280, kind)
    found = ue.solve_maxcut(graph)
    assert 0.998 * best <= found.cut <= best + 1e-6
    assert np.sort(found.cuts)[-2] < 0.997 * best  # so crossover did it
    assert found.cut == found.cuts.max() == graph.cut(found.sides)
    assert best_moves(graph, found.sides) <= 1e-6


def test_further_replicas_never_lower_a_crossed_cut():
    graph, _ = spin_glass(10, 40, "signs")
    cuts = [ue.solve_maxcut(graph, replicas=replicas, steps=10).cut for replicas in range(1, 20)]
    assert cuts == sorted(cuts) and cuts[0] < cuts[-1]


@given(st.integers(0, 999))
def test_a_child_has_the_best_of_its_parents_in_each_component(seed):
    random, block = np.random.default_rng(seed), nx.gnp_random_graph(5, 0.7, seed)
    edges = np.array(nx.disjoint_union_all([block] * 30).edges).reshape(-1, 2)
    weights, parents = random.integers(-9, 9, len(edges)), random.random((3, 150)) < 0.5
    graph = ue.Graph.from_edges(edges, weights, n=150)

    def by_component(sides):
        return np.bincount(edges[:, 0] // 5, weights * (sides[edges[:, 0]] ^ sides[edges[:, 1]]), 30)

    for count, child in enumerate(Crossover(graph).children(parents, steps=1), start=2):
        assert (by_component(child) >= np.max([by_component(each) for each in parents[:count]], axis=0)).all()


@pytest.mark.slow
def test_a_dense_graph_is_annealed_as_well_as_by_floating_point():
    edges = np.stack(np.triu_indices(600, 1), axis=1)
    graph = ue.Graph.from_edges(edges, np.random.default_rng(0).normal(3, 1, len(edges)))
    solvers = (
        sequential.SequentialAnnealer(graph, 32, CPU),
        synchronous.SynchronousSolver(synchronous.Annealing(), graph, 32, CPU),
    )
    found = [], []
    for solver, own in zip(solvers, found, strict=True):
        solver.run(a_round(100), own.append)
    whole, floating = (np.concatenate([each.sides for each in own]) for own in found)
    balanced = graph.total_weight * 300 / 599
    assert graph.cut(whole).mean() - balanced > 0.98 * (graph.cut(floating).mean() - balanced)
    assert best_moves(graph, whole).max() < 1e-3


def test_a_halt_cuts_the_finish_short(monkeypatch):
    # Each pass along this path, against its rising weights, settles only one more vertex.
    graph = ue.Graph.from_edges(nx.path_graph(400).edges, -np.arange(1, 400))
    start = np.arange(400)[None] == 399
    start[0, 398] = True
    monkeypatch.setattr(sequential, "_WORK_BETWEEN_CHECKS", 0)
    solver = sequential.SequentialAnnealer(graph, 32, CPU)
    assert solver.finish(start, a_round()).all()
    round_ = a_round()
    round_.halt.set()
    assert 2 < solver.finish(start, round_).sum() < 20


def test_an_accelerators_tile_fits_its_memory():
    def width(gibibytes):
        return synchronous._tile_width(8_000_000, matrix, StandIn(gibibytes * 2**30))

    table = np.broadcast_to(np.float32(0), (8_000_000, 4))
    matrix = SparseMatrix(Lists(table, table), ())
    assert [width(size) for size in (4, 16, 80, 1000)] == [1, 4, 16, 128]
    with pytest.raises(devices.DeviceFailure, match="out of memory"):
        width(1)
