"""Whole studies from a cold start: python benchmarks/studies.py [usual | loop | ALGORITHM:PROBLEM ...]

Every time is that of a new process with an empty compilation cache, unless it is called the second.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import machine, print_header, print_row, timed

HERE = Path(__file__).parent
SIZES = list(range(24, 289, 24))
SIZE, BORDERS = "sqrt(n) * log(n)", {"border": "1/n"}
ALGORITHMS = {
    "cga": {"name": "cga", "m": SIZE, **BORDERS},
    "pbil": {"name": "pbil", "alpha": f"1 / ({SIZE})", "tournaments": "log(n)", **BORDERS},
    "umda": {"name": "umda", "best": f"{SIZE} / 2", "of": "2 * best", **BORDERS},
    "mmas": {"name": "mmas", "rho": 0.1},
    "rls": {"name": "rls"},
    "ea": {"name": "ea", "parents": "log(n)", "offspring": "2 * parents"},
    "sigcga": {"name": "sigcga", "epsilon": 3},
    "smartrestart": {"name": "smartrestart", **BORDERS},
}
PROBLEMS = {
    **{
        name: {"name": name} for name in ("onemax", "leadingones", "binval", "dynamicbinval", "cliff", "flat")
    },
    "blocks": {"name": "deceptiveleadingblocks"},
    "jump": {"name": "jump", "k": "log(n) / 2"},
    "trap": {"name": "trap", "k": "n / 12"},
    "noisy": {"name": "onemax", "noise_sigma": 1, "flip_rate": 0.001},
}
PAIRS = [f"{name}:onemax" for name in ALGORITHMS] + [f"cga:{name}" for name in list(PROBLEMS)[1:]]

TWICE = """import sys, tempfile, time, uedas_jax as ue
for _ in range(2):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        ue.sweep(sys.argv[1], folder)
print(time.perf_counter() - began)
"""
LOOP = """import uedas_jax as ue
for n in {}:
    ue.simulate(ue.CGA(n**0.75, border="1/n"), ue.OneMax(n), 100)
"""


def cold(*arguments):
    """What a new Python prints, and its time."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        options = {"cwd": HERE, "env": environment, "stderr": subprocess.DEVNULL}
        return timed(lambda: subprocess.check_output([sys.executable, *map(str, arguments)], **options))


def usual():
    with tempfile.TemporaryDirectory() as folder:
        _, ours = cold("-m", "uedas_jax", "sweep", "many_sizes.toml", "--out", folder)
        summary = pd.read_csv(Path(folder, "summary.csv")).query("n == 300").set_index("algorithm")
    printed, theirs = cold("-m", "baselines.numba_study")
    for name, mean in json.loads(printed).items():
        assert abs(mean / summary.mean_evaluations[name] - 1) < 0.2, "the two do not run the same study"
    print_header("study", "command, s", "second, s", "Numba, s", "speed-up")
    print_row("many_sizes.toml", ours, float(cold("-c", TWICE, "many_sizes.toml")[0]), theirs, theirs / ours)


def swept(pair, sizes):
    algorithm, problem = pair.split(":")
    study = {"runs": 100, "max_evaluations": 20_000, "algorithm": ALGORITHMS[algorithm]}
    study["problem"] = PROBLEMS[problem] | {"n": sizes}
    with tempfile.TemporaryDirectory() as folder:
        return cold("-c", f"import uedas_jax as ue; ue.sweep({study}, {folder!r})")[1]


def main(names):
    print(machine())
    if "usual" in names:
        usual()
    print_header("study", "12 sizes, s", "largest, s", "ratio")
    for name in (name for name in names if name != "usual"):
        both = SIZES, SIZES[-1:]
        whole, largest = (cold("-c", LOOP.format(x))[1] if name == "loop" else swept(name, x) for x in both)
        print_row(name, whole, largest, whole / largest)


if __name__ == "__main__":
    main(sys.argv[1:] or ["usual", "loop", *PAIRS])
