"""A user's own fitness function."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, one_of, plain, real_number, whole_number
from uedas_jax.deferred import jax, jnp
from uedas_jax.numerics.rows import as_rows
from uedas_jax.problems.base import MAX_BITS, Problem
from uedas_jax.problems.linear import count_ones
from uedas_jax.problems.python_fitness import PythonFitness, key_words
from uedas_jax.problems.scoring import Samples, Scorer, one_digit, set_frozen
from uedas_jax.user_code.fingerprints import code_digest, digest
from uedas_jax.user_code.narrowing import Bounded
from uedas_jax.user_code.tracing import (
    TracedFunction,
    TracingError,
    as_key,
    is_float,
    key_placeholder,
    trace_scalar,
)

_LAST_PLACES = 16  # by which a floating-point fitness may fall short of the optimum
_TYPED_BITS = 12  # a number of so few significant bits, such as 100.0 or 12.5, is taken to be exact
_RANDOMNESS = (
    'Take a second argument with Custom(..., key="sample") or key="iteration", and draw from it with '
    "jax.random; or pass python=True."
)


@dataclass(frozen=True)
class _TracedFitness(Scorer):
    n: int
    function: TracedFunction
    key: str | None
    judge: TracedFunction | None
    x64 = True
    observed_bits = 32

    def __post_init__(self) -> None:
        is_floating = any(traced and traced.float_operations for traced in (self.function, self.judge))
        set_frozen(
            self, is_floating=is_floating, scratch_bytes=self.n + 2 * self.function.largest_intermediate
        )

    @property
    def dtype(self) -> np.dtype:
        result = self.function.results
        narrowest = np.float32 if is_float(result) else np.int32
        return np.dtype(result.dtype if result.dtype.itemsize >= 4 else narrowest)

    def score(self, samples: Samples) -> jax.Array:
        keys = () if self.key is None else (as_key(key_words(samples, self.key)),)
        values = _for_each_sample(self.function, samples.data["constants"], samples, *keys)
        return one_digit(values.astype(self.dtype))

    def is_optimal(self, samples: Samples) -> jax.Array:
        if self.judge is None:
            return super().is_optimal(samples)
        return samples.layout.keep(
            _for_each_sample(self.judge, samples.data["judge_constants"], samples) != 0
        )

    def is_undefined(self, samples: Samples) -> jax.Array | None:
        return jnp.isnan(samples.score[:, 0]) if self.dtype.kind == "f" else None


def _for_each_sample(
    function: TracedFunction, constants: list[jax.Array], samples: Samples, *keys: jax.Array
) -> jax.Array:
    def call(x: jax.Array, ones: jax.Array, *key: jax.Array) -> jax.Array:
        return function(constants, Bounded(x, (0, 1), ones), *key)

    # Of the rows and their sums, the compiler drops what the function does not read.
    given = as_rows(samples.layout, samples.words), count_ones(samples)
    if (
        keys and len(keys[0]) == 1
    ):  # what depends on a shared key alone, such as a permutation, is computed once
        return jax.vmap(jax.vmap(call), (0, 0, None))(*given, keys[0][0])
    return jax.vmap(jax.vmap(call))(*given, *keys)


class Custom(Problem):
    """Your own function from an int32 vector of n zeros and ones to a number.

    It is traced here, with 64-bit types enabled whatever JAX's own setting is. Arrays that it closes over
    are passed to the compiled program, so other arrays of the same shapes need no new compilation.

    Args:
        optimum: The best fitness, or any target. Without it or `is_optimal`, success is unknown. A
            floating-point fitness may fall short of it by 16 units in its last place, but by no more than ¼.
        key: Call `fitness(x, key)` with a JAX random key: a fresh one for each "sample", or one for all
            samples of an "iteration".
        is_optimal: Judges success from an individual, in place of `optimum`.
        python: The functions are plain Python and get NumPy arrays, and a NumPy `Generator` for a key.
            `fitness` is called once for each evaluation that a run counts.

    Example:
        >>> Custom(lambda x: (x[1:] != x[:-1]).sum(), n=30, optimum=29)
    """

    def __init__(
        self,
        fitness: Callable[..., Any],
        n: int,
        optimum: float | None = None,
        *,
        key: str | None = None,
        is_optimal: Callable[[Any], Any] | None = None,
        python: bool = False,
    ) -> None:
        if not callable(fitness):
            raise InputError(f"fitness must be a function, not {fitness!r}")
        if not (is_optimal is None or callable(is_optimal)):
            raise InputError(f"is_optimal must be a function, not {is_optimal!r}")
        self.n = whole_number("n", n, 1, MAX_BITS)
        self.optimum, self._has_judge = plain(optimum), is_optimal is not None
        self._key = None if key is None else one_of("key", key, ("sample", "iteration"))
        if key is not None and optimum is not None and is_optimal is None:
            raise InputError(
                "a fitness with a key may reach the optimum by chance; say which individuals are optimal, "
                "as in is_optimal=lambda x: x.all()"
            )
        self.is_dynamic = self._key == "iteration"
        self._title = getattr(fitness, "__name__", "fitness")
        self.data = {}
        self.scorer: _TracedFitness | PythonFitness
        if python:
            self.scorer = PythonFitness(self.n, fitness, self._key, is_optimal, jax.enable_x64.value)
        else:
            self.scorer = self._traced(fitness, is_optimal)
        if optimum is not None:
            self.data["optimum"] = self._lowest_optimal_value(optimum)

    def _traced(self, fitness: Callable[..., Any], is_optimal: Callable[[Any], Any] | None) -> _TracedFitness:
        individual, judge = jax.ShapeDtypeStruct((self.n,), np.int32), None
        arguments = (individual,) if self._key is None else (individual, key_placeholder())
        try:
            function, self.data["constants"] = trace_scalar(fitness, "the fitness", arguments, _RANDOMNESS)
            if is_optimal is not None:
                judge, self.data["judge_constants"] = trace_scalar(
                    is_optimal, "is_optimal", (individual,), "Make it a function of the individual alone."
                )
        except TracingError as error:
            raise InputError(f"{error} For plain Python or NumPy, pass python=True.") from error.__cause__
        return _TracedFitness(self.n, function, self._key, judge)

    def _lowest_optimal_value(self, given: Any) -> NDArray:
        optimum, dtype = (
            int(self.optimum) if isinstance(self.optimum, bool) else self.optimum,
            self.scorer.dtype,
        )
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        real_number(
            f"the optimum of a fitness that returns {dtype}", optimum, float(limits.min), float(limits.max)
        )
        if dtype.kind != "f":
            return np.full((1, 1), math.ceil(optimum), dtype)
        value = np.full((1, 1), optimum, dtype)
        if abs(optimum) < 0.25 and not (self._has_judge or self.scorer.on_host):
            # Where terms cancel, what is left is a rounding error of their size, not of its own.
            at_zeros, at_ones = self.evaluate(np.tile([[0], [1]], self.n))
            is_rounded = (optimum or at_ones) and _is_residue(optimum, at_zeros, np.dtype(np.float32))
            if is_rounded and _is_residue(at_ones, at_zeros, dtype):
                value[...] = min(optimum, at_ones)
                return value - min(_LAST_PLACES * np.spacing(dtype.type(abs(at_zeros))), 0.25)
        if dtype == np.float64 and not self._has_judge and _is_single_precision(given):
            # Called outside, JAX rounds the same function to 32 bits. Mostly that call was on all ones.
            error = _LAST_PLACES * float(np.spacing(np.float32(abs(optimum))))
            at_ones = math.nan if self.scorer.on_host else self.evaluate(np.ones(self.n))
            value[...] = (
                min(optimum, at_ones) if abs(at_ones - optimum) <= error else optimum - min(error, 0.25)
            )
        return value - np.minimum(_LAST_PLACES * np.spacing(abs(value)), 0.25)

    def __repr__(self) -> str:
        options = f", key={self._key!r}" * (self._key is not None) + ", python=True" * self.scorer.on_host
        judged = "is_optimal=…" if self._has_judge else f"optimum={self.optimum}"
        return f"Custom({self._title}, n={self.n}, {judged}{options})"

    @property
    def knows_optimum(self) -> bool:
        return self._has_judge or self.optimum is not None

    @property
    def fingerprint(self) -> bytes:
        """Changes with any edit to the functions that can change a run."""
        scorer = self.scorer
        if isinstance(scorer, PythonFitness):
            parts = [code_digest(scorer.function), code_digest(scorer.judge)]
        else:
            parts = [scorer.function.fingerprint(self.data["constants"])]
            parts += [scorer.judge.fingerprint(self.data["judge_constants"])] if scorer.judge else []
        return digest([*parts, repr((self._key, self.optimum))])

    def scores(self, x: ArrayLike) -> NDArray:
        values = super().scores(x)
        if isinstance(self.scorer, PythonFitness) and np.isnan(values).any():
            self.scorer.raise_failure()
        return values


def _is_residue(number: float, terms: float, dtype: np.dtype) -> bool:
    """Whether it may be the difference of two roundings of `terms`."""
    with np.errstate(all="ignore"):
        units = number / np.spacing(dtype.type(abs(terms)))
    return bool(abs(number) < 0.25 and abs(units) <= _LAST_PLACES and float(2 * units).is_integer())


def _is_single_precision(number: Any) -> bool:
    value = plain(number)
    if not isinstance(value, float) or abs(value) > 1e38 or float(np.float32(value)) != value:
        return False
    is_typed = (math.frexp(value)[0] * 2**_TYPED_BITS).is_integer()
    return getattr(number, "dtype", None) == np.float32 or not is_typed
