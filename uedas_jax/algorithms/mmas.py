"""The max-min ant system."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from uedas_jax.algorithms.base import Algorithm, Border, learning_rate, share_numbers
from uedas_jax.algorithms.rule import Numbers, Rule, Update, move_towards, step_size
from uedas_jax.deferred import Array, jax, jnp
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.options import Option
from uedas_jax.problems.scoring import Samples, at_least, lowest_score


class _BestSoFar(NamedTuple):
    words: Array
    observed: Array


@dataclass(frozen=True)
class _ReinforcingRule(Rule):
    def start_memory(self, samples: Samples, numbers: Numbers) -> _BestSoFar:
        return _BestSoFar(samples.words[0], lowest_score(samples.observed[0]))

    def learn(self, frequencies: Array, memory: _BestSoFar, numbers: Numbers, samples: Samples) -> Update:
        layout, challenger = samples.layout, _BestSoFar(samples.words[0], samples.observed[0])
        replaces = layout.spread(layout.keep(at_least(challenger.observed, memory.observed)))
        best = layout.keep(jax.tree.map(lambda new, old: jnp.where(replaces, new, old), challenger, memory))
        target = layout.tally(best.words[None]).astype(np.int32) * ONE
        return Update(move_towards(frequencies, target, step_size(samples, numbers)), best)


@dataclass(frozen=True, repr=False)
class MMAS(Algorithm):
    """Draw one sample, keep the best so far (replaced on a tie), then p += rho × (best − p).

    Under noise the best so far keeps the fitness that it was first seen to have. Borders default to 1/n.

    Example:
        >>> MMAS(rho=0.1)
    """

    name = "mmas"
    takes_values = shares_programs = True
    rate_parameter = "rho"
    keeps_fitness = True
    rho: Annotated[float, Option("MMAS's evaporation rate.")]
    border: Border = field(default="1/n", kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("rho", learning_rate("rho", self.rho))

    def rule_for(self, n: int, values: int = 2) -> Rule:
        return _ReinforcingRule(samples=1, bordered=self.border is not None, fits_any_layout=True)

    def numbers(self, n: int) -> dict[str, int]:
        return share_numbers("rate", self.rho) | super().numbers(n)

    @property
    def drift_size(self) -> float:
        return 1 / self.rho
