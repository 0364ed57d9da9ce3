"""Rastegar's Figure 1: how often the cGA converges to OneMax's optimum, beside the bounds.

Writes figures/figure1.{csv,png,pdf}, as `uedas reproduce figure1` does.
"""

from pathlib import Path

import uedas_jax as ue
from uedas_jax.report.style import save_figure
from uedas_jax.report.success_curves import plot_success_curves
from uedas_jax.studies.success_curves import measure_success_curves

out = Path("figures")
out.mkdir(exist_ok=True)

points = [(ue.CGA(m), ue.OneMax(20)) for m in range(4, 41, 2)]
points += [(ue.CGA(m), ue.OneMax(100)) for m in range(16, 101, 4)]
frame = measure_success_curves(points, runs=1000, seed=0)
frame.to_csv(out / "figure1.csv", index=False)

figure = plot_success_curves(frame)
save_figure(figure, out / "figure1.png")
save_figure(figure, out / "figure1.pdf")
