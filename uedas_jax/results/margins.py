"""When a fitness has reached an optimum or a target, although it falls short of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError

DOUBTFUL = -1  # in the place of True or False, for a shortfall that may or may not be rounding
ASK_FOR_TOLERANCE = (
    "by so little that rounding in single precision may be the cause, or may not; "
    "say with tolerance= how far below it still counts, which is 0 if nothing does"
)
DOUBTFUL_OPTIMUM = f"a fitness fell short of the optimum {ASK_FOR_TOLERANCE}"

_LAST_PLACES = 64  # that sums lose
_SINGLE, _DOUBLE = 2.0**-23, 2.0**-52


class Margins(NamedTuple):
    """A shortfall up to `forgiven` counts as none. From there to `doubtful`, only the user can say."""

    forgiven: float
    doubtful: float

    @classmethod
    def of(cls, target: Any, values: ArrayLike, precision: float = _SINGLE) -> "Margins":
        """From some `values` of the fitness: where terms cancel, a rounding error is of their size."""
        values = np.asarray(values)
        if values.dtype.kind in "biuO" and target % 1 == 0:
            return cls(0, 0)
        values = values.astype(float)
        values, target = values[np.isfinite(values)], float(target)
        sizes = np.unique(abs(values))  # so that a penalty counts once
        usual = sizes[len(sizes) // 2] if len(sizes) else 0
        # Forgiving too much would be wrong, and doubting is only a question. So a huge penalty, a huge
        # offset and steps of 1 near 2⁵³ each limit what is forgiven.
        rounding = _LAST_PLACES * _DOUBLE * max(abs(target), min(usual, 1e6))
        forgiven = min(rounding, 1e-9 * abs(values - target).max(initial=0), 0.25)
        return cls(float(forgiven), float(_LAST_PLACES * max(precision, _SINGLE) * max(abs(target), usual)))


def verdicts(values: Any, lowest_reaching: Any, lowest_doubtful: Any) -> Any:
    """int8, in NumPy or JAX: 1 where the target is reached, DOUBTFUL, or 0."""
    return 2 * (values >= lowest_reaching).astype(np.int8) - (values >= lowest_doubtful).astype(np.int8)


def are_optimal(verdicts: NDArray) -> NDArray:
    if (verdicts == DOUBTFUL).any():
        raise InputError(DOUBTFUL_OPTIMUM)
    return verdicts != 0
