"""The numbers behind the figures of progress over time, with a row for each series and point.

All these tables have the columns `problem`, `series`, `runs`, `cut_off` (the runs that the budget ended
before they reached the optimum or the highest target), `max_evaluations` and `measure`.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uedas_jax.checks import InputError, one_of, real_number, whole_number
from uedas_jax.numerics.expressions import plain
from uedas_jax.report.selection import NothingToDraw, Results
from uedas_jax.report.series import Labels, Series, arrange, goal_of, read
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.results.margins import ASK_FOR_TOLERANCE, Margins
from uedas_jax.results.runs import Runs
from uedas_jax.store.entries import runs_of

MAX_TARGETS = 1000
_MAX_STEPS = 2000
_USUAL_TARGETS = 200
_AUTOMATIC_TARGETS = 51
_COARSE = 1.2  # a ratio of checkpoints that shows in a figure

Targets = Sequence[float] | str | None  # "auto" puts them where the runs spend their time
Points = dict[str, Any]  # the columns of one series


def fixed_budget(*results: Results, band: float = 0.5, labels: Labels = None) -> pd.DataFrame:
    """The `median`, `low` and `high` best fitness after each recorded number of `evaluations`.

    Args:
        results: What `simulate`, `sweep` or `load` returns, or a sweep's folder, recorded with `best_at`.
        band: The central share of runs between `low` and `high`. By default they are the quartiles.
        labels: Names for the series: a list in their order, or a dictionary from their default names.
    """
    return best_so_far(arrange(results, labels), band)


def fixed_target(
    *results: Results,
    targets: Targets = None,
    tolerance: float | None = None,
    band: float = 0.5,
    labels: Labels = None,
) -> pd.DataFrame:
    """The `median`, `low` and `high` evaluations to reach each `target`, and the `expected_running_time`.

    A run that never reaches a target takes infinitely long; `reached` is the share of the others. Times are
    rounded up to the next checkpoint, except that of a run's last improvement. See `fixed_budget`.

    Args:
        targets: Fitness values; by default those that were recorded, or 200 of them.
        tolerance: How far below a target still counts. By default it is judged as an optimum is.
    """
    return hitting_times(arrange(results, labels), targets, band, tolerance)


def best_so_far(series: list[Series], band: float) -> pd.DataFrame:
    return _table(series, "best_so_far", lambda runs, _: _best(runs, band))


def variance(series: list[Series], band: float) -> pd.DataFrame:
    return _table(series, "variance", lambda runs, _: _variance(runs, band))


def measured(series: list[Series], name: str, band: float) -> pd.DataFrame:
    """A user's measure at its checkpoints, with its `mean`."""
    return _table(series, name, lambda runs, _: _measured(runs, name, band))


def hitting_times(
    series: list[Series], targets: Targets, band: float, tolerance: float | None = None
) -> pd.DataFrame:
    chosen, tolerance = _targets(series, targets), _tolerance(targets, tolerance)
    return _table(
        series, "best_so_far", lambda runs, problem: _to_targets(runs, chosen[problem], tolerance, band)
    )


def ecdf(
    series: list[Series], targets: Targets, until: str | None, tolerance: float | None = None
) -> pd.DataFrame:
    """The `share` of runs, or of pairs of a run and a target, finished within `evaluations`."""
    until = until and one_of("until", until, ("optimum", "convergence", "event"))
    if until and targets is not None:
        raise InputError("give either targets or until")
    if targets is None and not until and all(one.cell.entry.settings.get("best_at") for one in series):
        targets = "auto" if any("success" not in columns for *_, columns in read(series)) else None
    chosen, curve = _targets(series, targets), None if targets is None else "best_so_far"
    tolerance = _tolerance(targets, tolerance)
    return _table(series, curve, lambda runs, problem: _shares(runs, chosen[problem], tolerance, until))


def _automatic_targets(series: list[Series]) -> dict[str, NDArray]:
    """For each problem, quantiles of the fitness that runs are working towards at a random moment."""
    found: dict[str, list[float]] = defaultdict(list)
    for one, entry, columns in read(series, "best_so_far"):
        runs = runs_of(entry, columns)
        # The time before each checkpoint leads to the value there, and none follows the last improvement.
        values = np.column_stack([_fitness(runs.best_so_far), _fitness(runs.best_fitness)])
        elapsed = np.minimum([0, *runs.record.best_at, np.inf] / np.asarray(runs.best_evaluation)[:, None], 1)
        is_finite = np.isfinite(values)
        shares = np.diff(elapsed)[is_finite]
        found[one.problem] += list(_evenly(values[is_finite], shares)) if shares.any() else []
    return {problem: _evenly(np.array(own or [0.0])) for problem, own in found.items()}


def _evenly(values: NDArray, weights: NDArray | None = None) -> NDArray:
    levels = np.arange(1, _AUTOMATIC_TARGETS + 1) / _AUTOMATIC_TARGETS
    return np.quantile(values, levels, method="inverted_cdf", weights=weights)


