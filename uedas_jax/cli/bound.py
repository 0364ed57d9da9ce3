"""`uedas bound`."""

import math
from typing import Any

from uedas_jax.cli.console import JsonFlag, note, print_fields, print_json
from uedas_jax.cli.options import Setup, with_setup
from uedas_jax.theory.advantages import LeastAdvantage, least_advantage
from uedas_jax.theory.bounds import Bound, bound_from, check_covered


@with_setup
def bound(setup: Setup, as_json: JsonFlag = False) -> None:
    """Bound the probability of converging to the optimum."""
    algorithm, problem = setup.algorithm(), setup.problem()
    check_covered(algorithm, problem)
    least = least_advantage(problem)
    proved, printed = (bound_from(algorithm, least, paper) for paper in (False, True))
    subject = {"algorithm": repr(algorithm), "problem": repr(problem)}
    if as_json:
        print_json(
            subject | _keys("lower_bound", proved) | _keys("paper_bound", printed) | advantage_keys(least)
        )
        return
    bounds = {
        "proved bound": _readable(proved),
        "paper's formula": f"{_readable(printed)}  (not always a bound)",
    }
    print_fields(subject | bounds | advantage_line(least))
    if proved.probability == 0:
        note("Nothing is guaranteed here. `uedas size` gives the m or alpha from which something is.")


def advantage_keys(least: LeastAdvantage) -> dict[str, Any]:
    return {
        "least_advantage": float(least.values.min()),
        "advantage_is_exact": least.is_exact,
        "advantage_method": least.method,
    }


def advantage_line(least: LeastAdvantage) -> dict[str, str]:
    smallest, quality = least.values.min(), "exact" if least.is_exact else "a proved lower bound"
    excess = f"{smallest:.6g}" if smallest else "less than 1e-323"
    return {"smallest H": f"1/2 + {excess}  ({quality}; {least.method})"}


def _keys(name: str, value: Bound) -> dict[str, float | None]:
    """JSON has no infinity, so the logarithm of 0 is null."""
    logarithms = {f"log10_{name}": value.log10_probability, f"log10_one_minus_{name}": value.log10_failure}
    return {
        name: value.probability,
        **{key: None if math.isinf(log) else log for key, log in logarithms.items()},
    }


def _readable(value: Bound) -> str:
    if value.log10_failure < -4:
        return "1" if math.isinf(value.log10_failure) else f"1 - {_power(value.log10_failure)}"
    is_tiny = -math.inf < value.log10_probability < -4
    return _power(value.log10_probability) if is_tiny else f"{value.probability:.6g}"


def _power(log10: float) -> str:
    digits, carried = f"{10 ** (log10 % 1):.3e}".split("e")
    return f"{digits}e{math.floor(log10) + int(carried)}"
