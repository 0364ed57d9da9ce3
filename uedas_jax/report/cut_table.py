"""Table VII.1 as Markdown and LaTeX: our means beside the paper's, and the paired differences."""

from fractions import Fraction
from pathlib import Path

import pandas as pd

from uedas_jax.report.tables import save_text

Table = list[list[str]]  # the header, then the rows


def pooled_differences(frame: pd.DataFrame) -> pd.DataFrame:
    """The paired differences of each cell and their mean over the cells, whose p and n are missing."""
    paper = frame.set_index(["p", "n", "method"]).paper
    cells = frame.dropna(subset="versus")
    cells = cells.assign(
        paper=cells.paper - paper[pd.MultiIndex.from_frame(cells[["p", "n", "versus"]])].to_numpy()
    )
    pooled = cells.groupby(["method", "versus"], sort=False, as_index=False).agg(
        difference=("difference", "mean"),
        difference_error=("difference_error", lambda errors: (errors**2).sum() ** 0.5 / len(errors)),
        paper=("paper", "mean"),
    )
    return pd.concat([cells[["p", "n", *pooled.columns]], pooled], ignore_index=True)


def write_cut_table(frame: pd.DataFrame, folder: str | Path) -> None:
    """Write table_vii_1.md and table_vii_1.tex from the frame of `measure_cut_table`, or its CSV."""
    differences = pooled_differences(frame)
    differences = differences.assign(method=differences.method + " − " + differences.versus)
    cells, pooled = differences.dropna(subset="p"), differences[differences.p.isna()]
    tables = {
        f"Mean size of the cuts found in {frame.graphs.iloc[0]:,} random graphs G(n, p) a cell: "
        "our mean ± standard error (the paper's value)": _by_cell(
            frame, "{0.mean:.1f} ± {0.standard_error:.1f} ({0.paper:.1f})"
        ),
        "Paired differences on the same graphs: our mean ± standard error (the paper's difference)": _by_cell(
            cells, "{0.difference:+.2f} ± {0.difference_error:.2f} ({0.paper:+.1f})"
        ),
        "Paired differences over all cells": [["Difference", "Ours", "Paper"]]
        + [
            [row.method, f"{row.difference:+.2f} ± {row.difference_error:.2f}", f"{row.paper:+.2f}"]
            for row in pooled.itertuples()
        ],
    }
    for suffix, heading, write in (
        ("md", "# Table VII.1", _markdown),
        ("tex", r"% Table VII.1. Needs \usepackage{booktabs}.", _latex),
    ):
        parts = [
            write(caption, [[cell.replace("-", "−") for cell in row] for row in table])
            for caption, table in tables.items()
        ]
        save_text("\n\n".join([heading, *parts]) + "\n", Path(folder) / f"table_vii_1.{suffix}")


def _by_cell(frame: pd.DataFrame, entry: str) -> Table:
    """The paper's layout: a column for each n, and a block of methods for each p."""
    table = [["p", "Method", *(f"n = {n:.0f}" for n in sorted(set(frame.n)))]]
    for p, block in frame.groupby("p"):
        label = str(Fraction(p).limit_denominator(100))
        for method, rows in block.groupby("method", sort=False):
            table.append([label, method, *map(entry.format, rows.sort_values("n").itertuples())])
            label = ""
    return table


def _alignment(table: Table) -> str:
    return "".join("l" if name in ("p", "Method", "Difference") else "r" for name in table[0])


def _markdown(caption: str, table: Table) -> str:
    rule = ["---" if side == "l" else "---:" for side in _alignment(table)]
    return "\n".join([f"{caption}.", "", *(f"| {' | '.join(row)} |" for row in (table[0], rule, *table[1:]))])


def _latex(caption: str, table: Table) -> str:
    header = [f"${name}$" if name == "p" or "=" in name else name for name in table[0]]
    lines = [" & ".join(header) + r" \\"]
    for i, row in enumerate(table[1:]):
        starts_block = i == 0 or (row[0] and table[0][0] == "p")
        # The paper's values go on a line of their own, or the table would be wider than a page.
        ours, _, papers = zip(*(cell.replace(" (", "\n(").partition("\n") for cell in row), strict=True)
        if starts_block:
            lines.append(r"\midrule")
        lines.append(" & ".join(ours) + r" \\")
        if any(papers):
            lines.append(" & ".join(papers) + r" \\[2pt]")
    text = "\n".join(
        [
            r"\begin{table*}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{caption.replace('G(n, p)', '$G(n, p)$')}.}}\medskip",
            rf"\begin{{tabular}}{{{_alignment(table)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )
    return text.replace(" ± ", r"\,$\pm$\,").replace("−", "$-$")
