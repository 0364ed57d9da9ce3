"""The population sizes of Carpentieri's Theorems 1 and 2, for genes of two bits."""

import math

from uedas_jax.checks import InputError, real_number, whole_number


def one_step_population(n: int, error: float, risk: float, *, largest: float, mean: float) -> int:
    """Theorem 1: the least population of at least 2(M/(ε·Pf))² ln(6n/δ).

    With it, one generation takes every probability of a nonzero allele to within ε of where the flow
    would, except with probability δ.

    Args:
        n: The number of bits.
        error, risk: ε and δ, in (0, 1].
        largest: M, a bound on the fitness.
        mean: Pf, the mean fitness in the state that is sampled. Both include any shift C.
    """
    n = whole_number("n", n, 1, 2**62)
    return _population(2, 6 * n, error, risk, largest, "mean", mean)


def many_step_population(
    n: int, error: float, risk: float, *, steps: int, largest: float, smallest: float
) -> int:
    """Theorem 2: the least population of at least 3n(M/(εK))² ln(6n·steps/δ), for a fitness in [K, M].

    With it, each of `steps` generations ends within Euclidean distance ε of where the flow would go from
    the generation before, except with probability δ. Those errors can add up along a trajectory.
    """
    n, steps = whole_number("n", n, 1, 2**62), whole_number("steps", steps, 1, 2**62)
    return _population(3 * n, 6 * n * steps, error, risk, largest, "smallest", smallest)


def _population(
    factor: int, events: int, error: float, risk: float, largest: float, name: str, low: float
) -> int:
    error, risk = _positive("error", error, 1), _positive("risk", risk, 1)
    largest = _positive("largest", largest)
    ratio = largest / _positive(name, low, largest) / error
    size = factor * ratio * ratio * (math.log(events) - math.log(risk))
    if math.isinf(size):
        raise InputError(f"the population would exceed 1e308; raise error or {name}")
    return math.ceil(size)


def _positive(name: str, value: float, most: float = math.inf) -> float:
    if real_number(name, value, most=most) <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return float(value)
