import os
import platform
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from scipy import stats
from significance import LEVEL

import uedas_jax as ue
from uedas_jax.bmdga.states import expected_fitness
from uedas_jax.scheduler import devices

FIVE_STEPS = {"tolerance": 0, "max_steps": 5, "record": range(6)}


def shifted_cut(graph):
    return lambda strings: graph.cut(strings) - graph.weights.clip(max=0).sum()


@pytest.mark.parametrize("name", ["g6", "g8"])
@pytest.mark.parametrize("gene_size", [1, 2])
def test_steps_match_the_reference(reference, name, gene_size):
    graph = ue.Graph.from_edges(reference["graphs"][name]["edges"])
    case = reference["graphs"][name][f"gene_size_{gene_size}"]
    flows = ue.flow(graph, gene_size, initial=case["psi0"], **FIVE_STEPS)
    np.testing.assert_allclose(flows.trajectory[0, 0, [1, 5]], [case["psi1"], case["psi5"]], rtol=1e-12)
    np.testing.assert_allclose(flows.mean_fitness[0, 0], case["Pf_steps_0_to_5"], rtol=1e-12)
    np.testing.assert_allclose(
        expected_fitness(graph, case["psi0"], gene_size).conditional, case["b0"], 1e-12
    )
    assert (flows.steps, flows.stop_reason) == (5, "max_steps")


@pytest.mark.parametrize("gene_size", [2, 3, 5])
def test_signed_weights_and_padded_genes_follow_equation_3(enumeration, signed_graph, gene_size):
    graph = signed_graph(7, 0.8)
    exact = enumeration(shifted_cut(graph), 7, gene_size)
    flows = ue.flow(graph, gene_size, starts=3, **FIVE_STEPS)
    for path in flows.trajectory[0]:
        np.testing.assert_allclose(path[1:], [exact.step(psi) for psi in path[:-1]], rtol=1e-12)
    assert (flows.cuts >= flows.mean_fitness[..., -1]).all()


@pytest.mark.parametrize(("p", "hub", "gene_size"), [(0.02, True, 2), (0.9, False, 1)])
def test_large_graphs_follow_the_sum_over_edges(signed_graph, p, hub, gene_size):
    graph = signed_graph(150, p, hub=hub)
    bits = np.array([[z >> i & 1 for i in reversed(range(gene_size))] for z in range(2**gene_size)])
    (gene, other), (bit, other_bit) = np.divmod(graph.edges.T, gene_size)
    differ = bits[:, bit] != bits[:, other_bit]

    def mean(psi):
        ones = (psi @ bits).ravel()[graph.edges]
        apart = ones.sum(axis=1) - 2 * ones.prod(axis=1)
        crossing = np.where(gene == other, (psi[gene] * differ.T).sum(axis=1), apart)
        return graph.weights @ crossing - graph.weights.clip(max=0).sum()

    def conditional(psi, k, z):
        fixed = psi.copy()
        fixed[k] = np.arange(2**gene_size) == z
        return mean(fixed)

    flows = ue.flow(graph, gene_size, starts=2, perturbation=0.08, **FIVE_STEPS)
    psi, following = flows.trajectory[0, 1, 3:5]
    b = np.reshape([conditional(psi, k, z) for k, z in np.ndindex(psi.shape)], psi.shape)
    np.testing.assert_allclose(following, psi * b / mean(psi), rtol=1e-11)
    assert (flows.cuts >= flows.mean_fitness[..., -1]).all()


@pytest.mark.slow
def test_float32_neither_stalls_nor_leaves_the_simplex_nor_lowers_the_mean():
    graphs, marks = ue.random_graphs(50, 1 / 4, 40), [0, 10, 100, 300, 1000, 10**6]
    single = ue.flow(graphs, record=marks)
    assert np.array_equal(single.psi, single.psi.astype(np.float32))
    double = ue.flow(graphs, initial=single.trajectory[:, :, 0], record=marks)
    assert (single.stop_reason == "converged").all()
    assert abs(single.trajectory.sum(axis=-1) - 1).max() < 3e-7
    assert abs(single.trajectory - double.trajectory)[:, :, :4].max() < 1e-3
    assert np.median(abs(single.steps / double.steps - 1)) < 0.005
    assert (single.cuts == double.cuts).mean() >= 0.9
    assert (np.diff(double.mean_fitness) >= -1e-10).all()
    assert (double.cuts >= double.mean_fitness[..., -1] - 1e-10).all()
    assert np.array_equal(single.psi, ue.flow(graphs, record=True).psi)
    lean = ue.flow(graphs, record=marks, trajectory=False)
    assert lean.trajectory is None and np.array_equal(lean.mean_fitness, single.mean_fitness)


