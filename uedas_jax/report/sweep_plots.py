"""Figures of a sweep's summary, with a point for each cell."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from uedas_jax.numerics.expressions import Expression
from uedas_jax.report import panels
from uedas_jax.report.panels import CUT_OFF, FAILED, Ax, mark
from uedas_jax.report.selection import NothingToDraw, Results
from uedas_jax.report.series import Labels, renamed
from uedas_jax.report.style import as_text
from uedas_jax.report.success_curves import PAPER_STYLE, PROVED_STYLE
from uedas_jax.report.sweep_tables import SweepTable, needed_sizes
from uedas_jax.results import statistics

_BOUNDS = {"lower_bound": ("proved bound", PROVED_STYLE), "paper_bound": ("paper's formula", PAPER_STYLE)}
_BAND_KEY = {"color": "0.3", "alpha": 0.25, "linewidth": 6, "solid_capstyle": "butt"}

Curves = dict[str, SweepTable]  # the series of a panel, by their labels


def plot_curves(
    *results: Results,
    x: str | None = None,
    y: str | None = None,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """A result against a parameter, with intervals and bounds. Unlike algorithms get a panel each.

    Args:
        results: What `sweep` or `load` returns, or a sweep's folder.
        x: A parameter; by default the one with the most values.
        y: A column of the summary; by default the success rate.
        log: The logarithmic axes: "x", "y", "xy" or "none". By default they suit the figure.
        ax: Axes to draw all series into, or one for each panel.
        labels: Names for the series: a list in their order, or a dictionary from their default names.
    """
    table = SweepTable.of(results)
    x, y = x and table.checked_parameter(x), table.measure(y)
    parts = table.by_algorithm()
    chosen = [x or next(iter(part.numeric(part.varying())), None) for part in parts]
    if len(set(chosen)) == 1 and table.numeric([chosen[0] or ""]):
        parts, chosen = [table], chosen[:1]
    shown = [
        (own, name, dict(own.groups(own.varying(*own.drivers(name)))))
        for part, name in zip(parts, chosen, strict=True)
        if name and part.numeric([name])
        for own in _by_problem(part, name, ax)
    ]
    if not shown:
        raise _needs("curves", "a numeric parameter with several values")
    names = renamed((label for *_, curves in shown for label in curves), labels)
    figure, grid = panels.grid(len(shown), ax)
    for axes, (part, name, curves) in zip(grid, shown, strict=True):
        points = {label: own.points(name, y) for label, own in curves.items()}
        texts = {label: [names[label], *own.cautions(y, part)] for label, own in curves.items()}
        keys = _draw(axes, points, texts, panels.colours(list(curves), names, ax))
        usual = "x" if _looks_logarithmic(part.rows[name].astype(float)) else ""
        panels.log_scale(axes, panels.logarithmic(log, usual))
        panels.finish(axes, part.title(), name.replace("_", " "), part.axis_label(y), keys)
    return figure


def plot_scaling(
    *results: Results,
    y: str | None = None,
    divide_by: str | None = None,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """A result against n on logarithmic axes, with each curve's fitted exponent. See `plot_curves`.

    The default result is the median time to the optimum or, if too few runs succeeded for any curve of it,
    the expected running time.

    Args:
        divide_by: A conjectured order, such as "n**2 * log(n)". If it is right, the curves are flat.
    """
    table, divisor = SweepTable.of(results), None if divide_by is None else Expression(str(divide_by))
    usual = ["median_evaluations_to_optimum", "expected_running_time"]
    defaults = {"success_rate": usual, "event_rate": ["median_iterations_to_event", *usual]}
    for measure in [table.measure(y)] if y else defaults.get(table.measure(None), [table.measure(None)]):
        shown = [(part, curves) for part in _by_problem(table, "n", ax) if (curves := _over_n(part))]
        if any(_slope(own.over_n(measure, divisor)) for _, curves in shown for own in curves.values()):
            break
    else:
        raise _needs(
            "scaling", "the same choices at two values of n, with successes or other results above 0"
        )
    names = renamed((label for _, curves in shown for label in curves), labels)
    figure, grid = panels.grid(len(shown), ax)
    for axes, (part, curves) in zip(grid, shown, strict=True):
        points = {label: own.over_n(measure, divisor) for label, own in curves.items()}
        texts = {
            label: [names[label], _slope(points[label]), *own.cautions(measure, part)]
            for label, own in curves.items()
        }
        keys = _draw(
            axes, points, texts, panels.colours(list(curves), names, ax), "bands and ±: 95% intervals"
        )
        # Sizes without a value stay in view, so that the gap shows.
        axes.update_datalim([(n, 1) for n in part.rows.n.astype(float)], updatey=False)
        has_values = any(own.y.notna().any() for own in points.values())
        panels.log_scale(axes, panels.logarithmic(log, "xy" if has_values else "x"))
        label = part.axis_label(measure) + (f"\ndivided by {divisor.text}" if divisor else "")
        panels.finish(axes, part.title(), "n", label, keys)
    return figure


def plot_heatmap(
    *results: Results,
    x: str | None = None,
    y: str | None = None,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """The result `y` over two parameters. See `plot_curves`.

    `labels` are the titles of the panels, and `log="y"` makes the colours logarithmic.
    """
    table = SweepTable.of(results)
    x, y = x and table.checked_parameter(x), table.measure(y)
    shown: list[tuple[SweepTable, str, str]] = []
    for part in table.by_algorithm():
        names = part.numeric(list(dict.fromkeys([*filter(None, [x]), *part.varying()])))
        names = [name for name in names if name in part.varying()]
        if len(names) >= 2:
            shown += [(own, names[0], names[1]) for _, own in part.groups(part.varying(*names[:2]))]
    if not shown:
        raise _needs("heatmap", "two numeric parameters with several values")
    figure, grid = panels.grid(len(shown), ax)
    titles = renamed((own.title() for own, *_ in shown), labels)
    values = table.rows[y].astype(float)
    scale = Normalize(0, 1) if y.endswith("_rate") else Normalize(values.min(), values.max())
    if "y" in panels.logarithmic(log, ""):
        if not (values > 0).any():
            raise _needs("a logarithmic heatmap", "a result above 0")
        scale = LogNorm(values[values > 0].min(), values.max())
    for axes, (own, across, up) in zip(grid, shown, strict=True):
        ticks = [_in_order(own, name) for name in (across, up)]
        columns, rows = (
            own.choices[name].map(own_ticks.index)
            for name, own_ticks in zip((across, up), ticks, strict=True)
        )
        cells = np.full((len(ticks[1]), len(ticks[0])), np.nan)
        cells[rows, columns] = values[own.rows.index]
        image = axes.imshow(cells, origin="lower", aspect="auto", norm=scale, interpolation="none")
        for kind, marked in own.marks(y).items():
            mark(axes, kind, columns[marked], rows[marked], outlined=True)
        for axis, own_ticks in zip((axes.xaxis, axes.yaxis), ticks, strict=True):
            places = range(0, len(own_ticks), math.ceil(len(own_ticks) / 5))
            axis.set_ticks(places, [_tick(own_ticks[place]) for place in places])
        axes.grid(False)
        panels.finish(axes, titles[own.title()], across.replace("_", " "), up.replace("_", " "), below=True)
    figure.colorbar(image, ax=grid, label=panels.axis_text(table.axis_label(y)))
    return figure


def plot_needed(
    *results: Results, target: float = 0.95, log: str | None = None, ax: Ax = None, labels: Labels = None
) -> Figure:
    """How the size that reaches a success rate grows with n, against what the bounds demand."""
    needed = needed_sizes(SweepTable.of(results), target)
    if needed.empty or needed.needed.count() < 2:
        raise _needs("needed", "sizes on both sides of the target at two values of n")
    names = renamed(needed.series, labels)
    figure, grid = panels.grid(needed.parameter.nunique(), ax, needed)
    columns = {"n": "x", "needed": "y", "proved": "lower_bound", "paper": "paper_bound"}
    needed = needed.rename(columns=columns).assign(**{CUT_OFF: needed.cut_off > 0, FAILED: False})
    for axes, (parameter, panel) in zip(grid, needed.groupby("parameter", sort=False), strict=True):
        points = dict(iter(panel.groupby("series", sort=False)))
        texts = {label: [names[label]] for label in points}
        band = "up to sizes whose 95% interval excludes the target"
        keys = _draw(axes, points, texts, panels.colours(list(points), names, ax), band)
        panels.log_scale(axes, panels.logarithmic(log, "xy"))
        panels.finish(axes, "", "n", f"{parameter} for {100 * panel.target.iloc[0]:g}% success", keys)
    return figure


def _needs(kind: str, what: str) -> NothingToDraw:
    return NothingToDraw(f"there is nothing to draw: {kind} needs {what}")


def _by_problem(table: SweepTable, x: str, ax: Ax) -> list[SweepTable]:
    """A panel for each problem, or for each density of graphs, if there are few."""
    parts = [
        part for _, part in table.groups([name for name in table.varying(x) if name in ("problem", "p")])
    ]
    return parts if len(parts) <= 4 and not isinstance(ax, Axes) else [table]


def _over_n(table: SweepTable) -> Curves:
    return {label: own for label, own in table.groups(table.varying("n")) if own.rows.n.nunique() > 1}


def _slope(points: pd.DataFrame) -> str:
    known = points[points.y > 0]
    if known.x.nunique() < 2:
        return ""
    margins = np.log(known.high / known.low.where(known.low > 0)) / 2
    slope, margin = statistics.slope(
        np.log(known.x.to_numpy()), np.log(known.y.to_numpy()), margins.to_numpy()
    )
    if math.isnan(margin):
        return f"slope {slope:.2f}"
    digits = 3 if 0 < margin < 0.01 else 2
    return f"slope {slope:.{digits}f} ± {margin:.{digits}f}"


def _draw(
    axes: Axes,
    series: dict[str, pd.DataFrame],
    texts: dict[str, list[str]],
    colours: Sequence[Any],
    band: str = "95% interval",
) -> dict[str, Any]:
    """Points with their intervals, marks and bounds. Returns the bands' and bounds' keys to the legend."""
    keys: dict[str, Any] = {}
    for (label, points), colour in zip(series.items(), colours, strict=True):
        text = panels.legend_text(", ".join(filter(None, texts[label])))
        (line,) = axes.plot(points.x, points.y, "o-", color=colour, markersize=3, linewidth=1.3, label=text)
        shared: dict[str, Any] = {"color": line.get_color()}
        axes.fill_between(points.x, points.low, points.high, alpha=0.25, linewidth=0, **shared)
        if (points.low.notna() & points.high.notna()).any():
            keys[band] = _BAND_KEY
        mark(axes, CUT_OFF, points.x[points[CUT_OFF]], points.y[points[CUT_OFF]])
        mark(axes, FAILED, points.x[points[FAILED]], points.y[points[FAILED]])
        for name, (title, style) in _BOUNDS.items():
            if points[name].notna().any():
                keys[title] = style if len(series) == 1 else style | {"color": "0.3", "linewidth": 1.1}
                axes.plot(points.x, points[name], **keys[title] | (shared if len(series) > 1 else {}))
    return keys


def _looks_logarithmic(values: pd.Series) -> bool:
    steps = np.diff(np.unique(values))
    steps_grow = len(steps) > 1 and steps[-1] > 8 * steps[0]
    return steps_grow and 0 < 15 * values.min() < values.max()


def _in_order(table: SweepTable, name: str) -> list[Any]:
    """The choices, formulas among them, by their mean values."""
    means = table.rows[name].astype(float).groupby(table.choices[name], sort=False).mean()
    return list(means.sort_values(kind="stable").index)


def _tick(label: Any) -> str:
    return as_text(label) if isinstance(label, str) else f"{label:.3g}" if label < 100 else f"{label:g}"
