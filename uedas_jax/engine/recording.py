"""From a `Record` to the recorders of a cell. Whatever cannot be recorded is refused here."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from uedas_jax.algorithms.smart_restart import SmartRestart
from uedas_jax.checks import InputError
from uedas_jax.engine.best import Best
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.measures import Reduction, Snapshot
from uedas_jax.engine.recorders import BorderHits, Frequencies, Recorder, Variance
from uedas_jax.engine.run_functions import Reading, Traceable
from uedas_jax.results.columns import MEASURE
from uedas_jax.results.record import Measure, Record

_MAX_BYTES_A_RUN = 2**31


def frozen(record: Record) -> Record:
    """With each function as it is now, so that it is traced once however many cells there are."""
    measures = {
        name: dataclasses.replace(own, function=Traceable.of(own.function, f"the measure {name!r}"))
        for name, own in record.measures.items()
    }
    return dataclasses.replace(record, measures=measures) if measures else record


def frozen_events(cells: Sequence[Cell]) -> list[Cell]:
    """Likewise for `stop_when`."""
    functions = {id(cell.stop_when): cell.stop_when for cell in cells}
    events = {key: Traceable.of(function, "stop_when") for key, function in functions.items() if function}
    return [
        dataclasses.replace(cell, stop_when=events[id(cell.stop_when)]) if cell.stop_when else cell
        for cell in cells
    ]


def recorders_for(record: Record, cell: Cell, on_cpu: bool = True) -> tuple[Recorder, ...]:
    record.check_borders(cell.rule.bordered)
    built_ins = (
        (record.best, lambda: Best.of(record, cell, on_cpu)),
        (record.final_frequencies, functools.partial(Frequencies, "final_frequencies")),
        (record.border_hits, functools.partial(BorderHits, "border_hits")),
        (record.frequencies_at, lambda: Frequencies("frequencies", length=len(record.frequencies_at))),
        (record.variance_at, lambda: Variance("variance", length=len(record.variance_at))),
    )
    recorders: list[Recorder] = [make() for is_wanted, make in built_ins if is_wanted]
    recorders += [_of_measure(name, measure, cell) for name, measure in record.measures.items()]
    if cell.stop_when is not None:
        reading = _checked(Traceable.of(cell.stop_when, "stop_when"), cell, "first", 1)
        if reading.result.shape:
            raise InputError("stop_when must return one truth value; reduce its array with .any() or .all()")
        recorders.append(Reduction("iterations_to_event", "first", ends_runs=True, reading=reading))
    return tuple(recorders)


def _of_measure(name: str, measure: Measure, cell: Cell) -> Recorder:
    function = Traceable.of(measure.function, f"the measure {name!r}")
    reading = _checked(function, cell, measure.over, len(measure.at))
    if measure.over != "last":
        return Reduction(MEASURE + name, measure.over, reading=reading)
    if reading.reads_samples and measure.at and measure.at[0] == 0:
        raise InputError(f"{function.what} reads samples, and there are none at 0; let `at` begin at 1")
    return Snapshot(MEASURE + name, length=len(measure.at), reading=reading)


def _checked(function: Traceable, cell: Cell, over: str, checkpoints: int) -> Reading:
    reading = function.reading(cell)
    if over == "first" and reading.result.dtype != np.bool_:
        raise InputError(
            f"{function.what} must return True or False, as a comparison does, not {reading.result.dtype}"
        )
    if (needed := 8 * (reading.size + checkpoints * reading.result.size)) > _MAX_BYTES_A_RUN:
        raise InputError(
            f"{function.what} would take {needed >> 30:,} GiB for each run, and the limit is "
            f"{_MAX_BYTES_A_RUN >> 30} GiB; compute smaller arrays, or ask for fewer checkpoints"
        )
    return reading


def result_bytes(record: Record, cell: Cell) -> dict[str, int]:
    """What each part of one run's results takes, by its name for the user. It checks the whole request."""
    recorders, sizes = recorders_for(record, cell), record.sizes(cell.problem.n, cell.problem.values)
    for recorder in recorders:
        if recorder.reading:
            sizes[_title(recorder)] = 8 * recorder.reading.result.size * max(recorder.length, 1)
    if isinstance(cell.algorithm, SmartRestart) and record.measures:
        last = recorders_for(record, cell.in_stage(cell.stages[-1]))
        for first, later in zip(recorders, last, strict=True):
            if first.reading and later.reading and first.reading.result != later.reading.result:
                raise InputError(
                    f"{_title(first)} changes its shape from {first.reading.result.shape} to "
                    f"{later.reading.result.shape} as restarts raise the samples; reduce over them"
                )
    return sizes


def _title(recorder: Recorder) -> str:
    measure = recorder.name.removeprefix(MEASURE)
    return recorder.name if measure == recorder.name else f"the measure {measure!r}"
