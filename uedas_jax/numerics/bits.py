"""How a tile of runs is held in arrays. Step functions are written against `Layout`.

Loci come in groups of eight: locus 8g + k is bit k of the word of group g. The kinds of array are

    per run      [slots]
    words        [groups, slots]       one individual, padded with zeros
    per locus    [8, groups, slots]
    per sample   [samples, ...]        any of the above

A variable with r > 2 values is a group by itself, with its value as the word and r − 1 loci; see `values`.

A layout may hold more groups than n needs, or only some of them, as a thread of the GPU kernel does. So
step functions reach a problem's tables through `share`, and cross groups with the layout's methods.

Cells of different sizes may share a program. Its static n, and its numbers of samples or parents, are then
capacities, and `Layout.size` gives the true ones. What lies beyond them must not affect a run.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from uedas_jax.deferred import Array, jax, jnp, lax

Values = TypeVar("Values")  # an array, or a pytree of them

Sizes = dict[str, int]  # such as n and the number of samples, or their capacities

GROUP = 8
QUAD = 4  # so many variables with more values are drawn together
_MASKS = 1 << np.arange(GROUP, dtype=np.uint8)
_PLACES = np.arange(GROUP, dtype=np.int32)
_UNROLLED = 16
_BLOCK, _NARROW_BLOCK = 13, 8
NARROW = 32  # slots; up to here the compiler is told to unroll less, or it would leave no loop to vectorise
_WIDE = 128  # slots; the compiler unrolls a cheap loop of half as many, instead of vectorising it


def group_count(n: int, values: int = 2) -> int:
    return -(-n // GROUP) if values == 2 else -(-n // QUAD) * QUAD


def resized(values: Array, groups: int) -> Array:
    """[..., groups, slots], cut or padded with zeros."""
    padding = groups - values.shape[-2]
    return (
        jnp.pad(values, [(0, 0)] * (values.ndim - 2) + [(0, padding), (0, 0)])
        if padding > 0
        else values[..., :groups, :]
    )


def with_rows(table: NDArray, rows: int) -> NDArray:
    """A table [..., rows, 1], padded with zeros."""
    return np.pad(table, [(0, 0)] * (table.ndim - 2) + [(0, rows - table.shape[-2]), (0, 0)])


def to_loci(values: NDArray) -> NDArray:
    """[..., n] as a per-locus table [..., 8, groups, 1], padded with zeros."""
    n = values.shape[-1]
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -n % GROUP)])
    return np.ascontiguousarray(padded.reshape(*values.shape[:-1], -1, GROUP).swapaxes(-1, -2))[..., None]


def from_loci(values: NDArray, n: int) -> NDArray:
    """[..., 8, groups] as [..., n]."""
    return values.swapaxes(-1, -2).reshape(*values.shape[:-2], GROUP * values.shape[-1])[..., :n]


def to_words(x: NDArray, values: int = 2) -> NDArray:
    """Individuals [..., n] as uint8[..., groups]."""
    if values > 2:
        return np.pad(x.astype(np.uint8), [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % QUAD)])
    return np.packbits(x.astype(bool), axis=-1, bitorder="little")


def from_words(words: NDArray, n: int, values: int = 2) -> NDArray:
    return words[..., :n] if values > 2 else np.unpackbits(words, axis=-1, count=n, bitorder="little")


@dataclass(frozen=True)
class Layout:
    """The layout under XLA, which keeps values in the narrowest type that holds them."""

    n: int
    on_cpu: bool = False
    values: int = field(default=2, kw_only=True)  # of each variable
    sizes: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False, kw_only=True)

    @property
    def bundle(self) -> int:
        """So many consecutive groups are held together, to share their random numbers."""
        return 1 if self.values == 2 else QUAD

    def size(self, name: str, capacity: int) -> Array | int:
        """The traced size of this name, or the capacity if the program has no other."""
        return self.sizes.get(name, capacity)

    @property
    def length(self) -> Array | int:
        return self.size("n", self.n)

    def is_held(self, name: str, capacity: int) -> Array | bool:
        """[capacity, 1]: whether each sample, or parent, is within the size of this name."""
        return self.sample_index(capacity) < self.sizes[name] if name in self.sizes else True

    @property
    def groups(self) -> int:
        return group_count(self.n, self.values)

    @property
    def places(self) -> int:
        """The loci of a group."""
        return GROUP if self.values == 2 else self.values - 1

    def integer_type(self, largest: int) -> type[np.signedinteger]:
        """A signed type for values up to `largest` in size."""
        return np.int8 if largest < 2**7 else np.int16 if largest < 2**15 else np.int32

    def keep(self, values: Values) -> Values:
        """Store `values` once. XLA would otherwise compute them again for each reader."""
        return lax.optimization_barrier(values)

    def group_index(self) -> Array:
        return lax.broadcasted_iota(np.int32, (self.groups, 1), 0)

    def share(self, table: Array) -> Array:
        """The rows of a table [..., groups of n, 1] for the groups that are held here."""
        return resized(table, self.groups)

    def whole(self, words: Array) -> Array:
        """The words of just the groups of n."""
        return resized(words, group_count(self.n, self.values))

    def map_samples(self, function: Callable[..., Array], *per_sample: Array) -> Array:
        """`function(*per_sample)`, where it treats each sample on its own and crosses no groups."""
        return function(*per_sample)

    def map_whole(self, function: Callable[["Layout", Array], Array], words: Array) -> Array:
        """Likewise `function(layout, whole words)`, which may cross groups with that layout."""
        return function(self, self.whole(words))

    def place_index(self) -> Array:
        return lax.broadcasted_iota(np.int32, (self.places, 1, 1), 0)

    def locus_index(self) -> Array:
        """Per locus, the position of its variable."""
        if self.values > 2:
            return self.group_index()[None]
        return GROUP * self.group_index() + self.place_index()

    def is_real(self) -> Array:
        """Per locus, whether it is not padding."""
        return self.locus_index() < self.length

    def sample_index(self, count: int) -> Array:
        """0 … count − 1, as per-sample, per-run values."""
        return lax.broadcasted_iota(np.int32, (count, 1), 0)

    def spread(self, per_run: Array) -> Array:
        """Per-run values, made to broadcast against words."""
        return per_run[..., None, :]

    def count_ones(self, words: Array) -> Array:
        return lax.population_count(words)

    def over_groups(self, operation: str, values: Array) -> Array:
        """Reduce words, or values shaped like them, to per-run values.

        The operation is "add", "min", "max", or "any", whose result is zero just if all values are.
        """
        return self.keep(self._reduce(operation, values, values.ndim - 2))

    def over_samples(self, operation: str, values: Array) -> Array:
        return self._reduce(operation, values, 0)

    def over_loci(self, operation: str, values: Array) -> Array:
        return self.over_groups(operation, self.keep(self._reduce(operation, values, 0)))

    def from_pairs(
        self, draw: Callable[..., Array], inputs: tuple[Array | tuple[Array, ...], ...], samples: int
    ) -> Array:
        """The words of each sample, where `draw(*inputs)` has two samples in the lowest bytes of a uint32.

        A hash is one long chain of instructions, so a CPU idles unless it has two at hand. There, each
        element is drawn together with one from the other half of the slots or of the groups.
        """
        groups, slots = self.groups, max(values.shape[-1] for values in jax.tree.leaves(inputs))
        if groups * slots <= GROUP and samples <= 2:
            pair = self.keep(draw(*inputs))
            return jnp.concatenate([pair >> GROUP * i for i in range(samples)]).astype(np.uint8)
        by_slots = slots % _WIDE == 0
        if (
            not self.on_cpu
            or not (by_slots or groups % 2 == 0 or groups > GROUP)
            or groups * slots < _WIDE // 4
        ):
            return self._bytes(self.keep(draw(*inputs).astype(np.uint16)), (1,), slots)[:samples]
        axis, length = (-1, slots) if by_slots else (-2, groups)
        size = -(-length // 2)

        def half(start: int) -> Array:
            def own(values: Array) -> Array:
                is_split = values.ndim >= -axis and values.shape[axis] > 1
                return lax.slice_in_dim(values, start, start + size, axis=axis) if is_split else values

            return draw(*jax.tree.map(own, inputs))

        packed = self.keep(half(0) | half(length - size) << 16)
        if length % 2 == 0:
            return self._bytes(packed, (1, 3 if by_slots else 2), slots)[:samples]
        halves = packed[:, : size - 1], packed >> 16  # they share a group
        return self.keep(jnp.concatenate([self._bytes(part, (1,), slots) for part in halves], 1))[:samples]

    def _bytes(self, packed: Array, axes: tuple[int, ...], slots: int) -> Array:
        """Each byte of `packed` on its own, counted along these new axes, the fastest first."""
        packed = jnp.expand_dims(packed, axes)
        shape = [2 if axis in axes else 1 for axis in range(packed.ndim)]
        shift = sum(lax.broadcasted_iota(packed.dtype, shape, axis) << 3 + i for i, axis in enumerate(axes))
        # Within one loop, the reshape would make every index a division.
        words = self.keep((packed >> shift).astype(np.uint8))
        return self.keep(words.reshape(2 * len(packed), -1, slots))

    def tally(self, words: Array) -> Array:
        """For each locus, how many of these samples have a one."""
        if self.values > 2:
            kind = self.integer_type(self.places)
            ones = words[:, None].astype(kind) > self.place_index().astype(kind)
        elif words.size <= GROUP:  # one vector, in which narrow types only add conversions
            return self._reduce("add", words[:, None].astype(np.int32) >> _PLACES[:, None, None] & 1, 0)
        else:
            ones = words[:, None] & _MASKS[:, None, None] != 0
        total = self._reduce("add", ones.astype(self.integer_type(len(words))), 0)
        return total if len(words) == 1 else self.keep(total)

    def unpack(self, words: Array) -> Array:
        """Words [..., groups, slots] as individuals, uint8[..., n, slots]."""
        if self.values > 2:
            return words[..., : self.n, :]
        bits = self.keep((words[..., None, :] & _MASKS[:, None] != 0).astype(np.uint8))
        return bits.reshape(*words.shape[:-2], -1, words.shape[-1])[..., : self.n, :]

    def _reduce(self, operation: str, values: Array, axis: int) -> Array:
        length, join = values.shape[axis], getattr(lax, operation.replace("any", "bitwise_or"))
        if length <= _UNROLLED and axis == 0:
            return functools.reduce(join, (values[i] for i in range(length)))
        block = _NARROW_BLOCK if values.shape[-1] <= NARROW else _BLOCK
        if length <= block or not self.on_cpu or math.prod(values.shape[axis + 1 :]) == 1:
            return _reduce_at_once(operation, values, axis)
        # The CPU compiler vectorises across runs only if it can unroll the reduction, so go in blocks.
        blocks = -(-length // block)
        size = length // blocks
        head = lax.slice_in_dim(values, 0, blocks * size, axis=axis)
        head = head.reshape(*values.shape[:axis], blocks, size, *values.shape[axis + 1 :])
        total = self._reduce(operation, self.keep(_reduce_at_once(operation, head, axis + 1)), axis)
        if blocks * size == length:
            return total
        return join(
            total, self._reduce(operation, lax.slice_in_dim(values, blocks * size, length, axis=axis), axis)
        )


def _reduce_at_once(operation: str, values: Array, axis: int) -> Array:
    if operation == "add":
        return jnp.sum(values, axis, dtype=values.dtype)
    if operation == "any":
        return lax.reduce_or(values, (axis,))
    return getattr(jnp, operation)(values, axis)
