"""Algorithms and problems by name, with the options that their own signatures declare.

The command line and sweep files both build through here, so a new class needs no second description.
"""

import functools
import importlib
import inspect
import pkgutil
import reprlib
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Annotated, Any

from uedas_jax import algorithms, problems
from uedas_jax.algorithms.base import Algorithm, Size
from uedas_jax.algorithms.eda import DEFINED, EDA
from uedas_jax.checks import InputError, is_number, one_of
from uedas_jax.options import Length, Option, ValueCount
from uedas_jax.problems.base import KnownOptimum, Problem
from uedas_jax.problems.custom import Custom
from uedas_jax.problems.noise import BitFlipNoise, GaussianNoise
from uedas_jax.user_code import arguments
from uedas_jax.user_code.loading import load

Factory = Callable[..., Any]
OWN_ALGORITHM, OWN_FITNESS = "module:Class", "module:function"


def algorithm_names() -> list[str]:
    return list(_built_in(algorithms, Algorithm))


def problem_names() -> list[str]:
    return list(_built_in(problems, Problem))


def algorithm_options(name: str) -> dict[str, Option]:
    """The options of a built-in algorithm or of "module:Class"."""
    factory = _algorithm_factory(name)
    if isinstance(factory, type) and issubclass(factory, EDA):
        return factory.options() | _options(Algorithm)
    return _options(factory)


def stand_ins(name: str) -> dict[str, int]:
    """Options for the size of an algorithm, in a command that finds it."""
    return _algorithm_class(name).stand_ins()


def declared_size(name: str) -> Size | None:
    """That of a built-in. A user's algorithm is not loaded for it."""
    return _algorithm_class(name).declared_size() if name in algorithm_names() else None


def check_apart(algorithm: str, taken: Iterable[str], owner: str) -> None:
    """Flags and columns are named after options, so an algorithm's own must not be `owner`'s too."""
    for name in sorted(algorithm_options(algorithm).keys() & set(taken)):
        raise InputError(f"{algorithm} has a field {name}, but {owner} uses that name; rename the field")


def problem_options(name: str) -> dict[str, Option]:
    """The options of a built-in problem or of "module:function", and those of noise."""
    return usual_options(name) | fitness_arguments(name)


@functools.cache
def usual_options(problem: str) -> dict[str, Option]:
    """Without a user's further arguments, and so without loading a file that may be gone."""
    return _options(_problem_factory(problem)) | _options(_add_noise)


def fitness_arguments(name: str) -> dict[str, Option]:
    """The further arguments of a user's fitness, but for those whose names its other options have."""
    if ":" not in str(name) or name == OWN_FITNESS:
        return {}
    found, taken = arguments.as_options(load(name, "fitness"), name), usual_options(name)
    return {key: option for key, option in found.items() if key not in taken}


def build_algorithm(name: str, options: Mapping[str, Any]) -> Algorithm:
    return _build(name, _algorithm_factory(name), options, algorithm_options(name))


def build_problem(name: str, options: Mapping[str, Any]) -> Problem:
    if ":" in str(name):
        _check_defaults(name, options)
    noise = {key: value for key, value in options.items() if key in _options(_add_noise)}
    own = {key: value for key, value in options.items() if key not in noise}
    return _add_noise(_build(name, _problem_factory(name), own, problem_options(name)), **noise)


def _check_defaults(name: str, options: Mapping[str, Any]) -> None:
    """The n of `def f(x, n=20)` may be the problem's, or something else."""
    for key, argument in arguments.further(load(name, "fitness")).items():
        is_shadowed = key in options.keys() & usual_options(name).keys()
        if is_shadowed and is_number(argument.default) and argument.default != options[key]:
            remedy = "remove its default, or rename it" if key in ("n", "values") else "rename it"
            raise InputError(f"{name} has an argument {argument}, which is not the option {key}; {remedy}")


