"""Runs of `SmartRestart`. Each stage is an ordinary simulation of the runs that are left.

Stages end at the same evaluation in every run, and UMDA's differ in shape, so they are joined on the host.
A run that waits for a stage is a saved state: its results so far, with the stage's number for its steps.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.backends import Router
from uedas_jax.engine.parts import Fields, Part, Parts, Relay, Sink, Work
from uedas_jax.engine.recording import result_bytes
from uedas_jax.engine.stages import joined
from uedas_jax.results import ranges
from uedas_jax.results.columns import STOP_REASONS
from uedas_jax.scheduler.saved import States, furthest
from uedas_jax.scheduler.watching import MIN_KEPT_STEPS

_MAX_WAITING_BYTES = 2**26  # of the results of runs that are between two stages
_WAITING = "between stages"


def run_restarts(parts: Parts, sink: Sink, router: Router) -> None:
    for portion in _portions(parts):
        stages = _Stages(portion, sink)
        while not sink.stop.is_set() and (own := stages.next_parts()):
            router.run(own, stages)


def _portions(parts: Parts) -> Iterator[Parts]:
    """As many runs at a time as may wait between stages."""
    portion, room = Parts(), _MAX_WAITING_BYTES
    for index, part in parts.items():
        run_bytes = 32 + sum(result_bytes(part.record, part.cell).values())
        runs, most = ranges.runs_in(part.runs), max(_MAX_WAITING_BYTES // run_bytes, 64)
        for own in np.split(runs, range(most, len(runs), most)):
            if index in portion or len(own) * run_bytes > room:
                yield portion
                portion, room = {}, _MAX_WAITING_BYTES
            portion[index], room = part._replace(runs=ranges.ranges_of(own)), room - len(own) * run_bytes
    yield portion


class _Stages(Relay):
    """Takes the runs of each part's present stage, and gives the sink those that end there."""

    def __init__(self, parts: Parts, sink: Sink) -> None:
        super().__init__(sink)
        self._parts, self._number = parts, -1
        self._stages = {index: part.cell.stages for index, part in parts.items()}
        self._waiting = {i: [sink.saved(i, _WAITING, len(self._stages[i]))] for i in parts}
        self._entered: dict[int, States | None] = {}  # what the runs of the present stage brought along
        self._left = {index: ranges.count(part.runs) for index, part in parts.items()}

    def next_parts(self) -> Parts:
        """Of the next stage that any run waits for."""
        found = Parts()
        while not found and any(self._left.values()):
            self._number += 1
            for index, part in self._parts.items():
                if self._left[index] and len(runs := self._enter(index, part)):
                    found[index] = Part(
                        part.cell.in_stage(self._stages[index][self._number]), runs, part.record
                    )
        self._present = found
        return found

    def _enter(self, index: int, part: Part) -> ranges.Ranges:
        if not (waiting := furthest(self._waiting[index])):
            return part.runs
        waiting = waiting.only(ranges.contains(part.runs, waiting.numbers))
        self._waiting[index] = [waiting.only(waiting.steps > self._number)]
        self._entered[index] = entered = waiting.only(waiting.steps == self._number)
        if not self._number:
            return ranges.without(part.runs, ranges.ranges_of(waiting.numbers))
        return ranges.ranges_of(entered.numbers)

    def _stages_ahead(self, part: int) -> int:
        return len(self._stages[part]) - 1 - self._number

    def saved(self, part: int, form: str, before: int) -> States | None:
        states = self.sink.saved(part, f"stage {self._number} {form}", before)
        return states and states._replace(form=form)

    def checkpoint(self, part: int, states: States) -> None:
        is_cut_off = states.is_cut_off and not self._stages_ahead(part)
        self.sink.checkpoint(
            part, states._replace(form=f"stage {self._number} {states.form}", is_cut_off=is_cut_off)
        )

    def finished(self, part: int, runs: NDArray, fields: Fields) -> None:
        stage, entered = self._stages[part][self._number], self._entered.get(part)
        earlier = entered.only(entered.numbers.searchsorted(runs)) if entered and stage.number else None
        cell, _, record = self._present[part]
        fields = joined(cell, record, fields, earlier.columns if earlier else {})
        results = States(_WAITING, runs, np.full(len(runs), stage.number + 1), fields)
        has_failed = fields["stop_codes"] == STOP_REASONS.index("budget")
        if self._stages_ahead(part):
            self._waiting[part].append(waiting := results.only(has_failed))
            self.sink.checkpoint(part, waiting)
            results = results.only(~has_failed)
        elif earlier and fields["iterations"].max() >= MIN_KEPT_STEPS:
            self.sink.checkpoint(part, earlier.only(has_failed)._replace(is_cut_off=True))
        self._left[part] -= len(results.numbers)
        if len(results.numbers):
            self.sink.finished(part, results.numbers, results.columns)

    def tick(self, work: Work) -> None:
        """Runs that wait for a stage are under way too."""
        parts = work.parts.tolist()
        earlier = np.array([self._stages[part][self._number].earlier_evaluations for part in parts], float)
        left = np.array([self._left[part] for part in parts], float)
        evaluations, oldest = work.evaluations + left * earlier, work.oldest + earlier
        self.sink.tick(work._replace(running=left, evaluations=evaluations, oldest=oldest))
