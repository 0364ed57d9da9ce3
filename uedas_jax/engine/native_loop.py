"""A block of iterations as one native function, for tiles so small that a CPU would mostly dispatch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uedas_jax.algorithms.rule import Rule
from uedas_jax.engine.step import Fixed, Stepper
from uedas_jax.engine.tilings import CPU_VECTOR, lone_variables
from uedas_jax.numerics.bits import GROUP, Layout, Values, resized
from uedas_jax.numerics.sampling import RandomStream
from uedas_jax.xla.native import as_one_function, stored

if TYPE_CHECKING:
    from uedas_jax.engine.eda_program import Block, EdaProgram, Shared

_AHEAD = 64  # iterations
_FEW_SAMPLES = 4  # more fill vectors by themselves


@dataclass(frozen=True)
class _NativeLayout(Layout):
    min_groups: int = 0

    @property
    def groups(self) -> int:
        return max(super().groups, self.min_groups)

    def keep(self, values: Values) -> Values:
        return jax.tree.map(stored, values)


def repeat_natively(
    program: "EdaProgram", steps: int | Array, shared: "Shared", fixed: Fixed, block: "Block"
) -> "Block":
    own, rule, is_lone = program.layout, program.stepper.rule, len(fixed.clock) == 1
    groups = _lone_groups(program.stepper, own) if is_lone else 0
    layout = _NativeLayout(own.n, True, groups, values=own.values, sizes=own.sizes)
    iterate = functools.partial(program.iterate, layout, shared, fixed)

    def loop(block: "Block") -> "Block":
        if is_lone and rule.is_packed and rule.samples <= _FEW_SAMPLES:
            return _repeat_drawing_ahead(rule, layout, fixed, steps, iterate, block)
        return lax.fori_loop(np.int32(0), steps, iterate, block)

    if layout.groups == own.groups:
        return as_one_function(lambda: loop(block))
    padded = _like(
        block, jax.eval_shape(functools.partial(program.begin, layout), shared.of_one_run(), fixed)
    )
    return _like(as_one_function(lambda: loop(padded)), block)


def _lone_groups(stepper: Stepper, layout: Layout) -> int:
    """A lone run's vectors go across its groups, so it gets enough to fill them."""
    if layout.values > 2:
        return lone_variables(layout.n)
    if not stepper.scorer.fits_any_layout:
        return 0
    if stepper.rule.is_packed:
        return layout.groups + -layout.groups % CPU_VECTOR
    return GROUP if stepper.rule.fits_any_layout else 0


def _like(block: "Block", shapes: "Block") -> "Block":
    return jax.tree.map(
        lambda leaf, like: leaf if leaf.shape == like.shape else resized(leaf, like.shape[-2]), block, shapes
    )


def _repeat_drawing_ahead(
    rule: Rule, layout: Layout, fixed: Fixed, steps: int | Array, iterate: Callable[..., Any], block: "Block"
) -> "Block":
    """Light steps would wait for their hashes. Those depend only on the counter, so a vector draws many."""

    def stretch(number: Array, block: "Block") -> "Block":
        first = number * _AHEAD
        clocks = fixed.clock + first + lax.iota(np.int32, _AHEAD)
        table = layout.keep(rule.draws(fixed.numbers, RandomStream(layout, fixed.key, (clocks, fixed.epoch))))

        def take_step(column: Array, block: "Block") -> "Block":
            def own(values: Array) -> Array:
                return lax.dynamic_slice_in_dim(values, column, 1, -1, allow_negative_indices=False)

            return iterate(first + column, block, jax.tree.map(own, table))

        return lax.fori_loop(np.int32(0), jnp.minimum(steps - first, _AHEAD), take_step, block)

    return lax.fori_loop(np.int32(0), jnp.int32(steps + _AHEAD - 1) // _AHEAD, stretch, block)
