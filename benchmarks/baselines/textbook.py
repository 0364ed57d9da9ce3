"""The cGA and PBIL on OneMax as most would first write them in JAX: `vmap` of `while_loop`."""

import functools

import jax
import jax.numpy as jnp
from jax import lax


def _winners_and_losers(key, p, pairs):
    first, second = jax.random.uniform(key, (2, pairs, len(p))) < p
    first_wins = (first.sum(1) >= second.sum(1))[:, None]
    return jnp.where(first_wins, first, second), jnp.where(first_wins, second, first)


def _iterations(runs, start, is_open, update):
    def one_run(key):
        def step(carried):
            state, t = carried
            return update(jax.random.fold_in(key, t), state), t + 1

        return lax.while_loop(lambda carried: is_open(carried[0]).any(), step, (start, 0))[1]

    return jax.vmap(one_run)(jax.random.split(jax.random.key(0), runs))


@functools.partial(jax.jit, static_argnums=(0, 2))
def cga(n, m, runs):
    """The iterations of each run."""

    def update(key, counts):
        winner, loser = _winners_and_losers(key, counts / m, 1)
        return counts + winner[0] - loser[0]

    return _iterations(runs, jnp.full(n, m // 2), lambda counts: (counts > 0) & (counts < m), update)


@functools.partial(jax.jit, static_argnums=(0, 2))
def pbil(n, alpha, runs):
    def update(key, p):
        return p + alpha * (_winners_and_losers(key, p, 5)[0].mean(0) - p)

    return _iterations(runs, jnp.full(n, 0.5), lambda p: (p >= 1e-5) & (p <= 1 - 1e-5), update)
