"""A user's function, traced once, so that compiled code can be found again by what the function computes."""

from __future__ import annotations

import contextlib
import inspect
import random
import traceback
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uedas_jax.checks import InputError
from uedas_jax.deferred import jax, jnp
from uedas_jax.user_code.fingerprints import calls_python, digest, equations, jaxpr_digest
from uedas_jax.user_code.narrowing import evaluate
from uedas_jax.user_code.pickling import ByValue
from uedas_jax.user_code.sources import is_library

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr
    from jax.typing import ArrayLike

_REMEDY = "Write it with jax.numpy, and with jnp.where in place of if"
# Each of these gives the same bits in a tile of any width. A product might be fused with a sum.
_EXACT_OPERATIONS = {
    *("add", "sub", "div", "neg", "abs", "sign", "min", "max", "clamp", "floor", "ceil", "round", "select_n"),
    *("convert_element_type", "reduce_max", "reduce_min", "sort", "gather", "iota", "pad", "rev", "copy"),
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "concatenate", "split", "stack", "unstack"),
    *("slice", "dynamic_slice", "dynamic_update_slice", "jit", "cond", "scan", "while"),
}


class TracingError(InputError):
    """The user's function raised an error on JAX's placeholders."""


@dataclass(frozen=True)
class TracedFunction:
    """Equal ones compute the same.

    Attributes:
        program: A digest of what it computes, the same on every device.
        identity: Tells apart functions that call back into Python, where tracing cannot follow them.
        contents: A digest of the `constants`, which are copies of the arrays that it closes over.
        results: The shapes and types of what it returns.
        recipe: The arguments of `trace` that gave it, the function first.
    """

    program: bytes
    identity: Hashable
    contents: bytes
    constants: list[ArrayLike] = field(compare=False, repr=False)
    jaxpr: Jaxpr = field(compare=False, repr=False)
    results: Any = field(compare=False, repr=False)
    recipe: tuple[Any, ...] = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        _traced_again(self.recipe, self.program)  # fail here, and not in the process that receives it
        as_they_were = {"contents": self.contents, "constants": self.constants}
        return _traced_again, (ByValue(self.recipe), self.program), as_they_were

    def __call__(self, *arguments: Any) -> Any:
        results, structure = jax.tree.flatten(self.results)
        values = zip(evaluate(self.jaxpr, self.constants, arguments), results, strict=True)
        return jax.tree.unflatten(structure, [value.as_type(result.dtype) for value, result in values])

    def with_constants(self, constants: list[ArrayLike]) -> TracedFunction:
        """For code that takes them as arguments, and so serves any arrays of these shapes."""
        return replace(self, contents=b"", constants=constants)

    @property
    def fingerprint(self) -> bytes:
        """Changes with any edit that can change what it computes, outside the Python that it calls back."""
        return digest([self.program, *self.constants])

    @property
    def float_operations(self) -> set[str]:
        """The names of the primitives that return floating-point numbers."""
        return {
            equation.primitive.name
            for equation in equations(self.jaxpr)
            if any(is_float(value.aval) for value in equation.outvars)
        }

    @property
    def is_floating(self) -> bool:
        """Whether it rounds in ways that may depend on the shape of the tile."""
        return bool(self.float_operations - _EXACT_OPERATIONS)

    @property
    def largest_intermediate(self) -> int:
        """The size of the largest value that depends on the arguments."""
        dependent, largest = set(map(id, self.jaxpr.invars)), 0
        for equation in self.jaxpr.eqns:
            if dependent.intersection(map(id, equation.invars)):
                dependent.update(map(id, equation.outvars))
                largest = max([largest, *(getattr(value.aval, "size", 0) for value in equation.outvars)])
        return largest


def is_float(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jnp.floating)


def is_key(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def key_placeholder() -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), jax.eval_shape(as_key, np.zeros(2, np.uint32)).dtype)


