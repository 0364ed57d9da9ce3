"""Measures and events, against fully recorded runs and exact chains."""

import functools
import pickle
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from significance import LEVEL, assert_mean, assert_rate

import uedas_jax as ue
from uedas_jax.engine.run_functions import Run
from uedas_jax.results.columns import STOP_REASONS

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
N, RUNS, LONGEST = 11, 60, 60
AT = [0, 1, 2, 7, 20, 21, 45, 500]
WEIGHTS = np.linspace(0.1, 1.3, N)


def potential(run):
    return (WEIGHTS * (1 - run.p) ** 2).sum() + run.iteration / 7


def has_drifted(run):
    return run.p.min() <= 0.25


MEASURES = {
    "curve": ue.Measure(potential, at=AT),
    "low": ue.Measure(lambda run: run.p < 0.4, at=AT[1:]),
    "last": ue.Measure(lambda run: jnp.sort(run.p)[:3]),
    "peak": ue.Measure(lambda run: run.p.max(), over="max"),
    "least": ue.Measure(lambda run: run.p[:2], over="min"),
    "total": ue.Measure(lambda run: (run.p > 0.6).sum(), over="sum"),
    "when": ue.Measure(has_drifted, over="first"),
}


@dataclass(frozen=True)
class Remembering(ue.EDA):
    m: float
    samples = 2
    ordinal = True

    def init(self, n):
        return {"x": jnp.zeros((2, n), int), "fitness": jnp.zeros(2), "key": jax.random.key(0)}

    def update(self, p, memory, x, fitness, key):
        step = jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1])
        return p + step / self.m, {"x": x, "fitness": fitness, "key": key}


def expected_measures(runs):
    """By NumPy, a run and an iteration at a time."""
    found = {name: [] for name in MEASURES}
    for frequencies, end in zip(runs.frequencies, runs.iterations, strict=True):
        states = [Run(p, None, None, t, None) for t, p in enumerate(frequencies[: end + 1])]
        found["curve"].append([potential(states[min(t, end)]) for t in AT])
        found["low"].append([states[min(t, end)].p < 0.4 for t in AT[1:]])
        found["last"].append(np.sort(states[-1].p)[:3])
        moved = frequencies[1 : end + 1]
        found["peak"].append(moved.max(initial=-np.inf))
        found["least"].append(moved[:, :2].min(0, initial=np.inf))
        found["total"].append((moved > 0.6).sum())
        found["when"].append(next((run.iteration for run in states[1:] if has_drifted(run)), np.inf))
    return found


@pytest.mark.parametrize(
    "algorithm",
    [
        ue.CGA(12),
        ue.CGA(9.5, border="1/n"),
        ue.PBIL(0.2),
        ue.UMDA(3, 7, border="1/n"),
        ue.MMAS(0.1),
        ue.SigCGA(0.7),
        ue.RLS(),
        ue.EA(5, 3),
        Remembering(10),
        ue.SmartRestart(ue.CGA(2, border="1/n"), budget_factor=1),
    ],
    ids=repr,
)
def test_measures_equal_their_functions_of_all_frequencies_and_change_no_run(algorithm):
    budget = LONGEST * algorithm.rule_for(N).samples - 1
    call = functools.partial(ue.simulate, algorithm, ue.OneMax(N), RUNS, max_evaluations=budget)
    plain, runs = call(), call(record=ue.Record(frequencies_at=range(LONGEST + 1), measures=MEASURES))
    assert np.array_equal(runs.evaluations, plain.evaluations) and np.array_equal(runs.success, plain.success)
    expected = expected_measures(runs)
    assert np.allclose(runs.measures["curve"], expected.pop("curve"), rtol=1e-13, atol=0)
    for name, values in expected.items():
        assert np.array_equal(runs.measures[name], values), name


def test_pausing_at_checkpoints_shows_the_frequencies_of_a_run_that_ends_there():
    call = functools.partial(ue.simulate, ue.CGA(12), ue.OneMax(N), RUNS)
    paused = call(max_evaluations=119, record=ue.Record(frequencies_at=range(LONGEST + 1)))
    for end in (1, 7, 45):
        ended = call(max_evaluations=2 * end, record=ue.Record(final_frequencies=True))
        assert np.array_equal(paused.frequencies[:, end], ended.final_frequencies)


@pytest.mark.parametrize(
    ("algorithm", "stop"),
    [
        (ue.CGA(12), "converged"),
        (ue.EA(5, 3), "budget"),
        (ue.SmartRestart(ue.CGA(2, border=0.1), 2, 2), "optimum"),
    ],
    ids=repr,
)
def test_stop_when_ends_a_run_at_the_first_such_iteration(algorithm, stop):
    def has_risen(run):
        return (run.p[:5].min() > 0.7) & (run.iteration > 8)

    call = functools.partial(ue.simulate, algorithm, ue.OneMax(N), RUNS, stop=stop, max_evaluations=120)
    whole, runs = call(record=ue.Record(frequencies_at=range(LONGEST + 1))), call(stop_when=has_risen)
    t = np.arange(LONGEST + 1)
    holds = (whole.frequencies[..., :5].min(2) > 0.7) & (t > 8) & (t <= whole.iterations[:, None])
    first = np.where(holds.any(1), holds.argmax(1), np.inf)
    assert np.array_equal(runs.iterations_to_event, first) and 0 < np.isfinite(first).sum() < RUNS
    assert np.array_equal(runs.iterations, np.minimum(first, whole.iterations))
    assert (runs.stop_reason[first < whole.iterations] == "event").all()
    assert np.array_equal(runs.stop_reason[np.isinf(first)], whole.stop_reason[np.isinf(first)])
    assert np.array_equal(runs.success, whole.times_to_optimum <= runs.evaluations)


