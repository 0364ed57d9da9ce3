"""Counter-based random numbers: Philox-4x32 (Salmon, Moraes, Dror and Shaw, SC 2011).

Every draw is a pure function of a 64-bit key and a 128-bit counter, so that NumPy, XLA and a GPU kernel
compute the same bits.
"""

import enum
import hashlib
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.deferred import Array, lax

# Raise this with any change that alters a run: stored results of different versions are never mixed.
STREAM_VERSION = 2

ROUNDS = 7  # the fewest with which its authors found it to pass TestU01
_KEY_ROUNDS = 10
_KEYS_AT_ONCE = 2**14  # as many as keep NumPy's temporaries in the cache
_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ZERO = np.uint32(0)

Words = TypeVar("Words", NDArray, Array)  # uint32, on the host or on a device


class Purpose(enum.IntEnum):
    """Keeps apart the streams that one seed and one index give to different jobs."""

    RUN = 0
    GRAPH = 1
    FLOW = 2
    NETWORK = 3
    POPULATION = 4
    REPLICA = 5
    RARE_EVENT = 6


def wide_product(words: Words, factor: np.uint32) -> tuple[Words, Words]:
    """The high and the low word."""
    if isinstance(words, np.ndarray | np.generic):
        product = words.astype(np.uint64) * np.uint64(factor)
        return (product >> np.uint64(32)).astype(np.uint32), product.astype(np.uint32)
    return lax.mulhi(words, factor), words * factor


def philox(
    key: Sequence[Words | np.uint32],
    counter: Sequence[Words | np.uint32],
    rounds: int = ROUNDS,
    multiply: Callable[[Words, np.uint32], tuple[Words, Words]] = wide_product,
) -> tuple[Words, Words, Words, Words]:
    """Four random words from two key words and four counter words, which broadcast together."""
    a, b, c, d = cast("Sequence[Words]", counter)
    for i in range(rounds):
        with np.errstate(over="ignore"):
            low, high = (
                word + np.uint32(i * step % 2**32) for word, step in zip(key, _KEY_STEPS, strict=True)
            )
        (a_high, a_low), (c_high, c_low) = multiply(a, _MULTIPLIERS[0]), multiply(c, _MULTIPLIERS[1])
        a, b, c, d = c_high ^ (b ^ low), c_low, a_high ^ (d ^ high), a_low
    return a, b, c, d


def draw(key: Words, *counter: Words | np.uint32) -> tuple[Words, Words, Words, Words]:
    """Four random words from a job's key words [2, ...] and up to four counter words."""
    return philox((key[0], key[1]), [counter[i] if i < len(counter) else _ZERO for i in range(4)])


def job_key(
    seed: Sequence[Words], index: Sequence[Words], purpose: Purpose, subindex: Words | np.uint32 = _ZERO
) -> tuple[Words, Words]:
    """From the low and the high word of a seed and of an index."""
    return philox(seed, (index[0], index[1], subindex, np.uint32(purpose)), _KEY_ROUNDS)[:2]


def job_keys(seed: ArrayLike, index: ArrayLike, purpose: Purpose, subindex: ArrayLike = 0) -> NDArray:
    """The uint32[jobs, 2] keys of the jobs with these 64-bit seeds and indices and 32-bit subindices."""
    seeds, indices, subindices = np.broadcast_arrays(
        *(np.atleast_1d(np.asarray(value, np.uint64)) for value in (seed, index, subindex))
    )
    keys = np.empty((len(seeds), 2), np.uint32)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        part = slice(start, start + _KEYS_AT_ONCE)
        given = _halves(seeds[part]), _halves(indices[part]), purpose, subindices[part].astype(np.uint32)
        keys[part, 0], keys[part, 1] = job_key(*given)
    return keys


def derived_seed(seed: int, label: str) -> int:
    """An unrelated seed for the part of a study with this label. It has 48 bits, so spreadsheets keep it."""
    return int.from_bytes(hashlib.sha256(f"{seed} {label}".encode()).digest()[:6])


def _halves(values: NDArray) -> tuple[NDArray, NDArray]:
    return values.astype(np.uint32), (values >> np.uint64(32)).astype(np.uint32)


def uniform(word: Words) -> Words:
    """A float32 in [0, 1) from the top 24 bits of a word."""
    return (word >> np.uint32(8)).astype(np.int32).astype(np.float32) * np.float32(2**-24)
