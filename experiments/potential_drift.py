"""The drift of the potential Σ (1 − p) of the cGA on OneMax, beside its exact value.

An iteration lowers it by |X − Y| / m, where X and Y are the numbers of ones in the two samples.
"""

import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd

import uedas_jax as ue
from uedas_jax.report.style import new_figure, save_with_data

N, M, RUNS, EVERY = 40, 200, 4000, 125


def potential(run):
    return (1 - run.p).sum()


def exact_drift(p):
    """E|X − Y| / m, from the characteristic function of X − Y."""
    gaps = np.arange(-N, N + 1)
    cosines = np.cos(2 * np.pi * np.outer(gaps, gaps) / len(gaps))
    characteristic = jnp.prod(1 - 2 * p * (1 - p) * (1 - cosines[N + 1, :, None]), axis=1)
    return characteristic @ (cosines @ abs(gaps)) / len(gaps) / M


def rows(series, x, falls, exact):
    """`falls` has a row for each run."""
    margin = 1.96 * falls.std(0, ddof=1) / np.sqrt(len(falls))
    return pd.DataFrame({"series": series, "x": x, "drift": falls.mean(0), "margin": margin, "exact": exact})


def at_states(series, states):
    """One iteration from each state, RUNS times."""
    algorithm = ue.CGA(M, initial=np.tile(states, (RUNS, 1)))
    record = ue.Record(measures={"potential": ue.Measure(potential, at=[0, 1])})
    runs = ue.simulate(
        algorithm, ue.OneMax(N), RUNS * len(states), stop="budget", max_evaluations=2, record=record
    )
    before, after = runs.measures["potential"].reshape(RUNS, -1, 2).transpose(2, 0, 1)
    return rows(series, before[0], before - after, [float(exact_drift(p)) for p in states])


def along_runs():
    times = np.arange(0, 16 * EVERY, EVERY)
    measures = {
        "before": ue.Measure(potential, at=times),
        "after": ue.Measure(potential, at=times + 1),
        "exact": ue.Measure(lambda run: exact_drift(run.p), at=times),
    }
    found = ue.simulate(ue.CGA(M), ue.OneMax(N), RUNS, record=ue.Record(measures=measures)).measures
    return rows("runs from ½", times, found["before"] - found["after"], found["exact"].mean(0))


steps = np.arange(10)[:, None]
table = pd.concat(
    [
        at_states("all frequencies equal", np.repeat(0.5 + steps / 20, N, axis=1)),
        at_states("some at 1, the others at ½", np.where(np.arange(N) < 4 * steps, 1, 0.5)),
        along_runs(),
    ]
)

figure, (states, runs) = new_figure(columns=2, sharey=True)
for (series, own), axes in zip(table.groupby("series", sort=False), (states, states, runs), strict=True):
    (line,) = axes.plot(own.x, own.exact, linewidth=1, label=series)
    axes.errorbar(own.x, own.drift, own.margin, fmt="o", markersize=3, color=line.get_color())
    axes.legend(fontsize="small")
states.set(xlabel="Potential Σ (1 − p)", title="At given states", ylim=(0, None))
states.set_ylabel("Drift: exact (lines), and\nsimulated with 95% interval")
runs.set(xlabel="Iteration", title=f"Along runs (n = {N}, m = {M})")
save_with_data(figure, table, sys.argv[1] if len(sys.argv) > 1 else "potential_drift")
