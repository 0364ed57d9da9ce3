import itertools

import numpy as np
import pytest
from significance import assert_rate

import uedas_jax as ue


def plain_network(fitness, bits, gene_size, max_sweeps=100):
    """The rule as stated, by trying every allele."""
    for sweep in range(1, max_sweeps + 1):
        before = bits.copy()
        for first in range(0, len(bits), gene_size):
            width = min(gene_size, len(bits) - first)
            rivals = np.tile(bits, (2**width, 1))
            rivals[:, first : first + width] = list(itertools.product((0, 1), repeat=width))
            values = fitness(rivals)
            if fitness(bits) < values.max():
                bits = rivals[values.argmax()]
        if np.array_equal(bits, before):
            return bits, sweep
    return bits, max_sweeps


@pytest.mark.parametrize(("n", "p", "gene_size"), [(21, 0.3, 1), (21, 0.3, 2), (131, 0.03, 3)])
def test_sweeps_and_ties_follow_the_rule(signed_graph, n, p, gene_size):
    graph = signed_graph(n, p, hub=True)
    initial = np.random.default_rng(1).integers(0, 2, (6, n))
    found = ue.network(graph, gene_size, starts=6, initial=initial)
    for bits, partition, sweeps in zip(initial, found.partitions[0], found.steps[0], strict=True):
        expected, expected_sweeps = plain_network(graph.cut, bits, gene_size)
        assert np.array_equal(partition, expected) and sweeps == expected_sweeps
    assert (found.stop_reason == "converged").all()
    assert np.array_equal(found.cuts, graph.cut(found.partitions))


def test_a_polynomials_fitness_never_falls(cubic):
    polynomial, _ = cubic(0)
    strings = np.array(list(itertools.product((0, 1), repeat=7)))
    values = [polynomial(strings)]
    for sweeps in (1, 2, 100):
        found = ue.network(polynomial, starts=128, initial=strings, max_steps=sweeps)
        expected = [plain_network(polynomial, bits, 2, sweeps)[0] for bits in strings[::9]]
        assert np.array_equal(found.partitions[0, ::9], expected)
        assert ("max_steps" in found.stop_reason) == (sweeps < 100)
        values.append(found.cuts[0])
    assert (np.diff(values, axis=0) >= 0).all()


@pytest.mark.parametrize("factor", [1e-7, 0.1, 1e9 / 3])
def test_rounding_does_not_break_ties(signed_graph, factor):
    graph = signed_graph(21, 0.5)
    scaled = ue.Graph.from_edges(graph.edges, graph.weights * factor, n=21)
    assert np.array_equal(ue.network(scaled, starts=200).partitions, ue.network(graph, starts=200).partitions)


def test_one_unit_counts_beside_huge_whole_weights():
    graph = ue.Graph.from_edges([(0, 1, 2**40), (0, 2, 2**40 + 1), (1, 2, 2**42)])
    assert ue.network(graph, 1, initial=[1, 0, 1]).cuts == 2**42 + 2**40 + 1


def test_starts_are_fair_and_can_be_replayed():
    edgeless = ue.Graph.from_edges([], n=40)
    bits = ue.network([edgeless] * 2, starts=200, seed=5).partitions
    for equal in (bits, bits[..., ::2] == bits[..., 1::2], bits[0] == bits[1], bits[:, 1:] == bits[:, :-1]):
        assert_rate(equal.sum(), equal.size, 0.5)
    assert np.array_equal(
        ue.network(edgeless, seed=5, first_graph=1, first_start=7).partitions[0, 0], bits[1, 7]
    )


@pytest.mark.parametrize("initial", [[0, 1], [0, 1, 2], [[0, 1, 1], [0]], "011"])
def test_a_bad_partition_is_refused(initial):
    with pytest.raises(ue.InputError, match="a 0 or a 1 for each of the 3"):
        ue.network(ue.Graph.from_edges([(0, 1), (1, 2)]), initial=initial)
