"""Targets, random instances, and starts that differ between runs."""

import functools

import jax
import numpy as np
import pytest
from significance import assert_mean, assert_rate

import uedas_jax as ue

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
N, RUNS, BUDGET = 11, 60, 90
BORDERED = ue.CGA(9.5, border="1/n")


@pytest.mark.parametrize(
    ("algorithm", "problem", "target", "lowest"),
    [
        (ue.CGA(12), ue.OneMax(N), 0.1 * 3 * 30, 9),
        (ue.EA(5, 3), ue.BinVal(70), 2**70 - 2**62 + 1, None),
        (BORDERED, ue.GaussianNoise(ue.Linear(np.arange(-3, 8) / 10), 0.3), 2.5, None),
        (ue.SmartRestart(ue.CGA(2, border=0.1)), ue.Custom(lambda x: x.sum() - 20, N), -10.5, None),
        (BORDERED, ue.Custom(lambda x: sum(x) / 4, N, is_optimal=all, python=True), 2.5, None),
    ],
    ids=repr,
)
def test_a_target_is_reached_at_the_evaluation_that_first_attains_it(algorithm, problem, target, lowest):
    call = functools.partial(ue.simulate, algorithm, problem, RUNS, max_evaluations=BUDGET)
    whole, runs = call(stop="budget", record=ue.Record(best_at=range(1, BUDGET + 1))), call(target=target)
    reached = whole.best_so_far >= (lowest or target)
    assert np.array_equal(runs.times_to_optimum, np.where(reached.any(1), reached.argmax(1) + 1, np.inf))
    assert runs.success.any() and runs.stop == "optimum" and runs.about["target"] == target


def test_a_limit_succeeds_if_it_attains_the_target():
    record = ue.Record(final_frequencies=True)
    runs = ue.simulate(ue.CGA(4), ue.OneMax(N), RUNS, stop="converged", target=9, record=record)
    assert np.array_equal(runs.success, runs.final_frequencies.sum(1) >= 9) and 0 < runs.success.mean() < 1


def test_cells_with_other_targets_are_kept_apart():
    low, high = ue.simulate_cells([ue.Cell(ue.CGA(12), ue.OneMax(N), RUNS, target=t) for t in (-5, 10)])
    assert (low.evaluations == 1).all() and high.evaluations.mean() > 10


def hidden(key):
    return jax.random.bernoulli(key, shape=(N,))


def matches(x, key):
    return (x == hidden(key)).sum()


def test_each_run_keeps_its_own_instance_through_restarts():
    problem, record = ue.Custom(matches, N, optimum=N, key="run"), ue.Record(best=True)
    plain, restarted = (
        ue.simulate(algorithm, problem, 400, record=record)
        for algorithm in (BORDERED, ue.SmartRestart(ue.CGA(2, border="1/n"), budget_factor=1))
    )
    assert plain.success.all() and restarted.stage.max() > 1
    assert np.array_equal(plain.best_individual, restarted.best_individual)
    assert len(np.unique(plain.best_individual, axis=0)) > 330
    assert_rate(plain.best_individual.sum(), 400 * N, 0.5)
    alone = ue.simulate(BORDERED, problem, 1, first_run=123, record=record)
    assert np.array_equal(alone.best_individual[0], plain.best_individual[123])


def test_a_limit_is_judged_on_its_own_instance():
    problem = ue.Custom(matches, N, key="run", is_optimal=lambda x, key: (x == hidden(key)).all())
    runs = ue.simulate(
        ue.CGA(8),
        problem,
        RUNS,
        record=ue.Record(measures={"last": ue.Measure(lambda run: run.fitness.max())}),
    )
    assert np.array_equal(runs.success, runs.measures["last"] == N) and 0 < runs.success.mean() < 1


def test_plain_python_gets_the_same_generator_throughout_a_run():
    drawn = []

    def fitness(x, generator):
        drawn.append(generator.random())
        return int(x.sum())

    problem = ue.Custom(fitness, N, key="run", is_optimal=lambda x: x.all(), python=True)
    assert ue.simulate(BORDERED, problem, 7).success.all() and len(set(drawn)) == 7 < len(drawn)


