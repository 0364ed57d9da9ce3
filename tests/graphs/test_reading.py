import gzip

import networkx as nx
import pytest
from scipy.io import mmwrite

import uedas_jax as ue
from uedas_jax.graphs.listing import GraphNote

pytestmark = pytest.mark.filterwarnings("error::uedas_jax.graphs.listing.GraphNote")
PATH = {(1, 2): 3, (2, 4): -0.5}
NAMED = {("Lee, Ann", "NA"): 3, ("NA", "007"): -0.5}
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "graph.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return ue.read_graph(path, **options)

    return read_text


def edges_of(graph):
    return {
        (graph.labels[u], graph.labels[v]): w for (u, v), w in zip(graph.edges, graph.weights, strict=True)
    }


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", " \r\r").encode(),
        lambda text: gzip.compress(text.rstrip().encode()),
    ],
)
@pytest.mark.parametrize(
    ("text", "n", "edges"),
    [
        ("# Gset\n5 2 \n1 2 3\n# between\n4\t2  -0.5\n", 5, PATH),
        ("c DIMACS\np edge 5 2\nn 1 9\ne 1 2 3\ne 2 4 -.5\n", 5, PATH),
        ("p col 5 2\ne 1 2\ne 2 1\n", 5, {(1, 2): 1}),
        ("p edge 5 1\ne 1 2\ne 2 1\n", 5, {(1, 2): 1}),
        (f"{BANNER} real symmetric\n% c\n5 5 3\n2 1 3\n1 2 3\n4 2 -5e-1\n", 5, PATH),
        (f"{BANNER} pattern general\n3 3 2\n2 1\n1 2\n", 3, {(1, 2): 1}),
        ("1 2 3 # first\n2 1 3\n2 4 -0.5\n", 3, PATH),
        ("1 2 {'weight': 3}\n2 4 {'colour': 'red', 'weight': -0.5}\n", 3, PATH),
        ("# Nodes: 5 Edges: 2\n1\t2\t3\n2\t4\t-0.5\n", 5, PATH),
        ("sep=;\nWeight;From;To;Year\n3;1;2;1999\n;;;\n-0,5;2;4;2001\n", 3, PATH),
        (",left,right,edge_weight\n0,1,2,+3\n1,2,4,-0.5\n", 3, PATH),
        ('Source,Target,Type,Weight\n"Lee, Ann",NA,x,3\nNA, 007,,-0.5\n', 3, NAMED),
        ("Lee, Ann\tNA\t3\nNA\t007\t-0.5\n", 3, NAMED),
        ('"Lee, Ann" NA 3\nNA 007 -0.5\n', 3, NAMED),
        ("u,v\nv,w\n", 3, {("u", "v"): 1, ("v", "w"): 1}),
        ("0 0\n", 0, {}),
        ("1 0\n", 1, {}),
    ],
)
def test_files_as_people_save_them(read, save, text, n, edges):
    graph = read(save(text))
    assert (graph.n, edges_of(graph)) == (n, edges)


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_edgelist])
def test_what_networkx_writes(tmp_path, write):
    novel = nx.les_miserables_graph()
    write(novel, tmp_path / "novel.gz")
    found = {frozenset(pair): w for pair, w in edges_of(ue.read_graph(tmp_path / "novel.gz")).items()}
    assert found == {frozenset((u, v)): w for u, v, w in novel.edges(data="weight")}


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("to_matrix", [nx.to_numpy_array, nx.to_scipy_sparse_array])
def test_what_scipy_writes(tmp_path, to_matrix, symmetry):
    matrix = to_matrix(nx.karate_club_graph()) / 7
    mmwrite(tmp_path / "club.mtx", matrix, symmetry=symmetry)
    assert abs(ue.read_graph(tmp_path / "club.mtx").to_matrix() - matrix).max() < 1e-15


def test_gml_keeps_isolated_vertices_and_weights_called_value(read):
    edge = "edge [ source 1 target 2 value 3 ]"
    text = f'Creator "x"\ngraph\n[ node [ id 1 ] node [ id 2 ] node [ id 9 ] {edge} {edge} ]'
    graph = read(text, sum_duplicates=True)
    assert (graph.n, edges_of(graph)) == (3, {(1, 2): 6})


