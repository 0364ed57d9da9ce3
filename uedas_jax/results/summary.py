"""What `Runs.summary` says. None stands for a value that the runs leave open."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.results import statistics
from uedas_jax.results.columns import AVERAGED, columns_of

if TYPE_CHECKING:
    from uedas_jax.results.runs import Runs

Estimate = tuple[float | None, list[float | None]]  # with its interval
_QUARTILES = {"lower_quartile": 0.25, "upper_quartile": 0.75}


def summary_of(runs: "Runs", confidence: float) -> dict[str, Any]:
    converges = runs.stop == "converged"
    unknown = np.full(len(runs), np.inf)
    to_optimum = unknown if runs.success is None else runs.times_to_optimum
    runtimes = runs.times_to_convergence if converges else to_optimum
    rate, rate_interval = _rate(runs.success, confidence)
    median, median_interval = quantile(runs, runtimes, 0.5, confidence)
    median_to_optimum, to_optimum_interval = quantile(runs, to_optimum, 0.5, confidence)
    expected, expected_interval = _expected_running_time(runs, confidence)
    iterations, evaluations = (unknown, unknown) if runs.budget_hits else (runs.iterations, runs.evaluations)
    summary = {
        "runs": len(runs),
        "success_rate": rate,
        "success_interval": rate_interval,
        "mean_iterations": _finite(iterations.mean()),
        "budget_hits": runs.budget_hits,
        "mean_evaluations": _finite(evaluations.mean()),
        "median_evaluations": median,
        "median_interval": median_interval,
        "median_evaluations_to_optimum": median_to_optimum,
        "median_to_optimum_interval": to_optimum_interval,
        "median_evaluations_to_convergence": median if converges else None,
        "expected_running_time": expected,
        "expected_running_time_interval": expected_interval,
        "std_iterations": _standard_deviation(iterations),
        "std_evaluations": _standard_deviation(evaluations),
        "std_evaluations_to_optimum": _standard_deviation(to_optimum),
    }
    for name, times in (("evaluations", runtimes), ("evaluations_to_optimum", to_optimum)):
        for quartile, level in _QUARTILES.items():
            summary[f"{quartile}_{name}"] = quantile(runs, times, level, confidence)[0]
    summary |= {"stop": runs.stop, "max_evaluations": runs.max_evaluations}
    return summary | recorded_summary(runs, confidence)


def recorded_summary(runs: "Runs", confidence: float = 0.95) -> dict[str, Any]:
    """The part on the event and on what was recorded."""
    summary: dict[str, Any] = {}
    if runs.iterations_to_event is not None:
        summary["event_rate"], summary["event_interval"] = _rate(runs.times_to_event < np.inf, confidence)
        summary["censored"] = int(np.count_nonzero(runs.censored))
        for unit, times in (("iterations", runs.iterations_to_event), ("evaluations", runs.times_to_event)):
            summary |= _median(f"{unit}_to_event", times, confidence)
    if runs.best_fitness is not None:
        middle, best = np.sort(runs.best_fitness)[[(len(runs) - 1) // 2, -1]].tolist()
        summary |= {"best_fitness": _finite(best), "median_best_fitness": _finite(middle)}
    for name, counts in columns_of(runs.arrays).items():
        if name in AVERAGED:
            summary[f"mean_{name}"] = float(counts.mean())
    for name, values in runs.measures.items():
        if values.ndim == 1:
            summary |= _of_measure(name, values.astype(float), runs.record.measures[name].over, confidence)
    return summary


def _of_measure(name: str, values: NDArray, over: str, confidence: float) -> dict[str, Any]:
    is_known = np.isfinite(values).all()
    summary: dict[str, Any] = {f"mean_{name}": float(values.mean()) if is_known else None}
    summary |= {f"std_{name}": _standard_deviation(values)} | _median(name, values, confidence)
    if over == "first":
        summary[f"rate_{name}"], summary[f"rate_{name}_interval"] = _rate(values < np.inf, confidence)
    return summary


def _median(name: str, values: NDArray, confidence: float) -> dict[str, Any]:
    known = np.full(len(values), np.inf) if np.isnan(values).any() else values
    value, interval = statistics.quantile(known, 0.5, confidence, least=-math.inf)
    return {f"median_{name}": _finite(value), f"median_{name}_interval": [_finite(end) for end in interval]}


def quantile(runs: "Runs", times: NDArray, level: float, confidence: float) -> Estimate:
    """Of times that are infinite for failed runs, and for censored ones, which might have ended any time."""
    value, (low, high) = statistics.quantile(times, level, confidence)
    if (censored := runs.censored).any():
        soonest = np.where(censored, runs.evaluations + 1.0, times)
        lowest, (low, _) = statistics.quantile(soonest, level, confidence)
        value = value if value == lowest else math.inf
    return _finite(value), [_finite(low), _finite(high)]


def _rate(happened: NDArray | None, confidence: float) -> tuple[float | None, list[float] | None]:
    if happened is None:
        return None, None
    count = int(np.count_nonzero(happened))
    return count / len(happened), list(statistics.clopper_pearson(count, len(happened), confidence))


def _expected_running_time(runs: "Runs", confidence: float) -> Estimate:
    if runs.success is None or not runs.success.any() or runs.censored.any():
        return None, [None, None]
    spent = runs.evaluations if runs.evaluations_to_optimum is None else runs.evaluations_to_optimum
    value, interval = statistics.ratio_of_sums(spent, runs.success, confidence)
    return value, [_finite(end) for end in interval]


def _standard_deviation(values: NDArray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 and np.isfinite(values).all() else None


def _finite(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if abs(value) < math.inf else None
