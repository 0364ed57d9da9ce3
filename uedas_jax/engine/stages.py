"""How the results of the stages of a restart join."""

import numpy as np

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Fields
from uedas_jax.engine.recording import recorders_for
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.results.record import Record

_OPTIMUM, _BUDGET, _EVENT = (np.int8(STOP_REASONS.index(name)) for name in ("optimum", "budget", "event"))


def joined(cell: Cell, record: Record, own: Fields, earlier: Fields) -> Fields:
    """The results of runs up to the end of the stage `cell`, from its own and those of the stages before."""
    stage, budget, count = cell.stage, cell.max_evaluations, len(own["stop_codes"])
    assert stage and budget
    is_hit = own["stop_codes"] == _OPTIMUM
    has_ended = is_hit | (own.get("iterations_to_event", np.inf) < np.inf)
    # A run that has converged elsewhere would only repeat itself until the stage ends.
    iterations = np.where(has_ended, own["iterations"], -(-budget * stage.iterations // stage.evaluations))
    recorders = recorders_for(record, cell)
    for recorder in recorders:
        own = recorder.idled(own, iterations - own["iterations"])
    fields = own | {
        "stop_codes": np.select([is_hit, has_ended], [_OPTIMUM, _EVENT], _BUDGET),
        "iterations": stage.earlier_iterations + iterations,
        "evaluations": stage.earlier_evaluations + np.where(has_ended, own["evaluations"], budget),
        "stage": np.full(count, stage.number),
        "stage_size": np.full(count, float(stage.size)),
    }
    if not stage.number:
        return fields
    if "evaluations_to_optimum" in own:
        fields["evaluations_to_optimum"] = stage.earlier_evaluations + own["evaluations_to_optimum"]
        for name in ("success", "evaluations_to_optimum", "stage", "stage_size"):
            fields[name] = np.where(earlier["success"], earlier[name], fields[name])
    for recorder in recorders:
        fields |= recorder.joined(earlier, own, record, cell)
    return fields
