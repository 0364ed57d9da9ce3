"""Initial frequencies that are a table: they differ between runs, or variables have more than two values."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.user_code.fingerprints import digest

SUFFIXES = (".csv", ".npy")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SUM_TOLERANCE = 1e-6  # enough for single precision


@dataclass(frozen=True, repr=False)
class Starts:
    """For bits, row k is where run k starts. Equal ones have equal rows."""

    digest: str
    rows: NDArray = field(compare=False)

    @classmethod
    def of(cls, given: Any) -> "Starts":
        """From an array, or from the name of a file that holds one."""
        try:
            rows = np.array(_read(Path(given)) if isinstance(given, str | Path) else given, np.float64)
        except InputError:
            raise
        except UnicodeError:
            raise InputError(f"{given} is not text in UTF-8; save it as CSV in that encoding") from None
        except OSError as error:
            raise InputError(f"cannot read initial from {given}: {error.strerror}") from None
        except (EOFError, TypeError, ValueError, csv.Error) as error:
            raise InputError(
                f"initial must be numbers, in one row or in a row for each run: {error}"
            ) from None
        if rows.ndim not in (2, 3) or not rows.size:
            raise InputError(
                "initial must have the shape [n] or [runs, n], or for r values [r], [n, r] or [runs, n, r], "
                f"not {list(rows.shape)}"
            )
        if not (is_valid := (rows >= 0) & (rows <= 1)).all():
            raise InputError(f"an initial frequency must lie between 0 and 1, not {rows[~is_valid][0]}")
        rows.flags.writeable = False
        return cls(digest([rows]).hex()[:32], rows)

    def __array__(self, *_: Any, **__: Any) -> NDArray:
        return self.rows

    def __repr__(self) -> str:
        return f"<{len(self.rows):,} starts {self.digest[:12]}>"


def checked_rows(initial: Any, n: int, values: int) -> NDArray:
    """[n, r] or [runs, n, r], for variables with r > 2 values."""
    rows = np.asarray(initial, np.float64)
    if rows.shape != (values,) and rows.shape[-2:] != (n, values):
        raise InputError(
            f"with values = {values}, initial must have the shape [{values}], [{n}, {values}] or "
            f"[runs, {n}, {values}], not {list(rows.shape)}"
        )
    sums = rows.sum(-1, keepdims=True)
    if (is_wrong := abs(sums - 1) > _SUM_TOLERANCE).any():
        raise InputError(f"each row of initial must sum to 1, but one sums to {sums[is_wrong][0]:.8g}")
    return np.broadcast_to(rows / sums, (*rows.shape[:-2], n, values))


def names_a_file(value: Any) -> bool:
    return isinstance(value, str | Path) and Path(value).suffix.lower() in SUFFIXES


def _read(path: Path) -> NDArray:
    if path.suffix.lower() == ".npy":
        return np.load(path, allow_pickle=False)
    rows = _cells(path.read_text(encoding="utf-8-sig"))
    if not rows:
        raise InputError(f"{path} holds no frequencies")
    first_line, first = next(iter(rows.items()))
    for line, row in rows.items():
        if wrong := [cell for cell in row if not _NUMBER.fullmatch(cell)]:
            raise InputError(
                f"line {line} of {path} has {wrong[0]!r} in the place of a frequency; "
                "keep the numbers alone, without a title, a header, an index or an empty cell"
            )
        if len(row) != len(first):
            raise InputError(
                f"line {line} of {path} has {len(row)} numbers, but line {first_line} has {len(first)}"
            )
    table = np.array(list(rows.values()), np.float64)
    if len(table) > 1 and (np.diff(table[:, 0]) == 1).all() and table[-1, 0] > 1:
        raise InputError(f"the first column of {path} counts the rows; save the file without its index")
    # pandas names columns so by default, and it writes frequencies with a point.
    if first == list(map(str, range(len(first)))) and (len(first) > 2 or (table % 1).any()):
        raise InputError(
            f"line {first_line} of {path} counts the columns, as a header does; "
            "remove it or, if it is a start, write its 0 as 0.0"
        )
    return table


def _cells(text: str) -> dict[int, list[str]]:
    """By the number of their line. Unless commas separate them, a comma is a decimal point."""
    lines = ["" if line.lstrip().startswith("# ") else line.strip(" ") for line in text.splitlines()]
    separator = next((mark for mark in ";\t," if any(mark in line for line in lines)), " ")
    rows = {}
    for number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        cells = [cell.strip() if separator == "," else cell.strip().replace(",", ".") for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    return rows
