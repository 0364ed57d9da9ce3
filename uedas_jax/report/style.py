"""The look that all figures share. Nothing here touches pyplot or matplotlib's global settings."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from uedas_jax.checks import figure_path
from uedas_jax.files import replacing
from uedas_jax.report.tables import save_csv

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DPI = 200


class DisplayedFigure(Figure):
    numbers: "pd.DataFrame | None" = None  # those that it shows, unless a sweep's summary has them

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Jupyter shows matplotlib's own figures only once pyplot has been used."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=_DPI)
        return image.getvalue(), {"width": round(110 * self.get_figwidth())}


def new_figure(rows: int = 1, columns: int = 1, **sharing: Any) -> tuple[DisplayedFigure, NDArray]:
    """A figure sized for print, and its axes as a flat array."""
    width = 4.8 if columns == 1 else 3.8 * columns
    figure = DisplayedFigure(figsize=(width, 3.4 * rows), dpi=_DPI, layout="constrained")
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


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a PNG, PDF or SVG file. PNG and PDF bytes depend on the figure alone."""
    path = figure_path(path)
    format = path.suffix[1:].lower()
    with replacing(path) as part:
        figure.savefig(part, format=format, metadata={"CreationDate": None} if format == "pdf" else None)


def save_with_data(figure: Figure, frame: "pd.DataFrame", stem: str | Path) -> None:
    """Write `stem`.csv, .png and .pdf, and their folder if need be."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    save_csv(frame, f"{stem}.csv")
    for suffix in ("png", "pdf"):
        save_figure(figure, f"{stem}.{suffix}")
