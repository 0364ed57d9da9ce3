"""Every algorithm against a plain NumPy implementation, and against the laws of genetic drift."""

import functools

import numpy as np
import optax
import plain
import pytest
from significance import assert_mean, assert_same_distribution, assert_same_mean

import uedas_jax as ue

N, RUNS = 10, 20_000
FINAL = ue.Record(final_frequencies=True)
ALGORITHMS = {
    "cga": (functools.partial(ue.CGA, 8), plain.cga(8), 40),
    "tournament": (functools.partial(ue.PBIL, 0.3, ue.Tournament(3)), plain.tournament_pbil(0.3, 3), 15),
    "truncation": (
        functools.partial(ue.PBIL, 0.3, ue.Truncation(2, 7)),
        plain.truncation_pbil(0.3, 2, 7),
        12,
    ),
    "umda": (functools.partial(ue.UMDA, 3, 6), plain.truncation_pbil(1, 3, 6), 8),
    "mmas": (functools.partial(ue.MMAS, 0.2), plain.mmas(0.2), 40),
}


def assert_agrees(algorithm, problem, plain_algorithm, fitness, iterations, **plain_options):
    budget = iterations * plain_algorithm[0]
    ours = ue.simulate(algorithm, problem, RUNS, stop="budget", max_evaluations=budget, record=FINAL)
    frequencies, hits = plain.simulate(plain_algorithm, fitness, problem.n, RUNS, iterations, **plain_options)
    assert_same_distribution(ours.evaluations_to_optimum, hits)
    for statistic in (lambda p: p[:, 0], lambda p: p.sum(1), lambda p: (p * (1 - p)).sum(1)):
        assert_same_mean(*(statistic(p).round(7) for p in (ours.final_frequencies, frequencies)))


@pytest.mark.parametrize("border", [None, "1/n"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_agrees_with_numpy(name, border):
    make, plain_algorithm, iterations = ALGORITHMS[name]
    problem, fitness = (ue.LeadingOnes(N), plain.leading_ones) if border else (ue.OneMax(N), plain.onemax)
    assert_agrees(
        make(border=border), problem, plain_algorithm, fitness, iterations, border=1 / N if border else 0
    )


def test_a_real_m_and_chosen_initial_frequencies():
    initial = np.linspace(0.2, 0.9, N)
    algorithm = ue.CGA(7.3, border=0.05, initial=initial)
    assert_agrees(algorithm, ue.OneMax(N), plain.cga(7.3), plain.onemax, 30, border=0.05, initial=initial)


@pytest.mark.parametrize("name", ["cga", "truncation", "mmas"])
def test_noise_agrees_with_numpy(name):
    make, plain_algorithm, iterations = ALGORITHMS[name]
    rng = np.random.default_rng(2)

    def noisy(x):
        return plain.onemax(x ^ (rng.random(x.shape) < 0.1)) + rng.normal(0, 1.5, x.shape[:-1])

    problem = ue.GaussianNoise(ue.BitFlipNoise(ue.OneMax(N), 0.1), 1.5)
    assert_agrees(make(border="1/n"), problem, plain_algorithm, noisy, iterations, border=1 / N)


@pytest.mark.parametrize(
    ("algorithm", "decay"),
    [
        (ue.CGA(10), 2 / 10**2),
        (ue.CGA(300), 2 / 300**2),
        (ue.PBIL(0.2, ue.Truncation(3, 5)), 0.2**2 / 3),
    ],
)
def test_variance_decays_on_a_flat_function_as_it_must(algorithm, decay):
    times = np.unique(np.round(np.array([0, 0.01, 0.3]) / decay + [0, 2, 0]))
    budget = times[-1] * algorithm.rule_for(1).samples
    record = ue.Record(variance_at=times)
    runs = ue.simulate(algorithm, ue.Flat(20), 4000, stop="budget", max_evaluations=budget, record=record)
    assert (runs.variance[:, 0] == 5).all()
    for variance, time in zip(runs.variance.T[1:], times[1:], strict=True):
        assert_mean(variance / 20, (1 - decay) ** time / 4)


def test_a_schedule_sets_the_rate_of_each_iteration():
    schedule = optax.piecewise_constant_schedule(0.5, {2: 0.25})
    record = ue.Record(frequencies_at=range(5))
    algorithm = ue.PBIL(schedule, ue.Truncation(1, 64))
    runs = ue.simulate(algorithm, ue.OneMax(1), 3, stop="budget", max_evaluations=64 * 4, record=record)
    # The best of 64 samples is a one, so 1 − p shrinks by 1 − alpha.
    assert np.allclose(1 - runs.frequencies[..., 0], np.cumprod([0.5, 0.5, 0.5, 0.875, 0.875]), atol=1e-8)


def test_an_edited_schedule_is_another_algorithm():
    rate = [0.5]

    def schedule(iteration):
        return rate[0]

    before, again = ue.PBIL(schedule), ue.PBIL(schedule)
    rate[0] = 0.01
    assert before.rule_for(1) == again.rule_for(1) != ue.PBIL(schedule).rule_for(1)
    assert repr(ue.PBIL(optax.cosine_decay_schedule(0.1, 100)).alpha) == "<cosine_decay_schedule>"


def test_a_schedule_that_leaves_the_unit_interval_is_an_error():
    with pytest.raises(ue.InputError, match=r"in iteration 2002 .* left \[0, 1\]"):
        ue.simulate(ue.PBIL(lambda t: (2000.5 - t) * 1e-9), ue.OneMax(1), 1)


def test_umda_is_pbil_with_alpha_one():
    umda, pbil = (
        ue.simulate(algorithm, ue.OneMax(N), RUNS, stop="budget", max_evaluations=48, record=FINAL)
        for algorithm in (ue.UMDA(3, 6), ue.PBIL(1, ue.Truncation(3, 6)))
    )
    assert np.array_equal(umda.final_frequencies, pbil.final_frequencies)
