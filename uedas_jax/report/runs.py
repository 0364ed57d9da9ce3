"""Figures of runs over time: a panel for each problem, and a curve for each algorithm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from uedas_jax.checks import InputError, whole_number
from uedas_jax.report import anytime, panels
from uedas_jax.report.panels import CUT_OFF, Ax, legend_text, mark
from uedas_jax.report.selection import Results
from uedas_jax.report.series import Labels, Series, arrange, renamed
from uedas_jax.report.style import COLOURS
from uedas_jax.results.runs import Runs

_MAX_LINES = 1000

Draw = Callable[[Axes, pd.DataFrame, dict[str, Any]], None]  # one series, in a style


def plot_ecdf(
    *results: Results,
    targets: anytime.Targets = None,
    tolerance: float | None = None,
    until: str | None = None,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """The share of runs that had reached the optimum by each number of evaluations.

    Failed runs stay in the denominator, so a curve ends below 1 if there were any.

    Args:
        results: What `simulate`, `sweep` or `load` returns, or a sweep's folder.
        targets: Fitness values to reach instead, over which the share is averaged. They need `best_at`.
            "auto" puts 51 where the runs spend their time, and is the default if the optimum is unknown.
        tolerance: How far below a target still counts. By default it is judged as an optimum is.
        until: "convergence" counts a run when it converges, to an optimum or not. That is the default
            only where there is neither an optimum nor a recorded curve. "event" waits for `stop_when`.
        log: The logarithmic axes: "x", "y", "xy" or "none". By default they suit the figure.
        ax: Axes to draw all series into, or one for each problem.
        labels: Names for the series: a list in their order, or a dictionary from their default names.
    """
    return _draw_ecdf(anytime.ecdf(_series(results, ax, labels), targets, until, tolerance), log, ax)


def plot_fixed_budget(
    *results: Results, band: float = 0.5, log: str | None = None, ax: Ax = None, labels: Labels = None
) -> Figure:
    """The median best fitness against evaluations, in a central `band` of the runs. See `plot_ecdf`."""
    return _draw_progress(anytime.best_so_far(_series(results, ax, labels), band), band, log, ax)


def plot_fixed_target(
    *results: Results,
    targets: anytime.Targets = None,
    tolerance: float | None = None,
    band: float = 0.5,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """The median evaluations to reach each fitness, in a central `band` of the runs. See `plot_ecdf`."""
    table = anytime.hitting_times(_series(results, ax, labels), targets, band, tolerance)
    # A band whose upper end was never reached stays open to the top of the panel.
    times = table[["low", "median", "high"]].replace(np.inf, np.nan).max(axis=1)
    times = np.fmax(times, table.max_evaluations.where(table.cut_off > 0))
    tops = 1.5 * times.groupby(table.problem).max().fillna(1)

    def draw(axes: Axes, points: pd.DataFrame, style: dict[str, Any]) -> None:
        last = points.iloc[-1]
        top = tops[last.problem]
        _draw_band(axes, points.target, points.assign(high=points.high.clip(upper=top)), style)
        if last.cut_off:
            mark(axes, CUT_OFF, last.target, last.max_evaluations)

    figure, grid = _draw(table, ax, draw, "Target fitness", _spread_label(table, band))
    for axes, problem in zip(grid, table.problem.unique(), strict=True):
        panels.log_scale(axes, panels.logarithmic(log, "y"))
        axes.set_ylim(top=max(tops[problem], axes.dataLim.y1))
    return figure


def plot_variance(
    *results: Results, band: float = 0.5, log: str | None = None, ax: Ax = None, labels: Labels = None
) -> Figure:
    """The median sampling variance against iterations, in a central `band` of the runs. See `plot_ecdf`."""
    return _draw_progress(anytime.variance(_series(results, ax, labels), band), band, log, ax)


def plot_measure(
    *results: Results,
    name: str,
    band: float = 0.5,
    log: str | None = None,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """The median and the mean of a `Measure` against iterations, in a central `band`. See `plot_ecdf`."""
    return _draw_progress(anytime.measured(_series(results, ax, labels), name, band), band, log, ax)


def plot_runtimes(
    *results: Results, until: str | None = None, log: str | None = None, ax: Ax = None, labels: Labels = None
) -> Figure:
    """`plot_ecdf` in one panel, whatever the problems."""
    return _draw_ecdf(anytime.ecdf(arrange(results, labels, together=True), None, until), log, ax)


def plot_best_so_far(runs: Results, band: float = 0.8, *, ax: Ax = None, labels: Labels = None) -> Figure:
    """`plot_fixed_budget` with a wider band."""
    return plot_fixed_budget(runs, band=band, ax=ax, labels=labels)


def plot_frequencies(runs: Runs, run: int = 0, *, ax: Ax = None, labels: Labels = None) -> Figure:
    """Each frequency of one run against time, and their mean. Needs `Record(frequencies_at=…)`.

    With more than two values these are of the highest value, and each other value's mean is drawn as well.
    """
    if not isinstance(runs, Runs) or runs.frequencies is None:
        raise InputError("no frequencies were recorded; simulate with record=Record(frequencies_at=range(…))")
    run = whole_number("run", run, 0, len(runs) - 1)
    times = np.array(runs.record.frequencies_at)
    shown = np.searchsorted(times, runs.iterations[run]) + 1
    times, frequencies = np.minimum(times[:shown], runs.iterations[run]), runs.frequencies[run, :shown]
    n, others = frequencies.shape[1], None
    if frequencies.ndim == 3:
        frequencies, others = frequencies[..., -1], frequencies[..., :-1].mean(1)
    loci = frequencies.T[:: -(-n // _MAX_LINES)]
    noun = "bit" if others is None else "variable"
    names = [f"each {noun}" if len(loci) == n else f"{len(loci):,} of the {n:,} {noun}s", "mean"]
    if others is not None:
        names = [*(f"value {others.shape[1]}, {name}" for name in names), "other values, means"]
    each, mean, *of_others = map(legend_text, renamed(names, labels).values())
    figure, (axes,) = panels.grid(1, ax)
    lines = [np.column_stack([times, locus]) for locus in loci]
    axes.add_collection(LineCollection(lines, color=COLOURS[0], linewidth=0.5, alpha=0.4, label=each))
    axes.plot(times, frequencies.mean(1), color=COLOURS[1], label=mean)
    if others is not None:
        axes.plot(times, others, color=COLOURS[2], linewidth=0.8)[0].set_label(of_others[0])
    if runs.cut_off[run] and times[-1] == runs.iterations[run]:
        mark(axes, CUT_OFF, times[-1], frequencies[-1].mean())
    axes.set_ylim(-0.02, 1.02)
    title = f"{runs.algorithm} on {runs.problem}, run {runs.first_run + run}"
    panels.finish(axes, f"{title}, cut off" if runs.cut_off[run] else title, "Iteration", "Frequency")
    return figure


def _draw_ecdf(table: pd.DataFrame, log: str | None, ax: Ax) -> Figure:
    goals, endings = sorted(table.measure.unique(), key=len), ""
    if all(goal.startswith(goals[0]) for goal in goals):  # they differ only by a caution
        goals = goals[-1:]
    else:
        endings = " (to " + table.measure + ")"
    spans = table.groupby("problem").evaluations.agg(["min", "max"])

    def draw(axes: Axes, points: pd.DataFrame, style: dict[str, Any]) -> None:
        last = points.iloc[-1]
        # Unless runs were cut off, the share is known for all time.
        start, end = spans.loc[last.problem]
        end = last.evaluations if last.cut_off else end
        axes.step([start, *points.evaluations, end], [0, *points.share, last.share], where="post", **style)
        if last.cut_off:
            mark(axes, CUT_OFF, end, last.share)
        axes.set_ylim(-0.02, 1.02)

    if len(goals) > 1:
        goals = ["reach the optimum" if all("optimum" in goal for goal in goals) else "finish"]
    figure, grid = _draw(table, ax, draw, "Evaluations", f"Share of runs that {goals[0]}", endings)
    is_wide = any(axes.dataLim.x1 > 30 * axes.dataLim.x0 for axes in grid)
    for axes in grid:
        panels.log_scale(axes, panels.logarithmic(log, "x" if is_wide else ""))
    return figure


def _draw_progress(table: pd.DataFrame, band: float, log: str | None, ax: Ax) -> Figure:
    time = "evaluations" if "evaluations" in table else "iterations"

    def draw(axes: Axes, points: pd.DataFrame, style: dict[str, Any]) -> None:
        _draw_band(axes, points[time], points, style)
        if "mean" in points:
            axes.plot(points[time], points["mean"], "--", color=axes.lines[-1].get_color(), linewidth=1)
        if (last := points.iloc[-1]).cut_off:
            mark(axes, CUT_OFF, last[time], last["median"])

    figure, grid = _draw(table, ax, draw, time.capitalize(), _spread_label(table, band))
    for axes in grid:
        panels.log_scale(axes, panels.logarithmic(log, "x" if time == "evaluations" else ""))
    return figure


def _series(results: Results, ax: Ax, labels: Labels) -> list[Series]:
    series = arrange(results, labels, together=isinstance(ax, Axes))
    if ax is None:
        panels.check_panels(len({one.problem for one in series}))
    return series


def _draw(
    table: pd.DataFrame, ax: Ax, draw: Draw, x: str, y: str, endings: pd.Series | str = ""
) -> tuple[Figure, list[Axes]]:
    """`endings` go after the labels of the series."""
    figure, grid = panels.grid(table.problem.nunique(), ax, table)
    table = table.assign(series=table.series + endings)
    for axes, (title, panel) in zip(grid, table.groupby("problem", sort=False), strict=True):
        colours = panels.colours(list(panel.series.unique()), table.series.unique(), ax)
        for (label, points), colour in zip(panel.groupby("series", sort=False), colours, strict=True):
            draw(axes, points, {"color": colour, "label": legend_text(label), "linewidth": 1.3})
        runs = f"runs = {panel.runs.iloc[0]:,}" if panel.runs.nunique() == 1 else ""
        targets = f"targets {panel.targets.iloc[0]}" if "targets" in panel else ""
        panels.finish(axes, ", ".join(filter(None, [title, runs, targets])), x, y)
    return figure, grid


def _draw_band(axes: Axes, x: pd.Series, points: pd.DataFrame, style: dict[str, Any]) -> None:
    is_short = np.isfinite(points["median"]).sum() < 3
    (line,) = axes.plot(x, points["median"], marker="o" if is_short else "", markersize=3, **style)
    axes.fill_between(x, points.low, points.high, color=line.get_color(), alpha=0.2, linewidth=0)


def _spread_label(table: pd.DataFrame, band: float) -> str:
    measure = max(table.measure.unique(), key=len)
    spread = "quartiles" if band == 0.5 else f"central {100 * band:g}%"
    if "mean" in table:  # a user's own name keeps its letter case
        return f"{measure}\n(median and {spread}; mean dashed)"
    return f"{measure[0].upper()}{measure[1:]}\n(median and {spread})"
