"""Parts that share a program, as one batch for the scheduler."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.eda_program import EdaProgram, RunStatus, State
from uedas_jax.engine.jobs import JobTable, decode, shared_for
from uedas_jax.engine.parts import Origin, Parts, Sink, Work
from uedas_jax.engine.step import EPOCH
from uedas_jax.results import ranges
from uedas_jax.scheduler.devices import Devices, place_of
from uedas_jax.scheduler.saved import States
from uedas_jax.scheduler.states import example_rows, form_of, from_bytes
from uedas_jax.scheduler.tiles import Batch, Reports
from uedas_jax.scheduler.watching import MIN_KEPT_STEPS
from uedas_jax.scheduler.workers import Task, run_tasks

# A few runs of a few parts go first, so that it is soon known how long the others will take.
_PILOT_PARTS, _PILOT_RUNS = 32, 16


class _Span(NamedTuple):
    """Runs of one part with consecutive job numbers."""

    part: int
    cell: Cell
    runs: ranges.Ranges


class CellGroup:
    """It stands between the scheduler, which it watches, and a sink."""

    def __init__(self, program: EdaProgram, parts: Parts, sink: Sink) -> None:
        self.program, self.sink, self.stop, self.keeps_states = program, sink, sink.stop, sink.keeps_states
        first = next(iter(parts.values()))
        self._samples, shared = first.cell.samples, shared_for(program, first, sink.stop)
        saved = {}
        if any(map(sink.has_saved, parts)):
            job = JobTable(program, [first.cell], [first.runs]).jobs(np.arange(1))
            example = example_rows(program, job, shared)
            saved = _saved_states(parts, sink, form_of(example))
        resumed = [_Span(index, parts[index].cell, ranges.ranges_of(saved[index].numbers)) for index in saved]
        self._spans = resumed + _fresh_spans(parts, {span.part: span.runs for span in resumed})
        self._table = JobTable(
            program, [span.cell for span in self._spans], [span.runs for span in self._spans]
        )
        self._parts, self._part_places = np.unique([span.part for span in self._spans], return_inverse=True)
        self._limits = np.array([_last_iteration(span.cell) for span in self._spans])
        long_limits = self._limits[self._limits >= MIN_KEPT_STEPS].tolist()
        self.least_limit = min(long_limits, default=None) if sink.keeps_states else None

        rows = None
        if saved:
            rows = from_bytes(np.concatenate([each.columns["state"] for each in saved.values()]), example)
            rows = rows._replace(job=self._table.with_own_budgets(rows.job))
        self.batch = Batch(program, self._table.count, self._table.jobs, shared, resumed=rows)

        self._seen: dict[int, tuple[NDArray, NDArray, int]] = {}  # in each worker's tile
        self._work = Work(self._parts, *np.zeros((3, len(self._parts))))
        self._spent, self._recently_spent = np.zeros((2, 2))  # workers' seconds, and evaluations
        self._announced: set[int] = set()

    def run(self, devices: Devices) -> None:
        self._origin = Origin(place_of(devices), self.program.backend, self.program.is_floating)
        self._workers = len(self.batch.arrangement(devices)[0])
        run_tasks([Task(self.batch, devices, self._finished, self)])

    def _finished(self, reports: Reports) -> None:
        spent = reports.seconds / self._workers, reports.busy_steps * self._samples
        self._spent, self._recently_spent = self._spent + spent, 0.9 * self._recently_spent + spent
        for span, rows, runs in self._by_span(reports.jobs):
            own = jax.tree.map(lambda values, rows=rows: values[rows], reports.values)
            self.sink.finished(span.part, runs, decode(self.program, span.cell, runs, own))

    def checkpoint(self, states: States) -> None:
        for span, rows, runs in self._by_span(states.numbers):
            self.sink.checkpoint(span.part, states.only(rows)._replace(numbers=runs))

    def _by_span(self, jobs: NDArray) -> Iterator[tuple[_Span, NDArray | slice, NDArray]]:
        """The rows of these jobs that belong to each span, and their numbers as runs."""
        for position, rows, runs in self._table.split(jobs):
            span = self._spans[position]
            if span.part not in self._announced:
                self._announced.add(span.part)
                self.sink.working(span.part, self._origin)
            yield span, rows, runs

    def steps_taken(self, state: State, slots: slice) -> NDArray:
        status = RunStatus(*np.asarray(state.run_status if slots.step == 1 else state.run_status[:, slots]))
        return status.epoch.astype(np.int64) * EPOCH + status.clock

    def limits(self, jobs: NDArray) -> NDArray:
        return self._limits[self._table.spans_of(jobs)]

    def running(self, worker: int, jobs: NDArray, steps: NDArray, stride: int) -> None:
        self._seen[worker] = self._part_places[self._table.spans_of(jobs)], steps, stride
        running, evaluations, oldest = np.zeros((3, len(self._parts)))
        for places, steps, stride in self._seen.values():
            np.add.at(running, places, stride)
            np.add.at(evaluations, places, steps * float(stride * self._samples))
            np.maximum.at(oldest, places, steps * float(self._samples))
        self._work = Work(self._parts, running, evaluations, oldest)

    def tick(self) -> None:
        pace, recent = (
            seconds / count if count else np.nan for seconds, count in (self._spent, self._recently_spent)
        )
        self.sink.tick(self._work._replace(seconds=self._spent[0], pace=pace, recent_pace=recent))


def _last_iteration(cell: Cell) -> int:
    return int(cell.rule.place_of(cell.max_evaluations or 0)[0]) + 1


def _saved_states(parts: Parts, sink: Sink, form: str) -> dict[int, States]:
    found = ((index, sink.saved(index, form, _last_iteration(part.cell))) for index, part in parts.items())
    wanted = (
        (i, states.only(ranges.contains(parts[i].runs, states.numbers))) for i, states in found if states
    )
    return {index: states for index, states in wanted if len(states.numbers)}


def _fresh_spans(parts: Parts, resumed: dict[int, ranges.Ranges]) -> list[_Span]:
    """The pilots, and then long runs before short ones."""
    spans = [
        _Span(i, p.cell, ranges.without(p.runs, resumed.get(i, ranges.NO_RUNS))) for i, p in parts.items()
    ]
    spans = sorted((s for s in spans if len(s.runs)), key=lambda span: -span.cell.algorithm.drift_size)
    pilots = []
    if len(spans) > 1:
        for i in np.unique(np.linspace(0, len(spans) - 1, _PILOT_PARTS, dtype=int)).tolist():
            pilots.append(
                spans[i]._replace(runs=ranges.below(spans[i].runs, spans[i].runs[0, 0] + _PILOT_RUNS))
            )
            spans[i] = spans[i]._replace(runs=ranges.without(spans[i].runs, pilots[-1].runs))
    return [span for span in pilots + spans if len(span.runs)]
