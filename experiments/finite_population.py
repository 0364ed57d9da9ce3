"""The finite system approaching the flow as its population grows, against Carpentieri's Theorem 1."""

from pathlib import Path

from uedas_jax.report.finite_population import draw_finite_population
from uedas_jax.report.style import save_figure
from uedas_jax.studies.finite_population import measure_finite_population

folder = Path("figures")
folder.mkdir(exist_ok=True)

frame = measure_finite_population(runs=200, seed=0)
frame.to_csv(folder / "finite_population.csv", index=False, float_format="%.6g")
for suffix in ("png", "pdf"):
    save_figure(draw_finite_population(frame), folder / f"finite_population.{suffix}")
