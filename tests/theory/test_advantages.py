import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uedas_jax as ue
from uedas_jax.theory import linear
from uedas_jax.theory.advantages import advantage, least_advantage, normal_advantage
from uedas_jax.theory.descent import minimise_advantage
from uedas_jax.theory.tables import has_property_1, individuals, tournament_distributions

P = np.array([0.2, 0.9, 0.5, 0.35])


def by_definition(fitness, locus, p):
    """H_d(p) − ½, summed over all pairs."""
    x = individuals(len(p))
    chances = np.delete(np.where(x, p, 1 - p), locus, axis=1).prod(axis=1)
    ones, zeros = x[:, locus] == 1, x[:, locus] == 0
    return chances[ones] @ np.sign(fitness[ones][:, None] - fitness[zeros]) @ chances[zeros] / 2


def test_lemma_1_is_the_tournament_that_the_first_sample_wins_on_a_tie(tabulated):
    table = [0, 3, 1, 1, 2, 0, 3, 1]
    chances = np.where(individuals(3), P[:3], 1 - P[:3]).prod(axis=1)
    winner, loser = np.zeros((2, 8))
    for a, b in itertools.product(range(8), repeat=2):
        winner[a if table[a] >= table[b] else b] += chances[a] * chances[b]
        loser[b if table[a] >= table[b] else a] += chances[a] * chances[b]
    np.testing.assert_allclose(tournament_distributions(tabulated(table), P[:3]), [winner, loser], rtol=1e-13)


def test_property_1_of_built_in_problems():
    having = (
        ue.OneMax(10**6),
        ue.BinVal(10**6),
        ue.Linear([0.1, 5]),
        ue.Jump(99, 1),
        ue.Trap(99, 1),
        ue.Cliff(4),
    )
    lacking = ue.Linear([1, 0]), ue.Linear([1, -2]), ue.Cliff(5), ue.LeadingOnes(4)
    large = ue.LeadingOnes(60), ue.Jump(60, 2), ue.Cliff(60), ue.Trap(60, 2), ue.Flat(60)
    assert all(map(has_property_1, having))
    assert not any(map(has_property_1, lacking + large))


def test_property_1_is_never_assumed(tabulated):
    assert not has_property_1(tabulated([0, 1, 2, 6, 3, 4, 5, 6]))
    with pytest.raises(ue.InputError, match="at most 20 bits"):
        has_property_1(ue.Custom(lambda x: x.sum(), 21))
    with pytest.raises(ue.InputError, match=r"NaN at \[1, 0\]"):
        has_property_1(tabulated([0, np.nan, 1, 2]))


@pytest.mark.parametrize(
    ("problem", "weights"),
    [
        (ue.OneMax(4), [1, 1, 1, 1]),
        (ue.BinVal(4), [1, 2, 4, 8]),
        (ue.Linear([3, -2, 0, 5]), [3, -2, 0, 5]),
        (ue.Linear([0.1, 0.2, 0.3, 7]), [1, 2, 3, 70]),
    ],
    ids=repr,
)
def test_advantage_follows_its_definition(problem, weights):
    for locus in range(4):
        expected = by_definition(individuals(4) @ weights, locus, P)
        assert advantage(problem, locus, P) == pytest.approx(expected, abs=1e-15)


def test_convolution_at_large_n():
    assert advantage(ue.OneMax(5000), 17) == pytest.approx(math.comb(10000, 5000) / 4**5000, rel=1e-11)
    # Loci at 0 or 1 drop out, whatever their weights.
    weights, p = np.arange(1, 301), np.arange(300) % 2.0
    kept = [4, 70, 74, 150]
    p[kept] = P
    expected = by_definition(individuals(4) @ weights[kept], 1, P)
    assert advantage(ue.Linear(weights), 70, p) == pytest.approx(expected, rel=1e-11)
    with pytest.raises(ue.InputError, match="round the weights"):
        advantage(ue.Linear(np.sqrt(weights)), 0)


def test_closed_forms_match_the_reference(reference):
    for n, h in reference["H_onemax"]["rows"]:
        np.testing.assert_allclose(least_advantage(ue.OneMax(n)).values, h - 0.5, rtol=1e-13)
    for n, d, _, log2_excess in reference["H_binval"]["rows"]:
        assert least_advantage(ue.BinVal(n)).values[d - 1] == 2.0**log2_excess
    for n in (1001, 30_000):
        assert linear.onemax_advantage(n) == pytest.approx(
            Fraction(math.comb(2 * n, n), 4**n), rel=1e-15, abs=0
        )


