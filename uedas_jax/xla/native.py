"""Whole loops compiled into one native function, for the CPU.

XLA otherwise dispatches each operation of each iteration, which costs more than the work on a narrow tile.
The attributes that ask for this are not documented, so they are tried on a small loop first. Where they
fail, the results are the same and come more slowly.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from uedas_jax.xla.options import compiler_options

Result = TypeVar("Result")
_ONE_FUNCTION = {"xla_cpu_small_call": "true", "inlineable": "false"}
SURELY_NATIVE = {  # primitives that a user's function may have
    *("add", "sub", "mul", "div", "neg", "abs", "sign", "min", "max", "floor", "ceil", "square", "sqrt"),
    *("integer_pow", "exp", "log", "eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "select_n"),
    *("reduce_sum", "reduce_min", "reduce_max", "reduce_and", "reduce_or", "reduce_prod", "rem", "jit"),
    *("convert_element_type", "broadcast_in_dim", "reshape", "squeeze", "slice", "iota"),
}


def as_one_function(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`. It may use no scatter, sort, optimisation barrier or matrix-matrix product."""
    return _natively(function, *arguments) if is_available() else function(*arguments)


def stored(values: jax.Array) -> jax.Array:
    """An optimisation barrier for use inside `as_one_function`."""
    return _stored(values) if is_available() else lax.optimization_barrier(values)


@functools.cache
def is_available() -> bool:
    """Whether a small loop stays one function, keeps what it stores, and gives the right answer."""

    def doubled(values: jax.Array) -> jax.Array:
        return lax.fori_loop(0, values[0], lambda _, now: _stored(now + now) + 1, values)

    given = np.array([3, 1], np.int32)
    try:
        with jax.default_device(cpu := jax.local_devices(backend="cpu")[0]), jax.enable_x64(False):
            probe = jax.jit(functools.partial(_natively, doubled)).lower(given).compile(compiler_options(cpu))
            text, answer = probe.as_text() or "", np.asarray(probe(given))
    except (ImportError, RuntimeError, TypeError, ValueError):
        return False
    return text.count(" call(") > 1 and "xla_cpu_small_call" in text and answer.tolist() == [31, 15]


def _marked(values: Result, **attributes: str) -> Result:
    from jax.experimental.xla_metadata import set_xla_metadata

    return set_xla_metadata(values, **attributes)


def _stored(values: jax.Array) -> jax.Array:
    return _marked(jax.jit(lambda same: same)(values), inlineable="false")


def _natively(function: Callable[..., Result], *arguments: Any) -> Result:
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)

    def flat(constants: list[Any], operands: list[Any]) -> list[Any]:
        return jax.core.eval_jaxpr(traced.jaxpr, constants, *operands)

    def using_every_operand(constants: list[Any], operands: list[Any]) -> list[Any]:
        # XLA aborts the process if an operand turns out to be unused, so make a result depend on them all.
        firsts = (jnp.ravel(value)[0] != 0 for value in (*constants, *operands) if jnp.size(value))
        never = functools.reduce(operator.xor, firsts).astype(np.int32) | 2 == 0
        results = flat(constants, operands)
        smallest = min(range(len(results)), key=lambda index: results[index].size or np.inf)
        results[smallest] = jnp.where(never, jnp.zeros_like(results[smallest]), results[smallest])
        return results

    def natively(*given: Any) -> list[Any]:
        return _marked(jax.jit(using_every_operand)(*given), **_ONE_FUNCTION)

    results = lax.platform_dependent(
        list(traced.consts), jax.tree.leaves(arguments), cpu=natively, default=flat
    )
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
