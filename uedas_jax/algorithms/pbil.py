"""Population-based incremental learning."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from uedas_jax.algorithms.base import Algorithm, Border, Initial, learning_rate, share_numbers
from uedas_jax.algorithms.rule import Memory, Numbers, Rule, Update, constant_rate, move_towards, step_size
from uedas_jax.algorithms.schedules import EXAMPLE, Schedule
from uedas_jax.algorithms.selection import Tournament, Truncation
from uedas_jax.checks import InputError
from uedas_jax.deferred import Array, jax, jnp
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Sizes
from uedas_jax.numerics.fixed_point import ONE, REMAINDER_BITS
from uedas_jax.options import Option
from uedas_jax.problems.scoring import Samples

Best = Annotated[int, Option("Truncation selection: how many samples are selected.")]
Of = Annotated[int, Option("Truncation selection: how many samples are drawn.")]


def selected_mean(selection: Tournament | Truncation, samples: Samples) -> Array:
    ones = samples.layout.tally(samples.layout.keep(selection.select(samples)))
    return fixed_point.ratio(ones, samples.layout.size("selected", selection.selected))


@dataclass(frozen=True)
class _LearningRule(Rule):
    selection: Tournament | Truncation
    schedule: Schedule | None

    def learn(self, frequencies: Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        target = selected_mean(self.selection, samples)
        step = step_size(samples, numbers, self._scheduled_rate if self.schedule else constant_rate)
        moved, is_invalid = move_towards(frequencies, target, step), step.rate < 0 if self.schedule else None
        return Update(moved, memory, spares_unpaid=True, is_invalid=is_invalid)

    def _scheduled_rate(self, numbers: Numbers, iteration: tuple[Array, Array], word: Array) -> Array:
        """Negative if the schedule gives no valid one."""
        assert self.schedule is not None
        low, high = (digit.astype(np.int64) for digit in iteration)
        alpha = self.schedule(high * ONE + low)
        # Single precision hides the last digits of exp and cos, on which devices disagree.
        units = jnp.ceil(jax.lax.reduce_precision(alpha, 11, 23) * float(ONE << REMAINDER_BITS)).astype(
            np.int64
        )
        rate = fixed_point.round_randomly(
            (units >> REMAINDER_BITS).astype(np.int32), (units % 2**REMAINDER_BITS).astype(np.int32), word
        )
        return jnp.where((alpha >= 0) & (alpha <= 1), rate, -1)


@dataclass(frozen=True, repr=False)
class PBIL(Algorithm):
    """p += alpha × (mean of the selected samples − p).

    A run has converged when every p is within 10⁻⁵ of 0 or 1.

    Attributes:
        alpha: The learning rate, in [10⁻⁸, 1], or an optax schedule with values in [0, 1], which are rounded
            to 24 significant bits.
        selection: By default Rastegar's, the winners of five tournaments.

    Example:
        >>> PBIL(alpha=0.1, selection=Truncation(best=1, of=10), border="1/n")
    """

    name = "pbil"
    takes_values = shares_programs = True
    rate_parameter = "alpha"
    alpha: Any
    selection: Tournament | Truncation = field(default=Tournament(5))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.alpha, Schedule):
            self._set(
                "alpha",
                Schedule.of(self.alpha) if callable(self.alpha) else learning_rate("alpha", self.alpha),
            )
        if not isinstance(self.selection, Tournament | Truncation):
            raise InputError(
                f"selection must be Tournament(count) or Truncation(best, of), not {self.selection!r}"
            )

    @classmethod
    def from_options(
        cls,
        alpha: Annotated[Any, Option("PBIL's learning rate.")] = None,
        schedule: Annotated[
            str | None, Option(f"An optax schedule for alpha, such as {EXAMPLE}.", "text")
        ] = None,
        tournaments: Annotated[
            int | None, Option("PBIL's λ, the tournaments in an iteration; 5 by default.")
        ] = None,
        best: Best = None,  # type: ignore[assignment]
        of: Of = None,  # type: ignore[assignment]
        border: Border = None,
        initial: Initial = None,
    ) -> "PBIL":
        if (alpha is None) == (schedule is None):
            raise InputError("pbil needs alpha, its learning rate, or else a schedule")
        alpha = alpha if schedule is None else Schedule.parse(schedule)
        if best is None and of is None:
            selection = cls.selection if tournaments is None else Tournament(tournaments)
        elif tournaments is not None or best is None or of is None:
            raise InputError("PBIL takes either tournaments, or both best and of")
        else:
            selection = Truncation(best, of)
        return cls(alpha, selection, border=border, initial=initial)

    def rule_for(self, n: int, values: int = 2) -> Rule:
        return self.widened_rule(n, {})

    @property
    def sizes(self) -> Sizes:
        return self.selection.sizes

    def widened_rule(self, n: int, capacity: Sizes) -> Rule:
        is_scheduled, selection = isinstance(self.alpha, Schedule), self.selection.widened(capacity)
        return _LearningRule(
            selection,
            self.alpha if is_scheduled else None,
            samples=selection.samples,
            bordered=self.border is not None,
            failure="the schedule for alpha left [0, 1]",
            fits_any_layout=True,
            x64=is_scheduled,
            is_scheduled=is_scheduled,
        )

    def numbers(self, n: int) -> dict[str, int]:
        rate = {} if callable(self.alpha) else share_numbers("rate", self.alpha)
        return rate | super().numbers(n)

    @property
    def drift_size(self) -> float:
        alpha = self.alpha.early_mean if callable(self.alpha) else self.alpha
        return math.sqrt(self.selection.selected) / alpha
