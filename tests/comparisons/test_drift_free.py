"""The sig-cGA, smart restart, DynamicBinVal and large UMDA against their definitions."""

import dataclasses
import itertools
import json
import math

import jax
import numpy as np
import plain
import pytest
from scipy import stats
from significance import LEVEL, assert_mean, assert_same_distribution, assert_same_mean

import uedas_jax as ue
from uedas_jax.engine import cell_groups, jobs
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.numerics.bits import Layout, from_words, to_words
from uedas_jax.numerics.sampling import RandomStream
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.problems.scoring import Samples

FINAL = ue.Record(final_frequencies=True)


def plain_significance(bits, n, epsilon):
    """The frequency of one locus after each of these winners' bits, with its history as a list of blocks."""
    p, blocks = 0.5, []
    for bit in bits:
        blocks.insert(0, (1, bit))
        for i in range(len(blocks)):
            if i + 2 < len(blocks) and blocks[i][0] == blocks[i + 2][0]:
                blocks[i + 1 : i + 3] = [(2 * blocks[i][0], blocks[i + 1][1] + blocks[i + 2][1])]
        k = ones = 0
        for size, count in blocks:
            k, ones = k + size, ones + count
            up, down = (
                seen >= mean + epsilon * max(math.sqrt(mean * math.log(n)), math.log(n))
                for seen, mean in ((ones, k * p), (k - ones, k * (1 - p)))
            )
            if (up and p <= 0.5) or (down and p >= 0.5):
                p, blocks = 1 - 1 / n if up and p <= 0.5 else 1 / n, []
                break
        yield p


@pytest.mark.parametrize(("epsilon", "least_jumps"), [(0.7, 50), (2.5, 3)])
def test_the_sig_cga_jumps_exactly_when_its_definition_says(epsilon, least_jumps):
    n, iterations, seen, weights = 11, 1500, [], np.array([9, -9, 4, 2, -2, 1, 1, 0, 0, 0, -30])

    def fitness(x):
        seen.append((np.array(x), int(x @ weights)))
        return seen[-1][1]

    problem, record = ue.Custom(fitness, n, python=True), ue.Record(frequencies_at=range(1, iterations + 1))
    run = ue.simulate(
        ue.SigCGA(epsilon), problem, 1, stop="budget", max_evaluations=2 * iterations, record=record
    )
    winners = np.array(
        [max(pair, key=lambda sample: sample[1])[0] for pair in zip(seen[::2], seen[1::2], strict=True)]
    )
    expected = np.array([list(plain_significance(bits, n, epsilon)) for bits in winners.T.tolist()]).T
    assert np.count_nonzero(np.diff(expected, axis=0)) >= least_jumps
    assert np.allclose(run.frequencies[0], expected, atol=1e-8)
    assert_mean(np.array([x for x, _ in seen[2:]]).ravel() - expected[:-1].repeat(2, axis=0).ravel(), 0)


@pytest.mark.parametrize("algorithm", [ue.SigCGA(2), ue.EA(3, 2, rate="1.5/n")])
@pytest.mark.slow
def test_a_run_is_the_same_alone_and_in_an_accelerators_form(algorithm, monkeypatch):
    def outcome(runs, first_run=0):
        options = {"first_run": first_run, "stop": "budget", "max_evaluations": 2001, "record": FINAL}
        found = ue.simulate(algorithm, ue.LeadingOnes(43), runs, **options)
        return np.c_[found.evaluations_to_optimum, found.final_frequencies]

    together = outcome(100)
    assert np.array_equal(outcome(1, first_run=77)[0], together[77])
    monkeypatch.setattr(jobs, "Layout", lambda n, values, on_cpu: Layout(n))
    assert np.array_equal(outcome(2), together[:2])


def test_the_sig_cga_keeps_a_fixed_number_of_bytes_for_each_locus():
    cell = ue.Cell(ue.SigCGA(), ue.OneMax(8000), 1, max_evaluations=2**60)
    program = jobs.program_for(cell, ue.Record(), jax.devices()[0])
    batch = cell_groups.CellGroup(program, {0: Part.whole(cell, ue.Record())}, Sink()).batch
    state = jax.eval_shape(program.start, batch.jobs(np.arange(1)), batch.shared)
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)) < 261 * 8000


BORDER = {"border": "1/n"}
RESTARTS = {
    "cga": (ue.CGA(2, **BORDER), lambda factor: (plain.cga(2 * factor), 2 * factor)),
    "umda": (
        ue.UMDA(1, 2, **BORDER),
        lambda factor: (plain.truncation_pbil(1, factor, 2 * factor), 2 * factor),
    ),
    "pbil": (
        ue.PBIL(0.5, ue.Tournament(1), **BORDER),
        lambda factor: (plain.tournament_pbil(0.5 / factor, 1), 2 * factor),
    ),
}


