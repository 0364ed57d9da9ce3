"""A run depends on its parameters, the seed and its index, and on nothing else."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.engine import tilings
from uedas_jax.scheduler import devices, rounds, tiles

FINAL = ue.Record(final_frequencies=True)
ALGORITHMS = [ue.CGA(20), ue.PBIL(0.2)]
PROBLEM, RUNS = ue.OneMax(21), 300


def simulate(algorithm, problem=PROBLEM, runs=RUNS, **options):
    return ue.simulate(algorithm, problem, runs, seed=7, **{"record": FINAL} | options)


def assert_identical(first, second, rows=slice(None)):
    for name in ("success", "iterations", "evaluations", "stop_reason", "final_frequencies"):
        assert np.array_equal(getattr(first, name)[rows], getattr(second, name)), name


@pytest.fixture
def fresh_programs():
    rounds._cached_executable.cache_clear()
    yield
    rounds._cached_executable.cache_clear()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_cores_and_the_x64_flag_change_nothing(monkeypatch, algorithm):
    expected = simulate(algorithm)
    for cores in (1, 3):
        monkeypatch.setattr(devices, "core_count", lambda cores=cores: cores)
        assert_identical(expected, simulate(algorithm))
    with jax.enable_x64(True):
        assert_identical(expected, simulate(algorithm))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tile_sizes_and_narrowing_change_nothing(monkeypatch, fresh_programs, algorithm):
    expected, usual = simulate(algorithm), tilings.for_runs
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", 0)
    odd = {"widths": (3, 17), "fixed_steps": 5, "step_overhead": 1, "penalties": ()}
    monkeypatch.setattr(tilings, "for_runs", lambda *given: dataclasses.replace(usual(*given), **odd))
    assert_identical(expected, simulate(algorithm))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_run_can_be_replayed_alone(algorithm):
    assert_identical(simulate(algorithm), simulate(algorithm, runs=1, first_run=123), slice(123, 124))


@pytest.mark.parametrize(
    ("algorithm", "problem"),
    [
        (ue.CGA(300, border="1/n"), ue.GaussianNoise(ue.BitFlipNoise(ue.BinVal(75), 0.1), 3)),
        (ue.MMAS(0.1), ue.DeceptiveLeadingBlocks(300)),
        (ue.UMDA(1, 1), ue.Linear([2**40, -1, 3])),
        (ue.PBIL(0.2, ue.Truncation(20, 70)), ue.Jump(9, 2)),
    ],
)
def test_a_native_loop_gives_the_runs_of_a_dispatched_one(algorithm, problem):
    options = {"stop": "budget", "max_evaluations": 500}
    watched = ue.Record(best=True, final_frequencies=True)
    assert_identical(
        *(simulate(algorithm, problem, 3, record=record, **options) for record in (FINAL, watched))
    )


def test_seeds_and_indices_beyond_32_bits_are_distinct():
    cells = [ue.Cell(ue.PBIL(0.2), PROBLEM, 75, seed, first) for seed in (0, 2**32) for first in (0, 2**32)]
    assert len({runs.final_frequencies.tobytes() for runs in ue.simulate_cells(cells, record=FINAL)}) == 4


def test_neighbours_in_a_batch_change_nothing():
    cells = [ue.Cell(ue.CGA(m), PROBLEM, RUNS // 3, seed=7) for m in (6, 20, 254)]
    assert_identical(simulate(ue.CGA(20)), ue.simulate_cells(cells, record=FINAL)[1], slice(RUNS // 3))


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, ue.CGA(300)])
def test_custom_summing_its_bits_gives_the_runs_of_onemax(algorithm):
    assert_identical(simulate(algorithm), simulate(algorithm, ue.Custom(lambda x: x.sum(), 21, optimum=21)))


def test_custom_gives_the_runs_of_onemax_under_noise_too():
    problems = PROBLEM, ue.Custom(lambda x: x.astype(jnp.float32).sum(), 21, optimum=21)
    assert_identical(*(simulate(ue.CGA(20), ue.GaussianNoise(problem, 2)) for problem in problems))


def test_the_stopping_rule_and_recording_change_no_trajectory():
    converged = simulate(ue.CGA(20))
    record = ue.Record(best=True, frequencies_at=range(400))
    watched = simulate(ue.CGA(20), stop="budget", max_evaluations=800, record=record)
    until_optimum = simulate(ue.CGA(20), stop="optimum")
    for runs in (converged, until_optimum):
        assert np.array_equal(runs.final_frequencies, watched.frequencies[np.arange(RUNS), runs.iterations])
    is_open = (watched.frequencies % 1 != 0).any(2)
    assert np.array_equal(converged.iterations, is_open.sum(1))
    found = until_optimum.success
    assert np.array_equal(found, watched.success) and found.any() and not found.all()
    assert np.array_equal(until_optimum.evaluations[found], watched.evaluations_to_optimum[found])
    assert np.array_equal(until_optimum.evaluations[found], watched.best_evaluation[found])
    assert np.array_equal(until_optimum.stop_reason, np.where(found, "optimum", "converged"))


@pytest.fixture
def traces(monkeypatch, fresh_programs):
    calls, trace = [], rounds.Executable.trace
    monkeypatch.setattr(
        rounds.Executable, "trace", lambda *given, **options: calls.append(1) or trace(*given, **options)
    )
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", np.inf)
    return calls


@pytest.mark.parametrize("curve", [[ue.CGA(m) for m in range(4, 41, 2)], [ue.PBIL(a) for a in (0.1, 0.5, 1)]])
def test_a_whole_curve_compiles_once(traces, curve):
    for algorithm in curve:
        ue.simulate(algorithm, ue.OneMax(20), 10_000, seed=len(traces))
    ue.simulate_cells([ue.Cell(algorithm, ue.OneMax(20), 10_000 // len(curve)) for algorithm in curve])
    assert len(traces) == 1


def test_a_custom_fitness_over_other_arrays_needs_no_new_compilation(traces):
    for seed in range(3):
        table = np.random.default_rng(seed).permutation(2**12)
        problem = ue.Custom(lambda x, table=table: jnp.asarray(table)[x @ 2 ** jnp.arange(12)], 12)
        runs = ue.simulate(ue.CGA(10), problem, 50, record=ue.Record(best=True))
        assert np.array_equal(runs.best_fitness, table[runs.best_individual @ 2 ** np.arange(12)])
    assert len(traces) == 1


def test_importing_and_simulating_change_no_global_state():
    script = """
import jax, matplotlib
state = lambda: (dict(jax.config.values), repr(dict.items(matplotlib.rcParams)))
before = state()
from uedas_jax import *
plot_runtimes(simulate(CGA(4), Custom(lambda x: x.sum(), 3, 3), 10))
after = state()
assert before[0].items() <= after[0].items() and before[1] == after[1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
