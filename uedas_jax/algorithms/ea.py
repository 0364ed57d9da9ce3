"""The (μ+λ) and (μ,λ) evolutionary algorithms."""

import math
import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Annotated

from uedas_jax.algorithms.base import Algorithm, Border, learning_rate, share_numbers
from uedas_jax.algorithms.mutation import Mutation, standard_mutation
from uedas_jax.algorithms.populations import PopulationRule
from uedas_jax.algorithms.rule import Rule
from uedas_jax.checks import InputError, plain, real_number, whole_number
from uedas_jax.numerics.bits import Sizes
from uedas_jax.numerics.fixed_point import bits_for
from uedas_jax.numerics.sampling import MAX_BITS_AN_ITERATION, MAX_SAMPLES
from uedas_jax.options import Option

Reevaluate = Annotated[bool, Option("Evaluate the parents again in each generation.", "switch")]


@dataclass(frozen=True, repr=False)
class Evolutionary(Algorithm):
    """An algorithm that keeps parents. Its frequencies are their shares of ones."""

    may_converge = False
    shares_programs = True
    parents = offspring = 1
    comma = reevaluate = False
    border: Border = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("comma", "reevaluate"):
            if (value := plain(getattr(self, name))) not in (True, False):
                raise InputError(f"{name} must be True or False, not {value!r}")
            self._set(name, bool(value))

    def mutation(self, n: int) -> tuple[Mutation, dict[str, int]]:
        """The operator and its numbers."""
        raise NotImplementedError

    def rule_for(self, n: int, values: int = 2) -> Rule:
        whole_number("n × parents", n * self.parents, 1, MAX_BITS_AN_ITERATION)
        mutation, _ = self.mutation(n)
        return PopulationRule.of(n, self.parents, self.offspring, self.comma, self.reevaluate, mutation)

    @property
    def sizes(self) -> Sizes:
        """One parent or child is treated otherwise than several. Parents that are samples come first."""
        sizes = {"offspring": self.offspring, "parents": 1 if self.reevaluate else self.parents}
        return {name: size for name, size in sizes.items() if size > 1}

    def widened_rule(self, n: int, capacity: Sizes) -> Rule:
        parents, offspring = capacity.get("parents", self.parents), capacity.get("offspring", self.offspring)
        mutation = self.mutation(n)[0].widened()
        return PopulationRule.of(capacity["n"], parents, offspring, self.comma, self.reevaluate, mutation)

    def numbers(self, n: int) -> dict[str, int]:
        """The share turns a count of ones among the parents into a frequency."""
        share = share_numbers("share", Fraction(1, self.parents), bits_for(self.parents))
        return self.mutation(n)[1] | share

    def for_dynamic_problem(self) -> Algorithm:
        return self if self.comma else replace(self, reevaluate=True)  # type: ignore[call-arg]

    @property
    def drift_size(self) -> float:
        return self.parents

    @property
    def frequency_scale(self) -> int:
        return self.parents


@dataclass(frozen=True, repr=False)
class EA(Evolutionary):
    """Each child copies a uniformly chosen parent and flips each bit with the rate. The fittest survive.

    On a tie children go before parents, and among parents the lot decides. The first parents are drawn from
    `initial`, and each costs one evaluation.

    Attributes:
        comma: Whether only children survive, as in the (μ,λ) EA.
        rate: A probability, or a multiple of 1/n such as "2/n".
        reevaluate: Whether parents are evaluated again, before the children, in each generation. Otherwise
            they keep the fitness that they were first seen to have. On a dynamic problem they always are.

    Example:
        >>> EA(parents=5, offspring=20, comma=True, rate="1.5/n")
    """

    name = "ea"
    parents: Annotated[int, Option("The EA's μ; 1 by default.")] = 1
    offspring: Annotated[int, Option("The EA's λ; 1 by default.")] = 1
    comma: Annotated[bool, Option("Only children survive: the (μ,λ) EA.", "switch")] = False
    rate: Annotated[
        str | float, Option('The mutation rate: a number, or such as "1/n", the default.', "text")
    ] = "1/n"
    reevaluate: Reevaluate = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("parents", "offspring"):
            self._set(name, whole_number(name, getattr(self, name), 1, MAX_SAMPLES // 2))
        self._set("rate", _checked_rate(self.rate))
        if self.comma and self.offspring < self.parents:
            raise InputError(
                f"with comma, {self.parents} parents need at least as many offspring, not {self.offspring}"
            )
        if self.comma and self.reevaluate:
            raise InputError(
                "with comma no parent survives, so there is none to reevaluate; drop one of the two"
            )

    def mutation_rate(self, n: int) -> Fraction:
        rate = Fraction(self.rate[:-2]) / n if isinstance(self.rate, str) else Fraction(self.rate)
        learning_rate(f"at n = {n} the rate", float(rate))
        return rate

    def mutation(self, n: int) -> tuple[Mutation, dict[str, int]]:
        return standard_mutation(n, self.mutation_rate(n))

    def default_iterations(self, n: int, values: int = 2) -> int:
        return 10_000 + math.ceil(20 * (n + self.parents + 1 / self.mutation_rate(n)) ** 2)


def _checked_rate(rate: str | float) -> str | float:
    if not isinstance(rate, str):
        return learning_rate("rate", rate)
    number, per_n = re.subn(r"/\s*n\s*$", "", rate, flags=re.IGNORECASE)
    try:
        value = float(number)
    except ValueError:
        raise InputError(f'rate must be a number, or a multiple of 1/n such as "2/n", not {rate!r}') from None
    return f"{real_number('rate × n', value, 0):.15g}/n" if per_n else learning_rate("rate", value)