@pytest.mark.slow
def test_float32_follows_float64_on_a_large_graph_by_gathering_its_changes(monkeypatch):
    monkeypatch.setattr(devices, "core_count", lambda: 1)
    (graph,), marks = ue.random_graphs(600, 0.02), [0, 100, 1000, 3000, 10**6]
    single = ue.flow(graph, record=marks)
    assert np.array_equal(single.psi, single.psi.astype(np.float32)) and single.stop_reason == "converged"
    double = ue.flow(graph, initial=single.trajectory[:, :, 0], record=marks)
    errors = abs(single.trajectory - double.trajectory).max(axis=(0, 1, 3, 4))
    assert errors[:4].max() < 1e-6 and errors[4] < 1e-4
    assert abs(single.steps - double.steps) <= 20 and single.cuts >= single.mean_fitness[..., -1] - 1e-3
    assert abs(single.trajectory.sum(axis=-1) - 1).max() < 3e-7 and single.psi.min() > 0
    together = ue.flow(graph, starts=8, record=True)
    assert np.array_equal(together.psi[:, :1], single.psi) and together.steps[0, 0] == single.steps


def test_a_flow_stops_at_the_first_step_within_the_tolerance(signed_graph):
    graph = signed_graph(8, 0.9)
    first = np.random.default_rng(0).dirichlet(np.ones(4), 4)
    last = ue.flow(graph, initial=first, tolerance=0.05, record=range(6)).steps.item()
    flows = ue.flow(graph, initial=first, tolerance=0.05, record=range(last - 2, last + 4))
    mean, b = expected_fitness(graph, flows.trajectory[0, 0])
    gaps = (b.max(axis=-1) - mean[:, None]).sum(axis=-1)
    assert gaps[1] > 0.05 * abs(graph.weights).mean() >= gaps[2] == gaps[-1]


def test_starts_are_uniform_within_the_perturbation():
    graph = ue.random_graphs(50, 1 / 4)[0]
    psi = ue.flow(graph, starts=40, perturbation=0.02, max_steps=0, record=True).psi
    assert stats.kstest(psi[..., 1:].ravel(), stats.uniform(0.23, 0.04).cdf).pvalue > LEVEL


def test_a_job_does_not_depend_on_its_batch_the_cores_or_x64(monkeypatch):
    graphs = [ue.random_graphs(n, 1 / 4, seed=n)[0] for n in (34, 50, 41, 64)]
    together = ue.flow(graphs, starts=5, seed=3, record=True)
    monkeypatch.setattr(devices, "core_count", lambda: 1)
    with jax.enable_x64(True):
        alone = ue.flow(graphs[2], seed=3, first_graph=2, first_start=4, record=True)
    assert np.array_equal(alone.psi[0, 0], together.psi[2, 4, :21])
    assert np.array_equal(np.pad(alone.partitions[0, 0], (0, 23)), together.partitions[2, 4])
    assert (alone.steps, alone.cuts) == (together.steps[2, 4], together.cuts[2, 4])
    assert len(np.unique(together.steps)) > 15


def test_a_start_on_a_sparse_graph_does_not_depend_on_the_width_of_its_tile(monkeypatch, signed_graph):
    monkeypatch.setattr(devices, "core_count", lambda: 1)
    graph, options = signed_graph(150, 0.02, hub=True), {"tolerance": 1e-4, "max_steps": 3000, "record": True}
    together, alone = ue.flow(graph, starts=4, **options), ue.flow(graph, first_start=2, **options)
    assert np.array_equal(alone.psi[0, 0], together.psi[0, 2])
    assert np.array_equal(alone.partitions[0, 0], together.partitions[0, 2])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an instruction set of x86")
@pytest.mark.slow
def test_flows_keep_every_bit_without_wide_vectors_and_fused_multiplication(tmp_path):
    flows = "[ue.flow(ue.random_graphs(38, 1 / 4, 20), size, record=True).psi.ravel() for size in (1, 2)]"
    script = f"import sys, numpy, uedas_jax as ue; numpy.save(sys.argv[1], {flows})"
    narrow = os.environ | {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "psi.npy"], env=narrow, check=True)
    assert np.array_equal(np.load(tmp_path / "psi.npy"), eval(flows))


