import functools
import itertools
from pathlib import Path

import ioh
import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st

import uedas_jax as ue
from uedas_jax.numerics.bits import Layout, from_words, to_words
from uedas_jax.problems.scoring import Samples
from uedas_jax.problems.weights import IntegerWeights


def individuals(n):
    """Random ones of every density, and each run of leading ones with a random tail."""
    rng = np.random.default_rng(n)
    mixed = rng.random((300, n)) < np.linspace(0, 1, 300)[:, None]
    prefixed = np.tile(np.tri(n + 1, n, -1, dtype=bool), (4, 1)) | (rng.random((4 * n + 4, n)) < 0.4)
    return np.concatenate([mixed, prefixed]).astype(int)


@pytest.mark.parametrize("n", [6, 24, 258])
@pytest.mark.parametrize(
    ("make", "definition"),
    [
        (ue.OneMax, plain.onemax),
        (ue.LeadingOnes, plain.leading_ones),
        (functools.partial(ue.Jump, k=3), functools.partial(plain.jump, k=3)),
        (ue.Cliff, plain.cliff),
        (ue.DeceptiveLeadingBlocks, plain.deceptive_leading_blocks),
        (functools.partial(ue.Trap, k=3), functools.partial(plain.trap, k=3)),
        (ue.Flat, lambda x: 0 * x[:, 0]),
        (ue.BinVal, lambda x: x @ np.array([2**i for i in range(x.shape[1])], object)),
    ],
)
def test_fitness_follows_the_definition(make, definition, n):
    problem, x = make(n), individuals(n)
    assert list(problem.evaluate(x)) == list(definition(x))
    assert problem.optimum == max(definition(x))


@pytest.mark.parametrize(
    ("problem", "theirs", "scale"),
    [
        (ue.OneMax(30), "OneMax", 1),
        (ue.LeadingOnes(30), "LeadingOnes", 1),
        (ue.Linear(range(1, 31)), "Linear", 1),
        (ue.Trap(30, 5), "ConcatenatedTrap", 5),
    ],
)
def test_fitness_equals_iohs(problem, theirs, scale):
    function = ioh.get_problem(theirs, instance=1, dimension=30, problem_class=ioh.ProblemClass.PBO)
    x = individuals(30)
    assert np.allclose(problem.evaluate(x), [scale * function(row.tolist()) for row in x])


def test_maxcut_equals_iohs():
    function = ioh.get_problem(2000, problem_class=ioh.ProblemClass.GRAPH)
    ends = np.loadtxt(Path(ioh.__file__).parent / "static/example_graphs/G1", int, skiprows=1).T - 1
    matrix = np.zeros((800, 800), int)
    matrix[ends[0], ends[1]] = matrix[ends[1], ends[0]] = 1
    graph = ue.Graph.from_matrix(matrix)
    x = np.random.default_rng(0).integers(0, 2, (5, graph.n))
    assert list(ue.MaxCut(graph).evaluate(x)) == [function(row.tolist()) for row in x]


@pytest.mark.parametrize(
    "weights", [[3, -2, 0, 7], [0.1, -0.2, 0.3, 1e-7], [2**80, -(2**80) + 1, 1, 5], [0, 0, 0, 0]]
)
def test_linear_functions_are_exact(weights):
    x, problem = np.array(list(itertools.product((0, 1), repeat=4))), ue.Linear(weights)
    expected = [sum(weight for weight, bit in zip(weights, row, strict=True) if bit) for row in x]
    is_whole = all(isinstance(weight, int) for weight in weights)
    assert list(problem.evaluate(x)) == (expected if is_whole else pytest.approx(expected, abs=1e-15))
    assert problem.optimum == max(problem.evaluate(x))

    scores, first, second = problem.scores(x), *np.indices((16, 16)).reshape(2, -1)
    pairs = Samples(
        jnp.asarray(to_words(x)[[first, second]].swapaxes(1, 2)), problem.scorer, problem.data, Layout(4)
    )
    assert np.array_equal(problem.scorer.first_wins(pairs)[0], scores[first] >= scores[second])
    assert np.array_equal(problem.scorer.is_optimal(pairs)[0], scores[first] == scores.max())


@given(st.lists(st.floats(-1e20, 1e20).filter(lambda weight: not 0 < abs(weight) < 1e-20), min_size=1))
def test_real_weights_keep_ten_digits(weights):
    exact = IntegerWeights.of(weights)
    assert [float(multiple * exact.unit) for multiple in exact.multiples] == pytest.approx(
        weights, rel=5e-10, abs=0
    )


