"""`uedas run`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import uedas_jax as ue
from uedas_jax.checks import InputError, figure_path, one_of
from uedas_jax.cli.console import JsonFlag, SeedOption, note, option, print_fields, print_json, progress_bar
from uedas_jax.cli.options import Setup, parse_number, parse_numbers, with_setup
from uedas_jax.engine.cells import Cell
from uedas_jax.results.record import REDUCTIONS, SWITCHES, Measure, Record
from uedas_jax.results.runs import Runs, check_results_path, cut_off_note

_SWITCHES = [name.replace("_", "-") for name in SWITCHES]
_ENDS = {None: "", 1: "", 0: " to fail"}  # of a run, by the success rate


@with_setup
def run(
    setup: Setup,
    runs: Annotated[str, typer.Option(help="Independent runs.", metavar="NUMBER")] = "1000",
    seed: SeedOption = 0,
    first_run: Annotated[int, option("INDEX", "Start at this run; with --runs 1, replay it.")] = 0,
    stop: Annotated[str | None, option("RULE", "converged, optimum or budget.")] = None,
    max_evaluations: Annotated[str | None, option("NUMBER", "The budget of each run.")] = None,
    stop_when: Annotated[
        str | None, option("MODULE:NAME", "End a run once this function of it holds.")
    ] = None,
    target: Annotated[str | None, option("NUMBER", "Success is to reach this fitness.")] = None,
    measure: Annotated[
        list[str] | None,
        option(
            "NAME=MODULE:NAME[@WHEN]",
            f"Record a function of a run; WHEN is {', '.join(REDUCTIONS)} or iterations.",
        ),
    ] = None,
    record: Annotated[str, option("NAMES", f"Any of {','.join(_SWITCHES)}.")] = "",
    frequencies_at: Annotated[str, option("NUMBERS", "Record frequencies after these iterations.")] = "",
    variance_at: Annotated[str, option("NUMBERS", "Record Σ p(1 − p) after these iterations.")] = "",
    best_at: Annotated[str, option("NUMBERS", "Record the best fitness after these evaluations.")] = "",
    out: Annotated[Path | None, option("FILE", "Save every run as .csv, or all arrays as .npz.")] = None,
    plot_runtimes: Annotated[Path | None, option("FILE", "Draw the distribution of runtimes.")] = None,
    plot_frequencies: Annotated[Path | None, option("FILE", "Draw the first run's frequencies.")] = None,
    plot_best: Annotated[Path | None, option("FILE", "Draw the best fitness so far.")] = None,
    backend: Annotated[str, option("NAME", "auto, xla or kernel.")] = "auto",
    as_json: JsonFlag = False,
) -> None:
    """Simulate many runs of one algorithm on one problem."""
    budget: Any = None if max_evaluations is None else parse_number("max_evaluations", max_evaluations)
    rules = stop, budget, stop_when, None if target is None else parse_number("target", target)
    cell = Cell(setup.algorithm(), setup.problem(), parse_number("runs", runs), seed, first_run, *rules)
    switches = [one_of("record", name.replace("_", "-"), _SWITCHES) for name in record.split(",") if name]
    checkpoints = {"frequencies_at": frequencies_at, "variance_at": variance_at, "best_at": best_at}
    request: dict[str, Any] = {name: parse_numbers(name, text) for name, text in checkpoints.items() if text}
    request |= {name.replace("-", "_"): True for name in switches}
    # Where success is unknown, the best fitness is the only result there is.
    request.setdefault("best", not cell.problem.knows_optimum)
    recording = Record(**request, measures=_measures(measure or []))
    if out or recording.needs_arrays:
        check_results_path(out, recording.needs_arrays)
    plots = {"runtimes": plot_runtimes, "frequencies": plot_frequencies, "best": plot_best}
    if plot_runtimes and cell.stop != "converged" and not (cell.problem.knows_optimum or stop_when):
        raise InputError("runtimes are times until an optimum is sampled; give --optimum, or use --plot-best")
    for path in filter(None, plots.values()):
        figure_path(path)

    from uedas_jax.engine.recording import recorders_for
    from uedas_jax.engine.simulation import simulate_cells

    if any(each.reading and each.reading.result.shape for each in recorders_for(recording, cell)):
        check_results_path(out, needs_arrays=True)

    with progress_bar("Simulating") as progress:
        (results,) = simulate_cells([cell], record=recording, backend=backend, progress=progress, warn=False)
    if out:
        results.save(out)
    if as_json:
        print_json(results.summary() | results.about)
    else:
        print_fields(_readable(results))
    if message := cut_off_note([results], "--max-evaluations"):
        note(message)
    if any(plots.values()):
        _draw(cell, results, plots)


def _measures(texts: list[str]) -> dict[str, Measure]:
    measures = {}
    for text in texts:
        parts = re.fullmatch(r"\s*(\w+)\s*=\s*(.+:[\w.]+)\s*(?:@(.+))?", text)
        if not parts or parts[1] in measures:
            raise InputError(f"each --measure has its own name, as in peak=lemma:potential@max; not {text!r}")
        name, function, when = parts[1], parts[2], (parts[3] or "last").strip()
        options: Any = {"over": when} if when.isalpha() else {"at": parse_numbers("measure", when)}
        measures[name] = Measure(function, **options)
    return measures


def _draw(cell: Cell, results: Runs, paths: dict[str, Path | None]) -> None:
    from uedas_jax.engine import replays
    from uedas_jax.report.style import save_figure

    if paths["runtimes"]:
        save_figure(ue.plot_runtimes(results), paths["runtimes"])
    if paths["frequencies"]:
        save_figure(ue.plot_frequencies(replays.with_frequencies(cell, results)), paths["frequencies"])
    if paths["best"]:
        save_figure(ue.plot_best_so_far(replays.with_best_so_far(cell, results)), paths["best"])


def _readable(results: Runs) -> dict[str, str]:
    from uedas_jax.results.summary import recorded_summary

    summary = results.summary()
    rate, is_censored = summary["success_rate"], bool(summary.get("censored"))
    lines = {
        "algorithm": results.algorithm,
        "problem": results.problem,
        "runs": f"{len(results):,}  (seed {results.seed}, stop: {results.stop})",
    }
    if results.target is not None:
        lines["target"] = f"fitness {results.target}, in the place of the optimum"
    success = "success before the event" if is_censored else "success rate"
    lines[success] = _shown(rate, summary["success_interval"])
    if rate is not None:
        goal = " to converge to it" if results.stop == "converged" else " to sample it"
        lines |= _times_to_optimum(summary, goal)
    end = " until a run ends" if is_censored else _ENDS.get(rate, " to succeed or fail")
    # Where all runs succeed, it is the time to the optimum again.
    if results.stop == "converged" and rate != 1 and summary["median_evaluations"] is not None:
        lines["time to convergence"] = _median(summary["median_evaluations"], summary["median_interval"], end)
    if summary["mean_iterations"] is not None:
        lines["mean iterations"] = _shown(summary["mean_iterations"]) + end
    lines["budget hits"] = f"{results.budget_hits:,}  (budget {results.max_evaluations:,} evaluations)"
    recorded = recorded_summary(results)
    for name, value in recorded.items():
        interval = recorded.get("event_interval" if name == "event_rate" else f"{name}_interval")
        if not name.endswith("_interval"):
            lines[name.replace("_", " ")] = _shown(value, None if value is None else interval)
    return lines


def _times_to_optimum(summary: dict[str, Any], goal: str) -> dict[str, str]:
    names = "median", "lower_quartile", "upper_quartile", "std"
    median, *spread = (summary[f"{name}_evaluations_to_optimum"] for name in names)
    rate, is_censored = summary["success_rate"], summary.get("censored")
    if median is None:
        cause = "fewer than half of the runs succeeded" if rate else "no run succeeded"
        lines = {"time to the optimum": f"no median: {'the event ended runs' if is_censored else cause}"}
    else:
        lines = {
            "time to the optimum": _median(median, summary["median_to_optimum_interval"], goal),
            "its spread": "quartiles {} and {}, standard deviation {}".format(*map(_shown, spread)),
        }
    if not is_censored:
        expected = _shown(summary["expected_running_time"])
        lines["expected running time"] = f"{expected} evaluations" if rate else "none: no run succeeded"
    return lines


def _median(value: float, interval: list[float | None], end: str) -> str:
    return f"median {_shown(value, interval, f' evaluations{end}')}"


def _shown(value: float | None, interval: list[float | None] | None = None, unit: str = "") -> str:
    if value is None:
        return "unknown"
    text = f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if value >= 1e5 else f"{value:,.6g}"
    ends = f"  (95% interval {_shown(interval[0])} to {_shown(interval[1])})" if interval else ""
    return text + unit + ends