def as_key(words: jax.Array) -> jax.Array:
    """uint32[..., 2] as JAX keys, of one kind whatever JAX's own default is."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def trace(
    function: Callable[..., Any], what: str, arguments: tuple[Any, ...], randomness: str, x64: bool = True
) -> TracedFunction:
    """`function` on these placeholders.

    It is traced twice, because random numbers from NumPy or Python would be frozen into the trace.
    `randomness` says where to get them instead.
    """
    recipe = function, what, arguments, randomness, x64
    # While any trace holds a NumPy array, JAX gives it that trace's width everywhere, 32 bits or 64.
    # So the function's own traces are dropped, and ours holds copies.
    while hasattr(function, "clear_cache") and hasattr(function, "__wrapped__"):
        function.clear_cache()
        function = function.__wrapped__  # inside jax.jit its arrays would be out of reach
    versions = []
    # By default a GPU rounds the operands of a matrix product to ten bits. These two names mean the same,
    # but keep JAX from reusing its first trace of a jitted helper or of a loop's body.
    for precision in ("float32", "highest"):
        with jax.default_matmul_precision(precision):
            closed, results = _trace(function, what, arguments, x64)
        program, contents = jaxpr_digest(closed.jaxpr), digest(closed.consts)
        versions.append((program, contents, list(_generator_states(function))))
    if versions[0] != versions[1]:
        raise InputError(
            f"{what} differs from one call to the next, as when it uses np.random or a counter, and tracing "
            f"would freeze one call for ever.\n{randomness}"
        )
    constants: list[ArrayLike] = [
        value if isinstance(value, jax.Array) else np.array(value) for value in closed.consts
    ]
    identity = object() if calls_python(closed.jaxpr) else None
    jaxpr = closed.replace(consts=constants).jaxpr
    return TracedFunction(program, identity, contents, constants, jaxpr, results, recipe)


def _traced_again(recipe: tuple[Any, ...], program: bytes) -> TracedFunction:
    traced = trace(*recipe)
    if traced.program != program:
        raise InputError(
            f"{recipe[1]} cannot be copied, because a value that it reads has changed since it was traced; "
            "bind the value, as in `lambda x, k=k: ...`"
        )
    return traced


def _trace(function: Callable[..., Any], what: str, arguments: tuple[Any, ...], x64: bool) -> tuple[Any, Any]:
    try:
        # The lambda is new because JAX would reuse its trace of `function` even if a global has changed.
        with jax.enable_x64(x64), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            closed, results = jax.make_jaxpr(lambda *given: function(*given), return_shape=True)(*arguments)
            if calls_python(closed.jaxpr):  # a callback may not know how to take a batch
                batch = (each.update(shape=(2, *each.shape)) for each in jax.tree.leaves(arguments))
                jax.eval_shape(
                    jax.vmap(lambda *given: jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *given)), *batch
                )
    except InputError:
        raise
    except Exception as error:
        raise TracingError(f"JAX could not trace {what} ({describe(error)})\n{_REMEDY}.") from error
    return closed, results


def describe(error: BaseException) -> str:
    """In one line, with the place in the user's own code, since commands print no traceback."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [
        f" at line {line} of {Path(frame.f_code.co_filename).name}"
        for frame, line in frames
        if not is_library(frame.f_globals.get("__name__"))
    ]
    return f"{type(error).__name__}{''.join(places[-1:])}: {str(error).partition(chr(10))[0]}"


def _generator_states(function: Callable[..., Any]) -> Iterator[Any]:
    """Two traces can agree by chance, as when a rare event is drawn. The generators still show it."""
    yield random.getstate()
    yield digest(list(np.random.get_state())[1:3])
    if inspect.isfunction(function):
        with contextlib.suppress(ValueError):  # a variable of its closure has no value yet
            for value in (
                *function.__globals__.values(),
                *inspect.getclosurevars(function).nonlocals.values(),
            ):
                if isinstance(value, np.random.Generator):
                    yield repr(value.bit_generator.state)


def trace_scalar(
    function: Callable[..., Any], what: str, arguments: tuple[jax.ShapeDtypeStruct, ...], randomness: str
) -> TracedFunction:
    """`trace`, for a function from integers to one real number."""
    try:
        traced = trace(function, what, arguments, randomness)
    except TracingError:
        # Branches and loops whose types agree only in 32 bits. The caller's own setting plays no part.
        narrow = arguments[0].update(dtype=np.int32), *arguments[1:]
        traced = trace(function, what, narrow, randomness, x64=False)
    result = traced.results
    if getattr(result, "shape", None) != ():
        found = f"an array of shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise InputError(f"{what} must return one number (a scalar, shape ()), but it returned {found}")
    if jnp.iscomplexobj(result):
        raise InputError(f"{what} must return a real number, but it returned a complex one")
    return traced
