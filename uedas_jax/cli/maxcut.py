"""`uedas maxcut`."""

import csv
import functools
import json
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any

import typer

import uedas_jax as ue
from uedas_jax.bmdga.methods import FLOWS
from uedas_jax.checks import InputError, figure_path, output_path
from uedas_jax.cli.console import JsonFlag, SeedOption, note, option, print_fields, print_json, progress_bar
from uedas_jax.cli.options import parse_number
from uedas_jax.files import replacing
from uedas_jax.graphs.graph import Graph
from uedas_jax.graphs.io import options as reading
from uedas_jax.maxcut.search import Solution, ctrl_c_as_event
from uedas_jax.maxcut.settings import METHODS, Settings, check_graph
from uedas_jax.results.spreadsheets import as_cell

_METHODS = "anneal, gradient, 1bgsc, 2bgsc, 12bgsc or 2dnn. To compare several, use commas or 'all'."
_SIDES_SHOWN = 24
_SLOW_FLOWS = 500_000  # edges × replicas


def maxcut(
    file: Annotated[Path, typer.Argument(help="The graph file, or - for standard input.", metavar="FILE")],
    method: Annotated[list[str] | None, option("NAMES", f"{_METHODS}  [default: anneal]")] = None,
    replicas: Annotated[int, typer.Option(help="Independent searches; each 16 can use a core.")] = 64,
    time_limit: Annotated[float | None, option("SECONDS", "Search this long with each method.")] = None,
    target: Annotated[str | None, option("CUT", "Search until a cut is this large.")] = None,
    steps: Annotated[int | None, option("NUMBER", "The length of a run.")] = None,
    seed: SeedOption = 0,
    bound: Annotated[bool, typer.Option("--bound", help="Also prove an upper bound.")] = False,
    out: Annotated[Path | None, option("FILE", "Save the best partition as .csv or .json.")] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the cuts and their progress.")] = None,
    file_format: Annotated[str | None, option("NAME", reading.FORMAT.help, "--format")] = None,
    ends: Annotated[str | None, option("A,B", reading.ENDS.help)] = None,
    weight: Annotated[str | None, option("COLUMN", reading.WEIGHT.help)] = None,
    header: Annotated[bool | None, typer.Option(help=reading.HEADER.help)] = None,
    encoding: Annotated[str | None, option("NAME", reading.ENCODING.help)] = None,
    sum_duplicates: Annotated[
        bool, typer.Option("--sum-duplicates", help=reading.SUM_DUPLICATES.help)
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find a large cut of the graph in a file. Ctrl-C gives the best cut so far."""
    names = dict.fromkeys(name.strip() for name in ",".join(method or ["anneal"]).lower().split(","))
    goal = None if target is None else parse_number("target", target)
    chosen = METHODS if list(names) == ["all"] else names
    plans = [Settings(name, replicas, seed, time_limit, goal, steps) for name in chosen]
    if out and output_path(out, "partition format", (".csv", ".json")).resolve() == file.resolve():
        raise InputError(f"--out would overwrite the graph in {file}; choose another name")
    if plot:
        figure_path(plot)
    graph = ue.read_graph(
        file,
        file_format,
        ends=ends,
        weight=weight,
        header=header,
        encoding=encoding,
        sum_duplicates=sum_duplicates,
    )
    for plan in plans:
        check_graph(graph, replicas, plan.method)
    if bound:
        from uedas_jax.maxcut.bound import prepare_bound

        prove_bound = prepare_bound(graph)
    has_flows = any(plan.method in FLOWS for plan in plans)
    if has_flows and not (time_limit or steps) and len(graph.edges) * replicas > _SLOW_FLOWS:
        note(
            "On a graph this large the paper's flows can take many minutes; --replicas, --steps or "
            "--time-limit shortens them, and Ctrl-C gives the best cut so far."
        )

    solve = functools.partial(ue.solve_maxcut, graph, record=bool(plot))
    solutions, upper = [], None
    try:
        with ctrl_c_as_event(after_seconds=0) as halt:
            for plan in plans:
                with progress_bar(plan.method) as progress:
                    solutions.append(solve(**vars(plan), halt=halt, progress=progress))
                if halt.is_set():
                    break
        if bound and not halt.is_set():
            note("Proving an upper bound.")
            upper = prove_bound()
    except KeyboardInterrupt:
        if not solutions:
            raise
        halt.set()

    best = max(solutions, key=lambda solution: solution.cut)
    # A closed pipe must not lose the files, nor a full disk the printed result.
    try:
        if out:
            _save_partition(best, out)
        if plot:
            from uedas_jax.report.style import save_figure

            save_figure(ue.plot_cuts(solutions, upper, file.name), plot)
    finally:
        (_print_json if as_json else _print_text)(graph, best, solutions, upper)
    if goal is not None and best.cut < goal:
        note(f"The target of {goal:,} was not reached.")
    if halt.is_set():
        raise typer.Exit(130)


def _summary(solution: Solution) -> dict[str, Any]:
    mean = solution.cuts.mean().item() if len(solution.cuts) else None
    fields = {name: getattr(solution, name) for name in ("method", "cut", "steps", "seconds", "stop_reason")}
    return fields | {"replicas": len(solution.cuts), "mean_cut": mean}


def _print_json(graph: Graph, best: Solution, solutions: list[Solution], upper: float | None) -> None:
    sizes = {"vertices": graph.n, "edges": len(graph.edges), "total_weight": graph.total_weight}
    result = sizes | _summary(best) | {"methods": [_summary(solution) for solution in solutions]}
    if upper is not None:
        result |= {"bound": upper, "gap": upper - best.cut}
    print_json(result | {"partition": best.partition})


def _print_text(graph: Graph, best: Solution, solutions: list[Solution], upper: float | None) -> None:
    is_optimal = any(solution.stop_reason == "optimal" for solution in solutions) or best.cut == upper
    fields = {
        "graph": f"{graph.n:,} vertices, {len(graph.edges):,} edges, total weight {graph.total_weight}",
        "cut": f"{best.cut}{'  (proved optimal)' if is_optimal else ''}",
    }
    if upper is not None:
        gap = f"  (the cut is within {1 - best.cut / upper:.2%} of it)" if upper > best.cut > 0 else ""
        fields["upper bound"] = f"{upper}{gap}"
    for side in (0, 1):
        (members,) = (best.sides == side).nonzero()
        names = ", ".join(_printable(graph.labels[i]) for i in members[:_SIDES_SHOWN].tolist())
        listed = names if 0 < len(members) <= _SIDES_SHOWN else f"{len(members):,} vertices"
        fields[f"side {side}"] = f"{listed}  (--out saves them)" if len(members) > _SIDES_SHOWN else listed
    for solution in solutions:
        cuts = solution.cuts
        mean = f"mean {cuts.mean():.7g} of {len(cuts):,} replicas, " if len(cuts) else ""
        fields[solution.method] = (
            f"best {solution.cut}, {mean}{solution.steps:,} steps, {solution.seconds:.2f} s, "
            f"{solution.stop_reason.replace('_', ' ')}"
        )
    print_fields(fields)


def _printable(label: Hashable) -> str:
    """With escapes for the letters that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return repr(label).encode(encoding, "backslashreplace").decode(encoding)


def _save_partition(solution: Solution, path: Path) -> None:
    with replacing(path) as part, part.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".json":
            print(json.dumps(solution.partition), file=file)
        else:
            rows = zip(map(as_cell, solution.labels), solution.sides, strict=True)
            csv.writer(file).writerows([("vertex", "side"), *rows])
