"""Formats whose header counts the vertices and edges: rudy, METIS, DIMACS and Matrix Market."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.table import BLANKS, Table, are_whole, matches
from uedas_jax.graphs.listing import MAX_VERTICES, Listing

MATRIX_BANNER = re.compile(r"\s*%+ ?MatrixMarket\s+matrix\s+(\w+)\s+(\w+)\s+([\w-]+)", re.IGNORECASE)


def _first_numbers(table: Table, skipped: int = 0) -> list[int]:
    """The first row, if it could be counts."""
    words = table.row(0)[skipped:]
    return list(map(int, words)) if all(re.fullmatch("[0-9]{1,100}", word) for word in words) else []


def _are_vertices(rows: Table, n: int) -> bool:
    return all(are_whole(rows.column(end)) and int(rows.whole_numbers(end, "").max()) <= n for end in (0, 1))


def has_torus_header(table: Table) -> bool:
    """'VERTICES EDGES 0', as in DIMACS's torus set. As an edge it would lead beyond the last vertex."""
    first, rows = _first_numbers(table), table[1:]
    return first[2:] == [0] and first[0] < first[1] >= len(rows) > 0 and _are_vertices(rows, first[0])


def fits_rudy(table: Table) -> bool:
    if len(first := _first_numbers(table)) != (3 if has_torus_header(table) else 2):
        return False
    (n, count), rows = first[:2], table[1:]
    if not len(rows):
        return count <= n * (n - 1) // 2
    if len(rows) not in (count, 2 * count):
        return False
    if (rows.widths != 2).any():
        return bool((rows.widths == 3).all())
    return _are_vertices(rows, n) and (len(rows) == count or _distinct(_pairs(rows, 0, "")) == count)


def nearest_format(table: Table) -> str | None:
    """For a file that starts with counts and fits no format."""
    first, widths = _first_numbers(table), table[1:].widths
    if table.separator != BLANKS:
        return None
    is_ragged = np.bincount(widths).max(initial=0) < len(widths) - 1
    if _MetisHeader.of(table) and len(widths) == first[0] and is_ragged:
        return "metis"
    has_weights = np.count_nonzero(widths > 2) >= len(widths) / 2 > 0
    return "rudy" if (len(first) == 2 and has_weights) or has_torus_header(table) else None


def refuse_counts(table: Table) -> None:
    """Counts pass for an edge below a title, with a third number, or as Matrix Market's size line."""
    table = table if _first_numbers(table) else table[1:]
    first, rows = _first_numbers(table), table[1:]
    if len(rows) and len(first) in (2, 3):
        is_counted = first[1] == len(rows) or first[1:] == [first[0], len(rows)]
        table.require(
            not (is_counted and _are_vertices(rows, first[0])),
            "that may count the vertices and edges. If so, start the file with 'VERTICES EDGES' alone or "
            "with its '%%MatrixMarket' line; if it is an edge, move it below another",
        )


def read_rudy(table: Table) -> Listing:
    size = 3 if table.row(0)[2:] == ["0"] else 2
    n, count, *_ = _counts(table, 0, size, "a Gset header is 'VERTICES EDGES'")
    return _edges(table[1:], 0, n, count)


class _MetisHeader(NamedTuple):
    n: int
    edges: int
    skipped: int  # the vertex's own size and weights, before its neighbours
    stride: int  # 2 if each neighbour is followed by a weight

    @classmethod
    def of(cls, table: Table) -> "_MetisHeader | None":
        first = _first_numbers(table)
        n, count, flags, vertex_weights = (first + [0, 0, 0, 1][len(first) :])[:4]
        code = f"{flags:03}"
        if not (2 <= len(first) <= 4 and re.fullmatch("[01]{3}", code) and vertex_weights < 1000):
            return None
        has_size, has_weights, is_weighted = map(int, code)
        return cls(n, count, has_size + has_weights * max(vertex_weights, 1), 1 + is_weighted)


def fits_metis(table: Table) -> bool:
    header, rows = _MetisHeader.of(table), table[1:]
    if not header or not 0 < len(rows) <= header.n:
        return False
    lengths = rows.widths - header.skipped
    if int(lengths.sum()) != 2 * header.edges * header.stride or (lengths % header.stride).any():
        return False
    if (lengths != lengths[0]).any():
        return True
    # Rows of one length could be edges as well, so the counts alone do not tell.
    try:
        u, v = read_metis(table).pairs.T
    except InputError:
        return False
    return (u != v).all() and np.array_equal(np.sort(u * header.n + v), np.sort(v * header.n + u))


