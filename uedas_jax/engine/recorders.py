"""A recorder says all about one recorded thing: what the device keeps, its results, and how stages join."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.deferred import Array
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Fields
from uedas_jax.engine.run_functions import Moment, Reading
from uedas_jax.engine.series import NEVER, slots_first
from uedas_jax.engine.step import EPOCH, Iteration
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Layout, from_loci
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.numerics.values import from_tails, shares
from uedas_jax.results.record import Record

# Random rounding leaves a frequency a few units short of a border that it reaches in exact arithmetic.
_AT_BORDER = 2**10
_VARIANCE_DIGIT = 10

Kept = Any  # a recorder's own pytree, as is its report


class Table(NamedTuple):
    """What a recorder is told that is the same for all runs, as int32 arrays."""

    clocks: Any  # of its checkpoints, and then NEVER
    samples: Any  # for checkpoints within an iteration, the last sample that counts
    earlier: Any  # the epoch and clock at which this stage of a restart began


def table_of(length: int, clocks: ArrayLike = (), samples: ArrayLike = (), earlier: int = 0) -> Table:
    def padded(values: ArrayLike) -> NDArray:
        return np.pad(np.array(values, np.int32), (0, length + 1 - np.size(values)), constant_values=NEVER)

    return Table(padded(clocks), padded(samples), np.array(divmod(earlier, EPOCH), np.int32))


def spliced(earlier: NDArray, own: NDArray, ahead: int) -> NDArray:
    """Curves [runs, checkpoints, ...], of which the last so many were still `ahead` when a stage began."""
    return np.concatenate([earlier[:, : earlier.shape[1] - ahead], own[:, :ahead]], axis=1)


@dataclass(frozen=True)
class Recorder:
    """Static and hashable. By default it gives one field: its `value` when a run ends.

    Attributes:
        name: Of that field.
        length: If not 0, the field has the `value` at so many checkpoints. Runs pause for them, so that the
            loop of iterations does not slow down.
        reading: The user's function that it applies, if any.
    """

    name: str
    length: int = field(default=0, kw_only=True)
    reading: Reading | None = field(default=None, kw_only=True)

    watches = False  # whether it needs to `observe` every iteration
    may_be_native = False  # whether a native function can do that
    reads_samples = False
    applies_in_the_loop = False  # its `reading`

    def checkpoints(self, record: Record) -> Sequence[int]:
        return getattr(record, f"{self.name}_at") if self.length else ()

    def table(self, record: Record, cell: Cell) -> Table:
        earlier = cell.earlier_iterations if self.reading else 0
        return table_of(self.length, self._ahead(record, cell) + cell.rule.warm_up, earlier=earlier)

    def _ahead(self, record: Record, cell: Cell) -> NDArray:
        checkpoints = np.array(self.checkpoints(record), np.int64) - cell.earlier_iterations
        return checkpoints[checkpoints > 0] if cell.earlier_iterations else checkpoints

    def buffer_bytes(self, layout: Layout) -> int:
        """Of one run, on the device."""
        return 0

    def start(self, iteration: Iteration) -> Kept:
        """What it keeps while it watches. `iteration` only shows the shapes and types."""
        return ()

    def observe(self, kept: Kept, iteration: Iteration, table: Table) -> Kept:
        return kept

    def has_ended(self, kept: Kept) -> Array | None:
        """For a recorder that ends runs, which it has."""
        return None

    def value(self, kept: Kept, moment: Moment, table: Table) -> Array:
        return kept

    def report(self, kept: Kept, moment: Moment, table: Table) -> Kept:
        return slots_first(self.value(kept, moment, table))

    def decode(self, report: Kept, cell: Cell) -> Fields:
        """From values [runs, ...], or [runs, checkpoints, ...]."""
        return {self.name: report}

    def idled(self, own: Fields, iterations: NDArray) -> Fields:
        """All fields of a stage of a restart, after each run has stood converged for so many iterations."""
        return own

    def joined(self, earlier: Fields, own: Fields, record: Record, cell: Cell) -> Fields:
        """Its fields after a stage of a restart, from those of the stages before and of this `cell`."""
        if not self.length:
            return {self.name: own[self.name]}
        return {self.name: spliced(earlier[self.name], own[self.name], len(self._ahead(record, cell)))}


@dataclass(frozen=True)
class Frequencies(Recorder):
    def buffer_bytes(self, layout: Layout) -> int:
        return 4 * layout.places * layout.groups * self.length

    def value(self, kept: Kept, moment: Moment, table: Table) -> Array:
        return moment.scaled

    def decode(self, report: NDArray, cell: Cell) -> Fields:
        n, scale = cell.problem.n, cell.algorithm.frequency_scale
        if cell.problem.values > 2:
            return {self.name: from_tails(report, n, scale)}
        return {self.name: from_loci(report, n) / scale}


@dataclass(frozen=True)
class Variance(Recorder):
    def buffer_bytes(self, layout: Layout) -> int:
        return 12 * self.length

    def value(self, kept: Kept, moment: Moment, table: Table) -> Array:
        """The sum in three digits, none of which can overflow."""
        layout, p = moment.layout, moment.rule.frequency(moment.scaled, moment.numbers)
        if layout.values > 2:
            variances = layout.over_samples("add", fixed_point.variance(shares(p)))[None] >> 1
        else:
            variances = fixed_point.variance(p)
        variances = jnp.where(layout.is_real(), variances, 0)
        digits = (variances >> _VARIANCE_DIGIT * place & 2**_VARIANCE_DIGIT - 1 for place in range(3))
        return jnp.stack([layout.over_loci("add", digit) for digit in digits])

    def decode(self, report: NDArray, cell: Cell) -> Fields:
        return {self.name: report @ 2.0 ** (_VARIANCE_DIGIT * np.arange(3)) / ONE}


@dataclass(frozen=True)
class BorderHits(Recorder):
    """Counts in two digits: int32[low and high digit, lower and upper border, slots]."""

    watches = True

    def start(self, iteration: Iteration) -> Array:
        return jnp.zeros((2, 2, len(iteration.fixed.epoch)), np.int32)

    def observe(self, kept: Array, iteration: Iteration, table: Table) -> Array:
        layout = iteration.samples.layout
        before, after = iteration.before.frequencies, iteration.after.frequencies
        lower = upper = layout.spread(iteration.fixed.numbers["border"])
        if layout.values > 2:
            before, after, upper = shares(before), shares(after), (layout.values - 1) * lower

        def arrivals(old_distance: Array, new_distance: Array, border: Array) -> Array:
            near = border + _AT_BORDER
            arrived = (old_distance > near) & (new_distance <= near) & layout.is_real()
            return layout.over_loci(
                "add", arrived.astype(layout.integer_type(layout.n * (layout.values - 1)))
            )

        new = jnp.stack([arrivals(before, after, lower), arrivals(ONE - before, ONE - after, upper)])
        low = kept[0] + new.astype(np.int32)
        return jnp.stack([low & ONE - 1, kept[1] + (low >> 30)])

    def decode(self, report: NDArray, cell: Cell) -> Fields:
        return {self.name: report[:, 1].astype(np.int64) * ONE + report[:, 0]}

    def joined(self, earlier: Fields, own: Fields, record: Record, cell: Cell) -> Fields:
        return {self.name: earlier[self.name] + own[self.name]}
