"""Cells of different sizes share programs, and give the runs of their own."""

import collections

import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.engine import capacities, cell_groups
from uedas_jax.scheduler import rounds, tiles

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")

BORDERS = {"border": "1/n"}


@pytest.fixture
def programs(monkeypatch):
    """Those that runs have been on, in a process that has learned nothing yet."""
    used, run = [], cell_groups.CellGroup.run
    monkeypatch.setattr(capacities, "families", collections.defaultdict(capacities._Family))
    monkeypatch.setattr(
        cell_groups.CellGroup, "run", lambda *given: used.append(given[0].program) or run(*given)
    )
    return used


@pytest.fixture
def compilations(monkeypatch, programs):
    counted = []
    rounds._cached_executable.cache_clear()
    monkeypatch.setattr(capacities.Plan, "is_outgrown", lambda *_: False)  # which goes by the clock
    monkeypatch.setattr(capacities.Plan, "note", lambda *_: None)
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", np.inf)
    monkeypatch.setattr(rounds, "make_room", counted.append)
    return counted


def test_a_study_of_many_sizes_compiles_a_program_for_each_algorithm_and_only_once(compilations, tmp_path):
    size = "sqrt(n) * log(n)"
    study = {"runs": 100, "problem": {"name": "jump", "n": list(range(20, 131, 10)), "k": [1, 2]}}
    study["algorithm"] = [
        {"name": "cga", "m": size, **BORDERS},
        {"name": "umda", "best": f"{size} / 4", "of": "2 * best", **BORDERS},
        {"name": "ea", "parents": "log(n)", "offspring": "2 * parents"},
    ]
    for folder in ("first", "second"):
        assert len(ue.sweep(study | {"max_evaluations": 300}, tmp_path / folder)) == 72
        assert len(compilations) == 3


def test_a_loop_over_n_compiles_twice(compilations):
    for n in range(20, 250, 20):
        ue.simulate(ue.MMAS(0.5), ue.LeadingOnes(n), 100, max_evaluations=100)
    assert len(compilations) == 2


def test_a_call_that_is_repeated_gets_its_own_program(programs):
    for n in (20, 40, 40, 60):
        ue.simulate(ue.MMAS(0.5), ue.LeadingOnes(n), 100, max_evaluations=100)
    assert [bool(program.capacity) for program in programs] == [False, True, False, True]


def test_the_stages_of_restarts_share_programs_and_batches(compilations, programs):
    cells = [
        ue.Cell(
            ue.SmartRestart(ue.UMDA(2, 4, **BORDERS), 1.5, 1), ue.Trap(20, 10), 100, seed, max_evaluations=400
        )
        for seed in range(3)
    ]
    stages = max(runs.stage.max() for runs in ue.simulate_cells(cells)) + 1
    assert len(programs) == stages >= 4 and len(compilations) == 2


def test_graphs_of_about_one_size_share_a_program(compilations):
    for n in range(30, 40):
        graph = ue.random_graphs(n, 0.3)[0]
        runs = ue.simulate(ue.CGA(10), ue.MaxCut(graph), 100, record=ue.Record(best=True))
        assert np.array_equal(runs.best_fitness, graph.cut(runs.best_individual))
    assert len(compilations) == 2


def test_a_long_job_gets_its_own_program_at_once(programs):
    cells = [ue.Cell(ue.CGA(2), ue.OneMax(n), runs) for n, runs in ((9, 10), (17, 10), (400, 10**6))]
    with pytest.raises(ZeroDivisionError):
        ue.simulate_cells(cells, progress=lambda done, total: done > 20 and 1 / 0)
    assert [bool(program.capacity) for program in programs] == [True, True, False]


def test_no_program_is_made_for_the_n_of_one_cell_and_the_samples_of_another(programs):
    cells = [ue.Cell(ue.UMDA(1, of), ue.OneMax(n), 1, max_evaluations=of) for n, of in ((2000, 4), (9, 2000))]
    ue.simulate_cells(cells)
    assert max(program.layout.n * program.stepper.rule.samples for program in programs) < 40_000


def test_a_job_that_turns_out_long_moves_to_its_own_program(programs, monkeypatch):
    def waste_in(plan, own, seconds):
        return 9.0 if own.layout.n == 9 and seconds else 0.0

    monkeypatch.setattr(capacities.Plan, "_waste_in", waste_in)
    monkeypatch.setattr(tiles, "CALL_SECONDS", 1e-9)
    cells = [ue.Cell(ue.CGA(2), ue.OneMax(n), runs) for n, runs in ((17, 10), (9, 10_000))]
    moved = ue.simulate_cells(cells)[1]
    assert [bool(program.capacity) for program in programs[-2:]] == [True, False]
    assert np.array_equal(moved.iterations, ue.simulate(ue.CGA(2), ue.OneMax(9), 10_000).iterations)


def test_a_target_is_met_alike_in_a_shared_program(programs, monkeypatch):
    cells = [ue.Cell(ue.CGA(20, **BORDERS), ue.BinVal(n), 100, target=2**n - 40) for n in (12, 30)]
    shared = ue.simulate_cells(cells)[0]
    monkeypatch.setattr(capacities, "COMPILE_SECONDS", 0)
    assert np.array_equal(shared.evaluations, ue.simulate_cells(cells[:1])[0].evaluations)
    assert [bool(program.capacity) for program in programs] == [True, True, False]
