"""The results in a cell's row of summary.csv."""

import math
import re
from typing import Any

from uedas_jax.results.columns import Columns, is_reserved
from uedas_jax.results.record import CURVES
from uedas_jax.store.entries import Entry, runs_of

_OTHER_RESULTS = {
    *("success_rate", "budget_hits", "expected_running_time", "standard_error", "event_rate", "censored"),
    *("lower_bound", "paper_bound", "stream_version", "graph_seed", "capped", *CURVES),
}


def is_result(name: str) -> bool:
    """Whether a summary or a table of runs may have this column, so that no parameter can."""
    summarised = re.sub("^(mean|median|std|lower_quartile|upper_quartile)_", "", name)
    return is_reserved(summarised) or name in _OTHER_RESULTS or bool(re.search("_interval_(low|high)$", name))


def summary_row(entry: Entry, columns: Columns) -> dict[str, Any]:
    if entry.is_maxcut:
        cuts = columns["cut"]
        return {
            "runs": entry.runs,
            "mean_cut": float(cuts.mean()),
            "standard_error": float(cuts.std(ddof=1)) / math.sqrt(entry.runs) if entry.runs > 1 else None,
            "mean_edges": float(columns["edges"].mean()),
            "budget_hits": int(columns["capped"].sum()),
        }
    row = {}
    for name, value in runs_of(entry, columns).summary().items():
        if name.endswith("_interval"):
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        else:
            row[name] = value
    # The bounds are for runs that may take as long as they need.
    bounds = {} if row["budget_hits"] or row.get("censored") else entry.bounds
    return row | {name: bounds.get(name) for name in ("lower_bound", "paper_bound")}
