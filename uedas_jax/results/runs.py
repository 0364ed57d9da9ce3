"""The results of `simulate`."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError, output_path
from uedas_jax.files import replacing
from uedas_jax.numerics.streams import STREAM_VERSION
from uedas_jax.results.columns import MEASURE, STOP_REASONS, columns_of, frame_of
from uedas_jax.results.record import Record

if TYPE_CHECKING:
    import pandas as pd


class CutOffWarning(UserWarning):
    """The budget ended runs that might have succeeded later."""


@dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """NumPy arrays with one entry a run, and what is needed to repeat them.

    Attributes:
        iterations: Iterations begun.
        evaluations: Samples, in order, up to the end of the run.
        stop_codes: Positions in STOP_REASONS; `stop_reason` spells them out.
        success: Whether the run converged to an optimum (under stop="converged") or sampled one. None if
            the optimum is unknown.
        evaluations_to_optimum: Under stop="budget", the evaluations until an optimum was first sampled,
            or the whole budget if none was.
        iterations_to_event: With `stop_when`, the iteration after which it held, or inf.
        stage: For `SmartRestart`, the stage, from 0, that first sampled an optimum, or else the last.
        stage_size: The size in that stage.

    The fields that `Record` describes are None unless it asked for them.
    """

    algorithm: str
    problem: str
    seed: int
    first_run: int
    stop: str
    max_evaluations: int
    device: str
    backend: str
    record: Record
    iterations: NDArray
    evaluations: NDArray
    stop_codes: NDArray
    success: NDArray | None = None
    evaluations_to_optimum: NDArray | None = None
    stage: NDArray | None = None
    stage_size: NDArray | None = None
    best_fitness: NDArray | None = None
    best_individual: NDArray | None = None  # [runs, n]
    best_evaluation: NDArray | None = None
    best_so_far: NDArray | None = None  # [runs, best_at]
    final_frequencies: NDArray | None = None  # [runs, n], or [runs, n, r] for r > 2 values
    frequencies: NDArray | None = None  # [runs, frequencies_at, n], or likewise
    variance: NDArray | None = None  # [runs, variance_at]
    border_hits: NDArray | None = None  # [runs, lower and upper]
    measures: dict[str, NDArray] = dataclasses.field(default_factory=dict)
    iterations_to_event: NDArray | None = None
    stop_when: str | None = None  # the function's name
    target: float | None = None
    margins: Sequence[float] | None = None  # the problem's `Margins`, by which reports judge targets

    def __len__(self) -> int:
        return len(self.iterations)

    def __repr__(self) -> str:
        return f"<{len(self):,} runs of {self.algorithm} on {self.problem}, seed {self.seed}>"

    @functools.cached_property
    def stop_reason(self) -> NDArray:
        """Why each run ended: "converged", "optimum", "budget" or "event"."""
        return np.array(STOP_REASONS)[self.stop_codes]

    @property
    def budget_hits(self) -> int:
        return int(np.count_nonzero(self.stop_codes == STOP_REASONS.index("budget")))

    @property
    def cut_off(self) -> NDArray:
        """Whether the budget ended a run that was still waiting for convergence or an optimum."""
        at_budget = self.stop_codes == STOP_REASONS.index("budget")
        if self.stop == "budget":
            return np.zeros(len(self), bool) if self.success is None else at_budget & ~self.success
        return at_budget

    @property
    def censored(self) -> NDArray:
        """Whether `stop_when` ended a run before it succeeded or failed, so that its time is unknown."""
        at_event = self.stop_codes == STOP_REASONS.index("event")
        return at_event if self.success is None else at_event & ~self.success

    @property
    def times_to_optimum(self) -> NDArray:
        """Evaluations until an optimum was sampled or, under stop="converged", converged to; else inf."""
        if self.success is None:
            raise InputError("times to the optimum are unknown, because the problem's optimum is")
        spent = self.evaluations if self.evaluations_to_optimum is None else self.evaluations_to_optimum
        return np.where(self.success, spent, np.inf)

    @property
    def times_to_convergence(self) -> NDArray:
        """Evaluations until the frequencies converged, to an optimum or not; inf if they never did."""
        if self.stop != "converged":
            raise InputError('times to convergence are measured under stop="converged" only')
        return np.where(self.cut_off | self.censored, np.inf, self.evaluations)

    @property
    def times_to_event(self) -> NDArray:
        """Evaluations until `stop_when` held; inf if it never did."""
        if self.iterations_to_event is None:
            raise InputError("times to the event are measured with stop_when only")
        return np.where(np.isfinite(self.iterations_to_event), self.evaluations, np.inf)

    @property
    def runtimes(self) -> NDArray:
        """What the stopping rule waits for: `times_to_convergence`, or else `times_to_optimum`."""
        return self.times_to_convergence if self.stop == "converged" else self.times_to_optimum

    def quantile(self, level: float, confidence: float = 0.95) -> tuple[float | None, list[float | None]]:
        """A quantile of the `runtimes` and its interval. None stands for a value that the runs leave open."""
        from uedas_jax.results.summary import quantile

        return quantile(self, self.runtimes, level, confidence)

    def summary(self, confidence: float = 0.95) -> dict[str, Any]:
        """The success rate with its Clopper–Pearson interval, and runtime statistics.

        Means are None once a run has met its budget, because they would then be too low. The expected
        running time is the evaluations of all runs divided by the number of successes. It and
        `median_evaluations_to_optimum` measure speed; the other times count a failed run as finished.
        """
        from uedas_jax.results.summary import summary_of

        return summary_of(self, confidence)

    @property
    def about(self) -> dict[str, Any]:
        """What was simulated, and where."""
        names = "algorithm", "problem", "seed", "first_run", "stop", "max_evaluations", "device", "backend"
        chosen = [name for name in ("stop_when", "target") if getattr(self, name) is not None]
        return {name: getattr(self, name) for name in (*names, *chosen)} | {"stream_version": STREAM_VERSION}

    @property
    def arrays(self) -> dict[str, NDArray]:
        """The fields with an entry a run, the measures among them."""
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return own | {MEASURE + name: values for name, values in self.measures.items()}

    def to_frame(self) -> "pd.DataFrame":
        """A row a run, with every field that is one number for each."""
        import pandas as pd

        unknown = pd.array([None] * len(self), "boolean") if self.success is None else None
        leading = {"run": self.first_run + np.arange(len(self)), "success": unknown}
        return frame_of(leading | columns_of(self.arrays))

    def save(self, path: str | Path) -> None:
        """Write `to_frame` to a .csv file, or every array with its checkpoints and `about` to a .npz file."""
        has_arrays = any(values.ndim > 1 for values in self.measures.values())
        path = check_results_path(path, self.record.needs_arrays or has_arrays)
        arrays = {name.replace(MEASURE, "measure_"): _storable(value) for name, value in self.arrays.items()}
        arrays["stop_reason"] = self.stop_reason
        if path.suffix.lower() == ".csv":
            frame = dataclasses.replace(self, best_fitness=arrays.get("best_fitness")).to_frame()
            with replacing(path) as part:
                frame.to_csv(part, index=False)
            return
        checkpoints = {
            name: value for name, value in vars(self.record).items() if name.endswith("_at") and value
        }
        checkpoints |= {f"measure_{name}_at": own.at for name, own in self.record.measures.items() if own.at}
        contents: dict[str, Any] = arrays | checkpoints | self.about
        if not isinstance(self.target, float | None):
            contents["target"] = _storable(np.array(self.target))
        with replacing(path) as part, part.open("wb") as file:
            np.savez_compressed(file, **contents)


def cut_off_note(results: Sequence[Runs], remedy: str = "max_evaluations") -> str:
    """What to say of runs that met a budget which was not their stopping rule; empty if none did."""
    affected = [runs for runs in results if runs.stop != "budget" and runs.budget_hits]
    if not affected:
        return ""
    where = f"at {affected[0].max_evaluations:,} evaluations"
    if len(results) > 1:
        where = f"in {len(affected):,} of {len(results):,} cells"
    return (
        f"{sum(runs.budget_hits for runs in affected):,} of {sum(map(len, results)):,} runs were cut off "
        f"{where} and count as failures. Raise {remedy} to let them finish."
    )


def warn_of_cut_offs(results: Sequence[Runs]) -> None:
    """The warning points at the line that called the caller."""
    if message := cut_off_note(results):
        warnings.warn(message, CutOffWarning, stacklevel=3)


def check_results_path(path: str | Path | None, needs_arrays: bool) -> Path:
    if path is None or (needs_arrays and Path(path).suffix.lower() != ".npz"):
        raise InputError("recorded frequencies, curves and other arrays need a file to go to: --out FILE.npz")
    return output_path(path, "results format", (".csv", ".npz"))


def _storable(values: NDArray) -> NDArray:
    """Integers beyond 64 bits as text, which needs no pickle. Decimal prints any number of digits."""
    return np.vectorize(lambda value: str(Decimal(value)))(values) if values.dtype == object else values
