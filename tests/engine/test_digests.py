"""A seed keeps giving the runs of stream 2. The digests were taken from release 0.2.0; never rewrite them."""

import collections
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uedas_jax as ue
from uedas_jax.engine import capacities
from uedas_jax.engine.cell_groups import CellGroup

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

DIGESTS = Path(__file__).with_name("digests.json")
FIELDS = (
    "iterations evaluations stop_reason success evaluations_to_optimum stage stage_size best_fitness "
    "best_individual best_evaluation best_so_far final_frequencies frequencies variance border_hits"
).split()
BORDERS = {"border": "1/n"}
NOTHING, FINAL = ue.Record(), ue.Record(final_frequencies=True)
CURVES = {"best_at": [1, 2, 7, 90, 10**6], "variance_at": [0, 3, 50], "frequencies_at": [0, 4, 10**5]}
SERIES, ALL = ue.Record(final_frequencies=True, **CURVES), ue.Record(border_hits=True, **CURVES)
GRAPH = ue.Graph.from_edges([(i, j, (i - j) % 5 - 1) for i in range(13) for j in range(i)])


@dataclass(frozen=True)
class OwnCGA(ue.EDA):
    m: float
    samples = 2

    def update(self, p, memory, x, fitness, key):
        return p + jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1]) / self.m, memory


@dataclass(frozen=True)
class ClippedCGA(OwnCGA):
    def update(self, p, memory, x, fitness, key):
        return jnp.clip(super().update(p, memory, x, fitness, key)[0], 0.05, 0.95), memory


@dataclass(frozen=True)
class OwnUMDA(ue.EDA):
    samples = 12

    def update(self, p, memory, x, fitness, key):
        return x[jnp.argsort(-fitness)[:4]].sum(0) / 4, memory


def alternations(x):
    return (x[1:] != x[:-1]).sum()


def noisy_sum(x, key):
    return x.sum() + jax.random.randint(key, (), 0, 3)


# Algorithm, problem, record, stopping rule.
CASES = {
    "cga": (ue.CGA(16), ue.OneMax(20), NOTHING, None),
    "cga, larger counts": (ue.CGA(300), ue.BinVal(70), FINAL, None),
    "cga, largest counts": (ue.CGA(40_000), ue.Flat(9), FINAL, "budget"),
    "cga, initial": (ue.CGA(10, initial=[0.1, 0.5, 0.9] * 4), ue.Cliff(12), FINAL, "optimum"),
    "cga, borders": (ue.CGA(7.5, **BORDERS), ue.Jump(21, 2), ALL, None),
    "cga, long": (ue.CGA(30, **BORDERS), ue.OneMax(300), NOTHING, None),
    "cga, gaussian": (ue.CGA(12, **BORDERS), ue.GaussianNoise(ue.OneMax(30), 1.5), NOTHING, None),
    "cga, dynamic": (ue.CGA(12, **BORDERS), ue.DynamicBinVal(19), NOTHING, None),
    "pbil": (ue.PBIL(0.2), ue.OneMax(33), FINAL, None),
    "pbil, truncation": (ue.PBIL(0.3, ue.Truncation(2, 7)), ue.Linear([3, -2, 0, 2**40, 0.5]), SERIES, None),
    "pbil, schedule": (ue.PBIL(optax.linear_schedule(0.25, 0.125, 16)), ue.LeadingOnes(14), FINAL, None),
    "umda": (ue.UMDA(5, 11, **BORDERS), ue.DeceptiveLeadingBlocks(14), NOTHING, None),
    "umda, many": (ue.UMDA(35, 70, **BORDERS), ue.OneMax(90), NOTHING, None),
    "umda, flips": (ue.UMDA(3, 9, **BORDERS), ue.BitFlipNoise(ue.Trap(15, 3), 0.05), FINAL, "budget"),
    "umda, dynamic": (ue.UMDA(6, 20, **BORDERS), ue.DynamicBinVal(18), NOTHING, None),
    "mmas": (ue.MMAS(0.2), ue.MaxCut(GRAPH, 45), ALL, "budget"),
    "mmas, both noises": (
        ue.MMAS(0.3),
        ue.GaussianNoise(ue.BitFlipNoise(ue.BinVal(11), 0.02), 3),
        NOTHING,
        None,
    ),
    "rls": (ue.RLS(), ue.LeadingOnes(25), NOTHING, None),
    "ea": (ue.EA(), ue.OneMax(60), NOTHING, None),
    "ea, long": (ue.EA(), ue.OneMax(300), NOTHING, None),
    "ea, plus": (ue.EA(5, 3), ue.Jump(17, 2), SERIES, None),
    "ea, steady": (ue.EA(4, 1), ue.Trap(12, 2), NOTHING, None),
    "ea, comma": (ue.EA(2, 9, comma=True, rate=0.3), ue.Cliff(9), NOTHING, None),
    "ea, dynamic": (ue.EA(2, 2), ue.DynamicBinVal(17), NOTHING, None),
    "sig-cga": (ue.SigCGA(2.5), ue.OneMax(22), FINAL, None),
    "restarts": (ue.SmartRestart(ue.CGA(2, **BORDERS)), ue.Jump(21, 2), ALL, None),
    "restarts, budget": (ue.SmartRestart(ue.PBIL(0.5), 1.5), ue.OneMax(33), FINAL, "budget"),
    "restarts, umda": (ue.SmartRestart(ue.UMDA(2, 4, **BORDERS)), ue.LeadingOnes(20), NOTHING, None),
    "own cga": (OwnCGA(14, **BORDERS), ue.OneMax(20), FINAL, None),
    "own cga, clipped": (ClippedCGA(14), ue.OneMax(20), FINAL, "budget"),
    "own umda": (OwnUMDA(**BORDERS), ue.LeadingOnes(13), FINAL, None),
    "own fitness": (ue.CGA(20), ue.Custom(alternations, 10, 9), FINAL, None),
    "own noise": (
        ue.CGA(10, **BORDERS),
        ue.Custom(noisy_sum, 10, key="sample", is_optimal=jnp.all),
        NOTHING,
        None,
    ),
    "plain python": (ue.CGA(6), ue.Custom(lambda x: int(sum(x)), 7, 7, python=True), NOTHING, None),
}


def digest_of(name):
    algorithm, problem, record, stop = CASES[name]
    options = {"first_run": 2**32 - 20, "stop": stop, "max_evaluations": 6001, "record": record}
    runs = ue.simulate(algorithm, problem, 40, seed=2**40 + 7, **options)
    values = {field: np.asarray(getattr(runs, field)).tolist() for field in FIELDS}
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", CASES)
def test_the_runs_are_those_released(monkeypatch, name):
    monkeypatch.setattr(capacities, "COMPILE_SECONDS", 0)
    assert digest_of(name) == json.loads(DIGESTS.read_text())[name]


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("own", "plain"))])
def test_a_program_for_larger_sizes_gives_them_too(monkeypatch, name):
    def roomy(shapes, is_lone=False):
        return {
            each.own: capacities._rounded({x: 2 * size + 5 for x, size in each.sizes.items()})
            for each in shapes
        }

    def run(group, devices, run=CellGroup.run):
        assert group.program.capacity
        run(group, devices)

    monkeypatch.setattr(capacities, "families", collections.defaultdict(capacities._Family))
    monkeypatch.setattr(capacities, "COMPILE_SECONDS", np.inf)
    monkeypatch.setattr(capacities, "_capacities_for", roomy)
    monkeypatch.setattr(CellGroup, "run", run)
    assert digest_of(name) == json.loads(DIGESTS.read_text())[name]
