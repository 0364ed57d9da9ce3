import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from significance import Z

import uedas_jax as ue
from uedas_jax.theory.bounds import pbil_exponent, success_bound
from uedas_jax.theory.sizing import guaranteed_size

PROBLEMS = {"onemax": ue.OneMax, "binval": ue.BinVal}


def close(expected):
    return pytest.approx(expected, rel=1e-10, abs=1e-300)


@pytest.mark.parametrize(("table", "algorithm"), [("bound_22", ue.CGA), ("bound_24", ue.PBIL)])
def test_the_papers_formulas_match_the_reference(reference, table, algorithm):
    for name, n, size, product, log10_product, log10_failure, _ in reference[table]["rows"]:
        point = algorithm(size), PROBLEMS[name](n)
        bound = success_bound(*point, paper=True)
        assert ue.paper_bound(*point) == close(product)
        assert bound.log10_probability == close(log10_product)
        assert bound.log10_failure == (close(log10_failure) if log10_failure else pytest.approx(0, abs=1e-50))


@pytest.mark.parametrize(("table", "algorithm"), [("bound_22", ue.CGA), ("bound_pbil_tight", ue.PBIL)])
def test_the_proved_bounds_match_the_reference(reference, table, algorithm):
    for name, n, size, *_, union in reference[table]["rows"]:
        assert ue.lower_bound(algorithm(size), PROBLEMS[name](n)) == close(union)


def test_pbil_exponent_is_the_root(reference):
    for h, _, x in reference["pbil_root"]["rows"]:
        assert pbil_exponent(np.float64(2 * h - 1)) == close(x)
    with decimal.localcontext(prec=700):
        for t in (1e-200, 1e-9, 0.999e-3, 1.001e-3, 0.02):
            x = Decimal(float(pbil_exponent(np.float64(t))))
            assert float(x / (1 - (-x).exp()) - 1) == pytest.approx(t, rel=1e-12, abs=0)


@pytest.mark.parametrize("h", [0.52, 0.75, 1.0])
def test_pbil_exponent_is_the_largest_that_is_subregular(h):
    p = np.geomspace(1e-5, 0.999, 500)

    def is_subregular(x):
        return (np.expm1(-x * p) >= (p**2 + 2 * h * p * (1 - p)) * np.expm1(-x)).all()

    x = pbil_exponent(np.float64(2 * h - 1))
    assert is_subregular(x) and not is_subregular(1.001 * x)


def test_a_million_bits_of_onemax_keep_the_failure_probability():
    n = 10**6
    excess = np.prod(1 - 0.5 / np.arange(1, n + 1))
    for paper in (False, True):
        bound = success_bound(ue.CGA(10**7), ue.OneMax(n), paper)
        assert bound.probability == 1
        assert bound.log10_failure == close(6 + 5e6 * math.log10((0.5 - excess) / (0.5 + excess)))
    expected = n * math.log10(0.5 + excess)  # at m = 2 each factor is H
    assert success_bound(ue.CGA(2), ue.OneMax(n), paper=True).log10_probability == close(expected)
    failure = success_bound(ue.PBIL(1e-6), ue.OneMax(n), paper=True).log10_failure
    assert failure == close(6 - 2.5e6 * math.log10(1 + 2 * excess))


@pytest.mark.parametrize("algorithm", [ue.CGA(10**8), ue.PBIL(1e-8)], ids=repr)
def test_a_million_bits_of_binval_do_not_overflow(algorithm):
    # Past the highest hundred, each further bit is a fair coin.
    short, long = (success_bound(algorithm, ue.BinVal(n), paper=True).log10_probability for n in (100, 10**6))
    assert long == close(short - (10**6 - 100) * math.log10(2))
    assert ue.lower_bound(algorithm, ue.BinVal(10**6)) == 0


@given(
    st.sampled_from([4, 8, 16]).flatmap(
        lambda size: st.lists(st.integers(1, 5), min_size=size, max_size=size)
    ),
)
def test_the_proved_bound_never_exceeds_the_exact_probability(monotone, rises):
    problem = monotone(rises)
    for m in {2: (2, 4, 12), 3: (2, 8), 4: (6,)}[problem.n]:
        assert ue.lower_bound(ue.CGA(m), problem) <= ue.exact(ue.CGA(m), problem).success_probability + 1e-13


def test_formula_22_exceeds_the_truth(reference):
    for n, truth, formula in reference["counterexample_22"]["rows"]:
        point = ue.CGA(2), ue.OneMax(n)
        assert (ue.exact(*point).success_probability, ue.paper_bound(*point)) == close((truth, formula))
    point = ue.CGA(2), ue.OneMax(7)
    assert ue.lower_bound(*point) <= 155913 / 1763776 < ue.paper_bound(*point)


