"""Tests between algorithms that met the same problem."""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uedas_jax.checks import InputError, one_of, proper_fraction, whole_number
from uedas_jax.report.selection import Results
from uedas_jax.report.series import Labels, arrange, formulas_of, goal_of, read
from uedas_jax.results import rank_tests, statistics
from uedas_jax.results.columns import Columns
from uedas_jax.results.runs import Runs
from uedas_jax.store.entries import Entry, runs_of

MAX_PAIRS = 20_000
EXPLANATIONS = {
    "A": "A is the chance that a run of the first beats one of the second, with ties counted half",
    "trade-off": "In a trade-off, one is faster in most pairs of runs but fails significantly more often",
}
_DIFFERENT_GOALS = (
    "one cell's time ends when it converges and the other's when it first samples the optimum; "
    'give both stop = "optimum"'
)
_DIFFERENT_BUDGETS = (
    "a budget ended one cell's runs sooner than the other's; give both the same max_evaluations"
)


class _Sample(NamedTuple):
    """One cell's part in a comparison."""

    label: str
    measure: str
    values: NDArray  # one for each run
    horizon: float  # the evaluations at which runs were cut off, if any were
    longest: int  # the evaluations that the longest run had for its value
    about: dict[str, Any]
    is_time: bool = False
    graphs: int | None = None  # their seed, where run k of every cell meets the same graph


