"""Linear functions. Each judges a tournament from the pair's difference, without scoring either."""

import functools
import operator
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np

from uedas_jax.checks import InputError, plain, whole_number
from uedas_jax.deferred import Array, jnp
from uedas_jax.numerics.bits import GROUP, Layout, group_count, to_loci
from uedas_jax.options import Option
from uedas_jax.problems.base import MAX_BITS, Benchmark, Problem, UpToN, matches_pattern, pattern_data
from uedas_jax.problems.scoring import Data, Samples, Scorer, carry, one_digit, set_frozen, verdicts
from uedas_jax.problems.values import NoValues, SumOfValues, TopValues, ValueScorer, WithValues
from uedas_jax.problems.weights import IntegerWeights


class _LinearScorer(Scorer):
    is_linear = True
    fits_any_layout = True

    def is_optimal(self, samples: Samples) -> Array:
        return matches_pattern(samples)

    def first_wins(self, samples: Samples) -> Array:
        return self.compare(samples.layout, samples.data, samples.words[0::2], samples.words[1::2])

    def compare(self, layout: Layout, data: Data, first: Array, second: Array) -> Array:
        """Whether the words `first` are at least as fit as `second`."""
        raise NotImplementedError


def count_ones(samples: Samples) -> Array:
    layout = samples.layout
    return layout.over_groups("add", layout.count_ones(samples.words).astype(layout.integer_type(layout.n)))


@dataclass(frozen=True, repr=False)
class OneMax(WithValues, UpToN, _LinearScorer):
    """The number of ones, or of variables at their highest value, `values` − 1."""

    name = "onemax"
    value_scorer: ClassVar[type[ValueScorer]] = TopValues

    def score(self, samples: Samples) -> Array:
        return one_digit(count_ones(samples))

    def compare(self, layout: Layout, data: Data, first: Array, second: Array) -> Array:
        lead = (layout.count_ones(first) - layout.count_ones(second)).astype(layout.integer_type(GROUP))
        return layout.over_groups("add", lead.astype(layout.integer_type(self.n))) >= 0


@dataclass(frozen=True, repr=False)
class GOneMax(OneMax):
    """The sum of the variables, each in 0 … `values` − 1."""

    name = "gonemax"
    value_scorer = SumOfValues


@dataclass(frozen=True)
class BinVal(Benchmark, _LinearScorer):
    """Σ 2ⁱ x[i], exact for every n: the last bit is the most significant."""

    name = "binval"
    digit_bits = observed_bits = GROUP

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, optimum=2**self.n - 1, score_digits=group_count(self.n))

    def score(self, samples: Samples) -> Array:
        return samples.layout.whole(samples.words)

    def compare(self, layout: Layout, data: Data, first: Array, second: Array) -> Array:
        place = layout.group_index().astype(layout.integer_type(2 * layout.groups))
        return layout.over_groups("max", verdicts(first, second, place)) & 1 == 0


@dataclass(frozen=True)
class _WeightedSum(_LinearScorer):
    """The sizes of the weights, summed over the loci that are right. This is never negative."""

    n: int
    digit_bits: int
    observed_bits: int
    size_names = ("n",)

    def score(self, samples: Samples) -> Array:
        layout = samples.layout
        right = ~(samples.words ^ layout.share(samples.data["target"]))
        sums = [
            layout.over_groups("add", layout.keep(_weigh(right, digit)))
            for digit in layout.share(samples.data["weights"])
        ]
        return carry(jnp.stack(sums, axis=-2), self.digit_bits)

    def compare(self, layout: Layout, data: Data, first: Array, second: Array) -> Array:
        lead, target = jnp.int32(0), layout.share(data["target"])
        for digit in layout.share(data["weights"]):
            shortfalls = _weigh(second ^ target, digit) - _weigh(first ^ target, digit)
            lead = layout.over_groups("add", layout.keep(shortfalls)) + (lead >> self.digit_bits)
        return lead >= 0


def _weigh(words: Array, weights: Array) -> Array:
    wide = words.astype(np.int32)
    return functools.reduce(
        operator.add, (jnp.where(wide & 1 << k != 0, weights[k], 0) for k in range(GROUP))
    )


@dataclass(frozen=True, repr=False)
class Linear(Problem):
    """Σ weights[i] x[i]. Weights may be zero or negative.

    Whole weights of any size are exact. Others are rounded to the tenth significant digit of the
    smallest nonzero weight, after which comparisons are exact.
    """

    name = "linear"
    weights: Annotated[Sequence[float], Option("Weights of a linear function, such as 1,2,3.", "numbers")]
    integer_weights: IntegerWeights = field(init=False, compare=False)

    def __post_init__(self) -> None:
        weights = np.asarray(self.weights, object)
        if weights.ndim != 1:
            raise InputError(f"weights must be a flat list of numbers, not of shape {weights.shape}")
        n, given = whole_number("the number of weights", len(weights), 1, MAX_BITS), list(map(plain, weights))
        whole = IntegerWeights.of(given)
        set_frozen(
            self,
            n=n,
            weights=tuple(given),
            integer_weights=whole,
            optimum=whole.to_number(whole.total + whole.negative_total),
            scorer=_WeightedSum(n, whole.digit_bits, whole.digit_bits),
            data={"weights": to_loci(whole.digits()), **pattern_data(whole.signs > 0, whole.signs != 0)},
            unit=whole.unit,
            offset=whole.negative_total,
            rounding=whole.rounding,
            exceeds_64_bits=whole.exceeds_64_bits,
        )

    def __repr__(self) -> str:
        return f"Linear({reprlib.repr(list(self.weights))})"


@dataclass(frozen=True, repr=False)
class Flat(WithValues, _LinearScorer):
    """Zero everywhere, so that every individual is optimal and only genetic drift moves the frequencies."""

    name = "flat"
    value_scorer = NoValues
    optimum = 0
    observed_bits = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, data=pattern_data(np.zeros(self.n), np.zeros(self.n)))

    def score(self, samples: Samples) -> Array:
        return jnp.zeros_like(samples.words[:, :1], np.int32)

    def compare(self, layout: Layout, data: Data, first: Array, second: Array) -> Array:
        return jnp.ones_like(first[:, 0], bool)
