import os
import pickle
import signal
import threading

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uedas_jax as ue
from uedas_jax.maxcut import bound, search, solving
from uedas_jax.maxcut import rounds as solver_rounds
from uedas_jax.maxcut.contraction import contract
from uedas_jax.maxcut.synchronous import Annealing, SynchronousSolver
from uedas_jax.scheduler import rounds, tiles

N = 11
pairs = st.tuples(st.integers(0, N - 1), st.integers(0, N - 1)).filter(lambda pair: pair[0] < pair[1])
small_graphs = st.builds(
    lambda weights, unit: ue.Graph.from_edges(list(weights), np.array([*weights.values()]) * unit, n=N),
    st.dictionaries(pairs, st.integers(-3, 3), min_size=8)
    | st.dictionaries(pairs, st.integers(-4, 9), min_size=28),
    st.sampled_from([1, 0.125]),
)
(RANDOM,) = ue.random_graphs(90, 0.2)


def all_sides(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


def optimum(graph):
    return graph.cut(all_sides(graph.n)).max()


def best_move(graph, sides):
    spins = 2 * sides.astype(int) - 1
    return (spins * (graph.to_matrix() @ spins)).max()


def planted(shape, seed=0):
    """Random weights that one hidden partition satisfies all at once, and its cut."""
    random = np.random.default_rng(seed)
    edges = ue.Graph.from_networkx(shape).edges
    hidden = random.integers(0, 2, len(shape))[edges]
    weights = random.integers(1, 9, len(edges)) * np.where(hidden[:, 0] != hidden[:, 1], 1, -1)
    return ue.Graph.from_edges(edges, weights), weights[weights > 0].sum()


@given(small_graphs)
def test_contraction_keeps_every_cut_and_the_optimum(graph):
    contraction = contract(graph)
    sides = all_sides(contraction.core.n)
    cuts = graph.cut(contraction.expand(sides))
    assert (cuts == contraction.core.cut(sides) + contraction.offset).all()
    assert cuts.max() == optimum(graph)


@pytest.mark.parametrize("extras", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_contraction_compares_whole_weights_exactly(extras):
    found = ue.solve_maxcut(ue.Graph.from_edges([(0, 1), (1, 2), (0, 2)], 2**54 + np.array(extras)))
    assert (found.cut, found.stop_reason) == (2**55 + 3, "optimal")


@given(small_graphs)
def test_anneal_finds_the_optimum(graph):
    found = ue.solve_maxcut(graph)
    assert found.cut == found.cuts.max() == graph.cut(found.sides) == optimum(graph)
    assert len(found.cuts) == 64


@pytest.mark.parametrize(
    ("shape", "best"),
    [
        (nx.complete_graph(301), 150 * 151),
        (nx.complete_bipartite_graph(70, 130), 70 * 130),
        (nx.complete_multipartite_graph(40, 40, 40, 40), 80 * 80),
        (nx.disjoint_union_all([nx.complete_graph(k) for k in (8, 20, 60)]), 16 + 100 + 900),
        (nx.wheel_graph(41), 60),
        (nx.star_graph(5000), 5000),
        (nx.cycle_graph(2001), 2000),
        (nx.grid_graph((80, 80), periodic=True), 12_800),
        (nx.grid_graph((11, 11), periodic=True), 220),
        (nx.petersen_graph(), 12),
        (nx.empty_graph(1), 0),
        (nx.empty_graph(0), 0),
    ],
)
def test_graphs_with_known_optima(shape, best):
    found = ue.solve_maxcut(ue.Graph.from_networkx(shape))
    assert found.cut == best == nx.cut_size(shape, [label for label, side in found.partition.items() if side])


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_a_planted_partition_is_found(method):
    graph, best = planted(nx.gnp_random_graph(90, 0.2, 0))
    found = ue.solve_maxcut(graph, method, time_limit=60)
    assert (found.cut, found.stop_reason) == (best, "optimal")
    # With one light edge against it the partition is still the best, but must now be searched for.
    weights = graph.weights.copy()
    weights[np.argmax(weights < 0)] = 1
    found = ue.solve_maxcut(ue.Graph.from_edges(graph.edges, weights), method)
    assert (found.cut, found.stop_reason) == (best, "finished")


@pytest.mark.parametrize("unit", [1e-90, 1e-6, 10**6, 1e90])
def test_the_scale_of_the_weights_does_not_matter(unit):
    plain = ue.solve_maxcut(RANDOM)
    scaled = ue.solve_maxcut(ue.Graph.from_edges(RANDOM.edges, RANDOM.weights * unit))
    assert scaled.cut / unit == pytest.approx(plain.cut)
    assert scaled.cuts.mean() / unit == pytest.approx(plain.cuts.mean(), rel=0.003)


def test_weights_whose_reciprocal_overflows():
    graph = ue.Graph.from_edges(RANDOM.edges, RANDOM.weights * 1e-310)
    found = ue.solve_maxcut(graph, "gradient")
    assert found.cut / 1e-310 == pytest.approx(ue.solve_maxcut(RANDOM, "gradient").cut)


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_even_one_step_ends_in_a_local_optimum(method):
    graph = ue.Graph.from_edges(RANDOM.edges, np.random.default_rng(0).integers(-99, 99, len(RANDOM.edges)))
    for seed in range(5):
        assert best_move(graph, ue.solve_maxcut(graph, method, 1, seed, steps=1).sides) <= 0


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_a_replica_depends_on_the_seed_and_its_number_alone(method, monkeypatch):
    many = ue.solve_maxcut(RANDOM, method, 100, steps=20)
    assert len(set(many.cuts)) > 5
    assert (ue.solve_maxcut(RANDOM, method, 100, seed=1, steps=20).cuts != many.cuts).any()
    with jax.enable_x64(True):
        assert (ue.solve_maxcut(RANDOM, method, 37, steps=20).cuts == many.cuts[:37]).all()
    monkeypatch.setattr(tiles, "worker_devices", lambda devices: jax.local_devices()[:1] * 3)
    assert (ue.solve_maxcut(RANDOM, method, 100, steps=20).sides == many.sides).all()


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_recording_changes_nothing_and_shows_the_rise(method):
    found = ue.solve_maxcut(RANDOM, method, record=True)
    assert (found.cuts == ue.solve_maxcut(RANDOM, method).cuts).all()
    assert found.trace.steps[-1] == found.steps
    assert found.trace.cuts[0] < found.trace.cuts[-1] <= found.cuts.mean() < 1.01 * found.trace.cuts[-1]


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_graphs_of_one_size_share_their_compiled_code(method):
    ue.solve_maxcut(RANDOM, method, steps=5)
    compiled = rounds._cached_executable.cache_info().misses
    for graph in ue.random_graphs(90, 0.1, 4) + ue.random_graphs(90, 0.5, 2):
        ue.solve_maxcut(graph, method, steps=7)
    assert rounds._cached_executable.cache_info().misses == compiled


def test_the_papers_methods_are_the_flows_and_the_network():
    (graph,) = ue.random_graphs(10, 0.5)
    one, two = (ue.flow(graph, size, 8, seed=3).cuts[0] for size in (1, 2))
    expected = {
        "1bgsc": one,
        "2bgsc": two,
        "12BGSC": np.maximum(one, two),
        "2dnn": ue.network(graph, 2, 8, 3).cuts[0],
    }
    for method, cuts in expected.items():
        assert (ue.solve_maxcut(graph, method, 8, seed=3).cuts == cuts).all()


def test_annealing_beats_gradient_descent_and_that_beats_the_network():
    anneal, gradient = (ue.solve_maxcut(RANDOM, method).cuts.mean() for method in ("anneal", "gradient"))
    assert anneal > gradient > ue.solve_maxcut(RANDOM, "gradient", steps=1).cuts.mean() + 4


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9, 1])
def test_the_rule_for_accelerators_matches_the_cpus(p, monkeypatch):
    (graph,) = ue.random_graphs(120, p)
    in_turn = ue.solve_maxcut(graph)
    monkeypatch.setattr(
        solver_rounds, "_solver", lambda _, core, cpus: SynchronousSolver(Annealing(), core, 64, cpus)
    )
    found = ue.solve_maxcut(graph)
    assert found.cut >= in_turn.cut - 1 and found.cuts.mean() > 0.995 * in_turn.cuts.mean()


