"""Genetic drift: how a small population loses variance without selection, and what that costs with it.

python experiments/genetic_drift.py [OUT.png]
"""

import sys

import numpy as np

import uedas_jax as ue
from uedas_jax.report.style import new_figure, save_figure

N, RUNS = 100, 1000
figure, (neutral, selected) = new_figure(columns=2)

# On a flat function the cGA's sampling variance decays as (n/4)(1 − 2/m²)ᵗ.
times = np.arange(0, 2001, 100)
record = ue.Record(variance_at=times)
for m in (20, 40, 80):
    runs = ue.simulate(
        ue.CGA(m), ue.Flat(N), RUNS, stop="budget", max_evaluations=2 * times[-1], record=record
    )
    (points,) = neutral.plot(times, runs.variance.mean(0), "o", markersize=3, label=f"m = {m}")
    neutral.plot(times, N / 4 * (1 - 2 / m**2) ** times, color=points.get_color(), linewidth=0.8)
neutral.set(xlabel="Iteration", ylabel="Sampling variance Σ p(1 − p)", title="Flat: simulated and exact")
neutral.legend()

# On OneMax, drift carries frequencies to the wrong border unless m is large enough.
sizes = range(10, 81, 5)
cells = [ue.Cell(ue.CGA(m, border="1/n"), ue.OneMax(N), RUNS, seed=m) for m in sizes]
results = ue.simulate_cells(cells, record=ue.Record(border_hits=True))
selected.plot(sizes, [np.mean(runs.border_hits[:, 0] > 0) for runs in results], "o-", markersize=3)
selected.set(xlabel="Population size m", ylabel="Runs that hit the lower border", title=f"OneMax, n = {N}")

save_figure(figure, sys.argv[1] if len(sys.argv) > 1 else "genetic_drift.png")