def _targets(series: list[Series], targets: Targets) -> Mapping[str, NDArray | None]:
    """Those of each problem."""
    if isinstance(targets, str):
        one_of("targets", targets, ["auto"])
        return _automatic_targets(series)
    values = None
    if targets is not None:
        given = np.asarray(targets, object).ravel()
        whole_number("the number of targets", len(given), 1, MAX_TARGETS)
        values = np.unique([real_number("a target", value) for value in given])
        if abs(values).max() >= 2**53:
            values = np.unique(np.array([plain(value) for value in given], object))
    return {one.problem: values for one in series}


def _tolerance(targets: Targets, given: float | None) -> float | None:
    """Targets that the user did not choose are values that occurred, and are exact."""
    if given is not None:
        return real_number("tolerance", given, 0)
    return 0 if targets is None or isinstance(targets, str) else None


def _lowest_reaching(runs: Runs, targets: NDArray, tolerance: float | None) -> NDArray:
    """For each target, the least fitness that counts as reaching it."""
    if tolerance is not None:
        return targets - plain(tolerance)
    values, lowest = np.union1d(*_beside(targets, runs)), []
    # Curves may show a single value, so 0 stands for those that came before.
    shown = np.append(values[abs(values) < np.inf], 0)
    if (shown % 1 == 0).all() and abs(shown).max() < 2**63:
        shown = shown.astype(np.int64)
    for target in targets:
        forgiven, doubtful = map(plain, runs.margins or Margins.of(target, shown))
        if ((values >= target - doubtful) & (values < target - forgiven)).any():
            raise InputError(f"a fitness fell short of the target {target} {ASK_FOR_TOLERANCE}")
        lowest.append(target - forgiven)
    return np.array(lowest, targets.dtype)


def _table(series: list[Series], curve: str | None, measure: Callable[[Runs, str], Points]) -> pd.DataFrame:
    if any(one.cell.entry.is_maxcut for one in series):
        raise NothingToDraw("Max-Cut methods have no evaluations to follow over time")
    frames = []
    for one, entry, columns in read(series, curve):
        runs = runs_of(entry, columns)
        points = {"problem": one.problem, "series": one.label} | measure(runs, one.problem)
        if runs.censored.any() and "mean" not in points and "event" not in points["measure"]:
            points["measure"] += ", up to the event"
        points.setdefault("cut_off", np.count_nonzero(runs.cut_off))
        frames.append(pd.DataFrame(points).assign(runs=len(runs), max_evaluations=runs.max_evaluations))
    return pd.concat(frames, ignore_index=True)


def _spread(values: NDArray, band: float) -> Points:
    """Over the runs, the first axis. Quantiles are values that occurred, so they may be infinite."""
    tail = (1 - real_number("band", band, 0, 1)) / 2
    low, median, high = np.quantile(values, np.round([tail, 0.5, 1 - tail], 12), 0, method="inverted_cdf")
    return {"low": low, "median": median, "high": high}


def _fitness(values: NDArray | None) -> NDArray:
    try:
        return np.asarray(values).astype(float)
    except OverflowError:
        raise NothingToDraw("the fitness values exceed 10³⁰⁸ and cannot be drawn") from None


def _beside(targets: NDArray | None, runs: Runs) -> tuple[NDArray, NDArray]:
    """The curves and the best fitness. Beside targets that a double cannot hold, whole ones stay exact."""
    curves, best = np.asarray(runs.best_so_far), np.asarray(runs.best_fitness)
    if targets is not None and targets.dtype == object and best.dtype.kind != "f":
        return curves.astype(object), best.astype(object)
    return _fitness(curves), _fitness(best)


def _best(runs: Runs, band: float) -> Points:
    times, curves = np.array(runs.record.best_at), _fitness(runs.best_so_far)
    # Beyond the budget a curve only repeats its last value, which would look like stagnation.
    if runs.budget_hits and times[-1] >= runs.max_evaluations:
        kept = times < runs.max_evaluations
        times = np.append(times[kept], runs.max_evaluations)
        curves = np.column_stack([curves[:, kept], _fitness(runs.best_fitness)])
    return {"measure": "best fitness so far", "evaluations": times} | _spread(curves, band)


def _variance(runs: Runs, band: float) -> Points:
    times = np.array(runs.record.variance_at)
    # A stopped run repeats its last value, which is true only of one that converged.
    has_converged = runs.stop_codes == STOP_REASONS.index("converged")
    known = (times <= runs.iterations[:, None]) | has_converged[:, None]
    kept = known.any(axis=0) & (times <= (runs.iterations.max() if runs.budget_hits else np.inf))
    if not kept.any():
        raise NothingToDraw("a cell's runs all ended before the first checkpoint; add 0 to variance_at")
    spreads = [_spread(np.asarray(runs.variance)[known[:, i], i], band) for i in np.flatnonzero(kept)]
    measure = "sampling variance Σ p(1 − p)" + ("" if known[:, kept].all() else " of the runs still going")
    return {"measure": measure, "iterations": times[kept]} | pd.DataFrame(spreads).to_dict("list")


