"""Pajek's .net files."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.attributed import unescape
from uedas_jax.graphs.io.counted import check_count, vertex_numbers
from uedas_jax.graphs.io.labels import as_labels
from uedas_jax.graphs.io.table import BLANKS, Table, matches
from uedas_jax.graphs.listing import Listing, check_size

_COUNTS = re.compile(r"\*vertices (\d{1,99})\b(?: (\d{1,99})\b)?", re.IGNORECASE)
_EDGE = "an edge is two vertex numbers, and optionally a weight"
_SECTIONS = "*Edges, *Arcs, *Edgeslist, *Arcslist or *Matrix"


def read_pajek(text: str) -> Listing:
    table = Table.parse(text, separator=BLANKS)
    starts = np.flatnonzero(matches(table.column(0), r"\*.*")).tolist()
    sections = [table[start:end] for start, end in zip(starts, [*starts[1:], len(table)], strict=False)]
    sections = [section for section in sections if _name(section) != "*network" or len(section) > 1]
    counts = _COUNTS.match(" ".join(sections[0].row(0))) if sections and not starts[0] else None
    if not counts:
        raise InputError("a Pajek file starts with '*Vertices' and their number")
    n, first_mode = check_size(int(counts[1])), int(counts[2] or 0)
    labels = _labels(sections[0][1:], n)
    if [_name(section) for section in sections[1:]] == ["*matrix"]:
        rows = sections[1][1:]
        skipped = 0 if len(rows) == n else first_mode  # with two modes, the columns are the second's
        shape = f"{skipped or n} rows of {n - skipped} numbers should follow"
        sections[1].require(len(rows) == (skipped or n) and bool((rows.widths == n - skipped).all()), shape)
        cells, row, column = rows.cells()
        values = cells.weights(cells.column(0))
        pairs = np.stack([row, skipped + column], axis=1)
        return Listing(pairs[values != 0], values[values != 0], labels, is_matrix=not skipped)
    parts = [_edges(section, n) for section in sections[1:]]
    if not parts:
        return Listing(np.zeros((0, 2), np.int64), None, labels)
    pairs, weights, lines = map(np.concatenate, zip(*parts, strict=True))
    return Listing(pairs, weights, labels, line_of=lines.item)


def _name(section: Table) -> str:
    return section.row(0)[0].lower()


def _labels(rows: Table, n: int) -> Sequence[Hashable]:
    """The names if every vertex has its own, else the numbers."""
    numbers = vertex_numbers(rows, 0, n, "a vertex is its number, and optionally a name")
    names = [unescape(name) for name in rows.column(1).take(np.argsort(numbers)).to_pylist()]
    are_own = len(set(numbers)) == len(set(names) - {""}) == len(rows) == n
    return as_labels(names) if are_own else range(1, n + 1)


def _edges(section: Table, n: int) -> tuple[NDArray, NDArray, NDArray]:
    """Their ends, weights and lines."""
    name, rows = _name(section), section[1:]
    is_known = name in ("*edges", "*arcs", "*edgeslist", "*arcslist")
    section.require(is_known, f"only one network can be read, given by {_SECTIONS} alone")
    sources = vertex_numbers(rows, 0, n, _EDGE)
    if name.endswith("list"):
        cells, row, _ = rows.cells(1)
        pairs = np.stack([sources[row], vertex_numbers(cells, 0, n, "a list holds vertex numbers")], axis=1)
        return pairs, np.ones(len(pairs), np.int64), cells.lines
    if re.fullmatch(r"\d{1,99}", count := "".join(section.row(0)[1:2])):
        check_count(len(rows), int(count))
    # The format's default weight is 1, and drawing options such as "c Blue" may follow.
    texts = rows.column(2)
    lacks_weight = (rows.widths == 2) | ((rows.widths > 3) & matches(texts, "[a-zA-Z][a-zA-Z12]?"))
    weights = rows.weights(pc.if_else(lacks_weight, "1", texts))
    return np.stack([sources, vertex_numbers(rows, 1, n, _EDGE)], axis=1), weights, rows.lines
