"""Success against the learning rate, beside the bounds: Rastegar's Figures 1 and 2."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.cga import CGA
from uedas_jax.algorithms.pbil import PBIL
from uedas_jax.checks import seed_number
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.simulation import simulate_cells
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.problems.base import Problem
from uedas_jax.problems.linear import OneMax
from uedas_jax.scheduler import Progress
from uedas_jax.theory.advantages import least_advantage
from uedas_jax.theory.bounds import bound_from, check_covered, tournaments

Point = tuple[Algorithm, Problem]

# The paper does not list its grids. These show the whole of each curve.
PAPER_FIGURES: dict[str, list[Point]] = {
    "figure1": [
        *((CGA(m), OneMax(20)) for m in range(4, 41, 2)),
        *((CGA(m), OneMax(100)) for m in range(16, 101, 4)),
    ],
    "figure2": [
        *((PBIL(k / 40), OneMax(20)) for k in range(2, 39)),
        *((PBIL(k / 100), OneMax(100)) for k in range(2, 31)),
    ],
}


def measure_success_curves(
    points: Sequence[Point],
    runs: int = 1000,
    seed: int = 0,
    progress: Progress | None = None,
    backend: str = "auto",
) -> pd.DataFrame:
    """One row for each (algorithm, problem), which the bounds must cover.

    Each point has independent runs, which `simulate` repeats when given the row's `seed`.
    """
    seed = seed_number(seed)
    for point in points:
        check_covered(*point)
    least = {problem: least_advantage(problem) for problem in dict.fromkeys(problem for _, problem in points)}
    cells = [Cell(*point, runs, derived_seed(seed, repr(point))) for point in points]
    rows = []
    for cell, results in zip(cells, simulate_cells(cells, backend=backend, progress=progress), strict=True):
        summary = results.summary()
        low, high = summary["success_interval"] or (None, None)
        rows.append(
            {
                "algorithm": cell.algorithm.name,
                "problem": repr(cell.problem),
                "n": cell.problem.n,
                **_parameters(cell.algorithm),
                "seed": cell.seed,
                "runs": cell.runs,
                "success_rate": summary["success_rate"],
                "success_low": low,
                "success_high": high,
                "paper_bound": bound_from(cell.algorithm, least[cell.problem], paper=True).probability,
                "lower_bound": bound_from(cell.algorithm, least[cell.problem], paper=False).probability,
                "mean_iterations": summary["mean_iterations"],
                "budget_hits": summary["budget_hits"],
            }
        )
    return pd.DataFrame(rows)


def _parameters(algorithm: Any) -> dict[str, float]:
    if isinstance(algorithm, CGA):
        return {"m": algorithm.m, "alpha": 1 / algorithm.m}
    return {"tournaments": tournaments(algorithm), "alpha": algorithm.alpha}