@pytest.mark.parametrize("algorithm", [functools.partial(ue.CGA, 12), functools.partial(ue.EA, 5, 3)])
def test_run_k_starts_from_row_k(algorithm):
    states = np.random.default_rng(0).integers(0, 13, (3, N)) / 12
    call = functools.partial(ue.simulate, problem=ue.OneMax(N), record=ue.Record(frequencies_at=[0, 5]))
    rows = algorithm(initial=np.tile(states, (RUNS // 3, 1)))
    runs = call(rows, runs=RUNS)
    for k, state in enumerate(states):
        assert np.array_equal(
            runs.frequencies[k::3], call(algorithm(initial=state), runs=RUNS).frequencies[k::3]
        )
    assert np.array_equal(call(rows, runs=RUNS - 7, first_run=7).frequencies, runs.frequencies[7:])


@pytest.mark.parametrize(
    "text",
    ["0.5,1\n0,0.25", "0,5;1\r\n;\r\n0;0,25;\r\n", ".5\t1\n\n0\t.25", '# p, q\n5e-1  1\n"0" 0.25\n'],
)
def test_starts_are_read_as_they_are_saved(text, tmp_path):
    (path := tmp_path / "starts.csv").write_text(text)
    assert np.array(ue.CGA(4, initial=path).initial).tolist() == [[0.5, 1], [0, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n0.5,0.25", "line 1 .* counts the columns"),
        ("0,0.5\n1,0.5\n2,0.5", "without its index"),
        ("p,q\n0.5,0.25", "line 1 .* has 'p'"),
        ("0.5,0.25\n#N/A,1\n1,1", "line 2 .* has '#N/A'"),
        ("0.5,0.25\n\n1", "line 3 .* has 1 numbers"),
        ("\n", "no frequencies"),
    ],
)
def test_what_is_no_start_is_neither_read_as_one_nor_skipped(text, message, tmp_path):
    (path := tmp_path / "starts.csv").write_text(text)
    with pytest.raises(ue.InputError, match=message):
        ue.CGA(4, initial=path)


def test_rounded_weights_reach_the_target_that_the_given_ones_do():
    algorithm = ue.CGA(2, initial=[[1, 1, 0], [1, 1, 1], [1, 0, 0]])
    for target, success in (2 / 3, [True, True, False]), (1, [False, True, False]):
        assert ue.simulate(algorithm, ue.Linear([1 / 3] * 3), 3, target=target).success.tolist() == success


def test_a_measure_reads_the_true_fitness_of_samples_that_plain_python_was_spared():
    calls = []
    problem = ue.GaussianNoise(ue.Custom(lambda x: calls.append(x) or x.sum(), 4, python=True), 0.5)
    call = functools.partial(ue.simulate, ue.UMDA(2, 6), problem, 12, target=4, max_evaluations=8)
    measures = {"x": ue.Measure(lambda run: run.x), "f": ue.Measure(lambda run: run.fitness)}
    runs = call(record=ue.Record(measures=measures | {"again": measures["f"]}, final_frequencies=True))
    assert set(runs.stop_reason) >= {"optimum", "budget"} and len(calls) == 6 * runs.iterations.sum()
    assert np.array_equal(runs.measures["f"], runs.measures["x"].sum(-1))
    assert np.array_equal(
        runs.final_frequencies, call(record=ue.Record(final_frequencies=True)).final_frequencies
    )


def test_the_kernel_takes_starts_and_a_target():
    algorithm = ue.CGA(12, initial=np.random.default_rng(0).integers(0, 13, (9, N)) / 12)
    call = functools.partial(ue.simulate, algorithm, ue.OneMax(N), 9, target=9, max_evaluations=60)
    assert np.array_equal(call(backend="kernel").evaluations, call().evaluations)


def test_drift_at_given_states_is_the_exact_one():
    """With one bit the winner has the 1 whenever the samples differ."""
    states = np.repeat([0.1, 0.5, 0.8], 5000)
    record = ue.Record(measures={"p": ue.Measure(lambda run: run.p[0], at=[0, 1])})
    runs = ue.simulate(
        ue.CGA(10, initial=states[:, None]), ue.OneMax(1), len(states), max_evaluations=2, record=record
    )
    for before, after in runs.measures["p"].reshape(3, -1, 2).transpose(0, 2, 1):
        assert_mean(after - before, 2 * before[0] * (1 - before[0]) / 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ue.simulate(BORDERED, ue.OneMax(N), target=N + 1), "above the optimum 11"),
        (lambda: ue.simulate(BORDERED, ue.OneMax(N), target="9"), "target must be a finite number"),
        (
            lambda: ue.simulate(BORDERED, ue.BinVal(1024), stop_when=lambda run: run.fitness[0] > 9),
            "a double",
        ),
        (lambda: ue.Custom(matches, N, key="run").evaluate(np.ones(N)), "no fixed values"),
        (lambda: ue.simulate(ue.CGA(4, initial=np.ones((5, N))), ue.OneMax(N), 6), "5 rows, but run 5"),
        (lambda: ue.simulate(ue.CGA(4, initial=np.ones((5, 3))), ue.OneMax(N), 5), "3 frequencies, but"),
        (lambda: ue.CGA(4, initial=[[0.5, 0.5], [0.5]]), "a row for each run"),
        (lambda: ue.CGA(4, initial=[[0.5], [np.nan]]), "between 0 and 1, not nan"),
        (lambda: ue.CGA(4, initial=[[0.5], [0.3]]), "must be whole"),
        (lambda: ue.CGA(4, initial="absent.csv"), "absent.csv: No such file"),
        (lambda: ue.exact(ue.CGA(4, initial=[[0.5], [0.25]]), ue.OneMax(1)), "for one start"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ue.InputError, match=message):
        call()
