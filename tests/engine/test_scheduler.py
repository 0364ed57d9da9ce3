import threading
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest

from uedas_jax.scheduler import devices, tiles, workers
from uedas_jax.scheduler.program import Tiling
from uedas_jax.scheduler.tiles import Batch
from uedas_jax.scheduler.workers import Task, run_batch, run_tasks


@dataclass(frozen=True)
class Countdown:
    """Each job counts to its own length."""

    shape: Tiling
    x64 = False

    def tiling(self, device):
        return self.shape

    def start(self, jobs, shared):
        return jnp.zeros_like(jobs), jobs

    def advance(self, state, shared, steps):
        return jnp.minimum(state[0] + steps, state[1]), state[1]

    def finished(self, state):
        return state[0] == state[1]

    def report(self, state, shared):
        return state[0]


def countdown(lengths, tiling, **options):
    return Batch(Countdown(tiling), len(lengths), np.asarray(lengths, np.int32).__getitem__, **options)


def all_reports(batch, watch=None, each=lambda: None):
    reports = []
    run_tasks([Task(batch, None, lambda own: reports.append(own) or each())], watch=watch)
    return reports


class Keeping:
    keeps_states = True

    def __init__(self, lengths, least_limit=None):
        self.stop, self.least_limit, self.limits = threading.Event(), least_limit, lengths.__getitem__
        self.states = []
        self.checkpoint = self.states.append

    def steps_taken(self, state, slots):
        return np.array(state[0][slots])

    def running(self, *seen):
        pass

    def tick(self):
        pass


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("count", [1, 7, 1001])
@pytest.mark.parametrize("tiling", [Tiling((1, 16)), Tiling((8,), fixed_steps=5)])
def test_every_job_is_reported_once_in_its_place(monkeypatch, cores, count, tiling):
    monkeypatch.setattr(devices, "core_count", lambda: cores)
    lengths = np.random.default_rng(0).integers(0, 200, count)
    seen = []
    assert np.array_equal(
        run_batch(countdown(lengths, tiling), progress=lambda *at: seen.append(at)), lengths
    )
    assert seen[-1] == (count, count)


def test_a_few_very_long_jobs_cost_little_more_than_their_work(monkeypatch):
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(devices, "core_count", lambda: 2)
    lengths = np.where(np.random.default_rng(0).random(2 * 64 * 20 * 20) < 0.05, 20_000, 20)
    spent = sum(reports.slot_steps for reports in all_reports(countdown(lengths, Tiling((1, 16, 64)))))
    assert lengths.sum() <= spent <= 1.2 * lengths.sum()


def test_the_last_straggler_does_not_drag_a_full_tile(monkeypatch):
    monkeypatch.setattr(tiles, "NARROWING_PATIENCE_SECONDS", 0)
    lengths = [10] * 4000 + [1_000_000]
    batch = countdown(lengths, Tiling((1, 16, 64), step_overhead=1))
    assert sum(reports.slot_steps for reports in all_reports(batch)) < 1.2 * sum(lengths)


def test_halting_reports_running_jobs_as_they_stand():
    batch = countdown([2**31 - 1] * 1000, Tiling((4,), fixed_steps=3))
    counts = np.concatenate([reports.values for reports in all_reports(batch, each=batch.halt.set)])
    assert 4 <= len(counts) <= 4 * devices.core_count()
    assert all(0 < count < 2**31 - 1 for count in counts)


def test_an_error_in_the_caller_stops_endless_jobs():
    with pytest.raises(ZeroDivisionError):
        all_reports(countdown([2**31 - 1] * 9, Tiling((4,), fixed_steps=1)), each=lambda: 1 / 0)


def test_a_stop_does_not_wait_for_a_long_compilation(monkeypatch):
    compiled, watch = threading.Event(), Keeping(np.ones(9, int))
    monkeypatch.setattr(tiles.Executable, "compile", lambda _: watch.stop.set() or compiled.wait(60))
    assert all_reports(countdown([1] * 9, Tiling((4,))), watch) == []
    compiled.set()


@pytest.mark.parametrize(("count", "copied"), [(0, 0), (1, 1024), (1500, 2048), (5000, 5000)])
def test_only_finished_rows_leave_an_accelerator(monkeypatch, count, copied):
    lengths, head = [], tiles._head
    monkeypatch.setattr(
        tiles, "_head", lambda log, length: lengths.append(min(length, 5000)) or head(log, length)
    )
    log = jnp.arange(5000), jnp.ones((5000, 3))
    fetch = tiles.first_rows(log, count, on_host=False)
    log[0].delete()  # as the next call does
    jobs, rows = fetch()
    assert jobs.tolist() == list(range(count)) and rows.shape == (count, 3) and sum(lengths) == copied


@pytest.mark.parametrize("tiling", [Tiling((1, 16)), Tiling((8,), fixed_steps=500)])
def test_a_long_job_is_saved_within_the_last_hundredth_of_its_steps(tiling):
    lengths = np.random.default_rng(0).integers(50_000, 400_000, 60)
    watch, saved = Keeping(lengths, 10**5), np.zeros(60, int)
    all_reports(countdown(lengths, tiling), watch)
    for states in (states for states in watch.states if states.is_cut_off):
        assert np.array_equal(
            states.columns["state"].view(np.int32).T, [states.steps, lengths[states.numbers]]
        )
        saved[states.numbers] = states.steps
    is_long = lengths >= 10**5
    assert ((0.99 * lengths - 1 <= saved) & (saved < lengths))[is_long].all() and not saved[~is_long].any()


@pytest.mark.parametrize("resumed", [1, 50, 100])
def test_resumed_jobs_take_only_the_steps_that_they_lack(resumed):
    lengths = np.where(np.arange(100) < resumed, 10**9, 30) + np.arange(100)
    rows = np.stack([lengths - 30, lengths], axis=1)[:resumed].astype(np.int32).view(np.uint8)
    batch = countdown(lengths, Tiling((1, 16)), resumed=rows)
    reports = all_reports(batch, Keeping(lengths))
    assert sorted(pair for each in reports for pair in zip(*each[:2], strict=True)) == [*enumerate(lengths)]
    assert sum(each.slot_steps for each in reports) < 10**6


def test_workers_wait_for_a_slow_caller(monkeypatch):
    calls, call, is_ahead = [], tiles.Tile.call, threading.Event()

    def counting(tile):
        calls.append(1)
        if len(calls) > 5:
            is_ahead.set()
        return call(tile)

    def dawdle():
        assert not is_ahead.wait(0.3)
        raise InterruptedError

    monkeypatch.setattr(tiles.Tile, "call", counting)
    monkeypatch.setattr(workers, "_BACKED_UP", 2)
    monkeypatch.setattr(devices, "core_count", lambda: 1)
    with pytest.raises(InterruptedError):
        all_reports(countdown([0] * 10**5, Tiling((4,))), each=dawdle)


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_batch(Batch(Countdown(Tiling((4,))), 9, lambda numbers: 1 // 0))
