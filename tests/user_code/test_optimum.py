"""Success on a user's fitness is right, or else the call asks for a tolerance."""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import uedas_jax as ue

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

N = 6
BEST = ue.Record(best=True)
WEIGHTS = np.random.default_rng(1).uniform(0.1, 1, N)
EITHER_WAY = pytest.mark.parametrize("python", [False, True], ids=["traced", "python"])


def weighted(best, weights, offset, dtype, python):
    """Its only optimum is `best`. All numbers are arrays, so that traced ones share their programs."""
    best, weights, offset = np.array(best), np.array(weights, dtype), np.array([offset], dtype)
    return lambda x: ((np if python else jnp).sum((x == best) * weights) + offset).astype(dtype)[0]


def assert_true_success(problem, are_optimal):
    """Until the first optimal sample, and at the limit. A short budget makes some runs fail."""
    runs = ue.simulate(ue.RLS(), problem, 64, max_evaluations=12, record=BEST)
    assert np.array_equal(runs.success, are_optimal(runs.best_individual))
    limits = ue.simulate(ue.CGA(4), problem, 64, record=ue.Record(final_frequencies=True))
    assert np.array_equal(limits.success, are_optimal(limits.final_frequencies.astype(int)))
    return runs


FITNESSES = {
    "best": st.lists(st.integers(0, 1), min_size=N, max_size=N),
    "seed": st.integers(0, 10**6),
    "scale": st.sampled_from([1e-12, 1e-6, 1e-3, 1, 1e3, 1e9]),
    "lightest": st.sampled_from([1, 1e-3, 1e-6, 1e-10]),
    "offset": st.sampled_from([0, "cancelling", 1, -1e2, 1e4, -1e7, 1e10, 1e14]),
    "dtype": st.sampled_from([np.float32, np.float64]),
    "optimum_type": st.sampled_from([np.float32, np.float64]),
}


@pytest.mark.parametrize(("python", "examples"), [(False, 100), (True, 10)])  # each plain one compiles anew
def test_success_is_true_or_a_tolerance_is_asked_for(python, examples):
    settings(max_examples=examples)(given(python=st.just(python), **FITNESSES)(check_success))()


def check_success(python, best, seed, scale, lightest, offset, dtype, optimum_type):
    weights = np.random.default_rng(seed).uniform(0.1, 1, N) * scale * np.geomspace(1, lightest, N)
    offset = -weights.sum() if offset == "cancelling" else offset * scale
    fitness, optimum = (
        weighted(best, weights, offset, dtype, python),
        float(optimum_type(offset + weights.sum())),
    )
    unjudged = ue.Custom(fitness, N, python=python)
    # Rounding may make others as fit as the best, and may put the optimum given below it.
    enough = min(unjudged.evaluate(best), optimum)
    try:
        problem = ue.Custom(fitness, N, optimum, python=python)
        assert_true_success(problem, lambda x: unjudged.evaluate(x) >= enough)
        event("right")
    except ue.InputError as error:
        event("refused")
        everyone = unjudged.evaluate(np.arange(2**N)[:, None] >> np.arange(N) & 1)
        assert "tolerance" in str(error) or ("maximised" in str(error) and (everyone > optimum).mean() > 0.3)
        is_plain = dtype == optimum_type == np.float64 and lightest >= 1e-3 and abs(offset) <= 6 * scale < 10
        assert not is_plain


@EITHER_WAY
def test_terms_that_cancel_are_forgiven(python):
    best = [1, 0, 0, 1, 1, 0]
    problem = ue.Custom(weighted(best, WEIGHTS, -WEIGHTS.sum() - 1e-15, float, python), N, 0, python=python)
    runs = assert_true_success(problem, lambda x: (x == best).all(1))
    assert runs.success.any() and runs.best_fitness.max() < 0


@EITHER_WAY
@pytest.mark.parametrize("algorithm", [ue.RLS(), ue.CGA(4)], ids=["sampled", "converged"])
def test_a_tolerance_settles_what_single_precision_leaves_open(algorithm, python):
    def success(optimum, **tolerance):
        fitness = weighted([0] * N, [2**-7] * N, 10_000, float, python)
        problem = ue.Custom(fitness, N, optimum, python=python, **tolerance)
        return ue.simulate(algorithm, problem, 64, max_evaluations=400).success

    with pytest.raises(ue.InputError, match="tolerance="):
        success(10_000 + N / 128)
    exact = success(10_000 + N / 128, tolerance=0)
    assert exact.any() and not success(10_000.001 + N / 128, tolerance=0).any()
    assert np.array_equal(success(10_000.001 + N / 128, tolerance=0.002), exact)


@EITHER_WAY
def test_whole_numbers_are_exact(python):
    problem = ue.Custom(lambda x: 2**40 + x.sum(dtype=int), N, 2.0**40 + N, python=python)
    assert assert_true_success(problem, lambda x: x.all(1)).success.any()


