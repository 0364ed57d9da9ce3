"""What every problem provides on the host, and the benchmarks whose only optimum is all ones."""

import functools
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, whole_number
from uedas_jax.deferred import Array, jax
from uedas_jax.numerics.bits import to_words
from uedas_jax.numerics.values import describe_values
from uedas_jax.options import Length, Option
from uedas_jax.problems.scoring import Data, Samples, Scorer, score_words, set_frozen
from uedas_jax.results.margins import Margins
from uedas_jax.xla.startup import on_host

MAX_BITS = 2**20
KnownOptimum = Annotated[float | None, Option("The best fitness, if known. Reaching it is success.")]


class Problem:
    """A fitness function on n variables, to be maximised.

    Attributes:
        values: How many values each variable has. Two make it a bit.
        optimum: The highest fitness, or None if it is unknown.
    """

    name: ClassVar[str]  # on the command line and in sweep files
    n: int
    values: int = 2
    optimum: Any = None
    scorer: Scorer
    data: Data
    unit: Fraction = Fraction(1)  # fitness is unit × (score + offset)
    offset: int = 0
    rounding: Fraction = Fraction(0)  # by which rounded weights may move a fitness
    score_digits: int | None = None  # if a shared program gives more
    exceeds_64_bits: bool = False  # `unit` or `offset` can take a fitness beyond int64
    is_dynamic: bool = False  # a fitness holds for one iteration only
    margins: Margins | None = None  # by which a fitness may miss a target, if the problem knows them

    @property
    def knows_optimum(self) -> bool:
        """Whether success can be judged."""
        return self.optimum is not None

    def evaluate(self, x: ArrayLike) -> Any:
        """The noise-free fitness of individuals [..., n]."""
        return self.to_fitness(self.scores(x))[()]

    def scores(self, x: ArrayLike) -> NDArray:
        """Numbers that order the individuals [..., n] exactly as the engine does."""
        x = np.asarray(x)
        if x.shape[-1:] != (self.n,) or not np.isin(x, range(self.values)).all():
            allowed = describe_values(self.values)
            raise InputError(f"individuals must be arrays of {self.n} {allowed}, on the last axis")
        words = to_words(x.reshape(-1, self.n), self.values).T[None]
        with on_host(), jax.enable_x64(self.scorer.x64), jax.numpy_rank_promotion("allow"):
            digits = np.asarray(_compiled_score()(self.scorer, words, self.data))[0].T
        return self.join_digits(digits).reshape(x.shape[:-1])

    def join_digits(self, digits: NDArray) -> NDArray:
        """Digits [..., digits] as int64, or as Python integers where those might overflow."""
        count, bits = digits.shape[-1], self.scorer.digit_bits
        if digits.dtype.kind == "f":
            return digits[..., 0].astype(np.float64)
        kind = np.int64 if count * bits < 63 and digits.dtype != np.uint64 else object
        return digits.astype(kind) @ np.array([1 << bits * place for place in range(count)], kind)

    def to_fitness(self, scores: NDArray) -> NDArray:
        """Exact integers for an integer problem, and float64 otherwise."""
        unit = self.unit
        if unit == 1 and not self.offset:
            return scores
        whole = np.asarray((scores.astype(object) + self.offset) * unit.numerator, object)
        if unit.denominator > 1:
            return np.asarray(whole / unit.denominator, np.float64)
        return whole if self.exceeds_64_bits else whole.astype(np.int64)


@functools.cache
def _compiled_score() -> Any:
    return jax.jit(score_words, static_argnums=0)


@dataclass(frozen=True)
class Benchmark(Problem, Scorer):
    """A problem whose only optimum is all ones. It is its own scorer, and needs only a `score`."""

    n: Length
    size_names: ClassVar[tuple[str, ...]] = ("n",)
    fits_any_layout = True

    def __post_init__(self) -> None:
        set_frozen(self, n=whole_number("n", self.n, 1, MAX_BITS))

    @functools.cached_property
    def data(self) -> Data:  # type: ignore[override]
        return pattern_data(np.ones(self.n), np.ones(self.n))

    @property
    def scorer(self) -> Scorer:  # type: ignore[override]
        return self

    def is_optimal(self, samples: Samples) -> Array:
        return matches_pattern(samples)


@dataclass(frozen=True)
class UpToN(Benchmark):
    """A benchmark whose fitness is a whole number in 0 … n."""

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, optimum=self.n, observed_bits=self.n.bit_length())

    def is_optimal(self, samples: Samples) -> Array:
        """From the score if selection has needed it, which saves a pass over the words."""
        if "score" in vars(samples) and samples.score.shape[-2] == 1:
            return samples.score[:, 0] == samples.layout.length
        return matches_pattern(samples)


def pattern_data(target: NDArray, matters: NDArray) -> Data:
    """For problems whose optima are the individuals that equal `target` at each locus that `matters`."""
    return {"target": to_words(target)[:, None], "matters": to_words(matters)[:, None]}


def matches_pattern(samples: Samples) -> Array:
    target, matters = (samples.layout.share(samples.data[name]) for name in ("target", "matters"))
    return samples.layout.over_groups("any", (samples.words ^ target) & matters) == 0
