"""A user's function, traced once, so that compiled code can be found again by what the function computes."""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uedas_jax.checks import InputError
from uedas_jax.deferred import Array, jax, jnp


@dataclass(frozen=True)
class TracedFunction:
    """A function to one real number. Equal ones differ at most in the arrays that they close over."""

    fingerprint: Hashable
    jaxpr: Any = field(compare=False)
    dtype: np.dtype = field(compare=False)  # of the result; at least 32 bits wide
    uses_floats: bool = field(compare=False)

    def __call__(self, constants: list[Array], argument: Array) -> Array:
        return jnp.asarray(jax.core.eval_jaxpr(self.jaxpr, constants, argument)[0]).astype(self.dtype)

    @property
    def largest_intermediate(self) -> int:
        """The size of the largest value that depends on the argument."""
        dependent, largest = set(map(id, self.jaxpr.invars)), 0
        for equation in self.jaxpr.eqns:
            if dependent.intersection(map(id, equation.invars)):
                dependent.update(map(id, equation.outvars))
                largest = max([largest, *(getattr(value.aval, "size", 0) for value in equation.outvars)])
        return largest


def trace(
    function: Callable[[Any], Any], what: str, shape: tuple[int, ...], dtype: type
) -> tuple[TracedFunction, list[Array]]:
    """`function` on one argument of this shape and type, and copies of the arrays that it closes over."""
    while isinstance(function, jax.stages.Wrapped) and hasattr(function, "__wrapped__"):
        function = function.__wrapped__  # inside jax.jit its arrays would be out of reach
    try:
        return _trace(function, what, jax.ShapeDtypeStruct(shape, dtype), x64=True)
    except InputError:
        # Branches and loops whose types agree only in 32 bits. The caller's own setting plays no part.
        return _trace(function, what, jax.ShapeDtypeStruct(shape, np.int32), x64=False)


def _trace(
    function: Callable[[Any], Any], what: str, argument: Any, x64: bool
) -> tuple[TracedFunction, list[Array]]:
    try:
        # By default a GPU rounds the operands of a matrix product to ten bits. The lambda is new because
        # JAX would reuse its trace of `function` even if a global has changed since.
        with jax.enable_x64(x64), jax.default_matmul_precision("highest"):
            closed, result = jax.make_jaxpr(lambda x: function(x), return_shape=True)(argument)
            jax.eval_shape(
                jax.vmap(lambda x: jax.core.eval_jaxpr(closed.jaxpr, closed.consts, x)),
                argument.update(shape=(2, *argument.shape)),
            )
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(
            f"JAX could not trace {what} on integers of shape {argument.shape} ({cause})\n"
            "Write it with jax.numpy, and with jnp.where in place of if."
        ) from error
    if getattr(result, "shape", None) != ():
        found = f"an array of shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise InputError(f"{what} must return one number (a scalar, shape ()), but it returned {found}")
    if jnp.iscomplexobj(result):
        raise InputError(f"{what} must return a real number, but it returned a complex one")

    constants = [value if isinstance(value, jax.Array) else np.array(value) for value in closed.consts]
    with jax.enable_x64(True):
        evaluate = jax.jit(lambda *given: jax.core.eval_jaxpr(closed.jaxpr, *given), keep_unused=True)
        text = evaluate.lower(constants, argument).as_text()
    # The text does not say which Python function a callback calls, nor always what inner arrays hold.
    fingerprint = object() if "callback" in text else digest([text.encode(), *_inner_arrays(closed.jaxpr)])
    narrowest = np.float32 if jnp.issubdtype(result.dtype, jnp.floating) else np.int32
    dtype = np.dtype(result.dtype if result.dtype.itemsize >= 4 else narrowest)
    uses_floats = re.search(r"[<x]b?f\d", text) is not None
    return TracedFunction(fingerprint, closed.jaxpr, dtype, uses_floats), constants


def _inner_arrays(jaxpr: Any) -> Iterator[Array]:
    operands = (*jaxpr.outvars, *(operand for equation in jaxpr.eqns for operand in equation.invars))
    yield from (operand.val for operand in operands if hasattr(operand, "val") and operand.aval.shape)
    for equation in jaxpr.eqns:
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from getattr(inner, "consts", ())
                yield from _inner_arrays(getattr(inner, "jaxpr", inner))


def digest(parts: list[Any]) -> bytes:
    """A hash of the shapes and contents of arrays, JAX's random keys included."""
    hashed = hashlib.sha256()
    for part in parts:
        is_key = str(getattr(part, "dtype", "")).startswith("key")
        values = np.asarray(jax.random.key_data(part) if is_key else part)
        hashed.update(repr(values.shape).encode() + values.tobytes())
    return hashed.digest()
