"""Folders that earlier releases wrote."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.store.faults import known_fault
from uedas_jax.sweeps.study import read_study

FIXTURE = Path(__file__).parent / "format_1"


def test_a_store_of_format_version_1_opens(tmp_path):
    """The folder was written by release 0.1.0, and expected.csv by `simulate` itself. Never rewrite them."""
    expected = pd.read_csv(FIXTURE / "expected.csv", dtype=str)
    frame = ue.load(FIXTURE / "store")
    assert_frame_equal(frame[expected.columns].map(str).astype(str), expected)
    summary = pd.read_csv(FIXTURE / "store" / "summary.csv")
    summary["lower_bound"] = summary.lower_bound.mask(summary.budget_hits > 0)
    names = ["seed", "runs", "success_rate", "success_interval_low", "median_evaluations", "lower_bound"]
    assert_frame_equal(ue.load(FIXTURE / "store", summary=True)[names], summary[names])

    later = shutil.copytree(FIXTURE / "store", tmp_path / "later")
    (later / "manifest.json").write_text('{"format_version": 4}')
    with pytest.raises(ue.InputError, match="needs a newer"):
        ue.load(later)


def test_a_store_of_format_version_2_opens_and_is_extended(tmp_path):
    """The folder is from release 0.2.0, and expected.csv from its sweep of 8 runs. Never rewrite them."""
    fixture = FIXTURE.with_name("format_2")
    expected = pd.read_csv(fixture / "expected.csv", converters={"variance": float})

    def check(folder, runs):
        frame = ue.load(folder).merge(ue.load(folder, curve="variance")[["cell", "run", "variance"]])
        frame = frame.astype(dict.fromkeys(["cell", "stop_reason"], str))
        assert frame[expected.columns].to_dict("list") == expected[expected.run < runs].to_dict("list")

    folder = shutil.copytree(fixture / "store", tmp_path / "store")
    check(folder, 5)
    study = json.loads((folder / "manifest.json").read_text())["study"]
    with pytest.warns(ue.CutOffWarning):
        ue.sweep(study | {"runs": 8}, folder)
    check(folder, 8)
    assert len(pd.read_parquet(folder / "pieces", columns=["run"])) == 8 * expected.cell.nunique()


def test_a_store_of_format_version_3_opens_and_is_extended(tmp_path, monkeypatch):
    """The folder, with its states, and expected.csv are from version 0.3.0.dev0. Never rewrite them."""
    fixture = FIXTURE.with_name("format_3")
    expected = pd.read_csv(fixture / "expected.csv")
    monkeypatch.syspath_prepend(fixture)

    def loaded():
        return ue.load(folder, everything=True, curve="curve")[expected.columns].to_dict("list")

    folder = shutil.copytree(fixture / "store", tmp_path / "store")
    assert loaded() == expected.query("max_evaluations == 200_001").to_dict("list")
    study = json.loads((folder / "manifest.json").read_text())["study"]
    with pytest.warns(ue.CutOffWarning):  # another JAX may trace the measures differently
        ue.sweep(study | {"runs": 7, "max_evaluations": 240_000}, folder, accept_edits=True)
    assert loaded() == expected.to_dict("list")
    cells = json.loads((folder / "manifest.json").read_text())
    assert [cell["family"] for cell in cells["cells"]] == [cell["family"] for cell in cells["earlier_cells"]]


def test_a_folder_of_the_first_stream_is_read_but_not_extended_or_replayed(uedas, tmp_path):
    folder = shutil.copytree(FIXTURE / "store", tmp_path / "store")
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    with pytest.raises(ue.InputError, match=r"(?s)random-stream version 1.*another folder.*still works"):
        ue.sweep(json.loads(before[folder / "manifest.json"])["study"], folder)
    assert before == {path: path.read_bytes() for path in folder.rglob("*.*")}
    status, _, message = uedas("export", folder, "--format", "ioh")
    assert status == 2 and "cannot replay" in message
    assert uedas("export", folder, "--format", "csv")[0] == 0
    assert len(pd.read_csv(folder / "runs.csv")) == len(ue.load(folder))

    manifest = json.loads(before[folder / "manifest.json"])
    manifest["cells"][0]["settings"]["n"] = 1024
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning, match="rare bits in bursts"):
        ue.load(folder)


@pytest.mark.parametrize(
    ("options", "least_n"),
    [
        ({"name": "cga", "m": 10}, 512),
        ({"name": "mmas", "rho": 0.5}, 1024),
        ({"name": "pbil", "alpha": 0.5}, 103),
        ({"name": "pbil", "alpha": 0.5, "tournaments": 8}, 64),
        ({"name": "umda", "best": 5, "of": 32}, 32),
    ],
)
def test_cells_that_the_first_stream_could_have_changed_are_named(options, least_n):
    found = read_study({"problem": {"name": "onemax", "n": [least_n - 1, least_n]}, "algorithm": options})
    small, large = found.entries.values()
    assert [n * found.cells[large.id].samples >= 1024 for n in (least_n - 1, least_n)] == [False, True]
    assert known_fault(1, [small]) is None and known_fault(2, [large]) is None
    assert "1 of 2 cells" in (note := known_fault(1, [small, large])) and note.endswith(f"n={least_n}")
