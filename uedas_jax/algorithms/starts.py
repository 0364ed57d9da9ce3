"""Initial frequencies that are a table: they differ between runs, or variables have more than two values."""

import hashlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError

SUFFIXES = (".csv", ".npy")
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
        except (OSError, EOFError, TypeError, ValueError, UserWarning) as error:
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
        return cls(hashlib.sha256(repr(rows.shape).encode() + rows.tobytes()).hexdigest()[:32], rows)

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
    with warnings.catch_warnings(action="error"):  # of an empty file
        return np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