@pytest.mark.parametrize("name", RESTARTS)
def test_smart_restart_agrees_with_numpy(name):
    (algorithm, stage_of), n, runs = RESTARTS[name], 8, 10_000
    hits, stages, spent = np.full(runs, np.inf), np.full(runs, 2), 0
    for stage in range(3):
        rule, size = stage_of(2**stage)
        # One iteration more tells a hit in the last evaluation from none.
        hit = plain.simulate(rule, plain.leading_ones, n, runs, 2 * size**2 // rule[0] + 1, border=1 / n)[1]
        hit = np.random.default_rng(stage).permutation(hit)
        is_first = (hit <= 2 * size**2) & np.isinf(hits)
        hits[is_first], stages[is_first], spent = spent + hit[is_first], stage, spent + 2 * size**2
    restart = ue.SmartRestart(algorithm, budget_factor=2)
    with pytest.warns(ue.CutOffWarning):
        ours = ue.simulate(restart, ue.LeadingOnes(n), runs, max_evaluations=spent)
    assert_same_distribution(np.minimum(ours.times_to_optimum, 1000), np.minimum(hits, 1000))
    assert_same_mean(ours.stage, stages)
    assert np.array_equal(ours.stage, np.searchsorted([8, 40], ours.evaluations))
    assert np.array_equal(ours.to_frame()["stage_size"], 2 * 2**ours.stage)


@pytest.mark.slow
def test_the_records_of_a_restart_are_those_of_its_stages_joined():
    problem, restart = ue.OneMax(13), ue.SmartRestart(ue.CGA(2, **BORDER), budget_factor=2)

    def simulate(algorithm, budget, seed=5, stop="budget"):
        record = ue.Record(True, True, True, range(84), range(84), range(1, 168))
        cell = ue.Cell(algorithm, problem, 50, seed, stop=stop, max_evaluations=budget)
        return ue.simulate_cells([cell], record=record, warn=False)[0]

    whole, budgets = simulate(restart, 8 + 32 + 61), (8, 32, 61)
    stages = [
        simulate(ue.CGA(2 << stage, **BORDER), budget, derived_seed(5, f"stage {stage}") if stage else 5)
        for stage, budget in enumerate(budgets)
    ]
    curves = np.hstack([runs.best_so_far[:, :budget] for runs, budget in zip(stages, budgets, strict=True)])
    assert np.array_equal(whole.best_so_far[:, :101], np.maximum.accumulate(curves, axis=1))
    assert np.array_equal(whole.best_evaluation, curves.argmax(1) + 1)
    assert np.array_equal(whole.best_individual.sum(1), whole.best_fitness)
    assert np.array_equal(whole.border_hits, sum(runs.border_hits for runs in stages))
    assert np.array_equal(whole.final_frequencies, stages[2].final_frequencies)
    for name in ("frequencies", "variance"):
        first, second, third = (getattr(runs, name) for runs in stages)
        assert np.array_equal(
            getattr(whole, name), np.hstack([first[:, :5], second[:, 1:17], third[:, 1:64]])
        )
    assert 0 < whole.success.sum() < 50 and (whole.iterations == 51).all()
    assert np.array_equal(whole.evaluations_to_optimum, np.where(whole.success, whole.best_evaluation, 101))
    stopped = simulate(restart, 101, stop="optimum")
    assert np.array_equal(stopped.evaluations, whole.evaluations_to_optimum)
    assert np.array_equal(stopped.stage, whole.stage)
    assert np.array_equal(stopped.best_so_far, whole.best_so_far)


def test_sizes_are_rounded_to_valid_ones_and_stop_at_the_limits():
    def sizes(restart, count):
        return [stage.size for stage in itertools.islice(restart.stages(100), count)]

    @dataclasses.dataclass(frozen=True)
    class Even(ue.EDA):
        m: int
        samples, size_step = 1, 2

        def update(self, p, memory, *_):
            return p, memory

    for algorithm in (ue.CGA(4), Even(4)):
        assert sizes(ue.SmartRestart(algorithm, growth=1.5), 5) == [4, 6, 8, 14, 20]
    assert sizes(ue.SmartRestart(ue.UMDA(1, 4), growth=64), 5) == [4, 256, 2**14, 2**20, 2**20]


def seen_by(method, x, runs=20_000):
    """[runs, samples, digits]: what this method of DynamicBinVal makes of the same samples in many runs."""
    layout, problem = Layout(x.shape[1]), ue.DynamicBinVal(x.shape[1])

    @jax.jit
    def see(key):
        stream = RandomStream(layout, (key, key), (key * 0, key * 0))
        words = jax.numpy.asarray(to_words(x))[..., None].repeat(runs, -1)
        return getattr(problem, method)(Samples(words, problem, {}, layout, stream))

    return np.moveaxis(np.asarray(see(np.arange(runs, dtype=np.uint32))), -1, 0)


def test_dynamic_binval_permutes_uniformly_and_alike_for_all_samples():
    n = 11
    matrices = from_words(seen_by("observe", np.eye(n)), n)
    assert (matrices.sum(1) == 1).all() and (matrices.sum(2) == 1).all()
    places = matrices.argmax(2)
    for first, second in ((0, 1), (3, 10)):
        pairs = np.bincount(n * places[:, first] + places[:, second], minlength=n * n)
        assert stats.chisquare(pairs[np.eye(n).ravel() == 0]).pvalue > LEVEL


def test_few_samples_are_ranked_as_by_a_whole_permutation():
    x = np.zeros((4, 19), int)
    x[:, [0, 7, 8, 9, 15, 18]] = [
        [1, 1, 1, 0, 0, 1],
        [1, 0, 0, 1, 0, 1],
        [0, 0, 1, 1, 1, 1],
        [1, 0, 0, 1, 0, 1],
    ]

    def orders(values):
        return np.sign(values[:, :, None] - values[:, None]).reshape(len(values), -1) @ 3 ** np.arange(16)

    weights = 2 ** np.array(list(itertools.permutations(range(6))))
    possible, chances = np.unique(orders(weights @ x[:, x.any(0)].T), return_counts=True)
    found, counts = np.unique(orders(seen_by("ranked", x)[..., 0]), return_counts=True)
    assert np.array_equal(found, possible)
    assert stats.chisquare(counts, counts.sum() * chances / 720).pvalue > LEVEL


@pytest.mark.slow
def test_the_cga_on_dynamic_binval_gains_one_bit_an_iteration():
    """The deciding locus goes to the winner, and the others cancel out. No float holds 2¹¹⁰⁰."""
    n, problem = 1100, ue.DynamicBinVal(1100)
    algorithm, record = ue.CGA(1000, initial=0.003), dataclasses.replace(FINAL, best=True)
    runs = ue.simulate(algorithm, problem, 4000, stop="budget", max_evaluations=2, record=record)
    assert_mean((runs.final_frequencies - 0.003).sum(1) * 1000, 1 - (1 - 2 * 0.003 * 0.997) ** n)
    assert np.array_equal(runs.best_fitness, runs.best_individual.sum(1))


@pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
def test_umda_takes_a_million_samples():
    n, of = 19, 2**20
    runs = ue.simulate(
        ue.UMDA(of // 2, of), ue.OneMax(n), 12, stop="optimum", max_evaluations=of, record=FINAL
    )
    assert (
        stats.kstest(runs.evaluations, lambda time: np.where(time < of, -np.expm1(-time / 2**n), 1)).pvalue
        > LEVEL
    )
    upper = np.arange(10, n + 1)
    assert np.allclose(runs.final_frequencies, 2 * stats.binom.pmf(upper, n, 0.5) @ upper / n, atol=0.005)
    assert (runs.iterations == 1).all() and runs.evaluations[runs.success].max() > 2**16


@pytest.mark.slow
def test_they_reach_the_command_line_and_sweeps(uedas, tmp_path):
    flags = "--problem", "leadingones", "--n", 8, "--runs", 10_000, "--max-evaluations", 40, "--json"
    _, text, _ = uedas(
        "run", "smartrestart", "--around", "umda", "--best", 1, "--of", 2, "--border", "1/n", *flags
    )
    assert json.loads(text)["algorithm"] == repr(ue.SmartRestart(ue.UMDA(1, 2, **BORDER)))
    algorithms = [{"name": "ea", "rate": ["1/n", "1.6 / n"]}, {"name": "smartrestart", "border": "1/n"}]
    ue.sweep({"runs": 50, "problem": {"name": "leadingones", "n": 8}, "algorithm": algorithms}, tmp_path)
    table = ue.load(tmp_path)
    restarted = table[table["algorithm"] == "smartrestart"]
    assert table["success"].all() and len(table) == 150
    assert (restarted["stage_size"] == 2 * 2.0 ** restarted["stage"]).all() and restarted[
        "stage"
    ].notna().all()
