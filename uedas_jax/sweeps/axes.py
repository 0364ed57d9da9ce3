"""The values that one key of a sweep file takes, and the combinations of one table's keys."""

import contextlib
import graphlib
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from uedas_jax.algorithms.starts import names_a_file
from uedas_jax.checks import InputError, is_number, one_of, real_number, whole_number
from uedas_jax.numerics.expressions import Expression, nearest_multiple, plain, tidy

MAX_CELLS = 100_000
# Below this a computed number may be a rate or a probability, which rounding would turn into 0 or 1.
_MIN_ROUNDED = 1.5
# These borders stay text, since a cell's seed depends on how its options are typed.
_BORDER_WORD = re.compile(r"1/n|none|\+?[\d._]+(e[-+]?\d+)?", re.IGNORECASE)

Values = dict[str, Any]


class Spaced(NamedTuple):
    """A point of a range given by its count, which need not fall on a whole number."""

    value: float


class Variant(NamedTuple):
    """One combination of a table's values."""

    values: Values
    formulas: dict[str, str]  # of the values that depend on others
    built: Any
    rounded: list[str]


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def with_known_keys(table: Any, what: str, known: Mapping[str, Any] | tuple[str, ...]) -> Values:
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table of keys and values, not {table!r}")
    spelled = {one_of(what, str(key).replace("-", "_"), known): value for key, value in table.items()}
    if len(spelled) < len(table):
        raise InputError(f"one {what} is given twice among {', '.join(table)}")
    return spelled


def axis(name: str, given: Any, kind: str) -> list[Any]:
    """What was typed for an option of this kind, as a list of constants, `Spaced`s and `Expression`s."""
    is_one_vector = kind == "numbers" and isinstance(given, list) and not any(map(_is_list, given))
    items = [given] if is_one_vector else listed(given)
    choices: list[Any] = []
    with located(name):
        if given == []:
            raise InputError("the list is empty; give at least one value")
        for item in items:
            choices += _range(item) if isinstance(item, Mapping) else [_choice(item, kind)]
            whole_number("the number of values", len(choices), 1, MAX_CELLS)
    return choices


def listed(value: Any) -> list[Any]:
    return value if _is_list(value) else [value]


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _choice(item: Any, kind: str) -> Any:
    if kind == "switch":
        if not isinstance(item, bool):
            raise InputError(f"the value must be true or false, without quotes, not {item!r}")
        return item
    if isinstance(item, str):
        is_word = kind == "text" or (kind == "border" and _BORDER_WORD.fullmatch(item.replace(" ", "")))
        return item if is_word or (kind == "numbers" and names_a_file(item)) else Expression(item)
    if kind == "numbers" and _is_list(item):
        return [_number(entry) for entry in item]
    number = _number(item)
    return item if kind == "as typed" else number


def _number(value: Any) -> int | float:
    real_number("the value", value)
    return plain(value)


def _range(table: Mapping[str, Any]) -> list[Any]:
    keys = with_known_keys(table, "range key", ("from", "to", "step", "count", "scale"))
    is_logarithmic = one_of("scale", keys.pop("scale", "linear"), ("linear", "log")) == "log"
    if keys.keys() not in ({"from", "to", "step"}, {"from", "to", "count"}):
        raise InputError("a range has from, to, and either step or count: {from = 10, to = 100, step = 10}")
    first, last = (real_number(end, keys[end], -1e100, 1e100) for end in ("from", "to"))
    if is_logarithmic and (min(first, last) <= 0 or "step" in keys):
        raise InputError('a range with scale "log" needs a count, and from and to above 0')
    if "count" in keys:
        count = whole_number("count", keys["count"], 2, MAX_CELLS)
        spaced = np.geomspace(first, last, count) if is_logarithmic else np.linspace(first, last, count)
        values = map(tidy, spaced.tolist())
        return list(map(Spaced, values) if max(first, last) >= _MIN_ROUNDED else values)
    step = real_number("step", keys["step"])
    if not step or not 0 <= (last - first) / step < MAX_CELLS:
        raise InputError(f"steps of {step:g} do not lead from {first:g} to {last:g} in {MAX_CELLS:,} values")
    return [tidy(first + i * step) for i in range(math.floor((last - first) / step + 1e-9) + 1)]


def checkpoints(choices: list[Any], scope: Values) -> list[int]:
    """An axis as one list of increasing whole numbers."""
    found = set()
    for choice in choices:
        if isinstance(choice, Expression | Spaced):
            choice = nearest_multiple(choice.value if isinstance(choice, Spaced) else choice.evaluate(scope))
        found.add(choice)
    return sorted(found)


def variants(axes: dict[str, list[Any]], scope: Values, build: Callable[[Values], Any]) -> Iterator[Variant]:
    """Every combination. Expressions read the table's other values, and earlier tables' in `scope`."""
    for combination in itertools.product(*axes.values()):
        yield _settled(dict(zip(axes, combination, strict=True)), scope, build)


def _settled(choices: Values, scope: Values, build: Callable[[Values], Any]) -> Variant:
    """Computed numbers are kept if `build` takes them, or else made whole, even or a multiple of r."""
    reads = {name: choice.names for name, choice in choices.items() if isinstance(choice, Expression)}
    order = [name for name in choices if name not in reads] + (_in_order(reads) if reads else [])
    formulas = {name: choices[name].text for name in reads if reads[name]}
    for found, rounded in _candidates([(name, choices[name]) for name in order], scope):
        values = {name: found[name] for name in choices}
        try:
            return Variant(values, formulas, build(values), rounded)
        except InputError as error:
            refusal = error
    origins = "".join(f"; {name} is {formula!r}" for name, formula in formulas.items())
    raise InputError(f"{refusal}{origins}{_nearest_valid(values, build)}")


def _in_order(reads: dict[str, set[str]]) -> list[str]:
    try:
        return [name for name in graphlib.TopologicalSorter(reads).static_order() if name in reads]
    except graphlib.CycleError as error:
        raise InputError(f"expressions depend on themselves: {' → '.join(error.args[1])}") from None


def _candidates(pending: list[tuple[str, Any]], scope: Values) -> Iterator[tuple[Values, list[str]]]:
    if not pending:
        yield scope, []
        return
    (name, value), *later = pending
    is_roundable = isinstance(value, Spaced)
    if isinstance(value, Expression):
        with located(name):
            value = _target(value, scope) if name == "target" else value.evaluate(scope)
        is_roundable = value >= _MIN_ROUNDED
    elif is_roundable:
        value = value.value
    tries = [value]
    if is_roundable:
        nearest = (nearest_multiple(value, step) for step in (1, 2, scope.get("values") or 2))
        tries = list(dict.fromkeys([value, *nearest]))
    for tried in tries:
        for values, rounded in _candidates(later, scope | {name: tried}):
            yield values, rounded if tried == value else [*rounded, name]


def _target(formula: Expression, scope: Values) -> int | float:
    """Rounded up, or a rounding error above a whole number, it would miss the fitness that it names."""
    rough, fine = formula.evaluate(scope), formula.evaluate(scope, digits=15)
    return rough if rough == round(fine) else fine


def _nearest_valid(values: Values, build: Callable[[Values], Any]) -> str:
    for name, value in values.items():
        valid = []
        if is_number(value) and value >= 1:
            for neighbour in (math.ceil(value) - 1, math.floor(value) + 1):
                with contextlib.suppress(InputError):
                    build(values | {name: neighbour})
                    valid.append(str(neighbour))
        if valid:
            return f". The nearest valid {name} is {' or '.join(valid)}"
    return ""