def test_linear_minima_match_the_reference(reference):
    for weights, at_half, minima in reference["H_linear"]["rows"]:
        problem = ue.Linear(weights)
        assert [0.5 + advantage(problem, locus) for locus in range(problem.n)] == at_half
        least = least_advantage(problem)
        assert least.is_exact and (0.5 + least.values).tolist() == minima


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5))
def test_linear_minima_are_those_over_all_subsets(weights):
    n, fitness = len(weights), individuals(len(weights)) @ weights
    expected = [min(by_definition(fitness, d, p) for p in individuals(n) / 2) for d in range(n)]
    assert least_advantage(ue.Linear(weights)).values.tolist() == expected


def test_huge_weights_are_searched_exactly():
    # Adding 1 to a huge weight only breaks its ties, as it does for a large one.
    huge, large = ([k + 1, 2 * k, 3 * k, 3 * k] for k in (10**30, 100))
    assert (least_advantage(ue.Linear(huge)).values == least_advantage(ue.Linear(large)).values).all()


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(1, 6) | st.integers(1, 10**6), st.integers(1, 6)), min_size=1, max_size=4)
)
def test_the_fourier_bound_never_exceeds_the_minimum(groups):
    weights = [weight for weight, count in groups for _ in range(count)]
    assert (linear.fourier_advantages(weights) <= linear.searched_advantages(weights)).all()


def test_beyond_the_search_the_bound_is_labelled_and_useful():
    problem = ue.Linear(range(1, 101))
    least = least_advantage(problem)
    assert not least.is_exact and least.method == "Fourier bound"
    for locus in (0, 9, 99):
        assert 0.49 < least.values[locus] / advantage(problem, locus) < 1
    # One dominant weight halves the advantage of the others, and no more.
    dominated = least_advantage(ue.Linear([1] * 5000 + [10**12])).values[0]
    assert 0.99 < dominated / (linear.onemax_advantage(5000) / 2) < 1


def test_the_normal_approximation_has_its_missing_factor():
    assert 0.5 + normal_advantage(ue.OneMax(100))[0] == pytest.approx(0.55651, abs=5e-6)
    problem = ue.Linear(range(1, 201))
    assert normal_advantage(problem)[120] == pytest.approx(advantage(problem, 120), rel=0.005)
    assert normal_advantage(ue.Linear([3])).tolist() == [0.5]


def test_the_nonlinear_minimum_is_interior(reference, tabulated):
    case = reference["H_nonlinear"]
    problem = tabulated(case["table"])
    found = minimise_advantage(problem, case["d"] - 1)
    assert 0.5 + found.lower == case["H_min"] == 0.5 + least_advantage(problem).values[0]
    assert 0.5 + found.upper == pytest.approx(case["H_min"], abs=1e-9)
    np.testing.assert_allclose(found.frequencies[1:], case["argmin_p2_p3"], atol=1e-4)
    grid = itertools.product([0.5], [0, 0.5, 1], [0, 0.5, 1])
    assert 0.5 + min(advantage(problem, 0, p) for p in grid) == case["min_over_0_half_1_grid"]


def test_descent_and_branch_and_bound_meet(monotone):
    problem = monotone(np.random.default_rng(1).integers(1, 9, 64).tolist())
    found = minimise_advantage(problem, 2)
    attained = by_definition(problem.evaluate(individuals(6)), 2, found.frequencies)
    assert found.upper == pytest.approx(attained, rel=1e-12)
    assert attained * (1 - 1e-5) < found.lower <= attained * (1 + 1e-14)


def test_a_function_that_ranks_as_its_linear_part_gets_the_exact_minimum():
    least = least_advantage(ue.Custom(lambda x: 2 * x.sum() + x.prod(), 16))
    assert least.is_exact and (least.values == least_advantage(ue.OneMax(16)).values).all()


def test_beyond_branch_and_bound_only_the_floor_is_claimed():
    least = least_advantage(ue.Custom(lambda x: x.sum() + 3 * x[0] * x[1], 14))
    assert not least.is_exact and (least.values == 2.0**-14).all()


@pytest.mark.parametrize(
    ("locus", "p", "cause"), [(4, 0.5, "locus"), (0, [0.5] * 3, "4 of them"), (0, np.nan, r"\[0, 1\]")]
)
def test_mistakes_are_named(locus, p, cause):
    with pytest.raises(ue.InputError, match=cause):
        advantage(ue.OneMax(4), locus, p)
