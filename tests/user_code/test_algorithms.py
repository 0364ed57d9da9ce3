"""Algorithms written as `ue.EDA`, against mathematics and the built-in ones."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from significance import assert_mean, assert_rate, assert_same_mean

import uedas_jax as ue
from uedas_jax.user_code.loading import load

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
FINAL = ue.Record(final_frequencies=True)


@dataclass(frozen=True)
class MyCGA(ue.EDA):
    m: float
    samples = 2
    ordinal = True

    def update(self, p, memory, x, fitness, key):
        step = jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1])
        return p + step / self.m, memory


@dataclass(frozen=True)
class MyUMDA(ue.EDA):
    best: int
    ratio: int = 2
    size_parameter = "best"

    @property
    def samples(self):
        return self.ratio * self.best

    def update(self, p, memory, x, fitness, key):
        return x[jnp.argsort(-fitness)[: self.best]].mean(0), memory


def rule(update, **members):
    members = {"samples": 2, "update": lambda self, *given: update(*given)} | members
    return dataclass(frozen=True)(type("Mine", (ue.EDA,), members))


def test_a_cga_follows_the_exact_chains():
    problem, sizes = ue.BinVal(3), (2, 6, 10)
    results = ue.simulate_cells([ue.Cell(MyCGA(m), problem, 100_000, seed=m) for m in sizes])
    for m, runs in zip(sizes, results, strict=True):
        chain = ue.exact(ue.CGA(m), problem)
        assert_rate(runs.success.sum(), len(runs), chain.success_probability)
        assert_mean(runs.iterations, chain.mean_iterations)


@pytest.mark.parametrize(
    ("mine", "built_in", "problem"),
    [
        (MyCGA(16, border=1 / 32), ue.CGA(16, border=1 / 32), ue.BinVal(70)),
        (MyCGA(16, border=1 / 32), ue.CGA(16, border=1 / 32), ue.Linear([2**54, -3, 1, 1, 0])),
        (MyUMDA(4, border=1 / 32), ue.UMDA(4, 8, border=1 / 32), ue.GaussianNoise(ue.Cliff(11), 2)),
    ],
    ids=["ranks", "values or ranks", "argsort"],
)
def test_a_rule_with_exact_steps_has_the_runs_of_the_built_in_one(mine, built_in, problem):
    ours, theirs = (
        ue.simulate(each, problem, 16, stop="budget", max_evaluations=401, record=FINAL)
        for each in (mine, built_in)
    )
    assert np.array_equal(ours.final_frequencies, theirs.final_frequencies)
    assert np.array_equal(ours.evaluations_to_optimum, theirs.evaluations_to_optimum)


def test_update_sees_the_fitness_and_its_frequencies_are_clamped():
    problem = ue.Linear([0.25, -0.125, 0.5])
    shown = rule(lambda p, memory, x, fitness, key: (jnp.array([1.97, -1.97, fitness[1]]), memory))
    runs = ue.simulate(shown(initial=1), problem, 1, stop="budget", max_evaluations=2, record=FINAL)
    assert runs.final_frequencies.tolist() == [[1, 0, 0.625]]


def test_memory_may_hold_counters_and_keys_and_tiny_steps_add_up():
    def update(p, memory, x, fitness, key):
        count, total = memory["count"] + 1, memory["total"] + 0.5 * x[0]
        p = jnp.stack(
            [count / 2048, p[1] + 2.0**-33, total[2] / 2048 * (count < 1000) + 1, jax.random.uniform(key)]
        )
        return p, {"count": count, "total": total, "key": jax.random.fold_in(memory["key"], count)}

    counting = rule(update, init=lambda self, n: {"count": 0, "total": 0, "key": jax.random.key(0)})
    options = {"stop": "budget", "max_evaluations": 2048, "record": FINAL}
    p = ue.simulate(counting(), ue.OneMax(4), 600, **options).final_frequencies
    assert (p[:, 0] == 0.5).all() and len(np.unique(p[:, 3])) > 590
    assert_mean((p[:, 1] - 0.5) * 2**33, 1024)
    assert_mean(p[:, 3], 0.5)
    replay = ue.simulate(counting(), ue.OneMax(4), 1, first_run=599, **options)
    assert np.array_equal(replay.final_frequencies[0], p[599])


def test_steps_of_one_size_are_rounded_without_bias_and_clamped():
    @dataclass(frozen=True)
    class Rising(ue.EDA):
        size: float
        samples = 1

        def update(self, p, memory, x, fitness, key):
            return p + (x[0] >= 0) * self.size, memory

    cells = [
        ue.Cell(Rising(size, initial=(0.5, 1)), ue.OneMax(2), 1000, stop="budget", max_evaluations=100)
        for size in (-0.3 * 2.0**-30, 1e30, -3)
    ]
    tiny, up, down = (runs.final_frequencies for runs in ue.simulate_cells(cells, record=FINAL))
    assert_mean((tiny[:, 0] - 0.5) * 2**30, -30)
    assert (up == 1).all() and (down == 0).all()
    with pytest.raises(ue.InputError, match="NaN"):
        ue.simulate_cells(
            [dataclasses.replace(cells[0], algorithm=Rising(math.inf), runs=3000)], record=FINAL
        )


def test_a_rule_that_draws_its_own_samples_has_the_runtime_of_the_one_plus_one_ea():
    def sample(self, p, best, key):
        return jnp.where(
            best < 0, jax.random.bernoulli(key, 0.5, (1, 9)), p != jax.random.bernoulli(key, 1 / 9, (1, 9))
        )

    def update(p, best, x, fitness, key):
        return jnp.where(fitness[0] >= best, x[0], p), jnp.maximum(best, fitness[0])

    ea = rule(update, samples=1, sample=sample, init=lambda self, n: -1)
    runs = ue.simulate(ea(), ue.LeadingOnes(9), 20_000)
    # Böttcher, Doerr and Neumann's formula, and the first evaluation.
    assert_mean(runs.evaluations, 1 + 81 / 2 * ((8 / 9) ** -8 - 8 / 9))


def plain_runtime(name, rng, n=8):
    p, elite, evaluations = np.full(n, 0.5), None, 0
    while True:
        x = (rng.random((1 if name == "ElitistCGA" else 10, n)) < p).astype(int)
        if x.all(1).any():
            return evaluations + x.all(1).argmax() + 1
        evaluations += len(x)
        if name == "MutatingPBIL":
            p = 0.9 * p + 0.1 * x[x.sum(1).argmax()]
            p = np.where(rng.random(n) < 0.4, 0.8 * p + 0.2 * rng.integers(0, 2, n), p)
        elif elite is None:
            elite = x[0]
        else:
            elite, loser = (x[0], elite) if x.sum() > elite.sum() else (elite, x[0])
            p = np.clip(p + (elite - loser) / 10, 1 / n, 1 - 1 / n)


@pytest.mark.parametrize(
    ("file", "name", "options"),
    [
        ("elitist_cga.py", "ElitistCGA", {"m": 10, "border": "1/n"}),
        ("mutating_pbil.py", "MutatingPBIL", {"mutation": 0.4, "shift": 0.2}),
    ],
)
def test_the_experiments_agree_with_plain_loops(file, name, options):
    algorithm = load(f"{EXPERIMENTS / file}:{name}", "algorithm")(**options)
    rng = np.random.default_rng(0)
    plain = np.array([plain_runtime(name, rng) for _ in range(1500)])
    assert_same_mean(ue.simulate(algorithm, ue.OneMax(8), 10_000, stop="optimum").evaluations, plain)
    assert len((EXPERIMENTS / file).read_text().splitlines()) < 30


def test_numbers_are_arguments_unless_python_must_see_them():
    @dataclass(frozen=True)
    class Mixed(ue.EDA):
        best: int
        width: float
        power: int
        rate: float
        samples = 4

        def update(self, p, memory, x, fitness, key):
            return p + self.rate**self.power * x[: self.best].sum(0) / math.sqrt(self.width), memory

    assert list(Mixed(2, 4, 1, 0.5).traced(5).numbers) == ["power", "rate"]
    assert Mixed(2, 4, 1, 0.5).traced(5) == Mixed(2, 4, 3, 0.9).traced(5) != Mixed(3, 4, 1, 0.5).traced(5)
    assert MyCGA(10).traced(5) == MyCGA(12.5).traced(5)


def test_a_rule_that_asks_for_the_type_of_a_field_sees_the_number():
    @dataclass(frozen=True)
    class Asking(ue.EDA):
        rate: float | str
        samples = 1

        def update(self, p, memory, x, fitness, key):
            return p * (self.rate if isinstance(self.rate, float) else 1 / len(p)), memory

    assert Asking(0.5).traced(4).update != Asking("1/n").traced(4).update == Asking(0.25).traced(4).update


def matching(k):
    match k:
        case int():
            return k
    return 0


@pytest.mark.parametrize(
    "formula",
    [
        lambda k: 2**-k,
        lambda k: 1e21 / k**44,
        lambda k: (1 << 22 * k) / 1e20,
        lambda k: (k > 1) + (k > 2),
        lambda k: k if isinstance(k, int) else 0,
        lambda k: k if np.isscalar(k) else 0,
        lambda k: 2 * matching(k),
    ],
    ids=["negative power", "large power", "shift", "truth values", "isinstance", "isscalar", "match"],
)
def test_a_helper_computes_from_a_field_what_python_would(formula):
    @dataclass(frozen=True)
    class Computing(ue.EDA):
        k: int
        samples = 1

        def update(self, p, memory, x, fitness, key):
            return p * formula(self.k), memory

    methods = Computing(3).traced(1)
    with jax.enable_x64(True):
        fields = list(map(np.float64, methods.numbers.values()))
        p, _ = methods.updated(fields, np.ones(1), (), np.ones((1, 1)), None, np.ones(1), jax.random.key(0))
    assert p.item() == pytest.approx(formula(3))


def test_calibration_finds_a_declared_rate():
    @dataclass(frozen=True)
    class Stepping(ue.EDA):
        eta: float
        samples, rate_parameter = 2, "eta"

        def update(self, p, memory, x, fitness, key):
            return p + self.eta * jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1]), memory

    found = ue.calibrate(Stepping(1), ue.OneMax(2), 0.9, tolerance=0.1)
    # From eta = ½ on, this is the cGA with m = 2; at ¼ it is that with m = 4.
    assert ue.exact(ue.CGA(2), ue.OneMax(2)).success_probability < 0.9
    assert found.parameter == "eta" and 0.25 < found.interval[0] < 0.5


def test_a_class_may_give_the_border_a_default():
    @dataclass(frozen=True)
    class Bordered(ue.EDA):
        alpha: float = 0.3
        border: str = "1/n"

    assert (Bordered(0.1).alpha, Bordered(0.1).border, Bordered(border=0.2).border) == (0.1, "1/n", 0.2)


def test_a_users_own_checks_do_not_replace_those_of_the_base_class():
    @dataclass(frozen=True)
    class Checked(MyCGA):
        def __post_init__(self):
            if self.m < 1:
                raise ue.InputError("too small")

    assert repr(Checked(np.int64(3), border="1 / N")).endswith("Checked(m=3, border='1/n')")
    with pytest.raises(ue.InputError, match="too small"):
        dataclasses.replace(Checked(3), m=0)


def restarting(p, clock, x, fitness, key):
    p += jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1]) / 2
    return jnp.where(clock % 20 == 19, 0.5, p), clock + 1


def test_a_rule_is_given_up_as_converged_only_if_it_declares_that_it_stays_so():
    def runs(**declared):
        algorithm = rule(restarting, init=lambda self, n: 0, **declared)()
        return ue.simulate(algorithm, ue.OneMax(8), 200, stop="optimum")

    assert runs().success.all()
    assert set(runs(stays_converged=True).stop_reason) == {"optimum", "converged"}


def test_an_ordinal_rule_may_have_a_memory_and_gets_ranks():
    def update(p, speed, x, fitness, key):
        speed = speed / 2 + jnp.sign(fitness[0] - fitness[1]) * (x[0] - x[1])
        return p + speed / 200, speed

    momentum = rule(update, init=lambda self, n: jnp.zeros(n), ordinal=True)(border="1/n")
    assert ue.simulate(momentum, ue.BinVal(60), 5).success.all()
    assert ue.Cell(momentum, ue.DynamicBinVal(9), 1).algorithm is momentum


def test_a_custom_with_a_key_for_each_iteration_is_dynamic():
    def fitness(x, key):
        return x @ 2 ** jax.random.permutation(key, len(x))

    own = ue.Custom(fitness, 8, key="iteration", is_optimal=jnp.all)
    ours, built_in = (
        ue.simulate(ue.RLS(), problem, 2000).evaluations for problem in (own, ue.DynamicBinVal(8))
    )
    assert_same_mean(ours, built_in)
    assert ue.Cell(ue.EA(2, 2), ue.GaussianNoise(own, 1), 1).algorithm.reevaluate
    for algorithm, message in (
        (ue.MMAS(0.1), "keeps a fitness"),
        (rule(remembering, init=lambda self, n: 0, keeps_fitness=True)(), "keeps a fitness"),
        (rule(restarting, init=lambda self, n: 0)(), "keeps_fitness = False"),
    ):
        with pytest.raises(ue.InputError, match=message):
            ue.Cell(algorithm, own, 1)
    assert ue.Cell(rule(restarting, init=lambda self, n: 0, keeps_fitness=False)(), own, 1).runs == 1


def proportional(p, memory, x, fitness, key):
    return p + 0.1 * ((fitness + 1) @ x / (fitness + 1).sum() - p), memory


def remembering(p, best, x, fitness, key):
    return p, jnp.maximum(best, fitness.max())


@pytest.mark.parametrize(
    ("mistake", "problem", "message"),
    [
        (rule(lambda p, *_: p), ue.OneMax(2), "two things"),
        (rule(lambda p, memory, x, *_: (x, memory)), ue.OneMax(3), r"shape \(3,\), not \(2, 3\)"),
        (rule(lambda p, *_: (p, p)), ue.OneMax(3), r"memory of the form.*float64\[3\]"),
        (rule(lambda p, memory, *_: (p if p[0] else 1 - p, memory)), ue.OneMax(3), "jnp.where"),
        (rule(lambda p, memory, *_: (p * np.random.rand(), memory)), ue.OneMax(3), "jax.random"),
        (
            rule(lambda p, memory, *_: (p.at[1].set(jnp.nan), memory)),
            ue.OneMax(3),
            "iteration 1 of run 0, .* NaN",
        ),
        (rule(lambda p, memory, *_: (p, memory), samples=0), ue.OneMax(3), "samples must be"),
        (rule(lambda p, memory, *_: (p, memory), sample=lambda self, p, *_: p), ue.OneMax(3), r"\(2, 3\)"),
        (rule(remembering, init=lambda self, n: 0), ue.BinVal(70), "ranks"),
        (rule(proportional), ue.BinVal(56), "ordinal = True"),
        (rule(proportional, sample=lambda self, p, *_: jnp.full((2, 3), 3)), ue.OneMax(3), "zeros and ones"),
        (rule(proportional, sample=lambda self, p, *_: jnp.stack([p, p])), ue.OneMax(3), "zeros and ones"),
        (rule(proportional, __annotations__={"numbers": int}, numbers=1), ue.OneMax(3), "rename the field"),
        (rule(remembering, init=lambda self, n: 0), ue.Custom(lambda x: x[0] + np.int64(2**60), 3), "ranks"),
        (rule(proportional, border="1/n"), ue.OneMax(3), "border: str = "),
        (type("Undecorated", (rule(proportional),), {"initial": 0.1}), ue.OneMax(3), "@dataclass"),
        (rule(proportional, __post_init__=lambda self: 1 / 0), ue.OneMax(3), "ZeroDivisionError at line"),
        (ue.EDA, ue.OneMax(3), "samples = 2"),
    ],
)
def test_mistakes_are_named(mistake, problem, message):
    with pytest.raises(ue.InputError, match=message):
        ue.simulate(mistake(), problem, 1)