def read_metis(table: Table) -> Listing:
    expected = "a METIS header is 'VERTICES EDGES', optionally with a code such as 001"
    n = _counts(table, 0, len(table.row(0)), expected)[0]
    header, rows = _MetisHeader.of(table), table[1:]
    table.require(header is not None, expected)
    assert header
    vertices = np.arange(len(rows))
    if len(rows) != n:  # an empty line is a vertex without neighbours
        places = table.lines - np.searchsorted(list(table.comments()), table.lines)
        vertices = places[1:] - places[0] - 1
    rows.require(vertices < n, f"the header counts only {n} vertices, each with one line")
    lengths = rows.widths - header.skipped
    rows.require((lengths >= 0) & (lengths % header.stride == 0), "the header's code asks for more weights")
    check_count(int(lengths.sum()) // header.stride, 2 * header.edges)
    cells, row, _ = rows.cells(header.skipped)
    neighbours = cells[:: header.stride]
    targets = vertex_numbers(neighbours, 0, n, "in METIS's format a line lists a vertex's neighbours")
    weights = neighbours.weights(cells[1::2].column(0)) if header.stride == 2 else None
    pairs = np.stack([vertices[row[:: header.stride]], targets], axis=1)
    return Listing(pairs, weights, range(1, n + 1), is_matrix=True, line_of=neighbours.line_of)


def read_dimacs(text: str) -> Listing:
    # Besides comments, the lines that give a vertex's weight and the generator's settings are skipped.
    table = Table.parse(text, comment=r"[cC#%]|[ndvx]\s")
    expected = "a DIMACS file starts with 'p edge VERTICES EDGES'"
    n, count = _counts(table, 2, 2, expected)
    table[:1].require(matches(table[:1].column(0), "[pP]"), expected)
    rows = table[1:]
    rows.require(matches(rows.column(0), "[eEaA]"), "a DIMACS edge is 'e U V' or 'e U V WEIGHT'")
    return _edges(rows, 1, n, count)


def read_matrix_market(text: str) -> Listing:
    banner = MATRIX_BANNER.match(text)
    if not banner:
        raise InputError("line 1 must be like '%%MatrixMarket matrix coordinate real symmetric'")
    layout, field, symmetry = (word.lower() for word in banner.groups())
    if field == "complex" or symmetry not in ("general", "symmetric"):
        raise InputError(f"line 1 announces a {field} {symmetry} matrix, but weights are real and symmetric")
    table, is_dense = Table.parse(text), layout == "array"
    n, columns, *count = _counts(table, 0, 2 if is_dense else 3, "the matrix's size should stand there")
    table.require(n == columns, "the matrix must be square")
    rows = table[1:]
    if is_dense:
        check_count(len(rows), n * n if symmetry == "general" else n * (n + 1) // 2)
        rows.require(rows.widths == 1, "a dense matrix has one number a line")
        values = rows.weights(rows.column(0))
        # Column by column, and if symmetric from the diagonal down.
        places = np.divmod(np.arange(n * n), max(n, 1)) if symmetry == "general" else np.triu_indices(n)
        pairs = np.stack(places[::-1], axis=1)[values != 0]
        return Listing(pairs, values[values != 0], range(1, n + 1), is_matrix=symmetry == "general")
    # scipy would double an edge that a symmetric file lists in both triangles, and cannot name its lines.
    if field != "pattern":
        rows.require(rows.widths == 3, "an entry is 'ROW COLUMN VALUE'")
    return dataclasses.replace(_edges(rows, 0, n, count[0]), is_matrix=symmetry == "general")


def _counts(table: Table, skipped: int, size: int, expected: str) -> list[int]:
    """The numbers in the first row, of which the first is that of the vertices."""
    if not len(table):
        raise InputError(f"there is no header; {expected}")
    counts = _first_numbers(table, skipped)
    table.require(len(counts) == size, expected)
    table.require(counts[0] <= MAX_VERTICES, f"the limit is {MAX_VERTICES:,} vertices")
    return counts


def check_count(listed: int, promised: int, header: str = "the header") -> None:
    if listed != promised:
        cause = f"it is cut short, or {header} is wrong" if listed < promised else f"correct {header}"
        raise InputError(f"{header} promises {promised:,} entries and the file has {listed:,}: {cause}")


def vertex_numbers(rows: Table, index: int, n: int, expected: str) -> NDArray:
    """A column of vertices from 1 to n, as positions from 0."""
    numbers = rows.whole_numbers(index, expected)
    rows.require((numbers >= 1) & (numbers <= n), f"the vertices are 1 to {n}")
    return numbers - 1


def _pairs(rows: Table, skipped: int, expected: str) -> NDArray:
    return np.stack([rows.whole_numbers(skipped + end, expected) for end in (0, 1)], axis=1)


def _distinct(pairs: NDArray) -> int:
    return len(np.unique(np.sort(pairs, axis=1), axis=0))


def _edges(rows: Table, skipped: int, n: int, count: int) -> Listing:
    if len(rows) < count:
        check_count(len(rows), count)
    is_weighted = bool((rows.widths > skipped + 2).any())
    expected = f"an edge here is two vertex numbers{' and a weight' if is_weighted else ''}"
    rows.require(rows.widths == skipped + (3 if is_weighted else 2), expected)
    pairs = _pairs(rows, skipped, expected)
    first = 0 if len(pairs) and pairs.min() == 0 and pairs.max() < n else 1
    is_inside = (pairs >= first) & (pairs < first + n)
    rows.require(is_inside[:, 0] & is_inside[:, 1], f"the vertices are 1 to {n}")
    # Some files list both directions and count each edge once.
    if len(rows) > count and _distinct(pairs) != count:
        check_count(len(rows), count)
    weights = rows.weights(rows.column(skipped + 2)) if is_weighted else None
    return Listing(pairs - first, weights, range(first, first + n), line_of=rows.line_of)
