"""The benchmarks whose variables may have more than two values. A word is then one variable's value."""

from dataclasses import dataclass, field
from typing import ClassVar

from uedas_jax.deferred import Array, jnp
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.values import checked_values
from uedas_jax.options import ValueCount
from uedas_jax.problems.base import Benchmark
from uedas_jax.problems.scoring import Samples, Scorer, one_digit, set_frozen


@dataclass(frozen=True)
class ValueScorer(Scorer):
    """Its score is a whole number from 0 to `worth` × n, and that is the optimum."""

    n: int
    values: int = field()
    size_names = ("n",)
    fits_any_layout = True

    def __post_init__(self) -> None:
        set_frozen(self, observed_bits=(self.worth * self.n).bit_length())

    @property
    def worth(self) -> int:
        return 1

    def is_optimal(self, samples: Samples) -> Array:
        return samples.score[:, 0] == self.worth * samples.layout.length

    def _total(self, layout: Layout, worths: Array) -> Array:
        return one_digit(layout.over_groups("add", worths.astype(layout.integer_type(self.worth * self.n))))


class TopValues(ValueScorer):
    def score(self, samples: Samples) -> Array:
        return self._total(samples.layout, samples.words == self.values - 1)


class SumOfValues(ValueScorer):
    @property
    def worth(self) -> int:
        return self.values - 1

    def score(self, samples: Samples) -> Array:
        return self._total(samples.layout, samples.words)


class LeadingTopValues(ValueScorer):
    def score(self, samples: Samples) -> Array:
        layout = samples.layout
        position = jnp.minimum(layout.group_index(), self.n).astype(layout.integer_type(self.n))
        return one_digit(
            layout.over_groups("min", jnp.where(samples.words == self.values - 1, self.n, position))
        )


class NoValues(ValueScorer):
    @property
    def worth(self) -> int:
        return 0

    def score(self, samples: Samples) -> Array:
        return jnp.zeros_like(samples.words[:, :1], "int32")


@dataclass(frozen=True, repr=False)
class WithValues(Benchmark):
    """With two values it is its own scorer, as other benchmarks are."""

    values: ValueCount = field(default=2, kw_only=True)
    value_scorer: ClassVar[type[ValueScorer]]

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, values=checked_values(self.values, self.n))
        if self.values > 2:
            set_frozen(self, data={}, optimum=self.n * self.value_scorer(self.n, self.values).worth)

    def __repr__(self) -> str:
        values = f", values={self.values}" if self.values > 2 else ""
        return f"{type(self).__name__}(n={self.n}{values})"

    @property
    def scorer(self) -> Scorer:  # type: ignore[override]
        return self if self.values == 2 else self.value_scorer(self.n, self.values)
