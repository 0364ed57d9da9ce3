"""A sweep's summary, arranged for plotting."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uedas_jax.checks import InputError, one_of

_INTERVALS = {"success_rate": "success_interval", "median_evaluations": "median_interval"}
_USUAL_MEASURES = ("success_rate", "mean_cut", "median_best_fitness")
SIZES = ("m", "alpha", "rho", "best", "of")
_RATES = ("alpha", "rho")
_NORMAL_95 = 1.959964

Demands = Callable[[int], dict[str, float]]  # from a row to the sizes that the bounds demand


class SweepTable:
    """Finished cells, and what the study chose for each: a parameter's formula, or else its value."""

    def __init__(self, rows: pd.DataFrame, choices: pd.DataFrame) -> None:
        self.rows, self.choices = rows, choices

    def varying(self, *without: str) -> list[str]:
        """The study's axes, those with the most values first."""
        counts = self.choices.nunique(dropna=False).drop(list(without), errors="ignore")
        return list(counts[counts > 1].sort_values(ascending=False, kind="stable").index)

    def numeric(self, names: Sequence[str]) -> list[str]:
        """Those that are a number in every cell."""
        columns = (pd.to_numeric(self.rows[name], errors="coerce") for name in names if name in self.rows)
        return [column.name for column in columns if column.notna().all()]

    def measure(self, name: str | None) -> str:
        columns = self.rows.loc[:, "runs":].drop(columns="stream_version")
        results = columns.dropna(axis=1, how="all").select_dtypes("number")
        if name in columns and name not in results:
            raise InputError(f"{name} has no numbers to plot (see summary.csv); choose another --y")
        if name is not None:
            return one_of("result", name, results)
        return next(name for name in _USUAL_MEASURES if name in results)

    def groups(self, names: Sequence[str]) -> Iterator[tuple[str, "SweepTable"]]:
        """A labelled table for each combination of these choices."""
        places = self.choices.groupby(list(names), dropna=False, sort=False).ngroup() if names else None
        parts = [self.choices] if places is None else [part for _, part in self.choices.groupby(places)]
        for part in parts:
            yield describe(part.iloc[0][list(names)]), SweepTable(self.rows.loc[part.index], part)

    def title(self) -> str:
        """What all cells share."""
        return describe(self.choices.iloc[0].drop(self.varying()))

    def drivers(self, name: str) -> list[str]:
        """`name`, and the axes other than n that its formulas read."""
        formulas = [choice for choice in self.choices.get(name, ()) if isinstance(choice, str)]
        words = set(re.findall(r"\w+", " ".join(formulas)))
        return [name, *(other for other in self.varying("n") if other in words)]

    def points(self, x: str, y: str) -> pd.DataFrame:
        """Columns x, y, low and high (the 95% interval, where there is one) and the bounds, in order of x."""
        rows = self.rows
        points = pd.DataFrame({"x": rows[x], "y": rows[y], "low": np.nan, "high": np.nan})
        if y in _INTERVALS:
            points["low"], points["high"] = rows[f"{_INTERVALS[y]}_low"], rows[f"{_INTERVALS[y]}_high"]
        elif y == "mean_cut":
            margin = _NORMAL_95 * rows.standard_error.astype(float)
            points["low"], points["high"] = rows[y] - margin, rows[y] + margin
        for name in ("lower_bound", "paper_bound"):
            points[name] = rows[name] if y == "success_rate" else np.nan
        return points.astype(float).sort_values("x")

    def needed(self, size: str, target: float, demands: Demands) -> pd.DataFrame:
        """For each n, the boldest swept size whose success rate reaches the target.

        `low` and `high` are the nearest sizes whose intervals lie wholly on one side of the target. Each is
        NaN unless the sweep has sizes on both sides of it.
        """
        rows = []
        for n, part in self.rows.groupby("n"):
            points = SweepTable(part, self.choices.loc[part.index]).points(size, "success_rate")
            points = points[::-1] if size in _RATES else points
            sizes = points.x.to_numpy()

            def first(rates: pd.Series, shift: int = 0, sizes: Any = sizes) -> float:
                reached = np.flatnonzero(rates >= target)
                return sizes[reached[0] - shift] if len(reached) and reached[0] else np.nan

            ends = first(points.high, shift=1), first(points.low)
            low, high = ends[::-1] if size in _RATES else ends
            demanded = demands(part.index[0])
            if part.budget_hits.any():  # the bounds promise nothing within a budget
                demanded = dict.fromkeys(demanded, np.nan)
            rows.append({"n": n, "needed": first(points.y), "low": low, "high": high} | demanded)
        return pd.DataFrame(rows)

    def checked_parameter(self, name: str) -> str:
        name = one_of("parameter", name, dict.fromkeys([*self.choices, "n"]))
        if not any(
            part.numeric([name]) for _, part in self.groups(["algorithm"] * ("algorithm" in self.choices))
        ):
            raise InputError(f"{name} is not a number, so it cannot be an axis")
        return name


def describe(choices: pd.Series) -> str:
    def shown(name: Any, value: Any) -> str:
        text = f"{value:g}" if isinstance(value, float) else str(value)
        text = text if len(text) <= 40 else f"{text[:39]}…"
        return text if name in ("algorithm", "problem", "method") else f"{name} = {text}"

    return ", ".join(shown(name, value) for name, value in choices.dropna().items())
