import bz2
import gzip
import io
import itertools
import lzma

import pytest

import uedas_jax as ue
from uedas_jax.graphs.listing import GraphNote

pytestmark = pytest.mark.filterwarnings("error::uedas_jax.graphs.listing.GraphNote")
PATH = {(1, 2): 3, (2, 4): -0.5}
NAMED = {("Lee, Ann", "NA"): 3, ("NA", "007"): -0.5}
FROM_0 = {(0, 1): 3, (1, 3): -0.5}
SQUARE = ["0 3 0 0", "3 0 0 -0.5", "0 0 0 0", "0 -0.5 0 0"]
LETTERS = {("a", "b"): 3, ("b", "d"): -0.5}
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
        lambda text: bz2.compress(text.encode("utf-16")),
        lambda text: lzma.compress(text.encode()),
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
        ("a,b\n1,2\n2,3\n", 3, {(1, 2): 1, (2, 3): 1}),
        ("from,to\nZoë,a\nb,Zoe\u0308\n", 3, {("Zoë", "a"): 1, ("Zoë", "b"): 1}),
        ("u,v,w\n0,3,0\n3,0,1\n0,1,0\n", 3, {("u", "v"): 3, ("v", "w"): 1}),
        ("# weights are real\n1 2 3\n2 4 -0.5\n", 3, PATH),
        ("Lee, Ann;NA;3\nNA;007;-0,5\n", 3, NAMED),
        ("1 2\n2 3\n", 3, {(1, 2): 1, (2, 3): 1}),
        ("1 2 3\n2 3 4\n3 4 5\n", 4, {(1, 2): 3, (2, 3): 4, (3, 4): 5}),
        ("1 2.0 3\n2 4e+00 -0.5\n", 3, PATH),
        ("1 2 {'a b': {'weight': 9}, 'weight': np.int64(3)}\n2 4 {'weight': '-0.5', 'c': \"'}\"}\n", 3, PATH),
        ("% columns: w, from, to\n% 2024\n3 1 2\n-0.5 2 4\n", 3, PATH),
        ('"","V1","V2","V3"\n"1",1,2,3\n"2",2,4,-0.5\n', 3, PATH),
        ("3 2 110 2\n1 7 7 2\n1 7 7 1 3\n1 7 7 2\n", 3, {(1, 2): 1, (2, 3): 1}),
        ("*Network x\n*Vertices 5\n*Arcs\n1 2 3 c Blue\n*Edges :2\n2 4 -0.5\n", 5, PATH),
        ('*vertices 3\n2 "NA" 0.1 0.2\n1\t"Lee, Ann"\n3 007\n*matrix\n0 3 0\n3 0 -.5\n0 -.5 0\n', 3, NAMED),
        ("*Vertices 3\n*Edgeslist\n1 2 3\n", 3, {(1, 2): 1, (1, 3): 1}),
        ("\n".join(SQUARE), 4, FROM_0),
        ("\n".join(["a b c d", *SQUARE]), 4, LETTERS),
        ("\n".join(map(" ".join, zip("abcd", SQUARE, strict=True))), 4, LETTERS),
        (";a;b;c;d\nd;;-0,5\nc\na;;3\nb;3;;;-0,5\n", 4, LETTERS),
        (",a,b\na,0,3\nb,3,0\n", 2, {("a", "b"): 3}),
        (f"{BANNER[:-10]}array integer symmetric\n2 2\n0\n{2**53 + 1}\n0\n", 2, {(1, 2): 2**53 + 1}),
        ("1 0\n", 1, {}),
        ('"","V1","V2","V3"\n"1",0,3,0\n"2",3,0,5\n"3",0,5,0\n', 3, {(1, 2): 3, (2, 3): 5}),
        ('"X1" "X2" "X3"\n"c" 0 3 0\n"a" 3 0 5\n"b" 0 5 0\n', 3, {("c", "a"): 3, ("a", "b"): 5}),
        (
            "\n".join([",a,b,c,d", *(f"{i},{row.replace(' ', ',')}" for i, row in enumerate(SQUARE))]),
            4,
            LETTERS,
        ),
        (",V1,V2,V3\n1,1,2,3\n2,2,3,4\n3,3,4,5\n", 4, {(1, 2): 3, (2, 3): 4, (3, 4): 5}),
        ("*Vertices 4 2\n*Matrix\n0 3\n5 0\n", 4, {(1, 4): 3, (2, 3): 5}),
        ("*Vertices 3 1\n*Matrix\n0 3 0\n3 0 0\n0 0 0\n", 3, {(1, 2): 3}),
        ("4 6 0\n2 3 4\n1 3 4\n1 2 4\n1 2 3\n", 4, dict.fromkeys(itertools.combinations((1, 2, 3, 4), 2), 1)),
        ("1 2 0\n2 3 5\n3 4 6\n", 4, {(1, 2): 0, (2, 3): 5, (3, 4): 6}),
        ("\t1\t2\t3\n1\t\t5\t6\n2\t5\t\t7\n3\t6\t7\t\n", 3, {(1, 2): 5, (1, 3): 6, (2, 3): 7}),
    ],
)
def test_files_as_people_save_them(read, save, text, n, edges):
    graph = read(save(text))
    assert (graph.n, edges_of(graph)) == (n, edges)


