"""What a sweep file asks to have recorded, and its `stop_when`."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from uedas_jax.checks import InputError, one_of, whole_number
from uedas_jax.engine.cells import Cell
from uedas_jax.numerics.expressions import Expression
from uedas_jax.results.record import CURVES, Measure, Record, RunFunction, check_function
from uedas_jax.store.entries import RECORDS
from uedas_jax.store.summaries import is_result
from uedas_jax.sweeps.axes import Values, axis, checkpoints, listed, located, with_known_keys
from uedas_jax.sweeps.contents import function_digest

MAX_CHECKPOINTS = 10**4
MAX_NUMBERS = 10**8  # of one curve in one cell


class Requests:
    """From the top of a sweep file. Checkpoints may be formulas, so each cell has its own `Record`."""

    def __init__(self, top: Values) -> None:
        tables = top.get("measures", {})
        if not isinstance(tables, Mapping):
            raise InputError(
                'each measure is a table: write [measures.NAME], and then function = "module:name"'
            )
        names = listed(top.get("record", []))
        self.switches = [one_of("record", str(name).replace("-", "_"), RECORDS) for name in names]
        self.curves = {name: axis(name, top[name], "number") for name in CURVES.values() if name in top}
        self.measures = {name: _measure(name, table) for name, table in tables.items()}
        axes = [*self.curves.values(), *(at for _, at in self.measures.values())]
        self.formulas = [choice.text for own in axes for choice in own if isinstance(choice, Expression)]

    def record(self, cell: Cell, scope: Values) -> Record:
        requests: dict[str, Any] = dict.fromkeys(self.switches, True)
        # Where success is unknown, the best fitness is the only result there is.
        requests.setdefault("best", not cell.problem.knows_optimum)
        for name, choices in self.curves.items():
            with located(name):
                requests[name] = _checkpoints(choices, scope)
                whole_number("runs × checkpoints", cell.runs * len(requests[name]), 1, MAX_NUMBERS)
        measures = []
        for name, (measure, choices) in self.measures.items():
            with located(f"[measures.{name}]"):
                measures.append(
                    (name, _measured_at(measure, _checkpoints(choices, scope) if choices else ()))
                )
        record = _record(tuple(requests.items()), tuple(measures))
        record.check_borders(cell.algorithm.border is not None)
        return record

    def check_apart(self, parameters: Values) -> None:
        """A measure gives several columns their names."""
        forms = "{}", "{}_at", "{}_index", "mean_{}", "std_{}", "median_{}", "rate_{}"
        for name in self.measures:
            if taken := {form.format(name) for form in forms} & {*parameters, "n", "seed", "runs", "stop"}:
                raise InputError(f"[measures.{name}]: {min(taken)} is a parameter's name; rename the measure")


def _measure(name: str, table: Any) -> tuple[Measure, list[Any]]:
    """Without its checkpoints, and the axis of those."""
    with located(f"[measures.{name}]"):
        keys = with_known_keys(table, "key", ("function", "over", "at"))
        measure = Measure(
            traceable(keys.get("function"), f"the measure {name!r}"), over=keys.get("over", "last")
        )
        if is_result(name) and name not in CURVES:
            raise InputError("results use that name; choose another")
        return measure, axis("at", keys["at"], "number") if "at" in keys else []


def traceable(name: Any, what: str) -> RunFunction:
    from uedas_jax.engine.run_functions import Traceable

    check_function(what, name)
    return Traceable(name, what)


def _checkpoints(choices: list[Any], scope: Values) -> tuple[int, ...]:
    values = tuple(checkpoints(choices, scope))
    whole_number("the number of checkpoints", len(values), 1, MAX_CHECKPOINTS)
    return values


@functools.lru_cache(maxsize=256)
def _measured_at(measure: Measure, at: tuple[int, ...]) -> Measure:
    return dataclasses.replace(measure, at=at)


@functools.lru_cache(maxsize=256)
def _record(requests: tuple[tuple[str, Any], ...], measures: tuple[tuple[str, Measure], ...]) -> Record:
    return Record(**dict(requests), measures=dict(measures))


def settings_of(record: Record, cell: Cell, identify: Callable[[str, str], str]) -> Iterator[tuple[str, Any]]:
    """What a store says of these. `identify` gives the digest to store, from a name and a new digest."""
    yield "record", sorted(name for name in RECORDS if getattr(record, name))
    yield from ((name, list(getattr(record, name))) for name in CURVES.values() if getattr(record, name))
    if cell.target is not None:
        yield "target", cell.target
    if not record.measures and cell.stop_when is None:
        return
    from uedas_jax.engine.recording import result_bytes

    result_bytes(record, cell)
    event: Any = cell.stop_when
    if event is not None:
        yield "stop_when", event.__name__
        yield "stop_when_content", identify(event.__name__, function_digest(event, cell))
    described = {}
    for name, measure in record.measures.items():
        function: Any = measure.function
        result = function.reading(cell).result
        numbers = cell.runs * max(len(measure.at), 1) * result.size
        whole_number(f"runs × checkpoints × the size of {function.what}", numbers, 1, MAX_NUMBERS)
        content = identify(function.__name__, function_digest(function, cell))
        described[name] = measure.description(function.__name__, result.shape) | {"content": content}
    if described:
        yield "measures", described
