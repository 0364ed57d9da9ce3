import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import uedas_jax as ue
from uedas_jax.cli.stored import chosen_cells
from uedas_jax.report.panels import CUT_OFF
from uedas_jax.report.selection import Selection, StoredCell
from uedas_jax.store.entries import Entry, runs_of

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

BUDGET, RUNS = 200, 21
STUDY = {
    "runs": RUNS,
    "max_evaluations": BUDGET,
    "best_at": {"from": 1, "to": 300, "step": 1},
    "variance_at": [0, 50, 500],
    "problem": {"name": "onemax", "n": 20},
    "algorithm": {"name": "cga", "m": [8, 200], "border": "1/n"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    ue.sweep(STUDY, folder)
    return folder


@pytest.fixture(scope="module")
def points(folder):
    return ue.load(folder, curve="best_so_far")


def lines(figure):
    return {line.get_label(): line.get_xydata() for axes in figure.axes for line in axes.lines}


@pytest.fixture(scope="module")
def borders(tmp_path_factory):
    folder, formulas = tmp_path_factory.mktemp("borders"), ["1/n", "2 / n", "1/7", "0.5/n"]
    ue.sweep(STUDY | {"algorithm": {"name": "cga", "m": [8, 10], "border": formulas}}, folder)
    return folder


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("1/n,2/n", {"1/n", 0.1}), ("1/7", {0.142857142857}), ("0.142857", {0.142857142857})],
)
def test_a_cell_can_be_chosen_by_its_formula_or_its_label(borders, typed, expected):
    assert {
        entry.labels["border"] for entry in chosen_cells(borders, [f"border={typed}"]).entries
    } == expected


def test_a_cell_can_be_chosen_by_a_switch():
    entries = [Entry("", {"comma": comma}, [{}], {"n": 4}, 0, 1) for comma in (False, True)]
    assert (
        Selection([StoredCell(entry, None) for entry in entries]).where("comma", ["true"]).entries
        == entries[1:]
    )


def test_one_over_n_has_its_place_on_an_axis(borders):
    assert lines(ue.plot_curves(borders))["m = 8"][:, 0] == pytest.approx([1 / 40, 1 / 20, 1 / 10, 1 / 7])
    axes = ue.plot_heatmap(borders).axes[0]
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.5/n", "1/n", "2 / n", "0.143"]
    rates = ue.load(borders, summary=True).success_rate.to_numpy().reshape(2, 4)
    assert (axes.images[0].get_array() == rates[:, [3, 0, 1, 2]]).all()


def test_fixed_target_values_are_iohinspectors(uedas, folder, tmp_path):
    import iohinspector

    assert uedas("export", folder, "--format", "ioh", "--out", tmp_path / "ioh")[0] == 0
    manager = iohinspector.DataManager()
    manager.add_folder(str(tmp_path / "ioh"))
    options = {"f_min": 1, "f_max": 20, "scale_f_log": False, "maximization": True, "eval_max": BUDGET}
    data = manager.load(monotonic=True, include_meta_data=True)
    theirs = iohinspector.metrics.aggregate_running_time(data, **options).sort_values(
        ["algorithm_name", "raw_y"]
    )
    targets = ",".join(map(str, theirs.raw_y.unique()))
    assert uedas("plot", folder, "--kind", "fixed-target", "--targets", targets, "--out", tmp_path)[0] == 0
    ours = pd.read_csv(tmp_path / "fixed-target.csv").sort_values(["series", "target"])
    assert len(ours) == 100 and ours.reached.min() == 0 and ours.reached.between(0.1, 0.9).any()
    for own, other in (("median", "median"), ("reached", "success_ratio"), ("expected_running_time", "ERT")):
        np.testing.assert_allclose(ours[own], theirs[other], rtol=1e-10)


def test_fixed_target_times_are_rounded_up_and_say_so(folder):
    seed = ue.load(folder, summary=True).seed[0]
    record = ue.Record(best_at=[1, 10, 100])
    runs = ue.simulate(
        ue.CGA(8, border="1/n"), ue.OneMax(20), RUNS, seed, max_evaluations=BUDGET, record=record
    )
    coarse, exact = (ue.fixed_target(results, targets=range(21))[:21] for results in (runs, folder))
    assert (coarse["median"] >= exact["median"]).all() and (coarse["median"] > exact["median"]).any()
    assert coarse.expected_running_time[20] == pytest.approx(runs.summary()["expected_running_time"])
    labels = [ue.plot_fixed_target(results).axes[0].get_ylabel() for results in (runs, folder)]
    assert ["checkpoints" in label for label in labels] == [True, False]


