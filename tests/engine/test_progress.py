"""The time left, on made-up studies whose true course is known."""

import heapq
import itertools
import re
from types import SimpleNamespace

import numpy as np
import pytest

import uedas_jax as ue
from uedas_jax.cli import build_app, console
from uedas_jax.engine import progress
from uedas_jax.engine.outlines import outline_of
from uedas_jax.engine.parts import Work

BUDGET, SLOTS = 10**8, 64
# The runs of a cell, the sizes, and the evaluations of each run.
STUDIES = {
    "one cell": (2000, [100], lambda random, n, runs: random.normal(1e5, 1e4, runs)),
    "memoryless": (2000, [100], lambda random, n, runs: random.exponential(1e5, runs)),
    "cubic": (100, range(40, 201, 20), lambda random, n, runs: n**3 * random.gamma(9, 1 / 9, runs)),
    "gentle": (1000, range(50, 501, 50), lambda random, n, runs: n * 30 * random.gamma(20, 1, runs)),
    "exponential": (200, range(10, 31, 2), lambda random, n, runs: random.exponential(1.6**n, runs)),
    "some stuck": (1000, [60], lambda random, n, runs: np.where(random.random(runs) < 0.02, BUDGET, 1e4)),
}


def forecasts(monkeypatch, runs, sizes, lengths):
    """The share of the time gone, and the time left divided by the truth, or NaN, at each forecast."""
    random, shown, clock = np.random.default_rng(0), [], SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    cells = [ue.Cell(ue.CGA(n, border="1/n"), ue.OneMax(n), runs, max_evaluations=BUDGET) for n in sizes]
    display = SimpleNamespace(show=lambda forecast: shown.append((clock.now, forecast)))
    meter = progress.Meter(display, list(map(outline_of, cells)), [runs] * len(cells))
    for part, n in enumerate(sizes):
        evaluations, free = np.clip(lengths(random, n, runs), 1, BUDGET), [0.0] * SLOTS
        starts = np.array([heapq.heapreplace(free, free[0] + length) for length in evaluations])
        ends, step_seconds, began, parts = starts + evaluations, n * 1e-6, clock.now, np.array([part])
        moments = np.linspace(0, ends.max(), 100)
        for before, moment in itertools.pairwise(moments):
            if (has_ended := (before < ends) & (ends <= moment)).any():
                meter.finish(part, evaluations[has_ended])
            ages, clock.now = (
                moment - starts[(starts <= moment) & (moment < ends)],
                began + moment * step_seconds,
            )
            pace = moment * step_seconds / np.clip(moment - starts, 0, evaluations).sum()
            state = np.array([[len(ages)], [ages.sum()], [ages.max(initial=0)]])
            meter.tick(Work(parts, *state, moment * step_seconds, pace, step_seconds / max(len(ages), 1)))
    assert all((each.share == 1) == (each.runs_done == each.runs) for _, each in shown)
    return np.array(
        [(now / clock.now, (each.seconds_left or np.nan) / (clock.now - now)) for now, each in shown[:-1]]
    ).T


@pytest.mark.parametrize("name", STUDIES)
def test_any_time_left_is_within_a_factor_of_five(monkeypatch, name):
    gone, ratios = forecasts(monkeypatch, *STUDIES[name])
    given = ratios[(gone > 0.1) & ~np.isnan(ratios)]
    assert ((given > 1 / 5) & (given < 5)).all()
    assert name == "some stuck" or len(given) > 0.3 * (gone > 0.1).sum()


@pytest.mark.parametrize(("stop", "left"), [("budget", r", about [\d,]+ years left"), ("optimum", "")])
def test_before_a_run_ends_the_time_is_given_only_if_it_is_known(uedas, monkeypatch, stop, left):
    def note(line):
        lines.append(line)
        if line.startswith("Simulating"):
            raise KeyboardInterrupt

    lines = []
    monkeypatch.setattr(console, "FIRST_LINE_SECONDS", 0)
    build_app(("run",))  # or the command's module would keep the stand-in for later tests
    monkeypatch.setattr(console, "note", note)
    flags = f"--problem trap --n 60 --k 20 --m 4 --border 0.1 --stop {stop} --max-evaluations 1e17".split()
    assert uedas("run", "cga", *flags)[0] == 130
    assert re.search(rf"0 of 1,000 runs ended{left}\. .* 100,000,000,000,000,000 evaluations", lines[-1])
