"""A problem around another, such as noise or a target, and its scorer around the other's."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from uedas_jax.numerics.bits import Sizes
from uedas_jax.problems.base import Problem
from uedas_jax.problems.scoring import Scorer, set_frozen


def _take_over(outer: Any, inner: Any, names: Iterable[str]) -> None:
    set_frozen(outer, **{name: getattr(inner, name) for name in names})


@dataclass(frozen=True)
class ScorerAround(Scorer):
    """It has the attributes of `inner`, and those of its methods that are `unchanged`."""

    inner: Scorer
    unchanged: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        attributes = *inspect.get_annotations(Scorer), *self.inner.size_names
        _take_over(self, self.inner, (*attributes, *self.unchanged))

    def widened(self, capacity: Sizes) -> Scorer:
        return replace(self, inner=self.inner.widened(capacity))


@dataclass(frozen=True)
class ProblemAround(Problem):
    """It has the attributes and the true fitness of `problem`."""

    problem: Problem

    def __post_init__(self) -> None:
        attributes = inspect.get_annotations(Problem).keys() - {"name"}
        _take_over(self, self.problem, (*attributes, "scores", "to_fitness"))