def test_an_empty_line_is_a_vertex_in_metis(read):
    graph = read("% METIS\n5 2 001\n2 3\n1 3 4 -0.5\n% none\n\n2 -0.5\n\n")
    assert (graph.n, edges_of(graph)) == (5, PATH)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"1 2 3\n2 4 -0.5\n"))))
    assert edges_of(ue.read_graph("-")) == PATH
    with pytest.raises(ue.InputError, match="standard input: the file is empty"):
        ue.read_graph("-")


def test_gml_keeps_isolated_vertices_and_weights_called_value(read):
    edge = "edge [ source 1 target 2 value 3 ]"
    text = f'Creator "x"\ngraph\n[ node [ id 1 ] node [ id 2 ] node [ id 9 ] {edge} {edge} ]'
    graph = read(text, sum_duplicates=True)
    assert (graph.n, edges_of(graph)) == (3, {(1, 2): 6})


def test_options_settle_what_is_ambiguous(read):
    assert edges_of(read("3 2\n1 2\n2 3\n", format="gset")) == {(1, 2): 1, (2, 3): 1}
    assert len(read("4 2\n1 2\n2 3\n", format="snap").edges) == 3
    assert edges_of(read("5 2 0\n1 2 3\n2 4 -0.5\n", format="rudy")) == PATH
    assert read("1 2 5 1999\n", weight=3).total_weight == 5
    assert read("2 1\n1 2 5\n", weight="none").total_weight == 1
    assert read("from,to,miles\na,b,5\n", weight="Miles").total_weight == 5
    assert read("who,whom\na,b\n", header=True).labels == ("a", "b")
    assert read("from,to\na,b\n", header=False).n == 4
    assert read("from,to,miles\na,b,5\n", weight=3).total_weight == 5
    assert read("city,town,miles\na,b,5\n", weight="miles").labels == ("a", "b")
    assert edges_of(read("3 1 2\n-0.5 2 4\n", weight=1)) == PATH
    assert edges_of(read("a pp b\n", ends="1,3", weight="none")) == {("a", "b"): 1}
    assert edges_of(read("# x y z\n3 1 2\n-0.5 2 4\n", ends=["y", "z"], weight="x")) == PATH
    assert edges_of(read("0 5\n5 0\n", format="matrix")) == {(0, 1): 5}
    assert read("3 3\n2 3\n1 3\n1 2\n", format="metis").total_weight == 3
    assert edges_of(read("i,j,J\n1,2,3\n", ends="i,j", weight="J")) == {(1, 2): 3}
    assert edges_of(read("# source and target\n1 2 3\n", weight="none")) == {(1, 2): 1}
    assert edges_of(read(",1,2,3\n,2,4,-0.5\n", ends="2,3", weight=4)) == PATH
    assert edges_of(read("from,to,,kind\n1,2,3,x\n2,4,-0.5,y\n", weight=3)) == PATH
    for columns in ({"ends": "0,1", "weight": 2}, {"ends": "2,3", "weight": 4}):
        assert edges_of(read(",0,1,2\n0,1,2,3\n1,2,4,-0.5\n", **columns)) == PATH
    framed = "0 1 2 3\n1 0 1 0\n2 1 0 1\n3 0 1 0\n"
    assert (read(framed, header=True).total_weight, read(framed, header=False).total_weight) == (2, 8)
    assert read(f"{BANNER} real general\n3 3 3\n1 2 3\n2 1 4\n3 1 1\n", sum_duplicates=True).total_weight == 8


