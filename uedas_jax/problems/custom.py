"""A user's own fitness function."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, one_of, plain, real_number, whole_number
from uedas_jax.deferred import jax, jnp
from uedas_jax.numerics.rows import as_rows
from uedas_jax.numerics.values import checked_values
from uedas_jax.problems.base import MAX_BITS, Problem
from uedas_jax.problems.linear import count_ones
from uedas_jax.problems.optima import PROBES, Optimum, random_individuals
from uedas_jax.problems.python_fitness import PythonFitness, key_words
from uedas_jax.problems.scoring import Data, Samples, Scorer, one_digit, set_frozen
from uedas_jax.results.margins import ASK_FOR_TOLERANCE, Margins, verdicts
from uedas_jax.user_code.arguments import required
from uedas_jax.user_code.fingerprints import digest
from uedas_jax.user_code.narrowing import Bounded
from uedas_jax.user_code.tracing import (
    TracedFunction,
    TracingError,
    as_key,
    is_float,
    key_placeholder,
    trace_scalar,
)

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
    values: int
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

    def functions(self, data: Data) -> list[TracedFunction]:
        """The fitness and any judge, with the arrays that they close over."""
        own = zip((self.function, self.judge), data["constants"], strict=True)
        return [function.with_constants(constants) for function, constants in own if function]

    def _keys(self, samples: Samples) -> tuple[jax.Array, ...]:
        return () if self.key is None else (as_key(key_words(samples, self.key)),)

    def score(self, samples: Samples) -> jax.Array:
        values = _for_each_sample(self.functions(samples.data)[0], samples, *self._keys(samples))
        return one_digit(values.astype(self.dtype))

    def is_optimal(self, samples: Samples) -> jax.Array:
        if self.judge is None and self.dtype.kind == "f":
            return verdicts(samples.score[:, 0], samples.data["optimum"], samples.data["doubtful"])
        if self.judge is None:
            return super().is_optimal(samples)
        keys = self._keys(samples) if self.key == "run" else ()
        return samples.layout.keep(_for_each_sample(self.functions(samples.data)[1], samples, *keys) != 0)

    def is_undefined(self, samples: Samples) -> jax.Array | None:
        return jnp.isnan(samples.score[:, 0]) if self.dtype.kind == "f" else None


def _for_each_sample(function: TracedFunction, samples: Samples, *keys: jax.Array) -> jax.Array:
    layout = samples.layout

    def call(x: jax.Array, ones: jax.Array | None, *key: jax.Array) -> jax.Array:
        return function(Bounded(x, (0, layout.values - 1), ones), *key)

    # Of the rows and their sums, the compiler drops what the function does not read.
    given = as_rows(layout, samples.words), count_ones(samples) if layout.values == 2 else None
    if keys and len(keys[0]) == 1:  # what depends on a shared key alone is computed once
        return jax.vmap(jax.vmap(call), (0, 0, None))(*given, keys[0][0])
    return jax.vmap(jax.vmap(call))(*given, *keys)


def _without_key(is_optimal: Callable[..., Any], x: Any, key: Any) -> Any:
    return is_optimal(x)


class Custom(Problem):
    """Your own function from an int32 vector of n zeros and ones to a number.

    It is traced here, with 64-bit types enabled whatever JAX's own setting is. Arrays that it closes over
    are passed to the compiled program, so other arrays of the same shapes need no new compilation.

    Args:
        values: With more than two, the vector holds 0 … values − 1.
        optimum: The best fitness, or any target. Without it or `is_optimal`, success is unknown.
        tolerance: How far below the optimum still counts; 0 is exact. Without it, rounding in double
            precision is forgiven, and a shortfall that single precision could explain is an error.
        key: Call `fitness(x, key)` with a JAX random key: a fresh one for each "sample"; one for all
            samples of an "iteration", which makes the problem dynamic; or one for a whole "run", which
            gives each run its own random instance.
        is_optimal: Judges success from an individual, in place of `optimum`. It may take a run's key too.
        python: The functions are plain Python and get NumPy's int64 arrays, and a `Generator` for a key.
            `fitness` is called once for each evaluation that a run counts.

    Example:
        >>> Custom(lambda x: (x[1:] != x[:-1]).sum(), n=30, optimum=29)
    """

    target: float | None = None  # if that stands in for the optimum

    def __init__(
        self,
        fitness: Callable[..., Any],
        n: int,
        optimum: float | None = None,
        *,
        values: int = 2,
        tolerance: float | None = None,
        key: str | None = None,
        is_optimal: Callable[[Any], Any] | None = None,
        python: bool = False,
    ) -> None:
        if not callable(fitness):
            raise InputError(f"fitness must be a function, not {fitness!r}")
        if not (is_optimal is None or callable(is_optimal)):
            raise InputError(f"is_optimal must be a function, not {is_optimal!r}")
        self.n = whole_number("n", n, 1, MAX_BITS)
        self.values = checked_values(values, self.n)
        self.optimum = plain(optimum)
        self._key = None if key is None else one_of("key", key, ("sample", "iteration", "run"))
        if self._key == "run" and is_optimal is not None and not required(is_optimal):
            is_optimal = functools.partial(_without_key, is_optimal)
        if self._key in ("sample", "iteration") and optimum is not None and is_optimal is None:
            raise InputError(
                "a fitness with a key may reach the optimum by chance; say which individuals are optimal, "
                "as in is_optimal=lambda x: x.all()"
            )
        self.is_dynamic = self._key == "iteration"
        self._title = getattr(fitness, "__name__", "fitness")
        self.data = {"instance": None} if self._key == "run" else {}  # the engine fills in each run's key
        self.tolerance = None if tolerance is None else real_number("tolerance", tolerance, 0)
        if tolerance is not None and is_optimal is not None:
            raise InputError(
                "tolerance is how far below the optimum still counts, so it cannot go with is_optimal"
            )
        goal = int(self.optimum) if isinstance(self.optimum, bool) else self.optimum
        if goal is not None:
            real_number("optimum", goal)
        self.scorer: _TracedFitness | PythonFitness
        self.margins = None if self.tolerance is None else Margins(self.tolerance, self.tolerance)
        if python:
            x64 = jax.enable_x64.value
            self.scorer = PythonFitness(self.n, fitness, self._key, is_optimal, None, x64, self.values)
        else:
            self.scorer = self._traced(fitness, is_optimal)
        if goal is not None and is_optimal is None:
            self._set_optimum(goal)

    def _traced(self, fitness: Callable[..., Any], is_optimal: Callable[[Any], Any] | None) -> _TracedFitness:
        individual, judge = jax.ShapeDtypeStruct((self.n,), np.int32), None
        arguments = (individual,) if self._key is None else (individual, key_placeholder())
        try:
            function = trace_scalar(fitness, "the fitness", arguments, _RANDOMNESS)
            if is_optimal is not None:
                given = arguments if self._key == "run" else (individual,)
                judge = trace_scalar(
                    is_optimal, "is_optimal", given, "Make it a function of the individual alone."
                )
        except TracingError as error:
            raise InputError(f"{error} For plain Python or NumPy, pass python=True.") from error.__cause__
        self.data["constants"] = function.constants, judge and judge.constants
        function, judge = function.with_constants([]), judge and judge.with_constants([])
        return _TracedFitness(self.n, function, self._key, judge, self.values)

    def with_target(self, target: float) -> Custom:
        """The same, but success is to reach this fitness."""
        other = copy.copy(self)
        other.optimum = other.target = target
        other.scorer, other.data = dataclasses.replace(self.scorer, judge=None), dict(self.data)
        other._set_optimum(target, is_target=True)
        return other

    def _set_optimum(self, goal: Any, is_target: bool = False) -> None:
        scorer = self.scorer
        if isinstance(scorer, PythonFitness):  # it is probed as it is called
            self.scorer = dataclasses.replace(scorer, optimum=Optimum(goal, self.tolerance, 0, is_target))
            return
        dtype, result = scorer.dtype, scorer.function.results
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        real_number(
            f"the optimum of a fitness that returns {dtype}", goal, float(limits.min), float(limits.max)
        )
        optimum = Optimum(
            goal, self.tolerance, float(jnp.finfo(result.dtype).eps) if is_float(result) else 0, is_target
        )
        parts = np.split(
            random_individuals(self.n, self.values), 1 if scorer.scratch_bytes < 2**20 else PROBES
        )
        probed = copy.copy(self)
        probed.data = self.data | ({"instance": np.zeros(2, np.uint32)} if self._key else {})
        values = [value for part in parts for value in probed.scores(part).tolist()]
        for value in values:
            optimum.see(value)
        optimum.check(lambda: values)
        lowest = [Fraction(goal) - Fraction(margin) for margin in optimum.margins]
        if dtype.kind == "f":
            reaching, doubtful = (dtype.type(max(value, float(limits.min))) for value in lowest)
            if all(float(reaching) <= value < float(lowest[0]) for value in values):
                raise InputError(
                    f"the fitness returns {dtype}, in which random individuals cannot be told from the "
                    f"optimum {goal}; compute it in float64, or say with tolerance= that they count"
                )
        else:
            reaching, doubtful = (max(math.ceil(value), int(limits.min)) for value in lowest)
            if reaching != doubtful:
                raise InputError(f"the fitness is whole, and can miss the optimum {goal} {ASK_FOR_TOLERANCE}")
        self.data |= {
            "optimum": np.full((1, 1), reaching, dtype),
            "doubtful": np.full((1, 1), doubtful, dtype),
        }
        if dtype.kind == "f":  # single precision may not hold the optimum itself
            self.margins = Margins(*(max(margin, goal - float(reaching)) for margin in optimum.margins))

    def __repr__(self) -> str:
        options: dict[str, Any] = {"values": self.values} if self.values > 2 else {}
        options |= {"tolerance": self.tolerance, "key": self._key, "python": self.scorer.on_host or None}
        shown = "".join(f", {name}={value!r}" for name, value in options.items() if value is not None)
        judged = f"optimum={self.optimum}" if self.scorer.judge is None else "is_optimal=…"
        return f"Custom({self._title}, n={self.n}, {judged}{shown})"

    @property
    def knows_optimum(self) -> bool:
        return self.scorer.judge is not None or self.optimum is not None

    @property
    def calls_python(self) -> bool:
        scorer = self.scorer
        return isinstance(scorer, PythonFitness) or any(
            f and f.identity for f in (scorer.function, scorer.judge)
        )

    @property
    def fingerprint(self) -> bytes:
        """Changes with any edit to traced functions that can change a run."""
        functions = self.scorer.functions(self.data) if isinstance(self.scorer, _TracedFitness) else []
        return digest([*(function.fingerprint for function in functions), repr((self._key, self.optimum))])

    def scores(self, x: ArrayLike) -> NDArray:
        values = super().scores(x)
        if isinstance(self.scorer, PythonFitness) and np.isnan(values).any():
            self.scorer.raise_failure()
        return values
