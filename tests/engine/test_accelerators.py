"""What can be checked of the accelerator paths without one."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from stand_in import StandIn

import uedas_jax as ue
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.jobs import program_for
from uedas_jax.engine.kernel import with_kernel
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.user_code.fingerprints import equations

FINAL = ue.Record(final_frequencies=True)


def lowered(algorithm, problem, backend, platform, record=FINAL, width=None):
    with jax.enable_x64(bool(record.measures) or problem.scorer.x64):
        return (
            traced(algorithm, problem, backend, record, width).lower(lowering_platforms=(platform,)).as_text()
        )


def traced(algorithm, problem, backend, record, width, stop_when=None):
    cell, device = ue.Cell(algorithm, problem, 1, stop_when=stop_when), StandIn(2**36)
    program, parts = program_for(cell, record, device), {0: Part.whole(cell, record)}
    batch, width = CellGroup(program, parts, Sink()).batch, width or program.tiling(device).widths[-1]
    if backend == "kernel":
        batch = dataclasses.replace(batch, program=with_kernel(program, batch.shared, width))
    with jax.enable_x64(program.x64):
        return batch.executable(width, device).trace()


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    ("algorithm", "problem", "record"),
    [
        (ue.CGA(50), ue.OneMax(100), FINAL),
        (ue.PBIL(0.1), ue.Linear(range(100)), FINAL),
        (ue.MMAS(0.1), ue.GaussianNoise(ue.BitFlipNoise(ue.Trap(100, 4), 0.1), 1), ue.Record(best_at=[1, 9])),
        (ue.UMDA(50, 100, border="1/n"), ue.BinVal(100), ue.Record(border_hits=True, variance_at=[3])),
    ],
)
def test_the_xla_path_lowers_in_32_bit_integers_without_the_host(algorithm, problem, record, platform):
    text = lowered(algorithm, problem, "xla", platform, record)
    assert "callback" not in text
    assert not re.search(r"%\S+ = .*tensor<(\d+x)*(f\d+|u?i64)>\s*$", text, re.MULTILINE)


CURVE = ue.Record(measures={"curve": ue.Measure(lambda run: (1 - run.p).sum() + run.fitness[0], at=[10, 30])})


def test_checkpoints_keep_the_kernel():
    assert "mosaic_gpu" in lowered(ue.CGA(50), ue.OneMax(100), "kernel", "cuda", CURVE, width=1024)


@pytest.mark.parametrize("backend", ["xla", "kernel"])
def test_no_loop_within_a_block_waits_for_the_host(backend):
    """XLA waits at each turn of a loop whose length it does not know, and at each branch."""
    event = (lambda run: run.p.min() < 0.1) if backend == "xla" else None
    arguments = ue.CGA(50), ue.OneMax(100), backend, CURVE, 1024, event
    names = [equation.primitive.name for equation in equations(traced(*arguments).jaxpr.jaxpr)]
    assert names.count("while") == 1 and not {"cond", "pure_callback"} & set(names)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_custom_fitness_lowers_with_full_precision_products(platform):
    weights = np.linspace(1, 2, 100, dtype=np.float32)
    text = lowered(ue.CGA(50), ue.Custom(lambda x: x @ weights, 100), "xla", platform)
    assert (
        all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)
        and "dot_general" in text
    )


def test_tiles_are_sized_from_the_devices_memory():
    cell = ue.Cell(ue.PBIL(0.1), ue.OneMax(1000), 1)
    record = ue.Record(frequencies_at=range(100))
    small, large = (
        program_for(cell, record, device).tiling(device).widths[-1]
        for device in (StandIn(2**32), StandIn(2**36))
    )
    assert large == 16 * small and small * 8 * 100 * 1000 < 2**30


@pytest.mark.parametrize("n", [8, 50, 100, 128, 1000])
def test_floating_point_code_has_room_for_a_plot_of_its_frequencies(n):
    cell, device = ue.Cell(ue.CGA(10), ue.Custom(lambda x: (x * 0.1).sum(), n), 1), StandIn(2**36)
    with_plot, without = (
        program_for(cell, record, device).tiling(device).widths
        for record in (ue.Record(frequencies_at=range(300)), ue.Record())
    )
    assert with_plot == without


@pytest.mark.parametrize(
    ("algorithm", "problem", "width"),
    [
        (ue.CGA(10), ue.OneMax(1), 1),
        (ue.MMAS(0.1), ue.GaussianNoise(ue.LeadingOnes(100), 1), 1024),
        (ue.CGA(100_000), ue.OneMax(6000), None),
    ],
)
def test_the_kernel_lowers_for_cuda(algorithm, problem, width):
    assert "mosaic_gpu" in lowered(algorithm, problem, "kernel", "cuda", width=width)