def test_fixed_budget_shows_quartiles_and_ends_at_the_budget(folder, points):
    figure, table = ue.plot_fixed_budget(folder), ue.fixed_budget(folder)
    own = points[(points.m == 200) & (points.best_at <= BUDGET)]
    ordered = np.sort(own.pivot(index="best_at", columns="run", values="best_so_far"), axis=1)
    assert (table[table.series == "m = 200"][["low", "median", "high"]] == ordered[:, [5, 10, 15]]).all(
        axis=None
    )
    assert (lines(figure)["m = 200"] == np.column_stack([range(1, BUDGET + 1), ordered[:, 10]])).all()
    assert lines(figure)[CUT_OFF].tolist() == [[BUDGET, ordered[-1, 10]]]
    band = figure.axes[0].collections[-1].get_paths()[0].vertices
    assert set(band[band[:, 0] == BUDGET, 1]) == set(ordered[-1, [5, 15]])


def test_the_variance_ends_at_the_budget_too(folder):
    drawn = lines(ue.plot_variance(folder))["m = 200"]
    assert drawn[:, 0].tolist() == [0, 50] and drawn[0, 1] == 5 > drawn[1, 1]


@pytest.mark.parametrize(("stop_code", "medians"), [(1, [2, 5]), (0, [2, 2, 2])])
def test_only_a_run_that_converged_keeps_its_last_variance(folder, stop_code, medians):
    runs = dataclasses.replace(
        runs_of(*next(Selection.of(folder).read("variance"))),
        iterations=np.array([10, 20, 60]),
        stop_codes=np.full(3, stop_code),
        success=np.ones(3, bool),
        variance=np.repeat([[1.0], [2], [5]], 3, axis=1),
    )
    (axes,) = ue.plot_variance(runs).axes
    assert axes.lines[0].get_ydata().tolist() == medians
    assert ("still going" in axes.get_ylabel().replace("\n", " ")) == (stop_code == 1)


@pytest.mark.parametrize("targets", [None, [12, 15.5, 20]])
def test_the_ecdf_is_the_share_of_targets_reached(folder, points, targets):
    drawn = lines(ue.plot_ecdf(folder, targets=targets))
    for m, own in points[points.best_at <= BUDGET].groupby("m"):
        reached = np.mean([own.best_so_far >= target for target in targets or [20]], axis=0)
        shares = pd.Series(reached).groupby(own.best_at.to_numpy()).mean()
        x, y = drawn[f"m = {m}"].T
        assert np.append(0, y)[np.searchsorted(x, shares.index, "right")] == pytest.approx(shares)
    assert drawn[CUT_OFF][0, 0] == BUDGET


def test_runtimes_are_to_the_optimum_unless_convergence_is_asked_for():
    runs = ue.simulate(ue.CGA(10), ue.OneMax(20), 200)
    for until, share, words in ((None, runs.success.mean(), "optimum"), ("convergence", 1, "any point")):
        (axes,) = ue.plot_runtimes(runs, until=until).axes
        assert axes.lines[0].get_ydata()[-1] == share and words in axes.get_ylabel()
    assert runs.success.mean() < 0.9
    assert "any point" in ue.plot_runtimes(dataclasses.replace(runs, success=None)).axes[0].get_ylabel()


def test_cut_offs_are_marked_where_they_kept_runs_from_a_target(folder):
    record = ue.Record(best_at=[1, 10, 100])
    runs = ue.simulate(ue.CGA(8, border="1/n"), ue.OneMax(20), RUNS, max_evaluations=10, record=record)
    runs = dataclasses.replace(runs, success=None, stop="budget")
    assert CUT_OFF not in lines(ue.plot_ecdf(folder, targets=[5]))
    assert lines(ue.plot_ecdf(runs, targets=[20]))[CUT_OFF].tolist() == [[10, 0]]
    assert lines(ue.plot_fixed_target(runs, targets=[5, 20]))[CUT_OFF].tolist() == [[20, 10]]


