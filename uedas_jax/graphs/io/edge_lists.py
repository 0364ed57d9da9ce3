"""Edge lists: SNAP, CSV, TSV and what networkx writes, with or without a header."""

import re
from collections.abc import Hashable, Sequence
from itertools import dropwhile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from uedas_jax.checks import InputError, one_of
from uedas_jax.graphs.io import doubts
from uedas_jax.graphs.io.counted import check_count
from uedas_jax.graphs.io.dictionaries import attribute_columns
from uedas_jax.graphs.io.headers import are_placeholders, holds_row_numbers, named_ends, split_header
from uedas_jax.graphs.io.labels import number_ends
from uedas_jax.graphs.io.options import Choices
from uedas_jax.graphs.io.table import BLANKS, Table
from uedas_jax.graphs.io.weights import find_weight, named_weights
from uedas_jax.graphs.listing import Listing, check_size, note

_SNAP_COUNTS = re.compile(r"^# *Nodes: *(\d{1,100}),?\s+Edges: *(\d{1,100})", re.MULTILINE)
_NO_ADJACENCY_LISTS = "if this is an adjacency list, save the graph as an edge list or in METIS format"


def read_edge_list(table: Table, choices: Choices) -> Listing:
    names, rows = split_header(table, choices)
    counts = _SNAP_COUNTS.search("\n".join(table.comments(before_rows=True).values()))
    if not (len(rows) or names or counts):
        raise InputError("the file is empty, or has only comments")
    _check_widths(rows, names, choices)
    width = len(names) or int(rows.widths.max(initial=2))
    columns = _Columns(rows, names or [str(i + 1) for i in range(width)], bool(names), choices)
    ends = columns.ends()
    pairs, labels = number_ends(rows, *map(rows.column, ends))
    are_named = bool(labels) and not isinstance(labels[0], int)
    if len(rows) and (are_named or table.separator in ",;"):
        doubts.check_comments(table, rows, labels)
    if are_named and not choices.ends:
        if choices.header is not False:
            doubts.check_stray_header(rows, pairs, labels, [names[end] for end in ends if names])
            doubts.check_odd_names(rows, pairs, labels)
        if not named_ends(names):
            doubts.check_unnamed_ends(rows, pairs, labels, ends)
    if not (are_named or names or choices.columns):
        doubts.check_row_numbers(rows, pairs, labels)
    if not names and choices.header is None and rows.dictionaries is None:
        doubts.check_first_row(rows, pairs, are_named)
    if counts:
        pairs, labels = _apply_counts(pairs, labels, check_size(int(counts[1])), int(counts[2]))
    weights = columns.weights(ends)
    if not len(rows):
        note("the file lists no edges")
    return Listing(pairs, weights, labels, line_of=rows.line_of)


def _check_widths(rows: Table, names: list[str], choices: Choices) -> None:
    widths = rows.widths
    rows.require(widths >= 2, f"a row needs two vertices. Start a comment with #; {_NO_ADJACENCY_LISTS}")
    if rows.dictionaries is not None:
        rows.require(
            widths == 2, "two vertices belong before the dictionary; put names with blanks in quotes"
        )
    elif names:
        # Between blanks an empty field leaves no trace, and would shift the others.
        is_right = widths == len(names) if rows.separator == BLANKS else widths <= len(names)
        rows.require(is_right, f"the header names {len(names)} columns")
    elif len(rows) and not choices.columns:
        usual = np.bincount(widths).argmax()
        rows.require(widths == usual, f"other rows have {usual} fields; {_NO_ADJACENCY_LISTS}")


