"""The cuts that Max-Cut solvers found, and their progress."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uedas_jax.report.panels import Ax, grid, legend_text, log_scale
from uedas_jax.report.series import Labels, distinct, renamed
from uedas_jax.report.style import as_text

if TYPE_CHECKING:
    from uedas_jax.maxcut.search import Solution


def plot_cuts(
    solutions: "Solution | Sequence[Solution]",
    bound: float | None = None,
    title: str = "",
    *,
    ax: Ax = None,
    labels: Labels = None,
) -> Figure:
    """Every replica's cut by rank, and beside it the progress of the solutions that recorded it.

    Args:
        ax: Axes to draw into: two, if any solution recorded its progress.
        labels: Names for the solutions: a list in their order, or a dictionary from their methods.
    """
    solutions = solutions if isinstance(solutions, Sequence) else [solutions]
    has_traces = any(solution.trace is not None for solution in solutions)
    figure, panels = grid(2 if has_traces else 1, ax)
    names = renamed(distinct(solution.method for solution in solutions), labels).values()
    for solution, name in zip(solutions, names, strict=True):
        ranks, cuts = np.arange(1, len(solution.cuts) + 1), np.sort(solution.cuts)[::-1]
        label = legend_text(f"{name}: {solution.cut:,.10g}")
        (line,) = panels[0].plot(ranks, cuts, ".-", linewidth=1, markersize=3, label=label)
        if solution.trace is not None:
            panels[1].plot(*solution.trace, color=line.get_color())
    if bound is not None:
        panels[0].axhline(bound, color="0.3", linestyle=":", label=f"upper bound: {bound:,.10g}")
    panels[0].set(xlabel="Replica, best first", ylabel="Cut")
    panels[0].xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if has_traces:
        panels[1].set(xlabel="Steps", ylabel="Mean cut, before finishing")
        log_scale(panels[1], "x")
    for axes in panels:
        axes.ticklabel_format(axis="y", useOffset=False)
    if ax is None:
        figure.legend(loc="outside lower center", ncols=2 * len(panels), fontsize="small", frameon=False)
        figure.suptitle(as_text(title))
    else:
        panels[0].legend(fontsize="small")
        panels[0].set_title(as_text(title))
    return figure
