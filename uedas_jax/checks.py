"""The error for a user's mistake, and the checks that every entry point shares."""

import difflib
import math
import numbers
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """A mistake in what was asked for. The message names the cause and, where there is one, the remedy."""


class BackendWarning(UserWarning):
    """An accelerator or one of its back ends has failed, and the work goes on in a slower way."""


def plain(value: Any) -> Any:
    """A scalar of NumPy or JAX as Python's own, and anything else as it is."""
    return value.item() if getattr(value, "shape", None) == () else value


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """`value` as an int. A float such as 1e6 is accepted if it is whole."""
    value = plain(value)
    if not is_number(value) or value % 1 != 0:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise InputError(f"{name} must be at least {least:,}, not {value}")
    if most is not None and value > most:
        raise InputError(f"{name} must be at most {most:,}, not {value}")
    return int(value)


def real_number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a finite float in [least, most]."""
    value = plain(value)
    if not is_number(value) or not abs(value) < 1e308:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if value < least:
        raise InputError(f"{name} must be at least {least:g}, not {value}")
    if value > most:
        raise InputError(f"{name} must be at most {most:g}, not {value}")
    return float(value)


def proper_fraction(name: str, value: Any, example: float) -> float:
    if not 0 < real_number(name, value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, such as {example}, not {value}")
    return float(value)


def seed_number(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """`value` in the spelling of the choice that it equals, letter case aside."""
    spellings = {choice.lower(): choice for choice in choices}
    if str(value) in choices:  # a user's code may have both n and N
        return str(value)
    typed = str(value).strip().lower()
    if typed in spellings:
        return spellings[typed]
    nearest = difflib.get_close_matches(typed, spellings, n=1)
    hint = f"did you mean {spellings[nearest[0]]!r}? The choices are" if nearest else "the choices are"
    raise InputError(f"unknown {name} {value!r}; {hint} {', '.join(spellings.values())}")


def output_path(path: str | Path, name: str, suffixes: Collection[str]) -> Path:
    """Call this before long work, so that a mistyped file name costs nothing."""
    path = Path(path)
    one_of(name, path.suffix, suffixes)
    if path.is_dir() or not path.parent.is_dir():
        cause = "it is a folder" if path.is_dir() else f"the folder {path.parent} does not exist"
        raise InputError(f"cannot write {path}: {cause}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    return path


def figure_path(path: str | Path) -> Path:
    return output_path(path, "figure format", (".png", ".pdf", ".svg"))
