import numpy as np
import pytest
from scipy import stats

import uedas_jax as ue
from uedas_jax.results import statistics
from uedas_jax.results.runs import STOP_REASONS


@pytest.mark.parametrize(("successes", "runs"), [(0, 1), (1, 1), (0, 1000), (7, 20), (999_990, 10**6)])
def test_clopper_pearson_equals_scipys(successes, runs):
    expected = stats.binomtest(successes, runs).proportion_ci(0.9)
    assert statistics.clopper_pearson(successes, runs, 0.9) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("count", "level"), [(20, 0.5), (100, 0.9), (1001, 0.25)])
def test_quantile_intervals_equal_scipys(count, level):
    times = np.random.default_rng(0).exponential(size=count)
    value, interval = statistics.quantile(times, level)
    assert value == np.quantile(times, level, method="inverted_cdf")
    assert interval == tuple(stats.quantile_test(times, p=level).confidence_interval())


def test_too_few_runs_leave_an_interval_open():
    assert statistics.quantile(np.array([3.0, 1, 2]), 0.5) == (2, (0, np.inf))


def test_cut_off_runs_make_later_quantiles_undefined_and_count_towards_the_expected_time():
    evaluations = np.array([*range(1, 56), *[100] * 45])
    codes = np.where(evaluations < 100, STOP_REASONS.index("optimum"), STOP_REASONS.index("budget"))
    runs = ue.Runs(
        "", "", 0, 0, "optimum", 100, "", "", ue.Record(), evaluations, evaluations, codes, evaluations < 100
    )
    assert runs.quantile(0.25) == (25, [17, 35])
    assert runs.quantile(0.5) == (50, [40, None])
    assert runs.quantile(0.9) == (None, [None, None])
    assert runs.summary()["expected_running_time"] == evaluations.sum() / 55
