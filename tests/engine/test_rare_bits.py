"""Near the borders, the number of rare bits is binomial, however many loci or samples there are."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from random_streams import random_stream
from scipy import stats
from significance import assert_rate, assert_same_mean

import uedas_jax as ue
from uedas_jax.numerics.bits import Layout
from uedas_jax.problems.scoring import Samples

# The bits, the mean number of rare ones among them, and the runs.
LOCI = [(50_000, 0.125, 2048), (2**20, 1, 128)]
SAMPLES, RARE_SAMPLES = 30_000, 0.125
ALGORITHMS = {
    "cga": lambda **options: ue.CGA(10**8, **options | {"initial": round(options["initial"], 8)}),
    "bordered cga": lambda **options: ue.CGA(50, border=1e-7, **options),
    "pbil": lambda **options: ue.PBIL(0.1, ue.Tournament(2), **options),
    "umda": lambda **options: ue.UMDA(1, 3, **options),
    "mmas": lambda **options: ue.MMAS(0.1, **options),
}


def assert_binomial(counts, trials, probability):
    """Bursts would show as too many counts of 0, and too many of 2 or 3 and more."""
    for least in (1, 2, 3):
        assert_rate((counts >= least).sum(), len(counts), stats.binom.sf(least - 1, trials, probability))


@pytest.mark.parametrize(("n", "mean", "runs"), LOCI)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_rare_bits_across_loci(name, n, mean, runs):
    for common in (0, 1):
        algorithm = ALGORITHMS[name](initial=abs(common - mean / n))
        first = ue.simulate(
            algorithm,
            ue.OneMax(n),
            runs,
            common,
            stop="budget",
            max_evaluations=1,
            record=ue.Record(best=True),
        )
        assert_binomial(abs(common * n - first.best_fitness), n, abs(common - algorithm.initial))


@pytest.mark.parametrize(
    ("make", "selected"),
    [
        (lambda p: ue.UMDA(SAMPLES, SAMPLES, initial=p), SAMPLES),
        (lambda p: ue.PBIL(1, ue.Truncation(SAMPLES, SAMPLES), initial=p), SAMPLES),
        (lambda p: ue.PBIL(1, ue.Tournament(SAMPLES // 2), initial=p), SAMPLES // 2),
    ],
    ids=["umda", "truncation", "tournaments"],
)
def test_rare_bits_across_samples(make, selected):
    """On a flat function, the next frequency is the share of ones among the selected samples."""
    rare, record = RARE_SAMPLES / SAMPLES, ue.Record(final_frequencies=True)
    runs = ue.simulate(
        make([rare, 1 - rare]), ue.Flat(2), 4096, stop="budget", max_evaluations=SAMPLES, record=record
    )
    for counts in np.rint(abs(runs.final_frequencies - [0, 1]) * selected).T:
        assert_binomial(counts, selected, rare)


@pytest.mark.parametrize(
    ("n", "samples", "mean", "runs"),
    [*((n, 1, *rest) for n, *rest in LOCI), (1, SAMPLES, RARE_SAMPLES, 2048)],
)
def test_rare_flips(n, samples, mean, runs):
    layout, bits = Layout(n), n * samples
    scorer = ue.BitFlipNoise(ue.OneMax(n), 0.5).scorer

    @jax.jit
    def flips(data):
        zeros = jnp.zeros((samples, layout.groups, runs), np.uint8)
        return Samples(zeros, scorer, data, layout, random_stream(layout, runs)).observed.sum((0, 1))

    for common in (0, 1):
        counts = flips(ue.BitFlipNoise(ue.OneMax(n), abs(common - mean / bits)).data)
        assert_binomial(abs(common * bits - np.asarray(counts)), bits, mean / bits)


def test_the_one_plus_one_ea_progresses_as_in_numpy_at_n_100_000():
    n, evaluations, start, generator = 100_000, 1000, 0.98, np.random.default_rng(0)
    ones = first = generator.binomial(n, start, 2000)
    for _ in range(evaluations - 1):
        ones = ones + np.maximum(generator.binomial(n - ones, 1 / n) - generator.binomial(ones, 1 / n), 0)
    record = ue.Record(best_at=[1, evaluations])
    ours = ue.simulate(
        ue.MMAS(1, initial=start), ue.OneMax(n), 32, stop="budget", max_evaluations=evaluations, record=record
    )
    assert_same_mean(np.diff(ours.best_so_far)[:, 0], ones - first)
