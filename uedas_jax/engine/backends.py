"""Where runs go: the host's cores, an accelerator under XLA, or the GPU kernel.

Integer runs are the same everywhere, and moving them is saving and resuming them. So the host begins at once,
an accelerator takes over when its program has been compiled and checked, and the host gets the stragglers.
"""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from uedas_jax.checks import InputError
from uedas_jax.engine import kernel
from uedas_jax.engine.capacities import Plan
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.engine.jobs import program_for, tables_for
from uedas_jax.engine.parts import Fields, Parts, Relay, Sink, Work
from uedas_jax.engine.verification import Verification, verification
from uedas_jax.results import ranges
from uedas_jax.scheduler import background
from uedas_jax.scheduler.cores import core_count
from uedas_jax.scheduler.devices import (
    DeviceFailure,
    Devices,
    Fallback,
    host_devices,
    is_required,
    worker_devices,
)
from uedas_jax.scheduler.saved import States, furthest
from uedas_jax.xla import startup
from uedas_jax.xla.threads.devices import obstacle

# An accelerator's program is compiled once the host has worked on its runs for this long, or is sure to.
COMPILE_SECONDS = 5.0
# Estimates of the bits that one core samples while an accelerator takes its shortest iteration.
MIN_BITS_A_CORE = {"kernel": 2**13, "xla": 2**18}
STRAGGLER_SECONDS = 1.0  # about what the host needs to compile a tile for them

Until = Callable[[Work], bool] | None  # says when runs should leave a device


def describe_backend(device: jax.Device) -> tuple[str, str]:
    """What "auto" takes for built-in algorithms and problems, and why."""
    if device.platform == "cpu":
        return "xla", "there is no accelerator"
    if lacking := obstacle(device):
        return "xla", f"the kernel needs {lacking}"
    if not startup.host():
        return "xla", "the kernel is checked against the CPU, which JAX_PLATFORMS leaves out"
    return "kernel", "the GPU supports it; the CPU takes small jobs, and XLA those beyond the kernel's limits"


