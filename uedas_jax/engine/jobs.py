"""From cells to the arrays that an `EdaProgram` reads, and from its reports to results."""

import math
import threading
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.eda_program import EVENT, INSTANCE, NO_HIT, EdaProgram, RunStatus, Shared
from uedas_jax.engine.limits import LimitJudge
from uedas_jax.engine.parts import Fields, Part
from uedas_jax.engine.recorders import Table
from uedas_jax.engine.recording import recorders_for
from uedas_jax.engine.run_functions import SCALE
from uedas_jax.engine.series import completed
from uedas_jax.engine.step import EPOCH, Stepper, StopCode
from uedas_jax.numerics.bits import Layout, Sizes, to_loci, with_rows
from uedas_jax.numerics.fixed_point import MAX_TRACED_TOTAL, ONE
from uedas_jax.numerics.values import to_tails
from uedas_jax.problems.python_fitness import heeding
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.results.margins import are_optimal
from uedas_jax.results.record import Record

_CONVERGED, _OPTIMUM, _BUDGET, _EVENT = np.arange(len(STOP_REASONS), dtype=np.int8)
_STRIDES = math.lcm(*range(1, 17))  # a block on an accelerator is no longer


def sizes_of(cell: Cell) -> Sizes:
    """Those that a shared program takes as numbers. None if the cell needs a program of its own."""
    algorithm, scorer = cell.algorithm, cell.problem.scorer
    own = algorithm.sizes if cell.samples >= scorer.least_padded_samples else {}
    may_share = algorithm.shares_programs and scorer.sizes
    return scorer.sizes | own if may_share and max(own.values(), default=0) < MAX_TRACED_TOTAL else {}


def program_for(cell: Cell, record: Record, device: jax.Device, capacity: Sizes | None = None) -> EdaProgram:
    algorithm, problem, rule, scorer = cell.algorithm, cell.problem, cell.rule, cell.problem.scorer
    if capacity:
        rule, scorer = algorithm.widened_rule(problem.n, capacity), scorer.widened(capacity)
    layout = Layout(scorer.n, values=scorer.values, on_cpu=device.platform == "cpu")
    recorders = recorders_for(record, cell, layout.on_cpu)
    is_known, until_converged = problem.knows_optimum, cell.stop == "converged"
    stepper = Stepper(
        rule,
        scorer,
        seeks_optimum=is_known and not until_converged,
        stops_at_hit=cell.stop == "optimum",
        stops_converged=until_converged
        or (cell.stop == "optimum" and not rule.bordered and rule.stays_converged),
        shows_samples=any(recorder.reads_samples for recorder in recorders),
    )
    judges_limit = is_known and until_converged
    if judges_limit and problem.scorer.on_host:
        recorders, judges_limit = (LimitJudge("success"), *recorders), False
    numbers = [*algorithm.numbers_for(problem)]
    if any(recorder.reading and recorder.reading.is_counted for recorder in recorders):
        numbers.append(SCALE)
    numbers += INSTANCE if "instance" in problem.data else ()
    clocks = () if layout.on_cpu else [c for each in recorders for c in each.checkpoints(record)]
    stride = math.gcd(_STRIDES, *np.diff(clocks).tolist())
    return EdaProgram(
        stepper, layout, tuple(numbers), judges_limit, recorders, stride, tuple((capacity or {}).items())
    )


def shared_for(program: EdaProgram, part: Part, stop: threading.Event) -> Shared:
    algorithm, problem = part.cell.algorithm, part.cell.problem
    data = problem.data | heeding(stop) if problem.scorer.on_host else problem.data
    sizes, rule = sizes_of(part.cell) if program.capacity else {}, part.cell.rule
    if sizes:
        data = problem.scorer.widened_data(data, dict(program.capacity))
    if sizes.keys() & algorithm.sizes.keys():
        sizes |= {"samples": rule.samples, "first_samples": rule.first_samples, "warm_up": rule.warm_up}
    initial = algorithm.initial_frequencies(problem.n, problem.values)
    per_locus = with_rows(
        to_loci(initial) if problem.values == 2 else to_tails(initial), program.layout.groups
    )
    columns = np.moveaxis(per_locus.reshape(-1, *per_locus.shape[-3:-1]), 0, -1)
    columns = np.rint(columns * ONE).astype(np.int32)
    return Shared(data, columns, tables_for(program, part), jax.tree.map(np.int32, sizes))


def tables_for(program: EdaProgram, part: Part) -> tuple[Table, ...]:
    return tuple(recorder.table(part.record, part.cell) for recorder in program.recorders)


def decode(program: EdaProgram, cell: Cell, runs: NDArray, reports: Any) -> Fields:
    outcome, rule = RunStatus(*reports[0].T[: len(RunStatus._fields)]), cell.rule
    status = outcome.status.astype(np.int32)
    program.stepper.check(status, outcome.clock, runs)

    iterations = outcome.epoch.astype(np.int64) * EPOCH + outcome.clock
    evaluations = np.minimum(rule.evaluations_in(iterations), cell.max_evaluations or 0)
    codes, fields = np.where(status == StopCode.BUDGET.value, _BUDGET, _CONVERGED), {}
    if cell.stop_when is not None:
        codes = np.where(status == EVENT, _EVENT, codes)
    if program.judges_limit:
        fields["success"] = are_optimal(np.where(status == StopCode.CONVERGED.value, reports[0][:, -1], 0))
    if program.stepper.seeks_optimum:
        success = fields["success"] = outcome.hit_sample != NO_HIT
        before_hit = rule.evaluations_in(outcome.hit_epoch.astype(np.int64) * EPOCH + outcome.hit_clock - 1)
        until_hit = np.where(success, before_hit + outcome.hit_sample + 1, evaluations)
        if program.stepper.stops_at_hit:
            evaluations, codes = until_hit, np.where(success, _OPTIMUM, codes)
        else:
            fields["evaluations_to_optimum"] = until_hit
    for recorder, report in zip(program.recorders, reports[1], strict=True):
        fields |= recorder.decode(completed(*report) if recorder.length else report, cell)
    iterations = np.maximum(iterations - rule.warm_up, 0) if rule.warm_up else iterations
    return fields | {"iterations": iterations, "evaluations": evaluations, "stop_codes": codes}
