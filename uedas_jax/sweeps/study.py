"""A sweep file, checked and expanded into cells. This needs JAX only for a user's own fitness."""

import difflib
import functools
import json
import math
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uedas_jax import catalog
from uedas_jax.checks import InputError, one_of, seed_number, whole_number
from uedas_jax.engine.cells import STOPPING_RULES
from uedas_jax.maxcut.settings import Settings
from uedas_jax.options import Option
from uedas_jax.problems.base import Problem
from uedas_jax.results.record import CURVES
from uedas_jax.store.entries import GOALS
from uedas_jax.store.manifests import MANIFEST, read_manifest
from uedas_jax.store.summaries import is_result
from uedas_jax.sweeps.axes import MAX_CELLS, Values, Variant, axis, listed, located, variants, with_known_keys
from uedas_jax.sweeps.combinations import Combination, Study, add_eda_cells, add_graph_cells
from uedas_jax.sweeps.contents import without_noise
from uedas_jax.sweeps.graph_cells import GRAPH_OPTIONS, METHOD_OPTIONS, RandomGraphs
from uedas_jax.sweeps.measuring import Requests, traceable

MAX_BYTES = 2**24
_SETTINGS = ("runs", "seed", "stop", "max_evaluations", "record", *CURVES.values())
_TABLES = ("variables", "problem", "algorithm", "graphs", "method", "measures")

Source = str | Path | Mapping[str, Any]


def read_study(source: Source, folder: str | Path | None = None, accept_edits: bool = False) -> Study:
    """From a TOML file, or from a dictionary of the same form, for results in this folder."""
    study = Study({}, 0, accepts_edits=accept_edits)
    if folder is not None and Path(folder, MANIFEST).is_file():
        manifest = read_manifest(Path(folder))
        study.stored, study.accepted_edits = manifest["contents"], manifest["accepted_edits"]
    if isinstance(source, Mapping):
        return _expand(json.loads(json.dumps(source, default=_as_list)), study)
    with located(str(source)):
        return _expand(_parse(Path(source)), study)


def _as_list(value: Any) -> Any:
    if not isinstance(value, range | np.ndarray | np.generic):
        raise InputError(f"a study holds numbers, text, lists and dictionaries, not {value!r}")
    if isinstance(value, range):
        whole_number("the number of values", len(value), 1, MAX_CELLS)
    return np.asarray(value).tolist()


def _parse(path: Path) -> Values:
    if not path.is_file():
        raise InputError("there is no such file")
    whole_number("the size of a sweep file in bytes", path.stat().st_size, 0, MAX_BYTES)
    raw = path.read_bytes()
    try:
        return tomllib.loads(raw.decode(json.detect_encoding(raw)))
    except UnicodeDecodeError:
        raise InputError("the file is not Unicode text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"this is not valid TOML: {error}\nText and expressions go in straight quotes, Windows paths in "
            "single ones, lists in [brackets], and decimals have a point and a leading digit."
        ) from None


def _expand(description: Values, study: Study) -> Study:
    top = with_known_keys(description, "key", _SETTINGS + GOALS + _TABLES)
    study.description, study.seed = description, seed_number(top.get("seed", 0))
    is_maxcut = "graphs" in top or "method" in top
    names = ("graphs", "method") if is_maxcut else ("problem", "algorithm")
    if is_maxcut:
        for key in sorted(top.keys() - {"runs", "seed", "variables", *names}):
            raise InputError(f"{key} does not belong in a sweep of a [method] on [graphs]")
    if isinstance(top.get("runs"), list | Mapping):
        raise InputError("runs must be one number or one expression, since it is not a parameter")
    kinds = {
        "runs": "number",
        "stop": "text",
        "max_evaluations": "number",
        "stop_when": "text",
        "target": "number",
    }
    top.setdefault("runs", 1000)
    limits = {name: axis(name, top[name], kind) for name, kind in kinds.items() if name in top}
    for stop in limits.get("stop", ()):
        one_of("stop", stop, STOPPING_RULES)
    if "stop_when" in limits:
        limits["stop_when"] = [traceable(name, "stop_when") for name in limits["stop_when"]]
    instances, solvers = (list(_tables(name, top.get(name))) for name in names)
    taken = {*_SETTINGS, *_TABLES, *limits}  # beside the names of results
    for solver in () if is_maxcut else solvers:
        catalog.check_apart(solver.name, {"name", *taken, *filter(is_result, solver.options)}, "a sweep")
        for instance in instances:
            unused = {"values", *catalog.fitness_arguments(instance.name)} - instance.axes.keys()
            catalog.check_apart(solver.name, ("n", *instance.options.keys() - unused), instance.name)
    for instance in () if is_maxcut else instances:
        for name in instance.axes:
            if name in taken or is_result(name):
                raise InputError(
                    f"{instance.name} has an argument {name}, but a sweep uses that name; rename it"
                )
    # Even an option that is not typed: whoever reads the results would take the variable for it.
    taken = taken.union({"n"}, *(table.options for table in [*instances, *solvers]))
    variables = _variables(top.get("variables", {}), taken)
    count = _count(variables) * _count(limits)
    count *= math.prod(sum(_count(table.axes) for table in tables) for tables in (instances, solvers))
    whole_number("the number of cells", count, 1, MAX_CELLS)

    with located("[variables]"):
        scopes = list(variants(variables, {}, dict))

    def combinations() -> Iterator[Combination]:
        for scope in scopes:
            for instance in _all_variants(instances, scope.values):
                known = scope.values | instance.values | {"n": instance.built.n}
                for solver in _all_variants(solvers, known, None if is_maxcut else instance.built):
                    yield Combination(scope, instance, solver, known | solver.values, limits)

    if is_maxcut:
        add_graph_cells(study, combinations())
    else:
        add_eda_cells(study, combinations(), Requests(top))
    return study


