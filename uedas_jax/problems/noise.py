"""Noise around any problem. The algorithm sees the noisy fitness; success is judged on the true one."""

import dataclasses
import functools
import math
import statistics
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, real_number
from uedas_jax.deferred import Array, jnp, lax
from uedas_jax.numerics import fixed_point, sampling
from uedas_jax.numerics.sampling import Thresholds, Use
from uedas_jax.problems.base import Problem
from uedas_jax.problems.scoring import Data, Samples, Scorer, carry, one_digit, set_frozen
from uedas_jax.problems.wrappers import ProblemAround, ScorerAround


@dataclass(frozen=True)
class _NoisyScorer(ScorerAround):
    unchanged = ("score", "whole_score", "is_optimal", "widened_data", "raise_failure")

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, is_linear=False, scratch_bytes=2 * self.inner.scratch_bytes)

    def is_undefined(self, samples: Samples) -> Array | None:
        undefined = self.inner.is_undefined(samples)
        return None if undefined is None else undefined | jnp.isnan(samples.observed[:, 0])


@dataclass(frozen=True)
class Noise(ProblemAround):
    """The same problem as `problem`, seen through noise."""

    def __post_init__(self) -> None:
        if not isinstance(self.problem, Problem):
            raise InputError(f"noise goes around a problem, such as OneMax(100), not {self.problem!r}")
        super().__post_init__()
        scorer, data = self._noise()
        if data.keys() & self.data.keys():
            raise InputError(f"the problem already has {type(self).__name__}; give each kind of noise once")
        set_frozen(self, scorer=scorer, data=self.data | data)

    def _noise(self) -> tuple[Scorer, Data]:
        raise NotImplementedError

    @property
    def knows_optimum(self) -> bool:
        return self.problem.knows_optimum


@dataclass(frozen=True)
class _FlippedScorer(_NoisyScorer):
    def observe(self, samples: Samples) -> Array:
        stream = samples.stream
        assert stream is not None
        rate = samples.data["flip_rate"].reshape(1)
        flips = sampling.draw_samples(stream, Use.FLIPS, len(samples.words), Thresholds.of, rate)
        flipped = samples.words ^ flips
        return dataclasses.replace(samples, words=flipped, scorer=self.inner).observed


@dataclass(frozen=True)
class BitFlipNoise(Noise):
    """Prior noise: before each evaluation, each bit of a copy is flipped with probability `rate`."""

    rate: float

    def _noise(self) -> tuple[Scorer, Data]:
        if self.problem.values > 2:
            raise InputError(
                f"bit-flip noise is defined for bits only, not values = {self.problem.values}; "
                "use Gaussian noise"
            )
        if self.problem.scorer.on_host:
            raise InputError("a fitness in plain Python is called once a sample, so flip the bits inside it")
        rate = real_number("the flip rate", self.rate, 0, 1)
        return _FlippedScorer(self.problem.scorer), {"flip_rate": np.int32(round(rate * fixed_point.ONE))}


# |z| is read from a table of the inverse normal distribution, in integers so that all devices agree. Each
# halving of the tail probability has its own row of cells, and values are interpolated within a cell.
_CELL_BITS = 7
_WITHIN_BITS = 11
_TABLE_BITS = 24  # σ is between 2²³ and 2²⁴ in the table's units
_FRACTION_BITS = 30  # noise is cut off this far below the problem's own unit


@functools.cache
def _normal_quantiles() -> NDArray:
    """[32, cells + 1]: |z| where the two-sided tail probability is (1 + cell/cells) / 2^(row + 1)."""
    cells = np.arange(2**_CELL_BITS + 1) / 2**_CELL_BITS
    tails = (1 + cells) / 2.0 ** np.arange(1, 33)[:, None]
    return abs(np.vectorize(statistics.NormalDist().inv_cdf)(tails / 2))


