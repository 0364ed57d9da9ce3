"""Adjacency matrices written out in full, with labels above, beside, on both sides or on neither."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.headers import are_placeholders
from uedas_jax.graphs.io.labels import as_labels
from uedas_jax.graphs.io.table import NUMERIC, Table, matches
from uedas_jax.graphs.listing import Listing


@dataclass(frozen=True)
class Square:
    """A square of numbers, with the names of its rows if it has any."""

    values: NDArray
    labels: Sequence[Hashable] | None

    @classmethod
    def find(cls, table: Table, header: bool | None, is_certain: bool = False) -> "Square | None":
        """None if the table has another shape or, unless it is certainly a matrix, is unlike one."""
        first, widths, count = table.row(0), table.widths, len(table)
        if not count or abs(len(first) - count) > 1 or table.dictionaries is not None:
            return None
        sides = table.column(0).to_pylist()
        has_corner = len(first) == count and (header or not re.fullmatch(NUMERIC, first[0]))
        lacks_corner = len(first) == count - 1 and (widths[1:] == count).all()
        if header is not False and count > 2 and (has_corner or lacks_corner):
            heads = first[1 - count :]
            if widths.max() > count:
                return None
            if sorted(heads) != sorted(sides[1:]):
                # R and pandas number the side that has no names, as they do for a table of edges.
                names = sides[1:] if are_placeholders(heads) else are_placeholders(sides[1:]) and heads
                square = cls._of(table[1:], 1, names, np.arange(count - 1), is_certain) if names else None
                return square if square and (is_certain or square.is_plausible) else None
            # With a blank diagonal, a symmetric matrix's first row and column look like labels.
            if has_corner and header is None and all(re.fullmatch(NUMERIC, head) for head in heads):
                is_blank = not "".join(table.row(1)[1:2])
                if not all(map(str.isdecimal, heads)) or (is_blank and not are_placeholders(heads)):
                    raise InputError("the first row and column may be labels; use --header, or fill in zeros")
            order = np.argsort(sides[1:])[np.argsort(np.argsort(heads))]
            return cls._of(table[1:], 1, heads, order, is_certain)
        if (widths != len(first)).any():
            return None
        if len(first) < count:
            return None if header is False else cls._of(table[1:], 0, first)
        if header:
            return None
        return cls._of(table, 1, sides) if len(first) > count else cls._of(table, 0, None)

    @classmethod
    def _of(
        cls,
        rows: Table,
        skipped: int,
        names: list[str] | None,
        order: NDArray | None = None,
        is_certain: bool = False,
    ) -> "Square | None":
        cells, row, column = rows.cells(skipped)
        texts = cells.column(0)
        # Where every row and column has its label, spreadsheets leave out the zeros.
        texts = texts if order is None else pc.if_else(pc.equal(texts, ""), "0", texts)
        is_number = matches(texts, NUMERIC)
        # A few faults in a large square are better named than taken for another format.
        is_large = len(rows) > 3 and is_number.mean() > 0.75
        if (names and len(set(names)) < len(names)) or not (is_certain or is_large or is_number.all()):
            return None
        remedy = "if the rows are edges, use --format edgelist" if order is None else "correct that cell"
        numbers = cells.weights(texts, f"an adjacency matrix has only numbers; {remedy}")
        values = np.zeros((len(rows), len(rows)), numbers.dtype)
        values[row, column] = numbers
        return cls(values if order is None else values[order], as_labels(names) if names else None)

    @property
    def is_symmetric(self) -> bool:
        return bool((self.values == self.values.T).all())

    @property
    def has_zero_diagonal(self) -> bool:
        return not self.values.diagonal().any()

    @property
    def is_plausible(self) -> bool:
        """Any few edges make a square of numbers. The path 1 2 3, 2 3 4, 3 4 5 is even symmetric."""
        size, values = len(self.values), self.values
        pairs = {frozenset(row) for row in values[:, :2].tolist() if row[0] != row[1] and min(row) >= 0}
        is_path = size < 3 or (size == len(pairs) == 3 and values[2, 0] == values[1, 1])
        return self.has_zero_diagonal or (self.is_symmetric and not is_path)

    def listing(self, header: bool | None) -> Listing:
        counted = np.arange(len(self.values))
        is_framed = np.array_equal(self.values[0], counted) and np.array_equal(self.values[:, 0], counted)
        if self.labels is None and header is None and len(counted) > 2 and is_framed:
            raise InputError("the first row and column may be labels; use --header or --no-header")
        listing = Listing.of_matrix(self.values)
        return listing if self.labels is None else replace(listing, labels=self.labels)


def starts_as_matrix(table: Table) -> bool:
    """Whether R's or pandas' numbered columns stand above a diagonal of zeros, however damaged the rest."""
    heads, rows = [name for name in table.row(0) if name], table[1:]
    has_numbered_columns = len(heads) > 2 and are_placeholders(heads) and len(rows.row(0)) == len(heads) + 1
    if not has_numbered_columns or not 2 <= len(rows) <= len(heads):
        return False
    diagonal = ["".join(rows.row(i)[i + 1 : i + 2]) for i in range(min(len(rows), 4))]
    return sum(cell in ("0", "NA", "") for cell in diagonal) >= min(len(rows), 3)  # it may have a loop


def read_matrix(table: Table, header: bool | None) -> Listing:
    if square := Square.find(table, header, is_certain=True):
        return square.listing(header)
    raise InputError(
        f"this has {len(table):,} rows, the first with {len(table.row(0)):,} fields. An adjacency matrix is "
        "a square of numbers, and its rows and columns, if named, have the same names once each"
    )
