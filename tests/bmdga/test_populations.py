import math
from pathlib import Path

import finite_population
import jax
import numpy as np
import pandas as pd
import pytest
from significance import assert_mean, assert_rate, assert_same_distribution

import uedas_jax as ue
from uedas_jax.bmdga.populations import finite_system
from uedas_jax.bmdga.sizes import many_step_population, one_step_population


def test_two_individuals_give_the_exact_expectation(enumeration, cubic):
    polynomial, shifted = cubic(0)
    exact = enumeration(shifted, 7, 2)
    first = exact.random_state(0)
    chances, totals = exact.probabilities(first), exact.values[:, None] + exact.values
    shares = np.divide(exact.values[:, None], totals, out=np.zeros(totals.shape), where=totals > 0) @ chances
    expected = 2 * np.tensordot(chances * shares, exact.has, 1) + chances @ (totals == 0) @ chances * first
    states = finite_system(polynomial, 2, 2, runs=20_000, initial=first)
    for gene, allele in np.ndindex(first.shape):
        assert_mean(states[:, 1, gene, allele], expected[gene, allele])


def test_generations_are_distributed_as_in_a_plain_simulation(enumeration, cubic):
    polynomial, shifted = cubic(0)
    exact, rng = enumeration(shifted, 7, 2), np.random.default_rng(0)
    first, population = exact.random_state(1), 150

    def generation(phi):
        weights = rng.multinomial(population, exact.probabilities(phi)) * exact.values
        return np.tensordot(weights, exact.has, 1) / weights.sum()

    plain = np.array([generation(generation(first)) for _ in range(6000)])
    states = finite_system(polynomial, population, 2, runs=6000, initial=first)
    for gene in range(4):
        assert_same_distribution(states[:, 2, gene, gene], plain[:, gene, gene])
        assert_same_distribution(*(phi[:, gene, 1] - phi[:, gene - 1, 1] for phi in (states[:, 2], plain)))


def test_the_theorems_populations_keep_their_promises(enumeration, cubic):
    polynomial, shifted = cubic(0)
    exact = enumeration(shifted, 7, 2)
    first = exact.random_state(2)
    population = one_step_population(8, 0.1, 0.05, largest=exact.values.max(), mean=exact.mean(first))
    states = finite_system(polynomial, population, 2, runs=20, initial=first)
    assert abs(states[:, 1] - exact.step(first)).max() < 0.1
    assert_mean(states[:, 1, 0, 1], exact.step(first)[0, 1])


def test_the_sizes_are_the_printed_formulas_with_natural_logarithms():
    assert one_step_population(10, 0.1, 0.06, largest=6, mean=3) == math.ceil(800 * math.log(1000)) == 5527
    assert many_step_population(10, 0.5, 0.6, steps=100, largest=4, smallest=2) == 4421  # 480 ln 10⁴


def test_a_population_without_fitness_keeps_its_frequencies():
    states = finite_system(ue.Graph.from_edges([(0, 1)]), 1, 2, runs=4000)
    stayed = (states[:, 1] == 0.25).all(axis=(1, 2))
    assert_rate(stayed.sum(), 4000, 0.5)
    assert (states[~stayed, 2, 0, 1:3].max(axis=-1) == 1).all()


def test_rounding_gives_no_fitness_to_an_empty_cut():
    first = np.array([[0.5, 0, 0, 0.5], [1, 0, 0, 0], [1, 0, 0, 0]])
    for weights in np.random.default_rng(0).integers(1, 99, (12, 6)) / 10:
        graph = ue.Graph.from_edges([(0, 1), (2, 3), (2, 4), (3, 4), (4, 5), (2, 5)], weights)
        assert (finite_system(graph, 1, 1, initial=first) == first).all()


def test_a_run_can_be_replayed_alone(cubic):
    polynomial, _ = cubic(0)
    states = finite_system(polynomial, 300, 2, runs=40, seed=4)
    with jax.enable_x64(True):
        assert np.array_equal(finite_system(polynomial, 300, 2, seed=4, first_run=33)[0], states[33])


@pytest.mark.slow
def test_the_experiment_shows_the_flow_as_the_limit(monkeypatch):
    monkeypatch.setattr(finite_population, "POPULATIONS", (30, 3000))
    monkeypatch.setattr(finite_population, "GENERATIONS", 10)
    frame = finite_population.measure(runs=60)
    first = frame[frame.generation == 1]
    assert (first.error < first.theorem_1).all()
    assert first.theorem_1.iloc[0] / first.theorem_1.iloc[1] == pytest.approx(10)
    assert 6 < first.error.iloc[0] / first.error.iloc[1] < 16


def test_the_figure_is_drawn_from_its_csv():
    frame = pd.read_csv(Path(__file__).parents[2] / "figures" / "finite_population.csv")
    bound, one_generation = finite_population.draw(frame).axes[0].lines[:2]
    assert np.array_equal(one_generation.get_ydata(), frame.error[frame.generation == 1])
    assert (one_generation.get_ydata() < bound.get_ydata()).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda graph: finite_system(graph, 0, 5), "population"),
        (lambda graph: finite_system([graph], 9, 5), "a Graph or a Polynomial"),
        (lambda graph: finite_system(graph, 9, 10**12), "lower generations"),
        (lambda graph: finite_system(graph, 9, 5, runs=10**9), "lower runs"),
        (lambda graph: finite_system(graph, 9, 5, initial=np.ones((3, 1, 4)) / 4), "each of the 1 runs"),
        (lambda _: one_step_population(4, 0, 0.1, largest=2, mean=1), "error must be above 0"),
        (lambda _: one_step_population(4, 0.1, 0.1, largest=2, mean=3), "mean must be at most 2"),
        (lambda _: one_step_population(4, 1e-200, 0.1, largest=2, mean=1), "raise error"),
        (lambda _: many_step_population(4, 0.1, 2, steps=1, largest=2, smallest=1), "risk"),
    ],
)
def test_mistakes_name_their_cause(call, cause):
    with pytest.raises(ue.InputError, match=cause):
        call(ue.Graph.from_edges([(0, 1)]))
