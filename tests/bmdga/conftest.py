import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.bmdga.polynomials import Polynomial


class Enumeration:
    """Equation (3), summed over every string. `fitness` maps [strings, n] bits to values."""

    def __init__(self, fitness, n, gene_size):
        self.genes, self.gene_size = -(-n // gene_size), gene_size
        self.alleles = np.array(list(itertools.product(range(2**gene_size), repeat=self.genes)))
        self.strings = np.array(list(itertools.product((0, 1), repeat=self.genes * gene_size)))[:, :n]
        self.values = fitness(self.strings)
        self.has = self.alleles[:, :, None] == np.arange(2**gene_size)

    def probabilities(self, psi):
        return psi[np.arange(self.genes), self.alleles].prod(axis=1)

    def mean(self, psi):
        return self.probabilities(psi) @ self.values

    def step(self, psi):
        return np.tensordot(self.probabilities(psi) * self.values, self.has, 1) / self.mean(psi)

    def random_state(self, seed):
        return np.random.default_rng(seed).dirichlet(np.full(2**self.gene_size, 3), self.genes)


@pytest.fixture(scope="session")
def enumeration():
    return Enumeration


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parents[1] / "reference" / "bmdga.json").read_text())


@pytest.fixture(scope="session")
def signed_graph():
    def make(n, p, seed=0, hub=False):
        rng = np.random.default_rng(seed)
        has_edge = rng.random((n, n)) < p
        has_edge[0] |= hub
        matrix = np.triu(has_edge * rng.integers(-2, 6, (n, n)), 1)
        return ue.Graph.from_matrix(matrix + matrix.T)

    return make


@pytest.fixture(scope="session")
def cubic():
    """A random cubic on 7 bits, and its values shifted to a minimum of at least 0, computed apart."""

    def make(seed):
        rng = np.random.default_rng(seed)
        monomials = [bits for degree in range(4) for bits in itertools.combinations(range(7), degree)]
        terms = dict(zip(monomials, rng.integers(-3, 5, len(monomials)).tolist(), strict=True))

        def shifted(strings):
            values = np.array([sum(w for bits, w in terms.items() if all(x[list(bits)])) for x in strings])
            return values - min(0, values.min())

        return Polynomial(7, terms), shifted

    return make
