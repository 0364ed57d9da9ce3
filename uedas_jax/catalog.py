"""Algorithms and problems by name, with the options that their own signatures declare.

The command line and sweep files both build through here, so a new class needs no second description.
"""

import functools
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from uedas_jax import algorithms, problems
from uedas_jax.algorithms.base import Algorithm
from uedas_jax.checks import InputError, one_of
from uedas_jax.options import Length, Option
from uedas_jax.problems.base import KnownOptimum, Problem
from uedas_jax.problems.custom import Custom
from uedas_jax.problems.noise import BitFlipNoise, GaussianNoise

Factory = Callable[..., Any]


def algorithm_names() -> list[str]:
    return list(_factories(algorithms, Algorithm))


def problem_names() -> list[str]:
    return list(_factories(problems, Problem))


def algorithm_options(name: str) -> dict[str, Option]:
    return _options(_algorithm_factory(name))


def problem_options(name: str) -> dict[str, Option]:
    """The options of a built-in problem or of "module:function", and those of noise."""
    return _options(_problem_factory(name)) | _options(_add_noise)


def build_algorithm(name: str, options: Mapping[str, Any]) -> Algorithm:
    return _build(name, _algorithm_factory(name), options, algorithm_options(name))


def build_problem(name: str, options: Mapping[str, Any]) -> Problem:
    noise = {key: value for key, value in options.items() if key in _options(_add_noise)}
    own = {key: value for key, value in options.items() if key not in noise}
    return _add_noise(_build(name, _problem_factory(name), own, problem_options(name)), **noise)


def _build(name: str, factory: Factory, given: Mapping[str, Any], known: Mapping[str, Option]) -> Any:
    options = {one_of(f"{name} option", key, known): value for key, value in given.items()}
    for parameter in _parameters(factory):
        if parameter.default is parameter.empty and parameter.name not in options:
            raise InputError(f"{name} needs {parameter.name}. {known[parameter.name].help}")
    return factory(**options)


def _algorithm_factory(name: str) -> Factory:
    factories = _factories(algorithms, Algorithm)
    return factories[one_of("algorithm", name, factories)]


def _problem_factory(name: str) -> Factory:
    if ":" in str(name):
        return functools.partial(_custom, name)
    factories = _factories(problems, Problem)
    return factories[one_of("problem", str(name).replace("_", "").replace("-", ""), factories)]


@functools.cache
def _factories(package: Any, base: type) -> dict[str, Factory]:
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    named = filter(lambda descendant: "name" in vars(descendant), _descendants(base))
    return dict(sorted({cls.name: getattr(cls, "from_options", cls) for cls in named}.items()))


def _descendants(base: Any) -> Iterator[Any]:
    for cls in base.__subclasses__():
        yield cls
        yield from _descendants(cls)


def _options(factory: Factory) -> dict[str, Option]:
    return {
        p.name: p.annotation.__metadata__[0]
        for p in _parameters(factory)
        if hasattr(p.annotation, "__metadata__")
    }


@functools.lru_cache(maxsize=64)
def _parameters(factory: Factory) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(factory).parameters.values())


def _add_noise(
    problem: Problem,
    noise_sigma: Annotated[
        float, Option("Add Gaussian noise of this standard deviation to each fitness.")
    ] = 0,
    flip_rate: Annotated[float, Option("Flip each bit with this probability before each evaluation.")] = 0,
) -> Problem:
    if flip_rate != 0:
        problem = BitFlipNoise(problem, flip_rate)
    return problem if noise_sigma == 0 else GaussianNoise(problem, noise_sigma)


def _custom(name: str, n: Length, optimum: KnownOptimum = None) -> Problem:
    """The function that "module:function" or "path/file.py:function" names."""
    source, _, function = name.rpartition(":")
    path = Path(source).resolve()
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path.cwd(), source)
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        fitness = pkgutil.resolve_name(f"{module}:{function}")
    except Exception as error:
        raise InputError(f"cannot load the fitness {name}: {type(error).__name__}: {error}") from error
    return Custom(fitness, n, optimum)
