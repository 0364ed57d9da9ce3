"""An accelerator's programs, run on the CPU."""

import threading

import jax
import jax.extend
import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.bmdga import placement
from uedas_jax.scheduler import rounds
from uedas_jax.scheduler.tiles import Tile

FEW_STEPS = {"starts": 3, "max_steps": 70, "record": [0, 1, 65, 99]}


@pytest.fixture
def pretend(monkeypatch):
    """Makes the CPU pass for an accelerator. Returns the tiles that are then made, as they are made."""

    def use(platform, memory=2**23):
        tiles, make = [], Tile.__init__
        monkeypatch.setattr(placement, "_platform", lambda _: platform)
        monkeypatch.setattr(placement, "memory_bytes", lambda _: memory)
        monkeypatch.setattr(Tile, "__init__", lambda tile, *given: tiles.append(tile) or make(tile, *given))
        return tiles

    return use


def primitives(jaxpr):
    for equation in jaxpr.eqns:
        yield equation.primitive.name
    for inner in jax.extend.core.subjaxprs(jaxpr):
        yield from primitives(inner)


def assert_blocks_are_static(tiles):
    """A loop of known length is a scan. The one `while` is the scheduler's, around whole blocks."""
    (tile, *_) = (tile for tile in tiles if tile.tiling.fixed_steps)
    with jax.enable_x64(tile.batch.program.x64), jax.numpy_rank_promotion("allow"):
        used = list(primitives(tile.executable.trace().jaxpr.jaxpr))
    assert "scan" in used and used.count("while") == 1
    assert not {"cond", "scatter-add"} & set(used)


@pytest.mark.parametrize("kind", ["small", "large", "polynomial"])
def test_flows_take_the_same_steps_in_static_blocks(pretend, cubic, kind):
    problems = {
        "small": ue.random_graphs(13, 0.5, 3),
        "large": ue.random_graphs(600, 0.02),
        "polynomial": cubic(0)[0],
    }[kind]
    expected = ue.flow(problems, **FEW_STEPS)
    tiles = pretend("gpu")
    found = ue.flow(problems, **FEW_STEPS)
    for name in ("partitions", "steps", "psi", "trajectory", "mean_fitness"):
        np.testing.assert_allclose(
            getattr(found, name), getattr(expected, name), 1e-12 * (kind == "polynomial")
        )
    assert_blocks_are_static(tiles)


def test_the_finite_system_samples_the_same_populations(pretend, cubic):
    expected = ue.finite_system(cubic(0)[0], 300, 2, runs=5)
    tiles = pretend("gpu")
    np.testing.assert_allclose(ue.finite_system(cubic(0)[0], 300, 2, runs=5), expected, 1e-12)
    assert_blocks_are_static(tiles)


@pytest.mark.slow
def test_a_large_graph_is_halted_and_rounded(pretend, signed_graph):
    pretend("gpu")
    graph, halt = signed_graph(150, 0.02, hub=True), threading.Event()
    endless = FEW_STEPS | {"max_steps": 10**9, "perturbation": 1e-300}
    flows = ue.flow(graph, halt=halt, progress=lambda *_: halt.set(), **endless)
    assert (flows.stop_reason == "halted").all() and flows.steps.all()
    assert (flows.cuts >= ue.expected_fitness(graph, flows.psi).mean).all()


@pytest.mark.parametrize(
    ("platform", "call"),
    [
        ("gpu", lambda graph: ue.network(graph)),
        ("gpu", lambda graph: ue.flow(graph, updates="genes")),
        ("tpu", lambda graph: ue.flow(graph, tolerance=0)),
        ("tpu", lambda graph: ue.finite_system(graph, 9, 2)),
    ],
)
def test_sweeps_and_a_tpus_float64_are_left_to_the_host(pretend, monkeypatch, platform, call):
    tiles = pretend(platform)
    monkeypatch.setattr(rounds.Executable, "compile", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        call(ue.Graph.from_edges([(0, 1), (1, 2)]))
    assert tiles and not any(tile.tiling.fixed_steps for tile in tiles)


@pytest.mark.parametrize("memory", [2**20, 2**27, 2**31, 2**36])
def test_a_tile_fits_the_memory_of_its_device(pretend, memory):
    pretend("gpu", memory)
    _, tiling = placement.anywhere(None, placement.ALONE, np.float64, slot_numbers=2**20, steps=64)
    assert tiling.widths == (min(max(memory // 2**27, 1), 32),)
    assert (tiling == placement.ALONE) == (memory < 2**27)
