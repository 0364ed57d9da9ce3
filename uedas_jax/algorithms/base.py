"""What every algorithm provides on the host: checked parameters, and the rule that they stand for."""

import contextlib
import math
import reprlib
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uedas_jax.algorithms.rule import Rule
from uedas_jax.algorithms.starts import Starts, checked_rows, names_a_file
from uedas_jax.checks import InputError, one_of, real_number, whole_number
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Sizes
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.options import Option
from uedas_jax.problems.base import Problem

SMALLEST_RATE = 1e-8
_SMALLEST_BORDER = 1e-7
Border = Annotated[
    str | float | None, Option('Keep frequencies this far from 0 and 1: "1/n", a number or "none".', "text")
]
Initial = Annotated[
    Any, Option("Initial frequencies: one number, n of them, or a .csv or .npy with a row a run.", "numbers")
]


class Size(NamedTuple):
    """The field that makes an algorithm more careful: by growing or, if it is a rate, by shrinking."""

    name: str
    is_rate: bool


@dataclass(frozen=True, repr=False)
class Algorithm:
    """A univariate estimation-of-distribution algorithm.

    Attributes:
        border: None, "1/n", or a number b: frequencies are clamped to [b, 1 − b] after each update.
        initial: The initial frequencies, ½ by default: one number, n of them, or a row of n for each
            run, as an array or in a .csv or .npy file. For variables with r > 2 values they are uniform by
            default, and have the shape [r], [n, r] or [runs, n, r].
    """

    name: ClassVar[str]  # on the command line and in sweep files
    may_converge: ClassVar[bool] = True  # if it has no borders
    takes_values: ClassVar[bool] = False  # it is defined for variables with more than two
    shares_programs: ClassVar[bool] = False  # its rule takes n and its `sizes` from `Layout.size`
    keeps_fitness: ClassVar[bool | None] = False  # to compare it with those of later iterations
    size_parameter: ClassVar[str | None] = None  # calibration and restarts raise this field,
    size_step: ClassVar[int] = 1  # through the multiples of this,
    rate_parameter: ClassVar[str | None] = None  # or else lower this one
    border: Border = field(default=None, kw_only=True)
    initial: Initial = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._set("border", _checked_border(self.border))
        if names_a_file(self.initial) or _is_table(self.initial):
            self._set("initial", Starts.of(self.initial))
        elif self.initial is not None:
            values = np.asarray(self.initial, object)
            checked = tuple(real_number("an initial frequency", value, 0, 1) for value in values.ravel())
            self._set("initial", checked[0] if len(checked) == 1 else checked)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: item.kw_only is True):
            value = getattr(self, item.name)
            if item.init and (value is not None or item.default is not None):
                is_long = item.name == "initial" and isinstance(value, tuple)
                shown.append(f"{item.name}={reprlib.repr(value) if is_long else repr(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def rule_for(self, n: int, values: int = 2) -> Rule:
        raise NotImplementedError

    @property
    def sizes(self) -> Sizes:
        """Numbers of samples or parents that need not be static."""
        return {}

    def widened_rule(self, n: int, capacity: Sizes) -> Rule:
        """For a program that serves n, and any of its `sizes` that are given, up to these capacities."""
        return self.rule_for(capacity["n"])

    @property
    def drift_size(self) -> float:
        """The K for which genetic drift fixes a neutral bit in about K² iterations."""
        raise NotImplementedError

    @property
    def frequency_scale(self) -> int:
        """The integer that stands for frequency 1."""
        return ONE

    def numbers(self, n: int) -> dict[str, int]:
        """The rule's parameters. They are traced, so a sweep over them compiles once."""
        return {} if self.border is None else {"border": round(ONE * self._border_for(n))}

    def _border_for(self, n: int) -> float:
        if self.border == "1/n" and n < 2:
            raise InputError('border "1/n" needs n of at least 2')
        return 1 / n if isinstance(self.border, str) else self.border or 0

    def default_iterations(self, n: int, values: int = 2) -> int:
        return 10_000 + math.ceil(20 * (n * (values - 1) + self.drift_size) ** 2)

    def numbers_for(self, problem: Problem) -> dict[str, int]:
        numbers, values = self.numbers(problem.n), problem.values
        if values > 2 and self.border is not None:
            lower = self._border_for(problem.n) / (values - 1)
            real_number("the lower border, border / (values − 1),", lower, _SMALLEST_BORDER)
            numbers["border"] = math.ceil(ONE * lower)  # so that the upper border holds too
        return numbers

    def check_values(self, values: int) -> None:
        """Refuse what is not defined for variables with so many values."""
        if values > 2 and not self.takes_values:
            raise InputError(
                f"{self.name} is defined for bits only, but the problem has values = {values}; "
                "use the cGA, UMDA, PBIL or MMAS"
            )

    def initial_frequencies(self, n: int, values: int = 2) -> NDArray:
        """Those of all runs or, along a further first axis, of each."""
        if values > 2:
            return checked_rows(
                np.full(values, 1 / values) if self.initial is None else self.initial, n, values
            )
        given = np.asarray(0.5 if self.initial is None else self.initial)
        if given.ndim > 2:
            raise InputError(f"initial must have the shape [n] or [runs, n], not {list(given.shape)}")
        if given.ndim and given.shape[-1] != n:
            raise InputError(f"initial has {given.shape[-1]} frequencies, but the problem has {n} bits")
        return given if given.ndim else np.broadcast_to(given, n)

    @property
    def default_stop(self) -> str:
        return "converged" if self.may_converge and self.border is None else "optimum"

    def for_dynamic_problem(self) -> "Algorithm":
        """What is run where a fitness holds for one iteration only."""
        if self.keeps_fitness:
            raise InputError(
                f"{self.name} keeps a fitness, but a dynamic problem's values hold for one iteration only; "
                "use an algorithm that evaluates its best again, such as EA(reevaluate=True)"
            )
        return self

    @classmethod
    def declared_size(cls) -> Size | None:
        names = [item.name for item in fields(cls)]
        if cls.size_parameter:
            return Size(one_of("size_parameter", cls.size_parameter, names), is_rate=False)
        if cls.rate_parameter:
            return Size(one_of("rate_parameter", cls.rate_parameter, names), is_rate=True)
        return None

    @classmethod
    def stand_ins(cls) -> dict[str, int]:
        """Valid options for a command that finds the size, and so does not ask for one."""
        size = cls.declared_size()
        if size is None:
            return {}
        return {size.name: 1 if size.is_rate else 2 * cls.size_step}

    def size_unit(self, n: int, values: int = 2) -> int:
        """The sizes that calibration tries are the multiples of this."""
        return whole_number("size_step", self.size_step)

    def size_options(self, value: float) -> dict[str, Any]:
        """The fields that change if its size, or its rate, becomes `value`."""
        size = self.declared_size()
        return {size.name: value} if size else {}

    @property
    def restart_size(self) -> float:
        return self.drift_size

    def grown_by(self, factor: float, values: int = 2) -> Self | None:
        """At the exact size if it is valid, or else the nearest whole one or multiple of `values` or this."""
        size = self.declared_size()
        assert size is not None
        first = getattr(self, size.name)
        if size.is_rate:
            sizes = [first / factor]
        elif self.size_step > 1:
            sizes = [self.size_step * max(round(first * factor / self.size_step), 1)]
        else:
            steps = 1, 2, values, first
            sizes = [first * factor, *(step * round(first * factor / step) for step in steps)]
        for value in sizes:
            with contextlib.suppress(InputError):
                grown = replace(self, **self.size_options(value))
                grown.check_values(values)
                return grown
        return None


def _is_table(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in values)
    return np.ndim(values) > 1


def _checked_border(border: Any) -> str | float | None:
    if isinstance(border, str):
        text = border.replace(" ", "").lower()
        if text in ("1/n", "none"):
            return None if text == "none" else text
        try:
            border = float(text)
        except ValueError:
            raise InputError(f'border must be "1/n", a number or none, not {border!r}') from None
    return None if border is None or border == 0 else real_number("border", border, _SMALLEST_BORDER, 0.5)


def learning_rate(name: str, value: Any) -> float:
    rate = real_number(name, value)
    if not 0 < rate <= 1:
        raise InputError(f"{name} must be in (0, 1], not {value}")
    return real_number(name, rate, SMALLEST_RATE)


def share_numbers(
    name: str, share: Fraction | float, bits: int = fixed_point.REMAINDER_BITS
) -> dict[str, int]:
    """A `fixed_point.split` share, as the numbers `name` and `name`_remainder."""
    return dict(zip((name, f"{name}_remainder"), fixed_point.split(share, bits), strict=True))
