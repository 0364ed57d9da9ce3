"""Digests of arrays and traced programs. None depends on the device or on a file's path."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from uedas_jax.deferred import jax

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr, JaxprEqn

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")


def digest(parts: Iterable[Any]) -> bytes:
    """A hash of the shapes and contents of arrays, JAX's random keys included."""
    hashed = hashlib.sha256()
    for part in parts:
        is_key = str(getattr(part, "dtype", "")).startswith("key")
        values = np.asarray(jax.random.key_data(part) if is_key else part)
        hashed.update(repr(values.shape).encode() + values.tobytes())
    return hashed.digest()


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Those inside loops, branches and calls too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in _inner_programs(list(equation.params.values())):
            yield from equations(getattr(inner, "jaxpr", inner))


def _inner_programs(parameter: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(parameter) if hasattr(leaf, "eqns")]


def calls_python(jaxpr: Jaxpr) -> bool:
    # Beside an inner program, a function is a rule for derivatives or that program's source.
    return any(
        any(callable(value) and not isinstance(value, type) for value in equation.params.values())
        and not _inner_programs(list(equation.params.values()))
        for equation in equations(jaxpr)
    )


def jaxpr_digest(jaxpr: Jaxpr) -> bytes:
    """Of the operations and literals. Names of functions and variables play no part."""
    return digest(_jaxpr_parts(jaxpr))


def _jaxpr_parts(jaxpr: Jaxpr) -> Iterator[Any]:
    numbers: dict[Any, int] = {}

    def operands(values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            yield f"{value.aval} {'' if hasattr(value, 'val') else numbers.setdefault(value, len(numbers))}"
            yield getattr(value, "val", ())

    yield from (len(jaxpr.constvars), *operands((*jaxpr.constvars, *jaxpr.invars)))
    for equation in jaxpr.eqns:
        yield from (equation.primitive.name, *operands((*equation.invars, *equation.outvars)))
        for name, value in sorted(equation.params.items()):
            if programs := _inner_programs(value):
                for inner in programs:
                    yield from (*getattr(inner, "consts", ()), jaxpr_digest(getattr(inner, "jaxpr", inner)))
            elif isinstance(value, np.ndarray):
                yield value
            elif name != "name" and (isinstance(value, type) or not callable(value)):
                yield f"{name}={_ADDRESS.sub('', repr(value))}"
    yield from operands(jaxpr.outvars)
