"""The engine against exact Markov chains and the C yardstick."""

import json
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from significance import LEVEL, Z, assert_mean, assert_rate

import uedas_jax as ue

ROOT = Path(__file__).parents[2]
REFERENCE = json.loads((ROOT / "tests/reference/eda.json").read_text())
CHAINS = defaultdict(list)
for name, n, m, success, iterations, *_ in REFERENCE["cga_exact"]["rows"]:
    CHAINS[name, n].append((m, success, iterations))

PROBLEMS = {
    "onemax": ue.OneMax,
    "binval": ue.BinVal,
    "leadingones": ue.LeadingOnes,
    "two_sum_plus_prod": lambda n: ue.Custom(lambda x: 2 * x.sum() + x.prod(), n, optimum=2 * n + 1),
    "linear_1_1_2": lambda n: ue.Linear([1, 1, 2]),
    "linear_1_2_3": lambda n: ue.Linear([0.1, 0.2, 0.3]),
}


@pytest.mark.parametrize(("name", "n"), CHAINS)
def test_the_cga_follows_its_exact_chain(name, n):
    problem, chains = PROBLEMS[name](n), CHAINS[name, n]
    results = ue.simulate_cells([ue.Cell(ue.CGA(m), problem, 200_000, seed=m) for m, *_ in chains])
    for runs, (_, success, iterations) in zip(results, chains, strict=True):
        assert_rate(runs.success.sum(), len(runs), success)
        assert_mean(runs.iterations, iterations)
        assert np.array_equal(runs.evaluations, 2 * runs.iterations)


def test_pbil_with_alpha_one_copies_its_first_winner():
    runs = ue.simulate(ue.PBIL(1, ue.Tournament(1)), ue.OneMax(3), 200_000)
    assert_rate(runs.success.sum(), len(runs), 2**-2 - 4**-3)
    assert (runs.iterations == 1).all()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("algorithm", "arguments"), [(ue.CGA(36), "cga 100 36"), (ue.PBIL(0.13), "pbil 100 0.13 5")]
)
@pytest.mark.slow
def test_the_engine_agrees_with_the_c_yardstick(tmp_path, algorithm, arguments):
    count, program = 20_000, tmp_path / "eda"
    subprocess.run(
        ["cc", "-O3", "-march=native", "-fopenmp", ROOT / "benchmarks/baselines/eda.c", "-o", program],
        check=True,
    )
    theirs = json.loads(subprocess.check_output([program, *arguments.split(), str(count)]))
    ours = ue.simulate(algorithm, ue.OneMax(100), count)
    successes = np.array([ours.success.sum(), round(theirs["success_rate"] * count)])
    assert stats.fisher_exact([successes, count - successes]).pvalue > LEVEL
    error = np.sqrt((ours.iterations.var() + theirs["var_iterations"]) / count)
    assert abs(ours.iterations.mean() - theirs["mean_iterations"]) < Z * error
