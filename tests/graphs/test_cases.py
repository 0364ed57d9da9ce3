"""Small files in forms that people really save, each of which is easy to misread."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import uedas_jax as ue
from uedas_jax.graphs.listing import GraphNote

pytestmark = pytest.mark.filterwarnings("error::uedas_jax.graphs.listing.GraphNote")
CASES = Path(__file__).parent / "cases"

# The file, the options, and its vertices, edges and largest cut.
READ = [
    ("exponent.gml", {}, 3, 3, 0.75),
    ("missing-weight.gml", {"weight": "none"}, 3, 2, 2),
    ("default-for-all.graphml", {}, 3, 2, 7),
    ("first-column-not-an-end.csv", {"ends": "from_bus,to_bus"}, 3, 3, 11),
    ("first-column-not-an-end.csv", {"ends": (2, 3)}, 3, 3, 11),
    ("unnamed-index.csv", {}, 3, 3, 11),
    ("pandas-012-header.csv", {"header": True}, 3, 3, 11),
    ("pandas-012-header.csv", {"header": False}, 4, 4, 13),
    ("commented-header.txt", {}, 3, 3, 13),
    ("networkx-cost.edgelist", {}, 3, 3, 11),
    ("tuple-nodes.edgelist", {}, 4, 4, 4),
    ("r-write-table.txt", {}, 3, 3, 11),
    ("matrix-with-header.csv", {}, 5, 5, 4),
    ("pajek-counted.net", {}, 3, 2, 2),
    ("metis.graph", {}, 4, 6, 4),
    ("utf16.txt", {}, 3, 3, 12),
    ("cp1252.csv", {"encoding": "cp1252"}, 3, 3, 12),
    ("non-latin1-label.csv", {}, 2, 1, 1),
    ("directed.csv", {"sum_duplicates": True}, 3, 2, 8),
    ("miles.csv", {"weight": "miles"}, 3, 2, 7),
    ("header-with-zero.dat", {}, 6, 7, 18),
    ("header-with-zero.dat", {"format": "rudy"}, 6, 7, 18),
    ("r-matrix.csv", {}, 4, 4, 10),
    ("r-matrix.csv", {"format": "matrix"}, 4, 4, 10),
    ("two-mode.net", {}, 5, 4, 4),
]
REFUSED = {
    "missing-weight.gml": r"edge \(2, 3\) lacks the 'weight'",
    "nested.graphml": "2 graphs, nested",
    "first-column-not-an-end.csv": "--ends 'from_bus,to_bus'",
    "igraph.lgl": "an adjacency list",
    "bipartite.txt": "bipartite KONECT",
    "qubo.sparse": "QUBO.*--format rudy",
    "cp1252.csv": "--encoding",
    "empty.txt": "is empty",
    "directed.csv": "--sum-duplicates",
    "miles.csv": "--weight 'miles'.*--weight none",
}


def test_every_file_has_an_outcome():
    assert {path.name for path in CASES.iterdir()} == {name for name, *_ in READ} | set(REFUSED)


@pytest.mark.parametrize(("name", "options", "n", "edges", "cut"), READ)
def test_those_that_are_read(name, options, n, edges, cut):
    graph = ue.read_graph(CASES / name, **options)
    best = graph.cut(list(itertools.product((0, 1), repeat=graph.n))).max()
    assert (graph.n, len(graph.edges), best) == (n, edges, cut)


@pytest.mark.parametrize("name", REFUSED)
def test_those_that_are_refused(name):
    with pytest.raises(ue.InputError, match=f"{name}: .*{REFUSED[name]}"):
        ue.read_graph(CASES / name)


def test_those_that_get_a_note():
    with pytest.warns(GraphNote, match="pandas-012-header.csv: .*--header"):
        assert ue.read_graph(CASES / "pandas-012-header.csv").n == 4
    with pytest.warns(GraphNote, match="2 self-loops"):
        assert ue.read_graph(CASES / "qubo.sparse", "rudy").total_weight == -5


def test_names_are_spelled_right():
    names = ("Zürich", "Genève", "Köln")
    assert ue.read_graph(CASES / "utf16.txt").labels == names
    assert ue.read_graph(CASES / "cp1252.csv", encoding="cp1252").labels == names


def test_a_label_that_the_terminal_cannot_show_is_saved_and_printed(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "uedas_jax", "maxcut", "-", "--out", tmp_path / "sides.csv"],
        input=(CASES / "non-latin1-label.csv").read_bytes(),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert "'\\u0141ód\\u017a'" in done.stdout.decode("cp1252")
    assert "Łódź" in (tmp_path / "sides.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "flags", "options", "cut"),
    [
        ("directed.csv", ["--sum-duplicates"], {"sum_duplicates": True}, 8),
        ("miles.csv", ["--weight", "miles"], {"weight": "miles"}, 7),
        ("cp1252.csv", ["--encoding", "cp1252"], {"encoding": "cp1252"}, 12),
        ("first-column-not-an-end.csv", ["--ends", "2,3", "--header"], {"ends": "2,3", "header": True}, 11),
    ],
)
def test_every_command_takes_the_option_that_its_message_names(uedas, tmp_path, name, flags, options, cut):
    run = ["run", "cga", "--m", 10, "--runs", 50, "--json", "--problem", "maxcut", "--graph", CASES / name]
    for command, key in ((run, "best_fitness"), (["maxcut", CASES / name, "--json"], "cut")):
        status, _, error = uedas(*command)
        assert status == 2 and flags[0] in error
        assert json.loads(uedas(*command, *flags)[1])[key] == cut
    problem = {"name": "maxcut", "graph": str(CASES / name)} | options
    study = {"runs": 50, "problem": problem, "algorithm": {"name": "cga", "m": 10}}
    ue.sweep(study, tmp_path / "results")
    assert ue.load(tmp_path / "results")["best_fitness"].max() == cut


def test_a_note_is_one_line_in_any_command(uedas):
    path = CASES / "qubo.sparse"
    command = ["run", "cga", "--m", 10, "--runs", 50, "--problem", "maxcut", "--graph", path]
    status, _, notes = uedas(*command, "--format", "rudy")
    assert status == 0 and notes.startswith(f"{path}: dropped 2 self-loops, which no cut can cross\nRan on")
