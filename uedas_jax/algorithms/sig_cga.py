"""The significance-based compact genetic algorithm of Doerr and Krejca.

A history is kept in blocks: each new bit is one, and of three blocks of one size the older two merge. So the
place u·2ʲ in a history, u odd, is the start of a block until 3·2ʲ − 2 bits follow it. There are at most two
such places for each j, and each has a *cell* that holds how many ones the locus had seen until then.
"""

from __future__ import annotations

import decimal
import math
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from uedas_jax.algorithms.base import Algorithm, Border, Initial
from uedas_jax.algorithms.rule import Numbers, Rule, Update
from uedas_jax.algorithms.selection import winners_and_losers
from uedas_jax.checks import InputError, real_number
from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import GROUP, Layout, group_count
from uedas_jax.numerics.fixed_point import HALF, ONE, high_product
from uedas_jax.options import Option
from uedas_jax.problems.scoring import Samples

_LEVELS = 30  # a history of 2³⁰ bits is cleared
_CELLS = 1 + 2 * _LEVELS  # the first is for the whole history
_RECENT = 31  # bits that may arrive between two reviews
_U = np.uint32


class _Histories(NamedTuple):
    """Counts of ones run on when a history is cleared, modulo 2³²; only their differences matter."""

    length: jax.Array  # per locus, at the last review
    ones: jax.Array  # per locus, at the last review
    recent: jax.Array  # per locus: the winners' bits since then, the newest lowest
    pending: jax.Array  # per run: how many those are
    safe: jax.Array  # per run: how many can arrive before any window could be significant
    cells: jax.Array  # [cells, per locus]


@dataclass(frozen=True)
class _SignificanceRule(Rule):
    def start_memory(self, samples: Samples, numbers: Numbers) -> _Histories:
        zeros = jnp.zeros((GROUP, *samples.words.shape[1:]), np.int32)
        per_run = zeros[0, 0]
        return _Histories(zeros, zeros, zeros, per_run, per_run, jnp.zeros((_CELLS, *zeros.shape), np.int32))

    def learn(self, frequencies: jax.Array, memory: _Histories, numbers: Numbers, samples: Samples) -> Update:
        layout, moves = samples.layout, samples.paid == self.samples
        winner = layout.tally(layout.keep(winners_and_losers(samples)[0])).astype(np.int32)
        memory = memory._replace(
            recent=jnp.where(moves, memory.recent << 1 | winner, memory.recent),
            pending=memory.pending + moves,
        )

        def review(state: tuple[jax.Array, _Histories]) -> tuple[jax.Array, _Histories]:
            return _review(layout, *state, numbers)

        def is_due(state: tuple[jax.Array, _Histories]) -> jax.Array:
            return (state[1].pending > state[1].safe).any()

        # A review that a CPU leaves out would have found nothing, so the runs are the same.
        state = frequencies, memory
        frequencies, memory = lax.while_loop(is_due, review, state) if layout.on_cpu else review(state)
        return Update(frequencies, memory, spares_unpaid=True)


