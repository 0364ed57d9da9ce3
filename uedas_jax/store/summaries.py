"""The results in a cell's row of summary.csv."""

import math
from typing import Any

from uedas_jax.results.columns import Columns
from uedas_jax.store.entries import Entry, runs_of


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
