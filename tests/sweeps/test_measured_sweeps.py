"""Measures, events, targets and a fitness's own options, on the command line and in sweeps."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uedas_jax as ue

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

LEMMA = """
import jax.numpy as jnp

def plateau(x, k, scale=1):
    return scale * jnp.where(x.all(), len(x), jnp.minimum(x.sum(), len(x) - k))

def shuffled(x, seed):
    return x.sum()

def potential(run):
    return (1 - run.p).sum()

def has_drifted(run):
    return run.p.min() <= 0.25

def first_two(run):
    return run.p[:2]
"""
AT = [0, 10, 20]
STUDY = {
    "runs": 40,
    "max_evaluations": 60,
    "stop_when": "lemma:has_drifted",
    "target": "n - 2",
    "problem": {"name": "lemma:plateau", "n": 12, "k": [2, 3]},
    "algorithm": {"name": "cga", "m": [12, 40], "border": "1/n"},
    "measures": {
        "when": {"function": "lemma:has_drifted", "over": "first"},
        "curve": {"function": "lemma:potential", "at": {"from": 0, "to": 20, "step": 10}},
        "pair": {"function": "lemma:first_two", "at": AT},
    },
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("lemma")
    (home / "lemma.py").write_text(LEMMA)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr(sys, "path", list(sys.path))
        ue.sweep(STUDY | {"runs": 25, "max_evaluations": 40}, "results")
        ue.sweep(STUDY, "results")
        yield home


def simulated(k, m, seed, runs=40):
    import lemma

    functions = {"when": lemma.has_drifted, "curve": lemma.potential, "pair": lemma.first_two}
    options = {"when": {"over": "first"}, "curve": {"at": AT}, "pair": {"at": AT}}
    record = ue.Record(measures={name: ue.Measure(functions[name], **options[name]) for name in functions})
    problem, rules = ue.Custom(lambda x: lemma.plateau(x, k), 12), {"max_evaluations": 60, "target": 10}
    return ue.simulate(
        ue.CGA(m, border="1/n"), problem, runs, seed, stop_when=lemma.has_drifted, record=record, **rules
    )


def test_an_extended_sweep_holds_what_simulate_gives(home):
    frame, curves, pairs = (ue.load("results", curve=name) for name in (None, "curve", "pair"))
    summary = ue.load("results", summary=True)
    assert set(frame.stop_reason) == {"optimum", "budget", "event"} and set(frame.target) == {10}
    for row in summary.itertuples():
        runs, own = simulated(row.k, row.m, row.seed), frame[frame.cell == row.cell]
        assert own[list(runs.to_frame())].to_dict("list") == runs.to_frame().to_dict("list")
        assert np.array_equal(curves[curves.cell == row.cell].curve, runs.measures["curve"].ravel())
        wide = pairs[pairs.cell == row.cell].pivot(
            index="run", columns=["pair_at", "pair_index"], values="pair"
        )
        assert np.array_equal(wide[20], runs.measures["pair"][:, 2])
        assert row.event_rate == row.rate_when == np.isfinite(runs.measures["when"]).mean()
    assert (
        summary.median_iterations_to_event.equals(summary.median_when) and summary.median_when.notna().any()
    )


def test_reports_need_no_code(uedas, home, tmp_path, monkeypatch):
    monkeypatch.setattr("uedas_jax.catalog.load", None)
    status, out, _ = uedas("plot", "results", "--out", tmp_path)
    assert status == 0 and "measure-curve.png" in out and "measure-pair" not in out
    drawn, points = pd.read_csv(tmp_path / "measure-curve.csv"), ue.load("results", curve="curve")
    assert drawn["mean"].to_numpy() == pytest.approx(points.groupby(["k", "m", "curve_at"]).curve.mean())
    assert drawn.problem.nunique() == 2

    summary = ue.load("results", summary=True)
    assert set(ue.plot_curves(summary.query("k == 2")).axes[0].lines[0].get_ydata()) <= set(
        summary.event_rate
    )
    events = ue.plot_ecdf(summary.query("k == 2 and m == 12"), until="event").axes[0]
    assert events.lines[0].get_ydata()[-1] == summary.query("k == 2 and m == 12").event_rate.item()

    assert uedas("export", "results", "--curve", "curve", "--out", tmp_path / "curve.csv")[0] == 0
    assert pd.read_csv(tmp_path / "curve.csv").curve.to_numpy() == pytest.approx(points.curve)
    assert r"event (\%) & to event" in (text := ue.latex_table("results")) and "median when" in text


def test_comparisons_rank_measures_and_respect_censoring(uedas, home):
    points = ue.load("results", curve="curve").query("k == 3 and curve_at == 10")
    small, large = (own.curve for _, own in points.groupby("m"))
    row = ue.compare("results", by="curve", at=10).iloc[1]
    assert row.winner == "m = 12" and row.first_median == np.sort(small)[19]
    assert row.effect == pytest.approx(stats.mannwhitneyu(large, small).statistic / 40**2)

    assert set(ue.compare("results", by="event").winner) == {"m = 12"}
    runs = ue.load("results").query("k == 2")
    first_event = runs[runs.stop_reason == "event"].evaluations.min()
    assert ue.compare(runs).within_evaluations.item() == first_event
    status, _, error = uedas("compare", "results", "--by", "curve")
    assert status == 2 and "give at" in error


def test_the_export_replays_events_and_targets(uedas, home, tmp_path):
    assert uedas("export", "results", "--format", "ioh", "--runs", 5, "--out", tmp_path / "ioh")[0] == 0
    cell = ue.load("results").query("k == 2 and m == 12 and run < 5")
    index = json.loads(next((tmp_path / "ioh" / cell.cell.iloc[0]).glob("*.json")).read_text())
    assert [run["evals"] for run in index["scenarios"][0]["runs"]] == cell.evaluations.tolist()


@pytest.mark.parametrize(
    ("old", "new", "name"), [("0.25", "0.3", "has_drifted"), ("(1 - ", "(2 - ", "potential")]
)
def test_an_edited_function_is_not_mixed_with_the_old(home, tmp_path, monkeypatch, old, new, name):
    shutil.copytree("results", tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lemma.py").write_text(LEMMA.replace(old, new))
    with pytest.raises(ue.InputError, match=f"lemma:{name}.*has changed"):
        ue.sweep(STUDY, "results")


def test_the_command_measures_and_stops(uedas, home):
    command = "run cga --m 12 --border 1/n --problem lemma:plateau --n 12 --k 2 --runs 40 --target 10"
    command += " --max-evaluations 60 --stop-when lemma:has_drifted --measure when=lemma:has_drifted@first"
    command += " --measure curve=lemma:potential@0,10,20 --measure pair=lemma:first_two@0,10,20"
    assert "--out FILE.npz" in uedas(*command.split())[2]
    status, out, _ = uedas(*command.split(), "--out", "runs.npz", "--json")
    runs = simulated(2, 12, 0)
    assert status == 0 and json.loads(out).items() >= runs.summary().items()
    with np.load("runs.npz") as saved:
        assert (
            np.array_equal(saved["measure_curve"], runs.measures["curve"])
            and list(saved["measure_curve_at"]) == AT
        )
    assert "median iterations to event" in uedas(*command.split(), "--out", "runs.npz")[1]


def test_starts_come_from_a_file_whose_content_is_remembered(uedas, tmp_path):
    path = tmp_path / "starts.csv"
    path.write_text("1,1\n0,1\n1,1\n")
    study = {
        "runs": 3,
        "problem": {"name": "onemax", "n": 2},
        "algorithm": {"name": "cga", "m": 4, "initial": str(path)},
    }
    ue.sweep(study, tmp_path / "results")
    assert ue.load(tmp_path / "results").success.tolist() == [True, False, True]
    out = uedas("run", "cga", "--m", 4, "--n", 2, "--runs", 3, "--initial", path, "--json")[1]
    assert json.loads(out)["success_rate"] == 2 / 3
    path.write_text("1,1\n1,1\n1,1\n")
    with pytest.raises(ue.InputError, match=r"starts\.csv.* has changed"):
        ue.sweep(study, tmp_path / "results", accept_edits=True)  # which speaks of code alone


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": {"name": "lemma:plateau", "n": 12}}, "needs its argument k"),
        ({"problem": {"name": "lemma:plateau", "n": 12, "k": 2, "scal": 2}}, "did you mean 'scale'"),
        ({"problem": {"name": "onemax", "n": 12, "target": 2}}, "belongs at the top"),
        ({"problem": {"name": "lemma:shuffled", "n": 12, "seed": 2}}, "argument seed, but a sweep uses"),
        ({"measures": {"m": {"function": "lemma:potential"}}}, "m is a parameter's name"),
        ({"measures": {"success_rate": {"function": "lemma:potential"}}}, "results use that name"),
        ({"measures": {"own": {"over": "max"}}}, "the measure 'own' must be a function"),
        ({"measures": {"own": {"function": "lemma:plateau"}}}, "trace the measure 'own'"),
        (
            {"measures": {"own": {"function": "lemma:first_two", "at": AT}}, "runs": 10**8},
            "size of the measure 'own'",
        ),
        ({"stop_when": "lemma:potential"}, "stop_when must return True or False"),
    ],
)
def test_mistakes_in_a_study_write_nothing(home, tmp_path, change, message):
    with pytest.raises(ue.InputError, match=message):
        ue.sweep(STUDY | change, tmp_path / "new")
    assert not (tmp_path / "new").exists()