def test_a_whole_fitness_reaches_an_optimum_that_was_rounded_up():
    def lowest(optimum, **tolerance):
        return ue.Custom(lambda x: x.sum(), 3, optimum, **tolerance).data["optimum"].item()

    assert (lowest(0.1 * 3 * 10), lowest(2.5), lowest(3, tolerance=1)) == (3, 3, 2)
    with pytest.raises(ue.InputError, match="tolerance="):
        lowest(2.0000002)


def test_exact_chains_ask_for_a_tolerance_too():
    with pytest.raises(ue.InputError, match="tolerance="):
        ue.exact(ue.CGA(2), ue.Custom(lambda x: 1e4 + x.sum() / 128, 2, 1e4 + 2 / 128))


def test_a_huge_penalty_forgives_nothing():
    problem = ue.Custom(lambda x: jnp.where(x[:4].all(), (x[4] - 1) / 1000, -1e18), 5, optimum=0)
    assert problem.data["optimum"] > -1e-6


@EITHER_WAY
def test_a_cost_is_refused_and_a_target_is_not(python):
    with pytest.raises(ue.InputError, match="fitness is maximised"):
        ue.simulate(ue.RLS(), ue.Custom(lambda x: (1 - x).sum(), N, 0, python=python), 1)
    target = ue.Custom(lambda x: (1 - x).sum(), N, 4, python=python)
    assert ue.simulate(ue.RLS(initial=0), target, 1).success.all()


@EITHER_WAY
def test_targets_in_reports_follow_the_same_rule(python):
    def reached(runs, target, **tolerance):
        return ue.fixed_target(runs, targets=[target], **tolerance).reached.item()

    def simulated(**tolerance):
        problem = ue.Custom(lambda x: 0.3 * x.sum(), 3, optimum=0.9, python=python, **tolerance)
        return ue.simulate(ue.RLS(), problem, 20, record=ue.Record(best_at=range(1, 101)))

    runs = simulated()
    assert runs.success.all() and runs.best_fitness.max() < 0.9
    assert (reached(runs, 0.9), reached(runs, 0.91)) == (1, 0)
    with pytest.raises(ue.InputError, match="tolerance="):
        reached(runs, 0.9000001)
    assert (reached(runs, 0.9000001, tolerance=0), reached(runs, 0.9000001, tolerance=1e-6)) == (0, 1)
    assert reached(simulated(tolerance=0.05), 0.91) == 1


@pytest.mark.parametrize("n", [60, 100])
def test_whole_targets_in_reports_are_exact_beyond_53_bits(n):
    record = ue.Record(best_at=range(1, 4 * n + 1))
    runs = ue.simulate(ue.RLS(), ue.BinVal(n), 200, max_evaluations=4 * n, record=record)
    targets = [1.5, 2**n - 8, 2**n - 1]
    expected = [1, (runs.best_individual[:, 3:] == 1).all(1).mean(), runs.success.mean()]
    assert expected[1] > expected[2]
    for tolerance in (None, 0):
        assert ue.fixed_target(runs, targets=targets, tolerance=tolerance).reached.tolist() == expected
    assert ue.plot_ecdf(runs, targets=targets[-1:]).axes[0].lines[0].get_ydata()[-1] == expected[2]


def test_commands_and_sweeps_take_a_tolerance(uedas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("thirds.py").write_text("def f(x):\n    return 0.3 * x.sum()\n")
    problem = "--problem", "thirds:f", "--n", 3, "--optimum", 0.9000001
    status, _, notes = uedas("run", "rls", *problem)
    assert status == 2 and "tolerance" in notes
    assert json.loads(uedas("run", "rls", *problem, "--tolerance", 1e-6, "--json")[1])["success_rate"] == 1
    assert uedas("calibrate", "cga", *problem, "--problem-tolerance", 1e-6, "--tolerance", 1)[0] == 0
    options = {"name": "thirds:f", "n": 3, "optimum": 0.9000001, "tolerance": [0, 1e-6]}
    study = {
        "runs": 20,
        "max_evaluations": 99,
        "best_at": [99],
        "algorithm": {"name": "rls"},
        "problem": options,
    }
    assert ue.sweep(study, "results").success_rate.tolist() == [0, 1]
    assert ue.fixed_target("results", targets=[0.9000001]).reached.tolist() == [0, 1]


@pytest.mark.parametrize("tolerance", [None, 0])
def test_an_optimum_that_single_precision_rounds_to_every_value_is_refused(tolerance):
    with pytest.raises(ue.InputError, match=r"float64.*tolerance="):
        ue.Custom(lambda x: x.mean() + 1e8, 20, optimum=1e8 + 1, tolerance=tolerance)
    exact = ue.Custom(lambda x: x.mean(dtype=jnp.float64) + 1e8, 20, optimum=1e8 + 1, tolerance=0)
    runs = ue.simulate(ue.CGA(10), exact, 200, record=ue.Record(final_frequencies=True))
    assert 0 < runs.success.mean() < 1 and np.array_equal(runs.success, runs.final_frequencies.all(1))