def test_a_sum_counts_the_iterations_of_a_stage_that_has_converged():
    record = ue.Record(measures={"count": ue.Measure(lambda run: 1, over="sum")})
    runs = ue.simulate(ue.SmartRestart(ue.CGA(2)), ue.OneMax(N), RUNS, record=record)
    assert np.array_equal(runs.measures["count"], runs.iterations) and runs.stage.max() > 1


def test_hitting_times_follow_the_exact_chain():
    """On a flat function a count k moves each way with probability k (m − k) / m², at each locus alone."""
    m, n, count = 12, 3, 100_000
    runs = ue.simulate(ue.CGA(m), ue.Flat(n), count, stop_when=lambda run: (abs(run.p - 0.5) >= 0.25).any())
    moves = np.array([k * (m - k) / m**2 for k in range(4, 9)])
    chain = np.diag(1 - 2 * moves) + np.diag(moves[:-1], 1) + np.diag(moves[1:], -1)
    survival = np.array([np.linalg.matrix_power(chain, t)[2].sum() for t in range(400)]) ** n
    observed = np.bincount(np.minimum(runs.iterations, 40), minlength=41)[3:]
    expected = np.append(-np.diff(survival)[2:39], survival[39])
    assert stats.chisquare(observed, count * expected).pvalue > LEVEL
    assert_mean(runs.iterations_to_event, survival.sum())
    summary = runs.summary()
    assert summary["event_rate"] == 1 and summary["median_iterations_to_event"] == np.argmax(survival <= 0.5)


def test_an_event_wins_a_gamblers_ruin_as_often_as_it_should():
    """At n = 1 the frequency is a martingale on a flat function, so it falls to ¼ before 1 in 2 of 3 runs."""
    runs = ue.simulate(ue.CGA(8), ue.Flat(1), 20_000, stop_when=has_drifted)
    assert_rate(np.count_nonzero(runs.stop_reason == "event"), len(runs), 2 / 3)


def test_a_run_that_an_event_ends_is_censored_and_not_failed():
    times, name = np.arange(1, 101), "median_evaluations_to_optimum"

    def summary(events):
        success, spent = times <= events, np.minimum(times, events).astype(int)
        codes = np.where(success, STOP_REASONS.index("optimum"), STOP_REASONS.index("event"))
        about = "", "", 0, 0, "optimum", 1000, "", "", ue.Record()
        runs = ue.Runs(
            *about, spent, spent, codes, success, iterations_to_event=np.where(success, np.inf, spent)
        )
        assert not runs.cut_off.any() and np.array_equal(runs.censored, ~success)
        return runs.summary()

    late = summary(np.full(100, 70))
    assert (late[name], late["event_rate"], late["censored"]) == (50, 0.3, 30)
    assert late["expected_running_time"] is late["upper_quartile_evaluations"] is None
    # As failures, the runs that ended at once would move the median to 62.
    early = summary(np.where(times % 5 == 0, 1, np.inf))
    low, high = early["median_to_optimum_interval"]
    assert early[name] is None and early["success_rate"] == 0.8 and low < 37 and high > 62


def test_samples_true_fitness_and_memory_are_those_of_the_iteration():
    problem = ue.Linear(np.arange(N) / 4 - 1)
    at = range(1, 12)
    measures = {
        "x": ue.Measure(lambda run: run.x, at=at),
        "kept": ue.Measure(lambda run: run.memory["x"], at=at),
        "true": ue.Measure(lambda run: run.fitness, at=at),
        "seen": ue.Measure(lambda run: run.memory["fitness"], at=at),
        "best": ue.Measure(lambda run: run.fitness.max(), over="max"),
        "drawn": ue.Measure(lambda run: jax.random.bits(run.memory["key"], dtype=np.uint32)),
    }
    record = ue.Record(best=True, measures=measures)
    runs = ue.simulate(
        Remembering(10), ue.GaussianNoise(problem, 1), RUNS, max_evaluations=16, stop="budget", record=record
    )
    found = runs.measures
    assert np.array_equal(found["x"], found["kept"]) and found["x"].shape == (RUNS, 11, 2, N)
    assert (
        np.array_equal(found["true"], problem.evaluate(found["x"]))
        and 0.9 < (found["seen"] - found["true"]).std() < 1.1
    )
    assert np.array_equal(found["best"], runs.best_fitness) and len(set(found["drawn"])) == RUNS


