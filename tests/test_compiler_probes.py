"""What leans on XLA's internals is found to work, and where it does not, the runs are the same."""

import collections

import jax
import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.scheduler import rounds
from uedas_jax.xla import native, options


def results():
    rounds._cached_executable.cache_clear()
    runs = ue.simulate(ue.CGA(10), ue.OneMax(9), 5, record=ue.Record(final_frequencies=True))
    return runs.iterations, runs.final_frequencies, ue.network(ue.random_graphs(9, 0.5)).partitions


@pytest.fixture(autouse=True)
def probing_afresh():
    yield
    native.is_available.cache_clear()
    rounds._cached_executable.cache_clear()


def test_this_release_of_jax_passes_the_probes():
    cpu = jax.devices("cpu")[0]
    assert native.is_available()
    assert len(options.compiler_options(cpu, library_calls=False, short_loops=True)) == 4
    assert options._compiled_probe(cpu, *options.compiler_options(cpu).items()).count(" fusion(") > 1


@pytest.mark.slow
def test_without_an_option_or_the_native_attribute_results_are_the_same(monkeypatch):
    expected = results()
    monkeypatch.setattr(options, "_CPU", options._CPU | {"xla_cpu_option_that_was_removed": 1})
    monkeypatch.setattr(native, "_ONE_FUNCTION", {"attribute_that_is_ignored": "true"})
    native.is_available.cache_clear()
    for before, after in zip(expected, results(), strict=True):
        assert np.array_equal(before, after)
    assert not native.is_available()
    assert set(options.compiler_options(jax.devices("cpu")[0])) == {
        "xla_cpu_prefer_vector_width",
        "xla_disable_hlo_passes",
    }


@pytest.fixture
def gpu(monkeypatch):
    """It calls itself a GPU, accepts every option, and executes probes on the CPU."""
    runs_loops, cpu = options._runs_loops.__wrapped__, jax.devices("cpu")[0]
    monkeypatch.setattr(options, "_runs_loops", lambda _, *chosen: runs_loops(cpu, *chosen))
    monkeypatch.setattr(options, "_accepted", lambda _, wanted: wanted)
    return collections.namedtuple("Device", "platform")("gpu")


def test_loops_become_cuda_graphs_unless_the_program_has_no_use_for_them(gpu):
    assert "WHILE" in options.compiler_options(gpu)["xla_gpu_enable_command_buffer"]
    assert options.compiler_options(gpu, cuda_graphs=False) == options._GPU


@pytest.mark.parametrize("fault", ["raises", "runs the body once", "replays the first call"])
def test_cuda_graphs_are_left_out_if_the_probe_fails(gpu, monkeypatch, fault):
    while_loop = options.lax.while_loop

    def faulty(goes_on, body, start):
        if fault == "raises":
            raise jax.errors.JaxRuntimeError("INTERNAL: Failed to add conditional node to a CUDA graph")
        if fault == "runs the body once":
            return body(start)
        return while_loop(lambda totals: totals.min() < 100, body, start)

    monkeypatch.setattr(options.lax, "while_loop", faulty)
    assert options.compiler_options(gpu) == options._GPU


@pytest.mark.parametrize("in_a_file", [False, True])
def test_the_users_flags_win(gpu, monkeypatch, tmp_path, in_a_file):
    flags = (
        "--xla_gpu_enable_command_buffer= --xla_gpu_enable_triton_gemm --xla_cpu_prefer_vector_width=256\n"
        "--xla_disable_hlo_passes='algsimp,cse'"
    )
    (tmp_path / "flags").write_text(flags)
    cpu = jax.devices("cpu")[0]
    options.compiler_options(cpu)  # XLA reads the variable once, and other tests must not get these flags
    monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "flags") if in_a_file else flags)
    assert set(options.compiler_options(gpu)) == {
        "xla_gpu_deterministic_ops",
        "xla_gpu_autotune_level",
        "xla_gpu_command_buffer_unroll_loops",
    }
    (passes,) = options.compiler_options(cpu).values()
    assert {"algsimp", "cse", *options._HINDERING_PASSES} <= set(passes.split(","))
