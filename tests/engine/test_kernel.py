"""The kernel's thread code, interpreted, gives XLA's runs."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import uedas_jax as ue
from uedas_jax.engine import kernel, verification
from uedas_jax.xla.threads.unrolling import unroll

pytestmark = pytest.mark.filterwarnings("error::uedas_jax.BackendWarning", "ignore::uedas_jax.CutOffWarning")

FINAL = ue.Record(final_frequencies=True)
BEST = ue.Record(final_frequencies=True, best=True, border_hits=True)
CURVES = ue.Record(best_at=[1, 2, 3, 8, 40], variance_at=[0, 1, 9], frequencies_at=[4, 5, 10**6])
WEIGHTS = [3, -2, 0, 2**40, 5, -6, 7, 8, 1 - 2**40, 4]
GRAPH = ue.Graph.from_edges([(i, j, (i - j) % 5 - 1) for i in range(11) for j in range(i)])
BORDERS = {"border": "1/n"}


@pytest.mark.parametrize(
    ("algorithm", "problem", "record", "stop", "threads"),
    [
        (ue.CGA(4), ue.OneMax(20), FINAL, "converged", 1),
        (ue.CGA(40_000), ue.Flat(33), FINAL, "budget", 8),
        (ue.CGA(300, **BORDERS), ue.BinVal(6000), FINAL, "budget", 128),
        (ue.CGA(3.5, **BORDERS), ue.MaxCut(GRAPH, 30), BEST, "optimum", 2),
        (ue.PBIL(0.6, ue.Tournament(2)), ue.Linear(WEIGHTS), FINAL, "optimum", 2),
        (ue.PBIL(0.3, ue.Truncation(2, 5), **BORDERS), ue.Jump(9, 2), CURVES, "budget", 1),
        (ue.PBIL(0.3, ue.Tournament(1), **BORDERS), ue.BitFlipNoise(ue.Cliff(17), 0.1), BEST, "optimum", 4),
        (ue.MMAS(1), ue.DeceptiveLeadingBlocks(12), CURVES, "budget", 2),
        (ue.UMDA(3, 7, **BORDERS), ue.MaxCut(GRAPH, 30), BEST, "budget", 4),
        (ue.UMDA(9, 32, **BORDERS), ue.Trap(12, 3), FINAL, "optimum", 2),
        (ue.UMDA(2, 3, **BORDERS), ue.BitFlipNoise(ue.Trap(35, 5), 0.1), BEST, "budget", 8),
        (ue.UMDA(2, 3, **BORDERS), ue.BinVal(41), BEST, "budget", 8),
        (ue.MMAS(0.5), ue.GaussianNoise(ue.LeadingOnes(19), 0.7), BEST, "optimum", 4),
        (ue.CGA(7), ue.GOneMax(1, values=7), FINAL, "converged", 1),
        (ue.CGA(3.5, border="1/n"), ue.LeadingOnes(14, values=3), BEST, "optimum", 2),
        (ue.UMDA(2, 3, border=0.1), ue.GaussianNoise(ue.OneMax(7, values=50), 1), FINAL, "budget", 8),
    ],
    ids=repr,
)
def test_the_kernel_gives_the_runs_of_xla(monkeypatch, algorithm, problem, record, stop, threads):
    monkeypatch.setattr(kernel, "_LANES", (threads,))
    monkeypatch.setattr(kernel, "_THREADS_TO_FILL_A_GPU", 0)
    monkeypatch.setattr(verification, "_CHECKED_ITERATIONS", 2)
    options = {"record": record, "stop": stop, "max_evaluations": 61}
    xla, ours = (ue.simulate(algorithm, problem, 16, backend=name, **options) for name in ("auto", "kernel"))
    assert (xla.backend, ours.backend) == ("xla", "kernel")
    for name, values in vars(xla).items():
        assert not isinstance(values, np.ndarray) or np.array_equal(values, getattr(ours, name)), name


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32])
def test_each_operation_is_unrolled_with_its_overflows(dtype):
    def results(a, b):
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        values = [a + b, a - b, a * b, -a, ~a, a & b, a | b, a ^ b, jnp.minimum(a, b), jnp.maximum(a, b)]
        values += [a < b, a <= b, a > b, a >= b, a == b, ~(a != b), lax.population_count(a)]
        values += [shift(a, by) for shift in shifts for by in (b, b & 7)]
        values += [a.astype(other) for other in (bool, np.int8, np.uint16)]
        values += [lax.mulhi(a, b), lax.clz(a)] if a.dtype.itemsize == 4 else []
        return jnp.stack([value.astype(np.int32) for value in values])

    limits, one = np.iinfo(dtype), np.zeros((), dtype)
    edges = np.array([limits.min, limits.min + 1, 0, 1, 5, 31, 32, 77, limits.max // 3, limits.max], dtype)
    a, b = np.reshape(np.meshgrid(edges, edges), (2, -1))
    expected = np.asarray(results(jnp.asarray(a), jnp.asarray(b)))  # JAX 0.10 cannot fuse so much with mulhi
    loop = unroll(
        lambda _, given, __: (False, results(*given)), (np.True_, expected[:, 0]), (one, one), (), 1, 1000
    )
    registers = np.vstack([np.ones_like(a), 0 * expected, a, b]).astype(np.int32)
    assert np.array_equal(loop.interpret(registers)[1:], expected)


@pytest.mark.parametrize(
    ("algorithm", "problem", "cause"),
    [
        (ue.CGA(10), ue.Custom(lambda x: x.sum(), 5), "built-in problem"),
        (ue.UMDA(5, 33), ue.OneMax(5), "at most 32 samples"),
        (ue.CGA(10), ue.OneMax(30_000), "too large"),
    ],
)
def test_the_kernel_says_what_it_cannot_do(algorithm, problem, cause):
    with pytest.raises(ue.InputError, match=cause):
        ue.simulate(algorithm, problem, 1, backend="kernel")
