"""A sweep's summary, arranged for plotting."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from uedas_jax import catalog
from uedas_jax.algorithms.base import Size
from uedas_jax.algorithms.eda import USUAL_SIZES
from uedas_jax.checks import InputError, one_of, real_number
from uedas_jax.numerics.expressions import Expression
from uedas_jax.report.panels import CUT_OFF, FAILED
from uedas_jax.report.rebuilding import demanded_sizes
from uedas_jax.report.selection import Results, Selection, spelling
from uedas_jax.report.series import describe, distinct, goal_of
from uedas_jax.store.entries import Entry

_INTERVALS = {
    "success_rate": "success_interval",
    "event_rate": "event_interval",
    "median_evaluations": "median_interval",
    "median_evaluations_to_convergence": "median_interval",
    "median_evaluations_to_optimum": "median_to_optimum_interval",
}
_USUAL_MEASURES = ("event_rate", "success_rate", "mean_cut", "median_best_fitness")
# Each time's name. A successful run stops at the goal, and any run at the end.
_TIMES = {
    "median_evaluations_to_optimum": "median evaluations to {goal}",
    "expected_running_time": "expected evaluations to {goal}, with restarts",
    "median_evaluations_to_convergence": "median evaluations to converge, to any point",
    "median_evaluations": "median evaluations to {end}",
    "mean_evaluations": "mean evaluations of a run, failed or not",
    "mean_iterations": "mean iterations of a run, failed or not",
}
_SIZES = *USUAL_SIZES, *(Size(name, is_rate=False) for name in ("best", "of", "tournaments"))
_NORMAL_95 = 1.959964


class SweepTable:
    """Finished cells, and what the study chose for each: a parameter's formula, or else its value."""

    def __init__(self, rows: pd.DataFrame, choices: pd.DataFrame, entries: list[Entry]) -> None:
        self.rows, self.choices, self.entries = rows, choices, entries  # the index is a place in `entries`

    @classmethod
    def of(cls, results: Results) -> "SweepTable":
        cells = Selection.of(results)
        # A cell that several combinations lead to belongs to the curve of each.
        ways = [
            (entry, row, way)
            for entry, row in zip(cells.entries, cells.summary, strict=True)
            for way in entry.origins
        ]
        rows = [
            row
            | {name: value for name, value in way.items() if not isinstance(value, str)}
            # A border or rate of "1/n" is stored as typed, unlike other formulas.
            | {name: 1 / row["n"] for name in ("border", "rate") if spelling(row.get(name)) == "1/n"}
            for _, row, way in ways
        ]
        choices = [{name: row[name] for name in entry.parameters} | way for entry, row, way in ways]
        return cls(pd.DataFrame(rows), pd.DataFrame(choices, dtype=object), [way[0] for way in ways])

    @property
    def first_entry(self) -> Entry:
        return self.entries[self.rows.index[0]]

    def varying(self, *without: str) -> list[str]:
        """The study's axes, those with the most values first."""
        counts = self.choices.nunique(dropna=False).drop(list(without), errors="ignore")
        return list(counts[counts > 1].sort_values(ascending=False, kind="stable").index)

    def numeric(self, names: Sequence[str]) -> list[str]:
        """Those that are a number in every cell."""
        columns = (pd.to_numeric(self.rows[name], errors="coerce") for name in names if name in self.rows)
        return [column.name for column in columns if column.notna().all()]

    def measure(self, name: str | None) -> str:
        columns = self.rows.drop(columns=[*self.choices, "n", "seed", "graph_seed"], errors="ignore")
        results = columns.dropna(axis=1, how="all").select_dtypes("number")
        if name in columns and name not in results:
            raise InputError(f"{name} has no numbers to plot (see summary.csv); choose another --y")
        if name is not None:
            return one_of("result", name, results)
        return next((name for name in _USUAL_MEASURES if name in results), "budget_hits")

    def groups(self, names: Sequence[str]) -> Iterator[tuple[str, "SweepTable"]]:
        """A labelled table for each combination of these choices."""
        places = self.choices.groupby(list(names), dropna=False, sort=False).ngroup() if names else None
        parts = [self.choices] if places is None else [part for _, part in self.choices.groupby(places)]
        labels = distinct(describe(part.iloc[0][list(names)].dropna().to_dict()) for part in parts)
        for label, part in zip(labels, parts, strict=True):
            yield label, SweepTable(self.rows.loc[part.index], part, self.entries)

    def by_algorithm(self) -> list["SweepTable"]:
        return [part for _, part in self.groups(["algorithm"] if "algorithm" in self.choices else [])]

    def title(self, *without: str) -> str:
        """What all cells share."""
        return describe(
            self.choices.iloc[0].drop([*self.varying(), *without], errors="ignore").dropna().to_dict()
        )

    def drivers(self, name: str) -> list[str]:
        """`name`, and the axes other than n that its formulas read."""
        words = self._read_by(name)
        return [name, *(other for other in self.varying("n") if other in words)]

    def _read_by(self, name: str) -> set[str]:
        formulas = [choice for choice in self.choices.get(name, ()) if isinstance(choice, str)]
        return set(re.findall(r"\w+", " ".join(formulas)))

    def axis_label(self, y: str) -> str:
        """What the result `y` measures in these cells."""
        if y == "success_rate" and self._censored().any():
            return "success rate before the event"
        if y not in _TIMES:
            return y.replace("_", " ")
        converges = self.rows.stop == "converged"
        if converges.all():
            label = _TIMES[y].format(goal=goal_of("converged"), end="converge, to any point")
        elif converges.any():
            label = _TIMES[y].format(goal="reach the optimum", end="stop")
        else:
            label = _TIMES[y].format(goal=goal_of("optimum"), end=goal_of("optimum"))
        return label.replace("optimum", "target") if "target" in self.first_entry.settings else label

    def _censored(self) -> pd.Series:
        return self.rows.get("censored", 0 * self.rows.runs).fillna(0)

    def cautions(self, y: str, panel: "SweepTable") -> list[str]:
        """What the label of a series of times must add, lest it seem faster than it is."""
        if y not in _TIMES:
            return []
        low, high = self.rows.success_rate.astype(float).agg(["min", "max"])
        ends = dict.fromkeys(f"{math.floor(round(100 * rate, 6))}" for rate in (low, high)) if low < 1 else ()
        converges = self.axis_label(y) != panel.axis_label(y) and (self.rows.stop == "converged").all()
        return ["until convergence" if converges else "", f"success {'–'.join(ends)}%" if ends else ""]

    def marks(self, y: str) -> dict[str, pd.Series]:
        """Which cells had runs cut off and, if `y` is a time, which had runs that failed otherwise."""
        failures = self.rows.runs * (1 - self.rows.get("success_rate", np.nan * self.rows.runs).astype(float))
        has_failed = failures > self.rows.cut_off + self._censored() + 0.5
        return {CUT_OFF: self.rows.cut_off > 0, FAILED: has_failed & (y in _TIMES)}

    def points(self, x: str, y: str) -> pd.DataFrame:
        """Columns x, y, low and high (the 95% interval, if any), the bounds and the marks, in order of x."""
        rows = self.rows
        points = pd.DataFrame({"x": rows[x], "y": rows[y], "low": np.nan, "high": np.nan})
        interval, deviation = _INTERVALS.get(y, f"{y}_interval"), re.sub("^mean_", "std_", y)
        if f"{interval}_low" in rows:
            points["low"], points["high"] = rows[f"{interval}_low"], rows[f"{interval}_high"]
        elif y == "mean_cut" or (deviation != y and deviation in rows):
            error = rows.standard_error if y == "mean_cut" else rows[deviation].astype(float) / rows.runs**0.5
            margin = _NORMAL_95 * error.astype(float)
            points["low"], points["high"] = rows[y] - margin, rows[y] + margin
        for name in ("lower_bound", "paper_bound"):
            points[name] = rows[name] if y == "success_rate" else np.nan
        points = points.astype(float)
        points.loc[points.y.isna(), ["low", "high"]] = np.nan
        return points.assign(**self.marks(y)).sort_values("x")

    def over_n(self, y: str, divisor: Expression | None) -> pd.DataFrame:
        """The `points` that a logarithmic axis can show, each divided by the formula's value in its cell."""
        points = self.points("n", y)
        if divisor:
            scopes = self.rows.loc[points.index].dropna(axis=1).to_dict("records")
            name = f"the value of {divisor.text!r}"
            divisors = [real_number(name, divisor.evaluate(scope), 1e-300) for scope in scopes]
            points[["y", "low", "high"]] = points[["y", "low", "high"]].div(divisors, axis=0)
        return points.assign(y=points.y.where(points.y > 0))

    def needed(self, size: Size, target: float) -> pd.DataFrame:
        """For each n, the boldest swept size whose success rate reaches the target.

        `low` and `high` are the nearest sizes whose intervals lie wholly on one side of the target. Each is
        NaN unless the sweep has sizes on both sides of it.
        """
        rows, (name, is_rate) = [], size
        for n, part in self.rows.groupby("n"):
            points = SweepTable(part, self.choices.loc[part.index], self.entries).points(name, "success_rate")
            points = points[::-1] if is_rate else points
            too_bold = _reaching(points.x, points.high >= target, back=1)
            enough = _reaching(points.x, points.low >= target)
            low, high = (enough, too_bold) if is_rate else (too_bold, enough)
            # The bounds are on the declared size, and promise nothing within a budget.
            demanded = {"proved": np.nan, "paper": np.nan}
            if size == self._declared_size() and not part.budget_hits.any():
                demanded |= demanded_sizes(self.entries[part.index[0]], target)
            found = {"n": n, "needed": _reaching(points.x, points.y >= target), "low": low, "high": high}
            rows.append(found | demanded | {"cut_off": part.cut_off.sum()})
        return pd.DataFrame(rows)

    def _declared_size(self) -> Size | None:
        return catalog.declared_size(self.first_entry.parameters["algorithm"])

    def swept_size(self) -> Size | None:
        """That of the one algorithm here. A user's own is never loaded, so any of its options may be it."""
        parameters = self.first_entry.parameters
        known = {size.name: size for size in (self._declared_size(), *_SIZES) if size}
        options = itertools.takewhile(lambda name: name != "problem", parameters)
        possible = self.numeric([name for name in options if name not in ("border", "initial")])
        if parameters["algorithm"] in catalog.algorithm_names():
            possible = [name for name in possible if name in known]
        swept = [name for name in possible if self.rows.groupby("n")[name].nunique().max() > 1]
        # An option that is computed from another only follows it.
        swept = [name for name in swept if self._read_by(name).isdisjoint(swept)] or swept
        if (sizes := [size for name, size in known.items() if name in swept]) or not swept:
            return next(iter(sizes), None)
        name = next((name for name in swept if name in self.varying()), swept[0])
        # Only the results can tell whether its smaller values are the safer ones.
        ranks = self.rows.groupby("n")[name].rank()
        centred = ranks - ranks.groupby(self.rows.n).transform("mean")
        return Size(name, is_rate=(centred * self.rows.success_rate.astype(float)).sum() < 0)

    def checked_parameter(self, name: str) -> str:
        name = one_of("parameter", name, dict.fromkeys([*self.choices, "n"]))
        if not any(part.numeric([name]) for part in self.by_algorithm()):
            raise InputError(f"{name} is not a number, so it cannot be an axis")
        return name


def _reaching(sizes: pd.Series, is_reached: pd.Series, back: int = 0) -> float:
    """The first size that reaches a target, or the one so far `back`. NaN unless one before it fails."""
    places = np.flatnonzero(is_reached)
    return sizes.iloc[places[0] - back] if len(places) and places[0] else np.nan


def needed_sizes(table: SweepTable, target: float) -> pd.DataFrame:
    """`SweepTable.needed` for each series in which a size is swept at several n."""
    found, target = [], real_number("target", target, 0, 1)
    for part in table.by_algorithm():
        if "success_rate" not in part.rows or part.rows.n.nunique() < 2 or not (size := part.swept_size()):
            continue
        hidden = ("n", *part.drivers(size.name))
        for _, own in part.groups(part.varying(*hidden)):
            labels = {"series": own.title(*hidden), "parameter": size.name, "target": target}
            found.append(own.needed(size, target).assign(**labels))
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()
