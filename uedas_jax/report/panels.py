"""Panels, colours, marks and legends, for figures with several series."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, one_of
from uedas_jax.report.selection import NothingToDraw
from uedas_jax.report.style import COLOURS, DisplayedFigure, as_text, new_figure

MAX_PANELS = 12
MAX_LABELS = 12
CUT_OFF, FAILED = "runs cut off by the budget", "some runs failed"
_NO_VALUE = " (at the top: no value)"
_MARKS: dict[str, dict[str, Any]] = {
    CUT_OFF: {"marker": "x", "markersize": 6, "markeredgewidth": 1.1},
    FAILED: {"marker": "o", "markersize": 7, "markeredgewidth": 0.7, "markerfacecolor": "none"},
}

Ax = Axes | Sequence[Axes] | NDArray | None


def check_panels(count: int) -> None:
    if count > MAX_PANELS:
        raise NothingToDraw(
            f"there is nothing to draw in one figure: it would take {count:,} panels, and the limit is "
            f"{MAX_PANELS}. Choose cells with --where, or in Python some rows of ue.load(DIR)"
        )


def grid(panels: int, ax: Ax, numbers: pd.DataFrame | None = None) -> tuple[Figure, list[Axes]]:
    """The user's axes, or those of a new figure, which keeps its `numbers`."""
    if ax is not None:
        given = list(np.ravel(np.array(ax, object)))
        if len(given) != panels or not all(isinstance(axes, Axes) for axes in given):
            raise InputError(f"ax must hold {panels} matplotlib axes, one for each panel of this figure")
        return given[0].figure.figure, given
    check_panels(panels)
    columns = min(panels, 2 if panels == 4 else 3)
    figure, made = new_figure(math.ceil(panels / columns), columns)
    figure.numbers = numbers
    for spare in made[panels:]:
        spare.remove()
    return figure, list(made[:panels])


def colours(labels: Sequence[str], in_figure: Iterable[str], ax: Ax) -> Sequence[Any]:
    """One for each series of a panel, the same in all panels. None continues the cycle of the user's axes."""
    if len(labels) > len(COLOURS):
        return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.92, len(labels))))
    everywhere = list(dict.fromkeys(in_figure))
    if isinstance(ax, Axes) or len(everywhere) > len(COLOURS) or not any(labels):
        return [None] * len(labels)
    return [COLOURS[everywhere.index(label)] for label in labels]


def wrapped(text: str, width: int) -> str:
    """A user's text in lines of about equal length, none of which breaks at an equals sign."""
    width = min(width, len(text) // math.ceil(len(text) / width or 1) + 10)
    lines = textwrap.fill(text.replace(" = ", "\0=\0"), width, break_long_words=False, break_on_hyphens=False)
    return as_text(lines.replace("\0", " "))


def legend_text(label: str) -> str:
    # Legends leave out what starts with an underscore.
    return (" " if label.startswith("_") else "") + wrapped(label, 60)


def axis_text(label: str) -> str:
    return "\n".join(wrapped(line, 36) for line in label.splitlines())


def mark(axes: Axes, kind: str, x: ArrayLike, y: ArrayLike, outlined: bool = False) -> None:
    """Mark points as CUT_OFF or FAILED; at the top of the panel, where they have no value."""
    x, y = np.atleast_1d(np.asarray(x, float), np.asarray(y, float))
    style: dict[str, Any] = _MARKS[kind] | {
        "linestyle": "none",
        "color": "black",
        "label": kind,
        "zorder": 3,
        "clip_on": False,
    }
    if outlined:  # to show on any colour
        style["path_effects"] = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    if (known := np.isfinite(y)).any():
        axes.plot(x[known], y[known], **style)
    if not known.all():
        at_top: dict[str, Any] = style | {"transform": axes.get_xaxis_transform(), "label": kind + _NO_VALUE}
        axes.plot(x[~known], np.ones(np.count_nonzero(~known)), **at_top)


def logarithmic(log: str | None, usual: str) -> str:
    """The names of the logarithmic axes: those that the user has chosen, or else the usual ones."""
    return usual if log is None else one_of("log", log, ("x", "y", "xy", "none")).replace("none", "")


def log_scale(axes: Axes, names: str) -> None:
    for name in names:
        if not getattr(axes.dataLim, f"minpos{name}") < np.inf:
            raise NothingToDraw(f"the {name} axis has no value above 0, so it cannot be logarithmic")
        axes.set(**{f"{name}scale": "log", f"autoscale{name}_on": True})
        axes.autoscale_view()
        axis = getattr(axes, f"{name}axis")
        low, high = axis.get_data_interval()
        if low > 0 and high <= 1000 * low:
            has_wide_labels = name == "x" and high > 1500
            subs = (1, 2, 5) if high <= (30 if has_wide_labels else 100) * low else (1, 3)
            axis.set_major_locator(ticker.LogLocator(subs=subs) if high >= 8 * low else ticker.MaxNLocator(5))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
            axis.set_minor_formatter(ticker.NullFormatter())


def finish(
    axes: Axes, title: str, x: str, y: str, keys: dict[str, Any] | None = None, below: bool = False
) -> None:
    """Add the texts, and a legend of the series, the marks and the line styles in `keys`."""
    axes.set(xlabel=axis_text(x), ylabel=axis_text(y))
    if not axes.get_title():
        axes.set_title(wrapped(title, 40), fontsize="medium")
    found = list(zip(*axes.get_legend_handles_labels(), strict=True))
    series = [entry for entry in found if entry[1].removesuffix(_NO_VALUE) not in _MARKS]
    shown = np.unique(np.linspace(0, len(series) - 1, min(len(series), MAX_LABELS)).round().astype(int))
    entries = [series[i] for i in shown]
    entries += [(Line2D([], [], **style), label) for label, style in (keys or {}).items()]
    for kind in _MARKS:
        own = [entry for entry in found if entry[1].removesuffix(_NO_VALUE) == kind]
        entries += sorted(own, key=lambda entry: entry[1])[-1:]
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    figure = axes.figure
    if isinstance(figure, DisplayedFigure) and (below or len(labels) > 7 or max(map(len, labels)) > 32):
        # A large legend would hide the curves, so it goes below them.
        axes.legend(
            handles, labels, fontsize="x-small", frameon=False, loc="upper left", bbox_to_anchor=(0, -0.18)
        )
        rows = axes.get_gridspec().nrows  # type: ignore[union-attr]
        height = rows * (3.4 + 0.15 * sum(1 + label.count("\n") for label in labels))
        figure.set_figheight(max(height, figure.get_figheight()))
    else:
        axes.legend(handles, labels, loc="best", fontsize="x-small", framealpha=0.85, edgecolor="0.85")