@pytest.mark.parametrize(
    "plot", ["ecdf", "runtimes", "fixed_budget", "best_so_far", "fixed_target", "variance"]
)
def test_plots_take_axes_labels_and_whatever_load_returns(folder, points, plot):
    plot = getattr(ue, f"plot_{plot}")
    expected = lines(plot(folder))
    assert CUT_OFF in expected
    for results in (ue.load(folder), ue.load(folder, summary=True), points):
        figure = Figure()
        spare, axes = figure.subplots(2)
        assert plot(results, ax=axes, labels=["$a$", "_b"]) is figure and not spare.lines
        assert [text.get_text().strip() for text in axes.get_legend().get_texts()] == [
            r"\$a\$",
            "_b",
            CUT_OFF,
        ]
        np.testing.assert_array_equal(lines(figure)[" _b"], expected["m = 200"])


def test_a_frame_chooses_cells_and_runs_and_keeps_its_changes(folder):
    runs = ue.load(folder).query("m == 8 and success")
    axes = Figure().subplots()
    for factor in (1, 2):
        ue.plot_ecdf(runs.assign(evaluations=factor * runs.evaluations), ax=axes)
        assert axes.lines[-1].get_xydata()[-1].tolist() == [factor * runs.evaluations.max(), 1]
    assert "m = 8" in axes.lines[0].get_label() and axes.lines[0].get_color() != axes.lines[1].get_color()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder: ue.plot_ecdf(folder, labels=["one"]), "1 labels were given for 2"),
        (lambda folder: ue.plot_ecdf(folder, labels=["a", "a"]), "must differ"),
        (lambda folder: ue.plot_ecdf(folder, labels={"m = 9": "a"}), "did you mean 'm = 8'"),
        (lambda folder: ue.plot_ecdf(folder, ax=Figure().subplots(2)), "ax must hold 1"),
        (lambda folder: ue.plot_ecdf(folder, until="convergence"), 'stop="converged" only'),
        (lambda folder: ue.plot_ecdf(ue.load(folder).query("m == 1")), "no results"),
        (lambda folder: ue.plot_ecdf(pd.read_csv(folder / "summary.csv")), "does not name its sweep"),
        (lambda folder: ue.plot_ecdf(3), "not int"),
        (lambda folder: ue.plot_fixed_target(folder, targets=range(2000)), "at most 1,000"),
        (lambda folder: ue.plot_frequencies(ue.load(folder)), "no frequencies"),
    ],
)
def test_mistakes(folder, call, message):
    with pytest.raises(ue.InputError, match=message):
        call(folder)


def test_curves_are_exported(uedas, folder, points, tmp_path):
    assert uedas("export", folder, "--curve", "best_so_far", "--out", tmp_path / "curves.csv")[0] == 0
    names = ["m", "run", "best_at", "best_so_far"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "curves.csv")[names], points[names])


@pytest.mark.slow
def test_the_commands_draw_all_kinds_without_jax_or_pyplot(folder, tmp_path):
    script = f"""
import sys, matplotlib
before = dict(dict.items(matplotlib.rcParams))
from uedas_jax.cli import main
for command in "plot --json --out .", "compare", "export --format latex --out table.tex":
    assert main([*command.split(), {str(folder)!r}]) == 0
assert not {{"jax", "matplotlib.pyplot"}} & sys.modules.keys()
assert dict(dict.items(matplotlib.rcParams)) == before
"""
    out = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, stdout=subprocess.PIPE
    ).stdout
    drawn = [name for name in json.loads(out.splitlines()[0])["files"] if name.endswith(".png")]
    assert drawn == ["curves.png", "ecdf.png", "fixed-budget.png", "fixed-target.png", "variance.png"]


def test_a_fresh_notebook_shows_its_figures(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(Path(__file__).parents[2] / "experiments" / "comparison.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=None, startup_timeout=600)
    plots = [cell for cell in notebook.cells if cell.cell_type == "code" and "ue.plot_" in cell.source]
    assert len(plots) == 3 and "pyplot" not in plots[0].source + plots[1].source
    for cell in plots:
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == 1
