"""A user's function of one run, such as a measure: tracing it, and applying it to a tile."""

from __future__ import annotations

import functools
import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uedas_jax.algorithms.rule import Memory, Numbers, Rule
from uedas_jax.algorithms.traced_rule import TracedRule, as_double, fitness_scale
from uedas_jax.checks import InputError
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.engine.across_tiles import across_tile
from uedas_jax.engine.step import EPOCH
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.numerics.rows import as_individuals, in_order
from uedas_jax.numerics.values import frequency_shape, shares
from uedas_jax.results.record import RunFunction, title_of
from uedas_jax.user_code.fingerprints import equations
from uedas_jax.user_code.loading import load
from uedas_jax.user_code.narrowing import Bounded, Shortcut, evaluate
from uedas_jax.user_code.tracing import TracedFunction, is_key, trace
from uedas_jax.xla.native import SURELY_NATIVE

if TYPE_CHECKING:
    from uedas_jax.engine.cells import Cell

SCALE = "frequency scale"  # among a job's numbers, unless it is ONE
_RANDOMNESS = "Make it a function of the run alone."
_BATCH_NUMBERS = 2**15
_LEAST_NUMBERS = 128  # that a run counts for in a batch


class Run(NamedTuple):
    """One run after an iteration's update."""

    p: Any  # float64[n], or [n, r] for r > 2 values
    x: Any  # int32[samples, n]
    fitness: Any  # float64[samples], without noise
    iteration: Any  # int64
    own_memory: Any

    @property
    def memory(self) -> Any:
        if self.own_memory is None:
            raise AttributeError("only an algorithm of your own that keeps a memory has run.memory")
        return self.own_memory


class Moment(NamedTuple):
    """A tile of runs between two iterations."""

    rule: Rule
    layout: Layout
    numbers: Numbers
    frequencies: jax.Array
    memory: Memory
    epoch: jax.Array
    clock: jax.Array

    @property
    def scaled(self) -> jax.Array:
        return self.rule.per_locus(self.layout, self.frequencies)


class Seen(NamedTuple):
    """What is read of an iteration's samples."""

    words: jax.Array | None = None
    score: jax.Array | None = None


@dataclass(frozen=True)
class Reading:
    """A function, traced for one kind of run. Equal ones share compiled code."""

    method: TracedFunction
    reads: frozenset[str]  # fields of `Run`
    is_counted: bool  # whether frequencies are counts, and not in fixed point
    digit_bits: int
    fitness_scale: tuple[float, ...]

    @property
    def result(self) -> jax.ShapeDtypeStruct:
        return self.method.results

    @property
    def reads_samples(self) -> bool:
        return bool(self.reads & {"x", "fitness"})

    @property
    def size(self) -> int:
        """Of the largest array that it computes for one run."""
        return max(self.method.largest_intermediate, self.result.size)

    @functools.cached_property
    def is_floating(self) -> bool:
        return self.method.is_floating

    @functools.cached_property
    def may_be_native(self) -> bool:
        names = {equation.primitive.name for equation in equations(self.method.jaxpr)}
        return names <= SURELY_NATIVE and "x" not in self.reads

    def of_tile(self, moment: Moment, seen: Seen, earlier: jax.Array) -> jax.Array:
        """[..., slots]. `earlier` iterations were taken in other stages of a restart."""
        return self._applied(moment.rule, moment.layout, self._inputs(moment, seen, earlier))

    def in_fixed_batches(self, moment: Moment, seen: Seen, earlier: jax.Array) -> jax.Array:
        """The same, but rounded alike in a CPU's tiles of every width."""
        if not (self.is_floating and moment.layout.on_cpu):
            return self.of_tile(moment, seen, earlier)
        layout, slots = moment.layout, len(moment.clock)
        fitting = _BATCH_NUMBERS // max(self.size, layout.n, _LEAST_NUMBERS)
        size = 1 << max(fitting, 1).bit_length() - 1

        def padded(values: jax.Array) -> jax.Array:
            return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -slots % size)])

        inputs, starts = jax.tree.map(padded, self._inputs(moment, seen, earlier)), np.arange(0, slots, size)

        def applied(start: jax.Array) -> jax.Array:
            own = jax.tree.map(lambda values: lax.dynamic_slice_in_dim(values, start, size, -1), inputs)
            return layout.keep(self._applied(moment.rule, layout, layout.keep(own)))

        values = jnp.moveaxis(lax.map(applied, starts.astype(np.int32)), 0, -2)
        return values.reshape(*self.result.shape, -1)[..., :slots]

    def _inputs(self, moment: Moment, seen: Seen, earlier: jax.Array) -> Run:
        """What it reads, still in the tile's own types. The rest is None."""
        p = (moment.scaled, moment.numbers.get(SCALE)) if "p" in self.reads else (None, None)
        memory = moment.memory if "own_memory" in self.reads else None
        return Run(p, seen.words, seen.score, iterations_at(moment, earlier), memory)

    def _applied(self, rule: Rule, layout: Layout, inputs: Run) -> jax.Array:
        p = x = fitness = None
        (scaled, scale), memory = inputs.p, []
        if scaled is not None:
            scaled = shares(scaled, ONE if scale is None else scale) if layout.values > 2 else scaled
            scale = None if scale is None else layout.keep(_reciprocal(scale))
            p = _probability(in_order(layout, scaled), scale)
        if inputs.x is not None:
            x = as_individuals(layout, inputs.x)
        if inputs.fitness is not None:
            offset, numerator, denominator = self.fitness_scale or (0, 1, 1)
            fitness = (as_double(inputs.fitness, self.digit_bits) + offset) * numerator
            if denominator != 1:  # XLA would multiply by the rounded reciprocal of one number
                fitness /= layout.keep(jnp.full_like(fitness, denominator))
        if isinstance(rule, TracedRule) and inputs.own_memory is not None:
            memory = rule.restored(inputs.own_memory)

        def extreme(operation: str) -> jax.Array:
            """Among the integers, which is several times faster."""
            real = jnp.where(layout.is_real(), scaled, scaled[:1, :1])
            return _probability(layout.over_loci(operation, real), scale)

        def evaluated(given: list[Any], shortcut: Shortcut | None = None) -> jax.Array:
            jaxpr, arguments = self.method.jaxpr, list(map(Bounded, given))
            arguments[1] = Bounded(given[1], (0, layout.values - 1))
            unread = [Bounded(0)] * (len(jaxpr.invars) - len(given))
            (value,) = evaluate(jaxpr, self.method.constants, arguments + unread, shortcut)
            return value.as_type(self.result.dtype)

        given, slots = [p, x, fitness, inputs.iteration, *memory], len(inputs.iteration)
        if not self.may_be_native:
            return jax.vmap(evaluated, -1, -1)(given)
        value = evaluated(given, across_tile(layout, slots, p, extreme))
        return jnp.broadcast_to(value.reshape(*self.result.shape, -1), (*self.result.shape, slots))