@dataclass(frozen=True)
class _GaussianScorer(_NoisyScorer):
    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, observed_bits=32)

    def observe(self, samples: Samples) -> Array:
        score, index = self.inner.observe(samples), samples.layout.sample_index(len(samples.words))
        return samples.layout.map_samples(functools.partial(self._disturbed, samples), score, index)

    def _disturbed(self, samples: Samples, score: Array, index: Array) -> Array:
        size, sign = self._draw(samples, index)
        exponent, bits = samples.data["noise_exponent"], self.digit_bits
        if self.x64:
            return score.astype(np.float64) + one_digit(sign * size) * samples.data["noise_unit"]
        # The score gains fraction digits, and size × 2^exponent is cut into digits of the same base.
        fractions = -(-_FRACTION_BITS // bits)
        places = lax.broadcasted_iota(np.int32, (fractions + score.shape[-2], 1), 0) - fractions
        shift = exponent - bits * places
        shifted = lax.shift_left(*jnp.broadcast_arrays(one_digit(size), jnp.clip(shift, 0, 31)))
        digits = (shifted >> jnp.clip(-shift, 0, 31)) & jnp.where(places == places[-1], -1, (1 << bits) - 1)
        extended = jnp.pad(score.astype(np.int32), ((0, 0), (fractions, 0), (0, 0)))
        return samples.layout.keep(carry(extended + one_digit(sign) * digits, bits))

    def _draw(self, samples: Samples, index: Array) -> tuple[Array, Array]:
        """The size and sign of the noise of the samples at `index`, int32[samples, slots]."""
        stream, layout, table = samples.stream, samples.layout, samples.data["noise_table"]
        assert stream is not None
        word = layout.keep(stream.per_run(Use.GAUSSIAN, index)[0])
        tail = word | np.uint32(1)
        row = lax.clz(tail)
        position = ((tail << row << 1) >> 32 - _CELL_BITS - _WITHIN_BITS).astype(np.int32)
        cell = row.astype(np.int32) * (2**_CELL_BITS + 1) + (position >> _WITHIN_BITS)
        start, end = (table.at[cell + step].get(mode="promise_in_bounds") for step in (0, 1))
        middle = 2 * (position & 2**_WITHIN_BITS - 1) + 1
        size = start - ((start - end) * middle >> _WITHIN_BITS + 1)
        return layout.keep(size), 1 - 2 * (word & 1).astype(np.int32)


@dataclass(frozen=True)
class GaussianNoise(Noise):
    """Posterior noise: a fresh normal variate of standard deviation `sigma` is added to each evaluation.

    The variate follows the normal quantiles to within 10⁻⁵ σ, out to 6.3 σ.
    """

    sigma: float

    def _noise(self) -> tuple[Scorer, Data]:
        spread = Fraction(real_number("sigma", self.sigma, 0)) / self.problem.unit
        magnitude = spread.numerator.bit_length() - spread.denominator.bit_length() + 1
        finest = -1000 if self.problem.scorer.is_floating else -_FRACTION_BITS
        exponent = max(magnitude - _TABLE_BITS, finest)
        if not self.problem.scorer.x64 and magnitude > self._largest_magnitude():
            limit = float(2 ** (self._largest_magnitude() - 1) * self.problem.unit)
            raise InputError(f"sigma must be below {limit:.3g} for this problem, not {self.sigma}")
        table = np.rint(_normal_quantiles().ravel() * float(spread / Fraction(2) ** exponent)).astype(
            np.int32
        )
        data: Data = {"noise_table": table, "noise_exponent": np.int32(exponent)}
        if self.problem.scorer.x64:
            data["noise_unit"] = np.float64(math.ldexp(1, exponent))
        return _GaussianScorer(self.problem.scorer), data

    def _largest_magnitude(self) -> int:
        """The highest digit of the score must hold 6.4 σ as well."""
        scorer = self.problem.scorer
        return 27 + scorer.digit_bits * (scorer.digit_count(self.problem.data) - 1)