def compare(
    *results: Results,
    by: str | None = None,
    at: int | None = None,
    baseline: str | None = None,
    level: float = 0.05,
    labels: Labels = None,
) -> pd.DataFrame:
    """Test each pair of algorithms on each problem, with Holm's correction over all the pairs.

    Times to the optimum are compared by the Mann–Whitney test. A failed run ranks behind every successful
    one. If runs were cut off, all runs that outlast the smaller such budget count as tied.

    Args:
        results: What `simulate`, `sweep` or `load` returns, or a sweep's folder.
        by: "time", the default; "fitness", the best found, which is the default if the optimum is unknown;
            "event", the time until `stop_when` held; or the name of a measure, of which the lower wins.
        at: Compare the best fitness, or that measure, at this one of its checkpoints.
        baseline: The label of the one algorithm to compare all others with.
        level: The greatest acceptable chance of naming any `winner` among algorithms that are equal.
        labels: Names for the algorithms: a list in their order, or a dictionary from their default names.

    Returns:
        A row a pair. `effect` is the chance that a run of `first` beats one of `second`, ties counted half.
        `verdict` is "first", "second", "undecided" or, if the faster fails significantly more often,
        "trade-off". In the first two cases `winner` has the label.

    Example:
        >>> compare("results")[["first", "second", "effect", "p_holm", "winner"]]
    """
    series = arrange(results, labels)
    proper_fraction("level", level, 0.05)
    measures = [name for one in series for name in one.cell.entry.settings.get("measures", ())]
    by = by if not by or by in measures else one_of("by", by, ("time", "fitness", "event", *measures))
    at = None if at is None else whole_number("at", at)
    if at and by in ("time", "event") and by not in measures:
        raise InputError(f"at compares values at a checkpoint, so it cannot go with by {by}")
    curve = (by if by in measures else "best_so_far") if at else None
    baseline = baseline and one_of("baseline", baseline, {one.label: None for one in series})
    sizes = Counter(one.problem for one in series)
    pairs = sum(size - 1 if baseline else size * (size - 1) // 2 for size in sizes.values())
    if pairs > MAX_PAIRS:
        raise InputError(
            f"{pairs:,} pairs are more than {MAX_PAIRS:,}; give a baseline, or choose fewer cells"
        )
    rows, obstacles = [], []
    cells = read([one for one in series if sizes[one.problem] > 1], curve)
    for problem, group in itertools.groupby(cells, lambda cell: cell[0].problem):
        samples = [_sample(one.label, entry, columns, by, at) for one, entry, columns in group]
        for first, second in _pairs(samples, baseline):
            if obstacle := _obstacle(first, second):
                obstacles.append(obstacle)
            else:
                rows.append({"problem": problem} | _test(first, second))
    if not rows:
        cause = obstacles[0] if obstacles else "no two cells share a problem"
        raise InputError(f"there is nothing to compare: {cause}")
    if obstacles:
        warnings.warn(f"{len(obstacles):,} of {pairs:,} pairs were left out: {obstacles[0]}.", stacklevel=2)
    table = pd.DataFrame(rows)
    table.attrs["formulas"] = formulas_of(series)
    adjusted = rank_tests.holm(table.p_value.to_numpy())
    undecided = (adjusted > level) | (table.effect == 0.5)
    cases = [undecided, table.pop("p_fails_more") <= level, table.effect > 0.5]
    verdicts = np.select(cases, ["undecided", "trade-off", "first"], "second")
    winners = [row.get(verdict) for row, verdict in zip(rows, verdicts.tolist(), strict=True)]
    return table.assign(
        p_holm=adjusted, level=level, verdict=verdicts, winner=pd.Series(winners, dtype=object)
    )


def horizon_note(table: pd.DataFrame) -> str:
    """What to say of these rows of `compare`, if times were ranked only up to some number of evaluations."""
    horizons = table.within_evaluations[table.measure.str.startswith("evaluations to ")].dropna()
    if horizons.empty:
        return ""
    ends = " to ".join(dict.fromkeys(f"{end:,.0f}" for end in (horizons.min(), horizons.max())))
    return f"Where runs were cut off, times were ranked only within {ends} evaluations; longer ones are tied"


def _pairs(samples: list[_Sample], baseline: str | None) -> Iterator[tuple[_Sample, _Sample]]:
    if baseline is None:
        return itertools.combinations(samples, 2)
    return ((one, base) for base in samples if base.label == baseline for one in samples if one is not base)


def _sample(label: str, entry: Entry, columns: Columns, by: str | None, at: int | None) -> _Sample:
    if entry.is_maxcut:
        if by not in (None, "fitness"):
            raise InputError("Max-Cut methods are compared by their cuts, and have no time")
        cuts = columns["cut"].astype(np.int64)
        described = _about(cuts, None, columns["capped"])
        return _Sample(label, "cut", -cuts, np.inf, 0, described, graphs=entry.settings["graph_seed"])
    runs = runs_of(entry, columns)
    if by in runs.record.measures:
        return _by_measure(label, runs, str(by), at)
    if by == "event":
        return _by_time(label, runs, "meet the event", runs.times_to_event, runs.stop_reason == "budget")
    if by == "time" or not (by or at or runs.success is None):
        goal = goal_of(runs.stop, runs.target is not None)
        return _by_time(label, runs, goal, runs.times_to_optimum, runs.cut_off | runs.censored)
    if by not in (None, "fitness"):
        raise InputError(f"the measure {by} was not taken in every cell")
    return _by_fitness(label, runs, at)


def _about(values: NDArray, success: NDArray | None, cut_off: NDArray) -> dict[str, Any]:
    median = statistics.quantile(values, 0.5)[0]
    return {
        "runs": len(values),
        "cut_off": int(np.count_nonzero(cut_off)),
        "success_rate": None if success is None else float(success.mean()),
        "median": float(median) if abs(median) < 1e308 else None,
    }


def _by_time(label: str, runs: Runs, goal: str, times: NDArray, is_open: NDArray) -> _Sample:
    """A run whose time `is_open` is only known to take longer than it lasted."""
    about = _about(times, runs.success, is_open)
    if statistics.quantile(np.where(is_open, runs.evaluations + 1.0, times), 0.5)[0] != about["median"]:
        about["median"] = None
    return _Sample(label, f"evaluations to {goal}", times, _horizon(runs, is_open), 0, about, is_time=True)


def _by_measure(label: str, runs: Runs, name: str, at: int | None) -> _Sample:
    measure, values = runs.record.measures[name], runs.measures.get(name)
    is_cut = runs.stop_reason == "budget"
    if values is not None and at:
        values = values[:, _checkpoint(at, "iterations", name, measure.at, runs.iterations[is_cut])]
    if values is None or values.ndim > 1:
        raise InputError(f"{name} has several numbers a run; give at, or compare a measure of one number")
    if np.isnan(values := values.astype(float)).any():
        raise InputError(f"{name} is NaN in some runs, which have no rank")
    title = f"{name}{f' after {at:,} iterations' if at else ''}, where the lower wins"
    horizon = np.inf if at else _horizon(runs, is_cut)
    return _Sample(
        label, title, values, horizon, int(runs.evaluations.max()), _about(values, runs.success, is_cut)
    )


def _by_fitness(label: str, runs: Runs, at: int | None) -> _Sample:
    is_cut = runs.stop_reason == "budget"
    if at and runs.best_so_far is not None:
        ends = runs.evaluations[is_cut | runs.censored]
        values = runs.best_so_far[:, _checkpoint(at, "evaluations", "best_at", runs.record.best_at, ends)]
        measure, horizon = f"best fitness after {at:,} evaluations", np.inf
    elif runs.best_fitness is None:
        raise InputError('the best fitness was not recorded; use record = ["best"], or Record(best=True)')
    else:
        values, measure, horizon = runs.best_fitness, "best fitness", _horizon(runs, is_cut)
    values = values.astype(np.int64) if values.dtype.kind == "i" else values
    about = _about(values, runs.success, runs.cut_off)
    return _Sample(label, measure, -values, horizon, int(runs.evaluations.max()), about)


def _horizon(runs: Runs, is_open: NDArray) -> float:
    return int(runs.evaluations[is_open].min()) if is_open.any() else np.inf


def _checkpoint(at: int, unit: str, name: str, checkpoints: Sequence[int], cut_off_at: NDArray) -> int:
    if at not in checkpoints:
        nearest = min(checkpoints, key=lambda checkpoint: abs(checkpoint - at), default="none")
        raise InputError(f"{at:,} {unit} is not a checkpoint of {name}; the nearest is {nearest}")
    if (cut_off_at < at).any():
        raise InputError(
            f"runs were cut off at {cut_off_at.min():,} {unit}, so their value at {at:,} is unknown"
        )
    return checkpoints.index(at)


def _obstacle(first: _Sample, second: _Sample) -> str:
    if first.measure != second.measure:
        return _DIFFERENT_GOALS
    if min(first.horizon, second.horizon) < max(first.longest, second.longest):
        return _DIFFERENT_BUDGETS
    if first.graphs != second.graphs:
        return "the cells met different graphs; sweep the methods with one seed"
    return ""


def _test(first: _Sample, second: _Sample) -> dict[str, Any]:
    values, horizon = [first.values, second.values], min(first.horizon, second.horizon)
    if first.is_time:
        # Beyond the horizon the order of the runs is unknown in one cell, so it is ignored in both.
        values = [np.where(times <= horizon, times, np.inf) for times in values]
    if first.graphs is None:
        effect, p_value = rank_tests.share_below(*values), rank_tests.rank_sum_test(*values)
    else:
        effect, p_value = rank_tests.sign_test(*(cuts[: min(map(len, values))] for cuts in values))
    row = {"first": first.label, "second": second.label, "measure": first.measure, "effect": effect}
    row |= {"p_value": p_value} | dict.fromkeys(["p_holm", "level", "verdict", "winner"])  # need all pairs
    row["within_evaluations"] = None if horizon == np.inf else horizon
    row["p_fails_more"] = _p_fails_more(values[0], values[1], effect) if first.is_time else 1.0
    sides = {"first": first.about, "second": second.about}
    return row | {f"{side}_{name}": sides[side][name] for name in first.about for side in sides}


def _p_fails_more(first: NDArray, second: NDArray, effect: float) -> float:
    """The evidence that the faster of two pays for it with more failures."""
    failed = np.isinf(first), np.isinf(second)
    faster_fails_more = (failed[0].mean() - failed[1].mean()) * (effect - 0.5) > 0
    return rank_tests.rank_sum_test(*failed) if faster_fails_more else 1
