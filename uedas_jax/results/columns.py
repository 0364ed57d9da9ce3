"""The arrays of `Runs` as the columns of a table with a row a run, and back."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from uedas_jax.results.record import BUILT_INS, CURVES

if TYPE_CHECKING:
    import pandas as pd

STOP_REASONS = ("converged", "optimum", "budget", "event")
MEASURE = "measure:"  # starts the key of a user's measure among fields or columns

# Each field of `Runs` that a table holds, with a column for each number of a run.
_OUTCOMES = ["success", "iterations", "evaluations", "stop_codes", "evaluations_to_optimum"]
_OUTCOMES += ["iterations_to_event", "stage", "stage_size"]
_COLUMNS: dict[str, tuple[str, ...]] = {name: (name,) for name in _OUTCOMES} | {
    "stop_codes": ("stop_reason",)
}
_COLUMNS |= {field: names for own in BUILT_INS.values() for field, names in own.columns.items()}
AVERAGED = [name for own in BUILT_INS.values() if own.is_averaged for name in sum(own.columns.values(), ())]
# With "mean_" or "median_" before them, these would be other keys of a summary.
_SUMMARISED = "cut", "edges", "interval", "evaluations_to_convergence", "evaluations_to_event"

Columns = dict[str, NDArray]  # "stop_reason" holds positions in STOP_REASONS, and a curve a row for each run


def is_reserved(name: str) -> bool:
    """Whether tables or summaries of results use this name."""
    return name in ("run", "cell", "to_optimum", "to_event", *_SUMMARISED, *sum(_COLUMNS.values(), ()))


def columns_of(fields: Mapping[str, Any], curves: bool = False) -> Columns:
    """From fields of `Runs`, such as `Runs.arrays`. Without `curves`, only those with one number a run."""
    columns: Columns = {}
    for field, names in (_COLUMNS | {name: (name,) for name in CURVES if curves}).items():
        if (values := fields.get(field)) is not None:
            columns |= dict(zip(names, values.T if len(names) > 1 else [values], strict=True))
    measures = {name: values for name, values in fields.items() if name.startswith(MEASURE)}
    return columns | {name: values for name, values in measures.items() if curves or values.ndim == 1}


def fields_of(columns: Columns) -> dict[str, Any]:
    """The inverse of `columns_of`."""
    fields = {name: values for name, values in columns.items() if name in CURVES or name.startswith(MEASURE)}
    for field, names in _COLUMNS.items():
        if names[0] in columns:
            fields[field] = np.stack([columns[name] for name in names], 1) if names[1:] else columns[names[0]]
    return fields


def with_measures(fields: Mapping[str, Any]) -> dict[str, Any]:
    """As `Runs` takes them, with the user's measures in one dictionary."""
    own = {name: values for name, values in fields.items() if not name.startswith(MEASURE)}
    measures = {name.removeprefix(MEASURE): values for name, values in fields.items() if name not in own}
    return own | {"measures": measures}


def frame_of(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    # Naming the type keeps pandas from reading huge integers as floats.
    series = {
        name.removeprefix(MEASURE): pd.Series(values, dtype=values.dtype) for name, values in columns.items()
    }
    if "stop_reason" in columns:
        series["stop_reason"] = pd.Categorical.from_codes(columns["stop_reason"], STOP_REASONS)
    return pd.DataFrame(series)
