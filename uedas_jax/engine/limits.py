"""Whether a run converged to an optimum, for a fitness of which every call is counted."""

import dataclasses
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from uedas_jax.algorithms.rule import Numbers, Rule
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.recorders import Recorder, Table
from uedas_jax.engine.step import Iteration, StopCode, status_bits
from uedas_jax.numerics.bits import GROUP
from uedas_jax.numerics.fixed_point import HALF
from uedas_jax.results.margins import are_optimal


def limit_words(rule: Rule, frequencies: jax.Array, numbers: Numbers, values: int = 2) -> jax.Array:
    """The rounded frequencies, as the words of one sample."""
    ones = (rule.frequency(frequencies, numbers) > HALF).astype(np.uint8)
    if values > 2:
        return ones.sum(0, np.uint8, keepdims=True)
    return sum((ones[k] << k for k in range(1, GROUP)), ones[0])[None]


@dataclass(frozen=True)
class LimitJudge(Recorder):
    """The limit is nearly always among the last samples, whose fitness is known."""

    watches = True

    def start(self, iteration: Iteration) -> jax.Array:
        return jnp.zeros_like(iteration.clock, np.int8)

    def observe(self, kept: jax.Array, iteration: Iteration, table: Table) -> jax.Array:
        samples, status = iteration.samples, iteration.after.stop & 2 ** status_bits(iteration.rule) - 1
        has_converged = (iteration.evaluated > 0) & (status == StopCode.CONVERGED.value)
        frequencies, numbers = iteration.after.frequencies, iteration.fixed.numbers
        limit = limit_words(iteration.rule, frequencies, numbers, samples.layout.values)
        is_paid = samples.layout.sample_index(len(samples.words)) < iteration.evaluated
        is_limit = (samples.words == limit).all(1) & is_paid
        is_unseen = has_converged & ~is_limit.any(0)
        unseen = dataclasses.replace(samples, words=limit, paid=is_unseen.astype(np.int32))
        judged = lax.cond(is_unseen.any(), lambda: samples.scorer.is_optimal(unseen)[0], lambda: kept)
        seen = jnp.where(is_limit, samples.scorer.is_optimal(samples), 0)
        known = jnp.where(seen.max(0) > 0, 1, seen.min(0))
        return jnp.where(has_converged, jnp.where(is_unseen, judged, known), kept)

    def decode(self, report: NDArray, cell: Cell) -> dict[str, NDArray]:
        return {"success": are_optimal(report)}
