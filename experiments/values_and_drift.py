"""The cGA on variables with r values: its runtime against m, and how much sooner genetic drift sets in.

python experiments/values_and_drift.py [OUT, without a suffix]
"""

import sys

import numpy as np
import pandas as pd

import uedas_jax as ue
from uedas_jax.report.style import new_figure, save_with_data

N, VALUES = 50, (2, 4, 8, 16)


def runtimes(r):
    problem, sizes = ue.OneMax(N, values=r), np.geomspace(8, 1024, 15).round().tolist()
    return sizes, [ue.Cell(ue.CGA(m, border="1/n"), problem, 200, seed=r) for m in sizes]


def drift_times(r):
    def has_drifted(run):
        """The frequency of a neutral variable's highest value has moved by half of its start, 1/r."""
        return abs(r * run.p.ravel()[-1] - 1) >= 0.5

    problem, sizes = ue.Flat(1, values=r), [32, 64, 128, 256, 512]
    return sizes, [
        ue.Cell(ue.CGA(m), problem, 1000, seed=r, stop="budget", stop_when=has_drifted) for m in sizes
    ]


rows = []
for r in VALUES:
    for study in runtimes, drift_times:
        sizes, cells = study(r)
        for m, runs in zip(sizes, ue.simulate_cells(cells), strict=True):
            mean, error = runs.iterations.mean(), runs.iterations.std(ddof=1) / len(runs) ** 0.5
            rows.append((study.__name__, r, m, len(runs), mean, error))
table = pd.DataFrame(rows, columns=["study", "r", "m", "runs", "mean_iterations", "standard_error"])

figure, (runtime, drift) = new_figure(columns=2)
for (study, r), own in table.groupby(["study", "r"]):
    points = own.m, own.mean_iterations, 1.96 * own.standard_error
    if study == "runtimes":
        runtime.errorbar(*points, fmt="o-", markersize=3, label=f"r = {r}")
    else:
        colour = drift.errorbar(*points, fmt="o", markersize=3, label=f"r = {r}")[0].get_color()
        drift.plot(own.m, own.m**2 / (8 * (r - 1)), color=colour, linewidth=0.8)
runtime.set(ylabel="Mean iterations, with 95% interval", title=f"OneMax, n = {N}, with borders")
drift.set(ylabel="Iterations until p moves by 50%", title="Flat: simulated, and m²/(8(r − 1))")
for axes in runtime, drift:
    axes.set(xlabel="Population size m", xscale="log", yscale="log")
    axes.set_xticks([32, 128, 512], ["32", "128", "512"])
    axes.xaxis.minorticks_off()
    axes.legend()
save_with_data(figure, table, sys.argv[1] if len(sys.argv) > 1 else "values_and_drift")