class Router:
    """Runs parts without restarts, for one call of the engine."""

    def __init__(self, backend: str, devices: Devices) -> None:
        self._backend, self._devices, self._fallback = backend, devices, Fallback()

    def run(self, parts: Parts, sink: Sink) -> None:
        if not parts:
            return
        workers = worker_devices(self._devices)
        wanted = jax.local_devices() if self._devices is None else self._devices
        has_no_gpu = wanted[0].platform == "cpu" and not startup.start()
        self._interprets = self._backend == "kernel" and has_no_gpu  # too slow to take over a GPU's work
        on_cpu = workers[0].platform == "cpu" and not self._interprets
        self._may_use_host = on_cpu or (
            self._backend == "auto" and self._devices is None and not is_required()
        )
        host = workers if on_cpu else startup.host()
        groups = _groups(parts, device := (host or workers)[0])
        self._plan = Plan(groups, device)
        compilers = ThreadPoolExecutor(core_count(), "uedas_compiler")
        try:
            for position, (own, alike) in enumerate(groups):
                if sink.stop.is_set():
                    return
                if len(groups) > 1 and host and self._may_use_host:
                    for program, later in self._plan.upcoming(position):
                        if on_cpu or not program.is_floating:
                            background.submit(_compile, program, later, host, threads=compilers)
                if on_cpu and self._plan.program(own) == own:
                    CellGroup(own, alike, sink).run(host)
                    continue
                journey = _Journey(alike, sink)
                while journey.runs_left and not sink.stop.is_set():
                    self._fallback.attempt(functools.partial(self._next_leg, journey))
        finally:
            compilers.shutdown(wait=False, cancel_futures=True)

    def _next_leg(self, journey: "_Journey") -> None:
        workers, host = worker_devices(self._devices), startup.host()
        device, program = workers[0], journey.program(workers[0])
        lacking = kernel.obstacle(program, device) or (None if host else "cpu among JAX_PLATFORMS")
        if self._backend == "kernel" and lacking:
            raise InputError(f'backend "kernel" needs {lacking}; use "xla", which gives the same runs')
        if device.platform == "cpu" and not self._interprets:
            return self._on_host(journey, workers)
        if _needs_host(program, device):
            if is_required():
                raise InputError("a GPU is required, but plain Python and a TPU's doubles need the host")
            return self._on_host(journey, host_devices(workers))
        if program.is_floating or not host or self._backend == "xla":
            return journey.go(program, workers)
        backend = "kernel" if not lacking and kernel.failed.isdisjoint(workers) else "xla"
        width = program.tiling(device).best_width(-(-journey.runs // len(workers)))
        problem, devices = journey.first.cell.problem, tuple(dict.fromkeys(workers))
        check = verification(program, problem, backend, self._backend == "kernel", width, devices)
        try:
            self._host_or_accelerator(journey, check, workers)
        except DeviceFailure as failure:
            if check.backend == "kernel" and not failure.lacks_memory:
                raise kernel.KernelFailure(failure.device, failure.cause) from failure
            raise

    def _host_or_accelerator(self, journey: "_Journey", check: Verification, workers: Devices) -> None:
        crowded_until = 0.0

        def is_too_few() -> bool:
            bits = journey.runs_left * journey.bits / max(min(journey.runs_left, core_count()), 1)
            return self._may_use_host and bits < MIN_BITS_A_CORE[check.backend]

        def is_for_the_host() -> bool:
            return is_too_few() or (self._may_use_host and not (check.outcome and check.outcome.done()))

        def accelerator_is_ready(work: Work) -> bool:
            least = _least_seconds(work, journey.runs, journey.runs_left)
            if not is_too_few() and check.host_seconds + least >= COMPILE_SECONDS:
                check.begin(journey.first)
            return not is_for_the_host()

        def only_stragglers_are_left(work: Work) -> bool:
            nonlocal crowded_until
            if not is_too_few():
                crowded_until = work.seconds
            return work.seconds > crowded_until + STRAGGLER_SECONDS

        if is_for_the_host():
            self._on_host(journey, startup.host(), until=accelerator_is_ready)
            check.host_seconds += journey.work.seconds
        elif verified := check.result(journey.first, journey.sink.stop):
            journey.go(verified, workers, until=only_stragglers_are_left)

    def _on_host(self, journey: "_Journey", host: list[jax.Device], until: Until = None) -> None:
        own, cores = journey.program(host[0]), min(core_count(), journey.runs_left)
        if (program := self._plan.program(own)) == own:
            return journey.go(own, host, until)

        def moves_on(work: Work) -> bool:
            """Runs under way begin again on their own program, so stay if few are left."""
            weight = max(journey.runs_left / journey.runs, 0.25)
            return self._plan.is_outgrown(own, weight * cores * work.seconds) or bool(until and until(work))

        journey.go(program, host, moves_on)
        self._plan.note(own, cores * journey.work.seconds)


def _groups(parts: Parts, device: jax.Device) -> list[tuple[EdaProgram, Parts]]:
    """The parts that can share a batch, with their own program."""
    groups: dict[Any, Parts] = defaultdict(dict)
    for index, part in parts.items():
        program = program_for(part.cell, part.record, device)
        tables = b"".join(values.tobytes() for table in tables_for(program, part) for values in table)
        groups[program, part.cell.problem, part.cell.algorithm.initial, tables][index] = part
    return [(program, alike) for (program, *_), alike in groups.items()]


def _least_seconds(work: Work, runs: int, runs_left: int) -> float:
    """For the whole batch. Until the tiles have been looked at, it is unknown how many runs have begun."""
    running = work.running.sum()
    return work.seconds * runs / (runs - runs_left + running) if running else work.seconds


def _compile(program: EdaProgram, parts: Parts, host: list[jax.Device]) -> None:
    """An error is left for whoever runs them to meet."""
    CellGroup(program, parts, Sink()).compile(host)


def _needs_host(program: EdaProgram, device: jax.Device) -> bool:
    """A TPU's float64 is not IEEE's."""
    needs_doubles = program.x64 and (program.stepper.rule.is_scheduled or program.is_floating)
    needs_doubles |= any(recorder.reading for recorder in program.recorders)
    return program.stepper.scorer.on_host or (device.platform == "tpu" and needs_doubles)


class _Journey(Relay):
    """Parts on their way from device to device. It keeps what the next leg needs in order to go on."""

    def __init__(self, parts: Parts, sink: Sink) -> None:
        super().__init__(sink)
        self._parts, self.first = parts, next(iter(parts.values()))
        self.bits = self.first.cell.sampled_bits  # that a run samples in an iteration
        self.runs = self.runs_left = sum(ranges.count(part.runs) for part in parts.values())
        self._is_done = {i: np.zeros(part.runs[-1, 1] - part.runs[0, 0], bool) for i, part in parts.items()}
        self._states: dict[tuple[int, str], States | None] = {}

    def program(self, device: jax.Device) -> EdaProgram:
        return program_for(self.first.cell, self.first.record, device)

    def go(self, program: EdaProgram, devices: Devices, until: Until = None) -> None:
        self.stop, self._until, self.work = threading.Event(), until, Work()
        left = {}
        for index, part in self._parts.items():
            edges = np.flatnonzero(np.diff(self._is_done[index], prepend=False, append=False))
            if len(runs := ranges.without(part.runs, part.runs[0, 0] + edges.reshape(-1, 2))):
                left[index] = part._replace(runs=runs)
        CellGroup(program, left, self).run(devices)

    def saved(self, part: int, form: str, before: int) -> States | None:
        return furthest([self._states.get((part, form)), self.sink.saved(part, form, before)])

    def finished(self, part: int, runs: NDArray, fields: Fields) -> None:
        self._is_done[part][runs - self._parts[part].runs[0, 0]] = True
        self.runs_left -= len(runs)
        self.sink.finished(part, runs, fields)

    def checkpoint(self, part: int, states: States) -> None:
        if held := furthest([self._states.get((part, states.form)), states]):
            is_done = self._is_done[part][held.numbers - self._parts[part].runs[0, 0]]
            self._states[part, states.form] = held.only(~is_done)
        self.sink.checkpoint(part, states)

    def tick(self, work: Work) -> None:
        self.work = work
        self.sink.tick(work)
        if self.sink.stop.is_set() or (self._until and self.runs_left and self._until(work)):
            self.stop.set()
