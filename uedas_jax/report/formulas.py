"""A user's words as TeX text, and a sweep file's formulas as TeX mathematics."""

import ast
import re

from uedas_jax.numerics.expressions import Expression

_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # how tightly each binds
_SMALL = "alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma"
_GREEK = f"{_SMALL} tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split()
# pdfLaTeX rejects these, and labels such as "(μ+λ) EA" have them.
_SYMBOLS = dict(zip("αβγδεϵζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK, strict=True))
_SYMBOLS |= {"≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "√": "surd", "∞": "infty"}
_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row these would belong to the line break before it.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "…": r"\dots{}",
}
_ESCAPES |= {char: f"$\\{name}$" for char, name in _SYMBOLS.items()}
_OPERATORS = {"ln": r"\ln", "log": r"\ln", "log2": r"\log_2", "log10": r"\log_{10}", "exp": r"\exp"}
_OPERATORS |= {"min": r"\min", "max": r"\max"}
_BRACKETS = {
    "sqrt": (r"\sqrt{", "}"),
    "abs": ("|", "|"),
    "floor": (r"\lfloor ", r"\rfloor "),
    "ceil": (r"\lceil ", r"\rceil "),
}


def escaped(text: object) -> str:
    return re.sub(r"\s+", " ", str(text)).translate(str.maketrans(_ESCAPES)).replace("--", "-{}-")


def as_tex(formula: str) -> str:
    r"""Such as `3 n \ln(n)` for "3 * n * ln(n)", without the dollar signs."""
    return _tex(Expression(formula).tree, _SUM)


def _tex(node: ast.expr, least: int) -> str:
    """In brackets, unless it binds at least so tightly."""
    text, binding = _parts(node)
    return text if binding >= least else f"({text})"


def _parts(node: ast.expr) -> tuple[str, int]:
    match node:
        case ast.Constant(value=value):
            digits, _, power = repr(value).partition("e")
            return (rf"{digits} \cdot 10^{{{int(power)}}}", _PRODUCT) if power else (digits, _ATOM)
        case ast.Name(id=name):
            return _name(name), _ATOM
        case ast.UnaryOp(op=sign, operand=operand):
            return ("-" if isinstance(sign, ast.USub) else "+") + _tex(operand, _PRODUCT), _SUM
        case ast.Call(func=ast.Name(id=name), args=arguments):
            inner = ", ".join(_tex(argument, _SUM) for argument in arguments)
            if name == "log" and len(arguments) == 2:
                return rf"\log_{{{_tex(arguments[1], _SUM)}}}({_tex(arguments[0], _SUM)})", _ATOM
            opening, closing = _BRACKETS.get(name, (_OPERATORS.get(name, rf"\mathrm{{{name}}}") + "(", ")"))
            return opening + inner + closing, _ATOM
    assert isinstance(node, ast.BinOp)
    return _operation(node.left, node.op, node.right)


def _operation(left: ast.expr, operator: ast.operator, right: ast.expr) -> tuple[str, int]:
    match operator:
        case ast.Add() | ast.Sub():
            sign = "+" if isinstance(operator, ast.Add) else "-"
            return f"{_tex(left, _SUM)} {sign} {_tex(right, _PRODUCT)}", _SUM
        case ast.Pow():
            return f"{_tex(left, _ATOM)}^{{{_tex(right, _SUM)}}}", _POWER
        case ast.Div():
            return f"{_tex(left, _PRODUCT)} / {_tex(right, _POWER)}", _PRODUCT
        case ast.FloorDiv():
            return rf"\lfloor {_tex(left, _PRODUCT)} / {_tex(right, _POWER)} \rfloor ", _ATOM
        case ast.Mod():
            return rf"{_tex(left, _PRODUCT)} \bmod {_tex(right, _POWER)}", _SUM
    first, second = _tex(left, _PRODUCT), _tex(right, _POWER)
    # Side by side, "n 2" would be hard to read, and "n / 2 k" would mean something else.
    needs_dot = second[0].isdigit() or "/" in first or r"\mathit" in first + second
    return (rf"{first} \cdot {second}" if needs_dot else f"{first} {second}"), _PRODUCT


def _name(name: str) -> str:
    if (letter := _SYMBOLS.get(name, name)) in _GREEK:
        return f"\\{letter} "
    if not name.isascii():  # mathematics has no accented letters
        return rf"\mathit{{\textit{{{escaped(name)}}}}}"
    return name if len(name) == 1 and name.isalpha() else rf"\mathit{{{escaped(name)}}}"
