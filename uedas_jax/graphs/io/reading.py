"""The graph that a file means."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from uedas_jax.checks import InputError, one_of
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.io import counted, edge_lists, gml, graphml, matrices, pajek, recognition
from uedas_jax.graphs.io.options import FORMATS, Choices
from uedas_jax.graphs.io.signatures import announced_format
from uedas_jax.graphs.io.table import Table
from uedas_jax.graphs.io.text import read_text
from uedas_jax.graphs.listing import Listing, messages_about

_SYNONYMS = {
    **dict.fromkeys(("gset", "biqmac"), "rudy"),
    **dict.fromkeys(("snap", "csv", "tsv", "ncol"), "edgelist"),
    "matrixmarket": "mtx",
}
_READERS: dict[str, Callable[[str, Choices], Listing]] = {
    "rudy": lambda text, _: counted.read_rudy(Table.parse(text)),
    "metis": lambda text, _: counted.read_metis(Table.parse(text)),
    "dimacs": lambda text, _: counted.read_dimacs(text),
    "mtx": lambda text, _: counted.read_matrix_market(text),
    "pajek": lambda text, _: pajek.read_pajek(text),
    "matrix": lambda text, choices: matrices.read_matrix(Table.parse(text), choices.header),
    "edgelist": lambda text, choices: edge_lists.read_edge_list(Table.parse(text), choices),
    "gml": lambda text, choices: gml.read_gml(text, choices.weight),
    "graphml": lambda text, choices: graphml.read_graphml(text, choices.weight),
}


def read_graph(
    path: str | Path,
    format: str | None = None,
    *,
    sum_duplicates: bool = False,
    weight: str | int | None = None,
    header: bool | None = None,
    ends: str | Sequence[str | int] | None = None,
    encoding: str | None = None,
) -> Graph:
    """The graph in a text file, which may be compressed with gzip, bzip2 or xz. "-" is standard input.

    A file that may mean more than one graph is refused, with the option that settles it.

    Args:
        format: One of `FORMATS`. By default the contents decide.
        sum_duplicates: Add up the weights of a pair that is listed more than once, in either direction.
        weight: The column or attribute that holds the weights: its name, or its number from 1. With "none"
            every edge has weight 1.
        header: Whether the first row of an edge list or a matrix names its columns.
        ends: The two columns that hold an edge's vertices, such as ("from", "to"), "from,to" or (2, 3).
        encoding: By default UTF-8, or UTF-16 where the file says so.
    """
    if format is not None:
        format = one_of("format", format, (*FORMATS, *_SYNONYMS))
        format = _SYNONYMS.get(format, format)
    choices = Choices.checked(ends, weight, header)
    with messages_about("standard input" if str(path) == "-" else str(path)):
        text = read_text(str(path), encoding)
        listing = _listing(text, format or announced_format(text, str(path)), choices)
        return Graph.from_listing(listing, sum_duplicates)


def _listing(text: str, format: str | None, choices: Choices) -> Listing:
    if not text or text.isspace():
        raise InputError("the file is empty")
    if format is None:
        format, listing = recognition.read_table(Table.parse(text), choices)
    else:
        listing = _READERS[format](text, choices)
    has_attributes = format in ("gml", "graphml")
    if format != "edgelist" and (choices.ends if has_attributes else choices.columns):
        unfit = "--ends" if has_attributes else "--ends and --weight"
        raise InputError(f"the {format} format has no columns to choose; leave {unfit} out")
    return dataclasses.replace(listing, weights=None) if choices.is_unweighted else listing
