import functools

import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.scheduler import tiles

N, EVALUATIONS = 70, 5 * 60 + 3
PROBLEM = ue.BinVal(N)
RECORD = ue.Record(
    final_frequencies=True,
    border_hits=True,
    frequencies_at=range(70),
    variance_at=[0, 7, 60, 1000],
    best_at=range(1, EVALUATIONS + 10),
)


def simulate(evaluations):
    algorithm = ue.PBIL(0.4, ue.Truncation(2, 5), border="1/n")
    return ue.simulate(algorithm, PROBLEM, 700, stop="budget", max_evaluations=evaluations, record=RECORD)


@pytest.fixture(scope="module")
def runs():
    return simulate(EVALUATIONS)


def test_frequencies_start_at_a_half_and_keep_their_last_value(runs):
    assert runs.frequencies.shape == (700, 70, N)
    assert (runs.frequencies[:, 0] == 0.5).all()
    assert (runs.frequencies[:, 60:] == runs.final_frequencies[:, None]).all()
    assert np.array_equal(simulate(5 * 7).final_frequencies, runs.frequencies[:, 7])


def test_variance_is_that_of_the_frequencies(runs):
    p = runs.frequencies[:, [0, 7, 60, 69]]
    assert np.allclose(runs.variance, (p * (1 - p)).sum(2), rtol=0, atol=N * 2**-29)


def test_border_hits_count_arrivals(runs):
    for side, distance in enumerate((runs.frequencies, 1 - runs.frequencies)):
        at_border = distance < 1 / N + 2**-20
        assert np.array_equal(runs.border_hits[:, side], (at_border[:, 1:] & ~at_border[:, :-1]).sum((1, 2)))
    assert runs.border_hits.min() > 0


def test_the_best_individual_has_the_best_fitness_first_seen_when_stated(runs):
    assert list(runs.best_fitness) == [
        sum(int(bit) << i for i, bit in enumerate(x)) for x in runs.best_individual
    ]
    assert (np.diff(runs.best_so_far) >= 0).all()
    assert np.array_equal((runs.best_so_far < runs.best_fitness[:, None]).sum(1) + 1, runs.best_evaluation)


@pytest.mark.parametrize("evaluations", [1, 4, 12])
def test_best_so_far_is_exact_within_an_iteration(runs, evaluations):
    assert np.array_equal(runs.best_so_far[:, evaluations - 1], simulate(evaluations).best_fitness)


def test_the_memory_of_results_is_as_predicted(runs):
    held = sum(
        value.nbytes
        for value in vars(runs).values()
        if isinstance(value, np.ndarray) and value.dtype.kind != "U"
    )
    assert held == 700 * RECORD.bytes_per_run(N)


def test_narrowing_keeps_what_was_recorded(monkeypatch):
    record = ue.Record(frequencies_at=range(0, 400, 20))
    call = functools.partial(ue.simulate, ue.CGA(10), ue.Flat(3), 120, record=record)
    expected = call()
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", 0)
    assert np.array_equal(call().frequencies, expected.frequencies)


def test_under_noise_the_best_fitness_is_the_true_one():
    problem = ue.GaussianNoise(ue.Linear([0.5, -1.25, 3, 2]), 10)
    runs = ue.simulate(ue.CGA(4), problem, 100, record=ue.Record(best=True))
    assert np.array_equal(runs.best_fitness, runs.best_individual @ [0.5, -1.25, 3, 2])


def test_saved_arrays_load_without_pickle(runs, tmp_path):
    runs.save(tmp_path / "runs.npz")
    with np.load(tmp_path / "runs.npz") as saved:
        assert np.array_equal(saved["variance"], runs.variance) and list(saved["variance_at"]) == [
            0,
            7,
            60,
            1000,
        ]
        assert list(map(int, saved["best_fitness"])) == list(runs.best_fitness)


def test_plots_show_what_was_recorded(runs):
    axes = ue.plot_frequencies(runs, run=3).axes[0]
    assert len(axes.collections[0].get_segments()) == N
    assert np.allclose(axes.lines[0].get_ydata()[:60], runs.frequencies[3, :60].mean(1))
    median = ue.plot_best_so_far(runs).axes[0].lines[0].get_ydata()
    assert median[-1] == float(sorted(runs.best_fitness)[349])
    assert ue.plot_runtimes(runs).axes[0].lines[0].get_ydata()[-1] == runs.success.mean()
