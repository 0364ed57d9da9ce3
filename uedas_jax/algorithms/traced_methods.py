"""The methods of a user's algorithm, traced for one n."""

from __future__ import annotations

import contextlib
import copy
import dis
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from uedas_jax.algorithms.across_runs import AcrossRuns
from uedas_jax.algorithms.rule import Memory
from uedas_jax.algorithms.unit_steps import Steps, added_product
from uedas_jax.checks import InputError
from uedas_jax.deferred import jax, jnp
from uedas_jax.numerics.values import frequency_shape
from uedas_jax.user_code.narrowing import Bounded, evaluate
from uedas_jax.user_code.sources import is_library
from uedas_jax.user_code.tracing import TracedFunction, TracingError, is_float, is_key, key_placeholder, trace

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr

_RANDOMNESS = "Draw from the key that `update` and `sample` are given, with jax.random."
_MAX_WIDENINGS = 8
_AS_IN_PYTHON = {"add", "sub", "mul", "neg", "eq", "ne", "lt", "le", "gt", "ge", "convert_element_type"}


@dataclass(frozen=True)
class TracedMethods:
    """Equal ones differ only in the values of `numbers`, the list of which is the first argument of each.

    Attributes:
        numbers: The fields that are arguments of the methods. The others are part of their programs.
        memory: The shape and type of each leaf of the memory.
    """

    values: int
    samples: int
    init: TracedFunction
    sample: TracedFunction | None
    update: TracedFunction
    numbers: dict[str, float] = field(compare=False)
    number_names: tuple[str, ...]
    memory: list[jax.ShapeDtypeStruct] = field(compare=False)

    @property
    def all(self) -> list[TracedFunction]:
        return [method for method in (self.init, self.sample, self.update) if method]

    @property
    def memory_form(self) -> Memory:
        return jax.tree.unflatten(jax.tree.structure(self.init.results), self.memory)

    def updated(
        self,
        fields: list[jax.Array],
        p: jax.Array,
        memory: Memory,
        x: jax.Array,
        words: jax.Array | None,
        *rest: jax.Array,
    ) -> tuple[jax.Array | Steps, list[jax.Array]]:
        """`update`, with the new p as `Steps` where it has that form. `words` asks for `AcrossRuns`."""
        jaxpr = self.update.jaxpr
        product = added_product(jaxpr, jaxpr.invars[len(fields)]) if self.values == 2 else None
        extended = jaxpr.replace(outvars=[*jaxpr.outvars, *(product.variables if product else ())])
        bits = Bounded(x, (0, self.values - 1))
        shortcut = None if words is None else AcrossRuns(bits, words)
        new, *others = evaluate(extended, self.update.constants, (fields, p, memory, bits, *rest), shortcut)
        steps = product and product.steps(others[len(self.memory) :])
        return steps or new.as_type(np.float64), [
            jnp.asarray(leaf.array) for leaf in others[: len(self.memory)]
        ]

    def sampled(self, *arguments: Any) -> tuple[jax.Array, jax.Array]:
        """`sample` as truth values or else values, and whether it gave anything that a variable cannot be."""
        assert self.sample is not None
        if self.values > 2:
            given = self.sample(*arguments)
            values = jnp.clip(given.astype(np.int32), 0, self.values - 1)
            return values, jnp.any(values != given)
        jaxpr = self.sample.jaxpr
        given = jaxpr.eqns[-1].invars[0]  # `checked_sample` ends in x != 0
        bits, x = evaluate(jaxpr.replace(outvars=[*jaxpr.outvars, given]), self.sample.constants, arguments)
        are_not_bits = x.range != (0, 1) and jnp.any((x.array != 0) & (x.array != 1))
        return bits.as_type(bool), jnp.asarray(are_not_bits)


def trace_methods(
    algorithm: Any, n: int, values: int, samples: int, numbers: dict[str, float]
) -> TracedMethods:
    """As many of `numbers` become arguments as the methods allow. One that sets a shape, say, cannot."""
    if n == values > 2:
        _check_axes(algorithm, n, samples)
    attempt = functools.partial(_trace_with, algorithm, n, values, samples)
    with contextlib.suppress(TracingError):
        return attempt(numbers)
    methods = attempt({})
    for name, value in numbers.items() if len(numbers) > 1 else ():
        with contextlib.suppress(TracingError):
            methods = attempt(methods.numbers | {name: value})
    return methods


def _check_axes(algorithm: Any, n: int, samples: int) -> None:
    """With n = r, a rule for bits would add its [n] to each row of p without an error."""
    for shape in (n + 1, n), (n, n + 1):
        with contextlib.suppress(InputError):
            _trace_with(algorithm, *shape, samples, {})
            return
    _trace_with(algorithm, n, n, samples, {})  # any other fault has its own message
    raise InputError(
        f"{type(algorithm).__name__} accepts p of shape [n, r] only where n = r, as a rule for bits does; "
        "use jax.nn.one_hot for x, and read n and r from p.shape"
    )


