"""`uedas plot`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from uedas_jax.checks import InputError, figure_path, one_of, real_number
from uedas_jax.cli.console import JsonFlag, option, print_json
from uedas_jax.cli.options import parse_numbers
from uedas_jax.cli.stored import FolderArgument, WhereOption, chosen_cells, table_path
from uedas_jax.report.tables import save_csv

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from uedas_jax.report.series import Series

_OF_CELLS = ("curves", "heatmap", "scaling", "needed")
_KINDS = (*_OF_CELLS, "ecdf", "fixed-budget", "fixed-target", "variance", "measure")
_BAND = 0.5  # the quartiles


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
    from uedas_jax.report import anytime, panels, runs, sweep_plots
    from uedas_jax.report.selection import NothingToDraw
    from uedas_jax.report.series import arrange
    from uedas_jax.report.style import save_figure
    from uedas_jax.report.sweep_tables import SweepTable, needed_sizes

    file = figure_path(out) if out and out.suffix and not out.is_dir() else None
    cells = chosen_cells(folder, where)
    series = arrange(cells)

    def draw(name: str) -> "tuple[Figure, pd.DataFrame | None]":
        """With its numbers, unless they are in summary.csv."""
        if name in ("curves", "heatmap"):
            drawing = sweep_plots.plot_curves if name == "curves" else sweep_plots.plot_heatmap
            return drawing(cells, x=x, y=y, log=log), None
        if name == "scaling":
            return sweep_plots.plot_scaling(cells, y=y, divide_by=divide_by, log=log), None
        if name == "needed":
            table = needed_sizes(SweepTable.of(cells), target)
            return sweep_plots.draw_needed(table, log), table
        panels.check_panels(len({one.problem for one in series}))
        if name == "ecdf":
            table = anytime.ecdf(series, goals, until, tolerance)
            return runs.draw_ecdf(table, log), table
        if name == "fixed-target":
            table = anytime.hitting_times(series, goals, _BAND, tolerance)
            return runs.draw_fixed_target(table, _BAND, log), table
        if name.startswith("measure-"):
            table = anytime.measured(series, name.removeprefix("measure-"), _BAND)
        else:
            table = (anytime.variance if name == "variance" else anytime.best_so_far)(series, _BAND)
        return runs.draw_progress(table, _BAND, log), table

    paths, obstacles = [], []
    for name in _figure_names(series, kind or (measure and "measure"), measure):
        try:
            figure, numbers = draw(name)
        except NothingToDraw as obstacle:
            obstacles.append(obstacle)
            continue
        path = file or (out or folder) / f"{name}.{format}"
        path.parent.mkdir(parents=True, exist_ok=True)
        data = None if numbers is None else table_path(path.with_suffix(".csv"), folder, (".csv",))
        save_figure(figure, path)
        paths.append(str(path))
        if data:
            save_csv(numbers, data, digits=12)
            paths.append(str(data))
        if file:
            break
    if not paths:
        raise obstacles[0]
    if as_json:
        print_json({"files": paths})
    else:
        print("\n".join(paths))


def _figure_names(series: "list[Series]", kind: str | None, measure: str | None) -> list[str]:
    """Those to try: a kind, or "measure-" and the measure's name."""
    from uedas_jax.report.panels import MAX_LABELS

    curves = [name for name, own in series[0].cell.entry.settings.get("measures", {}).items() if own["at"]]
    if kind == "measure" and not curves:
        raise InputError("no measure was taken at checkpoints; draw others with --y, such as --y mean_NAME")
    measures = [f"measure-{name}" for name in ([one_of("measure", measure, curves)] if measure else curves)]
    if kind:
        return measures if kind == "measure" else [kind]
    has_few_rivals = max(Counter(one.problem for one in series).values()) <= MAX_LABELS
    return [*_KINDS[:-1], *measures] if has_few_rivals else list(_OF_CELLS)