def test_formula_24_exceeds_the_truth(reference):
    for n, alpha, truth, _, formula, _ in reference["counterexample_24"]["rows"]:
        point = ue.PBIL(alpha, ue.Tournament(1)), ue.OneMax(n)
        assert ue.paper_bound(*point) == close(formula)
        assert ue.lower_bound(*point) <= truth
        assert (ue.paper_bound(*point) > truth) == (n > 3)


def test_pbil_keeps_its_guarantee_in_simulation(reference, tabulated):
    problem, runs = tabulated(reference["H_nonlinear"]["table"], optimum=7), 20_000
    alpha = guaranteed_size(ue.PBIL(1, ue.Tournament(1)), problem, 0.7)
    rate = ue.simulate(ue.PBIL(alpha, ue.Tournament(1)), problem, runs).success.mean()
    assert 0.7 + Z * 0.5 / runs**0.5 < rate < 0.99


@pytest.mark.parametrize(
    "function", [ue.lower_bound, ue.paper_bound, lambda *point: guaranteed_size(*point, 0.9)]
)
@pytest.mark.parametrize(
    ("algorithm", "problem", "reason"),
    [
        (ue.CGA(10), ue.LeadingOnes(4), "Property 1"),
        (ue.CGA(10), ue.Linear([1, -1]), "Property 1"),
        (ue.CGA(10, border="1/n"), ue.OneMax(4), "borders"),
        (ue.CGA(10, initial=0.3), ue.OneMax(4), "initial"),
        (ue.CGA(10), ue.GaussianNoise(ue.OneMax(4), 1), "noise"),
        (ue.PBIL(0.1, ue.Truncation(1, 2)), ue.OneMax(4), "truncation"),
        (ue.PBIL(lambda count: 0.1), ue.OneMax(4), "schedule"),
        (ue.UMDA(2, 4), ue.OneMax(4), "truncation"),
        (ue.MMAS(0.1), ue.OneMax(4), "elitist"),
        (ue.OneMax(4), ue.CGA(10), "an algorithm and then a problem"),
    ],
)
def test_what_the_theory_does_not_cover_is_refused(function, algorithm, problem, reason):
    with pytest.raises(ue.InputError, match=reason):
        function(algorithm, problem)


def test_an_unreachable_optimum_is_not_guaranteed(tabulated):
    with pytest.raises(ue.InputError, match="no individual reaches"):
        ue.lower_bound(ue.CGA(10), tabulated([0, 1, 1, 2], optimum=3))


def test_sizes_match_the_reference(reference):
    for row in reference["confidence"]["rows"]:
        case = dict(zip(reference["confidence"]["columns"], row, strict=True))
        question = PROBLEMS[case["function"]](case["n"]), case["beta"]
        assert guaranteed_size(ue.CGA(2), *question, paper=True) == case["even_m"]
        assert guaranteed_size(ue.PBIL(1), *question, paper=True) / 5 == close(case["alpha_over_lambda"])
        m, ratio = guaranteed_size(ue.CGA(2), *question), guaranteed_size(ue.PBIL(1), *question) / 5
        if case["function"] == "onemax":
            assert (m, ratio) == close((case["union_even_m"], case["union_alpha_over_lambda_tight"]))
        else:  # the reference gives every locus the smallest H_d
            assert m < case["union_even_m"] / 1.6 and ratio > 1.6 * case["union_alpha_over_lambda_tight"]


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6), st.floats(1e-6, 1 - 1e-6))
def test_sizes_are_the_least_demanding_that_the_bound_allows(weights, confidence):
    problem = ue.Linear(weights)
    m, alpha = (guaranteed_size(algorithm, problem, confidence) for algorithm in (ue.CGA(2), ue.PBIL(1)))
    assert ue.lower_bound(ue.CGA(m), problem) >= confidence
    assert m == 2 or ue.lower_bound(ue.CGA(m - 2), problem) < confidence + 1e-15
    assert ue.lower_bound(ue.PBIL(alpha), problem) >= confidence
    assert alpha == 1 or ue.lower_bound(ue.PBIL(alpha * (1 + 1e-6)), problem) < confidence


@pytest.mark.parametrize(
    ("problem", "confidence", "paper", "cause"),
    [
        (ue.OneMax(4), 95, False, "between 0 and 1"),
        (ue.OneMax(4), 1 / 16, True, r"above 2\^−n"),
        (ue.BinVal(2000), 0.9, False, "exceed 1e300"),
    ],
)
def test_impossible_sizes_are_refused(problem, confidence, paper, cause):
    with pytest.raises(ue.InputError, match=cause):
        guaranteed_size(ue.CGA(2), problem, confidence, paper)
