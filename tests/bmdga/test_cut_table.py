import math
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest

import uedas_jax as ue
from uedas_jax.report.cut_table import pooled_differences, write_cut_table
from uedas_jax.scheduler.tiles import Tile
from uedas_jax.studies.cut_table import measure_cut_table

FIGURES = Path(__file__).parents[2] / "figures"


@pytest.fixture(scope="module", params=["measured", "committed"])
def table(request):
    return measure_cut_table() if request.param == "measured" else pd.read_csv(FIGURES / "table_vii_1.csv")


def test_every_cell_agrees_with_the_reference(table, reference):
    cells = {(Fraction(cell["p"]), cell["n"]): cell for cell in reference["table_VII_1"]["cells"]}
    assert len(table) == 50
    for row in table.itertuples():
        cell = cells[Fraction(row.p).limit_denominator(10), row.n]
        expected = cell["reproduced"].get(row.method, {"mean": row.p * math.comb(row.n, 2), "se": 0})
        assert abs(row.mean - expected["mean"]) <= 4 * math.hypot(row.standard_error, expected["se"]), row
        assert row.paper == cell["paper"][row.method]


def test_every_pooled_difference_agrees_with_the_reference(table, reference):
    pooled = pooled_differences(table).query("p.isna()")
    assert pooled.paper.round(2).tolist() == [0.59, 0.98, 0.88]
    for row in pooled.itertuples():
        cells = pd.DataFrame(
            cell["paired"][f"{row.method}-{row.versus}"] for cell in reference["table_VII_1"]["cells"]
        )
        error = math.hypot(*cells.se) / len(cells)
        assert abs(row.difference - cells["mean"].mean()) <= 4 * math.hypot(row.difference_error, error), row
        assert row.difference_error == pytest.approx(error * (1200 / 200) ** 0.5, rel=0.15)


def test_one_program_a_method_gives_the_committed_table(monkeypatch):
    programs, call = set(), Tile.call
    monkeypatch.setattr(Tile, "call", lambda tile: programs.add(tile.executable) or call(tile))
    committed = pd.read_csv(FIGURES / "table_vii_1.csv")
    assert measure_cut_table()["mean"].tolist() == pytest.approx(committed["mean"].tolist(), abs=1e-9)
    assert len(programs) == 3


def test_the_committed_table_is_redrawn_from_its_csv(tmp_path):
    write_cut_table(pd.read_csv(FIGURES / "table_vii_1.csv"), tmp_path)
    for name in ("table_vii_1.md", "table_vii_1.tex"):
        assert (tmp_path / name).read_text("utf-8") == (FIGURES / name).read_text("utf-8")
    assert (tmp_path / "table_vii_1.tex").read_text("utf-8").isascii()


def test_progress_rises_to_its_total():
    seen = []
    measure_cut_table(2, progress=lambda *at: seen.append(at))
    assert seen == sorted(seen) and seen[-1] == (40, 40)


def test_one_graph_has_no_standard_error():
    with pytest.raises(ue.InputError, match="graphs must be at least 2"):
        measure_cut_table(1)