def test_light_edges_count_beside_very_heavy_ones():
    for seed, shape in enumerate(ue.random_graphs(10, 1, 6)):
        graph = ue.Graph.from_edges(shape.edges, np.random.default_rng(seed).choice([1, 10**9], 45))
        assert best_move(graph, ue.solve_maxcut(graph, replicas=1).sides) <= 0


def test_a_target_stops_the_search_and_one_out_of_reach_ends_too():
    (graph,) = ue.random_graphs(16, 0.5)
    assert ue.solve_maxcut(graph, target=optimum(graph)).stop_reason == "target"
    found = ue.solve_maxcut(graph, target=optimum(graph) + 1)
    assert (found.cut, found.stop_reason) == (optimum(graph), "finished")


@pytest.mark.parametrize("method", ["anneal", "gradient"])
def test_a_time_limit_cuts_a_long_run_short(method):
    found = ue.solve_maxcut(RANDOM, method, time_limit=0.05, steps=2**26)
    assert found.stop_reason == "time_limit"
    assert found.cut == RANDOM.cut(found.sides) and best_move(RANDOM, found.sides) <= 0


def test_a_time_limit_is_filled_with_longer_runs():
    found = ue.solve_maxcut(RANDOM, time_limit=0.3)
    assert found.stop_reason == "time_limit" and found.seconds > 0.25


