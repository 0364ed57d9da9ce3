"""From the combinations of a sweep file's values to cells, with their seeds, budgets and ids."""

import dataclasses
import functools
import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from uedas_jax import catalog
from uedas_jax.algorithms.starts import Starts, names_a_file
from uedas_jax.checks import whole_number
from uedas_jax.engine.cells import Cell
from uedas_jax.numerics.expressions import plain
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.results.record import Record
from uedas_jax.store.entries import Entry, Plan
from uedas_jax.sweeps.axes import Values, Variant, variants
from uedas_jax.sweeps.contents import algorithm_digest, content_digest, corrections
from uedas_jax.sweeps.graph_cells import GraphCell
from uedas_jax.sweeps.measuring import Requests, settings_of

MAX_RUNS = 10**8  # of one cell, whose runs are held together to find their median


@dataclass
class Study(Plan):
    """The cells that a sweep file describes.

    Attributes:
        cells: The work itself, by the ids of the entries.
        records: What those of an algorithm on a problem record, with their functions as they were traced.
        rounded: The parameters of which a computed value had to be rounded.
        stored: The digests of the folder that it is for.
        accepts_edits: The user states that edits to their code since then change no stored result.
    """

    cells: dict[str, Cell | GraphCell] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    rounded: set[str] = field(default_factory=set)
    stored: dict[str, str] = field(default_factory=dict)
    accepts_edits: bool = False
    _origins: set[tuple[str, str]] = field(default_factory=set)

    def identify(self, label: str, digest: str, is_code: bool) -> str:
        """Code whose edit has been accepted keeps the folder's digest, and so its cells keep their ids."""
        stored = self.stored.get(label, digest)
        if digest != stored and is_code and self.accepts_edits:
            self.accepted_edits[stored] = sorted({*self.accepted_edits.get(stored, ()), digest})
        self.contents[label] = stored if digest in self.accepted_edits.get(stored, ()) else digest
        return self.contents[label]


class Combination(NamedTuple):
    variables: Variant
    instance: Variant  # a problem, or random graphs
    solver: Variant  # an algorithm, or a Max-Cut method
    scope: Values  # all that expressions may read
    limit_axes: dict[str, list[Any]]  # of runs, stop, max_evaluations, stop_when and target

    @property
    def options(self) -> Values:
        return self.solver.values | self.instance.values

    @property
    def instance_identity(self) -> Values:
        """Bits have the same seeds and ids whether or not `values = 2` is written."""
        return dict(item for item in self.instance.values.items() if item != ("values", 2))

    @property
    def identity(self) -> Values:
        return self.solver.values | self.instance_identity

    def limits(self, build: Callable[..., Any]) -> Iterator[Variant]:
        return variants(self.limit_axes, self.scope, lambda values: build(**values))


def add_eda_cells(study: Study, combinations: Iterable[Combination], requests: Requests) -> None:
    found = []
    for each in combinations:
        algorithm, problem, label = each.solver.built, each.instance.built, _label(each.instance_identity)
        requests.check_apart(each.scope | each.limit_axes)
        if label not in study.contents and (digest := content_digest(problem, each.instance.values)):
            study.identify(label, digest, is_code="graph" not in each.instance.values)
        settings = {"n": problem.n, "content": study.contents.get(label)}
        own = each.solver.values | {"n": problem.n}
        if problem.values > 2:
            own["values"] = problem.values
        if isinstance(algorithm.initial, Starts) and names_a_file(own.get("initial")):
            study.identify(_label({"initial": own["initial"]}), algorithm.initial.digest, is_code=False)
        if digest := algorithm_digest(algorithm, problem):
            settings["algorithm_content"] = study.identify(_label(own), digest, is_code=True)
        usual = catalog.usual_options(each.instance.values["problem"])
        if arguments := sorted(each.instance.values.keys() - {"problem", *usual}):
            settings["arguments"] = arguments

        def identify(function: str, digest: str, own: Values = own) -> str:
            return study.identify(_label(own | {"function": function}), digest, is_code=True)

        seed = derived_seed(study.seed, _label(each.identity))
        for limit in each.limits(functools.partial(Cell, algorithm, problem, seed=seed)):
            record = requests.record(limit.built, each.scope)
            found.append((each, limit, record, dict(settings_of(record, limit.built, identify)) | settings))

    budgets: dict[tuple[int, int], int] = defaultdict(int)
    for limit in filter(_shares_its_budget, (limit for _, limit, *_ in found)):
        size = limit.built.problem.n, limit.built.problem.values
        budgets[size] = max(budgets[size], limit.built.max_evaluations)
    for each, limit, record, settings in found:
        cell = limit.built
        if _shares_its_budget(limit):
            cell = dataclasses.replace(cell, max_evaluations=budgets[cell.problem.n, cell.problem.values])
        rules = {"stop": cell.stop, "max_evaluations": cell.max_evaluations}
        settings = rules | settings | corrections(cell, each.solver.built)
        study.records[_add(study, cell, each, limit, settings, requests.formulas)] = record


