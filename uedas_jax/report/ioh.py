"""IOHprofiler's data format: a JSON file that lists the runs, and a .dat file of their improvements."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import uedas_jax
from uedas_jax.results.runs import Runs

_FORMAT_VERSION = "0.4.2"  # of IOHexperimenter, whose files these imitate


def write_experiment(
    folder: Path, batches: Iterable[Runs], algorithm: str, function: str, number: int, labels: dict[str, Any]
) -> None:
    """The runs must have recorded `best_at`, from the first evaluation on. `number` is the function's."""
    stem, n = f"f{number}", labels["n"]
    data = Path(f"data_{stem}", f"IOHprofiler_{stem}_DIM{n}.dat")
    (folder / data).parent.mkdir(parents=True)
    # Readers evaluate attributes as Python, so only numbers are passed on.
    numbers = [{name: str(value)} for name, value in labels.items() if not isinstance(value, str)]
    header = {
        "version": _FORMAT_VERSION,
        "suite": "uedas_jax",
        "function_id": number,
        "function_name": function,
        "maximization": True,
        "algorithm": {"name": algorithm, "info": f"uedas_jax {uedas_jax.__version__}"},
        "experiment_attributes": numbers,
        "attributes": ["evaluations", "raw_y"],
        "scenarios": [{"dimension": n, "path": data.as_posix(), "runs": []}],
    }
    # The list of runs is written as it comes, since all their individuals may not fit in memory.
    opening, closing = json.dumps(header).rsplit("[]", 1)
    with (folder / f"IOHprofiler_{stem}.json").open("w") as index, (folder / data).open("w") as improvements:
        separator = opening + "[\n"
        for runs in batches:
            for described, lines in _runs(runs):
                index.write(separator + json.dumps(described))
                improvements.write(lines)
                separator = ",\n"
        index.write(f"\n]{closing}\n")


def _runs(runs: Runs) -> Iterable[tuple[dict[str, Any], str]]:
    assert runs.best_so_far is not None and runs.best_fitness is not None
    assert runs.best_evaluation is not None and runs.best_individual is not None
    checkpoints, curves = np.array(runs.record.best_at), runs.best_so_far.astype(np.float64)
    is_new = np.insert(curves[:, 1:] > curves[:, :-1], 0, True, axis=1)
    is_new &= checkpoints < runs.best_evaluation[:, None]
    for i, (found, last) in enumerate(
        zip(runs.best_evaluation.tolist(), runs.evaluations.tolist(), strict=True)
    ):
        best = float(runs.best_fitness[i])
        points = dict(zip(checkpoints[is_new[i]].tolist(), curves[i, is_new[i]].tolist(), strict=True))
        lines = "".join(f"{at} {value!r}\n" for at, value in (points | {found: best, last: best}).items())
        solution = {"evals": found, "y": best, "x": runs.best_individual[i].astype(int).tolist()}
        yield {"instance": 1, "evals": last, "best": solution}, f"evaluations raw_y\n{lines}"
