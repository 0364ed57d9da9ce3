"""Options for the compiler. None changes a result, so one that a release of XLA rejects is left out.

So is one that the user has set in XLA_FLAGS.
"""

import functools
import os
import re
from typing import Any

import jax
import numpy as np
from jax import lax

Options = dict[str, str | int | bool]

# Each core has its own tile, so splitting one loop over threads only adds waiting. The pass that compiles
# tiny loops on their own fails on optimisation barriers.
_HINDERING_PASSES = "cpu-parallel-task-assigner", "small-while-loop-hoisting"
_CPU: Options = {"xla_cpu_prefer_vector_width": 512}
_NO_LIBRARY_CALLS: Options = {"xla_cpu_experimental_ynn_fusion_type": ""}
_LESS_UNROLLING: Options = {"xla_backend_optimization_level": 2}
# No choice of algorithm by timing, and no sums in the order in which threads arrive.
_GPU: Options = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
}
# A whole loop becomes one CUDA graph, which XLA does not dare by default.
CUDA_GRAPHS: Options = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE",
    "xla_gpu_command_buffer_unroll_loops": True,
}


def compiler_options(
    device: jax.Device,
    whole_reductions: bool = False,
    library_calls: bool = True,
    short_loops: bool = False,
    *,
    cuda_graphs: bool = True,
) -> Options:
    """See `scheduler.program.Tiling` for the choices.

    `cuda_graphs` pays for loops of many short GPU operations. It is granted if a probe runs correctly so.
    """
    if device.platform == "gpu":
        plain = _accepted(device, _left_to_us(_GPU))
        with_graphs = plain | _left_to_us(CUDA_GRAPHS)
        return with_graphs if cuda_graphs and _runs_loops(device, *with_graphs.items()) else plain
    if device.platform != "cpu":
        return {}
    # These join the user's, because our programs do not compile with all passes.
    passes = [*_HINDERING_PASSES, *filter(None, [_users_flags().get("xla_disable_hlo_passes")])]
    if whole_reductions:
        passes.append("tree_reduction_rewriter")
    if not _keeps_barriers(device):
        # This pass drops optimisation barriers before fusion, which then hashes once for each reader.
        passes.append("cse_barrier_expander")
    wanted = _CPU | (_LESS_UNROLLING if short_loops else {}) | ({} if library_calls else _NO_LIBRARY_CALLS)
    return _accepted(device, _left_to_us(wanted) | {"xla_disable_hlo_passes": ",".join(passes)})


def _users_flags() -> dict[str, str]:
    flags = os.environ.get("XLA_FLAGS", "")
    if os.path.isfile(flags):  # XLA takes a file of flags too
        with open(flags) as file:
            flags = file.read()
    return dict(re.findall(r"""--(\w+)=?["']?([^\s"']*)""", flags))


def _left_to_us(wanted: Options) -> Options:
    theirs = _users_flags()
    return {name: value for name, value in wanted.items() if name not in theirs}


def _accepted(device: jax.Device, wanted: Options) -> Options:
    if _compiled_probe(device, *wanted.items()) is not None:
        return wanted
    return dict(item for item in wanted.items() if _compiled_probe(device, item) is not None)


def _keeps_barriers(device: jax.Device) -> bool:
    return (_compiled_probe(device) or "").count(" fusion(") > 1


@functools.cache
def _compiled_probe(device: jax.Device, *options: tuple[str, str | int | bool]) -> str | None:
    """Two loops with a barrier between them, as XLA compiles them. None if it rejects an option."""
    values = jax.ShapeDtypeStruct((8,), np.int32, sharding=jax.sharding.make_single_device_sharding(device))
    try:
        lowered = jax.jit(lambda x: lax.optimization_barrier(x * x + x) * x + x).lower(values)
        return lowered.compile(dict(options)).as_text() or ""
    except jax.errors.JaxRuntimeError:
        return None


@functools.cache
def _runs_loops(device: jax.Device, *options: tuple[str, str | int | bool]) -> bool:
    """Whether a loop whose length depends on its data, around one of known length, gives the right answer."""

    def grown(totals: Any) -> Any:
        for _ in range(3):
            totals = totals + totals.max() // 16 + 1
        return totals

    def add_rounds(totals: jax.Array, limit: jax.Array) -> jax.Array:
        def add_round(totals: jax.Array) -> jax.Array:
            return lax.fori_loop(0, 2, lambda _, totals: grown(totals), totals)

        # XLA makes a graph only of a loop that has enough operations beside it.
        return grown(lax.while_loop(lambda totals: totals.min() < limit, add_round, grown(totals)))

    def expected(totals: np.ndarray, limit: int) -> np.ndarray:
        totals = grown(totals)
        while totals.min() < limit:
            totals = grown(grown(totals))
        return grown(totals)

    start, probe = np.arange(8, dtype=np.int32), jax.jit(add_rounds, compiler_options=dict(options))
    try:
        # The first call records a graph, and later ones reuse it with other buffers.
        return all(
            np.array_equal(probe(*jax.device_put((start, np.int32(limit)), device)), expected(start, limit))
            for limit in (100, 0, 10_000)
        )
    except jax.errors.JaxRuntimeError:
        return False
