"""Sweeps that go on from what an earlier one left: after a signal, a full disk or a smaller budget."""

import dataclasses
import errno
import itertools
import os
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.engine import cell_groups, jobs
from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.scheduler import cadence, devices, tiles, watching, workers

pytestmark = pytest.mark.filterwarnings("ignore:Runs were cut off")

# Some runs end early and some are cut off, in the middle of an iteration. All kinds of state are in use.
JUMP = {
    "runs": 12,
    "max_evaluations": 200_001,
    "record": ["border_hits"],
    "best_at": [10, 1000, 200_001, 200_002, 300_000],
    "variance_at": [0, 100_000, 100_001, 150_000],
    "measures": {
        "curve": {"function": f"{__file__}:potential", "at": [0, 1000, 100_000, 100_001]},
        "total": {"function": f"{__file__}:potential", "over": "sum"},
    },
    "problem": {"name": "jump", "n": 12, "k": 6},
    "algorithm": {"name": "cga", "m": 4, "border": 0.1},
}
LARGER = JUMP | {"max_evaluations": 300_000}


def potential(run):
    return (run.p < 0.5).sum()


def assert_same_results(first, second):
    assert (first / "summary.csv").read_bytes() == (second / "summary.csv").read_bytes()
    for curve in ("best_so_far", "variance", "curve"):
        assert_frame_equal(ue.load(first, curve=curve), ue.load(second, curve=curve), check_exact=True)


@pytest.fixture(scope="module", autouse=True)
def single_slots():
    """One compiled program serves most tests."""
    with pytest.MonkeyPatch.context() as patch:
        with_widths(patch, 1)
        yield


def with_widths(patch, *widths, tiling=EdaProgram.tiling):
    patch.setattr(
        EdaProgram, "tiling", lambda *arguments: dataclasses.replace(tiling(*arguments), widths=widths)
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory, single_slots):
    folder = tmp_path_factory.mktemp("whole")
    assert 0 < ue.sweep(JUMP, folder).budget_hits[0] < 12
    return folder


@pytest.fixture(scope="module")
def larger(tmp_path_factory, single_slots):
    ue.sweep(LARGER, folder := tmp_path_factory.mktemp("larger"))
    return folder


@pytest.fixture
def work(monkeypatch):
    """Counts the steps taken, in calls short enough that no run ends between two looks."""
    counted, call = SimpleNamespace(steps=[]), tiles.Tile.call

    def counting(tile, most_steps):
        fetch = call(tile, min(most_steps, 2000))
        counted.steps.append(fetch().slot_steps)
        if len(counted.steps) == getattr(counted, "calls", None):
            os.kill(os.getpid(), signal.SIGTERM)
        return fetch

    monkeypatch.setattr(tiles.Tile, "call", counting)
    monkeypatch.setattr(watching, "LOOK_SECONDS", 0)
    monkeypatch.setattr(workers, "_BACKED_UP", 1)
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 60)
    return counted


def stopped(study, folder, work, calls):
    work.calls = len(work.steps) + calls
    with pytest.raises(SystemExit, match="143"):
        ue.sweep(study, folder)


def test_a_signal_costs_almost_no_work(whole, tmp_path, work):
    for _ in range(6):
        stopped(JUMP, tmp_path, work, calls=20)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    ue.sweep(JUMP, tmp_path)
    assert_same_results(tmp_path, whole)
    assert sum(work.steps) <= ue.load(whole).iterations.sum() + 12 * 2000


def assert_resumes(study, folder, work, stop_after, most_work):
    """Both are multiples of an unbroken sweep, which `most_work` includes."""
    ue.sweep(study, folder / "whole")
    at_once = sum(work.steps)
    stopped(study, folder / "resumed", work, calls=int(len(work.steps) * stop_after))
    ue.sweep(study, folder / "resumed")
    assert_same_results(folder / "resumed", folder / "whole")
    assert sum(work.steps) < most_work * at_once


def test_restarts_go_on_within_their_stage(tmp_path, work):
    restarts = {"name": "smartrestart", "m": 4, "border": 0.1, "growth": 10, "budget_factor": 200}
    study = JUMP | {"runs": 2, "stop": "budget", "algorithm": restarts}
    assert_resumes(study, tmp_path, work, stop_after=3 / 4, most_work=2.2)


def test_restarts_do_not_repeat_their_long_stages(tmp_path, work):
    restarts = {"name": "smartrestart", "m": 4, "border": 0.1, "growth": 1.1, "budget_factor": 13_000}
    study = JUMP | {"runs": 1, "stop": "budget", "max_evaluations": 10**6, "algorithm": restarts}
    assert_resumes(study, tmp_path, work, stop_after=7 / 8, most_work=2.05)


def test_ctrl_c_saves_and_then_interrupts(whole, tmp_path, work):
    def interrupt(done, total):
        if done >= 4:
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        ue.sweep(JUMP, tmp_path, progress=interrupt)
    signal.signal(signal.SIGINT, previous)
    ue.sweep(JUMP, tmp_path)
    assert_same_results(tmp_path, whole)
    assert sum(work.steps) <= ue.load(whole).iterations.sum() + 12 * 2000


