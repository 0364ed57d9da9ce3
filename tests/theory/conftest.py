import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import uedas_jax as ue


@pytest.fixture(scope="session")
def reference():
    return json.loads((Path(__file__).parents[1] / "reference" / "eda.json").read_text())


@pytest.fixture(scope="session")
def tabulated():
    """Builds the problem whose fitness at individual i is table[i]."""

    def build(table, optimum=None):
        n, values = len(table).bit_length() - 1, np.array(table)
        return ue.Custom(lambda x: jnp.asarray(values)[x @ (1 << jnp.arange(n))], n, optimum)

    return build


@pytest.fixture(scope="session")
def monotone(tabulated):
    """Builds a problem with Property 1 in which each individual is `rises[i]` above its best predecessor."""

    def build(rises):
        n, table = len(rises).bit_length() - 1, [0]
        for i in range(1, len(rises)):
            table.append(rises[i] + max(table[i ^ 1 << j] for j in range(n) if i >> j & 1))
        return tabulated(table)

    return build
