"""The figure of the finite system approaching the flow."""

import pandas as pd
from matplotlib.figure import Figure

from uedas_jax.report.style import new_figure

_MARKERS = "osD^"
_DASHES = ((0, (1, 1.5)), (0, (4, 1.5, 1, 1.5)), (0, (4, 1.5)), "solid")


def draw_finite_population(frame: pd.DataFrame) -> Figure:
    """From the frame of `measure_finite_population`, or its CSV."""
    figure, (errors, cuts) = new_figure(columns=2)
    bound = frame.dropna(subset="theorem_1")
    errors.plot(bound.population, bound.theorem_1, ":", color="black", label="Theorem 1, 1 generation")
    for generation, marker in zip((1, 10, frame.generation.max()), _MARKERS, strict=False):
        rows = frame[frame.generation == generation]
        label = f"{generation} generation{'s' if generation > 1 else ''}"
        errors.plot(rows.population, rows.error, marker=marker, markersize=4, label=label)
    errors.set(xscale="log", yscale="log", xlabel="Population", title="Distance from the flow")
    errors.set_ylabel(f"Largest allele error, {1 - frame.risk.iloc[0]:.0%} quantile")
    errors.legend(frameon=False, fontsize="small", loc="lower left")

    for (population, rows), dashes in zip(list(frame.groupby("population"))[::2], _DASHES, strict=False):
        (line,) = cuts.plot(
            rows.generation, rows.mean_cut, linestyle=dashes, label=f"Population {population:,}"
        )
        band = rows.mean_cut - 1.96 * rows.standard_error, rows.mean_cut + 1.96 * rows.standard_error
        cuts.fill_between(rows.generation, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    limit = frame.drop_duplicates("generation")
    cuts.plot(limit.generation, limit.flow_cut, color="black", linewidth=0.9, label="Flow")
    cuts.set(
        xlabel="Generation",
        ylabel="Expected cut, with 95% interval",
        title=f"Mean of {frame.runs.iloc[0]} runs",
    )
    cuts.legend(frameon=False, fontsize="small", loc="lower right", labelspacing=0.2)
    return figure
