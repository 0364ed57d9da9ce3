"""Ahn and Ramakrishna's persistent elitist cGA: one new sample challenges the best so far.

uedas run experiments/elitist_cga.py:ElitistCGA --m 100 --n 100 --border 1/n
"""

from dataclasses import dataclass

import jax.numpy as jnp

import uedas_jax as ue


@dataclass(frozen=True)
class ElitistCGA(ue.EDA):
    m: float
    samples = 1
    keeps_fitness = True

    def init(self, n):
        return jnp.zeros(n, jnp.int32), -jnp.inf

    def update(self, p, memory, x, fitness, key):
        (elite, best), wins = memory, fitness[0] > memory[1]
        step = jnp.where(best == -jnp.inf, 0, jnp.where(wins, 1, -1)) * (x[0] - elite)
        return p + step / self.m, (jnp.where(wins, x[0], elite), jnp.maximum(best, fitness[0]))
