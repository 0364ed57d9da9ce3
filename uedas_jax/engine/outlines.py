"""The first guess at the work of a cell, for the time left, for shares of hosts and for sharing programs."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from uedas_jax.engine.cells import Cell


class Outline(NamedTuple):
    """What is known of a part's runs before any is simulated."""

    kin: Hashable  # equal for parts whose times can be read off one curve
    weight: float  # a guess at the work of a run, which is its place on that curve
    n: int = 1
    budget: float = math.inf
    uses_budget: bool = False


def outline_of(cell: Cell) -> Outline:
    """The weight is right for OneMax."""
    n, budget, uses_budget = cell.problem.n, cell.max_evaluations or 0, cell.stop == "budget"
    expected = math.ceil(cell.algorithm.drift_size * math.sqrt(n)) * cell.samples
    problem = repr(cell.problem).replace(f"n={n}", "")
    kin = cell.algorithm.name, cell.algorithm.border is None, problem, cell.stop
    loci = n * (cell.problem.values - 1)
    return Outline(kin, loci * (budget if uses_budget else min(budget, expected)), n, budget, uses_budget)
