"""A sweep's summary, or the tests of `compare`, as a booktabs table."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pandas as pd

from uedas_jax.checks import InputError
from uedas_jax.report.comparisons import EXPLANATIONS, horizon_note
from uedas_jax.report.formulas import as_tex, escaped
from uedas_jax.report.selection import Results, Selection, value_text
from uedas_jax.report.series import (
    NAMES,
    Labels,
    arrange,
    describe,
    formulas_of,
    goal_of,
    renamed,
    varying_names,
)

_ROWS_A_PAGE, _LINES_A_PAGE = 35, 50
_WRAPPED_WIDTH = 24  # characters
_NONE = "--"
_NOTES = {
    r"success (\%)": r"Brackets hold 95\% intervals",
    "median": "The median is of the evaluations to {}, and is missing unless half of the runs succeeded",
    "ERT": "The expected running time (ERT) is the evaluations of all runs divided by the successes",
    r"event (\%)": "A run that the event ended neither succeeded nor failed",
    "to event": "The median time to the event is in iterations",
    "fitness": "The fitness is the median of the best that a run found",
    "mean cut": r"Cuts are means $\pm$ standard errors",
}


def latex_table(*results: Results, labels: Labels = None) -> str:
    """A booktabs table with a row for each cell, or for each pair that `compare` tested.

    Args:
        results: What `simulate`, `sweep`, `load` or `compare` returns, or a sweep's folder.
        labels: Names for the algorithms: a list in their order, or a dictionary from their default names.
    """
    if len(results) == 1 and isinstance(results[0], pd.DataFrame) and "p_holm" in results[0]:
        return _tests(results[0], labels)
    return _summary(results, labels)


def _typeset(label: str, formulas: Sequence[str]) -> str:
    """As text, but for each "name = formula", whose right side is mathematics."""
    shown = {value_text(formula): formula for formula in formulas}
    alternatives = "|".join(map(re.escape, sorted(shown, key=len, reverse=True))) or "(?!)"
    parts = re.split(rf"(?<= = )({alternatives})(?=$|[,:]| \()", label)
    return "".join(f"${as_tex(shown[part])}$" if i % 2 else escaped(part) for i, part in enumerate(parts))


def _summary(results: Results, labels: Labels) -> str:
    series = arrange(results, labels)
    formulas = formulas_of(series)
    rows = Selection([one.cell for one in series]).summary
    cells = [one.task | one.cell.entry.parameters | {"runs": one.cell.entry.runs} for one in series]
    varying = varying_names(cells)
    shared = describe({name: value for name, value in cells[0].items() if name not in varying})
    # Unlike algorithms have unlike parameters, which would make many half-empty columns.
    solver = "method" if series[0].cell.entry.is_maxcut else "algorithm"
    has_labels = labels is not None or solver in varying
    names = [
        name
        for name in varying
        if not has_labels or name == "runs" or any(name in one.task for one in series)
    ]
    columns = {
        escaped(name): [_parameter(name, cell.get(name), formulas) for cell in cells] for name in names
    }
    if has_labels:
        columns[solver] = [_typeset(one.label, formulas) for one in series]

    has_target = "target" in series[0].cell.entry.settings
    goals = {goal_of(row["stop"], has_target) for row in rows if row.get("success_rate") is not None}
    # Where half of the runs succeeded, the median of their best values is only the optimum.
    shows_fitness = any(row.get("median_evaluations_to_optimum") is None for row in rows)
    outcomes = [_results(row, len(goals) > 1, shows_fitness) for row in rows]
    columns |= {
        name: [own.get(name, _NONE) for own in outcomes]
        for name in _NOTES
        if any(name in own for own in outcomes)
    }
    measures = [
        name for name in series[0].cell.entry.settings.get("measures", ()) if f"mean_{name}" in rows[0]
    ]
    columns |= {
        f"median {escaped(name)}": [_estimate(row, f"median_{name}") for row in rows] for name in measures
    }
    goal = next(iter(goals)) if len(goals) == 1 else r"sample the optimum or ($\dagger$) to converge to it"
    notes = [
        _typeset(shared, formulas),
        *(note.format(goal) for name, note in _NOTES.items() if name in columns),
    ]
    if any(row["cut_off"] for row in rows):
        columns["cut off"] = [_number(row["cut_off"]) for row in rows]
        budgets = [row.get("max_evaluations") for row in rows if row["cut_off"]]
        size = f" of {_number(budgets[0])} evaluations" if len(set(budgets)) == 1 and budgets[0] else ""
        notes.append(f"The last column counts the runs that the budget{size} cut off")
    elif not measures and not any(outcomes):
        raise InputError("these runs have no result for a table; give the optimum, or record the best")
    return _table(columns, notes)


def _results(row: dict[str, Any], goals_differ: bool, shows_fitness: bool) -> dict[str, str]:
    if "mean_cut" in row:
        error = "" if row["standard_error"] is None else rf" $\pm$ {row['standard_error']:.2f}"
        return {"mean cut": f"{row['mean_cut']:.2f}{error}"}
    entries, median = {}, row["median_evaluations_to_optimum"]
    if row["success_rate"] is not None:
        dagger = r"$^\dagger$" if goals_differ and row["stop"] == "converged" else ""
        entries[r"success (\%)"] = _rate(row, "success")
        entries["ERT"] = _NONE if row.get("censored") else _number(row["expected_running_time"]) + dagger
        low, high = (_number(row[f"median_to_optimum_interval_{end}"]) for end in ("low", "high"))
        entries["median"] = _NONE if median is None else f"{_number(median)} [{low}, {high}]{dagger}"
    if row.get("event_rate") is not None:
        entries[r"event (\%)"] = _rate(row, "event")
        entries["to event"] = _estimate(row, "median_iterations_to_event")
    if shows_fitness and (best := row.get("median_best_fitness")) is not None:
        entries["fitness"] = _scientific(f"{Decimal(best) if isinstance(best, int) else best:.8g}")
    return entries


def _rate(row: dict[str, Any], name: str) -> str:
    rate, low, high = (_percent(row[f"{name}_{key}"]) for key in ("rate", "interval_low", "interval_high"))
    return f"{rate} [{low}, {high}]"


def _estimate(row: dict[str, Any], name: str) -> str:
    values = (row.get(key) for key in (name, f"{name}_interval_low", f"{name}_interval_high"))
    value, low, high = (_NONE if each is None else _scientific(f"{each:.6g}") for each in values)
    return value if value == _NONE else f"{value} [{low}, {high}]"


def _tests(table: pd.DataFrame, labels: Labels) -> str:
    if table.empty:
        raise InputError("there are no tests to put in a table")
    names = renamed(table[["first", "second"]].to_numpy().ravel(), labels)
    formulas = table.attrs.get("formulas", ())
    subjects = {name: table[name] for name in ("problem", "measure")}
    blocks = zip(*(texts for texts in subjects.values() if texts.nunique() > 1), strict=True)
    is_cut = table.first_cut_off + table.second_cut_off > 0
    columns = {
        side: [_typeset(names[label], formulas) for label in table[side]] for side in ("first", "second")
    }
    columns["$A$"] = list(table.effect.map("{:.2f}".format) + is_cut.map({True: r"$^\times$", False: ""}))
    columns["$p$ (Holm)"] = list(map(_p_value, table.p_holm))
    columns["better"] = list(table.verdict)
    test = "sign" if (table.measure == "cut").all() else "Mann--Whitney"
    notes = [
        _typeset(": ".join(texts.iloc[0] for texts in subjects.values() if texts.nunique() == 1), formulas),
        EXPLANATIONS["A"].replace("A", "$A$", 1),
        f"Two-sided {test} tests with Holm's correction, at level {table.level.iloc[0]:g}",
        r"$\times$: the budget cut runs off" if is_cut.any() else "",
        horizon_note(table),
        EXPLANATIONS["trade-off"] if (table.verdict == "trade-off").any() else "",
    ]
    return _table(columns, notes, [_typeset(": ".join(parts), formulas) for parts in blocks])


def _table(columns: dict[str, list[str]], notes: list[str], blocks: list[str] | None = None) -> str:
    """`blocks` has a heading for each row, which is shown where it changes."""
    headings, entries = list(columns), list(columns.values())
    sides = [_side(*column) for column in columns.items()]
    body, height = [], 0
    for i, row in enumerate(zip(*entries, strict=True)):
        if blocks and (i == 0 or blocks[i] != blocks[i - 1]):
            if i:
                body.append(r"\addlinespace")
            body.append(rf"\multicolumn{{{len(row)}}}{{l}}{{\emph{{{blocks[i]}}}}} \\")
        wrapped = (text for side, text in zip(sides, row, strict=True) if side[0] == "p")
        height += 1 + max(map(len, wrapped), default=0) // _WRAPPED_WIDTH
        texts = (
            rf"\raggedright {text}" if side[0] == "p" else text for side, text in zip(sides, row, strict=True)
        )
        body.append(" & ".join(texts) + r" \\")
    caption = rf"\caption{{{' '.join(f'{note}.' for note in notes if note)}}}"
    head, layout = [r"\toprule", " & ".join(headings) + r" \\", r"\midrule"], "".join(sides)
    size = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if len(body) > _ROWS_A_PAGE or height > _LINES_A_PAGE:
        lines = [r"% Needs \usepackage{booktabs,longtable}.", "{" + size, rf"\begin{{longtable}}{{{layout}}}"]
        lines += [caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead", *body]
        lines += [r"\bottomrule", r"\end{longtable}}"]
    else:
        lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering" + size]
        lines += [caption + r"\medskip", rf"\begin{{tabular}}{{{layout}}}", *head, *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _side(heading: str, entries: list[str]) -> str:
    if (
        max(map(len, entries)) > _WRAPPED_WIDTH
        and heading not in _NOTES
        and not heading.startswith("median ")
    ):
        return r"p{0.26\linewidth}"
    return "l" if heading in (*NAMES, "first", "second", "better") else "r"


def _parameter(name: str, value: object, formulas: Sequence[str]) -> str:
    if value in formulas and name not in NAMES:
        return f"${as_tex(str(value))}$"
    return "" if value is None else escaped(value if name in NAMES else value_text(value))


def _percent(share: float) -> str:
    """Never rounded to none or all."""
    text = f"{100 * share:.1f}"
    return "$<$0.1" if share > 0 and text == "0.0" else "$>$99.9" if share < 1 and text == "100.0" else text


def _number(value: float | None) -> str:
    return r"$\infty$" if value is None else f"{value:,.0f}".replace(",", r"\,")


def _p_value(value: float) -> str:
    return "$<10^{-15}$" if value < 1e-15 else _scientific(f"{value:.2g}")


def _scientific(text: str) -> str:
    digits, _, power = text.partition("e")
    return rf"${digits} \times 10^{{{int(power)}}}$" if power else f"${digits}$"