def _shares_its_budget(limit: Variant) -> bool:
    """A default budget depends on the algorithm, so it would favour some of those that are compared."""
    return "max_evaluations" not in limit.values and limit.built.stop != "converged"


def add_graph_cells(study: Study, combinations: Iterable[Combination]) -> None:
    for each in combinations:
        # Every method meets the same graphs, so that their cuts can be compared in pairs.
        graph_seed = derived_seed(study.seed, _label(each.instance.values))
        seed = derived_seed(study.seed, _label(each.options))
        build = functools.partial(GraphCell, each.solver.built, each.instance.built, graph_seed, seed)
        for limit in each.limits(build):
            _add(study, limit.built, each, limit, {"graph_seed": graph_seed}, [])


def _add(
    study: Study,
    cell: Cell | GraphCell,
    origin: Combination,
    limit: Variant,
    settings: Values,
    timing: list[str],
) -> str:
    """Returns the cell's id. `timing` holds the formulas of the checkpoints."""
    whole_number("runs", cell.runs, 1, MAX_RUNS)
    everything = origin.identity | settings | {"seed": cell.seed}
    identity, family = _hash(everything), _hash(everything | {"max_evaluations": None})
    parts = [origin.solver, origin.instance, origin.variables, limit]
    formulas = {name: text for part in parts for name, text in part.formulas.items() if name != "runs"}
    # A variable that only other cells read must not label this one.
    unread = _unread(origin.variables, formulas, timing)
    variables = {name: value for name, value in origin.variables.values.items() if name not in unread}
    how = variables | {name: text for name, text in formulas.items() if name not in unread}
    parameters = (
        origin.options | variables | {name: settings[name] for name in limit.values if name != "runs"}
    )
    study.rounded.update(itertools.chain.from_iterable(part.rounded for part in parts))
    if isinstance(cell, Cell) and cell.problem.margins:  # for reports; it is no part of the id
        settings = settings | {"margins": list(cell.problem.margins)}
    entry = study.entries.setdefault(
        identity, Entry(identity, parameters, [], settings, cell.seed, cell.runs, family)
    )
    # Combinations that come to one cell may ask for different numbers of runs.
    if cell.runs >= entry.runs:
        study.cells[identity], entry.runs = cell, cell.runs
    if (key := (identity, repr(how))) not in study._origins:
        study._origins.add(key)
        entry.origins.append(how)
    return identity


def _unread(variables: Variant, formulas: dict[str, str], others: list[str]) -> set[str]:
    unread = set(variables.values)
    while unread:
        texts = [*others, *(text for name, text in formulas.items() if name not in unread)]
        words = set(re.findall(r"\w+", " ".join(texts).lower()))
        if not (read := {name for name in unread if name.lower() in words}):
            break
        unread -= read
    return unread


def _hash(values: Values) -> str:
    return hashlib.sha256(_label(values).encode()).hexdigest()[:20]


def _label(values: Values) -> str:
    numbers = {name: plain(value) for name, value in values.items() if isinstance(value, float)}
    return json.dumps(values | numbers, sort_keys=True)
