"""`Custom` with keys, with plain Python and with rounded optima; schedules; pickling."""

import pickle
import random
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from significance import assert_rate

import uedas_jax as ue
from uedas_jax.problems.base import Benchmark
from uedas_jax.problems.linear import count_ones
from uedas_jax.problems.scoring import one_digit

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

GENERATOR = np.random.default_rng(0)


def all_ones(x):
    return x.all()


@jax.jit
def jitted_noise(x):
    return x + np.random.normal()


@pytest.mark.parametrize(
    ("key", "python", "wins"),
    [
        ("sample", False, stats.norm.cdf(0.5**0.5)),
        ("iteration", False, 1),
        ("sample", True, stats.norm.cdf(0.5**0.5)),
    ],
)
def test_a_key_is_fresh_for_each_sample_or_shared_by_an_iteration(key, python, wins):
    def fitness(x, key):
        return x[0] + (key.normal() if python else jax.random.normal(key))

    # On one bit, the cGA with m = 2 converges to the winner of the first pair that differs.
    runs = ue.simulate(ue.CGA(2), ue.Custom(fitness, 1, key=key, is_optimal=all_ones, python=python), 3000)
    assert_rate(runs.success.sum(), len(runs), wins)


def test_keys_change_with_the_iteration_and_a_run_replays():
    problem = ue.Custom(lambda x, key: jax.random.uniform(key), 3, key="iteration")
    options = {"stop": "budget", "max_evaluations": 20, "record": ue.Record(best=True)}
    best = ue.simulate(ue.CGA(4), problem, 5000, **options).best_fitness
    assert_rate((best < 0.9).sum(), len(best), 0.9**10)
    assert ue.simulate(ue.CGA(4), problem, 1, first_run=77, **options).best_fitness[0] == best[77]


@pytest.mark.parametrize(
    ("algorithm", "judged", "options"),
    [
        (ue.CGA(6), {"optimum": 9}, {}),
        (ue.MMAS(0.2), {"is_optimal": all_ones}, {"stop": "budget", "max_evaluations": 31}),
        (ue.UMDA(3, 7, border="1/n"), {"optimum": 9}, {"max_evaluations": 31}),
    ],
)
def test_plain_python_is_called_once_for_each_counted_evaluation(algorithm, judged, options):
    calls = []

    def fitness(x):
        calls.append(x.dtype)
        return sum(x.tolist())

    runs = ue.simulate(algorithm, ue.Custom(fitness, 9, python=True, **judged), 150, **options)
    assert calls == [np.int64] * runs.evaluations.sum()
    built_in = ue.simulate(algorithm, ue.OneMax(9), 150, **options)
    assert np.array_equal(runs.evaluations, built_in.evaluations)
    assert np.array_equal(runs.success, built_in.success)


def test_plain_python_gets_64_bit_integers():
    problem = ue.Custom(lambda x: sum(bit << i for i, bit in enumerate(x)), 40, python=True)
    assert problem.evaluate(np.ones(40, int)) == 2**40 - 1


def test_a_limit_that_was_not_sampled_is_judged_too():
    @dataclass(frozen=True)
    class Contrary(ue.EDA):
        samples = 1

        def update(self, p, memory, x, fitness, key):
            return 1 - x[0], memory

    runs = ue.simulate(Contrary(), ue.Custom(sum, 2, optimum=2, python=True), 1000)
    assert_rate(runs.success.sum(), len(runs), 0.25)


def test_a_judge_in_plain_python_that_returns_nothing_is_refused():
    with pytest.raises(ue.InputError, match="is_optimal must return True or False, but it returned None"):
        ue.simulate(ue.RLS(), ue.Custom(sum, 3, is_optimal=lambda x: None, python=True), 1)


def test_an_ioh_problem_counts_what_the_runs_do():
    ioh = pytest.importorskip("ioh")
    theirs = ioh.get_problem("LeadingOnes", 1, 8, ioh.ProblemClass.PBO)
    problem = ue.Custom(theirs, 8, optimum=theirs.optimum.y, python=True)
    runs = ue.simulate(ue.CGA(8, border="1/n"), problem, 10)
    assert runs.success.all() and theirs.state.evaluations == runs.evaluations.sum()


@pytest.mark.parametrize(
    ("fitness", "message"),
    [
        (lambda x: 1 // 0, "raised ZeroDivisionError"),
        (lambda x: x, "one real number"),
        (lambda x: 2**60 + 1, "double"),
    ],
)
def test_an_error_in_plain_python_is_reported(fitness, message):
    problem = ue.Custom(fitness, 3, python=True)
    with pytest.raises(ue.InputError, match=message):
        problem.evaluate([0, 1, 1])
    if "raised" in message:
        with pytest.raises(ue.InputError, match=message) as caught:
            ue.simulate(ue.CGA(4), problem, 100)
        assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    "fitness",
    [
        lambda x: x.sum() + np.random.normal(),
        lambda x: jitted_noise(x.sum()),
        lambda x: x @ GENERATOR.permutation(5),
        lambda x: x @ np.random.default_rng().random(5),
        lambda x: x.sum() - (np.random.rand() < 1e-9),
        lambda x: x.sum() - (random.random() < 1e-9),
        lambda x: x.sum() - (GENERATOR.random() < 1e-9),
    ],
)
def test_random_numbers_that_tracing_would_freeze_are_refused(fitness):
    with pytest.raises(ue.InputError, match=r'(?s)np\.random.*key="sample".*python=True'):
        ue.Custom(fitness, 5)


