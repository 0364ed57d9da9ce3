"""The further arguments of a user's function, such as the k of `plateau(x, k)`, as options."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from uedas_jax.checks import whole_number
from uedas_jax.options import Option

_KINDS: dict[str, Any] = {"bool": "switch", "str": "text"}
_KINDS |= dict.fromkeys(("tuple", "list", "Tuple", "List", "Sequence"), "numbers")


def type_name(annotation: Any) -> str:
    """The first that it names, since a postponed annotation is only text."""
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    words = re.findall(r"(\w+)\b(?!\.)", text)
    name = next((word for word in words if word not in ("Annotated", "Optional")), "")
    return "str" if name == "Literal" and re.search("['\"]", text) else name


def option(help: str, annotation: Any) -> Option:
    return Option(help, _KINDS.get(type_name(annotation), "number"), is_users=True)


def further(function: Callable[..., Any], leading: int = 1) -> dict[str, inspect.Parameter]:
    """Those that can be given by name, after the `leading` ones."""
    parameters: list[inspect.Parameter] = []
    with contextlib.suppress(TypeError, ValueError):  # compiled code may have no signature
        parameters = list(inspect.signature(function).parameters.values())[leading:]
    return {
        each.name: each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def required(function: Callable[..., Any], leading: int = 1) -> list[str]:
    return [name for name, each in further(function, leading).items() if each.default is each.empty]


def _declared(parameter: inspect.Parameter) -> Any:
    return type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation


def as_options(function: Callable[..., Any], title: str) -> dict[str, Option]:
    return {
        name: option(f"An argument of {title}.", _declared(each)) for name, each in further(function).items()
    }


def _as_declared(parameter: inspect.Parameter, value: Any) -> Any:
    if {"int", "float"} <= set(re.findall(r"\w+", str(parameter.annotation))):
        return value
    if type_name(parameter.annotation) == "int":  # a whole default does not rule out fractions
        return whole_number(parameter.name, value, -(2**63))
    return float(value) if type_name(_declared(parameter)) == "float" else value


def bound(function: Callable[..., Any], values: Mapping[str, Any]) -> Callable[..., Any]:
    """With those of the values that it has an argument for."""
    known = further(function)
    own = {name: _as_declared(known[name], value) for name, value in values.items() if name in known}
    if not own:
        return function
    partial = functools.partial(function, **own)
    shown = ", ".join(f"{name}={value!r}" for name, value in own.items())
    vars(partial)["__name__"] = f"{getattr(function, '__name__', 'fitness')}({shown})"
    return partial
