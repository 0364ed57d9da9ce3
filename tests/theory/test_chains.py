from fractions import Fraction

import pytest
from significance import assert_mean, assert_rate

import uedas_jax as ue

PROBLEMS = {
    "onemax": ue.OneMax,
    "binval": ue.BinVal,
    "leadingones": ue.LeadingOnes,
    "two_sum_plus_prod": lambda n: ue.Custom(lambda x: 2 * x.sum() + x.prod(), n),
    "linear_1_1_2": lambda n: ue.Linear([1, 1, 2]),
    "linear_1_2_3": lambda n: ue.Linear([1, 2, 3]),
}


def values(algorithm, problem):
    result = ue.exact(algorithm, problem)
    return result.success_probability, result.mean_iterations


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_reference_chain(reference, name):
    rows = [row[1:5] for row in reference["cga_exact"]["rows"] if row[0] == name]
    assert rows
    for n, m, *expected in rows:
        assert values(ue.CGA(m), PROBLEMS[name](n)) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("initial", [None, [0.25, 0.5, 1, 0.75], [0, 0.5, 0.5, 0.25]])
def test_lumping_changes_nothing(initial):
    algorithm = ue.CGA(4, initial=initial)
    unlumped = values(algorithm, PROBLEMS["two_sum_plus_prod"](4))
    assert values(algorithm, ue.OneMax(4)) == pytest.approx(unlumped, rel=1e-13)


def test_twenty_bits_agree_with_simulation():
    probability, iterations = values(ue.CGA(4), ue.OneMax(20))
    runs = ue.simulate(ue.CGA(4), ue.OneMax(20), 400_000)
    assert_rate(runs.success.sum(), len(runs), probability)
    assert_mean(runs.iterations, iterations)


def test_a_neutral_bit_is_a_fair_walk(tabulated):
    m = 40
    # From ½ the walk visits k min(k, m − k) times, and stays m² / (2k (m − k)) iterations.
    time = sum(Fraction(m**2, 2 * max(k, m - k)) for k in range(1, m))
    assert values(ue.CGA(m), ue.Flat(1)) == pytest.approx((1, time), rel=1e-12)
    half_neutral = tabulated([0, 0, 0, 0, 1, 1, 1, 1], optimum=1)
    assert values(ue.CGA(8, initial=[0.25, 0.5, 0.125]), half_neutral)[0] == pytest.approx(1, rel=1e-13)


def test_both_solvers_keep_the_digits_of_a_tiny_probability(tabulated):
    # A third bit that starts at 1 changes the solver and nothing else.
    trap, m = [3, 1, 2, 4], 30
    factorised = values(ue.CGA(m, initial=1 / m), tabulated(trap))
    pushed = values(ue.CGA(m, initial=[1 / m, 1 / m, 1]), tabulated([0] * 4 + trap))
    assert 0 < factorised[0] < 1e-9
    assert pushed == pytest.approx(factorised, rel=1e-11, abs=0)


def test_success_follows_the_given_optimum(tabulated):
    table = [0, 2, 1, 3]
    strict, lenient, hopeless = (values(ue.CGA(4), tabulated(table, goal))[0] for goal in (3, 2, 4))
    assert (strict, lenient, hopeless) == pytest.approx((51 / 52, 1, 0), rel=1e-13)


@pytest.mark.parametrize(
    ("algorithm", "problem", "cause"),
    [
        (ue.CGA(10), ue.BinVal(8), "214,358,881 states"),
        (ue.CGA(6), ue.OneMax(20), "53,130 states"),
        (ue.CGA(10**8), ue.OneMax(10**6), r"about \d\.\de8000000 states"),
        (ue.CGA(1000), ue.BinVal(2), "1,002,001 states"),
        (ue.PBIL(0.1), ue.OneMax(2), "for the cGA"),
        (ue.CGA(4, border="1/n"), ue.OneMax(3), "borders"),
        (ue.CGA(4), ue.BitFlipNoise(ue.OneMax(3), 0.1), "noise"),
    ],
)
def test_refusals_give_the_reason(algorithm, problem, cause):
    with pytest.raises(ue.InputError, match=cause):
        ue.exact(algorithm, problem)


def test_a_long_neutral_walk_loses_no_probability():
    assert ue.exact(ue.CGA(20_000), ue.Flat(1)).success_probability == pytest.approx(1, abs=1e-13)
