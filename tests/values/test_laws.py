"""Variables with r values against exact chains, plain NumPy and the binomial law."""

import numpy as np
import plain
import plain_values
import pytest
from plain_values import FITNESS
from scipy import stats
from significance import LEVEL, assert_mean, assert_rate, assert_same_distribution, assert_same_mean

import uedas_jax as ue

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
FINAL = ue.Record(final_frequencies=True)


def after(iterations, algorithm, problem, runs, record=FINAL):
    budget = iterations * ue.Cell(algorithm, problem, 1, stop="budget").samples
    return ue.simulate(algorithm, problem, runs, stop="budget", max_evaluations=budget, record=record)


@pytest.mark.parametrize(
    ("name", "n", "r", "sizes", "stop"),
    [
        ("GOneMax", 2, 3, (3, 6, 9), "converged"),
        ("OneMax", 2, 4, (4,), "optimum"),
        ("LeadingOnes", 3, 3, (3,), "converged"),
    ],
)
def test_the_cga_follows_its_exact_chain(name, n, r, sizes, stop):
    problem = getattr(ue, name)(n, values=r)
    results = ue.simulate_cells([ue.Cell(ue.CGA(m), problem, 200_000, seed=m, stop=stop) for m in sizes])
    for m, runs in zip(sizes, results, strict=True):
        success, iterations = plain_values.cga_chain(FITNESS[name], n, r, m, stop == "optimum")
        assert_rate(runs.success.sum(), len(runs), success)
        assert_mean(runs.iterations, iterations)


def test_a_run_converges_when_all_values_are_settled_and_not_just_the_highest():
    runs = ue.simulate(ue.CGA(7), ue.Flat(1, values=7), 100_000, record=FINAL)
    assert_mean(runs.iterations, plain_values.cga_chain(FITNESS["Flat"], 1, 7, 7)[1])
    assert (runs.final_frequencies.max(-1) == 1).all()


@pytest.mark.parametrize(
    ("algorithm", "reference", "name", "r", "border", "sigma"),
    [
        (ue.CGA(3.5, border="1/n"), plain.cga(3.5), "GOneMax", 4, 1 / 5, 0),
        (ue.CGA(12), plain.cga(12), "GOneMax", 3, 0, 1.5),
        (ue.UMDA(3, 7, border=0.1), plain.truncation_pbil(1, 3, 7), "LeadingOnes", 3, 0.1, 0),
        (ue.PBIL(0.5, ue.Tournament(2), border=0.5), plain.tournament_pbil(0.5, 2), "GOneMax", 18, 0.5, 3),
        (ue.MMAS(0.3), plain.mmas(0.3), "OneMax", 3, 1 / 5, 0),
    ],
    ids=["cga", "noisy cga", "umda", "noisy pbil", "mmas"],
)
def test_the_algorithms_follow_plain_numpy(algorithm, reference, name, r, border, sigma):
    n, runs, iterations = 5, 8000, 20
    problem = getattr(ue, name)(n, values=r)
    ours = after(iterations, algorithm, ue.GaussianNoise(problem, sigma) if sigma else problem, runs)
    p, hit = plain_values.simulate(reference, FITNESS[name], n, r, runs, iterations, border, sigma)
    for variable, value in (0, 0), (1, 1), (n - 1, r - 1):
        # Atoms of the law must not be told apart by their last digits.
        own, theirs = (
            np.round(each[:, variable, value] + 1e-5 / np.pi, 5) for each in (ours.final_frequencies, p)
        )
        assert_same_distribution(own, theirs)
        assert_same_mean(own, theirs)
    assert_same_mean((ours.final_frequencies**2).sum((1, 2)), (p**2).sum((1, 2)))
    assert_same_distribution(ours.evaluations_to_optimum, hit)


@pytest.mark.parametrize(("r", "border"), [(3, 0.5), (7, 1e-6), (256, 0.3)])
def test_each_bordered_step_is_the_formula(r, border):
    def first(run):
        return run.x[0]

    def second(run):
        return run.x[1]

    steps = range(1, 13)
    measures = {each.__name__: ue.Measure(each, at=steps) for each in (first, second)}
    record = ue.Record(frequencies_at=range(13), measures=measures)
    sizes = 1, 1.7, 300
    problem = ue.Flat(3, values=r)  # the first sample always wins
    cells = [ue.Cell(ue.CGA(m, border=border), problem, 20, stop="budget", max_evaluations=24) for m in sizes]
    for m, runs in zip(sizes, ue.simulate_cells(cells, record=record), strict=True):
        p, winner, loser = (
            runs.frequencies,
            *(np.eye(r)[runs.measures[name].astype(int)] for name in measures),
        )
        expected = plain_values.clamped(p[:, :-1] + (winner - loser) / m, border)
        assert abs(p[:, 1:] - expected).max() < 2 * r * 2.0**-30


