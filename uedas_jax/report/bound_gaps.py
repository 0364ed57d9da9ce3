"""The cGA's bounds on OneMax against the truth, on logarithmic scales."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from uedas_jax.report.style import COLOURS, new_figure
from uedas_jax.report.success_curves import PAPER_STYLE, PROVED_STYLE

_EXACT_STYLE: dict[str, Any] = {"linewidth": 1.3}
_ESTIMATE_STYLE: dict[str, Any] = {
    "linestyle": "none",
    "marker": "o",
    "markersize": 3.5,
    "markerfacecolor": "white",
}


def plot_bound_gaps(frame: pd.DataFrame) -> Figure:
    """Draw rows of `measure_bound_gaps`, each marked in a column `scan` with its use.

    The marks are "n" (a few m, many n), "m" (one n) and "failure" (one n, small enough for exact chains).
    """
    figure, (growth, ratio, success, failure) = new_figure(2, 2)
    figure.set_layout_engine("constrained", wspace=0.05, hspace=0.05)
    for index, (m, rows) in enumerate(frame[frame["scan"] == "n"].groupby("m")):
        colour = COLOURS[(0, 3, 6, 4, 5)[index % 5]]
        _draw_truth(
            growth,
            rows["n"],
            rows["exact"],
            rows["estimate"],
            rows["standard_error"] / rows["estimate"],
            colour,
        )
        growth.plot(rows["n"], rows["paper_bound"], **PAPER_STYLE | {"color": colour})
        _draw_ratio(ratio, rows, colour)
        for axes, end in ((growth, rows["estimate"]), (ratio, rows["paper_bound"] / rows["estimate"])):
            axes.annotate(
                f"m = {m}",
                (rows["n"].iloc[-1], end.iloc[-1]),
                (5, 0),
                textcoords="offset points",
                va="center",
                color=colour,
                fontsize=9,
            )
    growth.set(xlabel="Bits n", ylabel="Success probability", yscale="log")
    growth.set_title("(a) Small populations", fontsize=10)
    ratio.set(xlabel="Bits n", ylabel="Formula (22) / true probability", xscale="log", yscale="log")
    ratio.set_title("(b) Where (22) is not a lower bound", fontsize=10)
    _, top = ratio.set_ylim(ratio.get_ylim())
    ratio.axhspan(1, top, color=COLOURS[1], alpha=0.1, linewidth=0)
    ratio.text(0.04, 0.94, "(22) exceeds the truth", transform=ratio.transAxes, va="top", fontsize=9)

    rows = frame[frame["scan"] == "m"]
    _draw_truth(
        success,
        rows["m"],
        rows["exact"],
        rows["estimate"],
        rows["standard_error"] / rows["estimate"],
        COLOURS[0],
    )
    success.plot(rows["m"], rows["paper_bound"], **PAPER_STYLE)
    success.plot(rows["m"], rows["lower_bound"].where(rows["lower_bound"] > 0), **PROVED_STYLE)
    success.set(xlabel="Population size m", ylabel="Success probability", yscale="log")
    success.set_title(f"(c) Success at n = {rows['n'].iloc[0]}", fontsize=10)

    rows = frame[frame["scan"] == "failure"]
    failure.plot(rows["m"], 1 - rows["exact"], color=COLOURS[0], **_EXACT_STYLE)
    failure.plot(rows["m"], 1 - rows["paper_bound"], **PAPER_STYLE)
    failure.plot(rows["m"], 1 - rows["lower_bound"], **PROVED_STYLE)
    failure.set(xlabel="Population size m", ylabel="Failure probability", yscale="log")
    failure.set_title(f"(d) Failure at n = {rows['n'].iloc[0]}", fontsize=10)
    failure.locator_params("x", integer=True, steps=[2, 4, 10])

    styles = {
        "Exact chain": _EXACT_STYLE | {"color": COLOURS[0]},
        "Rare-event estimate ± 2 s.e.": _ESTIMATE_STYLE | {"color": COLOURS[0]},
        "The paper's (22)": PAPER_STYLE,
        "Proved bound, where positive": PROVED_STYLE,
    }
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=9, columnspacing=1.2
    )
    return figure


def _draw_ratio(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    exact, estimate = rows["paper_bound"] / rows["exact"], rows["paper_bound"] / rows["estimate"]
    axes.plot(rows["n"], estimate, color=colour, linewidth=0.5, alpha=0.5)
    _draw_truth(axes, rows["n"], exact, estimate, rows["standard_error"] / rows["estimate"], colour)


def _draw_truth(
    axes: Axes, x: pd.Series, exact: pd.Series, estimate: pd.Series, error: pd.Series, colour: str
) -> None:
    """`error` is the relative standard error."""
    axes.plot(x, exact, color=colour, **_EXACT_STYLE)
    axes.errorbar(x, estimate, 2 * error * estimate, color=colour, **_ESTIMATE_STYLE)
