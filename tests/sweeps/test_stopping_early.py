"""Every algorithm can be stopped at once and gets on in short jobs. The tests count work, not seconds."""

import os
import signal
import time
from types import SimpleNamespace

import pytest
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.scheduler import tiles, workers

pytestmark = pytest.mark.filterwarnings("ignore:Runs were cut off")

OWN = """from dataclasses import dataclass
import uedas_jax as ue

def fitness(x):
    return int(x.sum())

@dataclass(frozen=True)
class Following(ue.EDA):
    samples = 3

    def update(self, p, memory, x, fitness, key):
        return p + (x[fitness.argmax()] - p) / 4, memory
"""
BORDERS = {"border": "1/n"}


def starts_needed(study, folder, work, most_after_a_signal):
    """With a signal after each fifth of the work that an unbroken sweep does."""
    ue.sweep(study, folder / "whole")
    fifth = work.done // 5
    for start in range(1, 100):
        work.stop_at = work.done + fifth
        try:
            ue.sweep(study, folder / "stopped")
        except SystemExit:
            assert work.done - work.signalled_at <= most_after_a_signal
        else:
            assert_frame_equal(ue.load(folder / "stopped"), ue.load(folder / "whole"))
            return start


@pytest.fixture
def work(monkeypatch, tmp_path):
    def count(amount):
        counted.done += amount
        if counted.done >= counted.stop_at and signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            counted.stop_at, counted.signalled_at = float("inf"), counted.done
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)  # for the main thread to handle it

    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr("uedas_jax.scheduler.devices.core_count", lambda: 1)
    counted = SimpleNamespace(done=0, stop_at=float("inf"), count=count, module=tmp_path / "own.py")
    return counted


@pytest.mark.parametrize(
    "algorithm",
    [
        {"name": "cga", "m": 4, **BORDERS},
        {"name": "pbil", "alpha": 0.3, **BORDERS},
        {"name": "umda", "best": 2, "of": 4, **BORDERS},
        {"name": "mmas", "rho": 0.3},
        {"name": "rls"},
        {"name": "ea", "parents": 2},
        {"name": "sigcga", "epsilon": 1},
        {"name": "smartrestart", "growth": 1.3, **BORDERS},
        {"name": "{}:Following", **BORDERS},
    ],
    ids=lambda algorithm: algorithm["name"],
)
def test_a_job_with_a_fifth_of_the_time_ends_within_seven_starts(tmp_path, monkeypatch, work, algorithm):
    def call(tile, most_steps, call=tiles.Tile.call):
        fetch = call(tile, min(most_steps, 20))
        work.count(fetch().slot_steps // tile.width)
        return fetch

    monkeypatch.setattr(tiles.Tile, "call", call)
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", 1e9)
    study = {"runs": 30, "stop": "budget", "max_evaluations": 5000, "problem": {"name": "onemax", "n": 12}}
    study["algorithm"] = algorithm | {"name": algorithm["name"].format(work.module)}
    assert starts_needed(study, tmp_path, work, most_after_a_signal=20) in (5, 6, 7)


def test_a_slow_fitness_is_stopped_between_two_evaluations(tmp_path, monkeypatch, work):
    monkeypatch.setattr("uedas_jax.problems.python_fitness._checked", lambda value: work.count(1) or value)
    monkeypatch.setattr(tiles, "CALL_SECONDS", 1e-9)  # beside which any evaluation is slow
    study = {"runs": 10, "stop": "budget", "max_evaluations": 200}
    study["problem"] = {"name": f"{work.module}:fitness", "n": 12, "python": True}
    study["algorithm"] = {"name": "umda", "best": 20, "of": 50, **BORDERS}
    assert starts_needed(study, tmp_path, work, most_after_a_signal=0) in (5, 6, 7)
