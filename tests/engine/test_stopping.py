"""Stopping rules, budgets and exact counts of evaluations."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats
from significance import LEVEL, assert_rate

import uedas_jax as ue
from uedas_jax.engine import eda_program
from uedas_jax.engine.step import EPOCH
from uedas_jax.scheduler import rounds

# Borders of ½ freeze the frequencies, which makes any algorithm a uniform random search.
RANDOM_SEARCH = ue.PBIL(0.1, ue.Truncation(2, 7), border=0.5)


def test_evaluations_count_up_to_the_optimum_in_the_middle_of_an_iteration():
    runs = ue.simulate(RANDOM_SEARCH, ue.OneMax(3), 100_000)
    expected = np.append(stats.geom.pmf(np.arange(1, 30), 1 / 8), stats.geom.sf(29, 1 / 8)) * len(runs)
    assert stats.chisquare(np.bincount(np.minimum(runs.evaluations, 30))[1:], expected).pvalue > LEVEL
    assert np.array_equal(runs.iterations, -(-runs.evaluations // 7))
    assert set(runs.stop_reason) == {"optimum"}


def test_a_budget_may_end_in_the_middle_of_an_iteration():
    free, cut = (
        ue.simulate(RANDOM_SEARCH, ue.OneMax(3), 100_000, max_evaluations=limit) for limit in (None, 10)
    )
    assert np.array_equal(cut.success, free.evaluations <= 10)
    assert np.array_equal(cut.evaluations, np.minimum(free.evaluations, 10))
    assert np.array_equal(cut.stop_reason, np.where(cut.success, "optimum", "budget"))
    summary = cut.summary()
    assert summary["mean_iterations"] is None
    assert summary["budget_hits"] == (~cut.success).sum()
    assert summary["success_rate"] == cut.success.mean()


def test_a_run_that_converges_with_its_last_evaluation_is_not_cut_off():
    free, cut = (ue.simulate(ue.CGA(4), ue.OneMax(3), 100_000, max_evaluations=limit) for limit in (None, 17))
    assert np.array_equal(cut.stop_reason == "converged", free.iterations <= 8)
    assert np.array_equal(cut.success, free.success & (free.iterations <= 8))


def test_under_the_budget_rule_every_run_uses_all_of_it():
    runs = ue.simulate(RANDOM_SEARCH, ue.OneMax(3), 100_000, stop="budget", max_evaluations=10)
    assert (runs.evaluations == 10).all() and set(runs.stop_reason) == {"budget"}
    assert_rate(runs.success.sum(), len(runs), 1 - (7 / 8) ** 10)


@pytest.mark.parametrize("iterations", [2**31 // 7, 2**32 // 7, 2**32])
def test_counters_do_not_overflow(monkeypatch, iterations):
    """Runs begin just short of these counts, since getting there would take hours."""
    epoch, clock = divmod(iterations - 2, EPOCH)
    start, before = eda_program.EdaProgram.start, 7 * (iterations - 2)

    def late_start(program, jobs, shared):
        state = start(program, jobs, shared)
        return state._replace(run_status=state.run_status.at[0].set(epoch).at[1].set(clock))

    monkeypatch.setattr(eda_program.EdaProgram, "start", late_start)
    monkeypatch.setattr(rounds, "_cached_executable", functools.cache(rounds.Executable))
    runs = ue.simulate(RANDOM_SEARCH, ue.OneMax(4), 20_000, max_evaluations=before + 30)
    assert set(runs.evaluations - before) == set(range(1, 31))
    assert_rate(runs.success.sum(), len(runs), 1 - (15 / 16) ** 30)


def test_success_is_unknown_without_an_optimum():
    runs = ue.simulate(ue.CGA(4), ue.Custom(lambda x: x.sum(), 3), 10)
    assert runs.success is None and runs.to_frame()["success"].isna().all()
    assert runs.summary()["success_rate"] is None and runs.summary()["mean_iterations"] > 0


def test_a_start_at_a_corner_has_converged_after_one_iteration():
    runs = ue.simulate(ue.CGA(3, initial=[1, 0, 1]), ue.Linear([2, -1, 0]), 5)
    assert runs.success.all() and (runs.iterations == 1).all()


def test_a_nan_fitness_is_an_error_that_names_the_run():
    problem = ue.Custom(lambda x: jax.numpy.log(x.sum() - 1.0), 3)
    with pytest.raises(ue.InputError, match=r"in iteration \d+ of run \d+, the fitness was NaN"):
        ue.simulate(ue.CGA(4), problem, 100)
