"""Faster forms, for a CPU, of the operations of a user's algorithm. They change no result.

`jax.vmap` puts the runs on the first axis of what it computes. Within one loop that costs nothing, but a
sum, a sort or a look-up would then go through the runs one at a time, instead of a vector of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import Layout
from uedas_jax.user_code.narrowing import Bounded, has_few_rows, narrowest_type, result_range
from uedas_jax.user_code.sorting import descending_order, is_short, stable_order
from uedas_jax.user_code.tracing import is_float

if TYPE_CHECKING:
    from jax.extend.core import JaxprEqn


@dataclass(frozen=True)
class AcrossRuns:
    """A `Shortcut` for one run of a tile, whose samples `x` are packed in `words` [samples, groups]."""

    x: Bounded
    words: jax.Array

    def __call__(self, equation: JaxprEqn, operands: list[Bounded]) -> list[Bounded] | None:
        if not operands or not equation.outvars:
            return None
        first, parameters = operands[0], equation.params
        given: Any = equation.invars[0].aval
        result: Any = equation.outvars[0].aval
        match equation.primitive.name:
            case "convert_element_type" if first.range and given.ndim == 1 and is_float(result):
                # In one loop with doubles, the work on bytes would fill an eighth of a vector.
                stored = first._replace(array=_with_runs_last(_stored, first.array))
                is_whole = result_range(equation, operands)
                return [stored if is_whole else Bounded(stored.as_type(result.dtype))]
            case "reduce_sum" if parameters["axes"] == (0,) and given.ndim == 2 and given.size:
                outcome = result_range(equation, operands)
                if outcome and (dtype := narrowest_type(outcome)):
                    return [Bounded(_with_runs_last(_total, first.as_type(dtype)), outcome)]
            case "max" | "min" if is_float(result) and result.shape:
                bound, values = sorted((each.as_type(result.dtype) for each in operands), key=jnp.ndim)
                return None if bound.ndim else [Bounded(_limited(values, bound, equation.primitive.name))]
            case "sort" if is_short(given) and parameters["num_keys"] == 1:
                order = _with_runs_last(functools.partial(stable_order, total=_total), first.array)
                return [Bounded(jnp.asarray(each.array)[order], each.range) for each in operands]
            case "top_k" if is_short(given) and is_float(given):
                keys = first.as_type(given.dtype)
                best = _with_runs_last(functools.partial(descending_order, total=_total), keys)[: result.size]
                return [Bounded(keys[best]), Bounded(best)]
            case "gather" | "dynamic_slice" if first is self.x and _takes_rows(equation):
                return [Bounded(self._rows(equation, operands[1]), (0, 1))]
        return None

    def _rows(self, equation: JaxprEqn, chosen: Bounded) -> jax.Array:
        """Each run looks up its own, so they travel packed."""
        layout, given = Layout(jnp.shape(self.x.array)[1], on_cpu=True), equation.invars[1].aval
        indices = _with_runs_last(layout.keep, chosen.as_type(given.dtype))  # type: ignore[attr-defined]
        if equation.primitive.name == "gather":
            parameters = equation.params | {"slice_sizes": (1, layout.groups)}
            rows = equation.primitive.bind(self.words, indices, **parameters)
        else:
            rows = lax.dynamic_slice_in_dim(self.words, indices, 1, allow_negative_indices=False)
        return _with_runs_last(lambda words: layout.unpack(layout.keep(words)).astype(np.int8), rows)


def _takes_rows(equation: JaxprEqn) -> bool:
    table: Any = equation.invars[0].aval
    result: Any = equation.outvars[0].aval
    if equation.params["slice_sizes"] != (1, table.shape[1]) or not result.size:
        return False
    if equation.primitive.name == "dynamic_slice":
        return not has_few_rows(table)
    of_rows = lax.GatherDimensionNumbers((result.ndim - 1,), collapsed_slice_dims=(0,), start_index_map=(0,))
    return equation.params["dimension_numbers"] == of_rows and "FILL" not in str(equation.params["mode"])


def _with_runs_last(function: Callable[[jax.Array], jax.Array], values: Any) -> jax.Array:
    """For the `values` of one run, a function of those of its tile, [..., slots]."""

    @jax.custom_batching.custom_vmap
    def for_one(own: jax.Array) -> jax.Array:
        return function(own[..., None])[..., 0]

    @for_one.def_vmap
    def for_tile(slots: int, is_batched: list[bool], each: jax.Array) -> tuple[jax.Array, bool]:
        return jnp.moveaxis(function(jnp.moveaxis(each, 0, -1)), -1, 0), True

    return for_one(jnp.asarray(values))


def _stored(values: jax.Array) -> jax.Array:
    """With the last axis last in memory too, where XLA would otherwise undo a transposition."""
    from jax.experimental import layout

    return lax.optimization_barrier(
        layout.with_layout_constraint(values, layout.Layout(tuple(range(values.ndim))))
    )


def _total(terms: jax.Array) -> jax.Array:
    layout = Layout(1, on_cpu=True)
    return layout.keep(layout.over_samples("add", terms))


def _limited(values: jax.Array, bound: jax.Array, operation: str) -> jax.Array:
    """`max` or `min` in two instructions for each value, by seeing to a NaN or a zero in the bound once."""
    is_special = jnp.isnan(bound) | (bound == 0) if operation == "max" else jnp.isnan(bound)
    is_beyond = values < bound if operation == "max" else values > bound
    return jnp.where(is_beyond, bound, values) + lax.optimization_barrier(jnp.where(is_special, bound, -0.0))
