"""Which format a file is in. A format must show itself: by its signature, or as the only one that fits."""

import contextlib
import re

import numpy as np

from uedas_jax.checks import InputError
from uedas_jax.graphs.io import counted
from uedas_jax.graphs.io.edge_lists import read_edge_list
from uedas_jax.graphs.io.headers import named_ends
from uedas_jax.graphs.io.matrices import Square, read_matrix, starts_as_matrix
from uedas_jax.graphs.io.options import Choices
from uedas_jax.graphs.io.table import BLANKS, NUMERIC, Table, are_whole, matches
from uedas_jax.graphs.io.weights import named_weights
from uedas_jax.graphs.listing import Listing
from uedas_jax.graphs.merging import ParallelEdges

_DESCRIPTIONS = {
    "rudy": "edges below the counts of vertices and edges",
    "metis": "METIS's lists of neighbours",
    "matrix": "an adjacency matrix",
    "edgelist": "a plain edge list",
}


def read_table(table: Table, choices: Choices) -> tuple[str, Listing]:
    """The format of a file without a signature, and its listing."""
    _refuse_lgl(table)
    _refuse_clauses(table)
    has_counts = choices.header is None and table.dictionaries is None
    is_matrix = not choices.columns and choices.header is not False and starts_as_matrix(table)
    square = None if choices.columns or is_matrix else _adjacency(table, choices.header)
    # Two rows with a zero each may still be two edges.
    is_other = (is_matrix and len(table) > 3) or (has_counts and counted.has_torus_header(table))
    fits = {
        "rudy": has_counts and counted.fits_rudy(table),
        "metis": has_counts and counted.fits_metis(table),
        "matrix": is_matrix or square is not None,
        "edgelist": _may_list_edges(table, square) and not is_other,
    }
    found = [name for name, does in fits.items() if does]
    if len(found) > 1:
        meanings = " or ".join(_DESCRIPTIONS[name] for name in found)
        table.require(False, f"this may be {meanings}; use --format {' or --format '.join(found)}")
    if fits["rudy"] and (below := _adjacency(table[1:], None)) and below.is_symmetric:
        table.require(False, "this may be the size of the matrix below it; remove it, or use --format rudy")
    # A damaged file goes to the reader that can best say what is wrong with it.
    name = found[0] if found else (has_counts and counted.nearest_format(table)) or "edgelist"
    if name == "matrix":
        listing = square.listing(choices.header) if square else read_matrix(table, choices.header)
    elif name == "edgelist":
        if has_counts and not named_ends(table.row(0)):
            counted.refuse_counts(table)
        listing = read_edge_list(table, choices)
    else:
        listing = counted.read_rudy(table) if name == "rudy" else counted.read_metis(table)
    _refuse_qubo(name, listing)
    return name, listing


def _adjacency(table: Table, header: bool | None) -> Square | None:
    """The table as a matrix, unless it is more like a few edges."""
    first = table.row(0)
    if header is not False and (named_ends(first) or named_weights(first)):
        # Vertices may be called u, v and w too, but then the numbers must leave no doubt.
        with contextlib.suppress(InputError):
            square = Square.find(table, header)
            if square and len(square.values) > 2 and square.is_symmetric and square.has_zero_diagonal:
                return square
        return None
    square = Square.find(table, header)
    if square is None or len(square.values) < 2:
        return None
    if square.labels is None and square.values.shape == (2, 2) and (square.values == 1 - np.eye(2)).all():
        return None  # the same graph either way
    return square if table.widths.max() > 3 or square.is_plausible else None


def _may_list_edges(table: Table, square: Square | None) -> bool:
    widths = table.widths
    if not len(table) or (widths != widths[0]).any() or (len(table) == 1 and table.row(0)[1:] == ["0"]):
        return False  # a lone "5 0" counts five vertices
    if square is None:
        return True
    if widths[0] > 3:
        return not (square.is_symmetric or square.has_zero_diagonal)
    return not (square.is_symmetric and (not table.row(0)[0] or isinstance((square.labels or [0])[0], str)))


def _refuse_qubo(name: str, listing: Listing) -> None:
    """A cut ignores the diagonal, which in a QUBO or an Ising model is part of the problem."""
    (u, v), n = listing.pairs.T, len(listing.labels)
    if listing.weights is None or not (u == v).any() or np.all(listing.weights == 1):
        return
    terms = np.count_nonzero(np.asarray(listing.weights)[u == v])
    if name == "edgelist":
        # Real networks have a few loops. A QUBO has them on most vertices, and lists each pair once.
        parallel = ParallelEdges.of(n, u, v)
        if terms <= max(1, n // 2) or len(parallel.rows) > len(parallel.firsts):
            return
    if terms:
        raise InputError(
            f"this looks like a QUBO or an Ising model: it has {terms:,} diagonal weights, which a cut "
            f"would ignore. Convert it to Max-Cut first; if they are only self-loops, use --format {name}"
        )


def _refuse_lgl(table: Table) -> None:
    """In LGL a line "# a" names a vertex, and the rows below it are its neighbours."""
    if table.separator != BLANKS or not len(table) or table.widths.max() > 2:
        return
    heads = table.comments().values() if re.fullmatch(r"# \S+", table.source[0].as_py()) else []
    if not heads or not all(re.fullmatch(r"# \S+\s*", head) for head in heads):
        return
    are_alike = not are_whole(table.column(0)) or any(
        re.fullmatch(NUMERIC, head[2:].strip()) for head in heads
    )
    if are_alike and matches(table.column(1), f"({NUMERIC})?").all():
        raise InputError(
            "this looks like LGL, an adjacency list in which '# a' names a vertex. Save the graph as an "
            "edge list (igraph's NCOL); if those lines are comments, use --format edgelist"
        )


def _refuse_clauses(table: Table) -> None:
    """Without a 'p' line, CNF and WCNF show by negated variables and the 0 that ends each clause."""
    is_formula = False
    for row in map(table.row, range(min(len(table), 100))):
        line = " ".join(row)
        if row[:1] != ["c"] and not re.fullmatch(r"(h|-?\d+)( -?[1-9]\d*)+ 0", line):
            return
        is_formula |= bool(re.match(r"h|[^c]*-", line))
    if is_formula:
        raise InputError(
            "this looks like the clauses of a CNF or WCNF formula, not a graph; "
            "if the rows are edges, use --format edgelist"
        )
