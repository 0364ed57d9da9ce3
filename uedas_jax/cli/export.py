"""`uedas export`."""

from pathlib import Path
from typing import Annotated

import typer

import uedas_jax as ue
from uedas_jax.checks import InputError, one_of, whole_number
from uedas_jax.cli.console import JsonFlag, note, option, print_json, progress_bar
from uedas_jax.cli.stored import FolderArgument, WhereOption, chosen_cells, table_path
from uedas_jax.report.tables import save_text

_FORMATS = ("csv", "ioh", "latex")


def export(
    folder: FolderArgument,
    format: Annotated[str, typer.Option(help="csv, ioh (for IOHprofiler) or latex.", metavar="NAME")] = "csv",
    out: Annotated[Path | None, option("PATH", "By default runs.csv, ioh or summary.tex in DIR.")] = None,
    runs: Annotated[int | None, typer.Option(help="Only the first runs of each cell (csv, ioh).")] = None,
    curve: Annotated[
        str | None, option("NAME", "best_so_far, variance or a measure: a row a number (csv).")
    ] = None,
    where: WhereOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a sweep's runs as CSV or in IOHprofiler's format, or its summary as a LaTeX table."""
    format = one_of("format", format, _FORMATS)
    most_runs = None if runs is None else whole_number("runs", runs)
    only_with = ("runs", runs, ["csv", "ioh"]), ("curve", curve, ["csv"]), ("where", where, ["latex"])
    for flag, value, formats in only_with:
        if value and format not in formats:
            raise InputError(f"--{flag} goes with --format {' or '.join(formats)}")
    from uedas_jax.store.reading import Store
    from uedas_jax.sweeps.exports import export_csv, export_ioh

    if format == "latex":
        cells = chosen_cells(folder, where)
        path = table_path(out or folder / "summary.tex", folder, (".tex",))
        save_text(ue.latex_table(cells), path)
    elif format == "csv":
        store = Store.for_reading(folder, note)
        curve = curve and store.curve_named(curve)
        path = table_path(out or folder / f"{curve or 'runs'}.csv", folder, (".csv",))
        export_csv(store, path, most_runs, curve)
    else:
        store, path = Store.for_reading(folder, note), out or folder / "ioh"
        with progress_bar("Replaying") as progress:
            export_ioh(store, path, most_runs, progress)
    if as_json:
        print_json({"format": format, "path": str(path)})
    else:
        print(path)