def test_rows_keep_within_the_borders_for_millions_of_iterations():
    n, r, border = 3, 5, 0.01
    record = ue.Record(
        final_frequencies=True,
        measures={
            "least": ue.Measure(lambda run: run.p.min(), over="min"),
            "most": ue.Measure(lambda run: run.p.max(), over="max"),
        },
    )
    runs = after(2_000_000, ue.CGA(7.3, border=border), ue.Flat(n, values=r), 1, record)
    assert 0 <= runs.measures["least"][0] - border / (r - 1) < 2.0**-30
    assert 0 <= 1 - border - runs.measures["most"][0] < r * 2.0**-30
    assert (runs.final_frequencies.sum(-1) == 1).all()


def test_the_borders_favour_no_value_even_for_the_smallest_steps():
    """A step is ten units of fixed point, so rounding what the borders take would show at once."""
    initial = [0.45, 0.1, 0.45]
    runs = after(4000, ue.CGA(10**8, border=0.2, initial=initial), ue.Flat(40, values=3), 64)
    assert_mean((runs.final_frequencies[..., 0] - runs.final_frequencies[..., 2]).ravel(), 0)


@pytest.mark.parametrize("r", [16, 17])
def test_two_samples_are_independent(r):
    """The step of a flat function shows both. Up to 16 values they share a random word."""
    m, n = 100 * r, 1000
    steps = np.rint(m * after(1, ue.CGA(m), ue.Flat(n, values=r), 500).final_frequencies - 100).reshape(-1, r)
    pairs = np.bincount(r * steps.argmax(-1) + steps.argmin(-1), minlength=r * r).reshape(r, r)
    counts = [pairs[0, 0], *pairs[~np.eye(r, dtype=bool)]]  # all pairs that agree, and each other pair
    assert stats.chisquare(counts, len(steps) * np.array([r] + [1] * r * (r - 1)) / r**2).pvalue > LEVEL


def assert_binomial(counts, trials, probability):
    edges = np.unique(stats.binom.ppf(np.linspace(0.1, 0.9, 5), trials, probability))
    expected = np.diff(stats.binom.cdf(edges, trials, probability), prepend=0, append=1)
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(expected))
    assert stats.chisquare(observed, len(counts) * expected).pvalue > LEVEL
    assert_rate(counts.sum(), len(counts) * trials, probability)


@pytest.mark.parametrize(("n", "r"), [(2**20, 9), (2**23 // 255, 256)])
def test_rare_values_in_the_longest_samples_are_binomial(n, r):
    def rare(run):
        return (run.x != r - 1).sum(1)

    initial = [1 / (n * (r - 1))] * (r - 1) + [1 - 1 / n]
    record = ue.Record(measures={"rare": ue.Measure(rare, at=range(1, 21))})
    runs = after(20, ue.PBIL(1e-8, ue.Tournament(2), initial=initial), ue.Flat(n, values=r), 2, record)
    assert_binomial(runs.measures["rare"].ravel().astype(int), n, 1 / n)


def test_rare_values_among_the_most_samples_are_binomial():
    of = 2**20
    umda = ue.UMDA(of, of, initial=[2 / of, 1 - 3 / of, 1 / of])
    counts = np.rint(of * after(1, umda, ue.Flat(8, values=3), 24).final_frequencies).astype(int)
    assert_binomial(counts[..., 0].ravel(), of, 2 / of)
    assert_binomial(counts[..., 2].ravel(), of, 1 / of)


def test_the_variance_decays_as_on_bits():
    n, r, m, times = 10, 6, 12, np.array([0, 10, 100])
    record = ue.Record(variance_at=times, frequencies_at=times)
    runs = after(100, ue.CGA(m), ue.Flat(n, values=r), 4000, record)
    assert np.allclose(runs.variance, (1 - (runs.frequencies**2).sum(-1)).sum(-1) / 2, atol=1e-6)
    for variances, t in zip(runs.variance.T[1:], times[1:], strict=True):
        assert_mean(variances, n * (1 - 1 / r) / 2 * (1 - 2 / m**2) ** t)