@pytest.mark.parametrize("weights", [[1, 2, -3, 4, 5], [0.1, 1 / 3, -0.7, 2e3, 1e-3]])
def test_maxcut_is_the_weight_of_the_cut_and_its_optimum_is_found(weights):
    matrix = np.zeros((5, 5))
    matrix[[0, 0, 1, 2, 3], [1, 2, 2, 3, 4]] = weights
    graph, x = ue.Graph.from_matrix(matrix + matrix.T), np.array(list(itertools.product((0, 1), repeat=5)))
    cuts = ((x[:, :, None] != x[:, None]) * matrix).sum((1, 2))
    problem = ue.MaxCut(graph, optimum=cuts.max())
    assert np.allclose(problem.evaluate(x), cuts)
    runs = ue.simulate(ue.MMAS(0.2), problem, 50, record=ue.Record(best=True))
    assert runs.success.all() and np.allclose(runs.best_fitness, cuts.max(), rtol=1e-10)


@pytest.mark.parametrize("x64", [False, True])
def test_custom_keeps_64_bit_integers_whatever_the_flag(x64):
    with jax.enable_x64(x64):
        problem = ue.Custom(lambda x: x @ 2 ** np.arange(60), 60)
        assert problem.evaluate(np.ones(60)) == 2**60 - 1


def test_custom_sees_a_changed_global():
    scale = [1]

    def fitness(x):
        return scale[0] * x.sum()

    before = ue.Custom(fitness, 3)
    scale[0] = 2
    assert (before.evaluate([1, 1, 1]), ue.Custom(fitness, 3).evaluate([1, 1, 1])) == (3, 6)


def test_functions_that_differ_only_in_an_inner_array_are_told_apart():
    def quadratic(sign):
        matrix = np.full((40, 40), sign)
        inner = jax.jit(lambda x: x @ matrix @ x)
        return ue.Custom(inner, 40), ue.Custom(lambda x: inner(x), 40)

    (jitted, nested), (negative_jitted, negative_nested) = quadratic(1), quadratic(-1)
    values = [problem.evaluate(np.ones(40)) for problem in (jitted, nested, negative_jitted, negative_nested)]
    assert values == [1600, 1600, -1600, -1600]
    assert jitted.scorer == negative_jitted.scorer


def test_a_fitness_whose_types_agree_only_in_32_bits_is_accepted():
    problem = ue.Custom(
        lambda x: jax.lax.cond(x[0] > 0, lambda: x.sum(), lambda: x[1]), 3, optimum=jnp.int32(3)
    )
    assert ue.simulate(ue.CGA(jnp.int32(100)), problem, np.array(10)).success.all()


def test_the_type_of_a_fitness_does_not_depend_on_its_value():
    problem = ue.Linear([2**58] * 40)
    assert problem.evaluate(np.zeros((1, 40))).dtype == object and problem.evaluate(np.ones(40)) == 40 * 2**58


def test_noise_and_targets_keep_the_true_fitness_of_their_problem():
    with pytest.raises(ue.InputError, match="ZeroDivisionError"):
        ue.GaussianNoise(ue.Custom(lambda x: 1 / int(x[0]), 1, python=True), 1).evaluate([0])
    noisy = ue.GaussianNoise(ue.DynamicBinVal(70), 1)
    for problem in noisy, ue.Cell(ue.CGA(2), noisy, 1, target=60).problem:
        fitness = problem.evaluate(np.ones((1, 70), int))
        assert fitness.dtype == np.int64 and fitness == 70


@pytest.mark.slow
def test_noise_on_a_tiny_floating_point_fitness_does_not_vanish():
    problems = (ue.GaussianNoise(ue.Custom(lambda x, s=s: s * x.sum(), 9), 5 * s) for s in (1.0, 2.0**-40))
    assert np.array_equal(*(ue.simulate(ue.CGA(10), problem, 50).iterations for problem in problems))


@pytest.mark.parametrize("of", [7, 150])
@pytest.mark.parametrize(
    "problem",
    [
        ue.OneMax(300),
        ue.BinVal(41),
        ue.Linear([2**40, 1, -1, 1]),
        ue.Custom(lambda x: (x[0] - 0.5) * x[1:].sum(), 4),
    ],
)
def test_truncation_selects_the_fittest_and_the_earlier_of_equals(problem, of):
    x = np.random.default_rng(0).integers(0, 2, (of, 20, problem.n))
    best, layout = of // 3, Layout(problem.n, on_cpu=True)

    def select(words, data):
        return ue.Truncation(best, of).select(Samples(words, problem.scorer, data, layout))

    with jax.enable_x64(problem.scorer.x64):
        selected = np.asarray(jax.jit(select)(to_words(x).swapaxes(1, 2), problem.data))
    ranks = np.argsort(np.argsort(-problem.scores(x), axis=0, kind="stable"), axis=0)
    assert np.array_equal(from_words(selected.swapaxes(1, 2), problem.n), x * (ranks < best)[..., None])
