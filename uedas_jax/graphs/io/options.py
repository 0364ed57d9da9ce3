"""The options of reading, as `uedas maxcut`, `uedas run` and sweep files all offer them."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

from uedas_jax.checks import InputError
from uedas_jax.options import Option

FORMATS = ("rudy", "dimacs", "mtx", "metis", "pajek", "matrix", "edgelist", "gml", "graphml")
FORMAT = Option(f"The graph file's format: {', '.join(FORMATS)}. By default its contents decide.", "text")
ENDS = Option("The two columns that hold an edge's vertices, by name or number: from,to or 2,3.", "text")
WEIGHT = Option("The column or attribute that holds the weights, by name or number, or 'none'.", "text")
HEADER = Option("Whether the graph file's first row names its columns.", "switch")
ENCODING = Option("The graph file's encoding, such as cp1252. By default it is Unicode.", "text")
SUM_DUPLICATES = Option("Add up the weights of a pair of vertices that is listed again.", "switch")


class Choices(NamedTuple):
    """What the user has said about a file's columns."""

    ends: tuple[str, ...] = ()
    weight: str | None = None
    header: bool | None = None

    @classmethod
    def checked(
        cls, ends: str | Sequence[str | int] | None, weight: str | int | None, header: bool | None
    ) -> "Choices":
        names = next(csv.reader(ends.splitlines()), []) if isinstance(ends, str) else ends
        if names is not None and (not isinstance(names, Sequence) or len(names) != 2):
            raise InputError(f'ends takes two columns, such as "from,to" or "2,3", not {ends!r}')
        chosen = tuple(str(name).strip() for name in names or ())
        return cls(
            chosen, None if weight is None else str(weight).strip(), None if header is None else bool(header)
        )

    @property
    def is_unweighted(self) -> bool:
        return self.weight is not None and self.weight.lower() == "none"

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that were chosen, for either part."""
        return self.ends if self.weight is None or self.is_unweighted else (*self.ends, self.weight)