def _review(
    layout: Layout, frequencies: jax.Array, histories: _Histories, numbers: Numbers
) -> tuple[jax.Array, _Histories]:
    """Enter the recent bits in the cells, test every window, and move the frequencies."""
    recent = histories.recent
    length = layout.keep(histories.length + histories.pending & ONE - 1)
    ones = layout.keep(histories.ones + lax.population_count(recent))

    def visit(cell: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        cells, least = state
        size = jnp.where(cell == 0, 0, 1 << (cell - 1 >> 1))
        window = length - size * (3 - 2 * (cell & 1)) & 4 * size - 1
        before = lax.dynamic_index_in_dim(cells, cell, keepdims=False, allow_negative_indices=False)
        newest = lax.population_count(recent & (1 << jnp.minimum(window, _RECENT)) - 1)
        before = layout.keep(jnp.where(window <= histories.pending, ones - newest, before))
        exists = (window <= length) & ((window <= 3 * size - 2) | (cell == 0))
        margin = _margin(frequencies, window, ones - before, numbers)
        least = layout.keep(jnp.where(exists, jnp.minimum(least, margin), least))
        return lax.dynamic_update_index_in_dim(cells, before, cell, 0, allow_negative_indices=False), least

    used = 65 - 2 * lax.clz(length.max()) if layout.on_cpu else np.int32(_CELLS)
    # A window that begins later needs at least as many bits as the smallest threshold.
    start = jnp.broadcast_to(jnp.minimum(numbers["floor"] >> numbers["fraction_bits"], _RECENT), ones.shape)
    cells, least = lax.fori_loop(np.int32(0), used, visit, (histories.cells, start))
    jumps, border = least < 0, numbers["border"]
    frequencies = jnp.where(jumps, jnp.where(least & 1 == 1, ONE - border, border), frequencies)
    safe = jnp.maximum(layout.over_loci("min", least) - 1, 0)
    nothing = jnp.zeros_like(recent)
    return frequencies, _Histories(jnp.where(jumps, 0, length), ones, nothing, nothing[0, 0], safe, cells)


def _margin(frequencies: jax.Array, window: jax.Array, ones: jax.Array, numbers: Numbers) -> jax.Array:
    """At most the bits that a window lacks to be significant. If it is: −2³¹ + 2 × window + (1 for up)."""
    is_half, shift = frequencies == HALF, numbers["fraction_bits"].astype(_U)
    is_up = jnp.where(is_half, 2 * ones > window, frequencies < HALF)
    count, k = jnp.where(is_up, ones, window - ones), window.astype(_U)
    p = jnp.where(is_half, HALF, numbers["border"]).astype(_U) << 2
    whole = jnp.clip(count - high_product(k, p).astype(np.int32), 0, ONE >> numbers["fraction_bits"])
    excess = jnp.maximum((whole << numbers["fraction_bits"]) - (k * p >> 32 - shift).astype(np.int32), 0)
    # It is significant if it is at least the floor, and its square at least k × factor.
    factor, size = (
        jnp.where(is_half, numbers["half_factor"], numbers["border_factor"]).astype(_U),
        excess.astype(_U),
    )
    square, bound = high_product(size, size), high_product(k, factor)
    is_large = (square > bound) | (square == bound) & (size * size >= k * factor)
    # Rounding here decides only when the next review is, and errs towards an earlier one.
    root = (0.9999 * jnp.sqrt(window.astype(np.float32) * factor.astype(np.int32))).astype(np.int32)
    lacking = jnp.maximum(jnp.maximum(root, numbers["floor"]) - excess, 0) >> numbers["fraction_bits"]
    return jnp.where(
        is_large & (excess >= numbers["floor"]), np.int32(-(2**31)) + 2 * window + is_up, lacking
    )


@dataclass(frozen=True, repr=False)
class SigCGA(Algorithm):
    """Each frequency is 1/n, ½ or 1 − 1/n, and jumps to a border when the winners' bits call for it.

    A locus keeps the bits of the tournament winners since its frequency p last changed. It jumps up once the
    last k of them hold at least kp + ε max(√(kp ln n), ln n) ones, and likewise down. The history is kept in
    O(log t) blocks, and the windows k are those that end where a block does. The shortest decides.

    Example:
        >>> SigCGA(epsilon=13)
    """

    name = "sigcga"
    shares_programs = True
    epsilon: Annotated[float, Option("The sig-cGA's ε, which scales its threshold; 13 by default.")] = 13
    border: Border = field(default="1/n", kw_only=True)
    initial: Initial = field(default=None, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        epsilon = real_number("epsilon", self.epsilon, 0.01, 1000)
        self._set("epsilon", int(epsilon) if epsilon.is_integer() else epsilon)
        if self.border is None:
            raise InputError('the sig-cGA jumps to its borders, so it needs them; leave border at "1/n"')

    def rule_for(self, n: int, values: int = 2) -> Rule:
        scratch_bytes = 4 * (_CELLS + 3) * GROUP * group_count(n)
        return _SignificanceRule(samples=2, bordered=True, scratch_bytes=scratch_bytes)

    def numbers(self, n: int) -> dict[str, int]:
        """Thresholds in fixed point, with as many fraction bits as let the larger factor fit 31 bits."""
        if n < 2:
            raise InputError("the sig-cGA needs n of at least 2")
        border = super().numbers(n)["border"]
        with decimal.localcontext(decimal.Context(prec=40)):
            epsilon = decimal.Decimal(self.epsilon)
            floor = epsilon * decimal.Decimal(n).ln()
            bits = (30 - math.ceil(epsilon * floor).bit_length()) // 2
            factor = epsilon * floor * 4**bits
            return {
                "border": border,
                "fraction_bits": bits,
                "floor": math.ceil(floor * 2**bits),
                "half_factor": round(factor / 2),
                "border_factor": round(factor * border / ONE),
            }

    def default_iterations(self, n: int, values: int = 2) -> int:
        return 10_000 + math.ceil(20 * n * (n + 10 * self.epsilon**2 * math.log(n)))

    @property
    def drift_size(self) -> float:
        return 1 + self.epsilon**2