def test_reading_samples_shows_the_bits_on_which_a_pair_agrees():
    record = ue.Record(measures={"ones": ue.Measure(lambda run: run.x.sum(), at=[1])})
    assert_mean(ue.simulate(ue.CGA(12), ue.OneMax(N), 2000, record=record).measures["ones"][:, 0], N)


def test_a_measure_is_the_same_alone_in_a_batch_and_in_the_kernel():
    measures = {
        "curve": ue.Measure(lambda run: jnp.log(run.p + 0.1).sum(), at=AT),
        "fit": ue.Measure(lambda run: run.fitness[0] + run.x[1, 0], at=AT[1:]),
    }
    record = ue.Record(measures=measures, best_at=[3, 14, 15])
    call = functools.partial(ue.simulate, ue.CGA(12), ue.BinVal(70), max_evaluations=61)
    runs, kernel = call(RUNS, record=record), call(20, record=record, backend="kernel")
    alone = call(1, first_run=47, record=ue.Record(measures=measures))
    assert kernel.backend == "kernel" and np.array_equal(kernel.best_so_far, runs.best_so_far[:20])
    for name, values in runs.measures.items():
        assert np.allclose(kernel.measures[name], values[:20], rtol=1e-14, atol=0)
        assert np.array_equal(alone.measures[name][0], values[47])


def test_a_changed_global_is_seen_by_the_next_call():
    scale = np.ones(1)
    record = ue.Record(measures={"own": ue.Measure(lambda run: (scale * run.iteration).sum())})
    for scale[0] in (1, 3):
        runs = ue.simulate(ue.CGA(12), ue.OneMax(N), 9, record=record)
        assert np.array_equal(runs.measures["own"], scale * runs.iterations)
    assert pickle.loads(pickle.dumps(runs)).summary() == runs.summary()


def measuring(function, algorithm=None, runs=10, **options):
    record = ue.Record(measures={"mine": ue.Measure(function, **options)})
    return lambda: ue.simulate(algorithm or ue.CGA(10), ue.OneMax(1000), runs, record=record)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (measuring(lambda run: 1 if run.p[0] > 0.5 else 0), "trace the measure 'mine' .*test_measures"),
        (measuring(lambda run: run.p[run.p > 0.5]), "'mine' .*boolean indices"),
        (measuring(lambda run: run.q), "'mine' .*no attribute 'q'"),
        (measuring(lambda run: run.memory), "'mine' .*only an algorithm of your own"),
        (measuring(lambda run: np.random.rand()), "'mine' differs from one call to the next"),
        (measuring(lambda run: (run.p, run.p)), "'mine' must return one number or one array, not tuple"),
        (measuring(lambda run: run.p * 1j), "'mine' must return real numbers"),
        (measuring(lambda run: run.p.sum(), over="first"), "'mine' must return True or False"),
        (measuring(lambda run: run.x.sum(), at=[0, 1]), "'mine' reads samples, and there are none at 0"),
        (measuring(lambda run: run.p, runs=10**4, at=range(1000)), "74 GiB, most for the measure 'mine'"),
        (
            measuring(lambda run: (run.p[:, None, None] * run.p[:, None] * run.p).sum()),
            "'mine' would take 7 GiB",
        ),
        (measuring(lambda run: run.fitness, ue.SmartRestart(ue.UMDA(2, 4))), "'mine' changes its shape"),
        (lambda: ue.Measure(potential, at=[1], over="max"), "either at checkpoints or over"),
        (lambda: ue.Measure(potential, over="mean"), "unknown over"),
        (lambda: ue.Record(measures={"success": ue.Measure(potential)}), "cannot name a measure"),
        (lambda: ue.Record(measures={"mine": potential}), "must be a Measure"),
        (lambda: ue.simulate(ue.CGA(4), ue.OneMax(3), stop_when=True), "must be a function"),
        (lambda: ue.simulate(ue.CGA(4), ue.OneMax(3), stop_when=lambda run: run.p > 0), r"\.any\(\)"),
        (
            lambda: ue.simulate(ue.CGA(4), ue.OneMax(3), stop_when=has_drifted, backend="kernel"),
            "no stop_when",
        ),
    ],
)
def test_mistakes_are_refused_before_anything_runs(call, message, monkeypatch):
    monkeypatch.delattr("uedas_jax.engine.cell_groups.CellGroup.run")
    with pytest.raises(ue.InputError, match=message):
        call()


def test_a_measure_may_ignore_the_run():
    functions = {
        "number": lambda run: 2.0,
        "array": lambda run: WEIGHTS,
        "computed": lambda run: jnp.arange(4.0).sum() * jnp.ones(2),
    }
    measures = {name: ue.Measure(function, over="sum") for name, function in functions.items()}
    runs = ue.simulate(ue.CGA(4), ue.OneMax(N), RUNS, record=ue.Record(measures=measures))
    for name, function in functions.items():
        assert np.allclose(runs.measures[name], np.multiply.outer(runs.iterations, function(None))), name
