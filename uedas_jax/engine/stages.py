"""What is recorded in one stage of a restart, and how the stages' results join."""

import bisect
import dataclasses

import numpy as np
from numpy.typing import NDArray

from uedas_jax.algorithms.smart_restart import Stage
from uedas_jax.engine.parts import Fields
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.results.record import Record

_SERIES = {"frequencies": "frequencies_at", "variance": "variance_at", "best_so_far": "best_at"}


def record_for(stage: Stage, record: Record) -> Record:
    """The checkpoints that are still ahead, and as many more as keep the shape, and so the program."""
    changes = {}
    for name in _SERIES.values():
        if checkpoints := getattr(record, name):
            passed = _passed(stage, record, name)
            ahead = [checkpoint - _before(stage, name) for checkpoint in checkpoints[passed:]]
            changes[name] = [*ahead, *(max(ahead[-1:], default=0) + 1 + np.arange(passed)).tolist()]
    return dataclasses.replace(record, **changes)  # type: ignore[arg-type]


def _passed(stage: Stage, record: Record, name: str) -> int:
    return stage.number and bisect.bisect_right(getattr(record, name), _before(stage, name))


def joined(stage: Stage, budget: int, record: Record, own: Fields, earlier: Fields) -> Fields:
    """The results of runs up to the end of this stage, from its own and those of the stages before."""
    count, stop_codes = len(own["stop_codes"]), own["stop_codes"]
    # A run that has converged elsewhere would only repeat itself until the stage ends.
    is_hit = stop_codes == STOP_REASONS.index("optimum")
    iterations = -(-budget * stage.iterations // stage.evaluations)
    fields = own | {
        "stop_codes": np.where(is_hit, stop_codes, STOP_REASONS.index("budget")).astype(np.int8),
        "iterations": stage.earlier_iterations + np.where(is_hit, own["iterations"], iterations),
        "evaluations": stage.earlier_evaluations + np.where(is_hit, own["evaluations"], budget),
        "stage": np.full(count, stage.number),
        "stage_size": np.full(count, float(stage.size)),
    }
    if not stage.number:
        return fields

    def keep(is_kept: NDArray, *names: str) -> None:
        for name in names:
            fields[name] = np.where(is_kept, earlier[name].T, fields[name].T).T

    if "evaluations_to_optimum" in own:
        fields["evaluations_to_optimum"] = stage.earlier_evaluations + own["evaluations_to_optimum"]
        keep(earlier["success"], "success", "evaluations_to_optimum", "stage", "stage_size")
    if "best_fitness" in own:
        fields["best_evaluation"] = stage.earlier_evaluations + own["best_evaluation"]
        keep(
            earlier["best_fitness"] >= own["best_fitness"],
            "best_fitness",
            "best_individual",
            "best_evaluation",
        )
    if "best_so_far" in own:
        fields["best_so_far"] = np.maximum(own["best_so_far"], earlier["best_fitness"][:, None])
    if "border_hits" in own:
        fields["border_hits"] = earlier["border_hits"] + own["border_hits"]
    for name in _SERIES.keys() & own.keys():
        passed, length = _passed(stage, record, _SERIES[name]), own[name].shape[1]
        fields[name] = np.concatenate([earlier[name][:, :passed], fields[name][:, : length - passed]], 1)
    return fields


def _before(stage: Stage, checkpoints: str) -> int:
    return stage.earlier_evaluations if checkpoints == "best_at" else stage.earlier_iterations