@pytest.mark.parametrize(
    ("text", "n", "message"),
    [
        ("1 2\n7 7\n", 3, "1 self-loop"),
        ("7,8\n007,8\n", 3, "'7' and '007' look alike"),
        ("from,to\n", 0, "no edges"),
        ("2 2\n1 1 1\n1 2 1\n", 2, "1 self-loop"),
        ("Roads;;;\n;;;\nIn km\nFrom;To;WEIGHT;\na;b;1,5;\nb;c;2;\n", 3, "above the header on line 4"),
    ],
)
def test_notes(read, text, n, message):
    with pytest.warns(GraphNote, match=message):
        assert read(text).n == n


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5 3\n1 2 1\n2 3 1\n", "promises 3 entries and the file has 2: it is cut short"),
        ("4 6 0\n1 2 1\n2 3 1\n", "promises 6 entries and the file has 2: it is cut short"),
        ("5 2 0\n1 2 1\n2 3 1\n", "line 1.*count the vertices"),
        ("*Vertices 5 2\n*Matrix\n1 0\n0 1\n", "line 2.*2 rows of 3 numbers"),
        (",V1,V2,V3\n1,0,1,2\n2,0,0,3\n3,0,0,0\n", "matrix is not symmetric"),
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
        ("# nothing\n", "only comments"),
        ("who,whom\na,b\n", "line 1.*--no-header or --header"),
        ("von,nach,2019\na,b,4\nb,c,5\n", "line 1.*--no-header or --header"),
        ("3 2\na b\nb c\n", "line 1.*--no-header or --header"),
        ("Graph G1\n5 3\n1 2\n2 3\n3 4\n", "line 2.*count the vertices"),
        ("5 3 1\n1 2 7\n2 3 7\n3 4 7\n", "line 1.*count the vertices"),
        ("nodes 3\nedges 2\n1 2\n2 3\n", "line 1.*other rows join numbers"),
        ("a,b # first\nb,c\nc,a\n", "line 1.*ends in a comment"),
        ("a, b;\nb, c;\nc, a\n", "line 1.*or a separator"),
        ("from to\n---- --\na b\n", "line 2.*only dashes"),
        ("from,to,,kind\na,b,5,x\nb,c,2,y\n", "--weight '3'"),
        ("from,to,sign\na,b,+\nb,c,-\n", "'sign' holds signs"),
        ("source,target,source_weight\na,b,70\n", "--weight 'source_weight'"),
        ("3 3\n0 1 1\n1 0 1\n1 1 0\n", "line 1.*size of the matrix"),
        ("from,to,fare\na,b,EUR 5\n", "--weight 'fare'"),
        ("from,to,share\na,b,1/2\n", "--weight 'share'"),
        ('graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 len "5 kilometres" ] ]', "'len'"),
        ("Roads, 2024\nSource,Target\na,b\n", "line 2.*first line"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3.*first line"),
        ("Graph 1\n1 2\n2 3\n", "line 1.*other rows join numbers"),
        ("#b,a\na,c\nc,a\n", "line 1.*edge or a comment"),
        ("from,to\n1,2\n2,NA\n3,NA\n", "line 3.*other rows join numbers"),
        ("1\t2\n#DIV/0!\t3\n", "line 2.*spreadsheet's error"),
        ("1,2,\n2,7,1.5\n7,1,2\n7,9,4\n", "line 1.*other rows have 3 fields"),
        ("a,b,c,d\n0,1,0,0\n1,0,n/a,0\n0,1,0,1\n0,0,1,0\n", "line 3.*matrix has only numbers"),
        (",3,5\n3,,4\n5,4,\n", "may be labels"),
        ("a;b,a,1\na;b,b,1\n", "both ';' and ','"),
        ("home,away,score1,score2\na,b,1,2\n", "--ends"),
        ("person,friend,start,end\na,b,1990,1995\n", "--ends"),
        ("id,label\n1,a\n2,b\n", "none in common"),
        ("from,to,length\na,b,5 km\n", "--weight 'length'"),
        ("from to\n1 2 5\n2 3 4\n", "line 2.*names 2 columns"),
        ("# weight a b\n5 1 2\n", "line 1.*--ends"),
        ("1 2 {'miles': 4}\n", "--weight 'miles'"),
        ("1 2 {'weight': 4}\n2 3 {}\n", "line 2.*'weight' must be a weight"),
        ("New York Boston {}\n", "line 1.*quotes"),
        ("0,5,2\n1,3,4\n2,5,3\n", "only number the rows"),
        ("0.5 1 2\n0.25 2 3\n", "fraction.*--ends"),
        ("1 -> 2\n2 -> 3\n", "none in common"),
        ("1: 2 3\n2: 1 4\n", "none in common"),
        ("e 1 2\ne 2 3\n", "none in common"),
        ("a b 1,5\nb c 2,25\n", "none in common"),
        ("(1, 2)\n(2, 3)\n", "two vertices"),
        ("a b c d\nb c\nc d\n", "adjacency list"),
        ("#prog\n# GMT Sat Jan  2\n# \n0 0\n1 0\n", "adjacency list"),
        ("# a\nb 2\nc 3\n# b\nc 4\n", "LGL"),
        ("0 1 1\n1 0 1\n1 1 0\n", "--format matrix or --format edgelist"),
        ("0 1 1 0\n0 0 1 0\n0 0 0 1\n0 0 0 0\n", "not symmetric"),
        (",x,y\na,1,0\nb,0,1\n", "--ends"),
        ("0 1 2 3\n1 0 1 0\n2 1 0 1\n3 0 1 0\n", "may be labels"),
        ("3 3\n2 3\n1 3\n1 2\n", "--format rudy or --format metis or --format edgelist"),
        ("4 4\n2 3 4\n1\n1 4\n1\n", "promises 8 entries and the file has 7"),
        ("3 3 2\n1 2 5\n2 3 4\n", "MatrixMarket"),
        ("*Vertices 2\n*Edges 2\n1 2\n", "cut short"),
        ("*Vertices 2\n*Edges\n1 3\n", "line 3.*1 to 2"),
        ("*Vertices 2\n*Edges\n1 2\n*Vertices 3\n", "line 4.*one network"),
        ("c x\np cnf 2 1\n1 -2 0\n", "CNF"),
        ("p wcnf 2 1 9\n3 1 -2 0\n", "WCNF"),
        ("h 1 2 0\n3 -1 0\n", "WCNF"),
        ("p qubo 0 2 1 1\n0 0 1\n0 1 2\n", "QUBO"),
        ("0 0 -1\n0 1 2\n1 1 -1\n1 2 2\n", "QUBO.*--format edgelist"),
        ("-1 2 0 0\n2 -1 2 0\n0 2 -1 2\n0 0 2 -1\n", "QUBO.*--format matrix"),
        (b"PK\x03\x04" + bytes(40), "spreadsheet"),
        ("graph {\n graph [a=b]\n 1 -- 2\n}", "DOT"),
        ("<?xml version='1.0'?><gexf/>", "gexf"),
        ("graph [ ] graph [ ]", "one graph"),
        ("graph [ node [ id 1 graph [ ] ] ]", "nested"),
        ("graph [ node [ id 1 ] node [ id 1 ] ]", "node 2"),
        ("graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "edge 1"),
        ("graph [ node [ id 1 ] edge [ source 1 target 1 weight 1 weight 2 ] ]", "weight '1 2'"),
        ("<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("<graphml><graph><hyperedge/></graph></graphml>", "hyperedge"),
        ("graph [ node [ id 1 ", "not valid GML"),
        ("<graphml><graph>", "not valid GraphML"),
        ("a,é\n".encode("latin-1"), "--encoding"),
        (lzma.compress(b"1 2\n" * 99)[:-9], "cut short"),
        (bz2.compress(b"1 2\n" * 99)[:20] + bytes(20), "damaged"),
        (gzip.compress(b"1 2\n" * 99, mtime=0)[:-9], "cut short"),
    ],
)
def test_mistakes_name_the_cause_and_the_line(read, text, message):
    with pytest.raises(ue.InputError, match=f"graph.txt: .*{message}"):
        read(text)


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0 3 0", "3 0 NA", "0 5 0"], "line 3.*only numbers; correct that cell$"),
        (["NA 3 0", "3 NA 5", "0 5 NA"], "line 2.*only numbers; correct that cell$"),
        (["0 1 0 2", "1 0 x 0", "0 3 0 4", "2 0 4 0"], "line 3.*only numbers; correct that cell$"),
        (["0 1 0 2", "1 0 3 0", "0 3 0 4"], "is a square of numbers"),
        (["0 3 0", "3 0 5", "0 5 0 1"], "is a square of numbers"),
        (["0 1 1", "1 0 1"], "adjacency matrix"),
        (["0 3 0", "3 0 7", "0 5 0"], r"not symmetric: the pair \(2, 3\).*Correct one"),
        (["0 3 0", "3 2 5", "0 5 0"], "self-loops, use --format matrix"),
        (["0 1 0 2", "1 2 7 0", "0 3 0 4", "2 0 4 0"], "QUBO.*--format matrix"),
    ],
)
def test_a_damaged_matrix_from_r_is_not_taken_for_edges(read, separator, rows, message):
    corner = ['""'] if separator == "," else []  # as by write.csv, and by write.table
    header = corner + [f'"V{i}"' for i in range(1, len(rows[0].split()) + 1)]
    lines = [header, *([f'"{i}"', *row.split()] for i, row in enumerate(rows, start=1))]
    with pytest.raises(ue.InputError, match=message):
        read("\n".join(map(separator.join, lines)))


