"""`uedas plot`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import uedas_jax as ue
from uedas_jax.checks import InputError, figure_path, one_of, real_number
from uedas_jax.cli.console import JsonFlag, option, print_json
from uedas_jax.cli.options import parse_numbers
from uedas_jax.cli.stored import FolderArgument, WhereOption, chosen_cells, table_path
from uedas_jax.report.tables import save_csv

if TYPE_CHECKING:
    from uedas_jax.report.selection import Selection

_OF_CELLS = ("curves", "heatmap", "scaling", "needed")
_KINDS = (*_OF_CELLS, "ecdf", "fixed-budget", "fixed-target", "variance", "measure")


def plot(
    folder: FolderArgument,
    kind: Annotated[str | None, option("NAME", f"{', '.join(_KINDS)}; by default all that apply.")] = None,
    x: Annotated[str | None, option("PARAMETER", "The horizontal axis of curves and heat maps.")] = None,
    y: Annotated[str | None, option("COLUMN", "The result to show: a column of summary.csv.")] = None,
    target: Annotated[float, typer.Option(help="The success rate that `needed` looks for.")] = 0.95,
    targets: Annotated[
        str | None, option("NUMBERS", "The fitness values of ecdf and fixed-target, or auto.")
    ] = None,
    tolerance: Annotated[float | None, option("NUMBER", "How far below these a fitness counts.")] = None,
    until: Annotated[
        str | None, option("NAME", "What ecdf waits for: optimum, convergence or event.")
    ] = None,
    measure: Annotated[str | None, option("NAME", "The measure to draw; by default each curve.")] = None,
    divide_by: Annotated[str | None, option("FORMULA", "An order for scaling, such as n*log(n).")] = None,
    log: Annotated[str | None, option("AXES", "The logarithmic axes: x, y, xy or none.")] = None,
    where: WhereOption = None,
    out: Annotated[
        Path | None, option("PATH", "A folder, by default DIR; or a file, for one figure.")
    ] = None,
    format: Annotated[str, typer.Option(help="png, pdf or svg.", metavar="NAME")] = "png",
    as_json: JsonFlag = False,
) -> None:
    """Draw the stored results of a sweep."""
    kind = kind and one_of("kind", kind.replace("_", "-"), _KINDS)
    format, target = one_of("format", format, ("png", "pdf", "svg")), real_number("target", target, 0, 1)
    goals = targets if targets in (None, "auto") else parse_numbers("targets", targets or "")
    from uedas_jax.report.selection import NothingToDraw
    from uedas_jax.report.style import save_figure

    file = figure_path(out) if out and out.suffix and not out.is_dir() else None
    cells = chosen_cells(folder, where)
    kind = kind or (measure and "measure")
    measures = {
        f"measure-{name}": partial(ue.plot_measure, name=name) for name in _measures(cells, kind, measure)
    }
    drawings: dict[str, Any] = {
        "curves": partial(ue.plot_curves, x=x, y=y),
        "heatmap": partial(ue.plot_heatmap, x=x, y=y),
        "scaling": partial(ue.plot_scaling, y=y, divide_by=divide_by),
        "needed": partial(ue.plot_needed, target=target),
        "ecdf": partial(ue.plot_ecdf, targets=goals, until=until, tolerance=tolerance),
        "fixed-budget": ue.plot_fixed_budget,
        "fixed-target": partial(ue.plot_fixed_target, targets=goals, tolerance=tolerance),
        "variance": ue.plot_variance,
        **measures,
    }
    if kind:
        names = list(measures) if kind == "measure" else [kind]
    else:
        names = list(drawings if _has_few_curves(cells) else _OF_CELLS)

    paths, obstacles = [], []
    for name in names:
        try:
            figure = drawings[name](cells, log=log)
        except NothingToDraw as obstacle:
            obstacles.append(obstacle)
            continue
        path = file or (out or folder) / f"{name}.{format}"
        path.parent.mkdir(parents=True, exist_ok=True)
        data = None if figure.numbers is None else table_path(path.with_suffix(".csv"), folder, (".csv",))
        save_figure(figure, path)
        paths.append(str(path))
        if data:
            save_csv(figure.numbers, data, digits=12)
            paths.append(str(data))
        if file:
            break
    if not paths:
        raise obstacles[0]
    if as_json:
        print_json({"files": paths})
    else:
        print("\n".join(paths))


def _measures(cells: "Selection", kind: str | None, chosen: str | None) -> list[str]:
    curves = [name for name, own in cells.entries[0].settings.get("measures", {}).items() if own["at"]]
    if kind == "measure" and not curves:
        raise InputError("no measure was taken at checkpoints; draw others with --y, such as --y mean_NAME")
    return [one_of("measure", chosen, curves)] if chosen else curves


def _has_few_curves(cells: "Selection") -> bool:
    from uedas_jax.report.panels import MAX_LABELS, MAX_PANELS
    from uedas_jax.report.series import arrange

    rivals = Counter(one.problem for one in arrange(cells))
    return len(rivals) <= MAX_PANELS and max(rivals.values()) <= MAX_LABELS
