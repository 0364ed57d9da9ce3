"""The loop of a lone run whose steps are so light that it would mostly wait for its hashes.

They depend only on the counter, so a vector can hold those of many iterations in the place of many runs.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from uedas_jax.algorithms.rule import Rule
from uedas_jax.engine.step import Fixed
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.sampling import RandomStream

Block = TypeVar("Block")

_AHEAD = 64  # iterations
_FEW_SAMPLES = 4  # more fill vectors by themselves


def waits_for_hashes(rule: Rule, slots: int) -> bool:
    return slots == 1 and rule.is_packed and rule.samples <= _FEW_SAMPLES


def repeat_drawing_ahead(
    rule: Rule,
    layout: Layout,
    fixed: Fixed,
    steps: int | jax.Array,
    iterate: Callable[[jax.Array, Block, Any], Block],
    block: Block,
) -> Block:
    """`iterate(step, block, draws)` for each step."""

    def stretch(number: jax.Array, block: Block) -> Block:
        first = number * _AHEAD
        clocks = fixed.clock + first + lax.iota(np.int32, _AHEAD)
        table = layout.keep(rule.draws(fixed.numbers, RandomStream(layout, fixed.key, (clocks, fixed.epoch))))

        def take_step(column: jax.Array, block: Block) -> Block:
            def own(values: jax.Array) -> jax.Array:
                return lax.dynamic_slice_in_dim(
                    values, column, 1, values.ndim - 1, allow_negative_indices=False
                )

            return iterate(first + column, block, jax.tree.map(own, table))

        return lax.fori_loop(np.int32(0), jnp.minimum(steps - first, _AHEAD), take_step, block)

    return lax.fori_loop(np.int32(0), jnp.int32(steps + _AHEAD - 1) // _AHEAD, stretch, block)
