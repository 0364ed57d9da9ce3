"""A user's algorithm, which is written for one run on probabilities, as a rule for a tile of runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uedas_jax.algorithms.rule import NEEDS_RANKS, Drawn, Memory, Numbers, Rule, Update
from uedas_jax.algorithms.traced_methods import TracedMethods
from uedas_jax.algorithms.unit_steps import Steps
from uedas_jax.checks import InputError
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import Layout, resized
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.numerics.rows import as_individuals, by_locus, in_order, packed
from uedas_jax.numerics.sampling import RandomStream, Use
from uedas_jax.numerics.values import shares
from uedas_jax.problems.base import Problem
from uedas_jax.problems.scoring import Samples, at_least
from uedas_jax.user_code.tracing import as_key, is_key

_EXACT_BITS = 53


def as_numbers(values: dict[str, float]) -> dict[str, int]:
    """Each value as the two int32 halves of a double."""
    halves = np.array(list(values.values()), "<f8").view("<i4").tolist()
    return dict(zip((f"{name} {half}" for name in values for half in ("low", "high")), halves, strict=True))


def _double(numbers: Numbers, name: str) -> jax.Array:
    low, high = numbers[f"{name} low"].astype(np.uint32), numbers[f"{name} high"]
    return lax.bitcast_convert_type(high.astype(np.int64) << 32 | low.astype(np.int64), np.float64)


def as_double(score: jax.Array, digit_bits: int) -> jax.Array:
    value = score[:, -1].astype(np.float64)
    for digit in reversed(range(score.shape[-2] - 1)):
        value = value * 2.0**digit_bits + score[:, digit]
    return value


def fitness_scale(problem: Problem) -> dict[str, float]:
    """What turns a score into a fitness, unless the two are equal."""
    if problem.unit == 1 and problem.offset == 0:
        return {}
    parts = {
        "offset": problem.offset,
        "numerator": problem.unit.numerator,
        "denominator": problem.unit.denominator,
    }
    return {name: float(value) if abs(value) < 2**1000 else np.nan for name, value in parts.items()}


@dataclass(frozen=True)
class TracedRule(Rule):
    methods: TracedMethods
    ordinal: bool

    @classmethod
    def of(cls, methods: TracedMethods, bordered: bool, ordinal: bool, stays_converged: bool) -> TracedRule:
        remembered = sum(leaf.size * leaf.dtype.itemsize for leaf in methods.memory)
        failure = "`update` gave a frequency that is NaN"
        return cls(
            methods,
            ordinal,
            samples=methods.samples,
            bordered=bordered,
            stays_converged=stays_converged,
            failure=failure
            if methods.values == 2
            else f"{failure}, or a row with none above the lower border",
            x64=True,
            is_floating=any(method.is_floating for method in methods.all),
            scratch_bytes=2 * (remembered + max(method.largest_intermediate for method in methods.all)),
        )

    def start_memory(self, samples: Samples, numbers: Numbers) -> Memory:
        slots = samples.words.shape[-1]
        return self._stored(self._for_each_run(self.methods.init, numbers, slots), slots)

    def sample(
        self,
        frequencies: jax.Array,
        memory: Memory,
        numbers: Numbers,
        stream: RandomStream,
        only_compared: bool,
    ) -> Drawn:
        if self.methods.sample is None:
            return super().sample(frequencies, memory, numbers, stream, only_compared)
        layout = stream.layout
        given = _probabilities(layout, frequencies), self.restored(memory), _key(stream, 0)
        bits, are_not_bits = self._for_each_run(self.methods.sampled, numbers, frequencies.shape[-1], *given)
        return Drawn(packed(layout, bits), are_not_bits)

    def learn(self, frequencies: jax.Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        layout, stream, slots = samples.layout, samples.stream, frequencies.shape[-1]
        assert stream is not None
        fitness, is_ranked = layout.keep(self._fitness(samples, numbers))
        x = as_individuals(layout, samples.words)
        words = samples.words if layout.on_cpu and slots > 1 and layout.values == 2 else None
        given = _probabilities(layout, frequencies), self.restored(memory), x, words, fitness, _key(stream, 1)
        new, memory = self._for_each_run(self.methods.updated, numbers, slots, *given)
        if isinstance(new, Steps):
            moved, is_nan = _stepped(stream, frequencies, new)
        elif layout.values > 2:
            moved, is_nan = _rounded_rows(stream, new, numbers.get("border", 0))
        else:
            moved, is_nan = _rounded(stream, new)
        needs_ranks = None if self.ordinal else is_ranked
        return Update(moved, self._stored(memory, slots), is_invalid=is_nan, needs_ranks=needs_ranks)

    def _for_each_run(self, method: Callable[..., Any], numbers: Numbers, slots: int, *given: Any) -> Any:
        fields = [_double(numbers, f"field {name}") for name in self.methods.number_names]
        return jax.vmap(method, -1, -1, axis_size=slots)(fields, *given)

    def _stored(self, memory: Memory, slots: int) -> list[jax.Array]:
        """The leaves in their final shapes and types. Random keys are stored as their words."""

        def stored(leaf: jax.Array, form: jax.ShapeDtypeStruct) -> jax.Array:
            if is_key(form):
                return jax.random.key_data(leaf).swapaxes(-1, -2)
            return jnp.broadcast_to(leaf.astype(form.dtype), (*form.shape, slots))

        return list(map(stored, jax.tree.leaves(memory), self.methods.memory))

    def restored(self, memory: list[jax.Array]) -> list[jax.Array]:
        forms = zip(memory, self.methods.memory, strict=True)
        return [as_key(leaf.swapaxes(-1, -2)) if is_key(form) else leaf for leaf, form in forms]

    def _fitness(self, samples: Samples, numbers: Numbers) -> tuple[jax.Array, jax.Array]:
        """float64[samples, slots] as the algorithm sees it, and whether each run needs ranks instead."""
        score, bits = samples.observed, samples.scorer.digit_bits
        never = jnp.zeros(score.shape[-1], bool)
        whole_digits = samples.score.shape[-2]  # noise adds digits after the point
        if (whole_digits - 1) * bits >= _EXACT_BITS:
            if not self.ordinal:
                raise InputError(NEEDS_RANKS)
            return _ranks(score), ~never
        value = as_double(score, bits) * 2.0 ** (bits * (whole_digits - score.shape[-2]))
        if "offset low" in numbers:
            offset, numerator, denominator = (
                _double(numbers, name) for name in ("offset", "numerator", "denominator")
            )
            # Scaling rounds, so neighbours need more room to stay apart.
            size = jnp.maximum(abs(value), abs(value + offset)) * jnp.where(numerator == denominator, 1, 4)
            value = (value + offset) * numerator / denominator
            is_exact = (size < 2.0**_EXACT_BITS) & jnp.isfinite(value)
        elif score.dtype.kind == "f" or (whole_digits == 1 and score.dtype.itemsize < 8):
            return value, never
        else:
            is_exact = abs(value) < 2.0**_EXACT_BITS
        is_ranked = ~is_exact.all(0)
        if not self.ordinal:
            return value, is_ranked
        shown = lax.cond(is_ranked.any(), lambda: jnp.where(is_ranked, _ranks(score), value), lambda: value)
        return shown, is_ranked


def _ranks(score: jax.Array) -> jax.Array:
    """For each sample, how many others are less fit."""
    return lax.map(lambda own: (~at_least(score, own[None])).sum(0, dtype=np.int32), score).astype(np.float64)


def _probabilities(layout: Layout, frequencies: jax.Array) -> jax.Array:
    """float64[n, slots], or [n, r, slots]."""
    return in_order(layout, frequencies if layout.values == 2 else shares(frequencies)).astype(np.float64) * (
        1 / ONE
    )


def _rounded(stream: RandomStream, p: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Frequencies from p [n, slots], clamped and rounded at random, and whether each run has a NaN."""
    layout, p = stream.layout, jnp.where(p > 1, 1, p)
    # The mantissa of p + 2 is p × 2⁵¹, and reading it is much faster than a conversion, which must saturate.
    # The exponent of a NaN ends up in the sign.
    mantissa = lax.bitcast_convert_type(jnp.where(p < 0, 0, p) + 2, np.uint64)
    rounding = (in_order(layout, stream.rounding()[1]) >> 9).astype(np.uint32)
    moved = by_locus(layout, (mantissa + rounding.astype(np.uint64) >> 21).astype(np.int32))
    return moved, layout.over_loci("min", moved) < 0


