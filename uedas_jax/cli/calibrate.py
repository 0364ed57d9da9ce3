"""`uedas calibrate`."""

from typing import Annotated, Any

import typer

import uedas_jax as ue
from uedas_jax.cli.console import JsonFlag, SeedOption, note, option, print_fields, print_json
from uedas_jax.cli.options import Setup, parse_number, with_setup
from uedas_jax.cli.size import readable_size


@with_setup
def calibrate(
    setup: Setup,
    confidence: Annotated[
        float, typer.Option("--confidence", "--beta", help="The success probability to reach.")
    ] = 0.95,
    coverage: Annotated[float, typer.Option(help="The confidence level of the interval.")] = 0.95,
    tolerance: Annotated[float, typer.Option(help="The relative width of interval to aim for.")] = 0.03,
    runs: Annotated[str | None, option("NUMBER", "The most runs of one trial.")] = None,
    limit: Annotated[str | None, option("NUMBER", "The largest m, or 1 / rate, to try.")] = None,
    stop: Annotated[str | None, option("RULE", "converged, optimum or budget.")] = None,
    max_evaluations: Annotated[str | None, option("NUMBER", "The budget of each run.")] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Find by simulation the smallest size, or the largest rate, that gives a success probability."""
    from uedas_jax.engine.calibration import Trial

    texts = {"runs": runs, "limit": limit, "max_evaluations": max_evaluations}
    options = {name: parse_number(name, text) for name, text in texts.items() if text is not None}
    algorithm, problem = setup.algorithm(finds_size=True), setup.problem()
    name, _ = algorithm.declared_size() or ("", None)  # `calibrate` refuses one without a size
    # Where several options make the size, as UMDA's do, what was typed gives their proportion.
    if name in setup.algorithm_options and len(algorithm.size_options(1)) == 1:
        note(f"Ignoring --{name}, which is what this command finds.")

    def show(trial: Trial) -> None:
        note(f"{name} = {trial.value:g}: {trial.successes:,} of {trial.runs:,} runs succeeded")

    options |= {"coverage": coverage, "tolerance": tolerance, "stop": stop}
    found = ue.calibrate(algorithm, problem, confidence, seed, progress=show, **options)
    subject: dict[str, Any] = {
        "algorithm": algorithm.name,
        "problem": repr(problem),
        "confidence": confidence,
    }
    if max_evaluations is not None:
        subject["max_evaluations"] = int(options["max_evaluations"])
    subject |= {other: value for other, value in algorithm.size_options(found.value).items() if other != name}
    total = sum(trial.runs for trial in found.trials)
    low, high = found.interval
    if as_json:
        sizes = {
            name: found.value,
            "interval": found.interval,
            "coverage": coverage,
            f"verified_{name}": found.verified,
        }
        bounds = {f"guaranteed_{name}": found.guaranteed, f"paper_{name}": found.paper}
        trials = {"seed": seed, "runs": total, "trials": [trial._asdict() for trial in found.trials]}
        print_json(subject | sizes | bounds | trials)
    else:
        lines = {
            name: f"{found.value:.9g}  ({100 * coverage:g}% interval {low:.9g} to {high:.9g})",
            "proved bound demands": _demand(found.guaranteed),
            "paper's rule demands": _demand(found.paper),
            "runs": f"{total:,} in {len(found.trials)} trials  (seed {seed})",
        }
        print_fields({key.replace("_", " "): value for key, value in subject.items()} | lines)


def _demand(size: float | None) -> str:
    return "does not apply" if size is None else readable_size(size)
