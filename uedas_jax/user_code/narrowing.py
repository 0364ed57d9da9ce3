"""Evaluate a traced function in the narrowest integers that hold its values.

Users' code computes on zeros and ones in 64 bits, of which a vector holds few. Following each value's
range through the operations gives the same results from less work.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.user_code.sorting import is_short, stable_order

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr, JaxprEqn
    from jax.typing import ArrayLike

Range = tuple[int, int]

_CORNERS: dict[str, Callable[..., int]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_CORNERS |= {"neg": operator.neg, "min": min, "max": max}
_REARRANGING = {"broadcast_in_dim", "concatenate", "reshape", "rev", "slice", "split", "squeeze", "transpose"}
_CHOOSING = {"reduce_max", "reduce_min", "cummax", "cummin", "select_n"}
_FEW_ROWS = 4
_COMPARING = {"eq", "ne", "lt", "le", "gt", "ge"}


class Bounded(NamedTuple):
    """An array that may be narrower than the function's own type for it.

    Attributes:
        range: Its least and greatest value, if it holds whole numbers and these are known.
        ones: If it holds zeros and ones that have been counted already, their sum.
    """

    array: ArrayLike
    range: Range | None = None
    ones: jax.Array | None = None

    def as_type(self, dtype: Any) -> jax.Array:
        array = jnp.asarray(self.array)
        return array if array.dtype == dtype else array.astype(dtype)


Shortcut = Callable[["JaxprEqn", list[Bounded]], list[Bounded] | None]


def evaluate(
    jaxpr: Jaxpr, constants: Sequence[ArrayLike], arguments: Any, shortcut: Shortcut | None = None
) -> list[Bounded]:
    """As `jax.core.eval_jaxpr`, on a pytree of arguments, each of which may be `Bounded`.

    The `shortcut` gives the results of those equations for which the caller has a faster way.
    """
    leaves = (*constants, *jax.tree.leaves(arguments, is_leaf=lambda node: isinstance(node, Bounded)))
    given = (each if isinstance(each, Bounded) else Bounded(each) for each in leaves)
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), given, strict=True))

    def read(variable: Any) -> Bounded:
        if not hasattr(variable, "val"):
            return values[variable]
        is_whole = variable.aval.shape == () and jnp.issubdtype(variable.aval.dtype, np.integer)
        return Bounded(variable.val, (int(variable.val),) * 2 if is_whole else None)

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        if any(getattr(result.aval, "size", 0) > 1 for result in equation.outvars):
            operands = list(map(_stored_if_scalar, operands))
        if equation.primitive.name == "jit":
            inner = equation.params["jaxpr"]
            results = evaluate(inner.jaxpr, inner.consts, operands, shortcut)
        else:
            faster = (shortcut and shortcut(equation, operands)) or _narrowed(equation, operands)
            results = faster or _as_traced(jaxpr, equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _form(variable: Any) -> jax.ShapeDtypeStruct:
    return variable.aval


def _stored_if_scalar(value: Bounded) -> Bounded:
    """XLA would compute it again for each element of the array that it meets."""
    is_computed = isinstance(value.array, jax.core.Tracer) and value.array.ndim == 0
    return value._replace(array=lax.optimization_barrier(value.array)) if is_computed else value


def _as_traced(jaxpr: Jaxpr, equation: JaxprEqn, operands: list[Bounded]) -> list[Bounded]:
    pairs = zip(equation.invars, operands, strict=True)
    given = {
        variable: value.as_type(_form(variable).dtype)
        for variable, value in pairs
        if not hasattr(variable, "val")
    }
    alone = jaxpr.replace(constvars=[], invars=list(given), outvars=equation.outvars, eqns=[equation])
    return list(map(Bounded, jax.core.eval_jaxpr(alone, [], *given.values())))


def _narrowed(equation: JaxprEqn, operands: list[Bounded]) -> list[Bounded] | None:
    """None for an operation that must keep its types."""
    if not operands or not equation.outvars or equation.params.get("out_dtype") is not None:
        return None
    first, parameters = operands[0], equation.params
    given, result = _form(equation.invars[0]), _form(equation.outvars[0])
    is_counted = first.ones is not None and result.shape == ()
    match equation.primitive.name:
        case "reduce_sum" if first.ones is not None and is_counted:
            return _if_held(Bounded(first.ones, (0, given.size)), result.dtype)
        case "reduce_and" | "reduce_min" | "reduce_prod" if is_counted:
            return [Bounded(first.ones == given.size)]
        case "convert_element_type":
            return _converted(first, given.dtype, result.dtype)
        case "cumprod" if first.range == (0, 1) and given.size < 2**15 and not parameters["reverse"]:
            return [Bounded(_leading_ones(jnp.asarray(first.array), parameters["axis"]), (0, 1))]
        case "sort" if is_short(given) and parameters["num_keys"] == 1:
            order = stable_order(jnp.asarray(first.array))
            return [Bounded(jnp.asarray(each.array)[order], each.range) for each in operands]
        case "dynamic_slice" | "gather" if first.range and "FILL" not in str(parameters.get("mode")):
            return [Bounded(_looked_up(equation, operands), first.range)] if given.size else None
    return _computed(equation, operands)


def _converted(value: Bounded, old: np.dtype, new: np.dtype) -> list[Bounded] | None:
    if old == np.bool_:
        value = value._replace(array=lax.convert_element_type(value.array, np.int8), range=(0, 1))
    if value.range == (0, 1) and new == np.bool_:
        return [Bounded(value.array != 0, None, value.ones)]
    if jnp.issubdtype(old, np.floating) and not jnp.issubdtype(new, np.floating):
        return None
    stays_whole = value.range and jnp.ndim(value.array) and _holds(new, value.range)
    if value.range and jnp.issubdtype(new, np.floating) and not stays_whole:
        return [Bounded(lax.convert_element_type(value.array, new))]
    return _if_held(value, new)


def _leading_ones(bits: jax.Array, axis: int) -> jax.Array:
    """Their cumulative product, without a scan."""
    index, length = lax.broadcasted_iota(np.int16, bits.shape, axis), bits.shape[axis]
    leading = jnp.where(bits == 0, index, length).min(axis, keepdims=True, initial=length)
    return (index < lax.optimization_barrier(leading)).astype(np.int8)


def has_few_rows(table: jax.Array) -> bool:
    return table.shape[0] <= _FEW_ROWS


def _looked_up(equation: JaxprEqn, operands: list[Bounded]) -> jax.Array:
    table, pairs = jnp.asarray(operands[0].array), zip(operands[1:], equation.invars[1:], strict=True)
    indices = [index.as_type(_form(variable).dtype) for index, variable in pairs]
    is_row = equation.params["slice_sizes"] == (1, *table.shape[1:])
    if equation.primitive.name == "gather" or not is_row or not has_few_rows(table):
        return equation.primitive.bind(table, *indices, **equation.params)
    # Choosing vectorises across runs, and looking up does not.
    row, chosen = table[:1], lax.optimization_barrier(jnp.clip(indices[0], 0, len(table) - 1).astype(np.int8))
    for index in range(1, len(table)):
        row = jnp.where(chosen == index, table[index : index + 1], row)
    return row


def _computed(equation: JaxprEqn, operands: list[Bounded]) -> list[Bounded] | None:
    """The operation itself, with all its whole numbers in one narrow type."""
    flags, numbers = _flags_and_numbers(equation, operands)
    outcome, is_comparison = result_range(equation, operands), equation.primitive.name in _COMPARING
    if not (outcome or (is_comparison and all(each.range for each in numbers))):
        return None
    dtype = narrowest_type([*(end for each in numbers for end in each.range or ()), *(outcome or ())])
    if dtype is None:
        return None
    arrays = [each.array for each in flags] + [
        lax.convert_element_type(each.array, dtype) for each in numbers
    ]
    results = equation.primitive.bind(*arrays, **equation.params)
    return [Bounded(each, outcome) for each in jax.tree.leaves(results)]


def _flags_and_numbers(equation: JaxprEqn, operands: list[Bounded]) -> tuple[list[Bounded], list[Bounded]]:
    return (operands[:1], operands[1:]) if equation.primitive.name == "select_n" else ([], operands)


def result_range(equation: JaxprEqn, operands: list[Bounded]) -> Range | None:
    """That of its results, if integers give them exactly."""
    name, given, result = equation.primitive.name, _form(equation.invars[0]), _form(equation.outvars[0])
    flags, numbers = _flags_and_numbers(equation, operands)
    ranges = [each.range for each in numbers if each.range]
    if len(ranges) < len(numbers) or (flags and given.dtype != np.bool_):
        return None
    hull = min(low for low, _ in ranges), max(high for _, high in ranges)
    if jnp.issubdtype(result.dtype, np.floating) and (name == "neg" or (name == "mul" and hull[0] < 0)):
        return None  # they may give −0
    outcome = _range(name, ranges, hull, given.size // max(result.size, 1), given.size)
    return outcome if outcome and _holds(result.dtype, outcome) else None


def narrowest_type(values: Sequence[int]) -> type | None:
    return next((dtype for dtype in (np.int8, np.int16, np.int32) if _holds(dtype, values)), None)


def _range(name: str, ranges: list[Range], hull: Range, reduced: int, size: int) -> Range | None:
    """That of the result, and of every partial result."""
    low, high = hull
    if name in _CORNERS:
        corners = list(itertools.starmap(_CORNERS[name], itertools.product(*ranges)))
        return min(corners), max(corners)
    if name in ("reduce_sum", "cumsum"):
        terms = reduced if name == "reduce_sum" else size
        return min(low, 0) * terms, max(high, 0) * terms
    if name in ("and", "or", "xor", "reduce_prod"):
        return (0, 1) if low >= 0 and high <= 1 else None
    if name == "convert_element_type":
        return hull
    if name == "abs":
        return 0, max(-low, high)
    return hull if size and name in _REARRANGING | _CHOOSING else None


def _holds(dtype: Any, values: Sequence[int]) -> bool:
    if dtype in (np.float32, np.float64):
        return max(map(abs, values)) <= 2 ** np.finfo(dtype).nmant
    return (
        jnp.issubdtype(dtype, np.integer)
        and jnp.iinfo(dtype).min <= min(values) <= max(values) <= jnp.iinfo(dtype).max
    )


def _if_held(value: Bounded, dtype: Any) -> list[Bounded] | None:
    """A value that would overflow the function's own type must do so."""
    return [value] if value.range and _holds(dtype, value.range) else None
