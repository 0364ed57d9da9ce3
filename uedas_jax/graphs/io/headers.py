"""Whether an edge list names its columns, and which names stand for the ends of an edge."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.options import Choices
from uedas_jax.graphs.io.table import BLANKS, NUMERIC, Table, are_whole, counts_up, matches
from uedas_jax.graphs.io.weights import named_weights
from uedas_jax.graphs.listing import note

END_NAMES = (
    ("source", "target"),
    ("source", "destination"),
    ("source", "dest"),
    ("origin", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("from", "to"),
)
# These also name times and places, so they count only at the head of the row.
_LEADING_END_NAMES = (["start", "end"], ["head", "tail"], ["u", "v"], ["i", "j"], ["level0", "level1"])
_NUMBERED_END = re.compile(r"(node|vertex|id|name|user|gene|protein|person|actor|character)[\W_]*[12ab]")
_ROW_NUMBERS = re.compile(r"(unnamed: \d+|index)?", re.IGNORECASE)
_TITLE_ROWS = 10


def named_ends(names: list[str]) -> tuple[int, ...]:
    """The positions of the two ends, if exactly one pair of names says that it holds them."""
    plain = [re.sub(r"[\W_]|node|vertex|id\b|name\b", "", name.lower()) for name in names]
    ends = [i for i, name in enumerate(plain) if any(name in pair for pair in END_NAMES)]
    found: list[tuple[int, ...]] = [
        (i, j) for i, j in itertools.product(ends[:8], repeat=2) if (plain[i], plain[j]) in END_NAMES
    ]
    numbered = tuple(i for i, name in enumerate(names) if _NUMBERED_END.fullmatch(name.lower()))
    found += [numbered] if len(numbered) == 2 else []
    if found:
        return found[0] if len(found) == 1 else ()
    leading = [i for i, name in enumerate(plain) if name not in ("", "index", "weight", "unnamed0")][:2]
    return tuple(leading) if [plain[i] for i in leading] in _LEADING_END_NAMES else ()


def are_placeholders(names: list[str]) -> bool:
    """Whether they only count the columns, as pandas' 0, 1, 2 and R's V1, V2, V3 or X1, X2, X3 do."""
    numbers = [re.fullmatch(r"(?:[VX]|Column ?)?(\d{1,9})", name) for name in names]
    return all(numbers) and counts_up(np.array([int(number[1]) for number in numbers if number]))


def holds_row_numbers(name: str, rows: Table, index: int) -> bool:
    if not _ROW_NUMBERS.fullmatch(name):
        return False
    column = rows.column(index)
    return are_whole(column) and len(column.unique()) == len(column)


def split_header(table: Table, choices: Choices) -> tuple[list[str], Table]:
    """The columns' names, if the file has any, and the rows of edges."""
    if choices.header is False or (table.dictionaries is not None and not choices.header):
        return [], table
    table = _without_title(table)
    is_header = _is_header(table, choices)
    if not is_header and (names := _commented_names(table, choices)):
        return names, table
    if len(table) and (is_header or choices.header):
        return _with_row_names(table), table[1:]
    return [], table


def _is_header(table: Table, choices: Choices) -> bool:
    first, rest = table.row(0), table[1:]
    if len(first) < 2 or (not first[0] and matches(rest.column(0), ".+").any()):
        return len(first) > 2  # an empty corner, above the names or numbers of rows
    if any(re.fullmatch(NUMERIC, field) for field in first):
        return False
    ends = named_ends(first)
    if _names_chosen(first, choices) or (len(first) > 2 and named_weights(first)):
        return True
    if ends and len(first[ends[0]]) > 1:
        return True
    names = pa.array([first[end] for end in ends or (0, 1)], pa.large_string())
    if any(pc.any(pc.is_in(rest.column(end), names)).as_py() for end in ends or (0, 1)):
        return False
    has_numbers = (len(rest) > 0 and matches(rest[:100].column(i), NUMERIC).all() for i in range(len(first)))
    return bool(ends) or any(has_numbers)


def _names_chosen(names: list[str], choices: Choices) -> bool:
    lowered = [name.lower() for name in names]
    return any(name.lower() in lowered for name in choices.columns if not name.isdigit())


def _without_title(table: Table) -> Table:
    """From the header on, if the rows above it are not shaped like edges."""
    widths = table[:_TITLE_ROWS].widths
    for row, width in enumerate(widths):
        if named_ends(table.row(row)):
            if not row or width in widths[:row] or not _is_header(table[row:], Choices()):
                break
            note(f"what stands above the header on line {table.line_of(row)} is skipped")
            return table[row:]
    return table


def _commented_names(table: Table, choices: Choices) -> list[str]:
    """The header that SNAP and numpy.savetxt put in a comment above the rows."""
    width = len(table.row(0))
    for line, comment in reversed(table.comments(before_rows=True).items()):
        text = re.sub(r"^[\s#%/]+(\w+: )?", "", comment).strip()
        names = re.split(r"\s*[,;|\t]\s*" if re.search(r"[,;|\t]", text) else r"\s+", text)
        if len(names) != width and len(table):
            continue
        ends = named_ends(names)  # side by side, or "from Ayr to Wick" would be a header
        if (ends and abs(ends[0] - ends[1]) == 1) or _names_chosen(names, choices):
            return names
        if {"weight", "w"} & {name.lower() for name in names[:2]} and width > 2 and not choices.columns:
            raise InputError(
                f"line {line} reads {comment[:80]!r}, which may name the columns; "
                "choose them with --ends and --weight, or use --no-header"
            )
    return []


def _with_row_names(table: Table) -> list[str]:
    """R gives the column of row numbers no name, so that its header is one field short."""
    names, rows = table.row(0), table[1:]
    if len(rows) and (rows.widths == len(names) + 1).all() and holds_row_numbers("", rows, 0):
        # Otherwise it may as well be the weight that lacks a name.
        is_quoted = table.source[table.line_of(0) - 1].as_py().startswith('"') and table.separator == BLANKS
        if is_quoted or named_weights(names):
            return ["", *names]
    return names
