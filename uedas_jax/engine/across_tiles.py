"""Evaluate a function of one run for a whole tile, with the layout's own reductions.

XLA's would leave a CPU's vectors unused, and take ten times as long.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from uedas_jax.deferred import jax
from uedas_jax.numerics.bits import Layout
from uedas_jax.user_code.narrowing import Bounded, Shortcut

_REDUCTIONS = {"reduce_sum": "add", "reduce_min": "min", "reduce_max": "max"}
_REDUCTIONS |= {"reduce_or": "max", "reduce_and": "min"}


def across_tile(layout: Layout, slots: int, p: Any, extreme_of_p: Callable[[str], jax.Array]) -> Shortcut:
    """For every operation. All values but the function's constants have the slots on a last axis."""

    def applied(equation: Any, operands: list[Bounded]) -> list[Bounded]:
        forms = [variable.aval for variable in equation.invars]
        given = [each.as_type(form.dtype) for each, form in zip(operands, forms, strict=True)]
        axes = tuple(-1 if each.ndim > form.ndim else None for each, form in zip(given, forms, strict=True))
        operation = _REDUCTIONS.get(equation.primitive.name)
        if operation in ("min", "max") and operands[0].array is p and not equation.outvars[0].aval.shape:
            return [Bounded(extreme_of_p(operation))]
        if operation and axes == (-1,) and equation.params["axes"] == (0,) and len(given[0]):
            numbers = given[0].astype(np.uint8) if forms[0].dtype == np.bool_ else given[0]
            return [Bounded(layout.keep(layout.over_samples(operation, numbers)).astype(forms[0].dtype))]
        bound = functools.partial(equation.primitive.bind, **equation.params)
        return list(map(Bounded, jax.tree.leaves(jax.vmap(bound, axes, -1, axis_size=slots)(*given))))

    return applied