@pytest.mark.slow
def test_problems_of_many_shapes_are_all_run_once(cubic):
    edgeless = ue.Graph.from_edges([], n=3)
    problems = [
        *ue.random_graphs(34, 1 / 4, 2),
        edgeless,
        cubic(0)[0],
        *ue.random_graphs(50, 1 / 4),
        edgeless,
    ]
    seen = []
    together = ue.flow(problems, progress=lambda *at: seen.append(at))
    alone = [ue.flow(problem, first_graph=i) for i, problem in enumerate(problems)]
    assert together.steps.ravel().tolist() == [each.steps.item() for each in alone]
    assert together.cuts.ravel().tolist() == [each.cuts.item() for each in alone]
    assert seen == sorted(seen) and seen[-1] == (6, 6)


@pytest.mark.parametrize("factor", [2.0**-200, 1e-6, 1e6, 2.0**200])
def test_the_scale_of_the_weights_does_not_matter(signed_graph, factor):
    graph = signed_graph(12, 0.5)
    scaled = ue.Graph.from_edges(graph.edges, graph.weights * factor, n=12)
    flows = ue.flow([graph, scaled], initial=np.random.default_rng(0).dirichlet([9] * 4, 6), record=range(6))
    assert flows.steps[0] == flows.steps[1] > 10
    np.testing.assert_allclose(flows.mean_fitness[1], flows.mean_fitness[0] * factor)
    np.testing.assert_allclose(flows.cuts[1], flows.cuts[0] * factor)


@pytest.mark.parametrize("gene_size", [1, 2])
def test_tiny_graphs_leave_the_saddle_before_they_stop(gene_size):
    edges = [[(0, 2)], [(0, 1), (2, 3), (1, 2)], [(0, 1), (1, 2), (2, 3), (3, 0)]]
    graphs = [ue.Graph.from_edges(listed, n=4) for listed in edges]
    flows = ue.flow(graphs, gene_size, starts=50, record=True)
    for graph, psi in zip(graphs, flows.psi, strict=True):
        assert (expected_fitness(graph, psi, gene_size).mean > 0.6 * len(graph.edges)).all()
    assert np.array_equal(flows.cuts[0], [1] * 50)


def test_graphs_without_edges_stop_at_once():
    flows = ue.flow([ue.Graph.from_edges([], n=n) for n in (0, 1, 5)], tolerance=0, record=range(6))
    assert not flows.cuts.any() and not flows.steps.any()
    assert (flows.stop_reason == "converged").all() and np.isfinite(flows.trajectory).all()


def test_a_vertex_of_the_simplex_is_a_fixed_point(signed_graph):
    vertex = np.eye(4)[[0, 3, 1]]
    flows = ue.flow(signed_graph(6, 0.9), initial=vertex, **FIVE_STEPS)
    assert flows.stop_reason == "converged" and (flows.trajectory == vertex).all()


def test_halting_rounds_running_flows_and_skips_the_rest():
    halt = threading.Event()
    graphs = ue.random_graphs(50, 1 / 4, 300)
    flows = ue.flow(graphs, perturbation=1e-300, halt=halt, progress=lambda done, total: halt.set())
    skipped = flows.stop_reason == "skipped"
    assert skipped.any() and not flows.cuts[skipped].any()
    assert (flows.stop_reason == "halted").any() and flows.cuts[~skipped].min() > 150
    assert (ue.flow(graphs[0], halt=halt).stop_reason == "skipped").all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"graphs": []}, "no graphs"),
        ({"graphs": np.ones((3, 3))}, "from_matrix"),
        ({"gene_size": 0}, "gene_size"),
        ({"gene_size": 40}, "gene_size"),
        ({"starts": 0}, "starts"),
        ({"starts": 10**9}, "lower starts"),
        ({"seed": -1}, "seed"),
        ({"perturbation": 0.3}, "perturbation"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"updates": "gene"}, "did you mean 'genes'"),
        ({"record": 5}, "range"),
        ({"record": [3, 1]}, "ascending"),
        ({"record": range(10**9)}, "recorded steps"),
        ({"initial": np.ones((3, 4))}, "add up to 1"),
        ({"initial": np.ones((6, 2)) / 2}, "3 genes, 4 alleles"),
        ({"initial": [[1, 0, 0, 0], [1]]}, "3 genes, 4 alleles"),
        ({"initial": np.ones((2, 3, 4)) / 4}, "set starts"),
    ],
)
def test_mistakes_name_their_cause(arguments, cause):
    with pytest.raises(ue.InputError, match=cause):
        ue.flow(**{"graphs": ue.random_graphs(6, 0.5)} | arguments)
