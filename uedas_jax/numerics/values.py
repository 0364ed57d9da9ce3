"""Variables with r > 2 values: drawing them, and their borders.

A value x stands for the bits [x ≥ 1], …, [x ≥ r − 1], whose frequencies are the *tails* P(x ≥ j). Updates
are linear, so on the tails they are the binary ones. A `Layout` gives each variable a group of its own, with
the value as its word and these r − 1 loci.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import whole_number
from uedas_jax.deferred import Array, jnp, lax
from uedas_jax.numerics.bits import QUAD, Layout, group_count, with_rows
from uedas_jax.numerics.fixed_point import ONE, high_product
from uedas_jax.numerics.sampling import LATTICE, RandomStream, Use

MAX_VALUES = 256  # a word is a byte
MAX_LOCI = 2**23  # n (r − 1); the lower border of "1/n" is then still a hundred units of fixed point
FEW_VALUES = 6  # up to here a pass over the frequencies costs a CPU less than avoiding it

_U = np.uint32
_MAX_PAIRED_VALUES = 16  # up to here two samples share a random word, as docs/random-numbers.md explains


def checked_values(values: Any, n: int) -> int:
    values = whole_number("values", values, 2, MAX_VALUES)
    whole_number("n × (values − 1)", n * (values - 1), 1, MAX_LOCI)
    return values


def describe_values(values: int) -> str:
    return "zeros and ones" if values == 2 else f"whole numbers from 0 to {values - 1}"


def frequency_shape(n: int, values: int) -> tuple[int, ...]:
    """Of one run's frequencies, as users see them."""
    return (n,) if values == 2 else (n, values)


def to_tails(p: NDArray) -> NDArray:
    """Frequencies [..., n, r] as a per-locus table [..., r − 1, groups, 1], padded with zeros."""
    tails = np.minimum(p[..., :0:-1].cumsum(-1)[..., ::-1], 1)
    return with_rows(tails.swapaxes(-1, -2)[..., None], group_count(*p.shape[-2:]))


def from_tails(tails: NDArray, n: int, scale: int) -> NDArray:
    """Scaled tails [..., r − 1, groups] as frequencies [..., n, r]."""
    rows = tails[..., :n].swapaxes(-1, -2).astype(np.int32)
    return np.diff(-rows, prepend=-scale, append=0) / scale


def shares(tails: Array, scale: Array | int = ONE) -> Array:
    """int32[r, groups, slots]: the scaled frequency of each value."""
    tails = tails.astype(np.int32)
    return jnp.concatenate([scale - tails[:1], tails[:-1] - tails[1:], tails[-1:]])


def draw_values(stream: RandomStream, count: int, tails: Array, scale: Array | None = None) -> Array:
    """The words of `count` samples. Each counts the tails above a number that is uniform below `scale`."""
    layout = stream.layout
    sharing = min(count, 2) if layout.values <= _MAX_PAIRED_VALUES else 1
    words = _random_words(stream, -(-count // sharing))[:, None]
    is_second = lax.broadcasted_iota(np.int32, (sharing, *[1] * (words.ndim - 2)), 0) > 0
    words *= jnp.where(is_second, LATTICE, _U(1))
    uniform = words >> 2 if scale is None else high_product(words, scale.astype(_U))
    uniform = _flat(layout, uniform.astype(tails.dtype)).reshape(-1, *tails.shape[1:])[:count]
    if layout.on_cpu and count == 2 and layout.values > FEW_VALUES:  # one pass serves both, a byte each
        first, second = (layout.over_samples("add", (own < tails).astype(np.uint16)) for own in uniform)
        values = layout.keep(first + (second << 8)) >> 8 * layout.spread(layout.sample_index(2)).astype(
            np.uint16
        )
    else:
        values = layout.over_samples(
            "add", (uniform < tails[:, None]).astype(layout.integer_type(layout.values))
        )
    return layout.keep(values.astype(np.uint8))


def _random_words(stream: RandomStream, count: int) -> Array:
    """uint32[count, groups, slots], perhaps with the groups in quads on two axes. One hash serves a quad."""
    layout = stream.layout
    earlier = layout.spread(layout.sample_index(count)) * (layout.length + QUAD - 1 >> 2) if count > 1 else 0
    variables = layout.group_index()[None, :: layout.bundle]
    parts = stream.per_group(Use.SAMPLES, (earlier + (variables >> 2)).astype(_U))
    if layout.bundle == 1:
        return _chosen(variables & QUAD - 1, parts)
    if not layout.on_cpu:
        return jnp.stack(layout.keep(parts), 2)
    # A CPU's loop has one result, and hashes only once if the four words lie next to each other in it.
    # The zero keeps XLA from storing a table of the choices, which LLVM could then not resolve.
    place = lax.broadcasted_iota(_U, (QUAD,), 0) + (parts[0][..., None] >> 16 >> 16)
    words, slots = _flat(layout, _chosen(place, [part[..., None] for part in parts])), parts[0].shape[-1]
    if slots == 1:
        return words.reshape(count, -1, 1)
    return jnp.moveaxis(_flat(layout, words.reshape(-1, QUAD).T).reshape(QUAD, count, -1, slots), 0, 2)


def _chosen(place: Array, parts: Sequence[Array]) -> Array:
    chosen = parts[0]
    for k in range(1, QUAD):
        chosen = jnp.where(place == k, parts[k], chosen)
    return chosen


def _flat(layout: Layout, values: Array) -> Array:
    """Stored in this order. Within one loop, a change of shape would make every index a division."""
    return layout.keep(layout.keep(values).ravel())


def within_borders(stream: RandomStream, tails: Array, lower: Array) -> Array:
    """Clamp each frequency, and scale what exceeds `lower` so that the variable's frequencies sum to 1."""
    layout = stream.layout
    room = layout.keep(ONE - layout.values * lower)
    tails = layout.keep(tails)
    excess, reach = layout.keep(jnp.clip(tails - _lowered(tails, 1) - lower, 0, room)), 1
    while reach < len(excess):  # sum it from each value up
        excess, reach = layout.keep(excess + _lowered(excess, reach)), 2 * reach
    total = layout.keep(excess[0] + jnp.clip(ONE - tails[0] - lower, 0, room))  # from the room to twice that
    rounding = layout.keep(stream.rounding()[1][0].astype(_U) << 2)
    surplus = layout.keep(_quotient((total - room).astype(_U), total.astype(_U), rounding * LATTICE))
    excess -= _rounded_product(excess.astype(_U), surplus, rounding).astype(np.int32)
    floors = (layout.values - 1 - layout.place_index()) * lower
    return jnp.where(layout.is_real(), floors + jnp.minimum(excess, room), 0)


def _lowered(per_locus: Array, places: int) -> Array:
    """What lies so many places higher, or else zero."""
    return jnp.pad(per_locus[places:], [(0, places), (0, 0), (0, 0)])


def _rounded_product(first: Array, second: Array, rounding: Array) -> Array:
    """first × second / 2³², without bias if the word `rounding` is uniform."""
    return high_product(first, second) + (rounding < first * second).astype(_U)


def _quotient(part: Array, whole: Array, rounding: Array) -> Array:
    """2³² × part / whole, for a part of at most half, by products alone: a GPU's thread has no division."""
    shift = lax.clz(whole)
    power = growth = -(whole << shift)  # e, where the whole is now 1 − e, and 1 / (1 − e) = (1 + e)(1 + e²)…
    for _ in range(4):
        power = high_product(power, power)
        growth += power + high_product(growth, power)
    return (part << shift) + _rounded_product(part << shift, growth, rounding)
