import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.bmdga.polynomials import Polynomial
from uedas_jax.bmdga.states import expected_fitness, is_attractor

FIVE_STEPS = {"tolerance": 0, "max_steps": 5, "record": range(6)}


@pytest.mark.parametrize("gene_size", [1, 2, 3])
def test_the_flow_of_a_cubic_is_equation_3(enumeration, cubic, gene_size):
    for seed in range(3):
        polynomial, shifted = cubic(seed)
        exact = enumeration(shifted, 7, gene_size)
        flows = ue.flow(polynomial, gene_size, initial=exact.random_state(seed), **FIVE_STEPS)
        path = flows.trajectory[0, 0]
        np.testing.assert_allclose(path[1:], [exact.step(psi) for psi in path[:-1]], rtol=1e-12)
        np.testing.assert_allclose(flows.mean_fitness[0, 0] + polynomial.shift, [*map(exact.mean, path)])
        assert flows.cuts == polynomial(flows.partitions) >= flows.mean_fitness[0, 0, -1]


def test_max_cut_is_the_fast_case_of_a_polynomial(signed_graph):
    graph = signed_graph(9, 0.7)
    terms = [
        term
        for (u, v), w in zip(graph.edges, graph.weights, strict=True)
        for term in (([u], w), ([v], w), ([v, u, u], -2 * w))
    ]
    psi = np.random.default_rng(0).dirichlet(np.ones(4), (40, 5))
    for general, fast in zip(
        expected_fitness(Polynomial(9, terms), psi), expected_fitness(graph, psi), strict=True
    ):
        np.testing.assert_allclose(general, fast, rtol=1e-12)


def asynchronous_step(exact, psi, updates):
    psi = psi.copy()
    for k in range(exact.genes):
        if updates == "genes":
            psi[k] = exact.step(psi)[k]
            continue
        for z in range(1, psi.shape[1]):
            change = min(exact.step(psi)[k, z] - psi[k, z], psi[k, 0])
            psi[k, [0, z]] += -change, change
    return psi


@pytest.mark.parametrize("updates", ["genes", "components"])
@pytest.mark.parametrize("is_graph", [False, True])
def test_asynchronous_updates_see_those_before_them(enumeration, cubic, signed_graph, updates, is_graph):
    problem, shifted = cubic(0)
    if is_graph:
        problem = signed_graph(7, 0.8)
        shifted = lambda strings: problem.cut(strings) - problem.weights.clip(max=0).sum()  # noqa: E731
    exact = enumeration(shifted, 7, 2)
    initial = exact.random_state(0)
    initial[1] = 1e-4, 0.3, 0.3, 0.4 - 1e-4
    flows = ue.flow(problem, initial=initial, updates=updates, **FIVE_STEPS)
    path = flows.trajectory[0, 0]
    np.testing.assert_allclose(
        path[1:], [asynchronous_step(exact, psi, updates) for psi in path[:-1]], atol=1e-13
    )
    assert updates == "components" or (np.diff(flows.mean_fitness) > 0).all()


@pytest.mark.parametrize("name", ["g6", "g8"])
@pytest.mark.parametrize("gene_size", [1, 2])
def test_attractors_match_the_reference(reference, enumeration, name, gene_size):
    case = reference["graphs"][name]
    graph = ue.Graph.from_edges(case["edges"])
    strings = enumeration(graph.cut, graph.n, gene_size).strings
    found = ["".join(map(str, bits)) for bits in strings[is_attractor(graph, strings, gene_size)]]
    assert found == [attractor["x"] for attractor in case[f"gene_size_{gene_size}"]["attractors"]]


def spectral_radius(exact, psi):
    """Of the Jacobian in the paper's coordinates, the nonzero alleles, by complex-step differences."""
    columns = []
    for k, z in np.ndindex(psi[:, 1:].shape):
        nudged = psi.astype(complex)
        nudged[k, [0, z + 1]] += -1e-30j, 1e-30j
        columns.append(exact.step(nudged)[:, 1:].imag.ravel() / 1e-30)
    return abs(np.linalg.eigvals(columns)).max()


@pytest.mark.parametrize("gene_size", [1, 7])
def test_attractors_are_where_the_jacobian_contracts(enumeration, cubic, gene_size):
    polynomial, shifted = cubic(1)
    exact = enumeration(lambda strings: shifted(strings) + 1, 7, gene_size)
    attracts = is_attractor(polynomial, exact.strings, gene_size)
    some = np.argsort(-exact.values)[: 128 if gene_size == 1 else 4]
    radii = np.array([spectral_radius(exact, psi) for psi in exact.has[some]])
    assert attracts.any() and np.array_equal(attracts[some], radii < 1 - 1e-9)


def test_two_bit_attractors_are_where_the_jacobian_contracts(enumeration):
    polynomial = Polynomial(
        6,
        {
            (): 5,
            (0, 2, 4): 3,
            (1, 3): -2,
            (0,): -1,
            (1,): 1,
            (3,): 1,
            (2, 5): -3,
            (5,): 1,
            (2,): -1,
            (4,): -1,
        },
    )
    exact = enumeration(lambda strings: polynomial(strings) + 9, 6, 2)
    radii = np.array([spectral_radius(exact, psi) for psi in exact.has])
    assert np.array_equal(is_attractor(polynomial, exact.strings), radii < 1 - 1e-9)
    assert (radii < 1 - 1e-9).sum() > 1


def test_padding_does_not_hide_an_attractor():
    assert is_attractor(ue.Graph.from_edges([(0, 1), (1, 2)]), [[0, 1, 0], [0, 1, 1]]).tolist() == [
        True,
        False,
    ]


def test_the_shift_makes_the_fitness_nonnegative():
    terms = {(): 1, (0,): 2, (1,): 2, (0, 1): -4, (2,): -3}
    assert Polynomial(3, terms).shift == 2
    assert Polynomial(30, terms).shift == 6
    assert Polynomial(3, terms | {(): 9}).shift == 0


def test_a_constant_is_a_polynomial():
    flows = ue.flow(Polynomial(3, {(): -2}))
    assert (flows.cuts, flows.steps) == (-2, 0)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({(3,): 1}, "at most 2"),
        ({(-1,): 1}, "at least 0"),
        ({(0,): float("nan")}, "finite"),
        ({0: 1}, "tuples of bit numbers"),
        (7, "tuples of bit numbers"),
    ],
)
def test_mistakes_name_their_cause(terms, cause):
    with pytest.raises(ue.InputError, match=cause):
        Polynomial(3, terms)