def _measured(runs: Runs, name: str, band: float) -> Points:
    times, values = np.array(runs.record.measures[name].at), runs.measures[name].astype(float)
    if values.ndim != 2:
        raise NothingToDraw(
            f"{name} is not one number at each checkpoint; read it with ue.load(DIR, curve=…)"
        )
    kept = times <= max(runs.iterations.max() if runs.budget_hits else np.inf, times[0])
    times, values = times[kept], values[:, kept]
    measure = f"{name}, held once a run has ended" if runs.iterations.min() < times[-1] else name
    with np.errstate(invalid="ignore"):
        return {"measure": measure, "iterations": times, "mean": values.mean(0)} | _spread(values, band)


def _hitting_times(runs: Runs, curves: NDArray, best: NDArray, target: float) -> NDArray:
    checkpoints = np.append(runs.record.best_at, np.inf)
    seen = checkpoints[np.count_nonzero(curves < target, axis=1)]
    return np.where(best >= target, np.minimum(seen, np.asarray(runs.best_evaluation)), np.inf)


def _to_targets(runs: Runs, targets: NDArray | None, tolerance: float | None, band: float) -> Points:
    curves, best = _beside(targets, runs)
    if targets is None:
        seen = np.union1d(curves, best)
        seen = seen[np.isfinite(seen)]
        if not len(seen):
            raise InputError("no run found a finite fitness, so there are no targets")
        targets = seen[_spaced(len(seen), _USUAL_TARGETS)]
    rows, targets = [], np.unique(targets)
    lowest = _lowest_reaching(runs, targets, tolerance)
    for target in lowest:
        times = _hitting_times(runs, curves, best, target)
        reached = np.isfinite(times)
        spent = np.where(reached, times, runs.evaluations).sum()
        expected = spent / reached.sum() if reached.any() else np.inf
        rows.append(_spread(times, band) | {"reached": reached.mean(), "expected_running_time": expected})
    measure = f"evaluations to reach the target{_rounding(runs)}"
    cut_off = np.count_nonzero(runs.cut_off | _cut_off_among(runs, best < lowest[-1]))
    columns = pd.DataFrame(rows).to_dict("list")
    return {"measure": measure, "target": _fitness(targets)} | columns | {"cut_off": cut_off}


def _cut_off_among(runs: Runs, chosen: NDArray) -> NDArray:
    return (runs.stop_codes == STOP_REASONS.index("budget")) & chosen


def _rounding(runs: Runs) -> str:
    """A caution, if the checkpoints are far apart or end too soon."""
    grid = np.array([0, *runs.record.best_at, np.asarray(runs.best_evaluation).max()])
    return ", timed at checkpoints" if (grid[1:] > _COARSE * (grid[:-1] + 1)).any() else ""


def _shares(runs: Runs, targets: NDArray | None, tolerance: float | None, until: str | None) -> Points:
    cut_off, span = runs.cut_off, {}
    if targets is not None:
        curves, best = _beside(targets, runs)
        lowest = _lowest_reaching(runs, targets, tolerance)
        times = np.concatenate([_hitting_times(runs, curves, best, target) for target in lowest])
        goal = f"fitness {targets[0]:.10g}" if len(targets) == 1 else f"a target (mean of {len(targets)})"
        span = {"targets": f"{targets[0]:.6g} to {targets[-1]:.6g}"} if len(targets) > 1 else {}
        goal, cut_off = f"reach {goal}{_rounding(runs)}", _cut_off_among(runs, best < lowest[-1])
    elif until == "event" or (not until and runs.success is None and runs.stop_when):
        times, goal = runs.times_to_event, "meet the event"
        cut_off = runs.stop_codes == STOP_REASONS.index("budget")
    elif until == "convergence" or (not until and runs.success is None and runs.stop == "converged"):
        times, goal = runs.times_to_convergence, "converge, to any point"
    elif runs.success is None:
        raise NothingToDraw(
            "the optimum is unknown; give the problem one, or give targets and record best_at"
        )
    else:
        times, goal = runs.times_to_optimum, goal_of(runs.stop, runs.target is not None)
    finished, counts = np.unique(times[np.isfinite(times)], return_counts=True)
    kept = _spaced(len(finished), _MAX_STEPS)
    shares = np.append(0, counts.cumsum()[kept] / len(times))
    start, end = np.append(finished, runs.evaluations.min())[0], runs.evaluations.max()
    evaluations = np.maximum([start, *finished[kept], end if shares[-1] < 1 else finished[-1]], 1)
    return {
        "measure": goal,
        "evaluations": evaluations.astype(np.int64),
        "share": np.append(shares, shares[-1]),
        "cut_off": np.count_nonzero(cut_off),
        **span,
    }


def _spaced(count: int, most: int) -> NDArray:
    """At most so many of the positions up to `count`, both ends among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
