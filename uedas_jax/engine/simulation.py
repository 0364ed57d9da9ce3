"""From requests to results: `simulate`, and its form for many cells at once."""

import collections
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.smart_restart import SmartRestart
from uedas_jax.checks import InputError, one_of, whole_number
from uedas_jax.engine.backends import Router
from uedas_jax.engine.cells import BACKENDS, Cell
from uedas_jax.engine.outlines import outline_of
from uedas_jax.engine.parts import Fields, Origin, Part, Parts, Sink, Work
from uedas_jax.engine.progress import Meter
from uedas_jax.engine.recording import frozen, frozen_events, result_bytes
from uedas_jax.engine.restarts import run_restarts
from uedas_jax.problems.base import Problem
from uedas_jax.results.columns import with_measures
from uedas_jax.results.record import Record, RunFunction, title_of
from uedas_jax.results.runs import Runs, warn_of_cut_offs
from uedas_jax.scheduler import Progress, background
from uedas_jax.scheduler.devices import Devices

MAX_RESULT_BYTES = 2**34
MAX_RUNS_A_CALL = 2 * 10**9
_MANY_RUNS = 2**16


def simulate(
    algorithm: Algorithm,
    problem: Problem,
    runs: int = 1000,
    seed: int = 0,
    *,
    first_run: int = 0,
    stop: str | None = None,
    max_evaluations: int | None = None,
    stop_when: RunFunction | None = None,
    target: float | None = None,
    record: Record | None = None,
    backend: str = "auto",
    devices: Devices = None,
    progress: Progress | None = None,
) -> Runs:
    """Independent runs of an algorithm on a problem.

    A run depends on the algorithm, the problem, the seed and its index, and on nothing else.

    Args:
        first_run: The index of the first run; `first_run=k, runs=1` replays run k.
        stop: "converged" (the default without borders), "optimum" (the default with them) or "budget".
        max_evaluations: The budget of each run. See `default_budget` for the default.
        stop_when: A function of a run, as for a `Measure`. The run ends once it is true, beside `stop`.
        target: Success is to reach this true fitness, in the place of an optimum.
        record: What to keep besides the outcome.
        backend: "xla", or "kernel" for the GPU kernel. "auto" takes the fastest. The runs are the same.
        devices: JAX devices to use; all local ones by default.
        progress: Called with the runs done and the runs in all.

    Example:
        >>> simulate(CGA(m=50), OneMax(100), runs=10_000, seed=0).summary()["success_rate"]
    """
    cell = Cell(algorithm, problem, runs, seed, first_run, stop, max_evaluations, stop_when, target)
    results = simulate_cells(
        [cell], record=record, backend=backend, devices=devices, progress=progress, warn=False
    )
    warn_of_cut_offs(results)
    return results[0]


def simulate_cells(
    cells: Sequence[Cell],
    *,
    record: Record | None = None,
    backend: str = "auto",
    devices: Devices = None,
    progress: Progress | None = None,
    warn: bool = True,
) -> list[Runs]:
    """What `simulate` gives for each cell. Cells that differ only in numbers share a program and a batch.

    Args:
        warn: Whether to give a `CutOffWarning` if the budget cut runs off.
    """
    record = Record() if record is None else record
    if not isinstance(record, Record):
        raise InputError(f"record must be a Record, such as Record(best=True), not {record!r}")
    cells, traceable = frozen_events(cells), frozen(record)
    _check_memory(cells, traceable)
    whole_number("the runs in one call", sum(cell.runs for cell in cells), 0, MAX_RUNS_A_CALL)
    sink = _Arrays(cells, progress)
    run({index: Part.whole(cell, traceable) for index, cell in enumerate(cells)}, sink, backend, devices)
    results = [sink.results(index, record) for index in range(len(cells))]
    # Floating-point runs that a failure has spread over two kinds of device are repeated on the second.
    for index, origins in sink.origins.items():
        if len({origin.place.kind for origin in origins if origin.is_floating}) > 1:
            (results[index],) = simulate_cells([cells[index]], record=record, devices=devices, warn=False)
    if warn:
        warn_of_cut_offs(results)
    return results


def _check_memory(cells: Sequence[Cell], record: Record) -> None:
    needed = collections.Counter[str]()
    for cell in cells:
        needed.update({name: cell.runs * size for name, size in result_bytes(record, cell).items()})
    if needed.total() > MAX_RESULT_BYTES:
        raise InputError(
            f"the results would take {needed.total() >> 30:,} GiB, most for {needed.most_common(1)[0][0]}, "
            f"and the limit is {MAX_RESULT_BYTES >> 30} GiB; ask for fewer runs, record less, reduce it "
            "with a Measure, or use a sweep, which writes to disk"
        )


def run(parts: Parts, sink: Sink, backend: str = "auto", devices: Devices = None) -> None:
    """Give the sink every run of these parts, or as many as end before its `stop` is set."""
    router = Router(one_of("backend", backend, BACKENDS), devices)
    restarted = {
        index: part for index, part in parts.items() if isinstance(part.cell.algorithm, SmartRestart)
    }
    sink.tick(Work())
    router.run({index: part for index, part in parts.items() if index not in restarted}, sink)
    run_restarts(restarted, sink, router)


class _Arrays(Sink):
    def __init__(self, cells: Sequence[Cell], progress: Progress | None) -> None:
        super().__init__()
        self._cells, self._fields = cells, [dict[str, Any]() for _ in cells]
        self._meter = Meter(progress, list(map(outline_of, cells)), [cell.runs for cell in cells])
        self._stores: list[Future[None]] = []
        self.origins: dict[int, list[Origin]] = collections.defaultdict(list)

    def working(self, part: int, origin: Origin) -> None:
        self.origins[part].append(origin)

    def finished(self, part: int, runs: NDArray, fields: Fields) -> None:
        cell, own = self._cells[part], self._fields[part]
        for name in (name for name in fields if name not in own):
            own[name] = np.zeros((cell.runs, *fields[name].shape[1:]), fields[name].dtype)

        def store() -> None:
            rows = runs - cell.first_run
            for name, values in fields.items():
                own[name][rows] = values

        if len(runs) < _MANY_RUNS:
            store()
        else:  # touching fresh memory would hold up a GPU
            self._stores.append(background.submit(store))
        self._meter.finish(part, fields["evaluations"])

    def tick(self, work: Work) -> None:
        self._meter.tick(work)

    def results(self, part: int, record: Record) -> Runs:
        while self._stores:
            self._stores.pop().result()
        cell, origins = self._cells[part], self.origins[part]
        assert cell.stop is not None and cell.max_evaluations is not None
        return Runs(
            repr(cell.algorithm),
            repr(cell.problem),
            cell.seed,
            cell.first_run,
            cell.stop,
            cell.max_evaluations,
            device=" and ".join(dict.fromkeys(origin.place.name for origin in origins)),
            backend="kernel" if any(origin.backend == "kernel" for origin in origins) else "xla",
            record=record,
            margins=cell.problem.margins,
            stop_when=None if cell.stop_when is None else title_of(cell.stop_when),
            target=cell.target,
            **with_measures(self._fields[part]),
        )
