"""`uedas size`."""

import decimal
from typing import Annotated, Any

import typer

from uedas_jax.algorithms.base import SMALLEST_RATE
from uedas_jax.checks import proper_fraction
from uedas_jax.cli.bound import advantage_keys, advantage_line
from uedas_jax.cli.console import JsonFlag, note, print_fields, print_json
from uedas_jax.cli.options import Setup, with_setup
from uedas_jax.theory.advantages import least_advantage
from uedas_jax.theory.bounds import check_covered, tournaments
from uedas_jax.theory.sizing import size_from


@with_setup
def size(
    setup: Setup,
    confidence: Annotated[
        float, typer.Option("--confidence", "--beta", help="The success probability to guarantee.")
    ] = 0.95,
    as_json: JsonFlag = False,
) -> None:
    """Find the m or alpha that provably gives a success probability."""
    proper_fraction("confidence", confidence, 0.95)
    algorithm, problem = setup.algorithm(finds_size=True), setup.problem()
    check_covered(algorithm, problem)
    name = str(algorithm.size_parameter or algorithm.rate_parameter)
    if name in setup.algorithm_options:
        note(f"Ignoring --{name}, which is what this command finds.")
    least = least_advantage(problem)
    proved = size_from(algorithm, least, confidence, paper=False)
    printed = size_from(algorithm, least, confidence, paper=True) if confidence > 0.5**problem.n else None

    subject: dict[str, Any] = {
        "algorithm": algorithm.name,
        "problem": repr(problem),
        "confidence": confidence,
    }
    sizes, lines = {name: proved, f"paper_{name}": printed}, {name: readable_size(proved)}
    if name == "alpha":
        subject["tournaments"] = count = tournaments(algorithm)
        sizes["alpha_over_lambda"], lines["alpha / lambda"] = proved / count, readable_size(proved / count)
    if printed:
        lines[f"paper's {name}"] = f"{readable_size(printed)}  (not proved)"
    if as_json:
        print_json(subject | sizes | advantage_keys(least))
    else:
        print_fields(subject | lines | advantage_line(least))
    if not SMALLEST_RATE <= proved <= 1 / SMALLEST_RATE:
        note(
            f"This {name} is beyond what can be simulated. `uedas calibrate` measures what is really needed."
        )


def readable_size(value: int | float) -> str:
    """Rounded the safe way: m up and alpha down."""
    if isinstance(value, int) and value < 10**12:
        return str(value)
    rounding = decimal.ROUND_UP if value > 1 else decimal.ROUND_DOWN
    return f"{decimal.Context(6, rounding).create_decimal(value):g}"