def test_an_array_has_64_bits_in_the_trace_and_32_in_the_users_own_calls():
    weights = np.array([1, 2.0**-40])
    fitness = jax.jit(lambda x: jnp.dot(weights, x))
    assert fitness(np.ones(2, np.int32)) == 1
    problem = ue.Custom(fitness, 2)
    assert jnp.asarray(weights).dtype == np.float32
    assert problem.evaluate([1, 1]) == 1 + 2.0**-40


def test_plain_python_that_calls_jax_computes_as_it_does_outside():
    problem = ue.Custom(lambda x: jnp.asarray(0.1), 1, python=True)
    assert problem.evaluate([1]) == float(jnp.asarray(0.1))


def test_seeded_random_numbers_are_constants():
    def fitness(x):
        np.random.seed(3)
        return x @ np.random.rand(5) + x @ np.random.default_rng(1).random(5)

    assert ue.Custom(fitness, 5).evaluate(np.ones(5)) == pytest.approx(fitness(np.ones(5)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ue.Custom(lambda x, key: x.sum(), 3, optimum=3, key="sample"), "is_optimal="),
        (lambda: ue.Custom(lambda x, key: x.sum(), 3, key="generation"), "sample, iteration, run"),
        (lambda: ue.Custom(lambda x, key: x.sum(), 3, key="sample").evaluate([1, 1, 1]), "only be simulated"),
        (lambda: ue.Custom(lambda x: x.sum(), 3, is_optimal=lambda x: x == 1), "is_optimal must return one"),
        (lambda: ue.Custom(lambda x: int(x.sum()), 3), "python=True"),
        (lambda: ue.Custom(lambda x: x.sum(), 3, tolerance=0.1, is_optimal=all), "cannot go with"),
        (lambda: ue.Custom(lambda x: x.sum(), 3, optimum=3, tolerance=-1), "at least 0"),
        (lambda: ue.BitFlipNoise(ue.Custom(sum, 3, python=True), 0.1), "flip the bits"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ue.InputError, match=message):
        mistake()


@dataclass(frozen=True)
class Fractional(Benchmark):
    optimum = 20 / 32

    def score(self, samples):
        return one_digit(count_ones(samples) / 32)


@pytest.mark.parametrize("problem", [Fractional(20), ue.Custom(lambda x: x.sum() / 32, 20, optimum=20 / 32)])
def test_truncation_orders_a_float_fitness_in_a_large_population(problem):
    assert ue.simulate(ue.UMDA(20, 66, border="1/n"), problem, 20, max_evaluations=5000).success.all()


def test_a_schedule_may_decay_to_exactly_zero():
    record = ue.Record(frequencies_at=[4, 5, 50])
    runs = ue.simulate(
        ue.PBIL(optax.linear_schedule(0.2, 0, 5)), ue.OneMax(9), 5, max_evaluations=500, record=record
    )
    before, at_zero, later = runs.frequencies.swapaxes(0, 1)
    assert (before != at_zero).any() and (at_zero == later).all()
    with pytest.raises(ue.InputError, match=r"\[0, 1\]"):
        ue.simulate(ue.PBIL(optax.linear_schedule(0.2, -1e-9, 5)), ue.OneMax(9))


@dataclass(frozen=True)
class Copying(ue.EDA):
    rate: float
    samples = 1

    def update(self, p, memory, x, fitness, key):
        return p + self.rate * (x[0] - p), memory


def test_problems_algorithms_and_results_pickle():
    weights = np.arange(4)
    problem = ue.GaussianNoise(ue.Custom(lambda x: x @ weights, 4, is_optimal=lambda x: x.all()), 1)
    weights = -weights
    algorithm = ue.PBIL(optax.linear_schedule(0.5, 0.2, 5))
    runs = pickle.loads(pickle.dumps(ue.simulate(algorithm, problem, 20)))
    again = ue.simulate(*pickle.loads(pickle.dumps((algorithm, problem))), 20)
    assert runs.to_frame().equals(again.to_frame())

    mine, plain = Copying(0.1), ue.Custom(lambda x: int(x @ weights), 4, python=True)
    fingerprints = mine.fingerprint(4), plain.fingerprint
    mine, plain = pickle.loads(pickle.dumps((mine, plain)))
    assert (mine.fingerprint(4), plain.fingerprint) == fingerprints


def test_a_function_that_has_changed_since_it_was_traced_is_not_pickled():
    problems = [ue.Custom(lambda x: k * x.sum(), 3) for k in (2, 3)]  # noqa: B023
    with pytest.raises(ue.InputError, match="k=k"):
        pickle.dumps(problems)


def test_results_have_short_reprs():
    many = np.ones((200, 50), int)
    results = (
        ue.Cuts(many, many, many, many),
        ue.least_advantage(ue.BinVal(300)),
        ue.Record(best_at=range(1, 999)),
    )
    assert repr(results[0]) == "<Cuts of 200 graphs × 50 starts, mean 1>"
    assert all(len(repr(pickle.loads(pickle.dumps(result)))) < 150 for result in results)
