"""What a user may ask to have recorded. `engine/recorders.py` has what does it."""

import math
import pickle
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.checks import InputError, one_of, whole_number
from uedas_jax.numerics.values import frequency_shape

LAST_CHECKPOINT = 10**9
MAX_CHECKPOINTS = 10**6
_OUTCOME_BYTES = 26
REDUCTIONS = ("last", "max", "min", "sum", "first")

RunFunction = Callable[[Any], Any] | str  # of one run, or its name as "module:function"


@dataclass(frozen=True, repr=False)
class Measure:
    """A JAX function of one run, after an iteration's update.

    It may read `run.p`, `run.x`, `run.fitness`, `run.memory` and `run.iteration`, and returns a number or an
    array of a fixed shape.

    Attributes:
        at: Keep its value after each of these numbers of iterations; 0 is the start.
        over: Or keep its "last" value; its "max", "min" or "sum" over iterations 1, 2, …; or the "first"
            iteration in which it is true, which is inf if there is none.

    Example:
        >>> Measure(lambda run: (1 - run.p).sum(), at=range(0, 3000, 10))
    """

    function: RunFunction
    _: KW_ONLY
    at: Sequence[int] = ()
    over: str = "last"

    def __post_init__(self) -> None:
        check_function("a measure", self.function)
        object.__setattr__(self, "at", _checkpoints("at", self.at, 0))
        object.__setattr__(self, "over", one_of("over", self.over, REDUCTIONS))
        if self.at and self.over != "last":
            raise InputError("a measure is taken either at checkpoints or over a whole run; make two of it")

    def __repr__(self) -> str:
        when = f"at={reprlib.repr(self.at)}" if self.at else f"over={self.over!r}"
        return f"Measure({title_of(self.function)}, {when})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Results hold their `Record`, and `pickle` itself refuses a lambda."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.function), self.at, self.over)

    def description(self, function: str, shape: Sequence[int]) -> dict[str, Any]:
        """As a store has it, given the function's name and the shape of its value."""
        return {"function": function, "at": list(self.at), "over": self.over, "shape": list(shape)}


def _unpickled(function: bytes, at: Sequence[int], over: str) -> Measure:
    return Measure(pickle.loads(function), at=at, over=over)


class BuiltIn(NamedTuple):
    """How the results of a field of `Record` go into tables and stores. By default they cannot."""

    columns: Mapping[str, tuple[str, ...]] = {}  # of each field of `Runs`, one for each number of a run
    curve: str | None = None  # the field of `Runs` that has a number for each checkpoint
    numbers: int = 0  # in one value, besides
    frequencies: int = 0  # so many vectors of frequencies
    individuals: int = 0
    first_checkpoint: int = 0
    is_averaged: bool = False  # whether summaries have the mean of each column
    needs_borders: bool = False


def _built_in(default: Any, **description: Any) -> Any:
    return field(default=default, metadata={"built_in": BuiltIn(**description)})