def test_options_settle_what_is_ambiguous(read):
    assert edges_of(read("3 2\n1 2\n2 3\n", format="gset")) == {(1, 2): 1, (2, 3): 1}
    assert len(read("4 2\n1 2\n2 3\n", format="snap").edges) == 3
    assert read("1 2 5 1999\n", weight=3).total_weight == 5
    assert read("2 1\n1 2 5\n", weight="none").total_weight == 1
    assert read("from,to,miles\na,b,5\n", weight="Miles").total_weight == 5
    assert read("who,whom\na,b\n", header=True).labels == ("a", "b")
    assert read("from,to\na,b\n", header=False).n == 4
    assert read(f"{BANNER} real general\n3 3 3\n1 2 3\n2 1 4\n3 1 1\n", sum_duplicates=True).total_weight == 8


@pytest.mark.parametrize(
    ("text", "n", "message"),
    [
        ("1 2\n7 7\n", 3, "1 self-loop"),
        ("who,whom\na,b\n", 4, "line 1.*--header"),
        ("from,to,miles\na,b,5\n", 2, "--weight 'miles'"),
        ("7,8\n007,8\n", 3, "'7' and '007' look alike"),
        ("# nothing\n", 0, "no edges"),
        ("A,B\nC,E\n", 4, "line 1.*--header"),
        ("Roads;;;\n;;;\nIn km\nFrom;To;WEIGHT;\na;b;1,5;\nb;c;2;\n", 3, "above the header on line 4"),
        ("Roads, 2024\nSource,Target\na,b\n", 6, "'Source' and 'Target' are read as vertices"),
        ("from,to\na,b\nfrom,to\nb,c\n", 5, "'from' and 'to' are read as vertices"),
    ],
)
def test_notes(read, text, n, message):
    with pytest.warns(GraphNote, match=message):
        assert read(text).n == n


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5 3\n1 2 1\n2 3 1\n", "promises 3 entries and the file has 2: it is cut short"),
        ("5 2\n1 2 1\n2 3", "line 3.*and a weight"),
        ("5 1\n1 2 1\n2 3 1\n", "correct the header"),
        ("p edge 5 3\ne 1 2\n", "cut short"),
        (f"{BANNER} pattern symmetric\n5 5 999999999999\n2 1\n", "cut short"),
        ("# Nodes: 3 Edges: 9\n1 5\n5 7\n", "cut short"),
        ("1000000000000 1\n1 2 1\n", "line 1.*limit"),
        ("p edge 1000000000000 0\n", "line 1.*limit"),
        (f"{BANNER} real general\n1000000000000 1000000000000 0\n", "line 2.*limit"),
        ("3 1\n\n1 4 1\n", "line 3.*1 to 3"),
        ("3 2\n1 2\n2 3\n", "line 1.*--format"),
        ("a b 1\n# c\nb a 2\n", r"\('a', 'b'\).*1 on line 1 and 2 on line 3.*--sum-duplicates"),
        (f"{BANNER} real general\n3 3 1\n1 2 3\n", r"not symmetric.*\(1, 2\).*--sum-duplicates"),
        (f"{BANNER} real general\n3 4 1\n1 2 3\n", "line 2.*square"),
        (f"{BANNER} complex hermitian\n3 3 0\n", "complex"),
        ("a,b,1\nb,c,nan\n", "line 2.*weight"),
        ("a,b,1e999\n", "weight inf on line 1"),
        ("a,b,1\nb,c\nc,d,1\n", "line 2.*3 fields"),
        ("a;b;1,500\n", "line 1.*ambiguous"),
        ("a;b;1.500\n", "line 1.*ambiguous"),
        ("1 2 5 1999\n", "line 1.*--weight"),
        ("from,to,cost,value\n", "both 'cost' and 'value'"),
        ("a,b\n#b,a\n", "line 2.*edge or a comment"),
        ('a,b\n"b,c\nc,d\n', "line 2.*quotation mark"),
        ("Network\na,b\nb,c\n", "line 1.*comment"),
        (",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n", "adjacency matrix"),
        ("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", "line 1.*adjacency matrix"),
        ("graph [ node [ id 1 ", "not valid GML"),
        ("<graphml><graph>", "not valid GraphML"),
        ("a,é\n".encode("latin-1"), "UTF-8"),
        ("1 2\n".encode("utf-16-le"), "UTF-8"),
        (gzip.compress(b"1 2\n" * 99)[:-9], "cut short"),
    ],
)
def test_mistakes_name_the_cause_and_the_line(read, text, message):
    with pytest.raises(ue.InputError, match=f"graph.txt: .*{message}"):
        read(text)
