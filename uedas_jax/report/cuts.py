"""The cuts that Max-Cut solvers found, and their progress."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from uedas_jax.report.style import as_text, new_figure

if TYPE_CHECKING:
    from uedas_jax.maxcut.search import Solution


def plot_cuts(
    solutions: "Solution | Sequence[Solution]", bound: float | None = None, title: str = ""
) -> Figure:
    """Every replica's cut by rank, and beside it the progress of the solutions that recorded it."""
    solutions = solutions if isinstance(solutions, Sequence) else [solutions]
    has_traces = any(solution.trace is not None for solution in solutions)
    figure, panels = new_figure(1, 1 + has_traces)
    for solution in solutions:
        ranks, cuts = np.arange(1, len(solution.cuts) + 1), np.sort(solution.cuts)[::-1]
        label = f"{solution.method}: {solution.cut:,.10g}"
        (line,) = panels[0].plot(ranks, cuts, ".-", linewidth=1, markersize=3, label=label)
        if solution.trace is not None:
            panels[1].plot(*solution.trace, color=line.get_color())
    if bound is not None:
        panels[0].axhline(bound, color="0.3", linestyle=":", label=f"upper bound: {bound:,.10g}")
    panels[0].set(xlabel="Replica, best first", ylabel="Cut")
    panels[0].xaxis.get_major_locator().set_params(integer=True)
    if has_traces:
        panels[1].set(xlabel="Steps", ylabel="Mean cut, before finishing", xscale="log")
    for axes in panels:
        axes.ticklabel_format(axis="y", useOffset=False)
    figure.legend(loc="outside lower center", ncols=2 * len(panels), fontsize="small", frameon=False)
    figure.suptitle(as_text(title))
    return figure
