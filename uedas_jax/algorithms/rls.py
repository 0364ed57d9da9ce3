"""Randomised local search."""

from dataclasses import dataclass, replace

from uedas_jax.algorithms.ea import Evolutionary, Reevaluate
from uedas_jax.algorithms.mutation import OneFlip
from uedas_jax.algorithms.populations import PopulationRule
from uedas_jax.algorithms.rule import Rule


@dataclass(frozen=True, repr=False)
class RLS(Evolutionary):
    """Flip one uniformly chosen bit, and keep the child unless it is worse. All else is as for `EA`.

    Example:
        >>> RLS()
    """

    name = "rls"
    reevaluate: Reevaluate = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_switch("reevaluate")

    def rule_for(self, n: int, values: int = 2) -> Rule:
        return PopulationRule.of(n, 1, 1, False, self.reevaluate, OneFlip())

    def for_dynamic_problem(self) -> "RLS":
        return replace(self, reevaluate=True)

    @property
    def drift_size(self) -> float:
        return 1

    @property
    def frequency_scale(self) -> int:
        return 1
