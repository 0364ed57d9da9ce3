"""A certified upper bound on the maximum cut, from the Goemans–Williamson relaxation.

The cut of spins s is Σw/2 − s·Ws/4. If W + diag(y) is positive semidefinite then −s·Ws ≤ Σy, so no cut
exceeds Σw/2 + Σy/4. Unit vectors that nearly solve the relaxation suggest y, and a Cholesky factorisation
proves it: a poor suggestion makes the bound looser, never wrong.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np
import optax
from jax import lax
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from uedas_jax.checks import InputError
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.products import DenseMatrix, SparseMatrix, product_matrix
from uedas_jax.maxcut.contraction import contract
from uedas_jax.maxcut.settings import check_graph
from uedas_jax.numerics import streams
from uedas_jax.scheduler.devices import Fallback, worker_devices, working_on
from uedas_jax.xla.options import compiler_options

Descent = tuple[jax.Array, optax.OptState]  # the unit vectors, and Adam's memory

MAX_BAND = 2**27  # numbers in the factorisation: 1 GiB, or any graph of up to 11,585 vertices
_RANK = 32
_STEPS, _STEPS_A_CALL = 1500, 50
_ADAM = optax.adam(optax.cosine_decay_schedule(0.05, _STEPS, exponent=2), b1=0.95, b2=0.99, eps=1e-20)
_FIRST_SHIFT = 2.0**-16  # of each vertex's total weight
_ROUNDING = 1e-9  # of Σ|w|; far more than all rounding outside the factorisation


def maxcut_bound(graph: Graph) -> int | float:
    """A number that no cut of the graph exceeds."""
    return prepare_bound(graph)()


def prepare_bound(graph: Graph) -> Callable[[], int | float]:
    """Refuses a graph that is too large at once, and returns the function that does the long work."""
    check_graph(graph)
    core, *_, offset = contract(graph)
    matrix, unit = _banded(core)

    def bound() -> int | float:
        relaxed = offset + _ROUNDING * np.abs(graph.weights).sum().item()
        if core.n:
            relaxed += unit * (matrix.sum() + _proved_sum(matrix, _multipliers(matrix))) / 4
        all_positive = np.maximum(graph.weights, 0).sum().item()
        if graph.weights.dtype.kind == "i":
            return min(math.floor(relaxed), all_positive)
        return float(min(relaxed, all_positive * (1 + _ROUNDING)))

    return bound


def _banded(core: Graph) -> tuple[csr_array, float]:
    """The matrix in units of its largest weight, and with its entries near the diagonal; and that unit."""
    if not core.n:
        return core.to_matrix(), 1.0
    unit = float(np.abs(core.weights).max())
    matrix = replace(core, weights=core.weights / unit).to_matrix()  # scipy's 1/unit may overflow
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    matrix = matrix[order][:, order]
    if (size := core.n * (_bandwidth(matrix) + 1)) > MAX_BAND:
        raise InputError(
            f"proving a bound for this graph needs {size / 2**27:,.1f} GiB and the limit is 1 GiB, "
            "enough for any graph of 11,585 vertices; leave out --bound"
        )
    return matrix, unit


def _bandwidth(matrix: csr_array) -> int:
    return int(np.subtract(*matrix.tocoo().coords).max())


def _multipliers(matrix: csr_array) -> NDArray:
    """y_i = −v_i · Σ_j w_ij v_j for unit vectors v that nearly minimise Σ w v·v."""
    rows, columns = np.ogrid[: matrix.shape[0], :_RANK]
    words = streams.draw(np.zeros(2, np.uint32), rows.astype(np.uint32), columns.astype(np.uint32))[0]

    def descended(device: jax.Device) -> NDArray:
        with working_on(device, x64=False):
            weights = jax.device_put(product_matrix(matrix, np.float32, device), device)
            descend = jax.jit(_descend, compiler_options=compiler_options(device))
            state = _start(streams.uniform(words) - np.float32(0.5))
            for _ in range(_STEPS // _STEPS_A_CALL):
                state = jax.block_until_ready(descend(state, weights))  # short calls keep Ctrl-C prompt
            return np.asarray(state[0], np.float64)

    vectors = Fallback().attempt(lambda: descended(worker_devices()[0]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.nan_to_num(-(vectors * (matrix @ vectors)).sum(axis=1))


def _normalised(vectors: jax.Array) -> jax.Array:
    return vectors * lax.rsqrt((vectors * vectors).sum(axis=1, keepdims=True))


@jax.jit
def _start(vectors: jax.Array) -> Descent:
    return _normalised(vectors), _ADAM.init(vectors)


def _descend(state: Descent, matrix: DenseMatrix | SparseMatrix) -> Descent:
    def step(_: jax.Array, state: Descent) -> Descent:
        vectors, memory = state
        fields = matrix.times(vectors)
        moves, memory = _ADAM.update(fields - vectors * (vectors * fields).sum(axis=1, keepdims=True), memory)
        return _normalised(vectors + moves), memory

    return lax.fori_loop(0, _STEPS_A_CALL, step, state)


def _proved_sum(matrix: csr_array, multipliers: NDArray) -> float:
    """Σy for a y at or above these multipliers with W + diag(y) positive semidefinite."""
    lower, width, degrees = sparse.tril(matrix, format="coo"), _bandwidth(matrix), abs(matrix).sum(axis=1)
    band, shift = np.zeros((width + 1, len(degrees)), order="F"), _FIRST_SHIFT
    while shift < 2:
        diagonal = multipliers + shift * degrees
        band[0], band[1:] = diagonal, 0
        band[lower.row - lower.col, lower.col] = lower.data
        try:
            linalg.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        except linalg.LinAlgError:
            shift *= 4
        else:
            # The computed factor is exact for a matrix whose entries in the band differ by at most about
            # (width + 2) · 2⁻⁵³ · √(y_i y_j). Twice that allowance covers the terms of higher order.
            return float(diagonal.sum() * (1 + (2 * width + 1) * (width + 2) * 2.0**-52))
    return float(degrees.sum())  # diagonal dominance
