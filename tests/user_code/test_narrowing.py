"""The faster ways to evaluate a user's code give what JAX itself does."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.algorithms.across_runs import AcrossRuns
from uedas_jax.algorithms.unit_steps import Steps
from uedas_jax.user_code.narrowing import Bounded, evaluate
from uedas_jax.user_code.tracing import trace

N = 300


def many_things(x):
    signs, blocks, real = 2 * x - 1, x.reshape(-1, 150), x.astype(np.float32)
    return [
        *(x.sum(), x.all(), x.any(), x.prod(), x.min(), x.max(), (1 - x).sum(), x[1:].sum(), x[:0].sum()),
        *(
            x.astype(bool).sum(),
            x.astype(np.float32).sum(),
            x.mean(),
            x.astype(np.float32).prod(),
            x.argmax(),
        ),
        *(x.sum(dtype=np.int8), x.astype(np.uint8) - 1, (200 * x).astype(np.int8), 127 * x + x, -(-128 * x)),
        *(x.sum() ** 5, x.sum() * x.sum() * 2**20 * 2**30, (x * 2**30).sum(), x * 2**30 * 2, abs(-128 * x)),
        *(
            jnp.cumprod(blocks, 1),
            jnp.cumprod(blocks, 0),
            jax.lax.cumprod(x, reverse=True),
            jnp.cumprod(x[:0]),
        ),
        *(blocks[x[0]] - blocks[5 * x[1]], x.at[x[:5] * 400].get(mode="fill") - 1, jnp.take(signs, 400 * x)),
        *(blocks.sum(1), blocks.sum(0), blocks.T @ blocks[:, 0], jnp.cumsum(signs), jnp.cumprod(x).sum()),
        *(signs.prod(), signs & 6, x ^ jnp.roll(x, 1), ~x, x << 9, signs // 2, signs % 3, x > -200, x == 256),
        *(jnp.where(x[0] > x[1], 1000, signs), jnp.minimum(x, -129), jnp.clip(70_000 * signs, -3, 40_000)),
        *(jnp.concatenate([x, 999 * x])[::-1], x[x[:5] * 200], jnp.sort(signs), (x.sum() == N) * 3.5),
        *(jax.lax.select_n(x + x[0], x, 2 * x, 300 * x), jax.lax.fori_loop(0, 3, lambda _, y: 9 * y, signs)),
        *(x.astype(bool).astype(np.int8).sum(), (2 * x).astype(bool), jnp.cumsum(100 * blocks, axis=0)),
        *(1 / -real, 1 / (real * (real - real[::-1])), (real - real[::-1]).sum(), real[::2] > real[1::2]),
        *((x * (2**24 + 1)).astype(np.float32) - real, (x * 2**23).astype(np.float32) + real + real),
    ]


def test_narrow_integers_give_the_same_values():
    x = np.concatenate([np.random.default_rng(0).integers(0, 2, (5, N)), np.ones((1, N)), np.zeros((1, N))])
    traced = trace(many_things, "it", (jax.ShapeDtypeStruct((N,), np.int32),), "")

    def narrowly(row):
        return traced(Bounded(row, (0, 1), row.sum(dtype=np.int16)))

    with jax.enable_x64(True):
        ours = jax.jit(jax.vmap(narrowly))(x.astype(np.int8))
        theirs = jax.jit(jax.vmap(many_things))(x.astype(np.int32))
    for index, (first, second) in enumerate(zip(ours, theirs, strict=True)):
        assert first.dtype == second.dtype and np.array_equal(first, second), index


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_short_sorts_are_stable_and_order_odd_values_as_jax_does(dtype):
    def sorts(values):
        return jnp.argsort(values), jnp.argsort(values, descending=True), jnp.sort(values)

    if np.issubdtype(dtype, np.floating):
        choices = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1 + np.finfo(dtype).eps, -1, -2.5]
    else:
        choices = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7]
    rows = np.random.default_rng(0).choice(np.array(choices, dtype), (20, 30))
    traced = trace(sorts, "it", (jax.ShapeDtypeStruct((30,), dtype),), "")
    with jax.enable_x64(True):
        ours, theirs = (jax.jit(jax.vmap(each))(rows) for each in (traced, sorts))
    for first, second in zip(ours, theirs, strict=True):
        assert first.dtype == second.dtype and np.array_equal(first, second, equal_nan=True)


def selections(x, fitness):
    order, (values, best) = jnp.argsort(-fitness), jax.lax.top_k(fitness, 9)
    chosen, bound = x[order[:18]], fitness[0]
    return [
        *(order, values, best, jnp.sort(x[:, 0]), jnp.argsort(x.sum(1)), jnp.argsort(fitness.astype("f4"))),
        *(
            chosen,
            chosen.mean(0),
            (100 * x - 1).sum(0),
            x[best.reshape(3, 3)],
            x[order[:0]].sum(0),
            x[:0].sum(0),
        ),
        *(
            x[fitness.argmin()],
            x[order[0] - 30],
            x[order[:2] + 99],
            x[np.array([3, 1])],
            x[:, order[:2] % 11],
        ),
        *(
            jnp.take(x, order + 5, 0),
            x[order[:11], np.arange(11)],
            (x[0] - x[1]) / 4,
            (x[0] * 999).astype("f2"),
        ),
        *(jnp.maximum(fitness, bound), jnp.minimum(abs(bound), fitness), jnp.clip(fitness, 0, 1)),
    ]


def test_the_forms_for_a_tile_of_runs_give_the_same_values():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (30, 11, 40), np.int32)
    fitness = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 1 + 2**-52, -1, -2.5], (30, 40))
    forms = jax.ShapeDtypeStruct((30, 11), np.int32), jax.ShapeDtypeStruct((30,), np.float64)
    traced = trace(selections, "it", forms, "")

    def across_runs(bits, words, fitness):
        given = Bounded(bits, (0, 1))
        found = evaluate(traced.jaxpr, traced.constants, (given, fitness), AcrossRuns(given, words))
        return [value.as_type(form.dtype) for value, form in zip(found, traced.results, strict=True)]

    with jax.enable_x64(True):
        words = np.packbits(x, axis=1, bitorder="little")
        ours = jax.jit(jax.vmap(across_runs, -1))(x.astype(np.int8), words, fitness)
        theirs = jax.jit(jax.vmap(selections, -1))(x, fitness)
    for index, (first, second) in enumerate(zip(map(np.array, ours), map(np.array, theirs), strict=True)):
        assert np.array_equal(first, second, equal_nan=True), index
        assert np.array_equal(np.signbit(first[first == 0]), np.signbit(second[first == 0])), index


@pytest.mark.parametrize(
    ("formula", "is_recognised"),
    [
        (lambda p, d, m: p + d / m, True),
        (lambda p, d, m: d * (1 / m) + p, True),
        (lambda p, d, m: p - 3 * -(d * 0.5) / m, True),
        (lambda p, d, m: p + (d > 0) * jnp.where(m > 1, -0.25, 1), True),
        (lambda p, d, m: p + 2 * d / m, False),
        (lambda p, d, m: d / m - p, False),
        (lambda p, d, m: p + m / (d + 0.0), False),
        (lambda p, d, m: p + d * p / m, False),
        (lambda p, d, m: p + (d / m).astype(np.float16), False),
    ],
)
def test_steps_of_one_size_are_recognised(formula, is_recognised):
    @dataclass(frozen=True)
    class Stepping(ue.EDA):
        m: float
        samples = 2

        def update(self, p, memory, x, fitness, key):
            return formula(p, x[0] - x[1], self.m), memory

    p, x, methods = np.array([0.25, 0.5, 0.75]), np.array([[1, 0, 1], [0, 1, 1]]), Stepping(7).traced(3)
    with jax.enable_x64(True):
        new, _ = methods.updated([np.float64(7)], p, (), x, None, np.zeros(2), jax.random.key(0))
        expected = formula(p, jnp.asarray(x[0] - x[1]), 7)
        assert isinstance(new, Steps) == is_recognised
        assert np.allclose(p + new.signs * new.size if is_recognised else new, expected, rtol=1e-14)