def _count(axes: dict[str, list[Any]]) -> int:
    return math.prod(map(len, axes.values()))


@dataclass
class _Table:
    """One named problem, algorithm or method with its axes, or the random graphs."""

    kind: str
    name: str
    options: dict[str, Option]
    axes: dict[str, list[Any]]
    _built: dict[str, Any] = field(default_factory=dict)

    def build(self, values: Values, problem: Problem | None = None) -> Any:
        """Equal values give one object, so that cells share a batch. An algorithm must suit `problem`."""
        key = repr(values)
        if key not in self._built:
            # As on the command line, a text option gets text even if a number was typed.
            texts = {name: str(values[name]) for name in values if self.options[name].kind == "text"}
            self._built[key] = _KINDS[self.kind][1](self.name, values | texts)
        if problem is not None:
            self._built[key].check_values(problem.values)
        return self._built[key]


_KINDS: dict[str, tuple[Callable[[str], dict[str, Option]], Callable[[str, Values], Any]]] = {
    "problem": (catalog.problem_options, catalog.build_problem),
    "algorithm": (catalog.algorithm_options, catalog.build_algorithm),
    "graphs": (lambda name: GRAPH_OPTIONS, lambda name, values: RandomGraphs(**values)),
    "method": (lambda name: METHOD_OPTIONS, lambda name, values: Settings(name, **values)),
}


def _tables(kind: str, given: Any) -> Iterator[_Table]:
    if not given or not all(isinstance(table, Mapping) for table in listed(given)):
        raise InputError(f"a table [{kind}] is needed, with {'n and p' if kind == 'graphs' else 'a name'}")
    for table in listed(given):
        with located(f"[{kind}]"):
            table = {key.lower(): value for key, value in table.items()} if "name" not in table else table
            names = [kind] if kind == "graphs" else _names(table)
            for name in names:
                options = _KINDS[kind][0](name)
                own = {key: value for key, value in table.items() if key != "name" or kind == "graphs"}
                for key in sorted(own.keys() & {*_SETTINGS, *GOALS} - options.keys()):
                    raise InputError(f"{key} belongs at the top of the file, before the first table")
                own = with_known_keys(own, f"{name} option", options)
                kinds: dict[str, str] = {key: options[key].kind for key in own}
                # A mutation rate is typed as a border is: "1/n", a number or an expression.
                kinds |= {key: "border" for key in ("border", "rate") if kinds.get(key) == "text"}
                kinds |= {key: "as typed" for key in own if kinds[key] == "number" and options[key].is_users}
                yield _Table(kind, name, options, {key: axis(key, own[key], kinds[key]) for key in own})


def _names(table: Mapping[str, Any]) -> list[str]:
    for key in difflib.get_close_matches("name", table, n=1):
        one_of("key", key, ["name"])
    names = listed(table.get("name"))
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError('name must be given as text, such as name = "cga" or name = "onemax"')
    return names


def _variables(given: Any, taken: set[str]) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping):
        raise InputError("variables must be a table: write [variables], and then lines such as c = [1, 2]")
    with located("[variables]"):
        for name in given:
            if name in taken or is_result(name) or not name.isidentifier():
                raise InputError(f"{name!r} cannot name a variable; choose a word that is not yet in use")
        return {name: axis(name, values, "number") for name, values in given.items()}


def _all_variants(tables: list[_Table], scope: Values, problem: Problem | None = None) -> Iterator[Variant]:
    for table in tables:
        with located(f"[{table.kind}]"):
            for variant in variants(table.axes, scope, functools.partial(table.build, problem=problem)):
                built = without_noise(variant.built) if isinstance(variant.built, Problem) else variant.built
                spelled = (
                    variant.built.method if table.kind == "method" else getattr(built, "name", table.name)
                )
                name = table.name if ":" in table.name else spelled
                named = {} if table.kind == "graphs" else {table.kind: name}
                yield variant._replace(values=named | variant.values)
