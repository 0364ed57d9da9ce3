"""RLS and the EAs against closed forms, the binomial law and a plain NumPy implementation."""

from dataclasses import dataclass
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import plain
import pytest
from scipy import stats
from significance import LEVEL, assert_mean, assert_same_distribution, assert_same_mean

import uedas_jax as ue
from uedas_jax.algorithms.mutation import standard_mutation

N, RUNS = 30, 20_000
FINAL = ue.Record(final_frequencies=True)


def onemax_time(step_probability):
    """Expected iterations on OneMax, given the chance of going from i zeros to j."""
    times = np.zeros(N + 1)
    for zeros in range(1, N + 1):
        chances = np.array([step_probability(zeros, fewer) for fewer in range(zeros)])
        times[zeros] = (1 + chances @ times[:zeros]) / chances.sum()
    return stats.binom.pmf(np.arange(N + 1), N, 0.5) @ times


def test_rls_has_its_known_runtimes():
    runs = ue.simulate(ue.RLS(), ue.LeadingOnes(N), RUNS)
    assert_mean(runs.iterations, N**2 / 2)
    assert (runs.evaluations == runs.iterations + 1).all()
    expected = onemax_time(lambda zeros, fewer: (fewer == zeros - 1) * zeros / N)
    assert_mean(ue.simulate(ue.RLS(), ue.OneMax(N), RUNS).iterations, expected)


@pytest.mark.parametrize("rate", [1 / N, 0.5 / N])
def test_the_one_plus_one_ea_has_its_known_runtimes(rate):
    runs = ue.simulate(ue.EA(rate=rate), ue.LeadingOnes(N), RUNS)
    assert_mean(runs.iterations, ((1 - rate) ** (1 - N) - (1 - rate)) / (2 * rate**2))

    def step_probability(zeros, fewer):
        lost = np.arange(N + 1)
        return stats.binom.pmf(lost, N - zeros, rate) @ stats.binom.pmf(zeros - fewer + lost, zeros, rate)

    assert_mean(ue.simulate(ue.EA(rate=rate), ue.OneMax(N), RUNS).iterations, onemax_time(step_probability))


@pytest.mark.parametrize(("n", "rate"), [(27, 1 / 27), (2100, 10 / 2100), (11, 0.7)])
def test_mutation_flips_a_binomial_number_of_uniform_bits(n, rate):
    runs = 100_000 if n < 100 else 5000
    algorithm = ue.EA(rate=rate, initial=0)
    flipped = ue.simulate(algorithm, ue.Flat(n), runs, stop="budget", max_evaluations=2, record=FINAL)
    flips, law = flipped.final_frequencies.sum(1), stats.binom(n, rate)
    edges = np.array([-1, *np.arange(law.ppf(20 / runs), law.isf(20 / runs)), n])
    counts = np.histogram(flips, edges + 0.5)[0]
    assert stats.chisquare(counts, runs * np.diff(law.cdf(edges))).pvalue > LEVEL
    assert stats.chisquare(flipped.final_frequencies.sum(0)).pvalue > LEVEL