def test_a_small_matrix_with_a_loop_is_not_taken_for_edges(read):
    with pytest.raises(ue.InputError, match="--format matrix or --format edgelist"):
        read("0 3 0\n3 2 5\n0 5 0\n")
    with pytest.warns(GraphNote, match="1 self-loop"):
        graph = read(",V1,V2,V3\n1,0,3,0\n2,3,2,5\n3,0,5,0\n", format="matrix")
    assert edges_of(graph) == {(1, 2): 3, (2, 3): 5}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n", {"encoding": "utf-9"}, "unknown encoding"),
        ("from,to\na,b\n", {"ends": "from"}, "two columns"),
        ("from,to\na,b\n", {"ends": "from,too"}, "did you mean 'to'"),
        ("1 2 3\n", {"ends": (1, 1)}, "different columns"),
        ("1 2 3\n", {"ends": (1, 2), "weight": 2}, "different columns"),
        ("7 1 2\n", {"ends": (2, 3)}, "which field is the weight"),
        ("3 1\n1 2 3\n", {"ends": (1, 2), "weight": "none"}, "rudy format has no columns"),
        ("a b c\nb c\nc d\n", {"weight": "none"}, "adjacency list"),
        ("1 2\n2 3\n3 4\n4 5\n", {"format": "matrix"}, "square of numbers"),
    ],
)
def test_options_that_do_not_fit(read, text, options, message):
    with pytest.raises(ue.InputError, match=message):
        read(text, **options)
