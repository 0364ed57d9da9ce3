"""A mistake gets a message that names its cause."""

import math

import numpy as np
import pytest

import uedas_jax as ue

CGA, ONEMAX = ue.CGA(10), ue.OneMax(5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ue.simulate(ue.CGA(5), ue.OneMax(4)), "m must be even"),
        (lambda: ue.CGA(0.5, border="1/n"), "m must be at least 1"),
        (lambda: ue.CGA(10, initial=0.33), "must be whole"),
        (lambda: ue.CGA(10, border="1/m"), "border must be"),
        (lambda: ue.PBIL(0), r"alpha must be in \(0, 1\]"),
        (lambda: ue.PBIL(1.5), r"alpha must be in \(0, 1\]"),
        (lambda: ue.PBIL(math.nan), "alpha must be a finite number"),
        (lambda: ue.PBIL(1e-9), "alpha must be at least 1e-08"),
        (lambda: ue.PBIL(0.1, 5), "selection must be"),
        (lambda: ue.UMDA(6, 5), "best 6 of 5"),
        (lambda: ue.OneMax(0), "n must be at least 1"),
        (lambda: ue.OneMax(2.5), "n must be a whole number"),
        (lambda: ue.OneMax(10**12), "n must be at most"),
        (lambda: ue.Jump(5, 6), "k must be at most 5"),
        (lambda: ue.Trap(10, 3), "multiple of k"),
        (lambda: ue.DeceptiveLeadingBlocks(5), "even n"),
        (lambda: ue.Linear([1, math.nan]), "weight 1 is nan"),
        (lambda: ue.Linear([]), "number of weights"),
        (lambda: ue.Linear([1e300, 1e-300]), "weights span"),
        (lambda: ue.Custom(lambda x: x, 5), r"shape \(5,\)"),
        (lambda: ue.Custom(lambda x: 1 if x[0] else 0, 5), "could not trace"),
        (lambda: ue.Custom(lambda x: np.asarray(x).sum(), 5), "jax.numpy"),
        (lambda: ue.GaussianNoise(ONEMAX, -1), "sigma must be at least 0"),
        (lambda: ue.GaussianNoise(ONEMAX, 1e12), "sigma must be below"),
        (lambda: ue.BitFlipNoise(ue.BitFlipNoise(ONEMAX, 0.1), 0.1), "already has"),
        (lambda: ue.Record(best_at=[5, 3]), "increasing"),
        (lambda: ue.Record(frequencies_at=range(10**12)), "length of frequencies_at"),
        (lambda: ue.simulate(CGA, ONEMAX, 0), "runs must be at least 1"),
        (lambda: ue.simulate(CGA, ONEMAX, 10**12), "GiB"),
        (lambda: ue.simulate(CGA, ONEMAX, seed=-1), "seed must be at least 0"),
        (lambda: ue.simulate(ONEMAX, CGA), "first argument must be an algorithm"),
        (lambda: ue.simulate(CGA, ONEMAX, stop="optimal"), "did you mean 'optimum'"),
        (lambda: ue.simulate(CGA, ONEMAX, backend="cuda"), "unknown backend"),
        (lambda: ue.simulate(CGA, ONEMAX, record=ue.Record(border_hits=True)), "with borders"),
        (lambda: ue.simulate(ue.MMAS(0.1), ONEMAX, stop="converged"), "never converge"),
        (lambda: ue.simulate(ue.MMAS(0.1), ue.OneMax(1)), "n of at least 2"),
        (lambda: ue.simulate(ue.MMAS(0.1), ue.Custom(lambda x: x[0], 5)), "known optimum"),
        (lambda: ue.simulate(ue.CGA(10, initial=[0.5, 0.5]), ONEMAX), "2 frequencies"),
        (lambda: ue.simulate(ue.UMDA(1, 30_000), ue.OneMax(10**6)), "samples in an iteration"),
    ],
)
def test_the_message_names_the_cause(mistake, message):
    with pytest.raises(ue.InputError, match=message):
        mistake()
