"""One pass over the vertices, by the annealer or by the discrete network, for a CPU.

Each vertex holds a mean spin x in [−1, 1] and a sample s = ±1 drawn around it. In its turn

    x ← clip(x − η (Σ w s / σ + T x + c s)),    s ← sign(x − noise),

where the sum is over its neighbours' latest samples and σ is about the spread of that sum. The term
c s cancels the echo of its own sample in those neighbours. T falls and the noise fades. Taking vertices in
turn needs about half the steps of moving them together, and no mode of the spectrum can make it unstable.

`spins` is int16[vertices, lanes], with a run in each lane. An entry is 8y, plus 1 if s is up, where
y = −x σ/2η is x in the units of the field. Being whole, it does not depend on the number of lanes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from uedas_jax.graphs.neighbours import CHUNK
from uedas_jax.maxcut.replicas import between
from uedas_jax.maxcut.tables import Tables, Vertex
from uedas_jax.numerics import streams
from uedas_jax.numerics.fixed_point import high_product
from uedas_jax.xla.loops import at, put
from uedas_jax.xla.native import stored

# From the first step to the last. Fitted on G11, G14, G22, G43, pw05_100.0 and some generated graphs.
_TEMPERATURE, _COOLING_POWER = (0.94, -0.35), 1.17
_STEP_SIZE = 1.05, 1.8
_NOISE = 0.43, 0.18

_SIDES, _RUN_WORDS, _VERTEX_WORDS = np.arange(3, dtype=np.uint32)  # the uses of a key


class Runs(NamedTuple):
    """The runs in the lanes."""

    key: jax.Array  # uint32[2], the same for a whole round
    numbers: jax.Array  # uint32[lanes]
    loudness: jax.Array
    steps: jax.Array


def random_sides(runs: Runs, vertices: int) -> jax.Array:
    """uint32[vertices], with a bit for each lane. The lanes lie within one aligned group of 32 runs."""
    first, counter = runs.numbers[0], jnp.arange(vertices, dtype=jnp.uint32)
    return streams.draw(jnp.asarray(runs.key), _SIDES, first >> 5, counter)[0] >> (first & 31)


class Noise(NamedTuple):
    """A pass's noise: a · u + b mod 2¹⁶, with u drawn for each vertex, and odd a and b for each run.

    Through u, a run's noise is exactly uniform and independent over all its vertices and steps, and
    through b, a vertex's noise is exactly independent over all runs. Drawing every value anew would
    cost more than the rest of a pass over a sparse graph.
    """

    factors: jax.Array  # int16[lanes]
    offsets: jax.Array
    words: jax.Array  # uint32[vertices / 2]

    @classmethod
    def drawn(cls, runs: Runs, step: jax.Array, vertices: int) -> "Noise":
        key, step = jnp.asarray(runs.key), step.astype(jnp.uint32)
        own = stored(streams.draw(key, _RUN_WORDS, step, runs.numbers)[0])
        words = streams.draw(key, _VERTEX_WORDS, step, jnp.arange(vertices // 2, dtype=jnp.uint32))[0]
        return cls((own | 1).astype(jnp.int16), (own >> 16).astype(jnp.int16), stored(words))

    def at(self, vertex: jax.Array) -> jax.Array:
        shared = (at(self.words, vertex >> 1) >> (vertex & 1) * 16).astype(jnp.int16)
        return self.factors * shared + self.offsets


def annealing_pass(spins: jax.Array, tables: Tables, runs: Runs, step: jax.Array) -> jax.Array:
    time = step.astype(jnp.float32) / jnp.maximum(runs.steps - 1, 1).astype(jnp.float32)
    size, temperature = between(_STEP_SIZE, time), between(_TEMPERATURE, time**_COOLING_POWER)
    schedule = jnp.stack([size * temperature, size, 1 / size, between(_NOISE, time)])
    *numbers, fading = stored((schedule * 2**14).astype(jnp.int16))
    factors, offsets, words = Noise.drawn(runs, step, len(spins))
    amplitudes = high_product(runs.loudness, fading) << 4
    # One array, since every further one slows each turn of the loop.
    rows = stored(jnp.stack(jnp.broadcast_arrays(*numbers, amplitudes, factors, offsets)))

    def visit(number: jax.Array, spins: jax.Array) -> jax.Array:
        cooling, step_size, inverse_step_size, amplitudes, factors, offsets = rows
        vertex, own = Vertex(*_row(tables.vertices, number)), _row(spins, number)
        narrow = Vertex(*(value.astype(jnp.int16) for value in vertex))
        inertia = (
            np.int16(2**11) - high_product(narrow.haste, cooling) - high_product(narrow.warmth, step_size)
            << 2
        )
        total = high_product(own, inertia) + _is_up(own) * (2 * narrow.echo) - narrow.echo
        if tables.is_wide:
            field = _field(spins, tables, vertex, own) >> vertex.shift
            total += jnp.clip(field, -(2**14), 2**14).astype(jnp.int16)
        else:
            total = _add_neighbours(total - narrow.narrow_half_sum, spins, tables, vertex)
        limit = high_product(narrow.reach, inverse_step_size)
        total = lax.clamp(-limit, total, limit)
        noise = high_product(high_product(Noise(factors, offsets, words).at(number), amplitudes), limit << 4)
        return put(spins, total << 3 | (total < noise).astype(jnp.int16), number)

    return lax.fori_loop(np.uint32(0), tables.n, visit, spins)


def network_pass(spins: jax.Array, tables: Tables) -> jax.Array:
    """Each vertex in turn changes sides if that gains more than the rounding of its weights can explain."""

    def visit(number: jax.Array, spins: jax.Array) -> jax.Array:
        vertex, own = Vertex(*_row(tables.vertices, number)), _row(spins, number)
        field = _field(spins, tables, vertex, own)
        is_up = jnp.where(jnp.abs(field) > vertex.rounded, (field < 0).astype(jnp.int16), _is_up(own))
        return put(spins, is_up, number)

    return lax.fori_loop(np.uint32(0), tables.n, visit, spins)


def _field(spins: jax.Array, tables: Tables, vertex: Vertex, own: jax.Array) -> jax.Array:
    """Σ w s / 2, as int32."""
    return _add_neighbours(jnp.full(own.shape, -vertex.half_sum), spins, tables, vertex)


def _add_neighbours(total: jax.Array, spins: jax.Array, tables: Tables, vertex: Vertex) -> jax.Array:
    """Adds the weights of the neighbours that are up; to an int16 total, their upper halves."""

    def add_chunk(chunk: jax.Array, total: jax.Array) -> jax.Array:
        words = list(_row(tables.chunks, chunk))
        weights = ((word >> 32 - 8 * total.itemsize).astype(total.dtype) for word in words[CHUNK:])
        a, b, c, d = (
            _is_up(_row(spins, neighbour)).astype(total.dtype) * weight
            for neighbour, weight in zip(words[:CHUNK], weights, strict=True)
        )
        return total + ((a + b) + (c + d))

    return lax.fori_loop(vertex.first_chunk, vertex.end_chunk, add_chunk, total)


def _is_up(spins: jax.Array) -> jax.Array:
    # Two of these bits are always 0. If the compiler knew, it would branch rather than multiply.
    return spins & 7


def _row(table: jax.Array | np.ndarray, index: jax.Array) -> jax.Array:
    # The mask changes nothing, and spares the check of the bounds.
    return at(jnp.asarray(table), index.astype(jnp.uint32) & np.uint32(len(table) - 1))
