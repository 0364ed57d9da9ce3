"""Baluja's PBIL: learn from the best sample, then shift a few frequencies towards a random bit.

uedas run experiments/mutating_pbil.py:MutatingPBIL --n 100 --stop optimum
"""

from dataclasses import dataclass

import jax

import uedas_jax as ue


@dataclass(frozen=True)
class MutatingPBIL(ue.EDA):
    alpha: float = 0.1
    samples: int = 10
    mutation: float = 0.02
    shift: float = 0.05
    ordinal = True

    def update(self, p, memory, x, fitness, key):
        p += self.alpha * (x[fitness.argmax()] - p)
        u = jax.random.uniform(key, p.shape)
        return p + (u < self.mutation) * self.shift * ((u < self.mutation / 2) - p), memory