def _rounded_rows(stream: RandomStream, p: jax.Array, lower: jax.Array | int) -> tuple[jax.Array, jax.Array]:
    """The same from p [n, r, slots], by the formula of `within_borders`. Its rows may have any sum."""
    layout, p = stream.layout, p.swapaxes(0, 1)
    room = ONE - layout.values * lower
    # Sums of whole numbers are the same in any order, and the minimum keeps the product from being fused.
    excess = layout.keep((jnp.clip(p * ONE - lower, 0, room) * 2.0**20).astype(np.int64))
    _, sums = lax.scan(lambda above, own: (above + own,) * 2, jnp.zeros_like(excess[0]), excess, reverse=True)
    scaled = jnp.minimum(sums[1:].astype(np.float64) / sums[0].astype(np.float64) * room, room)
    rounding = stream.rounding()[1][:, : layout.n].astype(np.float64) / ONE
    tails = (scaled + rounding).astype(np.int32) + (layout.values - 1 - layout.place_index()) * lower
    return resized(tails, layout.groups), (jnp.isnan(p).any(0) | (sums[0] == 0)).any(0)


def _stepped(stream: RandomStream, frequencies: jax.Array, steps: Steps) -> tuple[jax.Array, jax.Array]:
    """The same after `steps`."""
    layout, rounding = stream.layout, stream.rounding()[0].astype(np.float64) * 2.0**-32
    scaled = jnp.clip(steps.size, -1, 1) * ONE
    size = layout.keep((jnp.floor(scaled) + (rounding < scaled - jnp.floor(scaled))).astype(np.int32))
    change = by_locus(layout, steps.signs).astype(np.int32) * size
    return frequencies + jnp.clip(change, -frequencies, ONE - frequencies), ~jnp.isfinite(steps.size)


def _key(stream: RandomStream, index: int) -> jax.Array:
    return as_key(stream.layout.keep(jnp.stack(stream.per_run(Use.RULE, index)[:2], -1)))
