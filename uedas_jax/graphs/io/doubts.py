"""Refusing rows that have the shape of an edge list, but whose fields may not be the ends of edges."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.graphs.io.headers import END_NAMES, are_placeholders
from uedas_jax.graphs.io.table import BLANKS, NUMBER, NUMERIC, Table, are_whole, counts_up, matches
from uedas_jax.graphs.listing import note

# Punctuation, half a bracket, or two numbers: what is left of a row that was split in the wrong place.
_FRAGMENT = r"[^\pL\pN]*|[(\[{][^)\]}]*|[^(\[{]*[)\]}]|.*[:,;]|[-+.\d]+\s+[-+.\d\s]+"
_STRAY = r":?[-=]{2,}:?|.*\s#(\s.*)?|.+[,;]"
_GAP = r"(?i:na|nan|n/a|<na>|none|null|-|\?)|#N/A|#[A-Z/0]+[!?]"


def check_unnamed_ends(
    rows: Table, pairs: NDArray, labels: Sequence[Hashable], ends: tuple[int, ...]
) -> None:
    """Two columns that no header calls the ends must look like one set of vertices."""
    remedy = f"if fields {ends[0] + 1} and {ends[1] + 1} are the ends, use --ends {ends[0] + 1},{ends[1] + 1}"
    names = pa.array(labels, pa.large_string())
    is_number = matches(names, NUMERIC)[pairs]
    if is_number.all(axis=0).any():
        is_fraction = matches(names, r"[-+]?\d*[.,]\d*[1-9].*|.*\d[eE]-\d+")[pairs] & is_number.all(axis=0)
        rows.require(~is_fraction.any(axis=1), f"a vertex is seldom a fraction; {remedy}")
    if not np.isin(pairs[:, 0], pairs[:, 1], kind="table").any():
        doubt = f"these may not be two vertices, as the two columns have none in common; {remedy}"
        rows.require(~matches(names, _FRAGMENT)[pairs].any(axis=1), doubt)
        rows.require(not (is_number.all(axis=0) & ~is_number[:, ::-1].any(axis=0)).any(), doubt)


def check_odd_names(rows: Table, pairs: NDArray, labels: Sequence[Hashable]) -> None:
    """Among numbered vertices, a few rows of words are titles or remarks, and "NA" is a gap."""
    names = pa.array(labels, pa.large_string())
    rows.require(
        ~matches(names, _STRAY)[pairs].any(axis=1),
        "a name there is only dashes, or ends in a comment or a separator; if it is a vertex, use --ends",
    )
    is_number = matches(names, NUMBER)
    is_numbered = is_number[pairs].all(axis=1)
    has_only_gaps = (is_number | matches(names, _GAP)).all() and is_numbered.any()
    if has_only_gaps or (len(rows) > 2 and 2 * is_numbered.sum() >= len(rows)):
        doubt = "the other rows join numbers. Start a comment with #; if this is an edge, use --ends"
        rows.require(is_numbered, doubt)


def check_first_row(rows: Table, pairs: NDArray, are_named: bool) -> None:
    """Names that never come again are a title or a header as likely as not."""
    if len(rows) > 1 and are_named:
        doubt = "that may be an edge or a header; use --no-header or --header"
        rows.require(bool(np.isin(pairs[1:], pairs[0]).any()), doubt)
    if rows.source[0].as_py()[:3] in ("0,1", "0;1", "0\t1") and are_placeholders(rows.row(0)):
        note("line 1 is read as an edge; if it is the header that pandas writes by default, use --header")


def check_row_numbers(rows: Table, pairs: NDArray, labels: Sequence[Hashable]) -> None:
    """pandas and R number their rows, and then a pair of vertices looks like a vertex and a weight."""
    if len(rows) < (5 if rows.separator == BLANKS else 3) or len(rows.row(0)) < 3:
        return
    if labels[pairs[0, 0]] not in (0, 1) or not counts_up(pairs[:, 0] - pairs[0, 0]):
        return
    # The first column of a path or a cycle counts up too.
    is_path = (pairs[1:, 0] == pairs[:-1, 1]).all() and pairs[-1, 1] not in pairs[1:, 0]
    third = rows.column(2)
    is_vertex = are_whole(third) and len(third.unique()) > 1 and not matches(third, "-.*").any()
    doubt = "the first field may only number the rows; use --ends 2,3 --weight none, or --ends 1,2"
    rows.require(is_path or not is_vertex, doubt)


def check_stray_header(rows: Table, pairs: NDArray, labels: Sequence[Hashable], names: list[str]) -> None:
    """Joined files repeat their header, and a title that is shaped like an edge hides it."""
    headers = [[name.lower() for name in names]] if names else [list(pair) for pair in END_NAMES]
    lowered = np.array([str(label).lower() for label in labels], object)
    for source, target in headers:
        if len(source) > 1 and (is_source := lowered == source).any():
            is_header = is_source[pairs[:, 0]] & (lowered == target)[pairs[:, 1]]
            has_numbers = matches(rows.column(2), NUMERIC)
            rows.require(
                ~is_header | has_numbers,
                "a header belongs on the first line. Start a title with #; if this is an edge, use --ends",
            )


def check_comments(table: Table, rows: Table, labels: Sequence[Hashable]) -> None:
    """A row that starts with a hashtag cannot be told from a comment."""
    for line, comment in table.comments().items():
        if not re.match(r"[#%][^\s#%]", comment) or table.separator not in comment:
            continue
        fields = Table.parse(comment[1:].replace('"', ""), "#", table.separator).row(0)
        is_among_edges = line > rows.line_of(0) or line > table.line_of(0) or not {*fields}.isdisjoint(labels)
        if len(fields) == len(rows.row(0)) and not fields[0].isdigit() and is_among_edges:
            raise InputError(
                f"line {line} reads {comment[:80]!r}, which may be an edge or a comment; "
                f"put a name in quotes, or a space after the {comment[0]} of a comment"
            )
