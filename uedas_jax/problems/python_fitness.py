"""A fitness in plain Python, which the device calls back for."""

from __future__ import annotations

import functools
import itertools
import numbers
import reprlib
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, plain
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import from_words
from uedas_jax.numerics.sampling import Use
from uedas_jax.problems.optima import Optimum, random_individuals
from uedas_jax.problems.scoring import Data, Samples, Scorer, one_digit
from uedas_jax.results.margins import verdicts
from uedas_jax.user_code.pickling import ByValue
from uedas_jax.user_code.tracing import describe

_one_at_a_time = threading.RLock()  # a user's function need not be safe for threads
_stops: weakref.WeakValueDictionary[int, threading.Event] = weakref.WeakValueDictionary()
_stop_numbers = itertools.count(1)


def heeding(stop: threading.Event) -> Data:
    """With this among its data, a call is broken off between two evaluations once `stop` is set."""
    _stops[number := next(_stop_numbers)] = stop
    return {"stop": np.int32(number)}


def key_words(samples: Samples, key: str) -> jax.Array:
    """uint32[samples or 1, slots, 2]."""
    if samples.data.get("instance") is not None:
        return jnp.broadcast_to(samples.data["instance"], (1, samples.words.shape[-1], 2))
    if samples.stream is None:
        raise InputError(
            "a fitness with a key has no fixed values, so it can only be simulated, "
            'and a target needs stop "optimum" or "budget"'
        )
    index = samples.layout.sample_index(len(samples.words) if key == "sample" else 1)
    return samples.layout.keep(jnp.stack(samples.stream.per_run(Use.FITNESS, index)[:2], -1))


