"""A user's own fitness function."""

import hashlib
import math
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, real_number, whole_number
from uedas_jax.deferred import Array, jax, jnp, lax
from uedas_jax.problems.base import MOST_BITS, Data, Problem, Samples, Scorer, one_digit

_EACH_BYTE = np.uint64(0x0101010101010101)


@dataclass(frozen=True)
class _TracedFitness(Scorer):
    """Equal for functions that compute the same thing, whatever arrays they close over."""

    n: int
    fingerprint: Hashable
    function: Callable[[list[Array], Array], Array] = field(compare=False)
    dtype: np.dtype = field(compare=False)
    uses_floats: bool = field(compare=False)
    largest_intermediate: int = field(compare=False)

    @property
    def x64(self) -> bool:
        return True

    @property
    def is_floating(self) -> bool:
        return self.uses_floats

    @property
    def observed_bits(self) -> int:
        return 32

    @property
    def scratch_bytes(self) -> int:
        return self.n + self.largest_intermediate // 2

    def score(self, samples: Samples) -> Array:
        def fitness(bits: Array) -> Array:
            return self.function(samples.data["constants"], bits.astype(np.int32)).astype(self.dtype)

        return one_digit(jax.vmap(jax.vmap(fitness))(_as_rows(samples)))

    def is_undefined(self, samples: Samples) -> Array | None:
        return jnp.isnan(samples.score[:, 0]) if self.dtype.kind == "f" else None


def _as_rows(samples: Samples) -> Array:
    """uint8[samples, slots, n]. A user's function is fastest on individuals that are contiguous."""
    layout, words = samples.layout, samples.words.swapaxes(1, 2).astype(np.uint64)
    # Copy the word into eight bytes, keep bit k of byte k, and carry that bit to the byte's top.
    spread = (words * _EACH_BYTE & np.uint64(0x8040201008040201)) + 0x7F * _EACH_BYTE
    bits = lax.bitcast_convert_type(layout.keep(spread >> 7 & _EACH_BYTE), np.uint8)
    return layout.keep(bits).reshape(*words.shape[:2], -1)[..., : layout.n]


class Custom(Problem):
    """Any function that JAX can trace, from an int32 vector of n zeros and ones to a number.

    It is traced once, here, with 64-bit types enabled whatever JAX's own setting is. Arrays that it closes
    over are passed to the compiled program, so other arrays of the same shapes need no new compilation.

    Args:
        optimum: The best fitness, or any target. Without it, success is unknown. A floating-point fitness
            may fall short of it by 16 units in its last place, but by no more than ¼.

    Example:
        >>> Custom(lambda x: (x[1:] != x[:-1]).sum(), n=30, optimum=29)
    """

    def __init__(self, fitness: Callable[[Any], Any], n: int, optimum: float | None = None) -> None:
        if not callable(fitness):
            raise InputError(f"fitness must be a function, not {fitness!r}")
        self.fitness, self._optimum = fitness, optimum
        self.n = whole_number("n", n, 1, MOST_BITS)
        # By default a GPU rounds the operands of a matrix product to ten bits.
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            self._scorer, constants = _trace(fitness, self.n)
        self._data: Data = {"constants": constants}
        if optimum is not None:
            self._data["optimum"] = _lowest_optimal_value(optimum, self._scorer.dtype)

    def __repr__(self) -> str:
        return f"Custom({getattr(self.fitness, '__name__', 'fitness')}, n={self.n}, optimum={self.optimum})"

    @property
    def optimum(self) -> Any:
        return self._optimum

    @property
    def scorer(self) -> Scorer:
        return self._scorer

    @property
    def data(self) -> Data:
        return self._data


def _trace(fitness: Callable[[Any], Any], n: int) -> tuple[_TracedFitness, list[Array]]:
    bits = jax.ShapeDtypeStruct((n,), np.int32)
    try:
        # A new lambda, because JAX would reuse its trace of `fitness` even if a global has changed since.
        traced, result = jax.make_jaxpr(lambda x: fitness(x), return_shape=True)(bits)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(
            f"JAX could not trace the fitness on an int32 vector of {n} bits ({cause})\n"
            "Write it with jax.numpy, and with jnp.where in place of if."
        ) from error
    if getattr(result, "shape", None) != ():
        found = f"an array of shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise InputError(f"the fitness must return one number (a scalar, shape ()), but it returned {found}")
    if jnp.iscomplexobj(result):
        raise InputError("the fitness must return a real number, but it returned a complex one")

    jaxpr = traced.jaxpr

    def function(constants: list[Array], x: Array) -> Array:
        return jnp.asarray(jax.core.eval_jaxpr(jaxpr, constants, x)[0])

    constants = [value if isinstance(value, jax.Array) else np.array(value) for value in traced.consts]
    text = jax.jit(function, keep_unused=True).lower(constants, bits).as_text()
    # The text does not say which Python function a callback calls.
    fingerprint = function if "callback" in text else hashlib.sha256(text.encode()).digest()
    narrowest = np.float32 if jnp.issubdtype(result.dtype, jnp.floating) else np.int32
    dtype = np.dtype(result.dtype if result.dtype.itemsize >= 4 else narrowest)
    uses_floats = re.search(r"[<x]b?f\d", text) is not None
    return _TracedFitness(
        n, fingerprint, function, dtype, uses_floats, _largest_intermediate(jaxpr)
    ), constants


def _largest_intermediate(jaxpr: Any) -> int:
    """The bytes of the largest value that depends on the individual."""
    dependent, largest = set(map(id, jaxpr.invars)), 0
    for equation in jaxpr.eqns:
        if dependent.intersection(map(id, equation.invars)):
            dependent.update(map(id, equation.outvars))
            largest = max([largest, *(4 * getattr(value.aval, "size", 0) for value in equation.outvars)])
    return largest


def _lowest_optimal_value(optimum: Any, dtype: np.dtype) -> NDArray:
    optimum = optimum.item() if getattr(optimum, "shape", None) == () else optimum
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    real_number(
        f"the optimum of a fitness that returns {dtype}", optimum, float(limits.min), float(limits.max)
    )
    if dtype.kind != "f":
        return np.full((1, 1), math.ceil(optimum), dtype)
    value = np.full((1, 1), optimum, dtype)
    return value - np.minimum(16 * np.spacing(abs(value)), 0.25)
