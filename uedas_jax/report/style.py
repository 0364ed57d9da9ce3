"""The look that all figures share. Nothing here touches pyplot or matplotlib's global settings."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from uedas_jax.checks import output_path

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def new_figure(rows: int = 1, columns: int = 1, **sharing: Any) -> tuple[Figure, NDArray]:
    """A figure sized for print, and its axes as a flat array."""
    width = 4.8 if columns == 1 else 3.8 * columns
    figure = Figure(figsize=(width, 3.4 * rows), dpi=200, layout="constrained")
    panels = np.ravel(figure.subplots(rows, columns, **sharing))
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS)
        axes.grid(color="0.9", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def as_text(label: object) -> str:
    """A user's text, safe from being read as mathematics."""
    return str(label).replace("$", r"\$")


def check_figure_path(path: str | Path) -> Path:
    return output_path(path, "figure format", (".png", ".pdf", ".svg"))


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a PNG, PDF or SVG file. PNG and PDF bytes depend on the figure alone."""
    path = check_figure_path(path)
    figure.savefig(path, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)