class _Columns:
    """Gives each column its part: an end, the weight or none. Without a header their names are 1, 2, 3 …"""

    def __init__(self, rows: Table, names: list[str], has_header: bool, choices: Choices) -> None:
        self.rows, self.names, self.choices = rows, names, choices
        self.free = list(dropwhile(lambda i: holds_row_numbers(names[i], rows, i), range(len(names))))
        self.are_unnamed = not has_header or are_placeholders([names[i] for i in self.free])
        self.chosen_weight = []
        if choices.weight is not None and not choices.is_unweighted and rows.dictionaries is None:
            self.chosen_weight = [self._position("weight", choices.weight)]

    def _position(self, role: str, name: str) -> int:
        # Below pandas' header 0, 1, 2 the chosen numbers are all names, or else all positions.
        are_positions = any(other.isdecimal() and other not in self.names for other in self.choices.columns)
        if are_positions and name.isdecimal() and 0 < int(name[:9]) <= len(self.names):
            return int(name) - 1
        return self.names.index(name if name in self.names else one_of(f"{role} column", name, self.names))

    def ends(self) -> tuple[int, ...]:
        weights = self.chosen_weight
        ends = tuple(self._position("end", name) for name in self.choices.ends) or named_ends(self.names)
        if not ends:
            weights = weights or named_weights(self.names)
            others = [i for i in self.free if i not in weights]
            # Without names, a weight in the third place says that the ends come before it.
            if len(others) < 2 or (len(others) > 2 and not self.are_unnamed):
                raise InputError(self._which_ends(others))
            ends = tuple(others[:2])
        if len({*ends, *weights}) < 2 + len(weights):
            raise InputError("the two ends and the weight must be different columns; see --ends and --weight")
        return ends

    def _which_ends(self, others: list[int]) -> str:
        names = [self.names[i] or str(i + 1) for i in others]
        listed = ", ".join(map(repr, self.names[:8])) + (" …" if len(self.names) > 8 else "")
        if len(names) < 2:
            return f"the header ({listed}) leaves no two columns for the ends of an edge; see --ends"
        likely = [name for name in names if re.search("from|to|source|target|[12]$", name, re.IGNORECASE)]
        if len(likely) != 2:
            likely = names[1:3] if names[0].lower() == "id" else names[:2]
        remedy = f"Name them, as in --ends {','.join(likely)!r}"
        question = f"which of the columns {listed} are the ends of an edge? {remedy}"
        hint = ". An adjacency matrix must be square, with the same names on its rows as on its columns"
        return question + hint if len(names) > max(3, len(self.rows) - 3) else question

    def weights(self, ends: tuple[int, ...]) -> NDArray | None:
        rows, others = self.rows, [i for i in self.free if i not in ends]
        if rows.dictionaries is not None:
            columns = attribute_columns(rows)
            return self._find(list(columns), list(columns.values()), self.choices.weight)
        for chosen in self.chosen_weight:
            return self._numbers(rows.column(chosen), self.names[chosen])
        if self.choices.is_unweighted or not others:
            return None
        if not self.are_unnamed:
            names = [self.names[i] or str(i + 1) for i in others]
            return self._find(names, [rows.column(i) for i in others], None)
        question = "which field is the weight? Use --weight 3, say, or --weight none"
        rows.require(len(others) == 1 and others[0] > max(ends), f"{question}; {_NO_ADJACENCY_LISTS}")
        return self._numbers(rows.column(others[0]), self.names[others[0]])

    def _find(self, names: list[str], columns: list[pa.Array], asked: str | None) -> NDArray | None:
        found = find_weight(names, asked, columns.__getitem__)
        return None if found is None else self._numbers(columns[found], names[found])

    def _numbers(self, texts: pa.Array, name: str) -> NDArray:
        place = f"field {name}" if name.isdigit() else repr(name)
        return self.rows.weights(texts, f"its {place} must be a weight, such as 3 or -0.25; or see --weight")


def _apply_counts(
    pairs: NDArray, labels: Sequence[Hashable], n: int, count: int
) -> tuple[NDArray, Sequence[Hashable]]:
    if len(pairs) < count:
        check_count(len(pairs), count, "the '# Nodes' line")
    if len(labels) < n:
        for vertices in (range(1, n + 1), range(n)):
            if all(isinstance(label, int) and label in vertices for label in labels):
                return np.asarray(labels, np.int64)[pairs] - vertices.start, vertices
        note(f"the '# Nodes' line counts {n:,} vertices, but only {len(labels):,} are named")
    return pairs, labels
