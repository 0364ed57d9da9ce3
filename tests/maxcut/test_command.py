import csv
import itertools
import json
import os
import signal

import networkx as nx
import pytest

from uedas_jax.maxcut.search import Search


@pytest.fixture
def petersen(tmp_path):
    names = ["=1+1", "007", "NA", "Lee, Ann", "$x$", *"abcde"]
    shape = nx.relabel_nodes(nx.petersen_graph(), dict(enumerate(names)))
    with (tmp_path / "people.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("source", "target"), *shape.edges, ("a", "a")])
    return tmp_path / "people.csv", shape


def test_json_gives_the_partition_by_label_and_the_bound(uedas, petersen):
    path, shape = petersen
    status, output, notes = uedas("maxcut", path, "--json", "--bound")
    result = json.loads(output)
    assert status == 0 and "1 self-loop" in notes
    assert [result[key] for key in ("vertices", "edges", "total_weight", "cut", "bound")] == [
        10,
        15,
        15,
        12,
        12,
    ]
    assert nx.cut_size(shape, [name for name in shape if result["partition"][name]]) == 12


def test_methods_are_compared_drawn_and_saved(uedas, petersen, tmp_path):
    path, shape = petersen
    out, plot = tmp_path / "sides.csv", tmp_path / "cuts.svg"
    status, output, _ = uedas("maxcut", path, "--method", "anneal,2dnn", "--out", out, "--plot", plot)
    assert status == 0 and output.count("best 12") == 2
    assert "anneal: 12" in plot.read_text() and "Mean cut" in plot.read_text()
    sides = dict(csv.reader(out.read_text().splitlines()))
    assert sides.pop("vertex") == "side" and "'=1+1" in sides
    assert nx.cut_size(shape, [name.lstrip("'") for name, side in sides.items() if side == "1"]) == 12


def test_ctrl_c_prints_and_saves_the_best_cut_so_far(uedas, petersen, tmp_path, monkeypatch):
    def press_once(search, share):
        if next(calls) == 0:
            os.kill(os.getpid(), signal.SIGINT)
        tick(search, share)

    calls, tick = itertools.count(), Search.tick
    monkeypatch.setattr(Search, "tick", press_once)
    path, shape = petersen
    status, output, _ = uedas("maxcut", path, "--steps", 2**26, "--json", "--out", tmp_path / "sides.json")
    result, sides = json.loads(output), json.loads((tmp_path / "sides.json").read_text())
    assert (status, result["stop_reason"]) == (130, "interrupted")
    assert nx.cut_size(shape, [name for name in shape if sides[name]]) == result["cut"] >= 10


def test_a_later_method_s_limit_is_checked_before_the_first_runs(uedas, tmp_path):
    (tmp_path / "graph").write_text("2000000 1\n1 2 1\n")
    status, output, error = uedas("maxcut", tmp_path / "graph", "--method", "all")
    assert (status, output, error.count("\n")) == (2, "", 1) and "replicas must be at most 50" in error


@pytest.mark.parametrize("text", ["0 0\n", "1 0\n"])
def test_a_graph_without_edges_has_cut_zero(uedas, tmp_path, text):
    (tmp_path / "graph").write_text(text)
    status, output, _ = uedas("maxcut", tmp_path / "graph", "--method", "all", "--bound")
    assert status == 0 and "0  (proved optimal)" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "missing.txt: No such file"),
        (["people.csv", "--method", "sa"], "unknown method"),
        (["people.csv", "--format", "gsett"], "did you mean 'gset'"),
        (["people.csv", "--out", "people.csv"], "overwrite"),
        (["people.csv", "--out", "nowhere/sides.csv"], "does not exist"),
        (["people.csv", "--plot", "cuts.gif"], "figure format"),
        (["people.csv", "--time-limit", "-1"], "time_limit"),
    ],
)
def test_mistakes_get_one_line_before_any_work(uedas, petersen, monkeypatch, arguments, message):
    monkeypatch.chdir(petersen[0].parent)
    status, output, error = uedas("maxcut", *arguments)
    assert (status, output, error.count("\n")) == (2, "", 1) and message in error
