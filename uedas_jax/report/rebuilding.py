"""From what a store says of a cell back to its algorithm and problem."""

import contextlib
from typing import Any

from uedas_jax import catalog
from uedas_jax.algorithms.base import Algorithm
from uedas_jax.checks import InputError
from uedas_jax.problems.base import Problem
from uedas_jax.store.entries import Entry
from uedas_jax.theory.sizing import guaranteed_size


def options_of(entry: Entry, kind: str) -> dict[str, Any]:
    """Those of the "problem" or of the "algorithm"."""
    name = entry.parameters[kind]
    if kind == "algorithm":
        known = [*catalog.algorithm_options(name)]
    else:
        known = [*catalog.usual_options(name), *entry.settings.get("arguments", [])]
    return {name: value for name, value in entry.parameters.items() if name in known}


def algorithm_of(entry: Entry) -> Algorithm:
    return catalog.build_algorithm(entry.parameters["algorithm"], options_of(entry, "algorithm"))


def problem_of(entry: Entry) -> Problem:
    return catalog.build_problem(entry.parameters["problem"], options_of(entry, "problem"))


def demanded_sizes(entry: Entry, confidence: float) -> dict[str, float]:
    """The m or alpha that each bound demands, where it applies and the store alone describes the problem."""
    sizes = {}
    if entry.bounds and entry.settings["content"] is None:
        algorithm, problem = algorithm_of(entry), problem_of(entry)
        for name in ("proved", "paper"):
            with contextlib.suppress(InputError):  # beyond the bound's reach
                sizes[name] = float(guaranteed_size(algorithm, problem, confidence, paper=name == "paper"))
    return sizes