@dataclass(frozen=True, eq=False)
class PythonFitness(Scorer):
    n: int
    function: Callable[..., Any]
    key: str | None
    judge: Callable[[Any], Any] | None
    optimum: Optimum | None
    user_x64: bool  # the callback's thread may have the engine's setting or the user's
    values: int
    _failures: list[Exception] = field(default_factory=list)

    on_host = x64 = is_floating = True
    observed_bits = 32

    def __reduce__(self) -> tuple[Any, ...]:
        function, judge = ByValue(self.function), ByValue(self.judge)
        return PythonFitness, (self.n, function, self.key, judge, self.optimum, self.user_x64, self.values)

    def score(self, samples: Samples) -> jax.Array:
        score, samples.notes["verdicts"] = self._call(samples, slice(None))
        return score

    def whole_score(self, samples: Samples, evaluated: jax.Array) -> jax.Array:
        if "whole score" not in samples.notes:
            count, backwards = len(samples.words), slice(None, None, -1)
            spared = replace(samples, paid=jnp.where(evaluated > 0, count - evaluated, 0), stops_at_hit=False)
            rest, _ = replace(self, judge=None, optimum=None)._call(spared, backwards)
            is_evaluated = one_digit(samples.layout.sample_index(count) < evaluated)
            samples.notes["whole score"] = jnp.where(is_evaluated, samples.score, rest[backwards])
        return samples.notes["whole score"]

    def _call(self, samples: Samples, order: slice) -> tuple[jax.Array, jax.Array]:
        """The scores and verdicts of the samples in this order, of which the first are paid for."""
        count, _, slots = samples.words.shape
        keys = self.key and jnp.broadcast_to(key_words(samples, self.key), (count, slots, 2))[order]
        paid = jnp.full(slots, count, np.int32) if samples.paid is None else samples.paid
        # Callbacks pass 32-bit values only, so doubles travel in halves.
        halves, hits = jax.pure_callback(
            functools.partial(self._evaluate, samples.stream is not None, samples.stops_at_hit),
            (
                jax.ShapeDtypeStruct((count, slots, 2), np.uint32),
                jax.ShapeDtypeStruct((count, slots), np.int8),
            ),
            samples.words[order],
            paid,
            keys,
            samples.data.get("stop", np.int32(0)),
        )
        return one_digit(lax.bitcast_convert_type(halves, np.float64)), hits

    def is_optimal(self, samples: Samples) -> jax.Array:
        _ = samples.score
        return samples.notes["verdicts"]

    def is_undefined(self, samples: Samples) -> jax.Array:
        return jnp.isnan(samples.score[:, 0])

    def raise_failure(self) -> None:
        if self._failures:
            failure = self._failures[0]
            self._failures.clear()
            cause = failure if isinstance(failure, InputError) else f"the fitness raised {describe(failure)}"
            raise InputError(cause) from failure

    def _evaluate(
        self, is_run: bool, stops_at_hit: bool, words: NDArray, paid: NDArray, keys: Any, stop_number: NDArray
    ) -> tuple[NDArray, NDArray]:
        paid, keys, optimum = np.asarray(paid), np.asarray(keys), self.optimum
        values, hits, live = (
            np.zeros(words.shape[::2]),
            np.zeros(words.shape[::2], np.int8),
            np.flatnonzero(paid),
        )
        by_slot = from_words(np.asarray(words).transpose(2, 0, 1)[live], self.n, self.values).astype(np.int64)
        stop = _stops.get(int(stop_number)) or threading.Event()

        def evaluate(x: NDArray, *generator: np.random.Generator) -> float:
            if stop.is_set():
                raise InterruptedError
            return _checked(self.function(x, *generator))

        with _one_at_a_time, jax.enable_x64(self.user_x64):
            try:
                for slot, individuals in zip(live.tolist(), by_slot, strict=True):
                    found = []
                    for index, x in enumerate(individuals[: paid[slot]]):
                        # The judge comes first, because the function may change x.
                        if is_hit := self.judge is not None and _is_true(
                            self.judge(x.copy(), *self._generators(keys, index, slot, for_judge=True))
                        ):
                            hits[index, slot] = 1
                        found.append(evaluate(x, *self._generators(keys, index, slot)))
                        if optimum:
                            optimum.see(found[-1])
                            is_hit = found[-1] >= optimum.value - optimum.margins.forgiven
                        if stops_at_hit and is_hit:
                            break
                    # Samples that the run never paid for rank last.
                    values[:, slot] = found + [min(found)] * (len(values) - len(found))
                if optimum and is_run:
                    optimum.check(
                        lambda: [
                            evaluate(x, *self._generators(keys, 0, 0))
                            for x in random_individuals(self.n, self.values)
                        ]
                    )
            except Exception as error:
                if not stop.is_set():  # or else nobody reads this call's results
                    self._failures[:] = [error]
                values[:, live] = np.nan
            if optimum:
                hits = verdicts(values, *(float(optimum.value - margin) for margin in optimum.margins))
        return values[..., None].view(np.uint32), hits

    def _generators(
        self, keys: Any, index: int, slot: int, for_judge: bool = False
    ) -> list[np.random.Generator]:
        has_key = self.key == "run" if for_judge else self.key is not None
        return [np.random.default_rng(keys[index, slot])] if has_key else []


def _is_true(verdict: Any) -> bool:
    if not isinstance(plain(verdict), numbers.Real):
        raise InputError(f"is_optimal must return True or False, but it returned {reprlib.repr(verdict)}")
    return bool(verdict)


def _checked(value: Any) -> float:
    value = plain(value)
    if isinstance(value, float):  # the usual case, which the next check would slow down
        return value
    if not isinstance(value, numbers.Real):
        raise InputError(f"the fitness must return one real number, but it returned {reprlib.repr(value)}")
    if isinstance(value, int) and (abs(value) > 1e308 or float(value) != value):
        raise InputError(
            "the fitness returned a whole number that a double cannot hold, so comparisons would be wrong; "
            "return float(...) if rounding does no harm"
        )
    return value if isinstance(value, int) else float(value)
