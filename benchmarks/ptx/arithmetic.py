"""The instructions that compute a register from registers."""

import functools
import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ptx.memory import require

U32, U64, PRED = np.dtype("u4"), np.dtype("u8"), np.dtype(bool)
TYPES = {"pred": PRED} | {
    f"{letter}{8 * size}": np.dtype(f"{kind}{size}")
    for letter, kind in ("bu", "uu", "si")
    for size in (1, 2, 4, 8)
}


def _bits(values: NDArray) -> int:
    return 8 * values.itemsize


def _shift_left(a: NDArray, by: NDArray) -> NDArray:
    return np.where(by < _bits(a), a << (by % _bits(a)).astype(a.dtype), 0)


def _shift_right(a: NDArray, by: NDArray) -> NDArray:
    shifted = a >> np.minimum(by, _bits(a) - 1).astype(a.dtype)
    return shifted if a.dtype.kind == "i" else np.where(by < _bits(a), shifted, 0)


def _low_bits(like: NDArray, length: NDArray) -> NDArray:
    return ~_shift_left(~np.zeros_like(like), length)


def _extract_field(a: NDArray, start: NDArray, length: NDArray) -> NDArray:
    start, length = start & 255, length & 255
    field, mask = _shift_right(a, start), _low_bits(a, length)
    is_negative = (a.dtype.kind == "i") & (length > 0) & (_shift_right(field, length - 1) & 1 == 1)
    return np.where(is_negative, field | ~mask, field & mask)


def _insert_field(field: NDArray, into: NDArray, start: NDArray, length: NDArray) -> NDArray:
    mask = _shift_left(_low_bits(into, length & 255), start & 255)
    return _shift_left(field, start & 255) & mask | into & ~mask


def _joined(low: NDArray, high: NDArray) -> NDArray:
    return high.astype(U64) << 32 | low


def _permute(a: NDArray, b: NDArray, selectors: NDArray) -> NDArray:
    def byte(selector: NDArray) -> NDArray:
        chosen = _joined(a, b) >> 8 * (selector & 7) & 255
        return np.where(selector & 8, (chosen >> 7) * 255, chosen)

    return np.bitwise_or.reduce([byte(selectors >> 4 * i) << 8 * i for i in range(4)])


def _truth_table(a: NDArray, b: NDArray, c: NDArray, table: NDArray) -> NDArray:
    terms = [(a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c) for i in range(8)]
    return np.bitwise_or.reduce([term * (table >> i & 1) for i, term in enumerate(terms)])


def _leading_zeros(a: NDArray) -> NDArray:
    for power in range(_bits(a).bit_length() - 1):
        a = a | a >> 2**power
    return np.bitwise_count(~a)


def _select(a: NDArray, b: NDArray, which: NDArray) -> NDArray:
    return np.where(which, a, b)


def _widened(kind: np.dtype) -> np.dtype:
    return np.dtype(f"{kind.kind}{2 * kind.itemsize}")


def _product(a: NDArray, b: NDArray) -> NDArray:
    return a.astype(_widened(a.dtype)) * b


_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
# The types of the result and the operands: the instruction's own, twice as wide, u32 or a predicate.
_ARITHMETIC: dict[str, tuple[str, Callable[..., NDArray]]] = {
    "mov": ("tt", lambda a: a),
    "cvta.to.global": ("tt", lambda a: a),
    "add": ("ttt", np.add),
    "sub": ("ttt", np.subtract),
    "neg": ("tt", np.negative),
    "abs": ("tt", np.abs),
    "min": ("ttt", np.minimum),
    "max": ("ttt", np.maximum),
    "mul.lo": ("ttt", np.multiply),
    "mul.hi": ("ttt", lambda a, b: _product(a, b) >> _bits(a)),
    "mul.wide": ("wtt", _product),
    "mad.lo": ("tttt", lambda a, b, c: a * b + c),
    "mad.wide": ("wttw", lambda a, b, c: _product(a, b) + c),
    **{name: ("ttt", function) for name, function in _LOGIC.items()},
    "not": ("tt", np.invert),
    "lop3": ("ttttu", _truth_table),
    "shl": ("ttu", _shift_left),
    "shr": ("ttu", _shift_right),
    "shf.l.wrap": ("tttu", lambda a, b, by: _joined(a, b) << (by & 31) >> 32),
    "shf.l.clamp": ("tttu", lambda a, b, by: _joined(a, b) << np.minimum(by, 32) >> 32),
    "shf.r.wrap": ("tttu", lambda a, b, by: _joined(a, b) >> (by & 31)),
    "shf.r.clamp": ("tttu", lambda a, b, by: _joined(a, b) >> np.minimum(by, 32)),
    "bfe": ("ttuu", _extract_field),
    "bfi": ("tttuu", _insert_field),
    "prmt": ("tttu", _permute),
    "popc": ("ut", np.bitwise_count),
    "clz": ("ut", _leading_zeros),
    "selp": ("tttp", _select),
    **{f"setp.{name}": ("ptt", function) for name, function in _COMPARISONS.items()},
    **{
        f"setp.{name}.{logic}": ("pttp", lambda a, b, c, test=test, join=join: join(test(a, b), c))
        for name, test in _COMPARISONS.items()
        for logic, join in _LOGIC.items()
    },
}


@functools.cache
def operation(opcode: str) -> tuple[list[np.dtype], Callable[..., NDArray]] | None:
    """The types of its result and its operands, and its function. None if it is no arithmetic."""
    name, _, suffix = opcode.rpartition(".")
    if suffix in TYPES and name.startswith("cvt.") and name[4:] in TYPES:
        return [TYPES[name[4:]], TYPES[suffix]], lambda a: a
    if suffix not in TYPES or name not in _ARITHMETIC:
        return None
    (letters, function), own = _ARITHMETIC[name], TYPES[suffix]
    return [_widened(own) if x == "w" else {"t": own, "u": U32, "p": PRED}[x] for x in letters], function


@functools.cache
def immediate(text: str, kind: np.dtype) -> NDArray:
    require(bool(re.fullmatch(r"-?(0x[\da-fA-F]+|0|[1-9]\d*)U?", text)), f"{text} has no value")
    return np.array([int(text.removesuffix("U"), 0) % 2**64], U64).astype(kind)
