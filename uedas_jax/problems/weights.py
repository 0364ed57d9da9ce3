"""Real or huge weights as exact integers, cut into digits whose sums fit in int32."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, is_number

SIGNIFICANT_DIGITS = 10
MAX_SCORE_BITS = 1024


@dataclass(frozen=True)
class IntegerWeights:
    """Weights that equal `unit` × `multiples`.

    Whole weights are exact. Otherwise all are rounded to the tenth significant digit of the smallest
    nonzero one, so that typed decimals are exact, 0.1 + 0.2 ties with 0.3, and no weight vanishes.
    """

    multiples: tuple[int, ...]
    unit: Fraction
    rounding: Fraction  # no sum of the weights as given is further from the same sum of these

    @classmethod
    def of(cls, weights: list[Any]) -> "IntegerWeights":
        for index, weight in enumerate(weights):
            if not is_number(weight) or not abs(weight) < math.inf:
                raise InputError(f"weights must be finite numbers, but weight {index} is {weight!r}")
        unit, error = Fraction(1), Fraction(0)
        if all(weight % 1 == 0 for weight in weights):
            multiples = [int(weight) for weight in weights]
        else:
            # The shortest decimal that gives the float is what was typed.
            decimals = {weight: Fraction(str(weight)) for weight in set(weights)}
            smallest = min(abs(weight) for weight in decimals if weight)
            unit = Fraction(10) ** min(0, math.floor(math.log10(smallest)) + 1 - SIGNIFICANT_DIGITS)
            rounded = {weight: round(decimal / unit) for weight, decimal in decimals.items()}
            multiples = [rounded[weight] for weight in weights]
            for weight, count in Counter(weights).items():
                error += count * abs(decimals[weight] - rounded[weight] * unit)
        common = math.gcd(*multiples) or 1
        # Twice the error, because the float of a weight such as ⅓ is itself rounded.
        result = cls(tuple(multiple // common for multiple in multiples), unit * common, 2 * error)
        if result.total.bit_length() > MAX_SCORE_BITS:
            raise InputError(
                f"the weights span {result.total.bit_length():,} bits and the limit is {MAX_SCORE_BITS:,}; "
                "BinVal has no such limit"
            )
        return result

    @property
    def total(self) -> int:
        return sum(map(abs, self.multiples))

    @property
    def negative_total(self) -> int:
        return sum(multiple for multiple in self.multiples if multiple < 0)

    @property
    def exceeds_64_bits(self) -> bool:
        return self.total * self.unit >= 2**63

    @property
    def signs(self) -> NDArray:
        return np.array([(multiple > 0) - (multiple < 0) for multiple in self.multiples], np.int8)

    @property
    def digit_bits(self) -> int:
        return 30 if self.total < 2**30 else 30 - len(self.multiples).bit_length()

    def digits(self, values: list[int] | None = None) -> NDArray:
        """int32[digits, values]: the sizes of `values`, which default to the multiples."""
        bits = self.digit_bits
        count = max(1, -(-self.total.bit_length() // bits))
        sizes: NDArray = abs(np.array(self.multiples if values is None else values, object))
        return np.array([sizes >> bits * place & (1 << bits) - 1 for place in range(count)], np.int32)

    def to_number(self, multiple: int) -> int | float:
        value = multiple * self.unit
        return int(value) if self.unit.denominator == 1 else float(value)
