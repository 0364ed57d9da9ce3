"""`uedas reproduce`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uedas_jax.checks import InputError, one_of, output_path, seed_number, whole_number
from uedas_jax.cli.console import BackendOption, JsonFlag, SeedOption, print_json, progress_bar
from uedas_jax.cli.options import parse_number
from uedas_jax.engine.cells import BACKENDS
from uedas_jax.report.tables import save_csv

if TYPE_CHECKING:
    import pandas as pd

_FILES = {
    "figure1": ("figure1.csv", "figure1.png", "figure1.pdf"),
    "figure2": ("figure2.csv", "figure2.png", "figure2.pdf"),
    "table": ("table_vii_1.csv", "table_vii_1.md", "table_vii_1.tex"),
}


def reproduce(
    what: Annotated[
        list[str] | None,
        typer.Argument(help="figure1, figure2 or table. All three by default.", show_default=False),
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to write.", metavar="FOLDER")] = Path("figures"),
    runs: Annotated[str, typer.Option(help="Runs for each point of a figure.", metavar="NUMBER")] = "1000",
    graphs: Annotated[str, typer.Option(help="Graphs for each cell of the table.", metavar="NUMBER")] = "200",
    seed: SeedOption = 0,
    redraw: Annotated[
        bool, typer.Option("--redraw", help="Use the CSV files in --out; simulate nothing.")
    ] = False,
    backend: BackendOption = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Regenerate Rastegar's Figures 1 and 2 and Carpentieri's Table VII.1."""
    targets = {one_of("figure or table", name, _FILES): None for name in what or _FILES}
    paths = {target: [out / name for name in _FILES[target]] for target in targets}
    run_count = whole_number("runs", parse_number("runs", runs))
    graph_count = whole_number("graphs", parse_number("graphs", graphs), 2)
    seed_number(seed)
    one_of("backend", backend, BACKENDS)
    if redraw:
        paths = {target: files for target, files in paths.items() if what or files[0].is_file()}
        if not paths:
            raise InputError(f"{out} has no CSV file to redraw; run without --redraw first, or correct --out")
    elif "table" in targets:
        from uedas_jax.studies.cut_table import MAX_GRAPHS

        whole_number("graphs", graph_count, 2, MAX_GRAPHS)
    written = [path for files in paths.values() for path in (files[1:] if redraw else files)]
    if out.is_file():
        raise InputError(f"{out} is a file; --out takes a folder")
    out.mkdir(parents=True, exist_ok=True)
    for path in written:
        output_path(path, "file type", [path.suffix])

    for target, (data, *drawings) in paths.items():
        if not redraw:
            count = graph_count if target == "table" else run_count
            with progress_bar(target) as progress:
                save_csv(_measure(target, count, seed, backend, progress), data)
        _draw(target, data, drawings)
    if as_json:
        print_json({"files": list(map(str, written))})
    else:
        print(*written, sep="\n")


def _measure(target: str, count: int, seed: int, backend: str, progress: Any) -> "pd.DataFrame":
    if target == "table":
        from uedas_jax.studies.cut_table import measure_cut_table

        return measure_cut_table(count, seed, progress)
    from uedas_jax.studies.success_curves import PAPER_FIGURES, measure_success_curves

    return measure_success_curves(PAPER_FIGURES[target], count, seed, progress, backend)


def _draw(target: str, data: Path, drawings: list[Path]) -> None:
    import pandas as pd

    from uedas_jax.report.cut_table import write_cut_table
    from uedas_jax.report.style import save_figure
    from uedas_jax.report.success_curves import plot_success_curves

    try:
        frame = pd.read_csv(data)
        if target == "table":
            write_cut_table(frame, data.parent)
            return
        figure = plot_success_curves(frame)
    except (FileNotFoundError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"cannot draw from {data}: {str(error).strip()}\nRun without --redraw to write it anew."
        ) from error
    for path in drawings:
        save_figure(figure, path)
