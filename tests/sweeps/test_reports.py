import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.report.panels import CUT_OFF, FAILED
from uedas_jax.report.style import save_figure
from uedas_jax.report.success_curves import plot_success_curves
from uedas_jax.report.tables import save_csv
from uedas_jax.results.spreadsheets import as_cell
from uedas_jax.sweeps import exports
from uedas_jax.theory.sizing import guaranteed_size

STUDY = {
    "runs": 300,
    "variables": {"c": {"from": 0.25, "to": 2, "step": 0.125}},
    "problem": {"name": "onemax", "n": [4, 16]},
    "algorithm": {"name": "cga", "m": "even(2 + c * n + c * 4)"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    ue.sweep(STUDY, folder)
    return folder


def test_curves_show_the_rates_and_the_bounds(folder):
    (axes,) = ue.plot_curves(folder, x="m").axes
    drawn = [set(zip(*line.get_data(), strict=True)) for line in axes.lines]
    assert len(drawn) == 6 and len(axes.collections) == 2
    for _, own in ue.load(folder, summary=True).groupby("n"):
        for name in ("success_rate", "lower_bound", "paper_bound"):
            assert set(zip(own.m, own[name], strict=True)) in drawn


def test_the_heat_map_has_every_combination(folder):
    image = ue.plot_heatmap(folder).axes[0].images[0].get_array()
    rates = ue.load(folder, summary=True).set_index(["n", "m"]).success_rate
    sizes = [[(n, 2 * int((3 + c * (n + 4)) / 2)) for c in np.arange(2, 17) / 8] for n in (4, 16)]
    assert image.tolist() == [[rates[cell] for cell in row] for row in sizes]


def test_the_scaling_plot_fits_the_exponent(folder):
    summary = ue.load(folder, summary=True)
    legend = ue.plot_scaling(summary.assign(own=3 * summary.n**1.5), y="own").axes[0].get_legend()
    assert {text.get_text().split(", ")[1] for text in legend.get_texts()} == {"slope 1.50"}


def marked(axes, kind):
    """The points that have a value, and the x of those that have none."""
    lines = [line for line in axes.lines if line.get_label().startswith(kind)]
    points = {tuple(point) for line in lines if line.get_label() == kind for point in line.get_xydata()}
    return points, {x for line in lines if line.get_label() != kind for x in line.get_xdata()}


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """With m = 2 nearly all runs fail at n = 16, and with m = 400 all are cut off there."""
    study = STUDY | {
        "variables": {},
        "algorithm": {"name": "cga", "m": [2, 40, 400]},
        "max_evaluations": 4000,
    }
    with pytest.warns(ue.CutOffWarning):
        return ue.sweep(study, tmp_path_factory.mktemp("failures"))


def test_scaling_does_not_show_failure_as_speed(failures):
    (axes,) = ue.plot_scaling(failures).axes
    curves = {line.get_label().split(",")[0]: line for line in axes.lines}
    assert np.isnan(curves["m = 2"].get_ydata()[1]) and "success 0–" in curves["m = 2"].get_label()
    assert (curves["m = 40"].get_ydata() == failures.query("m == 40").median_evaluations_to_optimum).all()
    assert 16 in marked(axes, FAILED)[1] & marked(axes, CUT_OFF)[1]
    assert axes.get_ylabel().split() == "median evaluations to converge to the optimum".split()

    (axes,) = ue.plot_scaling(failures, y="median_evaluations").axes
    assert "to any point" in axes.get_ylabel()
    assert marked(axes, FAILED)[0] >= {
        (row.n, row.median_evaluations) for row in failures.query("m == 2").itertuples()
    }


def test_scaling_falls_back_on_the_expected_running_time(failures):
    runs = ue.load(failures.attrs["sweep"]).query("m == 40")
    assert "expected" in ue.plot_scaling(runs.assign(success=runs.run < 9)).axes[0].get_ylabel()


def test_cut_offs_are_marked_on_every_figure(failures):
    cut = failures[failures.budget_hits > 0]
    assert 0 < len(cut) < 3
    assert marked(ue.plot_curves(failures).axes[0], CUT_OFF)[0] == set(
        zip(cut.m, cut.success_rate, strict=True)
    )
    assert marked(ue.plot_heatmap(failures).axes[0], CUT_OFF)[0] == {(2, n // 16) for n in cut.n}
    assert {n for n, _ in marked(ue.plot_needed(failures).axes[0], CUT_OFF)[0]} == set(cut.n)
    frame = pd.read_csv(Path(__file__).parents[2] / "figures" / "figure1.csv")
    frame.loc[0, "budget_hits"] = 1
    assert marked(plot_success_curves(frame).axes[0], CUT_OFF)[0] == {(frame.alpha[0], frame.success_rate[0])}


@pytest.mark.parametrize(("plot", "count"), [("curves", 2), ("scaling", 3), ("heatmap", 1), ("needed", 1)])
def test_summary_plots_take_axes_and_labels(failures, plot, count):
    figure, labels = Figure(), ["first", "second", "third"][:count]
    spare, axes = figure.subplots(2)
    assert getattr(ue, f"plot_{plot}")(failures, ax=axes, labels=labels) is figure and not spare.has_data()
    texts = [axes.get_title(), *(text.get_text() for text in axes.get_legend().get_texts())]
    assert {text.split(",")[0] for text in texts} >= set(labels)


def test_unfinished_cells_are_left_out(failures, tmp_path):
    shutil.copytree(failures.attrs["sweep"], tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["cells"][0]["runs"] += 1
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="unfinished"):
        assert len(ue.compare(ue.load(tmp_path))) == 1 + 3


def test_plot_finds_the_needed_size(uedas, folder, tmp_path):
    status, out, _ = uedas("plot", folder, "--out", tmp_path, "--target", 0.96, "--json")
    names = [Path(path).name for path in json.loads(out)["files"]]
    assert status == 0 and names[:5] == [
        "curves.png",
        "heatmap.png",
        "scaling.png",
        "needed.png",
        "needed.csv",
    ]
    summary = ue.load(folder, summary=True)
    for row in pd.read_csv(tmp_path / "needed.csv").itertuples():
        own = summary[summary.n == row.n]
        assert row.low < row.needed == own.m[own.success_rate >= 0.96].min() <= row.high
        assert row.proved == guaranteed_size(ue.CGA(2), ue.OneMax(row.n), 0.96)


@pytest.mark.parametrize(("name", "power"), [("mu", 1), ("eta", -1)])
def test_needed_knows_a_users_own_size_or_rate(folder, tmp_path, name, power):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for cell in manifest["cells"]:
        old = cell["parameters"]
        cell["parameters"] = {"algorithm": "absent:Own", name: old.pop("m") ** power}
        cell["parameters"] |= {key: old[key] for key in ("problem", "n")}
        cell |= {"origins": [{}], "bounds": {}, "settings": cell["settings"] | {"algorithm_content": "0"}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    own, built_in = (ue.plot_needed(place).axes[0].lines[0].get_ydata() for place in (tmp_path, folder))
    assert own == pytest.approx(built_in**power)


@pytest.mark.parametrize(
    ("options", "formulas", "size"),
    [
        (lambda m: {"algorithm": "umda", "best": m, "of": 2 * m}, {"best": "of / 2"}, "of"),
        (lambda m: {"algorithm": "umda", "best": m, "of": 2 * m}, {"of": "2 * best"}, "best"),
        (lambda m: {"algorithm": "umda", "best": m, "of": 100}, {}, "best"),
        (lambda m: {"algorithm": "pbil", "alpha": 0.5, "tournaments": m}, {}, "tournaments"),
    ],
)
def test_needed_follows_what_is_swept_and_bounds_only_a_size(
    uedas, folder, tmp_path, options, formulas, size
):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for cell in manifest["cells"]:
        old = cell["parameters"]
        cell["parameters"] = options(old["m"]) | {key: old[key] for key in ("problem", "n")}
        # The size that leads is itself a formula of the variable c.
        cell["origins"] = [{"c": way["c"], size: way["m"]} | formulas for way in cell["origins"]]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert uedas("plot", tmp_path, "--kind", "needed")[0] == 0
    table, of_cga = pd.read_csv(tmp_path / "needed.csv"), ue.plot_needed(folder).numbers
    assert set(table.parameter) == {size} and table.proved.isna().all() and of_cga.proved.notna().all()
    assert table.needed.tolist() == [options(m)[size] for m in of_cga.needed]


@pytest.mark.parametrize(
    "options",
    [
        lambda m: {"algorithm": "ea", "comma": m < 12},
        lambda m: {"algorithm": "ea", "rate": 1 / m},
        # Success falls as these grow, and they are sizes all the same: the smallest is enough.
        lambda m: {"algorithm": "smartrestart", "m": 100 - m},
        lambda m: {"algorithm": "umda", "best": 100 - m, "of": 100},
    ],
)
def test_needed_guesses_nothing_about_a_built_in(uedas, folder, tmp_path, options):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for cell in manifest["cells"]:
        old = cell["parameters"]
        cell["parameters"], cell["origins"] = options(old["m"]) | {"problem": "onemax", "n": old["n"]}, [{}]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    status, _, message = uedas("plot", tmp_path, "--kind", "needed", "--target", 0.9)
    assert status == 2 and "nothing to draw" in message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot --kind heetmap", "did you mean 'heatmap'"),
        ("plot --x problem", "cannot be an axis"),
        ("plot --y sucess_rate", "did you mean 'success_rate'"),
        ("plot --kind needed --target 0", "nothing to draw"),
        ("plot --kind fixed-budget", "Put best_at = "),
        ("export --format latex --runs 3", "goes with --format csv or ioh"),
        ("export --format json", "the choices are csv, ioh"),
    ],
)
def test_mistakes(uedas, folder, arguments, message):
    status, _, error = uedas(*arguments.split(), folder)
    assert status == 2 and message in error


def test_the_csv_export_holds_every_run(uedas, tmp_path):
    store = Path(__file__).parent / "format_1" / "store"
    assert uedas("export", store, "--out", tmp_path / "runs.csv")[0] == 0
    written, loaded = pd.read_csv(tmp_path / "runs.csv", dtype={"best_fitness": str}), ue.load(store)
    names = ["seed", "n", "run", "success", "iterations", "evaluations", "best_evaluation"]
    assert_frame_equal(written[names], loaded[names])
    assert list(map(int, written.best_fitness)) == loaded.best_fitness.tolist()


def test_a_folder_of_the_first_release_is_drawn_and_tabulated(uedas, tmp_path):
    store = Path(__file__).parent / "format_1" / "store"
    status, out, _ = uedas("plot", store, "--out", tmp_path)
    assert status == 0 and {"curves.png", "ecdf.png"} <= {Path(path).name for path in out.splitlines()}
    assert uedas("export", store, "--format", "latex", "--out", tmp_path / "table.tex")[0] == 0
    assert r"100.0 [29.2, 100.0] & 58 [0, $\infty$]$^\dagger$" in (tmp_path / "table.tex").read_text()


def test_the_summary_is_never_replaced(uedas, folder):
    before = (folder / "summary.csv").read_bytes()
    for command in ("plot --kind needed --out {}.png", "compare --out {}.csv", "export --out {}.csv"):
        status, _, error = uedas(*(word.format(folder / "summary") for word in command.split()), folder)
        assert status == 2 and "own summary" in error
    assert (folder / "summary.csv").read_bytes() == before


def test_a_figure_that_fails_keeps_the_old_file(tmp_path):
    figure = Figure()
    save_figure(figure, tmp_path / "figure.svg")
    before = (tmp_path / "figure.svg").read_bytes()
    figure.suptitle(r"$\nonsense$")
    with pytest.raises(ValueError, match="nonsense"):
        save_figure(figure, tmp_path / "figure.svg")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_saved_numbers_hide_rounding_errors(tmp_path):
    numbers = np.array([np.pi * 1e-30, 1 / 3, 0.09375])
    frame = pd.DataFrame(
        {"seed": 2**60 + 1, "text": "=a", "less": numbers * (1 - 1e-13), "more": numbers * (1 + 1e-13)}
    )
    save_csv(frame, tmp_path / "data.csv")
    texts = ("3.1415927e-30", "0.33333333", "0.09375")
    assert (tmp_path / "data.csv").read_text().split()[1:] == [
        f"{2**60 + 1},'=a,{text},{text}" for text in texts
    ]


def test_text_is_never_a_formula():
    assert list(map(as_cell, ["=cmd()", "-graph.txt", "1/n", -1])) == ["'=cmd()", "'-graph.txt", "1/n", -1]


def test_a_huge_fitness_is_written_in_full():
    assert as_cell(10**5000) == "1" + "0" * 5000


@pytest.mark.slow
def test_iohinspector_finds_the_same_runs_and_best_values(uedas, tmp_path, monkeypatch):
    import iohinspector

    monkeypatch.setattr(exports, "_BITS_AT_ONCE", 3000)
    study = {"runs": 25, "problem": {"name": "onemax", "n": 16}, "algorithm": {"name": "cga", "m": [10, 20]}}
    summary = ue.sweep(study, tmp_path)
    assert uedas("export", tmp_path, "--format", "ioh")[0] == 0
    manager = iohinspector.DataManager()
    manager.add_folder(str(tmp_path / "ioh"))
    overview, curves = manager.overview.to_pandas(), manager.load(monotonic=False).to_pandas()
    assert len(overview) == 50
    for m, seed in zip(summary.m, summary.seed, strict=True):
        record = ue.Record(best_at=range(1, 1001))
        runs = ue.simulate(ue.CGA(m), ue.OneMax(16), 25, seed, record=record)
        own = overview[overview.algorithm_name == f"cga(m={m})"].sort_values("run_id")
        assert own.best_y.tolist() == runs.best_fitness.tolist()
        assert own.evals.tolist() == runs.evaluations.tolist()
        for run, data_id in enumerate(own.data_id):
            curve = curves[curves.data_id == data_id]
            assert curve.raw_y.tolist() == runs.best_so_far[run, curve.evaluations - 1].tolist()
            assert curve.evaluations[curve.raw_y.idxmax()] == runs.best_evaluation[run]
    assert "already exists" in uedas("export", tmp_path, "--format", "ioh")[2]

    shutil.rmtree(tmp_path / "ioh")
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace(f'"seed": {seed}', f'"seed": {seed + 1}'))
    status, _, error = uedas("export", tmp_path, "--format", "ioh")
    assert status == 2 and "than are stored" in error and not (tmp_path / "ioh").exists()