@dataclasses.dataclass(frozen=True)
class Remembering(ue.EDA):
    samples = 2

    def init(self, n):
        return {
            "mean": jnp.full(n, 0.5),
            "history": (jnp.zeros((2, n), bool), jnp.int8(0)),
            "none": jnp.zeros(0),
        }

    def update(self, p, memory, x, fitness, key):
        mean = (memory["mean"] + x[jnp.argmax(fitness)]) / 2
        last, count = memory["history"]
        p = jnp.where(last[count % 2], mean, 0.5)
        return p, memory | {"mean": mean, "history": (x > 0, count + 1)}


@pytest.mark.parametrize("algorithm", [{"name": "mmas", "rho": 0.1}, {"name": f"{__file__}:Remembering"}])
def test_states_move_to_another_width_and_kind_of_device(tmp_path, work, monkeypatch, algorithm):
    study = JUMP | {"max_evaluations": 20_000, "stop": "budget", "algorithm": algorithm | {"border": 0.1}}
    study |= {"runs": 5, "variance_at": [0, 3000, 9000]}
    ue.sweep(study, tmp_path / "whole")
    stopped(study, tmp_path / "moved", work, calls=12)
    started, start = [], tiles.with_jobs
    monkeypatch.setattr(tiles, "with_jobs", lambda *given: started.append(1) or start(*given))
    monkeypatch.setattr(jobs, "Layout", lambda n, on_cpu, layout=jobs.Layout, **rest: layout(n, **rest))
    monkeypatch.setattr(devices, "core_count", lambda: 1)
    with_widths(monkeypatch, 4)
    ue.sweep(study, tmp_path / "moved")
    assert started
    assert_same_results(tmp_path / "moved", tmp_path / "whole")


def test_a_larger_budget_takes_cut_off_runs_further(whole, larger, tmp_path, work):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    ue.sweep(LARGER, tmp_path)
    assert_same_results(tmp_path, larger)
    before, after = ue.load(whole), ue.load(larger)
    cut_off = (before.stop_reason == "budget").sum()
    assert sum(work.steps) <= (after.iterations - before.iterations).sum() + cut_off * (1001 + 2000)

    # Only the states under the larger budget are still of use, and they lie beyond the next one.
    saved = pd.concat(map(pd.read_parquet, (tmp_path / "states").iterdir()))
    assert sorted(saved.run) == after.run[after.stop_reason == "budget"].tolist()
    for folder in (tmp_path, tmp_path / "fresh"):
        ue.sweep(JUMP | {"max_evaluations": 250_000}, folder)
    assert_same_results(tmp_path, tmp_path / "fresh")


@pytest.mark.parametrize("harm", ["another form", "damage", "deletion"])
def test_states_that_cannot_be_trusted_are_recomputed(whole, larger, tmp_path, work, monkeypatch, harm):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    if harm == "another form":
        form_of = cell_groups.form_of
        monkeypatch.setattr(cell_groups, "form_of", lambda state: form_of(state._replace(memory=np.ones(1))))
    for path in (tmp_path / "states").iterdir() if harm != "another form" else ():
        path.write_bytes(path.read_bytes()[::-1]) if harm == "damage" else path.unlink()
    with pytest.warns(UserWarning, match="is damaged" if harm == "damage" else "cut off"):
        ue.sweep(LARGER, tmp_path)
    assert_same_results(tmp_path, larger)
    assert sum(work.steps) >= ue.load(larger).iterations[ue.load(whole).stop_reason == "budget"].sum()


def test_any_budget_reuses_the_runs_that_ended_within_it(tmp_path):
    study, totals = JUMP | {"runs": 300, "problem": {"name": "jump", "n": 12, "k": 1}}, []
    for budget in (41, 42, 61, 60, 10**6, 33, 10**7):
        ue.sweep(study | {"max_evaluations": budget}, fresh := tmp_path / str(budget))
        seen = [(0, 0)]
        ue.sweep(
            study | {"max_evaluations": budget}, tmp_path, progress=lambda *at, seen=seen: seen.append(at)
        )
        assert_same_results(tmp_path, fresh)
        totals.append(seen[-1][1])
    evaluations = ue.load(tmp_path).evaluations
    assert totals == [300, *((evaluations > ended - 2).sum() for ended in (41, 42, 60, 61, 33)), 0]


def test_a_full_disk_at_any_write_loses_nothing(whole, larger, tmp_path, monkeypatch):
    """Writes of the manifest, copied and new results, both kinds of state and the summary fail in turn."""
    monkeypatch.setattr(cadence, "MIN_WAIT_SECONDS", 0)
    monkeypatch.setattr(watching, "LOOK_SECONDS", 0)
    failed_in = set()
    for place, writes_that_fit in itertools.product(("manifest", "pieces", "states", "summary"), (0, 1)):
        folder = shutil.copytree(whole, tmp_path / str(len(os.listdir(tmp_path))))
        stored, room = {path: path.read_bytes() for path in folder.glob("pieces/*")}, [writes_that_fit]

        def write_bytes(path, content, place=place, room=room, write=Path.write_bytes):
            room[0] -= place in (path.parts[-3], path.stem)
            if room[0] < 0:
                write(path, content[:10])
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write(path, content)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", write_bytes)
            try:
                ue.sweep(LARGER, folder)
            except OSError as error:
                assert re.search("No space left.*stored is intact", str(error))
                failed_in.add(place)
        assert all(path.read_bytes() == content for path, content in stored.items())
        assert not list(folder.rglob(".*"))
        ue.sweep(LARGER, folder)
        assert_same_results(folder, larger)
    assert len(failed_in) == 4
