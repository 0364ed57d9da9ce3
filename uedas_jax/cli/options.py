"""Gives a command the flags of every algorithm and problem in the catalog."""

import contextlib
import functools
import inspect
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from uedas_jax import catalog
from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.starts import names_a_file
from uedas_jax.checks import InputError
from uedas_jax.options import Option
from uedas_jax.problems.base import Problem


@dataclass(frozen=True)
class Setup:
    """The algorithm and problem that were typed."""

    algorithm_name: str
    algorithm_options: dict[str, Any]
    problem_name: str
    problem_options: dict[str, Any]

    def algorithm(self, finds_size: bool = False) -> Algorithm:
        stand_ins = catalog.stand_ins(self.algorithm_name) if finds_size else {}
        return catalog.build_algorithm(self.algorithm_name, stand_ins | self.algorithm_options)

    def problem(self) -> Problem:
        return catalog.build_problem(self.problem_name, self.problem_options)


def with_setup(command: Callable[..., None], chosen: str = "", own_problem: str = "") -> Callable[..., None]:
    """Replace the command's first parameter, a `Setup`, by the flags that describe one.

    With a user's own code, the `chosen` algorithm and the problem are known, and only they have flags.
    """
    algorithms, problems = catalog.algorithm_names(), catalog.problem_names()
    algorithm_flags = _merged([catalog.algorithm_options(name) for name in algorithms])
    problem_flags = _merged([catalog.problem_options(name) for name in (*problems, catalog.OWN_FITNESS)])
    own_parameters = list(inspect.signature(command).parameters.values())[1:]
    taken = ["algorithm", "problem", "json", "help", *(own.name for own in own_parameters)]
    if chosen:
        catalog.check_apart(chosen, taken if ":" in chosen else (), "this command")
        algorithm_flags = catalog.algorithm_options(chosen)
    if own_problem:
        problem_flags = catalog.problem_options(own_problem)
        taken += algorithm_flags.keys() & catalog.fitness_arguments(own_problem).keys()
    # Such as the tolerance of a fitness, in a command that has one of its own.
    renamed = {f"problem_{name}": name for name in taken if name in problem_flags}
    problem_flags |= {flag: problem_flags.pop(name) for flag, name in renamed.items()}

    @functools.wraps(command)
    def typed(algorithm: str, problem: str, **flags: Any) -> None:
        if ":" in chosen:
            catalog.check_apart(chosen, catalog.usual_options(problem), problem)
        of_algorithm = _take(flags, algorithm_flags)
        of_problem = {renamed.get(name, name): value for name, value in _take(flags, problem_flags).items()}
        command(Setup(algorithm, of_algorithm, problem, of_problem), **flags)

    algorithm_help = f"{', '.join(algorithms)}, or {catalog.OWN_ALGORITHM} for your own."
    problem_help = f"{', '.join(problems)}, or {catalog.OWN_FITNESS} for your own fitness."
    parameters = [
        _parameter("algorithm", str, typer.Argument(help=algorithm_help)),
        _parameter("problem", str, typer.Option(help=problem_help), "onemax"),
        *itertools.starmap(_flag, (problem_flags | algorithm_flags).items()),
        *(own.replace(kind=own.KEYWORD_ONLY) for own in own_parameters),
    ]
    typed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    typed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    typed.for_arguments = functools.partial(_for_arguments, command, typed)  # type: ignore[attr-defined]
    return typed


def _for_arguments(
    command: Callable[..., None], usual: Callable[..., None], arguments: list[str]
) -> Callable[..., None]:
    """The command with the flags of the user's own algorithm or fitness, if these arguments name one."""
    switches = {
        f"--{prefix}{name.replace('_', '-')}"
        for name, annotation in usual.__annotations__.items()
        for prefix in ("", "no-")
        if annotation.__origin__ in (bool, bool | None)
    } | {"--json", "--help"}
    algorithm = problem = ""
    for before, argument in itertools.pairwise(arguments):
        is_value = before.startswith("--") and "=" not in before and before not in switches
        if before == "--problem" or argument.startswith("--problem="):
            problem = argument.removeprefix("--problem=")
        elif not (is_value or argument.startswith("-")) and (":" in argument or not algorithm):
            algorithm = argument
    own_problem = problem if ":" in problem else ""
    return with_setup(command, algorithm, own_problem) if ":" in algorithm or own_problem else usual


def _parameter(name: str, kind: Any, info: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _flag(name: str, option: Option) -> inspect.Parameter:
    word = name.strip("_").replace("_", "-")
    if option.kind == "switch":
        return _parameter(name, bool | None, typer.Option(f"--{word}/--no-{word}", help=option.help), None)
    flag = typer.Option(f"--{word}", help=option.help, metavar=option.kind.upper())
    return _parameter(name, str | None, flag, None)


def _merged(option_sets: list[dict[str, Option]]) -> dict[str, Option]:
    """One flag for each name, with the help of every class that has it."""
    merged: dict[str, Option] = {}
    for options in option_sets:
        for name, option in options.items():
            known = merged.setdefault(name, option)
            if option.help not in known.help:
                merged[name] = known._replace(help=f"{known.help} {option.help}")
    return merged


def _take(flags: dict[str, Any], options: dict[str, Option]) -> dict[str, Any]:
    texts = {name: flags.pop(name, None) for name in options}
    return {name: _parse(name, text, options[name].kind) for name, text in texts.items() if text is not None}


def _parse(name: str, text: Any, kind: str) -> Any:
    if kind == "numbers":
        return text if names_a_file(text) else parse_numbers(name, text)
    return parse_number(name, text) if kind == "number" else text


def parse_numbers(name: str, text: str) -> list[Any]:
    return [parse_number(name, part) for part in re.split(r"\s*,\s*|\s+", text.strip("[] "))]


def parse_number(name: str, text: str) -> Any:
    """Such as 100, 1e6 or 0.25."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    raise InputError(f"--{name.replace('_', '-')} takes numbers such as 100, 1e6 or 0.25, not {text!r}")
