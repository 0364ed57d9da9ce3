"""What random individuals tell about the optimum that a user has given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.results.margins import Margins

PROBES = 32


def random_individuals(n: int, values: int) -> NDArray:
    """int64[PROBES, n], always the same."""
    return np.random.RandomState(0).randint(0, values, (PROBES, n), np.int64)


class Optimum:
    """With margins that follow from the first values of the fitness, unless a tolerance is declared."""

    def __init__(
        self, value: Any, tolerance: float | None, precision: float = 0, is_target: bool = False
    ) -> None:
        self.value, self.tolerance, self._precision = value, tolerance, precision
        self.margins = Margins(tolerance or 0, tolerance or 0)
        self._seen: list[float] = []
        self._has_seen_floats, self._is_checked = False, is_target

    def see(self, value: float) -> None:
        is_first_float = not self._has_seen_floats and isinstance(value, float)
        if len(self._seen) < PROBES or is_first_float:
            self._seen.append(value)
            self._has_seen_floats |= is_first_float
            if self.tolerance is None:
                self.margins = Margins.of(self.value, self._seen, self._precision)

    def check(self, of_random_individuals: Callable[[], list[float]]) -> None:
        """Refuse a cost. Random individuals are asked for once at most, if most values seen were too high."""
        if not self._is_checked and self._is_usually_exceeded(self._seen):
            if self._is_usually_exceeded(of_random_individuals()):
                raise InputError(
                    f"most random individuals exceed the optimum {self.value}, but fitness is maximised; "
                    "return the negative of a cost, or correct the optimum"
                )
            self._is_checked = True

    def _is_usually_exceeded(self, values: list[float]) -> bool:
        return 2 * sum(value - self.value > self.margins.forgiven for value in values) > len(values)
