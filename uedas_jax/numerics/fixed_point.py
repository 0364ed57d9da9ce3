"""Probabilities as multiples of 2⁻³⁰, in int32 arithmetic that every device performs alike."""

from fractions import Fraction

import numpy as np

from uedas_jax.deferred import Array, jnp, lax

ONE = 1 << 30
HALF = ONE // 2
REMAINDER_BITS = 31
_LIMB = 15
_LIMB_MASK = MAX_TRACED_TOTAL = (1 << _LIMB) - 1


def split(share: Fraction | float, bits: int = REMAINDER_BITS) -> tuple[int, int]:
    """`share` of ONE as whole units and a remainder of this many bits, rounded up."""
    numerator, denominator = share.as_integer_ratio()
    return divmod(-(-numerator * (ONE << bits) // denominator), 1 << bits)


def high_product(first: Array | np.ndarray, second: Array | np.integer) -> Array:
    """⌊first × second / 2³²⌋, or over 2¹⁶ for 16-bit integers."""
    return lax.mulhi(*jnp.broadcast_arrays(first, second))


def bits_for(largest: int) -> int:
    """The remainder that `times` needs for counts up to this. The shorter one is cheaper."""
    return _LIMB if largest < 1 << _LIMB else REMAINDER_BITS


def times(count: Array, whole: Array | int, remainder: Array | int, bits: int) -> Array:
    """count × a `split` share, to within a unit. Exactly ONE for k × split(1/k)."""
    if bits == _LIMB:
        return count * whole + (count * remainder >> _LIMB)
    return count * whole + high_product(count + count, jnp.asarray(remainder, np.int32))


def ratio(count: Array, total: Array | int) -> Array:
    """A traced total must be at most MAX_TRACED_TOTAL."""
    if isinstance(total, int):
        bits = bits_for(total)
        return times(count.astype(np.int32), *split(Fraction(1, total), bits), bits)
    return times(count.astype(np.int32), ONE // total, ((ONE % total << _LIMB) + total - 1) // total, _LIMB)


def round_randomly(whole: Array, remainder: Array, word: Array) -> Array:
    """A `split` share as whole units, without bias if the uint32 `word` is uniform."""
    return whole + ((word >> 1).astype(np.int32) < remainder).astype(np.int32)


def multiply(value: Array, share: Array, offset: Array | int) -> Array:
    """⌊(value × share + offset) / ONE⌋ exactly, for |value| ≤ ONE, 0 ≤ share ≤ ONE and 0 ≤ offset < ONE."""
    value_high, value_low = value >> _LIMB, value & _LIMB_MASK
    share_high, share_low = share >> _LIMB, share & _LIMB_MASK
    lowest = value_low * share_low + offset >> _LIMB
    middle = value_high * share_low + value_low * share_high + lowest
    return value_high * share_high + (middle >> _LIMB)


def variance(p: Array) -> Array:
    """p(1 − p), rounded down."""
    twice = p.astype(np.uint32) + p.astype(np.uint32)
    return high_product(twice, np.uint32(2 * ONE) - twice).astype(np.int32)
