"""Functions of the number of ones, |x|, with a trap before the optimum."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from uedas_jax.checks import whole_number
from uedas_jax.deferred import Array, jnp
from uedas_jax.numerics.bits import Sizes
from uedas_jax.options import Option
from uedas_jax.problems.base import Benchmark
from uedas_jax.problems.linear import count_ones
from uedas_jax.problems.scoring import Samples, Scorer, one_digit, set_frozen


@dataclass(frozen=True)
class Jump(Benchmark):
    """k + |x| if |x| ≤ n − k or |x| = n, and n − |x| in the gap between."""

    name = "jump"
    size_names = ("n", "k")
    k: Annotated[int, Option("Width of Jump's gap.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        k = whole_number("k", self.k, 1, self.n)
        set_frozen(self, k=k, optimum=self.n + k, observed_bits=(self.n + k).bit_length())

    def widened(self, capacity: Sizes) -> Scorer:
        return Jump(capacity["n"], capacity["n"])

    def score(self, samples: Samples) -> Array:
        ones, n, k = (
            count_ones(samples).astype(np.int32),
            samples.layout.length,
            samples.layout.size("k", self.k),
        )
        return one_digit(jnp.where((ones <= n - k) | (ones == n), k + ones, n - ones))


@dataclass(frozen=True)
class Cliff(Benchmark):
    """|x| if |x| ≤ 2n/3, and |x| − n/3 + ½ beyond."""

    name = "cliff"
    unit = Fraction(1, 6)

    def __post_init__(self) -> None:
        super().__post_init__()
        sixths = 4 * self.n + 3
        set_frozen(self, optimum=sixths / 6, observed_bits=sixths.bit_length())

    def score(self, samples: Samples) -> Array:
        sixths, n = 6 * count_ones(samples).astype(np.int32), samples.layout.length
        return one_digit(jnp.where(sixths <= 4 * n, sixths, sixths - 2 * n + 3))
