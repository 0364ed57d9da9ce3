import jax
import numpy as np
import pytest
from scipy import stats
from significance import LEVEL, Z

import uedas_jax as ue
from uedas_jax.theory.rare import DegenerateWeights

HUNDRED_BITS = 1.2749573813824e-28  # m = 2
PARTICLES = 128


def assert_agrees(estimate, expected, islands):
    assert (
        abs(estimate.success_probability - expected)
        < stats.t.isf(LEVEL / 2, islands - 1) * estimate.standard_error
    )


def test_a_hundred_bits():
    estimate = ue.estimate_rare(ue.CGA(2), ue.OneMax(100), particles=PARTICLES)
    assert estimate.success_probability == pytest.approx(HUNDRED_BITS, rel=0.1, abs=0)
    assert estimate.standard_error < 0.02 * HUNDRED_BITS


@pytest.mark.slow
def test_intervals_cover_the_exact_value():
    estimates = [
        ue.estimate_rare(ue.CGA(2), ue.OneMax(100), seed, islands=16, particles=PARTICLES)
        for seed in range(200)
    ]
    low, high = np.transpose([estimate.interval for estimate in estimates])
    assert 180 <= ((low < HUNDRED_BITS) & (high > HUNDRED_BITS)).sum() < 200


@pytest.mark.parametrize(
    ("problem", "algorithms"),
    [
        (ue.OneMax(12), [ue.CGA(2), ue.CGA(4), ue.CGA(4, initial=0.25)]),
        (ue.BinVal(4), [ue.CGA(4), ue.CGA(8, initial=[0.125, 1, 0.25, 0.125])]),
        (ue.Linear([1, 2, 3, 3]), [ue.CGA(6)]),
    ],
    ids=["onemax", "binval", "linear"],
)
def test_it_agrees_with_the_chain(problem, algorithms):
    for algorithm in algorithms:
        truth = ue.exact(algorithm, problem).success_probability
        estimate = ue.estimate_rare(algorithm, problem, islands=512, particles=PARTICLES)
        assert_agrees(estimate, truth, 512)
        assert estimate.standard_error < 0.006 * truth


def test_it_agrees_with_simulation_where_the_chain_is_too_large():
    point, runs = (ue.CGA(24), ue.OneMax(100)), 20_000
    estimate = ue.estimate_rare(*point, islands=32, particles=PARTICLES)
    rate = ue.simulate(*point, runs).success.mean()
    error = np.hypot(estimate.standard_error, (rate * (1 - rate) / runs) ** 0.5)
    assert abs(estimate.success_probability - rate) < Z * error < 0.3 * rate


def test_near_certainty_it_claims_no_more_than_it_saw():
    low, high = ue.estimate_rare(ue.CGA(60), ue.OneMax(12), islands=16, particles=PARTICLES).interval
    assert low < ue.lower_bound(ue.CGA(60), ue.OneMax(12)) < 1 < high


def test_degenerate_weights_are_reported_not_printed():
    with pytest.raises(DegenerateWeights, match="Raise particles"):
        ue.estimate_rare(ue.CGA(10), ue.OneMax(100), particles=8)


def test_only_the_seed_matters():
    def estimate(seed):
        return ue.estimate_rare(ue.CGA(4), ue.OneMax(12), seed, islands=16, particles=PARTICLES)

    with jax.enable_x64(not jax.config.jax_enable_x64):
        flipped = estimate(3)
    assert flipped == estimate(3) != estimate(4)


@pytest.mark.parametrize(
    ("algorithm", "problem", "options", "cause"),
    [
        (ue.PBIL(0.1), ue.OneMax(9), {}, "for the cGA"),
        (ue.CGA(4), ue.Jump(9, 3), {}, "OneMax, BinVal and Linear"),
        (ue.CGA(4), ue.Linear([1, -1]), {}, "Property 1"),
        (ue.CGA(4, initial=[0, 0.5]), ue.OneMax(2), {}, "impossible"),
        (ue.CGA(4), ue.OneMax(10**6), {}, "n must be at most"),
        (ue.CGA(4), ue.OneMax(9), {"islands": 2}, "islands"),
        (ue.CGA(4), ue.OneMax(9), {"particles": 10**9}, "particles"),
    ],
)
def test_refusals_give_the_reason(algorithm, problem, options, cause):
    with pytest.raises(ue.InputError, match=cause):
        ue.estimate_rare(algorithm, problem, **options)