@pytest.mark.parametrize(("n", "rate"), [(100, 0.01), (2**20, 2**-20), (2**20, 2e-5), (1000, 1e-8)])
def test_the_flips_leave_each_set_of_bits_with_the_right_parity(n, rate):
    """These parities determine the joint law. For independent flips of k bits the mean sign is (1 − 2r)ᵏ."""
    tails = np.array(list(standard_mutation(n, Fraction(rate))[1].values()), np.int32).view(np.uint32) / 2**32
    chances = -np.diff([1, *tails, 0])
    for k in (1, 2, n // 3, n):
        sign = chances @ (1 - 2 * k / n) ** np.arange(len(chances))
        assert sign == pytest.approx((1 - 2 * rate) ** k, abs=2**-28)


def plain_ea(algorithm, fitness, n, runs, generations):
    """The final shares of ones, and the evaluations until all ones (or all of them)."""
    rng, mu, lam, rows = (
        np.random.default_rng(1),
        algorithm.parents,
        algorithm.offspring,
        np.arange(runs)[:, None],
    )
    optimal = []

    def evaluate(x):
        optimal.append(x.all(-1))
        return fitness(x)

    x = rng.integers(0, 2, (runs, mu, n))
    f = evaluate(x)
    for _ in range(generations):
        children = x[rows, rng.integers(0, mu, (runs, lam))] ^ (rng.random((runs, lam, n)) < 1 / n)
        if algorithm.reevaluate:
            seen = evaluate(np.concatenate([x, children], 1))
        else:
            seen = np.concatenate([f, evaluate(children)], 1)
        x, is_parent = np.concatenate([x, children], 1), np.broadcast_to(np.arange(mu + lam) < mu, seen.shape)
        order = np.lexsort((rng.random(seen.shape), is_parent, -seen, is_parent & algorithm.comma))[:, :mu]
        x, f = x[rows, order], seen[rows, order]
    optimal = np.concatenate(optimal, 1)
    return x.mean(1), np.where(optimal.any(1), optimal.argmax(1) + 1, optimal.shape[1]), optimal.shape[1]


_rng = np.random.default_rng(2)
PROBLEMS = {
    "leadingones": (ue.LeadingOnes(6), plain.leading_ones),
    "noisy": (ue.GaussianNoise(ue.OneMax(6), 1.5), lambda x: x.sum(-1) + _rng.normal(0, 1.5, x.shape[:-1])),
    "dynamic": (ue.DynamicBinVal(6), lambda x: (x * 2 ** _rng.random((len(x), 1, 6)).argsort()).sum(-1)),
}


@pytest.mark.parametrize(
    ("algorithm", "problem", "generations", "runs"),
    [
        (ue.EA(4, 1), "leadingones", 20, RUNS),
        (ue.EA(5, 3), "noisy", 8, RUNS),
        (ue.EA(2, 5, comma=True), "leadingones", 6, RUNS),
        (ue.EA(reevaluate=True), "noisy", 20, RUNS),
        (ue.EA(reevaluate=True), "dynamic", 10, RUNS),
        (ue.EA(2, 2, reevaluate=True), "dynamic", 5, RUNS),
        (ue.EA(66, 70), "leadingones", 3, 1000),
    ],
)
def test_the_ea_agrees_with_numpy(algorithm, problem, generations, runs):
    problem, fitness = PROBLEMS[problem]
    shares, hits, budget = plain_ea(algorithm, fitness, 6, runs, generations)
    ours = ue.simulate(algorithm, problem, runs, stop="budget", max_evaluations=budget, record=FINAL)
    assert (ours.iterations == generations).all()
    assert_same_distribution(ours.evaluations_to_optimum, hits)
    for statistic in (
        lambda p: p[:, 0],
        lambda p: p[:, -1],
        lambda p: p.sum(1),
        lambda p: (p * (1 - p)).sum(1),
    ):
        assert_same_mean(*(statistic(p).round(7) for p in (ours.final_frequencies, shares)))


@pytest.mark.parametrize("algorithm", [ue.EA(5, rate="3/n"), ue.EA(2, 2, reevaluate=True)])
def test_a_lone_run_that_draws_ahead_is_the_run_of_a_wide_tile(algorithm):
    problem, record = ue.LeadingOnes(20), FINAL
    together = ue.simulate(algorithm, problem, 200, record=record)
    assert together.iterations[:3].min() > 64
    for run in range(3):
        alone = ue.simulate(algorithm, problem, 1, first_run=run, record=record)
        assert alone.evaluations[0] == together.evaluations[run]
        assert np.array_equal(alone.final_frequencies[0], together.final_frequencies[run])


def test_on_dynamic_binval_parents_are_always_evaluated_again():
    runs = ue.simulate(ue.EA(), ue.DynamicBinVal(6), RUNS, stop="budget", max_evaluations=201, record=FINAL)
    assert runs.algorithm == repr(ue.EA(reevaluate=True)) and (runs.iterations == 100).all()
    assert runs.success.mean() > 0.98
    assert ue.Cell(ue.RLS(), ue.GaussianNoise(ue.DynamicBinVal(6), 1), 1).algorithm == ue.RLS(reevaluate=True)
    assert ue.Cell(ue.EA(1, 4, comma=True), ue.DynamicBinVal(6), 1).samples == 4


@dataclass(frozen=True)
class Elitist(ue.EDA):
    samples = 1

    def init(self, n):
        return 0.0

    def update(self, p, memory, x, fitness, key):
        return jnp.where(fitness[0] > memory, x[0], p), jnp.maximum(memory, fitness[0])


@pytest.mark.slow
def test_on_a_tie_the_child_stays_and_any_parent_may_go():
    """At rate 1 the first child is a one. It is gone again if the second is its child and takes its place."""
    record = ue.Record(frequencies_at=[0, 1, 2])
    runs = ue.simulate(
        ue.EA(2, rate=1, initial=0), ue.Flat(1), RUNS, stop="budget", max_evaluations=4, record=record
    )
    assert (runs.frequencies[:, :2, 0] == [0, 0.5]).all()
    assert_mean(runs.frequencies[:, 2, 0] == 0, 0.25)


@pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
@pytest.mark.parametrize("algorithm", [ue.EA(5, 3), ue.EA(2, 3, reevaluate=True)])
def test_evaluations_are_the_calls_of_the_fitness(algorithm):
    seen = []

    def fitness(x):
        seen.append(int(x.sum()))
        return seen[-1]

    problem, record = ue.Custom(fitness, 9, optimum=9, python=True), ue.Record(best_at=range(1, 30))
    for budget in (10_000, *range(1, 13)):
        seen.clear()
        run = ue.simulate(algorithm, problem, 1, max_evaluations=budget, record=record)
        assert (run.evaluations[0], run.best_evaluation[0]) == (len(seen), np.argmax(seen) + 1)
        assert run.iterations[0] == max(
            0, -(-(len(seen) - algorithm.parents) // algorithm.rule_for(9).samples)
        )
        assert np.array_equal(run.best_so_far[0, : len(seen)], np.maximum.accumulate(seen)[:29])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ue.EA(3, 2, comma=True), "at least as many offspring"),
        (lambda: ue.EA(comma=True, reevaluate=True), "none to reevaluate"),
        (lambda: ue.EA(rate="n/2"), "multiple of 1/n"),
        (lambda: ue.EA(rate=0), "rate must be in"),
        (lambda: ue.RLS("yes"), "True or False"),
        (lambda: ue.Cell(ue.EA(rate="5/n"), ue.OneMax(4), 1), "at n = 4 the rate"),
        (lambda: ue.Cell(ue.RLS(), ue.OneMax(4), 1, stop="converged"), "with rls"),
        (lambda: ue.Cell(ue.MMAS(0.1), ue.DynamicBinVal(4), 1), "keeps a fitness"),
        (lambda: ue.Cell(ue.SmartRestart(ue.MMAS(0.1)), ue.DynamicBinVal(4), 1), "keeps a fitness"),
        (lambda: ue.Cell(Elitist(), ue.DynamicBinVal(4), 1), "keeps_fitness = False"),
        (lambda: ue.SigCGA(border=None), "needs them"),
        (lambda: ue.SmartRestart(ue.RLS()), "goes around"),
        (lambda: ue.SmartRestart(ue.CGA(2), growth=1), "growth must be at least"),
        (lambda: ue.exact(ue.CGA(2), ue.DynamicBinVal(3)), "fitness that changes"),
        (lambda: ue.lower_bound(ue.CGA(2), ue.DynamicBinVal(3)), "fitness that changes"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ue.InputError, match=message):
        call()
