"""The base class of a user's own algorithm."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import weakref
from dataclasses import dataclass
from types import FunctionType, MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar

from uedas_jax.algorithms.base import SMALLEST_RATE, Algorithm, Size
from uedas_jax.algorithms.rule import Memory
from uedas_jax.algorithms.traced_methods import TracedMethods, trace_methods
from uedas_jax.algorithms.traced_rule import TracedRule, as_numbers, fitness_scale
from uedas_jax.checks import InputError, is_number, plain, real_number, whole_number
from uedas_jax.numerics.sampling import MAX_SAMPLES
from uedas_jax.options import Option
from uedas_jax.problems.base import Problem
from uedas_jax.user_code.arguments import option, type_name
from uedas_jax.user_code.fingerprints import digest
from uedas_jax.user_code.tracing import describe

if TYPE_CHECKING:
    import jax

USUAL_SIZES = Size("m", is_rate=False), Size("alpha", is_rate=True), Size("rho", is_rate=True)

# The latest class of each name.
DEFINED: weakref.WeakValueDictionary[str, type[EDA]] = weakref.WeakValueDictionary()


@dataclass(frozen=True, repr=False)
class EDA(Algorithm):
    """Subclass this as a frozen dataclass, and write `update` in JAX for one run.

    The fields are the algorithm's options, beside `border` and `initial`. The engine clamps p to the
    borders or to [0, 1], stops, records and replays. Define `sample(self, p, memory, key)`, which returns
    zeros and ones [samples, n], if the samples are not independent bits drawn from p. Where the problem's
    variables have r > 2 values, p is [n, r], x holds 0 … r − 1, and each row of the new p is clamped and
    then scaled to sum to 1.

    Attributes:
        samples: The evaluations in one iteration.
        size_parameter: The field that `calibrate` raises through the multiples of `size_step`; by default m.
        rate_parameter: Or the one that it lowers from 1; by default alpha or rho.
        ordinal: It uses `fitness` only to order one iteration's samples, so ranks may stand in for values.
        stays_converged: With every p at 0 or 1 it never samples anything else, so stop="optimum" may give
            the run up.
        keeps_fitness: Whether its memory holds a fitness, which a dynamic problem would outdate. There it
            must say so, unless it is ordinal or has no memory.

    Example:
        >>> @dataclass(frozen=True)
        ... class MyCGA(EDA):
        ...     m: float
        ...     samples = 2
        ...
        ...     def update(self, p, memory, x, fitness, key):
        ...         step = jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1])
        ...         return p + step / self.m, memory
    """

    if TYPE_CHECKING:  # at run time this would fix the place of a subclass's field
        samples: ClassVar[int]
    takes_values = True
    ordinal: ClassVar[bool] = False
    stays_converged: ClassVar[bool | None] = None
    keeps_fitness: ClassVar[bool | None] = None

    def __init_subclass__(cls) -> None:
        # `dataclass` would write a repr that leads with the border.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        if "name" not in vars(cls):
            cls.name = cls.__name__
        DEFINED[cls.name.lower()] = cls
        # A new default would make these the first positional arguments, wherever the class writes them.
        for name in {"border", "initial"} & inspect.get_annotations(cls).keys():
            if not isinstance(default := getattr(cls, name), dataclasses.Field | MemberDescriptorType):
                setattr(cls, name, dataclasses.field(default=default, kw_only=True))
        if own := vars(cls).get("__post_init__"):

            @functools.wraps(own)
            def checked(self: EDA) -> None:
                EDA.__post_init__(self)
                try:
                    own(self)
                except InputError:
                    raise
                except Exception as error:
                    raise InputError(f"{cls.__name__}.__post_init__ raised {describe(error)}") from error

            cls.__post_init__ = checked  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in dataclasses.fields(self):
            written = getattr(type(self), item.name, item.default)
            has_default = item.default is not dataclasses.MISSING and not inspect.ismemberdescriptor(written)
            if has_default and repr(written) != repr(item.default):
                raise InputError(
                    f"{self.name} inherits the field {item.name}, so its own value would be ignored; write "
                    f"it with a type, as in `{item.name}: {type(written).__name__} = …`, "
                    "in a class with @dataclass(frozen=True)"
                )
        for name, kind in self._field_types().items():
            if isinstance(inspect.getattr_static(EDA, name, None), FunctionType | classmethod | property):
                raise InputError(f"{self.name} has a field {name}, but EDA uses that name; rename the field")
            value = plain(getattr(self, name))
            if kind == "int" and is_number(value):
                value = whole_number(name, value, -(2**53), 2**53)
            elif is_number(value) and abs(value) != math.inf:
                real_number(name, value)
            self._set(name, tuple(value) if isinstance(value, list) else value)

    def init(self, n: int) -> Memory:
        """The memory with which a run starts: any pytree of arrays and numbers."""
        return ()

    def update(
        self, p: jax.Array, memory: Memory, x: jax.Array, fitness: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, Memory]:
        """The next p and memory, from p float64[n], x int32[samples, n] and fitness float64[samples]."""
        raise InputError(f"{type(self).__name__} needs a method update(self, p, memory, x, fitness, key)")

    @classmethod
    def _field_types(cls) -> dict[str, str]:
        """The name of the type of each field, `border` and `initial` aside."""
        own = (item for item in dataclasses.fields(cls) if item.name not in ("border", "initial"))
        return {item.name: type_name(item.type) for item in own if item.init}

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Its own fields, as the command line and sweep files offer them."""
        known = {item.name for item in dataclasses.fields(cls)}
        if any(name not in known and not hasattr(cls, name) for name in inspect.get_annotations(cls)):
            raise InputError(f"put @dataclass(frozen=True) above class {cls.__name__}")
        return {
            name: option(f"An option of {cls.__name__}.", kind) for name, kind in cls._field_types().items()
        }

    def traced(self, n: int, values: int = 2) -> TracedMethods:
        return self.rule_for(n, values).methods

    def rule_for(self, n: int, values: int = 2) -> TracedRule:
        """Made once, so that what a sweep has fingerprinted is what it runs."""
        made = vars(self).setdefault("_traced", {})
        if (n, values) not in made:
            if not hasattr(self, "samples"):
                raise InputError(
                    f"{type(self).__name__} must say how many samples an iteration has, as in samples = 2"
                )
            samples = whole_number("samples", self.samples, 1, MAX_SAMPLES)
            own = {name: (getattr(self, name), kind) for name, kind in self._field_types().items()}
            numbers = {
                name: float(value) if kind == "float" else value
                for name, (value, kind) in own.items()
                if is_number(value) and (kind == "float" or not isinstance(value, int) or abs(value) <= 2**53)
            }
            methods = trace_methods(self, n, values, samples, numbers)
            ordinal = self.ordinal and not self.keeps_fitness
            made[n, values] = TracedRule.of(
                methods, self.border is not None, ordinal, bool(self.stays_converged)
            )
        return made[n, values]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_traced"}

    def fingerprint(self, n: int, values: int = 2) -> bytes:
        """Changes with any edit that can change a run, that of a field's default included."""
        methods = self.traced(n, values)
        settings = repr((self.border, self.initial, self.stays_converged, list(methods.numbers.values())))
        return digest([digest(method.fingerprint for method in methods.all), settings])

    def numbers_for(self, problem: Problem) -> dict[str, int]:
        own = {
            f"field {name}": value for name, value in self.traced(problem.n, problem.values).numbers.items()
        }
        return super().numbers_for(problem) | as_numbers(own | fitness_scale(problem))

    @property
    def default_stop(self) -> str:
        """Its own samples need not follow p, so that p may say nothing about its progress."""
        return "optimum" if hasattr(self, "sample") else super().default_stop

    def for_dynamic_problem(self) -> Algorithm:
        if self.keeps_fitness is None and not self.ordinal and type(self).init is not EDA.init:
            raise InputError(
                f"{self.name} has a memory, and a dynamic problem's values hold for one iteration only; if "
                "it keeps none of them, declare keeps_fitness = False in its class"
            )
        return super().for_dynamic_problem()

    @classmethod
    def declared_size(cls) -> Size | None:
        names = {item.name for item in dataclasses.fields(cls)}
        return super().declared_size() or next((size for size in USUAL_SIZES if size.name in names), None)

    @property
    def drift_size(self) -> float:
        size = self.declared_size()
        value = getattr(self, size.name) if size else 0
        if not (size and is_number(value) and 0 < value < math.inf):
            return self.samples
        return min(1 / value if size.is_rate else value, 1 / SMALLEST_RATE)
