"""`uedas sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from uedas_jax.checks import InputError
from uedas_jax.cli.console import BackendOption, JsonFlag, note, print_fields, print_json, progress_bar


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file of parameters.", metavar="STUDY")],
    out: Annotated[Path | None, typer.Option(help="The folder of results.", metavar="DIR")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells and simulate nothing.")] = False,
    shard: Annotated[str | None, typer.Option(help="Do share i of N, counted from 0.", metavar="i/N")] = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Take a share by jax.distributed's process index.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(help="Host 0, if JAX cannot find the cluster.", metavar="HOST:PORT")
    ] = None,
    backend: BackendOption = "auto",
    accept_edits: Annotated[
        bool, typer.Option("--accept-edits", help="State that edits to your code change no stored result.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Simulate every cell of a study. Run it again to resume, or after adding values or runs."""
    from uedas_jax.store.shards import Shard
    from uedas_jax.sweeps.study import read_study

    share = Shard.of(shard)
    if out is None and not dry_run:
        raise InputError("give a folder for the results with --out DIR, or list the cells with --dry-run")
    if (distributed or coordinator) and not dry_run:
        from uedas_jax.sweeps.hosts import join_hosts

        # This comes first, because tracing a user's fitness starts JAX on this host alone.
        share = join_hosts(coordinator, share if shard else None)
    study = read_study(file, out, accept_edits)
    if study.rounded:
        note(f"Computed values of {', '.join(sorted(study.rounded))} were rounded to the nearest valid ones.")
    if dry_run or out is None:
        _list_cells(study, out, as_json)
        return
    from uedas_jax.store.manifests import SUMMARY
    from uedas_jax.sweeps.signals import came_after_saving
    from uedas_jax.sweeps.sweeping import run_study

    try:
        with progress_bar("Sweeping") as progress:
            outcome = run_study(study, out, share, note, backend, progress=progress)
    except (KeyboardInterrupt, SystemExit) as stop:
        if came_after_saving(stop):
            note(f"Stopped. The work so far is in {out}; run the same command to go on.")
        else:
            note(f"Stopped without a last save. What {out} holds is intact; run the same command to go on.")
        raise
    result = {
        "cells": len(study.entries),
        "runs": sum(entry.runs for entry in study.entries.values()),
        "simulated_runs": outcome.simulated_runs,
        "reused_runs": outcome.reused_runs,
        "unfinished_cells": outcome.store.unfinished(),
        "summary": outcome.summary and str(out / SUMMARY),
    }
    if as_json:
        print_json(result)
    else:
        print_fields({name.replace("_", " "): value for name, value in result.items() if value is not None})
    if outcome.summary is None:
        note(f"The shard that finishes last writes {SUMMARY}. If all have ended, run the sweep again.")
    if others := outcome.store.other_cells():
        note(
            f"Cells of earlier studies are kept, but are not in this summary ({others:,} in all). "
            f"ue.load({str(out)!r}, everything=True) includes them."
        )
    if cut_offs := outcome.cut_off_note():
        note(cut_offs)


def _list_cells(study: Any, out: Path | None, as_json: bool) -> None:
    rows = [entry.labels | {"runs": entry.runs} for entry in study.entries.values()]
    total = left = sum(row["runs"] for row in rows)
    if out:
        from uedas_jax.results.ranges import count
        from uedas_jax.store.manifests import compatible_manifest
        from uedas_jax.store.reading import Store

        if manifest := compatible_manifest(out, study):
            store = Store(out, manifest)
            store.scan()
            left -= sum(count(store.stored(entry)) for entry in study.entries.values())
    if as_json:
        print_json({"cells": rows, "runs": total, "missing_runs": left})
        return
    for row in rows:
        print("  ".join(f"{name}={value}" for name, value in row.items()))
    note(f"Cells: {len(rows):,}. Runs: {total:,}, of which {left:,} are not yet stored.")
