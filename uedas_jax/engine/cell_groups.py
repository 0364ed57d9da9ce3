"""Parts that share a program, as one batch for the scheduler."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.eda_program import EdaProgram, RunStatus, State
from uedas_jax.engine.job_tables import JobTable
from uedas_jax.engine.jobs import decode, shared_for
from uedas_jax.engine.parts import Origin, Parts, Sink, Work
from uedas_jax.engine.step import EPOCH
from uedas_jax.results import ranges
from uedas_jax.scheduler.devices import Devices, place_of, working_on
from uedas_jax.scheduler.saved import States
from uedas_jax.scheduler.states import form_of
from uedas_jax.scheduler.tiles import Batch, Reports
from uedas_jax.scheduler.watching import MIN_KEPT_STEPS
from uedas_jax.scheduler.workers import Task, run_tasks


class CellGroup:
    """It stands between the scheduler, which it watches, and a sink."""

    def __init__(self, program: EdaProgram, parts: Parts, sink: Sink) -> None:
        self.program, self.sink, self.stop, self.keeps_states = program, sink, sink.stop, sink.keeps_states
        table, first = JobTable(program, parts, saved={}), next(iter(parts.values()))
        self._parts, self._table = parts, table
        self.batch = Batch(program, table.count, table.jobs, shared_for(program, first, self.stop))
        self._limits = np.array([_last_iteration(part.cell) for part in parts.values()])
        long_limits = self._limits[self._limits >= MIN_KEPT_STEPS].tolist()
        self.least_limit = min(long_limits, default=None) if sink.keeps_states else None
        self._samples, self._announced = first.cell.samples, set[int]()
        self._seen: dict[int, tuple[NDArray, NDArray, int]] = {}  # in each worker's tile
        self._work = Work(np.array(list(parts)), *np.zeros((3, len(parts))))
        self._spent, self._recently_spent = np.zeros((2, 2))  # workers' seconds, and evaluations

    def compile(self, devices: Devices) -> None:
        workers, width = self.batch.arrangement(devices)
        with working_on(workers[0], self.program.x64):
            self.batch.executable(width, workers[0]).compile()

    def run(self, devices: Devices) -> None:
        workers, width = self.batch.arrangement(devices)
        with working_on(workers[0], self.program.x64):
            form = form_of(self.batch.executable(width, workers[0]).idle_slots().state)
        if saved := self._saved_states(form):
            self._table = table = JobTable(self.program, self._parts, saved)
            self.batch = dataclasses.replace(self.batch, jobs=table.jobs, resumed=table.resumed(saved))
        self._origin = Origin(place_of(devices), self.program.backend, self.program.is_floating)
        self._workers = len(workers)
        run_tasks([Task(self.batch, devices, self._finished)], watch=self)

    def _saved_states(self, form: str) -> dict[int, States]:
        saved = {}
        for (index, part), limit in zip(self._parts.items(), self._limits.tolist(), strict=True):
            states = self.sink.saved(index, form, limit)
            if states and (is_wanted := ranges.contains(part.runs, states.numbers)).any():
                saved[index] = states.only(is_wanted)
        return saved

    def _finished(self, reports: Reports) -> None:
        spent = reports.seconds / self._workers, reports.busy_steps * self._samples
        self._spent, self._recently_spent = self._spent + spent, 0.9 * self._recently_spent + spent
        for index, rows, runs in self._by_part(reports.jobs):
            own = jax.tree.map(lambda values, rows=rows: values[rows], reports.values)
            self.sink.finished(index, runs, decode(self.program, self._parts[index].cell, runs, own))

    def checkpoint(self, states: States) -> None:
        for index, rows, runs in self._by_part(states.numbers):
            self.sink.checkpoint(index, states.only(rows)._replace(numbers=runs))

    def _by_part(self, jobs: NDArray) -> Iterator[tuple[int, NDArray | slice, NDArray]]:
        """Each part among these jobs, its rows among them, and their numbers as runs."""
        for position, rows, runs in self._table.split(jobs):
            if (index := int(self._work.parts[position])) not in self._announced:
                self._announced.add(index)
                self.sink.working(index, self._origin)
            yield index, rows, runs

    def steps_taken(self, state: State, slots: slice) -> NDArray:
        status = RunStatus(*np.asarray(state.run_status if slots.step == 1 else state.run_status[:, slots]))
        return status.epoch.astype(np.int64) * EPOCH + status.clock

    def limits(self, jobs: NDArray) -> NDArray:
        return self._limits[self._table.positions_of(jobs)]

    def running(self, worker: int, jobs: NDArray, steps: NDArray, stride: int) -> None:
        self._seen[worker] = self._table.positions_of(jobs), steps * float(self._samples), stride
        running, evaluations, oldest = np.zeros((3, len(self._parts)))
        for positions, own, stride in self._seen.values():
            np.add.at(running, positions, stride)
            np.add.at(evaluations, positions, own * stride)
            np.maximum.at(oldest, positions, own)
        self._work = Work(self._work.parts, running, evaluations, oldest)

    def tick(self) -> None:
        pace, recent = (
            seconds / count if count else np.nan for seconds, count in (self._spent, self._recently_spent)
        )
        self.sink.tick(self._work._replace(seconds=self._spent[0], pace=pace, recent_pace=recent))


def _last_iteration(cell: Cell) -> int:
    return int(cell.rule.place_of(cell.max_evaluations or 0)[0]) + 1
