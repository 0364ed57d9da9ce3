"""Learning rates that change with the iteration."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uedas_jax.algorithms.base import SMALLEST_RATE
from uedas_jax.checks import InputError, one_of
from uedas_jax.deferred import jax, jnp
from uedas_jax.user_code.tracing import TracedFunction, is_float, trace_scalar
from uedas_jax.xla.startup import on_host

EXAMPLE = "linear_schedule(0.2, 0.02, 500)"


@dataclass(frozen=True)
class Schedule:
    """A user's function from the iteration, counted from 0, to a learning rate, as it was when given."""

    function: TracedFunction
    name: str = field(compare=False)

    @classmethod
    def of(cls, schedule: Callable[[Any], Any]) -> Schedule:
        function = trace_scalar(
            schedule,
            "the schedule for alpha",
            (jax.ShapeDtypeStruct((), np.int64),),
            "Make it a function of the iteration alone.",
        )
        name = getattr(schedule, "__qualname__", type(schedule).__name__).removesuffix(".<locals>.schedule")
        return cls(function, name)

    @classmethod
    def parse(cls, text: str) -> Schedule:
        """A call of one of optax's schedules with plain numbers, such as EXAMPLE."""
        from optax import schedules

        names = [name for name in dir(schedules) if name.endswith(("_schedule", "_decay")) and name.islower()]
        name, bracket, rest = str(text).strip().removeprefix("optax.").partition("(")
        name = one_of("schedule", name, names)
        try:
            call: Any = ast.parse(name + bracket + rest, mode="eval").body
            keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            schedule = getattr(schedules, name)(*map(ast.literal_eval, call.args), **keywords)
        except (SyntaxError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"the schedule must be a call with numbers, such as {EXAMPLE} ({error})"
            ) from error
        return dataclasses.replace(cls.of(schedule), name=ast.unparse(call))

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def __call__(self, iterations: jax.Array) -> jax.Array:
        rates = jnp.vectorize(self.function)(iterations)
        # A decay to exactly 0 ends a rounding error to either side of it.
        error = 4 * float(jnp.finfo(rates.dtype).eps) if is_float(rates) else 0
        rates = rates.astype(np.float64)
        rates = jnp.where((rates >= -error) & (rates < 2**-50), 0, rates)
        return jnp.where(rates <= 1 + error, jnp.minimum(rates, 1), rates)

    @functools.cached_property
    def early_mean(self) -> float:
        """The mean rate of the first 1,000 iterations."""
        with on_host(), jax.enable_x64(True):
            rates = np.asarray(jax.jit(self.__call__)(np.arange(1000)))
        if not ((rates >= 0) & (rates <= 1)).all():
            raise InputError("the schedule for alpha must give a number in [0, 1] at each iteration")
        return max(float(rates.mean()), SMALLEST_RATE)
