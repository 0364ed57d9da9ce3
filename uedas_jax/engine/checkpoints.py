"""Runs pause at their checkpoints, so the loop of iterations knows nothing of them and keeps its speed.

A block of steps becomes several *legs*. Before each, the values that are due are recorded.
"""

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from uedas_jax.engine.series import Series, clock_if
from uedas_jax.scheduler.program import MAX_STEPS

if TYPE_CHECKING:
    from uedas_jax.engine.eda_program import EdaProgram, Shared, State

_PAUSE_SAMPLES = 16  # a run draws about so many in the time that a pause takes


def empty_curves(program: "EdaProgram", state: "State", shared: "Shared") -> tuple[Series | None, ...]:
    def empty(index: int, length: int) -> Series:
        return Series.empty(length, jax.eval_shape(functools.partial(_value, program, index), state, shared))

    return tuple(empty(i, each.length) if each.length else None for i, each in enumerate(program.recorders))


def in_legs(program: "EdaProgram", state: "State", shared: "Shared", steps: int | Array) -> "State":
    if isinstance(steps, int):  # an accelerator would wait for the host to learn the length of a leg
        # A loop within a loop is no CUDA graph, so there are two legs at most, or else single steps.
        length = max(
            (each for each in range(steps // 3 + 1, steps + 1) if program.stride % each == 0), default=1
        )

        def fixed_leg(_: Array, state: "State") -> "State":
            state, ahead = at_checkpoints(program, state, shared)
            return program.leg(state, shared, length, ahead)

        return lax.fori_loop(0, steps // length, fixed_leg, state, unroll=length > 1)

    def best_leg(carry: tuple["State", Array, Array]) -> tuple["State", Array, Array]:
        state, left, _ = carry
        state, ahead = at_checkpoints(program, state, shared)
        length = _best_length(ahead, left, _PAUSE_SAMPLES / program.stepper.rule.samples)
        return program.leg(state, shared, length, ahead), left - length, length

    def goes_on(carry: tuple["State", Array, Array]) -> Array:
        """A block forgoes a short rest, so that the runs that start after it are in step with the others."""
        _, left, last_length = carry
        return left >= jnp.minimum(last_length, steps // 4 + 1)

    return lax.while_loop(goes_on, best_leg, (state, steps, jnp.int32(1)))[0]


def at_checkpoints(program: "EdaProgram", state: "State", shared: "Shared") -> tuple["State", Array]:
    """With the values that are due now recorded, and the steps that each run may take before the next."""
    moment, is_running, curves = program.moment(state), ~program.finished(state), list(state.curves)
    now = clock_if(is_running, moment.epoch, moment.clock)
    ahead = jnp.where(is_running, np.int32(MAX_STEPS), 0)
    for index, (curve, table) in enumerate(zip(state.curves, shared.tables, strict=True)):
        if curve:
            value = functools.partial(_value, program, index, state._replace(curves=()), shared)
            curves[index] = curve = curve.extend(
                table.clocks, now, value, None if program.layout.on_cpu else 1
            )
            ahead = jnp.minimum(ahead, curve.steps_ahead(table.clocks, moment.epoch, moment.clock))
    return state._replace(curves=tuple(curves)), program.layout.keep(ahead)


def _value(
    program: "EdaProgram", index: int, state: "State", shared: "Shared", checkpoint: Array | int = 0
) -> Array:
    # The tie to the checkpoint keeps this work inside the loop that seldom runs.
    state, _ = lax.optimization_barrier((state, checkpoint))
    return program.recorders[index].value(state.records[index], program.moment(state), shared.tables[index])


def _best_length(ahead: Array, most: Array, pause_cost: float) -> Array:
    """Of a few lengths, the one that gets most work done for its time. A pause costs `pause_cost` steps.

    Runs whose own steps `ahead` are fewer wait, and with evenly spaced checkpoints they are then in step.
    """
    shortest, longest = jnp.where(ahead > 0, ahead, MAX_STEPS).min(), ahead.max()
    powers = 2 ** np.arange(MAX_STEPS.bit_length(), dtype=np.int32)
    lengths = jnp.minimum(jnp.where(longest > 0, jnp.clip(powers, shortest, longest), most), most)
    lengths = lax.optimization_barrier(lengths)
    work = jnp.minimum(ahead, lengths[:, None]).sum(1, dtype=np.int32).astype(np.float32)
    return lengths[jnp.argmax(work / (lengths.astype(np.float32) + np.float32(pause_cost)))]