@dataclass(frozen=True)
class Record:
    """What to keep of each run besides its outcome. Recording never changes a run.

    Each request fills the fields of `Runs` named here. After a run has stopped, its last value is repeated.

    Attributes:
        best: `best_fitness`, `best_individual`, and `best_evaluation`, at which it was first sampled.
        final_frequencies: `final_frequencies`.
        border_hits: `border_hits`, how often a frequency arrived at the lower and at the upper border.
        frequencies_at: `frequencies`, after each of these numbers of iterations.
        variance_at: `variance`, the sampling variance Σ p(1 − p), after these numbers of iterations.
        best_at: `best_so_far`, the best true fitness after these numbers of evaluations. Implies `best`.
        measures: `measures`, which has an array for each name given to a `Measure` here.
    """

    best: bool = _built_in(
        False,
        columns={name: (name,) for name in ("best_fitness", "best_evaluation")},
        numbers=2,
        individuals=1,
    )
    final_frequencies: bool = _built_in(False, frequencies=1)
    border_hits: bool = _built_in(
        False,
        columns={"border_hits": ("lower_border_hits", "upper_border_hits")},
        numbers=2,
        is_averaged=True,
        needs_borders=True,
    )
    frequencies_at: Sequence[int] = _built_in((), frequencies=1)
    variance_at: Sequence[int] = _built_in((), curve="variance", numbers=1)
    best_at: Sequence[int] = _built_in((), curve="best_so_far", numbers=1, first_checkpoint=1)
    measures: Mapping[str, Measure] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name in BUILT_INS.keys() - SWITCHES:
            checked = _checkpoints(name, getattr(self, name), BUILT_INS[name].first_checkpoint)
            object.__setattr__(self, name, checked)
        object.__setattr__(self, "best", bool(self.best or self.best_at))
        if not isinstance(self.measures, Mapping):
            raise InputError('measures must be a dictionary, such as {"peak": Measure(f, over="max")}')
        object.__setattr__(self, "measures", dict(self.measures))
        for name, measure in self.measures.items():
            _check_measure(name, measure)
            if name in CURVES and getattr(self, CURVES[name]):
                raise InputError(f"{name!r} cannot name a measure beside {CURVES[name]}; choose another")

    def __repr__(self) -> str:
        asked = (f"{name}={reprlib.repr(value)}" for name, value in vars(self).items() if value)
        return f"Record({', '.join(asked)})"

    @property
    def needs_arrays(self) -> bool:
        """Whether it surely asks for more than a table with a row a run can hold."""
        has_curves = any(measure.at for measure in self.measures.values())
        return has_curves or any(getattr(self, name) and not own.columns for name, own in BUILT_INS.items())

    def bytes_per_run(self, n: int, values: int = 2) -> int:
        """The memory that the results of one run take, with its outcome and without measures."""
        return sum(self.sizes(n, values).values())

    def sizes(self, n: int, values: int) -> dict[str, int]:
        """The same for each field."""
        frequencies, sizes = math.prod(frequency_shape(n, values)), {"the outcomes": _OUTCOME_BYTES}
        for name, own in BUILT_INS.items():
            count = bool(getattr(self, name)) if name in SWITCHES else len(getattr(self, name))
            sizes[name] = count * (8 * own.numbers + 8 * own.frequencies * frequencies + own.individuals * n)
        return sizes

    def checkpoints_of(self, curve: str) -> Sequence[int]:
        """Those of a built-in curve or of a measure; none if it is not recorded at any."""
        if curve in self.measures:
            return self.measures[curve].at
        return getattr(self, CURVES[curve]) if curve in CURVES else ()

    def check_borders(self, has_borders: bool) -> None:
        for name, own in BUILT_INS.items():
            if own.needs_borders and getattr(self, name) and not has_borders:
                raise InputError(f'{name} can be recorded only with borders, such as border = "1/n"')


BUILT_INS: dict[str, BuiltIn] = {
    each.name: each.metadata["built_in"] for each in fields(Record) if each.metadata
}
SWITCHES = tuple(each.name for each in fields(Record) if each.default is False)
CURVES = {own.curve: name for name, own in BUILT_INS.items() if own.curve}  # with the field that asks for it


def check_function(what: str, function: Any) -> None:
    if not (callable(function) or (isinstance(function, str) and ":" in function)):
        raise InputError(f'{what} must be a function of a run, or "module:function", not {function!r}')


def title_of(function: RunFunction) -> str:
    return function if isinstance(function, str) else getattr(function, "__name__", "function")


def _check_measure(name: Any, measure: Any) -> None:
    from uedas_jax.results.columns import is_reserved

    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"a measure's name must be one word, as a variable's is, not {name!r}")
    if is_reserved(name):
        raise InputError(f"{name!r} cannot name a measure, because results use that name; choose another")
    if not isinstance(measure, Measure):
        raise InputError(f"the measure {name!r} must be a Measure, such as Measure(f), not {measure!r}")


def _checkpoints(name: str, values: Sequence[int], least: int) -> tuple[int, ...]:
    if not hasattr(values, "__len__") or isinstance(values, str):
        raise InputError(f"{name} must be a list of whole numbers, not {values!r}")
    whole_number(f"the length of {name}", len(values), 0, MAX_CHECKPOINTS)
    checked = tuple(whole_number(f"each entry of {name}", value, least, LAST_CHECKPOINT) for value in values)
    if (np.diff(checked) <= 0).any():
        raise InputError(f"{name} must be increasing; numpy.unique sorts it and drops repeats")
    return checked
