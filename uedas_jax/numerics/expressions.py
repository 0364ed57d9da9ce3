"""Formulas in sweep files. Values stay within the range of a double, so that no expression can take long."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import simpleeval

from uedas_jax.checks import InputError, one_of

MAX_CHARACTERS = 200
SIGNIFICANT_DIGITS = 12  # machines disagree on the last digits of a logarithm, and seeds depend on values


def nearest_multiple(value: float, step: float = 1) -> float:
    return math.floor(value / step + 0.5) * step


def _power(base: float, exponent: float) -> float:
    """Exact for whole numbers, so that 2**n - 1 is not 2**n."""
    rounded = math.pow(base, exponent)
    return base**exponent if isinstance(base, int) and isinstance(exponent, int) else rounded


FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
    **{"ln": math.log, "abs": abs, "min": min, "max": max},
    "round": lambda value: nearest_multiple(value),
    "even": lambda value: nearest_multiple(value, 2),
}
CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_NODES = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, *_OPERATORS)


def plain(value: float) -> int | float:
    """One spelling for each number: 10.0 becomes 10."""
    return int(value) if value == int(value) else float(value)


def tidy(value: float, digits: int = SIGNIFICANT_DIGITS) -> int | float:
    """A computed number without its rounding error."""
    return plain(value if float(value).is_integer() else float(f"{value:.{digits}g}"))


class Expression:
    """Such as "sqrt(n) * log(n)". `names` are the values that it reads."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        if len(self.text) > MAX_CHARACTERS:
            raise InputError(f"an expression may have at most {MAX_CHARACTERS} characters")
        try:
            self.tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError):
            raise InputError(f'{text!r} is neither a number nor an expression such as "2 * n"') from None
        nodes = list(ast.walk(self.tree))
        for node in nodes:
            is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
            if not is_number and not isinstance(node, _NODES):
                raise InputError(
                    f"{text!r} may hold only numbers such as 0.5, names, + - * / // % ** (a power) "
                    f"and the functions {', '.join(FUNCTIONS)}"
                )
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for function in called:
            if not isinstance(function, ast.Name):
                raise InputError(f"{text!r} lacks a * before a bracket")
            function.id = one_of("function", function.id, FUNCTIONS)
        self.names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}

    def evaluate(self, scope: Mapping[str, Any], digits: int = SIGNIFICANT_DIGITS) -> int | float:
        names = CONSTANTS | {name: value for name, value in scope.items() if isinstance(value, int | float)}
        used = {name: names.get(name) for name in sorted(self.names)}
        for name in used.keys() - names.keys():
            used[name] = names[one_of(f"name in {self.text!r}:", name, names)]
        try:
            return tidy(simpleeval.SimpleEval(_OPERATORS, FUNCTIONS, used).eval(self.text, self.tree), digits)
        except (ArithmeticError, TypeError, ValueError) as error:
            where = "".join(f", {name} = {value}" for name, value in used.items())
            raise InputError(f"{self.text!r} has no finite value{where} ({error})") from None
