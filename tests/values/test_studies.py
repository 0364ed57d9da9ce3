"""Variables with r values on the command line, in sweeps, in plots and in exports."""

import json

import numpy as np

import uedas_jax as ue
from uedas_jax.sweeps.study import read_study

PROBLEM = {"name": "gonemax", "n": 2}


def study(**problem):
    return {
        "runs": 20,
        "stop": "optimum",
        "algorithm": {"name": "cga", "m": "6.6 + n"},
        "problem": PROBLEM | problem,
    }


def test_two_values_keep_the_ids_seeds_and_budgets_of_bits():
    bits, both = (read_study(each).entries for each in (study(), study(values=[2, 3, 5])))
    assert len(both) == 3
    assert bits.keys() < both.keys()


def test_a_sweep_over_r_rounds_m_and_exports_values(tmp_path, uedas):
    folder = tmp_path / "results"
    ue.sweep(study(values=[3, 5]), folder)
    frame = ue.load(folder)
    assert set(zip(frame["values"], frame.m, strict=True)) == {(3, 9), (5, 10)}
    assert uedas("export", str(folder), "--format", "ioh", "--out", str(tmp_path / "ioh"))[0] == 0
    scenarios = [json.loads(path.read_text())["scenarios"][0] for path in tmp_path.glob("ioh/*/*.json")]
    bests = [run["best"] for scenario in scenarios for run in scenario["runs"]]
    assert all(sum(best["x"]) == best["y"] for best in bests)
    assert {4, 8} <= {best["y"] for best in bests}


def test_the_command_gives_the_runs_of_simulate(uedas, tmp_path, monkeypatch):
    (tmp_path / "own_values.py").write_text("def tops(x, values):\n    return (x == values - 1).sum()\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    flags = "--problem own_values:tops --optimum 2 --n 2 --values 3 --m 6 --runs 50 --json"
    status, output, _ = uedas("run", "cga", *flags.split())
    expected = ue.simulate(ue.CGA(6), ue.OneMax(2, values=3), 50).summary()
    assert status == 0
    assert json.loads(output)["mean_iterations"] == expected["mean_iterations"]


def test_the_plot_shows_the_mean_of_each_value():
    record = ue.Record(frequencies_at=range(5))
    runs = ue.simulate(ue.CGA(9), ue.GOneMax(2, values=3), 1, record=record)
    drawn = [line.get_ydata() for line in ue.plot_frequencies(runs).axes[0].lines]
    assert np.allclose(drawn, runs.frequencies[0].mean(1).T[[2, 0, 1]])
