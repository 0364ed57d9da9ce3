"""What else works with variables of r values, and what is refused."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import plain
import plain_values
import pytest
from plain_values import FITNESS
from significance import assert_mean, assert_rate, assert_same_mean

import uedas_jax as ue

pytestmark = pytest.mark.filterwarnings("error::uedas_jax.BackendWarning", "ignore::uedas_jax.CutOffWarning")
FINAL = ue.Record(final_frequencies=True)
PROBLEM = ue.GOneMax(2, values=3)
ONCE = {"stop": "budget", "max_evaluations": 2}


def assert_same_runs(first, second, rows=slice(None)):
    for name, values in vars(first).items():
        assert not isinstance(values, np.ndarray) or np.array_equal(values[rows], getattr(second, name)), name


@dataclass(frozen=True)
class MyCGA(ue.EDA):
    m: float
    samples = 2

    def update(self, p, memory, x, fitness, key):
        first, second = jax.nn.one_hot(x, p.shape[1], dtype=p.dtype)
        return p + jnp.where(fitness[0] >= fitness[1], 1, -1) * (first - second) / self.m, memory


@dataclass(frozen=True)
class Fixed(ue.EDA):
    value: float = 0
    frequency: float = 1
    samples = 2

    def sample(self, p, memory, key):
        return jnp.full((2, len(p)), self.value)

    def update(self, p, memory, x, fitness, key):
        return jax.nn.one_hot(x[0], p.shape[1]) * self.frequency, memory


@pytest.mark.parametrize("name", FITNESS)
def test_the_problems_follow_their_definitions(name):
    r, problem = 256, getattr(ue, name)(6, values=256)
    x = np.random.default_rng(0).choice([0, 127, 128, r - 1], (200, 6), p=[0.1, 0.1, 0.1, 0.7])
    assert np.array_equal(problem.evaluate(x), FITNESS[name](x, r))
    assert problem.optimum == FITNESS[name](np.full(6, r - 1), r)
    assert repr(problem) == f"{name}(n=6, values=256)"


def test_two_values_are_bits():
    assert ue.OneMax(9, values=2) == ue.OneMax(9)
    assert repr(ue.LeadingOnes(9, values=2)) == "LeadingOnes(n=9)"
    bits, *others = (
        ue.simulate(ue.CGA(4), problem, 50, record=FINAL)
        for problem in (ue.OneMax(9), ue.GOneMax(9), ue.Custom(lambda x: x.sum(), 9, 9, values=2))
    )
    for runs in others:
        assert_same_runs(bits, runs)


@pytest.mark.parametrize("python", [False, True])
def test_a_custom_sum_gives_the_runs_of_gonemax(python):
    algorithm = ue.UMDA(1, 3)
    own = ue.Custom(lambda x: x.sum(), 2, optimum=2 * 199, values=200, python=python)
    record = ue.Record(best=True, final_frequencies=True)
    runs = ue.simulate(algorithm, ue.GOneMax(2, values=200), 40, record=record)
    assert_same_runs(runs, ue.simulate(algorithm, own, 40, record=record))
    assert np.array_equal(runs.best_individual, runs.final_frequencies.argmax(-1))
    assert np.array_equal(runs.best_individual.sum(1), runs.best_fitness)


@pytest.mark.parametrize("algorithm", [ue.CGA(300), ue.UMDA(2, 5, border="1/n")], ids=repr)
def test_a_run_is_the_same_alone_and_among_other_sizes(algorithm):
    def cell(n, runs, first_run=0):
        return ue.Cell(algorithm, ue.LeadingOnes(n, values=3), runs, first_run=first_run, max_evaluations=300)

    alone = ue.simulate_cells([cell(9, 1, 70)], record=FINAL)[0]
    among = ue.simulate_cells([cell(n, 80) for n in (9, 21, 38)], record=FINAL)[0]
    assert_same_runs(among, alone, slice(70, 71))


def test_a_users_cga_follows_the_exact_chain():
    runs = ue.simulate(MyCGA(6), PROBLEM, 50_000)
    success, iterations = plain_values.cga_chain(FITNESS["GOneMax"], 2, 3, 6)
    assert_rate(runs.success.sum(), len(runs), success)
    assert_mean(runs.iterations, iterations)


def test_a_users_cga_with_borders_follows_the_built_in_and_plain_numpy():
    options = {"stop": "budget", "max_evaluations": 12, "record": FINAL}
    own, built_in = (ue.simulate(kind(2.5, border=0.2), PROBLEM, 4000, **options) for kind in (MyCGA, ue.CGA))
    assert abs(own.final_frequencies - built_in.final_frequencies).max() < 1e-7
    p, _ = plain_values.simulate(plain.cga(2.5), FITNESS["GOneMax"], 2, 3, 4000, 6, 0.2)
    assert_same_mean(own.final_frequencies[:, 0, 2], p[:, 0, 2])


def test_a_users_own_samples_are_values():
    runs = ue.simulate(Fixed(2), PROBLEM, 1, record=FINAL, **ONCE)
    assert runs.success.all()
    assert runs.final_frequencies.tolist() == [[[0, 0, 1]] * 2]


def test_measures_and_border_hits_see_rows():
    steps, problem = range(41), ue.Flat(5, values=3)
    measures = {
        "p": ue.Measure(lambda run: run.p, at=steps),
        "tops": ue.Measure(lambda run: run.p.max(1)),
        "least": ue.Measure(lambda run: run.p.min()),
    }
    record = ue.Record(frequencies_at=steps, border_hits=True, measures=measures)
    runs = ue.simulate(ue.CGA(3, border=0.2), problem, 30, stop="budget", max_evaluations=80, record=record)
    p = runs.frequencies
    assert np.array_equal(runs.measures["p"], p)
    assert np.array_equal(runs.measures["tops"], p[:, -1].max(-1))
    assert np.array_equal(runs.measures["least"], p[:, -1].min((1, 2)))
    for hits, is_there in zip(runs.border_hits.T, (p < 0.1 + 2**-20, p > 0.8 - 2**-20), strict=True):
        assert hits.any()
        assert np.array_equal(hits, (is_there[:, 1:] & ~is_there[:, :-1]).sum((1, 2, 3)))


def test_events_and_targets_stop_runs():
    def is_settled(run):
        return (run.p == 1).any()

    runs = ue.simulate(ue.CGA(6), ue.Flat(4, values=3), 50, record=FINAL, stop_when=is_settled)
    assert (runs.final_frequencies.max((1, 2)) == 1).all()
    assert (runs.final_frequencies.max(2).min(1) < 1).any()
    first = ue.simulate(ue.CGA(3), PROBLEM, 20_000, target=3, max_evaluations=1)
    assert_rate(first.success.sum(), len(first), 3 / 9)


def test_initial_is_one_row_all_rows_or_those_of_each_run():
    each = np.array([[[0.5, 0.25, 0.25], [0, 1, 0]], [[0.25, 0, 0.75], [1, 0, 0]]])
    for initial in each[0, 0], each[0], each:
        record = ue.Record(frequencies_at=[0])
        runs = ue.simulate(ue.CGA(4, initial=initial), PROBLEM, 2, record=record, **ONCE)
        assert np.array_equal(runs.frequencies[:, 0], np.broadcast_to(initial, (2, 2, 3)))


def test_restarts_keep_m_a_multiple_of_r():
    restart = ue.SmartRestart(ue.CGA(3), growth=1.5)
    runs = ue.simulate(restart, ue.GOneMax(6, values=3), 30)
    assert runs.success.all()
    assert {3, 6, 9} <= set(runs.stage_size.tolist()) <= {3, 6, 9, 15, 24, 33, 51}


def test_calibration_finds_the_size_that_the_exact_chain_needs():
    rates = [plain_values.cga_chain(FITNESS["GOneMax"], 2, 3, m)[0] for m in (3, 6, 9)]
    found = ue.calibrate(ue.CGA(2), PROBLEM, confidence=(rates[1] + rates[2]) / 2)
    assert found.value == 9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ue.OneMax(5, values=1), "values must be at least 2"),
        (lambda: ue.Custom(sum, 5, values=257), "values must be at most 256"),
        (lambda: ue.Flat(2**20, values=10), r"n × \(values − 1\)"),
        (lambda: PROBLEM.evaluate([0, 3]), "whole numbers from 0 to 2"),
        (lambda: ue.BitFlipNoise(PROBLEM, 0.1), "bit-flip noise is defined for bits only"),
        (lambda: ue.simulate(ue.EA(), PROBLEM), "ea is defined for bits only"),
        (lambda: ue.simulate(ue.RLS(), PROBLEM), "rls is defined for bits only"),
        (lambda: ue.simulate(ue.SigCGA(), PROBLEM), "sigcga is defined for bits only"),
        (lambda: ue.lower_bound(ue.CGA(6), PROBLEM), "bits only"),
        (lambda: ue.guaranteed_size(ue.CGA(6), PROBLEM, 0.9), "bits only"),
        (lambda: ue.exact(ue.CGA(6), PROBLEM), "bits only"),
        (lambda: ue.estimate_rare(ue.CGA(6), PROBLEM), "bits only"),
        (lambda: ue.exact(ue.CGA(3), ue.OneMax(2)), "m must be even"),
        (lambda: ue.lower_bound(ue.CGA(3), ue.OneMax(2)), "m must be even"),
        (lambda: ue.simulate(ue.CGA(10), PROBLEM), "multiple of 3, not 10.*m = 9 or 12"),
        (lambda: ue.simulate(ue.SmartRestart(ue.CGA(2)), PROBLEM), "multiple of 3"),
        (lambda: ue.simulate(ue.CGA(4, border=1e-7), PROBLEM), "the lower border"),
        (lambda: ue.simulate(ue.PBIL(0.1, initial=[0.5, 0.3, 0.3]), PROBLEM), "sums to 1.1"),
        (lambda: ue.simulate(ue.PBIL(0.1, initial=0.5), PROBLEM), r"shape \[3\], \[2, 3\]"),
        (lambda: ue.simulate(ue.PBIL(0.1, initial=np.full((4, 2, 3), 1 / 3)), PROBLEM, 5), "4 rows"),
        (lambda: ue.simulate(ue.PBIL(0.1, initial=np.full((4, 2, 2), 0.5)), ue.OneMax(2), 4), "shape"),
        (lambda: ue.simulate(Fixed(3), PROBLEM, 1, **ONCE), "whole numbers from 0 to 2"),
        (lambda: ue.simulate(Fixed(-1), PROBLEM, 1, **ONCE), "whole numbers from 0 to 2"),
        (lambda: ue.simulate(Fixed(0.5), PROBLEM, 1, **ONCE), "whole numbers from 0 to 2"),
        (lambda: ue.simulate(Fixed(1, 0), PROBLEM, 1, **ONCE), "a row with none above"),
    ],
)
def test_what_has_no_meaning_is_refused(call, cause):
    with pytest.raises(ue.InputError, match=cause):
        call()


@pytest.mark.parametrize("n", [3, 4])
def test_a_rule_for_bits_is_refused_even_where_its_shapes_fit(n):
    @dataclass(frozen=True)
    class ForBits(ue.EDA):
        samples = 2

        def update(self, p, memory, x, fitness, key):
            return p + 0.1 * (x[fitness.argmax()] - p), memory

    with pytest.raises(ue.InputError, match="shape"):
        ue.simulate(ForBits(), ue.OneMax(n, values=3), 1, **ONCE)


def test_a_rule_may_fix_r_where_it_equals_n():
    @dataclass(frozen=True)
    class CopiesTheFirst(ue.EDA):
        samples = 2

        def update(self, p, memory, x, fitness, key):
            return jax.nn.one_hot(x[0], 3), memory

    runs = ue.simulate(CopiesTheFirst(), ue.Flat(3, values=3), 20, record=FINAL, **ONCE)
    np.testing.assert_array_equal(runs.final_frequencies.max(-1), 1)
