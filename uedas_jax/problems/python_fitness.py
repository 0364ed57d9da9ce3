"""A fitness in plain Python, which the device calls back for."""

from __future__ import annotations

import contextlib
import functools
import numbers
import reprlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, plain
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import from_words
from uedas_jax.numerics.sampling import Use
from uedas_jax.problems.scoring import Samples, Scorer, one_digit
from uedas_jax.user_code.pickling import ByValue
from uedas_jax.user_code.tracing import describe

_one_at_a_time = threading.RLock()  # a user's function need not be safe for threads


def key_words(samples: Samples, key: str) -> jax.Array:
    """uint32[samples or 1, slots, 2]."""
    if samples.stream is None:
        raise InputError("a fitness with a key has no fixed values, so it can only be simulated")
    index = samples.layout.sample_index(len(samples.words) if key == "sample" else 1)
    return samples.layout.keep(jnp.stack(samples.stream.per_run(Use.FITNESS, index)[:2], -1))


@dataclass(frozen=True, eq=False)
class PythonFitness(Scorer):
    n: int
    function: Callable[..., Any]
    key: str | None
    judge: Callable[[Any], Any] | None
    user_x64: bool  # the callback's thread may have the engine's setting or the user's
    _failures: list[Exception] = field(default_factory=list)

    dtype: ClassVar[np.dtype] = np.dtype(np.float64)
    on_host = x64 = is_floating = True
    observed_bits = 32

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonFitness, (self.n, ByValue(self.function), self.key, ByValue(self.judge), self.user_x64)

    def score(self, samples: Samples) -> jax.Array:
        count, _, slots = samples.words.shape
        keys = () if self.key is None else jnp.broadcast_to(key_words(samples, self.key), (count, slots, 2))
        # Callbacks pass 32-bit values only, so doubles travel in halves.
        target = lax.bitcast_convert_type(jnp.asarray(samples.data.get("optimum", np.nan)), np.uint32)
        halves = jax.pure_callback(
            functools.partial(self._evaluate, samples.stops_at_hit),
            jax.ShapeDtypeStruct((count, slots, 2), np.uint32),
            samples.words,
            _paid(samples),
            keys,
            target,
        )
        return one_digit(lax.bitcast_convert_type(halves, np.float64))

    def is_optimal(self, samples: Samples) -> jax.Array:
        if self.judge is None:
            return super().is_optimal(samples)
        verdicts = jax.ShapeDtypeStruct(samples.words.shape[::2], bool)
        return jax.pure_callback(self._judge_all, verdicts, samples.words, _paid(samples))

    def is_undefined(self, samples: Samples) -> jax.Array:
        return jnp.isnan(samples.score[:, 0])

    def raise_failure(self) -> None:
        if self._failures:
            failure = self._failures[0]
            self._failures.clear()
            cause = failure if isinstance(failure, InputError) else f"the fitness raised {describe(failure)}"
            raise InputError(cause) from failure

    def _individuals(self, words: NDArray, slots: NDArray) -> NDArray:
        """int32[slots, samples, n]."""
        return from_words(np.asarray(words).transpose(2, 0, 1)[slots], self.n).astype(np.int32)

    def _evaluate(
        self, stops_at_hit: bool, words: NDArray, paid: NDArray, keys: Any, target: NDArray
    ) -> NDArray:
        paid, keys, optimum = np.asarray(paid), np.asarray(keys), np.asarray(target).view(np.float64).item()
        values, live = np.zeros(words.shape[::2]), np.flatnonzero(paid)
        with _one_at_a_time, jax.enable_x64(self.user_x64):
            for slot, individuals in zip(live.tolist(), self._individuals(words, live), strict=True):
                found: list[float] = []
                try:
                    for index, x in enumerate(individuals[: paid[slot]]):
                        # The judge comes first, because the function may change x.
                        is_hit = self.judge is not None and bool(self.judge(x.copy()))
                        generator = () if self.key is None else (np.random.default_rng(keys[index, slot]),)
                        found.append(_as_double(self.function(x, *generator)))
                        if stops_at_hit and (is_hit if self.judge else found[-1] >= optimum):
                            break
                except Exception as error:
                    self._failures[:] = [error]
                    values[:, live] = np.nan
                    break
                # Samples that the run never paid for rank last.
                values[:, slot] = found + [min(found)] * (len(values) - len(found))
        return values[..., None].view(np.uint32)

    def _judge_all(self, words: NDArray, paid: NDArray) -> NDArray:
        assert self.judge is not None
        verdicts, live = np.zeros(words.shape[::2], bool), np.flatnonzero(np.asarray(paid))
        # An error is met again, and reported, where the samples are evaluated.
        with _one_at_a_time, jax.enable_x64(self.user_x64), contextlib.suppress(Exception):
            for slot, individuals in zip(live.tolist(), self._individuals(words, live), strict=True):
                verdicts[:, slot] = [bool(self.judge(x)) for x in individuals]
        return verdicts


def _paid(samples: Samples) -> jax.Array:
    count, _, slots = samples.words.shape
    return jnp.full(slots, count, np.int32) if samples.paid is None else samples.paid


def _as_double(value: Any) -> float:
    value = plain(value)
    if not isinstance(value, numbers.Real):
        raise InputError(f"the fitness must return one real number, but it returned {reprlib.repr(value)}")
    if isinstance(value, int) and (abs(value) > 1e308 or float(value) != value):
        raise InputError(
            "the fitness returned a whole number that a double cannot hold, so comparisons would be wrong; "
            "return float(...) if rounding does no harm"
        )
    return float(value)