def _build(name: str, factory: Factory, given: Mapping[str, Any], known: Mapping[str, Option]) -> Any:
    options = {one_of(f"{name} option", key, known): value for key, value in given.items()}
    for parameter in _parameters(factory):
        if parameter.default is parameter.empty and parameter.name in known.keys() - options.keys():
            raise InputError(f"{name} needs {parameter.name}. {known[parameter.name].help}")
    return factory(**options)


def _algorithm_factory(name: str) -> Factory:
    if ":" in str(name):
        found = load(name, "algorithm")
        if not (isinstance(found, type) and issubclass(found, EDA)):
            raise InputError(f"{name} must be a class derived from uedas_jax.EDA, not {reprlib.repr(found)}")
        return found
    factories = _built_in(algorithms, Algorithm)
    if own := DEFINED.get(word := str(name).lower()):
        if word not in factories:
            return own
        if name == own.__name__ != word:
            raise InputError(
                f'{name} is your class and a built-in; write "{own.__module__}:{name}" or "{word}"'
            )
    return factories[one_of("algorithm", name, [*factories, OWN_ALGORITHM])]


def _algorithm_class(name: str) -> type[Algorithm]:
    factory: Any = _algorithm_factory(name)
    return getattr(factory, "__self__", factory)  # also of `from_options`


def _problem_factory(name: str) -> Factory:
    if ":" in str(name):
        return functools.partial(_custom, name)
    factories = _built_in(problems, Problem)
    return factories[one_of("problem", str(name).replace("_", "").replace("-", ""), factories)]


@functools.cache
def _built_in(package: ModuleType, base: type) -> dict[str, Factory]:
    names = (f"{package.__name__}.{module.name}" for module in pkgutil.iter_modules(package.__path__))
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    named: list[Any] = [
        cls for cls in members if isinstance(cls, type) and issubclass(cls, base) and "name" in vars(cls)
    ]
    return {cls.name: getattr(cls, "from_options", cls) for cls in sorted(named, key=lambda cls: cls.name)}


def _options(factory: Factory) -> dict[str, Option]:
    return {
        p.name: p.annotation.__metadata__[0]
        for p in _parameters(factory)
        if hasattr(p.annotation, "__metadata__")
    }


@functools.lru_cache(maxsize=64)
def _parameters(factory: Factory) -> tuple[inspect.Parameter, ...]:
    # Our options may be in postponed annotations. A user's may name what is imported only for type checks.
    is_users = isinstance(factory, type) and issubclass(factory, EDA)
    return tuple(inspect.signature(factory, eval_str=not is_users).parameters.values())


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


def _custom(
    name: str,
    n: Length,
    values: ValueCount = 2,
    optimum: KnownOptimum = None,
    tolerance: Annotated[
        float | None, Option("How far below the optimum your fitness still counts; 0 is exact.")
    ] = None,
    is_optimal: Annotated[
        str | None, Option("A module:function that says whether an individual is optimal.", "text")
    ] = None,
    key: Annotated[
        str | None, Option("Give your fitness a random key for each: sample, iteration or run.", "text")
    ] = None,
    python: Annotated[
        bool, Option("Your fitness is plain Python, which JAX cannot trace.", "switch")
    ] = False,
    **further: Any,
) -> Problem:
    fitness, leading = load(name, "fitness"), 1 if key is None else 2
    for argument in further.keys() - arguments.further(fitness, leading).keys():
        raise InputError(f"{argument} is where {name} gets its random key, so it cannot be given")
    for argument in arguments.required(fitness, leading):
        if argument in (sizes := {"n": n, "values": values}):
            further[argument] = sizes[argument]
        elif argument not in further:
            remedy = "give it" if argument in fitness_arguments(name) else "rename it, or set the option key"
            raise InputError(f"{name} needs its argument {argument}; {remedy}")
    judge = None if is_optimal is None else arguments.bound(load(is_optimal, "function"), further)
    fitness = arguments.bound(fitness, further)
    return Custom(
        fitness, n, optimum, values=values, tolerance=tolerance, key=key, is_optimal=judge, python=python
    )
