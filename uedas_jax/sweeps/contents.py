"""What a name does not tell: the edges in a graph file, or what a user's own code computes."""

from collections.abc import Mapping
from typing import Any

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.eda import EDA
from uedas_jax.algorithms.starts import Starts
from uedas_jax.engine.cells import Cell
from uedas_jax.problems.base import Problem
from uedas_jax.problems.custom import Custom
from uedas_jax.problems.maxcut import MaxCut
from uedas_jax.problems.noise import Noise
from uedas_jax.user_code.fingerprints import digest
from uedas_jax.user_code.loading import load, module_of
from uedas_jax.user_code.sources import source_digest


def without_noise(problem: Problem) -> Problem:
    return without_noise(problem.problem) if isinstance(problem, Noise) else problem


def content_digest(problem: Problem, options: Mapping[str, Any]) -> str | None:
    """None for a problem that its name and options determine."""
    problem = without_noise(problem)
    if isinstance(problem, MaxCut):
        return digest([problem.n, problem.graph.edges, problem.graph.weights]).hex()[:32]
    if not isinstance(problem, Custom):
        return None
    names = [options[key] for key in ("problem", "is_optimal") if key in options and problem.calls_python]
    return _joined(
        problem.fingerprint, [source_digest(module_of(name), load(name, "code")) for name in names]
    )


def algorithm_digest(algorithm: Algorithm, problem: Problem) -> str | None:
    """None for a built-in algorithm, unless a file holds its starts."""
    if not isinstance(algorithm, EDA):
        return algorithm.initial.digest if isinstance(algorithm.initial, Starts) else None
    n, values = problem.n, problem.values
    calls_python = any(method.identity for method in algorithm.traced(n, values).all)
    sources = [source_digest(type(algorithm).__module__, type(algorithm))] if calls_python else []
    return _joined(algorithm.fingerprint(n, values), sources)


def function_digest(function: Any, cell: Cell) -> str:
    """Of a measure or of `stop_when`, which is a `Traceable` with its name."""
    method, name = function.reading(cell).method, function.__name__
    sources = [source_digest(module_of(name), load(name, "code"))] if method.identity else []
    return _joined(method.fingerprint, sources)


def _joined(traced: bytes, sources: list[bytes]) -> str:
    return (digest([traced, *sources]) if sources else traced).hex()[:32]


def corrections(cell: Cell, asked_for: Algorithm) -> dict[str, bool]:
    """Settings that keep a cell apart from the other runs that version 0.2.0 stored under its options."""
    if isinstance(without_noise(cell.problem), Custom) and cell.algorithm != asked_for:
        return {"reevaluates": True}
    rule = cell.algorithm
    if (
        isinstance(rule, EDA)
        and cell.stop == "optimum"
        and rule.border is None
        and rule.stays_converged is None
    ):
        methods = rule.traced(cell.problem.n, cell.problem.values)
        update = methods.update.jaxpr
        operands = (*update.outvars, *(value for equation in update.eqns for value in equation.invars))
        # That version gave up the converged runs of a rule that drew nothing itself.
        if not (methods.sample or any(value is update.invars[-1] for value in operands)):
            return {"outlasts_convergence": True}
    return {}
