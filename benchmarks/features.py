"""Every public feature at sizes that nothing was tuned to: python benchmarks/features.py [PART ...]

shapes      `simulate` beside eda.c for odd n, few runs and odd λ: latency, then calls of a second or more
growth      each Python feature in a fresh process, cold and warm, at its usual size and at ten times the work
            (Linux only)
commands    each command with an empty compilation cache, and again
stragglers  a batch in which 5% of the runs are a thousand times longer than the rest
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import best_time, compile_c, machine, print_header, print_row, timed

import uedas_jax as ue

# n, runs, and m for the cGA or (alpha, λ) for PBIL
SHORT_CALLS = (
    *((n, runs, m) for n, m in ((7, 8), (33, 22), (257, 84)) for runs in (1, 10, 1001)),
    *((5000, runs, 20) for runs in (1, 10)),
    (100_000, 1, 4),
    *((33, runs, (0.1, tournaments)) for tournaments in (1, 7, 64) for runs in (1, 1001)),
)
LONG_CALLS = (
    (7, 4_000_001, 8),
    (33, 500_001, 22),
    (257, 15_001, 84),
    (257, 1001, 1002),
    (5000, 1001, 20),
    (5000, 10, 1002),
    (5000, 1, 6002),
    (100_000, 1001, 2),
    (100_000, 10, 22),
    (100_000, 1, 102),
    (257, 10, 30_002),
    (33, 1, 500_002),
    (257, 3001, (0.02, 1)),
    (257, 5001, (0.05, 7)),
    (33, 100_001, (0.3, 64)),
    (5000, 10, (0.005, 7)),
    (100_000, 1, (0.05, 7)),
)


def shapes():
    yardstick = compile_c("eda")
    for calls in (SHORT_CALLS, LONG_CALLS):
        print_header("call", "cold, s", "warm, s", "eda.c, s", "speed-up", first_width=48)
        for n, runs, size in calls:
            is_pbil = isinstance(size, tuple)
            algorithm = ue.PBIL(size[0], ue.Tournament(size[1])) if is_pbil else ue.CGA(size)
            results, warm, cold = best_time(partial(ue.simulate, algorithm, ue.OneMax(n), runs), 2)
            c_runs = runs if runs < 1000 or calls is SHORT_CALLS else runs // 4
            theirs = yardstick(*(("pbil", n, *size) if is_pbil else ("cga", n, size)), c_runs)
            # Its time for the same number of iterations.
            c_seconds = n * results.iterations.sum() / theirs["locus_updates_per_second"]
            name = f"PBIL, α = {size[0]}, λ = {size[1]}" if is_pbil else f"cGA, m = {size:,}"
            print_row(
                f"{name}, n = {n:,} × {runs:,}", cold, warm, c_seconds, c_seconds / warm, first_width=48
            )


def _sparse_graph(n):
    return ue.random_graphs(n, 10 / n, seed=1)[0]


def _graph_file(n, path):
    graph = _sparse_graph(n)
    np.savetxt(
        path,
        np.column_stack([graph.edges + 1, graph.weights]),
        "%d",
        header=f"{n} {len(graph.edges)}",
        comments="",
    )
    return path


def _sweep(cells):
    study = {
        "runs": 1001,
        "problem": {"name": "onemax", "n": 33},
        "algorithm": {"name": "pbil", "alpha": list(np.linspace(0.2, 0.3, cells))},
    }
    ue.sweep(study, tempfile.mkdtemp(dir="."))


def _budgeted(n):
    ue.simulate(ue.CGA(84), ue.OneMax(n), 128, stop="budget", max_evaluations=2000)


def _recorded(runs):
    record = ue.Record(frequencies_at=range(0, 500, 10), best_at=range(1, 999, 20))
    ue.simulate(ue.CGA(84), ue.OneMax(33), runs, record=record)


# Each gives, for a scale of 1 or 10, a function and its arguments.
FEATURES = {
    "simulate, 100,001 runs": lambda k: (ue.simulate, ue.CGA(22), ue.OneMax(33), 100_001 * k),
    "simulate, n = 10,001": lambda k: (_budgeted, 10_001 * k),
    "recording, 1,001 runs": lambda k: (_recorded, 1001 * k),
    "sweep, 33 cells": lambda k: (_sweep, 33 * k),
    "calibrate, n = 33 (105)": lambda k: (ue.calibrate, ue.CGA(2), ue.OneMax(33 if k == 1 else 105)),
    "lower_bound, BinVal(100,000)": lambda k: (ue.lower_bound, ue.CGA(84), ue.BinVal(100_000 * k)),
    "exact, m = 4, n = 12 (17)": lambda k: (ue.exact, ue.CGA(4), ue.OneMax(12 if k == 1 else 17)),
    "estimate_rare, 64 islands": lambda k: (
        partial(ue.estimate_rare, islands=64 * k),
        ue.CGA(4),
        ue.OneMax(33),
    ),
    "random_graphs, 10,001 of n = 33": lambda k: (ue.random_graphs, 33, 0.2, 10_001 * k),
    "flow, 1,001 graphs": lambda k: (ue.flow, ue.random_graphs(33, 0.2, 1001 * k)),
    "network, 1,001 graphs": lambda k: (ue.network, ue.random_graphs(33, 0.2, 1001 * k)),
    "finite_system, population 1,001": lambda k: (ue.finite_system, _sparse_graph(33), 1001 * k, 100, 2, 10),
    "read_graph, 100,000 edges": lambda k: (ue.read_graph, _graph_file(20_000 * k, "graph.txt")),
    "solve_maxcut, 25,000 edges": lambda k: (partial(ue.solve_maxcut, steps=300), _sparse_graph(5000 * k)),
    "maxcut_bound, 1,285 edges": lambda k: (ue.maxcut_bound, _sparse_graph(257 * k)),
}


def measure_feature(name, scale):
    _, warm, cold = best_time(partial(*FEATURES[name](int(scale))), 2)
    # getrusage would report the parent's peak if that is higher.
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 2**10
    print(json.dumps([cold, warm, round(peak)]))


def growth():
    print_header("feature", "cold, s", "warm, s", "peak, MiB", "×10: warm, s", "×10: MiB")
    for name in FEATURES:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, Path(__file__).resolve(), "--feature", name]
            usual, larger = (
                json.loads(subprocess.check_output([*command, k], cwd=folder)) for k in ("1", "10")
            )
        print_row(name, *usual, *larger[1:])


COMMANDS = (
    "--help",
    "bound cga --n 257 --m 84",
    "size pbil --n 257",
    "run cga --n 33 --m 22 --runs 10",
    "run umda --problem jump --n 33 --k 2 --best 7 --of 33 --border 1/n --runs 1001",
    "run cga --n 257 --m 84 --runs 100001",
    "calibrate cga --n 33",
    "sweep study.toml --out results",
    "plot results",
    "export results --format csv --out runs{attempt}.csv",
    "maxcut graph.txt",
    "reproduce",
)


def commands():
    print_header("uedas …", "first, s", "again, s", first_width=48)
    with tempfile.TemporaryDirectory() as folder:
        study = (
            "runs = 1001\n[problem]\nname = 'onemax'\nn = 33\n[algorithm]\nname = 'cga'\nm = [10, 22, 84]\n"
        )
        Path(folder, "study.toml").write_text(study)
        _graph_file(5000, Path(folder, "graph.txt"))

        def seconds(*arguments):
            cache = {
                "JAX_COMPILATION_CACHE_DIR": f"{folder}/cache",
                "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            }
            options = {"cwd": folder, "env": os.environ | cache, "check": True, "capture_output": True}
            return timed(lambda: subprocess.run([sys.executable, *arguments], **options))[1]

        print_row(
            "(python -c 'import jax')", *(seconds("-c", "import jax") for _ in range(2)), first_width=48
        )
        for command in COMMANDS:
            times = (
                seconds("-m", "uedas_jax", *command.format(attempt=attempt).split()) for attempt in range(2)
            )
            print_row(command.format(attempt=""), *times, first_width=48)


def stragglers():
    """The mixed batch has enough long runs to fill every slot twenty times."""
    from uedas_jax.scheduler.cores import core_count

    def seconds_an_iteration(budgets, runs):
        cells = [
            ue.Cell(
                ue.CGA(50, border="1/n"), ue.OneMax(100), runs, seed, stop="budget", max_evaluations=budget
            )
            for seed, budget in enumerate(budgets)
        ]
        results, warm, _ = best_time(lambda: ue.simulate_cells(cells), 2)
        return warm / sum(runs.iterations.sum() for runs in results)

    long_runs = 20 * 1024 * core_count()
    mixed = seconds_an_iteration(([10] * 19 + [10_000]) * 20, long_runs // 20)
    uniform = seconds_an_iteration([10_000], long_runs // 4)
    print(f"\nThe mixed batch costs {mixed / uniform:.2f} times its useful work.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--feature"]:
        measure_feature(*sys.argv[2:])
    else:
        print(machine())
        for part in (shapes, growth, commands, stragglers):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
