"""Values that are recorded at checkpoints."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from uedas_jax.scheduler.program import MAX_STEPS, RecordBuffer

NEVER = -1  # ends each table of checkpoints


def slots_first(values: Array) -> Array:
    return jnp.moveaxis(values, -1, 0)


class Series(NamedTuple):
    """A value at each checkpoint that a run has reached."""

    buffer: RecordBuffer  # [slots, checkpoints, ...]
    filled: Array

    @classmethod
    def empty(cls, length: int, value: Array) -> "Series":
        slots = value.shape[-1]
        return cls(
            RecordBuffer(jnp.zeros((slots, length, *value.shape[:-1]), value.dtype)),
            jnp.zeros(slots, np.int32),
        )

    def next_clock(self, clocks: Array) -> Array:
        return jnp.asarray(clocks).at[self.filled].get(mode="clip")

    def steps_ahead(self, clocks: Array, epoch: Array, clock: Array) -> Array:
        """Until each run's next checkpoint, or as many as a block can have."""
        due = self.next_clock(clocks)
        return jnp.where((due != NEVER) & (epoch == 0), jnp.clip(due - clock, 0, MAX_STEPS), MAX_STEPS)

    def extend(
        self, clocks: Array, now: Array, value: Callable[[Array], Array], at_once: int | None
    ) -> "Series":
        """Append `value(checkpoint)` for each checkpoint whose clock is `now`, which may be below NEVER.

        An accelerator would wait for the host to decide whether any is due, so it tries `at_once` times.
        """
        slots, length = self.buffer.rows.shape[:2]

        def is_due(series: Series) -> Array:
            return series.next_clock(clocks) == now

        def append(series: Series) -> Series:
            due, rows = is_due(series), series.buffer.rows
            slot, values = np.arange(slots, dtype=np.uint32), slots_first(value(series.filled))
            if rows.ndim == 2:  # for single numbers, one index is much faster than two
                due = lax.optimization_barrier(due)
                places = jnp.where(
                    due, length * slot + series.filled.astype(np.uint32), length * slots + slot
                )
                rows = (
                    rows.ravel().at[places].set(values, mode="drop", unique_indices=True).reshape(slots, -1)
                )
            else:
                place = rows.at[slot.astype(np.int32), jnp.where(due, series.filled, length)]
                rows = place.set(values, mode="drop", unique_indices=True)
            return Series(RecordBuffer(rows), series.filled + due.astype(np.int32))

        if at_once is not None:
            return lax.fori_loop(0, at_once, lambda _, series: append(series), self)
        return lax.while_loop(lambda series: is_due(series).any(), append, self)

    def report(self, last: Array) -> tuple[Array, Array, Array]:
        return self.buffer.rows, self.filled, last


def clock_if(is_timed: Array, epoch: Array, clock: Array) -> Array:
    """The clock, or else one at which no checkpoint is due."""
    return jnp.where(is_timed & (epoch == 0), clock, NEVER - 1)


def completed(rows: NDArray, filled: NDArray, last: NDArray) -> NDArray:
    """A reported series, with its last value at the checkpoints that a run did not reach."""
    reached = np.arange(rows.shape[1]) < filled[:, None]
    if reached.all():
        return rows
    return np.where(reached.reshape(reached.shape + (1,) * (rows.ndim - 2)), rows, last[:, None])