def _without_type_checks(package: str, call: Callable[..., Any], *arguments: Any) -> Any:
    """`isinstance(self.rate, float)` would be false of a placeholder, without an error."""
    called: dict[CodeType, str] = {}

    def note(frame: FrameType, *_: Any) -> None:
        called[frame.f_code] = frame.f_globals.get("__name__", "builtins")

    debugger = sys.gettrace()
    sys.settrace(note)
    try:
        result = call(*arguments)
    finally:
        sys.settrace(debugger)
    for code, module in called.items():
        is_users = module.partition(".")[0] == package or not is_library(module)
        asks = {"isinstance", "isscalar", "type"} & {*code.co_names}
        if is_users and (asks or dis.opmap["MATCH_CLASS"] in code.co_code[::2]):
            raise TracingError
    return result


def _differs_from_python(jaxpr: Jaxpr, fields: int) -> bool:
    """Whether it may, in what it computes from the fields alone. In JAX's integers 2 ** -3 is not ⅛."""
    alone = set(map(id, jaxpr.invars[:fields]))
    for equation in jaxpr.eqns:
        operands = {id(each) for each in equation.invars if not hasattr(each, "val")}
        if operands and operands <= alone:
            scalars = [each for each in equation.outvars if getattr(each.aval, "shape", None) == ()]
            if equation.primitive.name not in _AS_IN_PYTHON and not all(is_float(s.aval) for s in scalars):
                return True
            alone.update(map(id, scalars))
    return False


def _trace_with(
    algorithm: Any, n: int, values: int, samples: int, numbers: dict[str, float]
) -> TracedMethods:
    title, package = type(algorithm).__name__, type(algorithm).__module__.partition(".")[0]
    shape = frequency_shape(n, values)
    fields = [
        jax.ShapeDtypeStruct((), np.int64 if isinstance(value, int) else np.float64, weak_type=True)
        for value in numbers.values()
    ]

    def traced(name: str, call: Callable[..., Any], *arguments: Any) -> TracedFunction:
        is_watched = bool(numbers)

        def function(own: list[jax.Array], *given: Any) -> Any:
            nonlocal is_watched
            stand_in = copy.copy(algorithm)
            vars(stand_in).update(zip(numbers, own, strict=True))
            method = functools.partial(call, getattr(stand_in, name))
            if not is_watched:
                return method(*given)
            is_watched = False  # `trace` calls it twice, and watching is slow
            return _without_type_checks(package, method, *given)

        result = trace(function, f"{title}.{name}", (fields, *arguments), _RANDOMNESS)
        if _differs_from_python(result.jaxpr, len(fields)):
            raise TracingError
        return result

    def checked_update(update: Callable[..., Any], *given: Any) -> tuple[jax.Array, Memory]:
        result = update(*given)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(f"{title}.update must return two things, p and the memory")
        if jnp.shape(result[0]) != shape or jnp.iscomplexobj(result[0]):
            raise InputError(
                f"{title}.update must return a real p of shape {shape}, not {jnp.shape(result[0])}"
            )
        return jnp.asarray(result[0], np.float64), result[1]

    def checked_sample(sample: Callable[..., Any], *given: Any) -> jax.Array:
        x = jnp.asarray(sample(*given))
        if x.shape != (samples, n):
            raise InputError(f"{title}.sample must return x of shape ({samples}, {n}), not {x.shape}")
        return x != 0 if values == 2 else x

    p, key = jax.ShapeDtypeStruct(shape, np.float64), key_placeholder()
    x, fitness = jax.ShapeDtypeStruct((samples, n), np.int32), jax.ShapeDtypeStruct((samples,), np.float64)
    init = traced("init", lambda init: init(n))
    memory = _widened(title, init.results, init.results)
    for _ in range(_MAX_WIDENINGS):
        update = traced("update", checked_update, p, memory, x, fitness, key)
        if memory == (memory := _widened(title, memory, update.results[1])):
            sample = (
                traced("sample", checked_sample, p, memory, key) if hasattr(algorithm, "sample") else None
            )
            return TracedMethods(
                values, samples, init, sample, update, numbers, tuple(numbers), jax.tree.leaves(memory)
            )
    raise InputError(f"the memory of {title} grows with each update; give it a fixed shape in init")


def _widened(title: str, old: Memory, new: Memory) -> Memory:
    """Shapes and types that hold both, so that `init` may give 0 for what becomes an array of floats."""

    def widen(first: jax.ShapeDtypeStruct, second: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
            dtype = first.dtype if is_key(first) else jnp.promote_types(first.dtype, second.dtype)
        return jax.ShapeDtypeStruct(np.broadcast_shapes(first.shape, second.shape), dtype)

    try:
        return jax.tree.map(widen, old, new)
    except ValueError:
        before, after = (
            jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", each) for each in (old, new)
        )
        raise InputError(
            f"{title}.update must return a memory of the form that it was given, {before}, not {after}; "
            "init(self, n) gives the first"
        ) from None
