"""The recorders of a user's measures, and of `stop_when`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from uedas_jax.deferred import Array
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Fields
from uedas_jax.engine.recorders import Kept, Recorder, Table
from uedas_jax.engine.run_functions import Moment, Reading, Seen, iterations_at
from uedas_jax.engine.step import Iteration
from uedas_jax.numerics.bits import Layout
from uedas_jax.problems.scoring import set_frozen
from uedas_jax.results.columns import MEASURE
from uedas_jax.results.record import Record

# What each starts from, and the function that joins two values. The first iteration is the least one.
_REDUCTIONS = {
    "max": (-np.inf, "maximum"),
    "min": (np.inf, "minimum"),
    "sum": (0.0, "add"),
    "first": (np.inf, "minimum"),
}


@dataclass(frozen=True)
class _Measured(Recorder):
    reading: Reading = field(kw_only=True)

    def __post_init__(self) -> None:
        set_frozen(self, reads_samples=self.reading.reads_samples)

    def buffer_bytes(self, layout: Layout) -> int:
        return 8 * self.reading.result.size * self.length + self.reading.size

    def _seen(self, iteration: Iteration) -> Seen:
        samples, reads = iteration.samples, self.reading.reads
        score = samples.scorer.whole_score(samples, iteration.evaluated) if "fitness" in reads else None
        return Seen(samples.words if "x" in reads else None, score)


@dataclass(frozen=True)
class Snapshot(_Measured):
    """The last value, or those at checkpoints. Until then it only keeps the samples that it will read."""

    may_be_native = True

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, watches=self.reads_samples)

    def checkpoints(self, record: Record) -> Sequence[int]:
        return record.measures[self.name.removeprefix(MEASURE)].at

    def start(self, iteration: Iteration) -> Seen:
        def for_all_samples(one: Array) -> Array:
            return jnp.zeros((iteration.rule.samples, *one.shape[1:]), one.dtype)

        return jax.tree.map(for_all_samples, self._seen(iteration))

    def observe(self, kept: Seen, iteration: Iteration, table: Table) -> Seen:
        is_moving = iteration.evaluated > 0
        return jax.tree.map(lambda new, old: jnp.where(is_moving, new, old), self._seen(iteration), kept)

    def value(self, kept: Seen, moment: Moment, table: Table) -> Array:
        return self.reading.in_fixed_batches(moment, kept, table.earlier)

    def decode(self, report: NDArray, cell: Cell) -> Fields:
        kind = report.dtype.kind
        return {
            self.name: report.astype(
                bool if kind == "b" else np.int64 if kind in "iu" else np.float64, copy=False
            )
        }


@dataclass(frozen=True)
class Reduction(_Measured):
    """A double over iterations 1, 2, …. A sum keeps its last term as well."""

    over: str
    ends_runs: bool = False
    watches = applies_in_the_loop = True

    def __post_init__(self) -> None:
        super().__post_init__()
        set_frozen(self, may_be_native=self.reading.may_be_native)

    def start(self, iteration: Iteration) -> Kept:
        shape = *self.reading.result.shape, len(iteration.clock)
        total = jnp.full(shape, _REDUCTIONS[self.over][0], np.float64)
        return total, total if self.over == "sum" else None

    def observe(self, kept: Kept, iteration: Iteration, table: Table) -> Kept:
        rule, fixed, after = iteration.rule, iteration.fixed, iteration.after
        layout, (total, last) = iteration.samples.layout, kept
        moment = Moment(
            rule, layout, fixed.numbers, after.frequencies, after.memory, fixed.epoch, iteration.clock + 1
        )
        value = self.reading.of_tile(moment, self._seen(iteration), table.earlier)
        if self.over == "first":
            value = jnp.where(value, iterations_at(moment, table.earlier).astype(np.float64), np.inf)
        value, counts = value.astype(np.float64), iteration.evaluated > 0
        if rule.warm_up:
            counts &= (iteration.clock >= rule.warm_up) | (fixed.epoch > 0)
        total = jnp.where(counts, getattr(jnp, _REDUCTIONS[self.over][1])(total, value), total)
        return layout.keep((total, None if last is None else jnp.where(counts, value, last)))

    def has_ended(self, kept: Kept) -> Array | None:
        return kept[0] < np.inf if self.ends_runs else None

    def value(self, kept: Kept, moment: Moment, table: Table) -> Array:
        return jnp.stack(jax.tree.leaves(kept))

    def decode(self, report: NDArray, cell: Cell) -> Fields:
        if self.over == "sum" and cell.stage:
            return {self.name: report[:, 0], f"last {self.name}": report[:, 1]}
        return {self.name: report[:, 0]}

    def idled(self, own: Fields, iterations: NDArray) -> Fields:
        if self.over != "sum":
            return own
        own = dict(own)
        last = own.pop(f"last {self.name}")
        return own | {self.name: own[self.name] + (np.where(iterations > 0, last.T, 0) * iterations).T}

    def joined(self, earlier: Fields, own: Fields, record: Record, cell: Cell) -> Fields:
        return {self.name: getattr(np, _REDUCTIONS[self.over][1])(earlier[self.name], own[self.name])}
