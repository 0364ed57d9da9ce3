"""Evaluate a function of one run for a whole tile, with the layout's own reductions.

XLA's would leave a CPU's vectors unused, and take ten times as long.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from uedas_jax.deferred import jax, jnp
from uedas_jax.numerics.bits import Layout

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr, JaxprEqn

_REDUCTIONS = {"reduce_sum": "add", "reduce_min": "min", "reduce_max": "max"}
_REDUCTIONS |= {"reduce_or": "max", "reduce_and": "min"}


def evaluate_across(
    jaxpr: Jaxpr,
    constants: list[Any],
    arguments: Mapping[Any, jax.Array],
    layout: Layout,
    extreme_of_first: Callable[[str], jax.Array],
) -> jax.Array:
    """`arguments` holds those that are read, with the slots last, as the result has them.

    `extreme_of_first` gives the "min" or the "max" of the first argument.
    """
    slots = next(iter(arguments.values())).shape[-1]
    values, shared = dict(arguments), dict(zip(jaxpr.constvars, constants, strict=True))

    def read(variable: Any) -> Any:
        return variable.val if hasattr(variable, "val") else (values | shared)[variable]

    def varies(variable: Any) -> bool:
        return not hasattr(variable, "val") and variable in values

    for equation in jaxpr.eqns:
        operands, axes = (
            list(map(read, equation.invars)),
            [-1 if varies(each) else None for each in equation.invars],
        )
        operation = _REDUCTIONS.get(equation.primitive.name)
        if -1 not in axes:
            shared |= zip(equation.outvars, _bound(equation, *operands), strict=True)
        elif operation in ("min", "max") and equation.invars[0] is jaxpr.invars[0] and _is_scalar(equation):
            values[equation.outvars[0]] = extreme_of_first(operation)
        elif operation and equation.params["axes"] == (0,) and len(operands[0]):
            (given,) = operands
            numbers = given.astype(np.uint8) if given.dtype == np.bool_ else given
            values[equation.outvars[0]] = layout.keep(layout.over_samples(operation, numbers)).astype(
                given.dtype
            )
        else:
            results = jax.vmap(lambda *own, equation=equation: _bound(equation, *own), tuple(axes), -1)(
                *operands
            )
            values |= zip(equation.outvars, results, strict=True)
    (result,) = jaxpr.outvars
    value = jnp.asarray(read(result))
    return value if varies(result) else jnp.broadcast_to(value[..., None], (*value.shape, slots))


def _is_scalar(equation: JaxprEqn) -> bool:
    return getattr(equation.outvars[0].aval, "shape", None) == ()


def _bound(equation: JaxprEqn, *operands: Any) -> list[Any]:
    results = equation.primitive.bind(*operands, **equation.params)
    return list(results) if equation.primitive.multiple_results else [results]