def test_ctrl_c_gives_the_best_cut_so_far_unless_the_caller_wants_it(monkeypatch):
    def press(done, total):
        if not pressed.is_set():
            pressed.set()
            os.kill(os.getpid(), signal.SIGINT)

    pressed = threading.Event()
    monkeypatch.setattr(solving, "ctrl_c_as_event", lambda: search.ctrl_c_as_event(0))
    found = ue.solve_maxcut(RANDOM, steps=2**26, progress=press)
    assert found.stop_reason == "interrupted" and best_move(RANDOM, found.sides) <= 0
    pressed.clear()
    with pytest.raises(KeyboardInterrupt):
        ue.solve_maxcut(RANDOM, steps=2**26, progress=press, halt=threading.Event())


def test_a_solution_pickles_and_prints_briefly():
    found = ue.solve_maxcut(ue.Graph.from_networkx(nx.les_miserables_graph()), record=True)
    copy = pickle.loads(pickle.dumps(found))
    assert copy.partition == found.partition and (copy.trace.cuts == found.trace.cuts).all()
    assert repr(copy) == f"Solution(cut {found.cut} by anneal, 64 replicas, finished)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "aneal"}, "did you mean 'anneal'"),
        ({"replicas": 0}, "replicas"),
        ({"replicas": 10**12}, "at most"),
        ({"time_limit": 0}, "time_limit"),
        ({"target": float("nan")}, "target"),
        ({"steps": 2.5}, "steps"),
        ({"graph": nx.petersen_graph()}, "from_networkx"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ue.InputError, match=message):
        ue.solve_maxcut(**{"graph": RANDOM} | arguments)


@pytest.mark.parametrize(
    "shape", [nx.petersen_graph(), nx.complete_graph(10), nx.circulant_graph(10, [1, 3])]
)
def test_the_bound_of_a_transitive_graph_is_its_eigenvalue_bound(shape):
    graph = ue.Graph.from_edges(shape.edges, np.full(len(shape.edges), 0.5))
    expected = 0.5 * len(shape) / 4 * nx.laplacian_spectrum(shape).max()
    assert expected - 1e-12 <= bound.maxcut_bound(graph) < expected * 1.0002


@given(small_graphs, st.integers(0, 99))
def test_the_bound_holds_whatever_the_descent_suggests(graph, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            bound, "_multipliers", lambda matrix: np.random.default_rng(seed).normal(0.5, 1, matrix.shape[0])
        )
        assert bound.maxcut_bound(graph) >= optimum(graph)


def test_the_bound_of_a_tree_is_its_optimum_and_a_huge_graph_is_refused():
    graph, best = planted(nx.random_labeled_tree(3000, seed=0))
    assert bound.maxcut_bound(graph) == best
    with pytest.raises(ue.InputError, match="limit"):
        bound.maxcut_bound(ue.random_graphs(20_000, 4e-4)[0])
