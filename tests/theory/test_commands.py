import json
import shutil
import subprocess
import sys
from pathlib import Path

import bound_gaps
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from significance import LEVEL

import uedas_jax as ue
from uedas_jax.report.success_curves import plot_success_curves
from uedas_jax.studies.success_curves import PAPER_FIGURES

FIGURES = Path(__file__).parents[2] / "figures"


def committed(name):
    return pd.read_csv(FIGURES / f"{name}.csv")


def test_bound(uedas):
    result = json.loads(uedas("bound", "pbil", "--n", 100, "--alpha", 0.05, "--json")[1])
    assert result["lower_bound"] == pytest.approx(0.998108874426)
    assert result["log10_one_minus_paper_bound"] == pytest.approx(-0.419706009164)
    assert "1 - 7.039e-48" in uedas("bound", "cga", "--n", 100, "--m", 1000)[1]
    _, out, err = uedas("bound", "cga", "--n", 2000, "--m", 2)
    assert "3.823e-581" in out and "Nothing is guaranteed" in err
    weights = ",".join(map(str, range(1, 40)))
    assert (
        "a proved lower bound"
        in uedas("bound", "cga", "--problem", "linear", "--weights", weights, "--m", 2)[1]
    )


def test_size(uedas):
    result = json.loads(uedas("size", "cga", "--n", 100, "--confidence", 0.99, "--json")[1])
    assert (result["m"], result["paper_m"]) == (82, 82)
    # The ratio is 0.01574651…, and printing must not round it up.
    out = uedas("size", "pbil", "--n", 100, "--tournaments", 2, "--confidence", 0.9)[1]
    assert "0.0157465\n" in out and "0.0314930\n" in out
    assert "beyond what can be simulated" in uedas("size", "cga", "--problem", "binval", "--n", 100)[2]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bound cga --n 9 --m 4 --border 1/n", "borders"),
        ("size cga --n 9 --initial 0.3", "initial frequency to be ½"),
        ("size cga --n 9 --confidence 95", "between 0 and 1"),
        ("reproduce figure3", "did you mean"),
        ("reproduce --runs 0", "runs must be at least 1"),
        ("reproduce --graphs 1e9", "graphs must be at most"),
        ("reproduce table --redraw --out .", "cannot draw from"),
        ("reproduce --out taken", "is a file"),
        ("reproduce --redraw", "no CSV file"),
        ("reproduce figure1 --redraw --out .", "have no algorithm"),
        ("reproduce figure2 --redraw --out .", "figure2.csv"),
    ],
)
def test_mistakes(uedas, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    Path("taken").touch()
    for name in ("figure1.csv", "table_vii_1.csv"):
        Path(name).write_text("a,b\n1,2\n")
    status, out, err = uedas(*command.split())
    assert (status, out) == (2, "") and cause in err and err.count("\n") <= 2


def test_closed_forms_and_redrawing_need_no_jax(tmp_path):
    for name in ("figure2.csv", "table_vii_1.csv"):
        shutil.copy(FIGURES / name, tmp_path)
    script = """
import sys
from uedas_jax.cli import main
for command in "bound cga --n 9 --m 4", "size pbil --problem binval --n 9", "reproduce --redraw --out .":
    assert main(command.split()) == 0
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "figure2.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "table_vii_1.md").read_text() == (FIGURES / "table_vii_1.md").read_text()


def test_reproduce_gives_the_committed_figure(uedas, tmp_path):
    status, out, _ = uedas("reproduce", "figure1", "--out", tmp_path / "new")
    assert status == 0 and all(Path(line).stat().st_size for line in out.splitlines())
    frame = pd.read_csv(tmp_path / "new" / "figure1.csv")
    pd.testing.assert_frame_equal(frame, committed("figure1"), rtol=1e-7)
    row = frame.iloc[3]
    assert ue.simulate(ue.CGA(row.m), ue.OneMax(row.n), row.runs, row.seed).success.mean() == row.success_rate


@pytest.mark.parametrize(("name", "size"), [("figure1", "m"), ("figure2", "alpha")])
def test_committed_curves_are_right(reference, name, size):
    frame = committed(name)
    for row, point in zip(frame.itertuples(), PAPER_FIGURES[name], strict=True):
        assert (row.paper_bound, row.lower_bound) == pytest.approx(
            (ue.paper_bound(*point), ue.lower_bound(*point))
        )
    assert (frame.lower_bound <= frame.success_high).all() and not frame.budget_hits.any()
    independent = pd.DataFrame(reference["simulated_onemax"]["rows"]).iloc[:, :4]
    both = frame.merge(
        independent.set_axis(["algorithm", "n", size, "rate"], axis=1).astype({size: frame[size].dtype})
    )
    assert len(both) >= 16
    for rates in both[["success_rate", "rate"]].to_numpy():
        assert stats.fisher_exact(np.rint(1000 * np.array([rates, 1 - rates]))).pvalue > LEVEL


def test_the_figure_draws_its_data():
    frame = committed("figure2")
    for axes, (n, rows) in zip(plot_success_curves(frame).axes, frame.groupby("n"), strict=True):
        assert f"n = {n}" in axes.get_title()
        for line, column in zip(axes.lines, ["success_rate", "paper_bound", "lower_bound"], strict=True):
            assert (line.get_xydata() == rows[["alpha", column]].to_numpy()).all()
        assert [line.get_linestyle() for line in axes.lines[:2]] == ["-", ":"]


def test_the_gap_figure_shows_where_formula_22_fails():
    frame = committed("bound_gaps")
    rows = frame[(frame.scan == "n") & (frame.n == 12)].drop(columns="scan").reset_index(drop=True)
    pd.testing.assert_frame_equal(bound_gaps.measure([12], [2, 4]), rows[:2], rtol=0.03)
    truth = frame.exact.fillna(frame.estimate)
    assert (frame.lower_bound <= truth).all()
    assert frame[frame.paper_bound > truth].groupby("m").n.min().to_dict() == {2: 7, 4: 60, 6: 150}
    ratios = bound_gaps.draw(frame).axes[1].lines[1].get_xydata()
    assert dict(ratios)[7] == pytest.approx(0.090479383747385 / 0.08839727947313)
