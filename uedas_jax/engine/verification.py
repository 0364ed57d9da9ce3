"""Compiling a program for accelerators in the background, and checking it against the host."""

import dataclasses
import functools
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.engine.jobs import program_for, shared_for
from uedas_jax.engine.kernel import with_kernel
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.scheduler import background
from uedas_jax.scheduler.devices import DeviceFailure, host_devices, working_on
from uedas_jax.scheduler.states import by_slot
from uedas_jax.scheduler.tiles import Backlog, Tile
from uedas_jax.scheduler.workers import TICK_SECONDS
from uedas_jax.xla.threads.code import Unsupported

_CHECKED_RUNS, _CHECKED_ITERATIONS, _CHECKED_BITS = 192, 300, 2**28


@dataclass
class Verification:
    """Of a program for one problem, whose data a kernel holds. Any part of such runs serves for it."""

    program: EdaProgram
    problem: object
    backend: str  # "kernel" becomes "xla" if the runs turn out too large for it
    insists_on_kernel: bool
    width: int
    devices: tuple[jax.Device, ...]
    host_seconds = 0.0  # that have been spent on such runs meanwhile
    outcome: Future[EdaProgram] | None = None

    def begin(self, part: Part) -> Future[EdaProgram]:
        self.outcome = self.outcome or background.submit(self._checked_program, _shortened(part, self.width))
        return self.outcome

    def result(self, part: Part, stop: threading.Event) -> EdaProgram | None:
        """Waits for it, unless told to stop. Raises the `DeviceFailure` of one that cannot be trusted."""
        while not wait([self.begin(part)], TICK_SECONDS).done:
            if stop.is_set():
                return None
        return self.begin(part).result()

    def _checked_program(self, part: Part) -> EdaProgram:
        program, host = self.program, host_devices(self.devices)[0]
        expected = _final_states(program_for(part.cell, part.record, host), part, host, part.cell.runs)
        if self.backend == "kernel":
            try:
                with working_on(host, x64=False):
                    program = with_kernel(program, shared_for(program, part, threading.Event()), self.width)
            except Unsupported as error:
                if self.insists_on_kernel:
                    raise InputError(f'this is too large for backend "kernel": {error}; use "xla"') from None
                self.backend = "xla"
        for device in self.devices:
            if not all(map(np.array_equal, expected, _final_states(program, part, device, self.width))):
                raise DeviceFailure(device, "its runs differ from the CPU's")
        return program


verification = functools.lru_cache(maxsize=128)(Verification)


def _shortened(part: Part, width: int) -> Part:
    """As many short runs as one tile holds and one core repeats in a moment."""
    bits = part.cell.sampled_bits
    known = int(part.runs[-1, 1])  # later runs may lack their `initial`
    runs = max(min(width, known, _CHECKED_RUNS, _CHECKED_BITS // bits), 1)
    budget = max(min(_CHECKED_ITERATIONS, _CHECKED_BITS // (runs * bits)), 2) * part.cell.samples
    return Part.whole(
        dataclasses.replace(part.cell, runs=runs, first_run=0, max_evaluations=budget), part.record
    )


def _final_states(program: EdaProgram, part: Part, device: jax.Device, width: int) -> list[NDArray]:
    """Without the memory, on which a CPU may put off work, and the doubles of measures, which round."""
    batch = CellGroup(program, {0: part}, Sink()).batch
    with working_on(device, program.x64):
        tile = Tile(batch, Backlog(batch.count, 1), device, width)
        tile.find_work()
        tile.draining = True
        while tile.cursor < batch.count or tile.busy:
            tile.call()
        leaves = by_slot(tile.slots.state._replace(memory=())).values()
        return [leaf[: batch.count] for leaf in leaves if program.steps_in_x64 or leaf.dtype.kind != "f"]
