"""The univariate marginal distribution algorithm."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any, Self

from uedas_jax.algorithms.base import Algorithm, share_numbers
from uedas_jax.algorithms.pbil import Best, Of, selected_mean
from uedas_jax.algorithms.rule import Memory, Numbers, Rule, Update
from uedas_jax.algorithms.selection import Truncation
from uedas_jax.checks import InputError
from uedas_jax.deferred import Array
from uedas_jax.numerics.bits import Sizes
from uedas_jax.problems.scoring import Samples


@dataclass(frozen=True)
class _ReplacingRule(Rule):
    """PBIL's rule at alpha = 1, without the multiplication."""

    selection: Truncation

    def learn(self, frequencies: Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        return Update(selected_mean(self.selection, samples), memory)


@dataclass(frozen=True, repr=False)
class UMDA(Algorithm):
    """p = the mean of the `best` fittest `of` the samples. Its runs are those of PBIL with alpha = 1.

    Example:
        >>> UMDA(best=25, of=50, border="1/n")
    """

    name = "umda"
    takes_values = shares_programs = True
    size_parameter = "of"  # and `best` keeps its share of it
    best: Best
    of: Of

    def __post_init__(self) -> None:
        super().__post_init__()
        selection = Truncation(self.best, self.of)
        self._set("best", selection.best)
        self._set("of", selection.of)

    def rule_for(self, n: int, values: int = 2) -> Rule:
        return self.widened_rule(n, {})

    @property
    def sizes(self) -> Sizes:
        return Truncation(self.best, self.of).sizes

    def widened_rule(self, n: int, capacity: Sizes) -> Rule:
        selection = Truncation(self.best, self.of).widened(capacity)
        bordered = self.border is not None
        return _ReplacingRule(selection, samples=selection.samples, bordered=bordered, fits_any_layout=True)

    def numbers(self, n: int) -> dict[str, int]:
        return share_numbers("rate", 1) | super().numbers(n)

    @property
    def drift_size(self) -> float:
        return math.sqrt(self.best)

    @property
    def restart_size(self) -> float:
        return self.of

    @classmethod
    def stand_ins(cls) -> dict[str, int]:
        return {}  # the share that is selected must be given

    def size_unit(self, n: int, values: int = 2) -> int:
        return self.of // math.gcd(self.best, self.of)

    def size_options(self, value: float) -> dict[str, Any]:
        return {"best": round(self.best * value / self.of), "of": value}

    def grown_by(self, factor: float, values: int = 2) -> Self | None:
        with contextlib.suppress(InputError):
            return replace(self, best=round(self.best * factor), of=round(self.of * factor))
        return None
