"""The finite system approaching the flow as its population grows, against Carpentieri's Theorem 1.

Writes figures/finite_population.{csv,png,pdf}.
"""

import itertools

import numpy as np
import pandas as pd

import uedas_jax as ue
from uedas_jax.report.style import new_figure, save_with_data

VERTICES, DENSITY = 12, 1 / 2
POPULATIONS = (10, 30, 100, 300, 1000, 3000, 10_000)
GENERATIONS = 100
RISK = 0.05
# Far enough from the saddle at ¼ that the start, and not the noise, decides where a large population goes.
PERTURBATION = 0.08
FINE = 1e-6
MARKERS = "osD^"
DASHES = ((0, (1, 1.5)), (0, (4, 1.5, 1, 1.5)), (0, (4, 1.5)), "solid")


def measure(runs=200, seed=0):
    """One row for each population and generation, for Max-Cut on one random graph with genes of two bits.

    A run's error is the largest distance of a nonzero allele's probability from the flow's, both from the
    same start. `error` is its 1 − `risk` quantile over the runs, and `theorem_1` the bound on that
    quantile, which covers the first generation alone.
    """
    (graph,) = ue.random_graphs(VERTICES, DENSITY, seed=seed)
    limit = ue.flow(
        graph,
        seed=seed,
        perturbation=PERTURBATION,
        tolerance=0,
        max_steps=GENERATIONS,
        record=range(GENERATIONS + 1),
    )
    path = limit.trajectory[0, 0]
    flow_cuts = ue.expected_fitness(graph, path).mean
    largest = graph.cut(list(itertools.product((0, 1), repeat=VERTICES))).max()
    # The theorem's population is proportional to 1/ε², so one size gives ε for all.
    needed = ue.one_step_population(VERTICES, FINE, RISK, largest=largest, mean=flow_cuts[0])
    generations, frames = np.arange(GENERATIONS + 1), []
    for i, population in enumerate(POPULATIONS):
        states = ue.finite_system(
            graph, population, GENERATIONS, 2, runs, seed, initial=path[0], first_run=i << 32
        )
        errors = abs(states - path)[..., 1:].max(axis=(2, 3))
        cuts = ue.expected_fitness(graph, states).mean
        columns = {
            "population": population,
            "generation": generations,
            "runs": runs,
            "risk": RISK,
            "error": np.quantile(errors, 1 - RISK, axis=0),
            "theorem_1": np.where(generations == 1, FINE * (needed / population) ** 0.5, np.nan),
            "mean_cut": cuts.mean(axis=0),
            "standard_error": cuts.std(axis=0, ddof=1) / runs**0.5,
            "flow_cut": flow_cuts,
        }
        frames.append(pd.DataFrame(columns))
    # Generation 0 has no error but that of rounding, which differs between processors.
    return pd.concat(frames, ignore_index=True).round(12)


def draw(frame):
    figure, (errors, cuts) = new_figure(columns=2)
    bound = frame.dropna(subset="theorem_1")
    errors.plot(bound.population, bound.theorem_1, ":", color="black", label="Theorem 1, 1 generation")
    for generation, marker in zip((1, 10, frame.generation.max()), MARKERS, strict=False):
        rows = frame[frame.generation == generation]
        label = f"{generation} generation{'s' if generation > 1 else ''}"
        errors.plot(rows.population, rows.error, marker=marker, markersize=4, label=label)
    errors.set(xscale="log", yscale="log", xlabel="Population", title="Distance from the flow")
    errors.set_ylabel(f"Largest allele error, {1 - frame.risk.iloc[0]:.0%} quantile")
    errors.legend(frameon=False, fontsize="small", loc="lower left")

    for (population, rows), dashes in zip(list(frame.groupby("population"))[::2], DASHES, strict=False):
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


if __name__ == "__main__":
    frame = measure()
    save_with_data(draw(frame), frame, "figures/finite_population")
