"""Rastegar's Figure 2: how often PBIL converges to OneMax's optimum, beside the bounds.

Writes figures/figure2.{csv,png,pdf}, as `uedas reproduce figure2` does.
"""

from pathlib import Path

import uedas_jax as ue
from uedas_jax.report.style import save_figure
from uedas_jax.report.success_curves import plot_success_curves
from uedas_jax.studies.success_curves import measure_success_curves

out = Path("figures")
out.mkdir(exist_ok=True)

selection = ue.Tournament(5)
points = [(ue.PBIL(k / 40, selection), ue.OneMax(20)) for k in range(2, 39)]
points += [(ue.PBIL(k / 100, selection), ue.OneMax(100)) for k in range(2, 31)]
frame = measure_success_curves(points, runs=1000, seed=0)
frame.to_csv(out / "figure2.csv", index=False)

figure = plot_success_curves(frame)
save_figure(figure, out / "figure2.png")
save_figure(figure, out / "figure2.pdf")
