"""The cGA's bounds on OneMax against exact and rare-event values, showing where formula (22) fails.

Writes figures/bound_gaps.{csv,png,pdf}.
"""

import contextlib
import itertools

import pandas as pd
from matplotlib.lines import Line2D

import uedas_jax as ue
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.report.style import COLOURS, new_figure, save_with_data
from uedas_jax.report.success_curves import PAPER_STYLE, PROVED_STYLE
from uedas_jax.theory.chains import ChainTooLarge

# The values of n and of m. The last scan is small enough for exact chains.
SCANS = {
    "n": ([4, 7, 12, 20, 35, 60, 100, 150, 200], [2, 4, 6]),
    "m": ([100], [2, 4, 6, 8, 12, 16, 24, 32, 44, 60]),
    "failure": ([4], range(2, 21, 2)),
}
COLUMNS = "n", "m", "paper_bound", "lower_bound", "exact", "estimate", "standard_error", "seed"
EXACT_STYLE = {"linewidth": 1.3}
ESTIMATE_STYLE = {"linestyle": "none", "marker": "o", "markersize": 3.5, "markerfacecolor": "white"}


def measure(ns, ms, seed=0):
    """One row for each n and m. `exact` is missing where the chain is too large."""
    rows = []
    for n, m in itertools.product(ns, ms):
        point = ue.CGA(m), ue.OneMax(n)
        own_seed, truth = derived_seed(seed, repr(point)), float("nan")
        with contextlib.suppress(ChainTooLarge):
            truth = ue.exact(*point).success_probability
        rare = ue.estimate_rare(*point, own_seed, islands=32)
        bounds = ue.paper_bound(*point), ue.lower_bound(*point)
        rows.append((n, m, *bounds, truth, rare.success_probability, rare.standard_error, own_seed))
    return pd.DataFrame(rows, columns=COLUMNS)


def draw(frame):
    figure, (growth, ratio, success, failure) = new_figure(2, 2)
    figure.set_layout_engine("constrained", wspace=0.05, hspace=0.05)
    for index, (m, rows) in enumerate(frame[frame.scan == "n"].groupby("m")):
        colour = COLOURS[(0, 3, 6, 4, 5)[index % 5]]
        draw_truth(growth, rows, rows.n, rows.exact, rows.estimate, colour)
        growth.plot(rows.n, rows.paper_bound, **PAPER_STYLE | {"color": colour})
        excess = rows.paper_bound / rows.estimate
        ratio.plot(rows.n, excess, color=colour, linewidth=0.5, alpha=0.5)
        draw_truth(ratio, rows, rows.n, rows.paper_bound / rows.exact, excess, colour)
        style = {"textcoords": "offset points", "va": "center", "color": colour, "fontsize": 9}
        for axes, end in ((growth, rows.estimate), (ratio, excess)):
            axes.annotate(f"m = {m}", (rows.n.iloc[-1], end.iloc[-1]), (5, 0), **style)
    growth.set(xlabel="Bits n", ylabel="Success probability", yscale="log")
    growth.set_title("(a) Small populations", fontsize=10)
    ratio.set(xlabel="Bits n", ylabel="Formula (22) / true probability", xscale="log", yscale="log")
    ratio.set_title("(b) Where (22) is not a lower bound", fontsize=10)
    _, top = ratio.set_ylim(ratio.get_ylim())
    ratio.axhspan(1, top, color=COLOURS[1], alpha=0.1, linewidth=0)
    ratio.text(0.04, 0.94, "(22) exceeds the truth", transform=ratio.transAxes, va="top", fontsize=9)

    rows = frame[frame.scan == "m"]
    draw_truth(success, rows, rows.m, rows.exact, rows.estimate, COLOURS[0])
    success.plot(rows.m, rows.paper_bound, **PAPER_STYLE)
    success.plot(rows.m, rows.lower_bound.where(rows.lower_bound > 0), **PROVED_STYLE)
    success.set(xlabel="Population size m", ylabel="Success probability", yscale="log")
    success.set_title(f"(c) Success at n = {rows.n.iloc[0]}", fontsize=10)

    rows = frame[frame.scan == "failure"]
    failure.plot(rows.m, 1 - rows.exact, color=COLOURS[0], **EXACT_STYLE)
    failure.plot(rows.m, 1 - rows.paper_bound, **PAPER_STYLE)
    failure.plot(rows.m, 1 - rows.lower_bound, **PROVED_STYLE)
    failure.set(xlabel="Population size m", ylabel="Failure probability", yscale="log")
    failure.set_title(f"(d) Failure at n = {rows.n.iloc[0]}", fontsize=10)
    failure.locator_params("x", integer=True, steps=[2, 4, 10])

    styles = {
        "Exact chain": EXACT_STYLE | {"color": COLOURS[0]},
        "Rare-event estimate ± 2 s.e.": ESTIMATE_STYLE | {"color": COLOURS[0]},
        "The paper's (22)": PAPER_STYLE,
        "Proved bound, where positive": PROVED_STYLE,
    }
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize=9, columnspacing=1.2
    )
    return figure


def draw_truth(axes, rows, x, exact, estimate, colour):
    axes.plot(x, exact, color=colour, **EXACT_STYLE)
    relative_error = rows.standard_error / rows.estimate
    axes.errorbar(x, estimate, 2 * relative_error * estimate, color=colour, **ESTIMATE_STYLE)


if __name__ == "__main__":
    frame = pd.concat(measure(ns, ms).assign(scan=scan) for scan, (ns, ms) in SCANS.items())
    save_with_data(draw(frame), frame, "figures/bound_gaps")
