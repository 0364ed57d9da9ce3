"""Between a tile's own arrays and those that users' code sees, whose loci are in order on one axis."""

from __future__ import annotations

import numpy as np

from uedas_jax.deferred import jax, jnp, lax
from uedas_jax.numerics.bits import GROUP, Layout, resized

_EACH_BYTE = np.uint64(0x0101010101010101)


def as_rows(layout: Layout, words: jax.Array) -> jax.Array:
    """Bytes [samples, slots, n]. A function of a whole individual is fastest if that is contiguous."""
    if layout.values > 2:
        return layout.keep(layout.unpack(words).swapaxes(1, 2))
    if not layout.on_cpu:
        return layout.unpack(words).swapaxes(1, 2).astype(np.int8)
    words = layout.keep(words.swapaxes(1, 2)).astype(np.uint64)
    # Copy the word into eight bytes, keep bit k of byte k, and carry that bit to the byte's top.
    spread = (words * _EACH_BYTE & np.uint64(0x8040201008040201)) + 0x7F * _EACH_BYTE
    bits = lax.bitcast_convert_type(layout.keep(spread >> 7 & _EACH_BYTE), np.int8)
    return bits.reshape(*words.shape[:2], -1)[..., : layout.n]


def as_individuals(layout: Layout, words: jax.Array) -> jax.Array:
    """[samples, n, slots], in the narrowest signed type."""
    return layout.unpack(words).astype(layout.integer_type(layout.values - 1))


def in_order(layout: Layout, per_locus: jax.Array) -> jax.Array:
    """[8, groups, slots] as [n, slots]. For more values, [r, groups, slots] as [n, r, slots]."""
    if layout.values > 2:
        return per_locus[:, : layout.n].swapaxes(0, 1)
    return per_locus.swapaxes(0, 1).reshape(-1, per_locus.shape[-1])[: layout.n]


def by_locus(layout: Layout, values: jax.Array) -> jax.Array:
    """[..., n, slots] as [..., 8, groups, slots], padded with zeros."""
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 2) + [(0, -layout.n % GROUP), (0, 0)])
    return layout.keep(padded.reshape(*values.shape[:-2], layout.groups, GROUP, -1)).swapaxes(-2, -3)


def packed(layout: Layout, bits: jax.Array) -> jax.Array:
    """Booleans, or else values, [samples, n, slots] as words."""
    if layout.values > 2:
        return layout.keep(resized(bits.astype(np.uint8), layout.groups))
    ones = by_locus(layout, bits).astype(np.uint8)
    return layout.keep(sum((ones[:, k] << k for k in range(1, GROUP)), ones[:, 0]))
