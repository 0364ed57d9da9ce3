"""The smart-restart scheme of Doerr and Zheng, which finds a size at which genetic drift is harmless."""

import inspect
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

from uedas_jax.algorithms.base import Algorithm, Border, Initial
from uedas_jax.algorithms.cga import CGA
from uedas_jax.algorithms.pbil import PBIL, Best, Of
from uedas_jax.algorithms.rule import Rule
from uedas_jax.algorithms.umda import UMDA
from uedas_jax.checks import InputError, is_number, one_of, real_number
from uedas_jax.numerics.sampling import MAX_BITS_AN_ITERATION
from uedas_jax.options import Option
from uedas_jax.problems.base import Problem

_AROUND: dict[str, Any] = {"cga": CGA, "pbil": PBIL.from_options, "umda": UMDA}


class Stage(NamedTuple):
    number: int
    algorithm: Algorithm
    size: float
    iterations: int
    evaluations: int
    earlier_iterations: int  # in the stages before this one
    earlier_evaluations: int


@dataclass(frozen=True, repr=False)
class SmartRestart(Algorithm):
    """Stage ℓ = 0, 1, … starts afresh at `growth`^ℓ times the size, for `budget_factor` × size² evaluations.

    The size is m for the cGA, `of` for UMDA, whose `best` grows with it, and √selected / alpha for PBIL,
    whose alpha shrinks. Results have the `stage` that succeeded and its `stage_size`.

    Example:
        >>> SmartRestart(CGA(2, border="1/n"), growth=2, budget_factor=8)
    """

    name = "smartrestart"
    may_converge = False
    algorithm: Algorithm
    growth: float = 2
    budget_factor: float = 8
    border: Border = field(default=None, init=False)
    initial: Initial = field(default=None, init=False)

    def __post_init__(self) -> None:
        inner = self.algorithm
        size = inner.declared_size() if isinstance(inner, Algorithm) else None
        if not (size and is_number(getattr(inner, size.name))):
            raise InputError(
                "SmartRestart goes around an algorithm with a size or a constant rate, "
                f'such as CGA(2, border="1/n"), PBIL or UMDA, not {inner!r}'
            )
        for name, least, most in (("growth", 1.05, 1000), ("budget_factor", 1e-4, 1e9)):
            value = real_number(name, getattr(self, name), least, most)
            self._set(name, int(value) if value.is_integer() else value)
        self._set("border", inner.border)
        self._set("initial", inner.initial)

    @classmethod
    def from_options(
        cls,
        around: Annotated[str, Option("What is restarted: cga, the default, pbil or umda.", "text")] = "cga",
        growth: Annotated[float, Option("The factor by which a restart raises the size; 2 by default.")] = 2,
        budget_factor: Annotated[float, Option("A stage has this × size² evaluations; 8 by default.")] = 8,
        m: Annotated[float | None, Option("Restarts begin at 2 by default.")] = None,
        alpha: Annotated[float | None, Option("PBIL's learning rate.")] = None,
        tournaments: Annotated[int | None, Option("PBIL's λ")] = None,
        best: Best = None,  # type: ignore[assignment]
        of: Of = None,  # type: ignore[assignment]
        border: Border = None,
        initial: Initial = None,
    ) -> "SmartRestart":
        around = one_of("algorithm to restart", around, _AROUND)
        typed = {"m": m, "alpha": alpha, "tournaments": tournaments, "best": best, "of": of}
        given = {name: value for name, value in typed.items() if value is not None}
        for name in sorted(given.keys() - inspect.signature(_AROUND[around]).parameters.keys()):
            raise InputError(f"{around} has no option {name}; say what is restarted with around")
        if around == "umda" and len(given) < 2:
            raise InputError("umda needs best and of, for its first stage")
        options = {"m": 2} | given if around == "cga" else given
        return cls(_AROUND[around](**options, border=border, initial=initial), growth, budget_factor)

    def stages(self, n: int, values: int = 2) -> Iterator[Stage]:
        """Without end. A size that would pass one of the package's limits stays as it was."""
        algorithm, factor, iterations, evaluations = self.algorithm, 1.0, 0, 0
        for number in itertools.count():
            size, samples = algorithm.restart_size, algorithm.rule_for(n, values).samples
            length = math.ceil(round(self.budget_factor * size * size / samples, 6)) or 1
            yield Stage(number, algorithm, size, length, length * samples, iterations, evaluations)
            iterations, evaluations = iterations + length, evaluations + length * samples
            factor = min(factor * self.growth, 1e18)
            grown = self.algorithm.grown_by(factor, values)
            if grown and n * (values - 1) * grown.rule_for(n, values).samples <= MAX_BITS_AN_ITERATION:
                algorithm = grown

    def rule_for(self, n: int, values: int = 2) -> Rule:
        return self.algorithm.rule_for(n, values)

    def check_values(self, values: int) -> None:
        self.algorithm.check_values(values)

    def numbers_for(self, problem: Problem) -> dict[str, int]:
        return self.algorithm.numbers_for(problem)

    def for_dynamic_problem(self) -> Algorithm:
        return replace(self, algorithm=self.algorithm.for_dynamic_problem())

    def default_iterations(self, n: int, values: int = 2) -> int:
        """Of the first stage's kind: enough to finish a stage whose size is some multiple of n."""
        size = n * (values - 1) + self.algorithm.restart_size
        evaluations = 20_000 + 125 * max(self.budget_factor, 8) * size**2
        return math.ceil(evaluations / self.rule_for(n, values).samples)

    @property
    def drift_size(self) -> float:
        return self.algorithm.drift_size
