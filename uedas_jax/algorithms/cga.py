"""The compact genetic algorithm."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from uedas_jax.algorithms.base import SMALLEST_RATE, Algorithm, share_numbers
from uedas_jax.algorithms.rule import Drawn, Memory, Numbers, Rule, Update, step_size
from uedas_jax.algorithms.selection import winners_and_losers
from uedas_jax.checks import InputError, real_number
from uedas_jax.deferred import Array, jnp
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.fixed_point import HALF, ONE, bits_for
from uedas_jax.numerics.sampling import RandomStream, Thresholds, Use, draw_samples
from uedas_jax.numerics.values import draw_values
from uedas_jax.options import Option
from uedas_jax.problems.scoring import Samples

_COUNT_TYPES: dict[int, type[np.integer]] = {8: np.uint8, 15: np.int16, 30: np.int32}  # by their bits


def _direction(layout: Layout, winner: Array, loser: Array) -> Array:
    winner, loser = map(layout.tally, layout.keep((winner, loser)))
    return winner - loser


@dataclass(frozen=True)
class _SteppingRule(Rule):
    """Frequencies in fixed point, which move by 1/m on average for any real m."""

    def sample(
        self, frequencies: Array, memory: Memory, numbers: Numbers, stream: RandomStream, only_compared: bool
    ) -> Drawn:
        if stream.layout.values > 2:
            return Drawn(draw_values(stream, 2, frequencies, numbers.get("m")))

        def thresholds(scaled: Array, *values: Array) -> Thresholds:
            both = self.thresholds(scaled, dict(zip(numbers, values, strict=True)))
            # Loci on which the pair agrees never affect the update.
            return both._replace(frequency=None) if only_compared else both

        return Drawn(draw_samples(stream, Use.SAMPLES, 2, thresholds, frequencies, *numbers.values()))

    def thresholds(self, scaled: Array, numbers: Numbers) -> Thresholds:
        return Thresholds.of(self.frequency(scaled, numbers))

    def learn(self, frequencies: Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        direction = samples.layout.keep(_direction(samples.layout, *winners_and_losers(samples)))
        rate = step_size(samples, numbers).rate
        return Update(frequencies + direction.astype(np.int32) * rate, memory, spares_unpaid=True)


@dataclass(frozen=True)
class _CountingRule(_SteppingRule):
    """Exact counts in 0 … m. Narrower counts need less memory and fewer multiplications."""

    count_bits: int

    def start_frequencies(self, initial: Array, numbers: Numbers, stream: RandomStream) -> Array:
        return super().start_frequencies(fixed_point.multiply(initial, numbers["m"], HALF), numbers, stream)

    def frequency(self, scaled: Array, numbers: Numbers) -> Array:
        bits = bits_for(2**self.count_bits - 1)
        return fixed_point.times(scaled.astype(np.int32), numbers["rate"], numbers["rate_remainder"], bits)

    def thresholds(self, scaled: Array, numbers: Numbers) -> Thresholds:
        if self.count_bits > 15:
            return super().thresholds(scaled, numbers)
        count, bits = scaled.astype(np.int32), bits_for(4**self.count_bits // 4)
        variance = fixed_point.times(
            count * (numbers["m"] - count), numbers["square"], numbers["square_remainder"], bits
        )
        return Thresholds(self.frequency(scaled, numbers), variance)

    def unsettled(self, numbers: Numbers) -> tuple[int, Array | int]:
        return 1, numbers["m"] - 1

    def learn(self, frequencies: Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        paid = samples.layout.keep(jnp.where(samples.paid == 2, np.uint8(0xFF), np.uint8(0)))
        direction = _direction(samples.layout, *(words & paid for words in winners_and_losers(samples)))
        return Update(frequencies + direction.astype(frequencies.dtype), memory, spares_unpaid=True)


@dataclass(frozen=True, repr=False)
class CGA(Algorithm):
    """The compact GA: draw two samples, then p += (winner − loser) / m. The first wins a tie.

    Without borders the counts m × p are exact, so m must be even, or a multiple of the problem's `values`
    (or make each initial count whole), and a run has converged when every p is 0 or 1. With borders m is
    any real number from 1.

    Example:
        >>> CGA(m=50, border="1/n")
    """

    name = "cga"
    takes_values = shares_programs = True
    size_parameter = "m"
    m: Annotated[float, Option("The cGA's population size; its step is 1/m.")]

    def __post_init__(self) -> None:
        super().__post_init__()
        m = real_number("m", self.m, 1, 1 / SMALLEST_RATE)
        self._set("m", int(m) if m.is_integer() else m)
        if self.border is not None:
            return
        if self.initial is None and m % 1:
            raise InputError(
                f"without borders m must be even, or a multiple of the number of values, not {self.m}; "
                'choose such an m, or border "1/n"'
            )
        counts = m * np.append(self.initial or 0, 1)
        if abs(counts - counts.round()).max() > 1e-6:
            raise InputError(f"without borders m and each m × initial frequency must be whole; m is {self.m}")

    def check_values(self, values: int) -> None:
        if self.border is None and self.initial is None and self.m % values:
            kind, start = ("even", "½") if values == 2 else (f"a multiple of {values}", f"1/{values}")
            below = self.m - self.m % values
            choices = f"{below} or {below + values}" if below else values
            raise InputError(
                f"without borders m must be {kind}, not {self.m}, for frequencies to reach 0 and 1 from "
                f'{start}; choose m = {choices}, or border "1/n"'
            )

    def rule_for(self, n: int, values: int = 2) -> Rule:
        if self.border is not None:
            return _SteppingRule(samples=2, bordered=True, fits_any_layout=True)
        bits = self._count_bits
        return _CountingRule(bits, samples=2, frequency_type=_COUNT_TYPES[bits], fits_any_layout=True)

    def numbers(self, n: int) -> dict[str, int]:
        step, m = 1 / Fraction(self.m), int(self.m)
        if self.border is not None:
            return share_numbers("rate", step) | super().numbers(n)
        square = share_numbers("square", step**2, bits_for(4**self._count_bits // 4)) if m < 2**15 else {}
        return share_numbers("rate", step, bits_for(m)) | square | {"m": m}

    @property
    def _count_bits(self) -> int:
        return next(bits for bits in _COUNT_TYPES if self.m < 2**bits)

    @property
    def drift_size(self) -> float:
        return self.m

    @property
    def frequency_scale(self) -> int:
        return int(self.m) if self.border is None else ONE

    @classmethod
    def stand_ins(cls) -> dict[str, int]:
        return {"m": 10**8}  # it suits any decimal initial frequency, so it is never what gets blamed

    def size_unit(self, n: int, values: int = 2) -> int:
        """Without borders, m times each initial frequency must be whole."""
        if self.border is not None:
            return 1
        if self.initial is None:
            return values
        frequencies = np.unique(self.initial_frequencies(n, values)).tolist()
        return math.lcm(*(Fraction(p).limit_denominator(int(self.m)).denominator for p in frequencies))
