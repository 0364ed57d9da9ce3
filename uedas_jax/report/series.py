"""Cells arranged by the problem that they solve, each with a label that tells it from its rivals."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from uedas_jax.checks import InputError, one_of
from uedas_jax.report.rebuilding import options_of
from uedas_jax.report.selection import Results, Selection, StoredCell, value_text
from uedas_jax.results.columns import Columns
from uedas_jax.store.entries import GOALS, Entry
from uedas_jax.store.reading import RULES

Labels = Sequence[str] | Mapping[str, str] | None
NAMES = ("algorithm", "method", "problem")


class Series(NamedTuple):
    problem: str
    label: str
    cell: StoredCell
    task: dict[str, Any]  # the parameters that it shares with its rivals


def arrange(results: Results, labels: Labels = None, together: bool = False) -> list[Series]:
    """In order of their problems. `together` treats all as one problem, and lengthens the labels to suit."""
    selection = Selection.of(results)
    entries = selection.entries
    # Cells that differ only in their rules have the same runs, so they are no rivals.
    has_twins = max(Counter(entry.seed for entry in entries if entry.id).values(), default=1) > 1
    groups: dict[str, list[tuple[StoredCell, dict[str, Any], dict[str, Any]]]] = defaultdict(list)
    for cell in selection.cells:
        choices = cell.entry.parameters | cell.entry.origins[0]
        task = {} if together else _task(cell.entry)
        task |= {name: choices[name] for name in RULES if name in choices and has_twins and not together}
        own = {name: value for name, value in choices.items() if name not in task}
        groups[repr(sorted(task.items()))].append((cell, task, own))
    varying = {name for group in groups.values() for name in varying_names([own for *_, own in group])}
    if together and len(entries) == 1:  # others may join it in the same axes
        varying = {*entries[0].parameters} - {*_task(entries[0]), *RULES}
    titles = distinct(
        describe(group[0][1] | {name: value for name, value in group[0][2].items() if name not in varying})
        for group in groups.values()
    )
    series = []
    for title, group in zip(titles, groups.values(), strict=True):
        names = distinct(describe({name: own[name] for name in own if name in varying}) for *_, own in group)
        series += [
            Series(title, name, cell, task) for name, (cell, task, _) in zip(names, group, strict=True)
        ]
    names_for = renamed([one.label for one in series], labels)
    return [one._replace(label=names_for[one.label]) for one in series]


def read(series: list[Series], curve: str | None = None) -> Iterator[tuple[Series, Entry, Columns]]:
    cells = Selection([one.cell for one in series]).read(curve)
    return ((one, *cell) for one, cell in zip(series, cells, strict=True))


def varying_names(choices: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(itertools.chain.from_iterable(choices))
    return [name for name in names if any(own.get(name) != choices[0].get(name) for own in choices)]


def renamed(defaults: Iterable[str], labels: Labels) -> dict[str, str]:
    """From each default label to the user's: a list in their order, or a dictionary of some of them."""
    names = {name: name for name in defaults}
    if isinstance(labels, Mapping):
        names |= {one_of("label", old, names): str(new) for old, new in labels.items()}
    elif labels is not None:
        given = [labels] if isinstance(labels, str) else list(map(str, labels))
        if len(given) != len(names):
            raise InputError(
                f"{len(given)} labels were given for {len(names)}: {'; '.join(list(names)[:12])}"
            )
        names = dict(zip(names, given, strict=True))
    if len(set(names.values())) < len(names):
        raise InputError("the labels must differ from each other")
    return names


def describe(choices: Mapping[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        return str(value) if name in NAMES else f"{name} = {value_text(value)}"

    order = sorted(choices, key=lambda name: name not in NAMES[:2])
    return ", ".join(shown(name, choices[name]) for name in order if choices[name] is not None)


def _task(entry: Entry) -> dict[str, Any]:
    if entry.is_maxcut:
        return {name: entry.parameters[name] for name in ("n", "p")}
    options = options_of(entry, "problem") if entry.id else {}
    goals = {name: entry.settings[name] for name in GOALS if name in entry.settings}
    return {"problem": entry.parameters["problem"]} | options | goals


def formulas_of(series: Iterable[Series]) -> list[str]:
    """The texts in their labels that the study computes with. Any other text is only a name."""
    entries = [one.cell.entry for one in series]
    texts = {value for entry in entries for value in entry.origins[0].values() if isinstance(value, str)}
    return sorted({"1/n", *texts})


def distinct(texts: Iterable[str]) -> list[str]:
    """Numbered where they are alike."""
    texts = list(texts)
    counts, numbers = Counter(texts), defaultdict[str, Iterator[int]](lambda: itertools.count(1))
    return [text if counts[text] == 1 else f"{text} ({next(numbers[text])})".strip() for text in texts]


def goal_of(stop: str, has_target: bool = False) -> str:
    """What a time to the optimum waits for."""
    return f"{'converge to' if stop == 'converged' else 'sample'} the {'target' if has_target else 'optimum'}"
