"""Compiling a program for accelerators in the background, and checking it against the host."""

import dataclasses
import functools
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.engine import kernel
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.engine.jobs import program_for
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.scheduler import background
from uedas_jax.scheduler.devices import DeviceFailure, host_devices, working_on
from uedas_jax.scheduler.states import rows_of
from uedas_jax.scheduler.tiles import Backlog, Tile
from uedas_jax.scheduler.workers import TICK_SECONDS
from uedas_jax.xla.threads.code import Unsupported

_CHECKED_RUNS, _CHECKED_ITERATIONS, _CHECKED_BITS = 192, 300, 2**28


@dataclass(frozen=True)
class Request:
    """Requests that differ only in their `part` share the outcome."""

    program: EdaProgram
    problem: object
    tries_kernel: bool
    insists_on_kernel: bool
    width: int
    devices: tuple[jax.Device, ...]
    part: Part = field(compare=False)


class Verification:
    def __init__(self, request: Request) -> None:
        self.host_seconds = 0.0  # that have been spent on such runs meanwhile
        self.backend = "kernel" if request.tries_kernel else "xla"  # as far as is known
        self._request = request
        self._outcome: Future[EdaProgram] | None = None

    def begin(self) -> Future[EdaProgram]:
        self._outcome = self._outcome or background.submit(self._checked_program)
        return self._outcome

    @property
    def is_done(self) -> bool:
        return self._outcome is not None and self._outcome.done()

    def program(self, stop: threading.Event) -> EdaProgram | None:
        """Waits for it, unless told to stop. Raises the `DeviceFailure` of one that cannot be trusted."""
        while not wait([self.begin()], TICK_SECONDS).done:
            if stop.is_set():
                return None
        return self.begin().result()

    def _checked_program(self) -> EdaProgram:
        request, part = self._request, _shortened(self._request.part, self._request.width)
        program, host = request.program, host_devices(request.devices)[0]
        expected = _final_states(program_for(part.cell, part.record, host), part, host, part.cell.runs)
        if request.tries_kernel:
            try:
                shared = CellGroup(program, {0: part}, Sink()).batch.shared
                with working_on(host, x64=False):
                    program = kernel.with_kernel(program, shared, request.width)
            except Unsupported as error:
                if request.insists_on_kernel:
                    raise InputError(f'this is too large for backend "kernel": {error}; use "xla"') from None
                self.backend = "xla"
        for device in request.devices:
            with kernel.blamed(program):
                if not all(
                    map(np.array_equal, expected, _final_states(program, part, device, request.width))
                ):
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
        tile = Tile(batch, Backlog(range(batch.count), 1, batch.count), device, width)
        tile.find_work()
        tile.draining = True
        while tile.cursor < batch.count or tile.busy:
            tile.call()
        leaves = jax.tree.leaves(rows_of(tile.slots.state, np.arange(batch.count))._replace(memory=()))
        return [leaf for leaf in leaves if program.steps_in_x64 or leaf.dtype.kind != "f"]
