"""Nothing is silently approximate."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from random_streams import random_stream
from scipy import stats
from significance import LEVEL, assert_mean, assert_rate

import uedas_jax as ue
from uedas_jax.algorithms.base import SMALLEST_RATE
from uedas_jax.algorithms.rule import StepSize, constant_rate, move_towards
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.problems.scoring import Samples

FINAL = ue.Record(final_frequencies=True)


@given(st.integers(-ONE, ONE), st.integers(0, ONE), st.integers(0, ONE - 1))
@example(ONE, ONE, ONE - 1)
@example(-ONE, ONE - 1, 0)
@example(ONE - 1, ONE - 1, ONE - 1)
def test_multiply_is_exact(value, share, offset):
    assert fixed_point.multiply(*np.int32([[value], [share], [offset]])) == (value * share + offset) // ONE


@pytest.mark.parametrize("m", [2, 6, 254, 256, 32_766, 32_768, 100_000, 10**8])
def test_the_thresholds_of_a_count_are_right_to_a_few_units(m):
    algorithm = ue.CGA(m)
    counts = np.unique([0, 1, m // 2, m - 1, m, *np.random.default_rng(0).integers(0, m, 2000)])
    rule = algorithm.rule_for(10)
    thresholds = rule.thresholds(counts.astype(rule.frequency_type), algorithm.numbers(10))
    (frequency, variance), p = np.asarray(thresholds) / ONE, counts / m
    assert abs(frequency - p).max() <= 1.1 / ONE and abs(variance - p * (1 - p)).max() <= 2.1 / ONE
    assert ((variance >= 0) & (variance <= frequency) & (frequency + variance <= 1)).all()
    assert (frequency[0], frequency[-1], variance[-1]) == (0, 1, 0)


@pytest.mark.parametrize(
    ("problem", "sigma"), [(ue.OneMax(9), 0.37), (ue.BinVal(70), 3e15), (ue.Linear([0.1, 1e9]), 2.5)]
)
def test_gaussian_noise_is_normal_at_any_scale(problem, sigma):
    noisy, layout, slots = ue.GaussianNoise(problem, sigma), Layout(problem.n), 100_000

    @jax.jit
    def observe(data):
        words = jnp.ones((1, layout.groups, slots), np.uint8)
        samples = Samples(words, noisy.scorer, data, layout, random_stream(layout, slots))
        return samples.observed[0].T, samples.score[0].T

    observed, true = map(np.asarray, observe(noisy.data))
    scale = 2 ** (noisy.scorer.digit_bits * (observed.shape[1] - true.shape[1]))
    difference = noisy.join_digits(observed).astype(object) - noisy.join_digits(true).astype(object) * scale
    noise = difference.astype(float) * float(problem.unit / Fraction(scale))
    assert stats.kstest(noise / sigma, "norm").pvalue > LEVEL
    assert_rate((abs(noise) > 3 * sigma).sum(), slots, 2 * stats.norm.sf(3))


def test_pbil_converges_at_a_small_alpha():
    runs = ue.simulate(ue.PBIL(0.001), ue.OneMax(20), 64, record=FINAL)
    assert runs.success.all() and (runs.final_frequencies > 1 - 1e-5).all()


@pytest.mark.parametrize("alpha", [1e-6, SMALLEST_RATE])
def test_pbils_mean_step_is_right_near_the_ends(alpha):
    """A step is a small fraction of the fixed point's last place, so only unbiased rounding can pass."""
    p, steps = 2.0**-16, 20_000
    algorithm = ue.PBIL(alpha, ue.Tournament(1), initial=[p, 1 - p])
    problem = ue.Linear([1, 1])
    runs = ue.simulate(algorithm, problem, 8192, stop="budget", max_evaluations=2 * steps, record=FINAL)
    # With the other bit all but fixed, a winner has a one with probability p + p(1 − p).
    growth = np.expm1(alpha * steps)
    assert_mean(runs.final_frequencies[:, 0] - p, p * growth)
    assert_mean(runs.final_frequencies[:, 1] - (1 - p), p * growth / (1 + growth))


@pytest.mark.parametrize("alpha", [1e-6, SMALLEST_RATE])
@pytest.mark.parametrize(("scaled", "ones"), [(2**14, 0), (2**14, 1), (ONE - 2**14, 5), (ONE - 2**14, 4)])
def test_pbils_rounding_has_no_bias(alpha, scaled, ones):
    """Averaging each rounding over its whole range is far finer than any simulation."""
    algorithm = ue.PBIL(alpha)
    numbers, words = algorithm.numbers(1), np.arange(2**16, 2**32, 2**17).astype(np.uint32)
    rates, shares = np.unique(constant_rate(numbers, (), words), return_counts=True)
    rounding = np.arange(2**7, ONE, 2**8, dtype=np.int32)
    steps = [
        (
            move_towards(
                np.int32(scaled), fixed_point.ratio(np.int32(ones), 5), StepSize(np.int32(rate), rounding)
            )
            - scaled
        ).mean()
        for rate in rates
    ]
    assert np.average(steps, weights=shares) == pytest.approx(alpha * (ones / 5 * ONE - scaled), rel=2e-3)


def test_binval_is_decided_by_its_lowest_bit_at_n_200():
    initial = [0.5] + [1, 0] * 99 + [1]
    runs = ue.simulate(ue.CGA(4, initial=initial), ue.BinVal(200), 2000, record=FINAL)
    assert (runs.final_frequencies == [1, *initial[1:]]).all()
    assert_mean(runs.iterations, 14 / 3)


@pytest.mark.slow
def test_binval_equals_the_linear_function_with_its_weights():
    problems = ue.BinVal(200), ue.Linear([2**i for i in range(200)])
    first, second = (ue.simulate(ue.CGA(20), problem, 100, record=FINAL) for problem in problems)
    assert np.array_equal(first.final_frequencies, second.final_frequencies)
    assert np.array_equal(first.iterations, second.iterations)


def test_a_cga_with_m_100_000():
    m = 100_000
    runs = ue.simulate(ue.CGA(m), ue.OneMax(1), 128)
    counts = np.arange(m // 2, m)
    assert runs.success.all()
    assert_mean(runs.iterations, (m**2 / (2 * counts * (m - counts))).sum())
