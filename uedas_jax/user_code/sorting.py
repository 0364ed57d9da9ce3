"""Short sorts by counting, which vectorises. XLA's own sort calls a function for each comparison."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from uedas_jax.deferred import jax, jnp, lax

_MAX_COUNTED = 100  # the work grows with its square


Total = Callable[["jax.Array"], "jax.Array"]  # adds up along the first axis, and stores the sums


def is_short(keys: jax.ShapeDtypeStruct) -> bool:
    return keys.ndim == 1 and 0 < keys.size <= _MAX_COUNTED and np.dtype(keys.dtype).kind in "iuf"


def _total(terms: jax.Array) -> jax.Array:
    return lax.optimization_barrier(terms.sum(0, dtype=terms.dtype))


def stable_order(keys: jax.Array, total: Total = _total) -> jax.Array:
    """`jnp.argsort` along a short first axis."""
    if not jnp.issubdtype(keys.dtype, jnp.floating):
        return _order(keys, total, may_be_least=True)
    # −0 equals 0, and NaN comes last.
    size = _size(keys)
    return _order(
        jnp.where(jnp.isnan(keys), np.iinfo(size.dtype).max, jnp.where(keys < 0, -size, size)), total
    )


def descending_order(keys: jax.Array, total: Total) -> jax.Array:
    """That of `lax.top_k` on floats, in which the sign of a zero or a NaN counts."""
    size = _size(keys)
    return _order(jnp.where(jnp.signbit(keys), size, jnp.maximum(~size, -np.iinfo(size.dtype).max)), total)


def _size(floats: jax.Array) -> jax.Array:
    """Integers in the order of the magnitudes."""
    return lax.bitcast_convert_type(abs(floats), np.dtype(f"i{floats.dtype.itemsize}"))


def _order(keys: jax.Array, total: Total, may_be_least: bool = False) -> jax.Array:
    """Breaking ties by subtraction is five times as fast, but needs keys above the least integer."""
    keys, shape = lax.optimization_barrier(keys), (len(keys), len(keys), *[1] * (keys.ndim - 1))
    other, own = (lax.broadcasted_iota(np.int8, shape, axis) for axis in (0, 1))
    if may_be_least:
        precedes = (keys[:, None] < keys[None]) | (keys[:, None] == keys[None]) & (other < own)
    else:
        precedes = keys[:, None] - (other < own).astype(keys.dtype) < keys[None]
    ranks = lax.optimization_barrier(total(precedes.astype(keys.dtype)).astype(np.int8))
    return total(jnp.where(ranks[:, None] == own, other, 0)).astype(np.int32)
