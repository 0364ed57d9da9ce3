"""`uedas compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import uedas_jax as ue
from uedas_jax.cli.console import JsonFlag, option, print_json
from uedas_jax.cli.options import parse_number
from uedas_jax.cli.stored import FolderArgument, WhereOption, chosen_cells, table_path
from uedas_jax.report.tables import save_csv, save_text

if TYPE_CHECKING:
    import pandas as pd


def compare(
    folder: FolderArgument,
    by: Annotated[str | None, option("NAME", "time, fitness (the best found), event or a measure.")] = None,
    at: Annotated[str | None, option("NUMBER", "Compare the fitness or measure at this checkpoint.")] = None,
    baseline: Annotated[str | None, option("LABEL", "Compare the others with this one only.")] = None,
    level: Annotated[float, typer.Option(help="The accepted chance of any false winner.")] = 0.05,
    where: WhereOption = None,
    out: Annotated[Path | None, option("FILE", "Also write the tests as .csv or .tex.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Test which of a sweep's algorithms is better on each problem."""
    from uedas_jax.report.comparisons import EXPLANATIONS, horizon_note

    out = out and table_path(out, folder, (".csv", ".tex"))
    evaluations = None if at is None else parse_number("at", at)
    table = ue.compare(chosen_cells(folder, where), by=by, at=evaluations, baseline=baseline, level=level)
    if out and out.suffix.lower() == ".tex":
        save_text(ue.latex_table(table), out)
    elif out:
        save_csv(table, out, digits=12)
    if as_json:
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        print_json({"level": level, "comparisons": rows})
    else:
        for (problem, measure), pairs in table.groupby(["problem", "measure"], sort=False):
            print(f"{problem}: {measure}", _cells(pairs), _tests(pairs), sep="\n\n", end="\n\n")
            if within := horizon_note(pairs):
                print(f"  {within}.", end="\n\n")
        print(f"{EXPLANATIONS['A']}.")
        print(f"p has Holm's correction for all the pairs shown, and decides up to {level:g}.")
        if (table.verdict == "trade-off").any():
            print(f"{EXPLANATIONS['trade-off']}.")


def _cells(pairs: "pd.DataFrame") -> str:
    rows, formats = {}, {"runs": ",", "success_rate": ".4g", "cut_off": ",", "median": ",.10g"}
    for pair in pairs.to_dict("records"):
        for side in ("first", "second"):
            numbers = (_shown(pair[f"{side}_{name}"], format) for name, format in formats.items())
            rows[pair[side]] = [pair[side], *numbers]
    return _aligned([["", "runs", "success", "cut off", "median"], *rows.values()], "<>>>>")


def _tests(pairs: "pd.DataFrame") -> str:
    rows = [["first", "second", "A", "p", "better"]]
    for pair in pairs.itertuples():
        p_value = f"{pair.p_holm:.2g}" if pair.p_holm >= 1e-15 else "< 1e-15"
        rows.append([pair.first, pair.second, f"{pair.effect:.3f}", p_value, pair.winner or pair.verdict])
    return _aligned(rows, "<<>><")


def _shown(value: float | None, format: str) -> str:
    return "-" if value is None or value != value else f"{value:{format}}"


def _aligned(rows: list[list[str]], sides: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(f"{text:{side}{width}}" for text, side, width in zip(row, sides, widths, strict=True))
        for row in rows
    )
    return "\n".join(f"  {line}".rstrip() for line in lines)
