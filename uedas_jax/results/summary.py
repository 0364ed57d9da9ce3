"""What `Runs.summary` says. None stands for a value that the runs leave open."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.results import statistics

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
    median, median_interval = quantile(runtimes, 0.5, confidence)
    median_to_optimum, to_optimum_interval = quantile(to_optimum, 0.5, confidence)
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
            summary[f"{quartile}_{name}"] = quantile(times, level, confidence)[0]
    summary |= {"stop": runs.stop, "max_evaluations": runs.max_evaluations}
    if runs.best_fitness is not None:
        middle, best = np.sort(runs.best_fitness)[[(len(runs) - 1) // 2, -1]].tolist()
        summary |= {"best_fitness": _finite(best), "median_best_fitness": _finite(middle)}
    if runs.border_hits is not None:
        lower, upper = runs.border_hits.mean(0).tolist()
        summary |= {"mean_lower_border_hits": lower, "mean_upper_border_hits": upper}
    return summary


def quantile(times: NDArray, level: float, confidence: float) -> Estimate:
    value, interval = statistics.quantile(times, level, confidence)
    return _finite(value), [_finite(end) for end in interval]


def _rate(happened: NDArray | None, confidence: float) -> tuple[float | None, list[float] | None]:
    if happened is None:
        return None, None
    count = int(np.count_nonzero(happened))
    return count / len(happened), list(statistics.clopper_pearson(count, len(happened), confidence))


def _expected_running_time(runs: "Runs", confidence: float) -> Estimate:
    if runs.success is None or not runs.success.any():
        return None, [None, None]
    spent = runs.evaluations if runs.evaluations_to_optimum is None else runs.evaluations_to_optimum
    value, interval = statistics.ratio_of_sums(spent, runs.success, confidence)
    return value, [_finite(end) for end in interval]


def _standard_deviation(values: NDArray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 and np.isfinite(values).all() else None


def _finite(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if abs(value) < math.inf else None