def _reciprocal(scale: jax.Array) -> tuple[jax.Array, jax.Array]:
    """1 / scale in two parts, of which the first has so few bits that its products with counts are exact."""
    divisor = scale.astype(np.float64)
    bits = lax.bitcast_convert_type(1 / divisor, np.int64)
    high = lax.bitcast_convert_type(bits >> 30 << 30, np.float64)
    return high, (1 - high * divisor) / divisor


def _probability(scaled: jax.Array, reciprocal: tuple[jax.Array, jax.Array] | None) -> jax.Array:
    """The nearest double, so that 9 counts of 12 are not below ¾."""
    value = scaled.astype(np.float64)
    return value * (1 / ONE) if reciprocal is None else value * reciprocal[0] + value * reciprocal[1]


def iterations_at(moment: Moment, earlier: jax.Array) -> jax.Array:
    return _joined(*earlier) + jnp.maximum(_joined(moment.epoch, moment.clock) - moment.rule.warm_up, 0)


def _joined(epoch: jax.Array, clock: jax.Array) -> jax.Array:
    return epoch.astype(np.int64) * EPOCH + clock


class Traceable:
    """A function as it is now: one call of the engine, or one sweep, traces it once for each kind of run."""

    def __init__(self, function: RunFunction, what: str) -> None:
        self.__name__, self.what = title_of(function), what
        self._function = load(function, "function") if isinstance(function, str) else function
        self._traces: dict[Any, tuple[TracedFunction, frozenset[str]]] = {}

    @classmethod
    def of(cls, function: RunFunction, what: str) -> Traceable:
        return function if isinstance(function, cls) else cls(function, what)

    def __call__(self, run: Run) -> jax.Array:
        value = self._function(run)
        if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float):
            raise InputError(f"{self.what} must return one number or one array, not {type(value).__name__}")
        return jnp.asarray(value)

    def reading(self, cell: Cell) -> Reading:
        rule, problem = cell.rule, cell.problem
        memory = rule.methods.memory_form if isinstance(rule, TracedRule) else None
        leaves, structure = jax.tree.flatten(memory)
        if (form := (problem.n, problem.values, rule.samples, structure, *leaves)) not in self._traces:
            self._traces[form] = self._traced(
                frequency_shape(problem.n, problem.values), rule.samples, memory if leaves else None
            )
        method, reads = self._traces[form]
        scale = tuple(fitness_scale(problem).values()) if "fitness" in reads else ()
        overflows = (problem.score_digits or 0) * problem.scorer.digit_bits >= sys.float_info.max_exp
        if "fitness" in reads and (overflows or not all(map(math.isfinite, scale))):
            raise InputError(f"{self.what} reads run.fitness, which on this problem is beyond a double")
        return Reading(method, reads, cell.algorithm.frequency_scale != ONE, problem.scorer.digit_bits, scale)

    def _traced(
        self, shape: tuple[int, ...], samples: int, memory: Memory
    ) -> tuple[TracedFunction, frozenset[str]]:
        forms = (shape, np.float64), ((samples, shape[0]), np.int32), ((samples,), np.float64), ((), np.int64)
        run = Run(*(jax.ShapeDtypeStruct(*form) for form in forms), own_memory=memory)  # type: ignore[misc]
        function = trace(self, self.what, (run,), _RANDOMNESS)
        result, jaxpr = function.results, function.jaxpr
        if is_key(result) or jnp.iscomplexobj(result) or not result.size:
            raise InputError(f"{self.what} must return real numbers, not {result.dtype}{list(result.shape)}")
        used = {id(each) for equation in jaxpr.eqns for each in equation.invars} | {*map(id, jaxpr.outvars)}
        names = [*Run._fields, *["own_memory"] * len(jaxpr.invars)]
        reads = frozenset(name for name, each in zip(names, jaxpr.invars, strict=False) if id(each) in used)
        return function, reads
