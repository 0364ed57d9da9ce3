"""The sink of a sweep: what the engine gives goes to the store, and saved states come from there."""

import itertools
import threading
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Fields, Origin, Part, Sink, Work
from uedas_jax.engine.progress import Meter
from uedas_jax.results import ranges
from uedas_jax.results.columns import columns_of
from uedas_jax.scheduler import Progress
from uedas_jax.scheduler.saved import States
from uedas_jax.store.reading import Store
from uedas_jax.store.states import SavedStates
from uedas_jax.store.writing import Writer
from uedas_jax.sweeps.combinations import Study
from uedas_jax.sweeps.graph_cells import GraphCell, solve_graphs
from uedas_jax.sweeps.shares import outline


class StoringSink(Sink):
    """Its parts are the cells that lack runs, in the order of `missing`."""

    keeps_states = True

    def __init__(
        self,
        study: Study,
        missing: dict[str, ranges.Ranges],
        store: Store,
        writer: Writer,
        progress: Progress | None,
        stop: threading.Event,
    ) -> None:
        super().__init__(stop)
        self._writer, self._states, self._runs = writer, SavedStates(store), list(missing.values())
        self._entries, self._cells = [study.entries[i] for i in missing], [study.cells[i] for i in missing]
        self._records = study.records
        self._counts = list(map(ranges.count, self._runs))
        self._meter = Meter(progress, list(map(outline, self._cells)), self._counts)

    def fill(self, backend: str, devices: Any) -> None:
        from uedas_jax.engine.simulation import MAX_RUNS_A_CALL, run

        parts = {}
        for index, cell in enumerate(self._cells):
            if isinstance(cell, Cell):
                parts[index] = Part(cell, self._runs[index], self._records[self._entries[index].id])
            else:
                self._solve(index, cell, devices)
        calls = np.cumsum(self._counts) // (MAX_RUNS_A_CALL // 2)
        for _, indices in itertools.groupby(parts, calls.__getitem__):
            run({index: parts[index] for index in indices}, self, backend, devices)

    def _solve(self, part: int, cell: GraphCell, devices: Any) -> None:
        """To the meter a graph is a run of one evaluation."""
        work, began, solved = Work(np.array([part]), *np.zeros((3, 1))), time.monotonic(), 0

        def tick() -> None:
            self.tick(work)

        for runs, columns, place in solve_graphs(cell, self._runs[part], devices, self.stop, tick):
            self._writer.note_machine(place, self._entries[part])
            self._writer.add(self._entries[part].id, runs, columns)
            self._meter.finish(part, np.ones(len(runs)))
            seconds, solved = time.monotonic() - began, solved + len(runs)
            work = work._replace(seconds=seconds, pace=seconds / solved, recent_pace=seconds / solved)
            tick()

    def saved(self, part: int, form: str, before: int) -> States | None:
        return self._states.furthest(self._entries[part], self._runs[part], form, before)

    def working(self, part: int, origin: Origin) -> None:
        self._writer.note_machine(origin.place, self._entries[part] if origin.is_floating else None)

    def finished(self, part: int, runs: NDArray, fields: Fields) -> None:
        self._writer.add(self._entries[part].id, runs, columns_of(fields, curves=True))
        self._meter.finish(part, fields["evaluations"])

    def checkpoint(self, part: int, states: States) -> None:
        self._writer.add_states(self._entries[part].id, states)

    def tick(self, work: Work) -> None:
        if self.stop.is_set():  # a worker may take a while to end, and SIGKILL may follow
            self._writer.save()
        self._writer.save_if_due()
        self._meter.tick(work)
