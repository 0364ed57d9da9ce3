"""Every algorithm on every problem, beside Numba on the same cores: python benchmarks/family.py [NAME ...]

Both sides take the same fixed budget at n = 100 with borders 1/n, and look for the optimum as they go.
The unit is sampled bits a second. Names of algorithms or problems restrict the table; --quick shrinks it.
"""

import functools
import sys

import numpy as np
from baselines import numba_family
from timing import best_time, geometric_mean, machine, print_header, print_row

import uedas_jax as ue
from uedas_jax.scheduler.cores import core_count

N, K, EVALUATIONS = 100, 4, 5000
WEIGHTS = np.random.default_rng(0).integers(1, 100, N)
GRAPH = ue.random_graphs(N, 0.1, 1, seed=0)[0]
# The algorithm, and for Numba its rate and the number selected.
ALGORITHMS = {
    "cga": (ue.CGA(50, border="1/n"), 1 / 50, 1),
    "tournament": (ue.PBIL(0.1, ue.Tournament(5), border="1/n"), 0.1, 5),
    "truncation": (ue.PBIL(0.1, ue.Truncation(1, 10), border="1/n"), 0.1, 1),
    "umda": (ue.UMDA(25, 50, border="1/n"), 1.0, 25),
    "mmas": (ue.MMAS(0.1), 0.1, 1),
}
PROBLEMS = {
    "onemax": ue.OneMax(N),
    "binval": ue.BinVal(N),
    "linear": ue.Linear(WEIGHTS),
    "leadingones": ue.LeadingOnes(N),
    "jump": ue.Jump(N, K),
    "cliff": ue.Cliff(N),
    "deceptiveleadingblocks": ue.DeceptiveLeadingBlocks(N),
    "trap": ue.Trap(N, K),
    "flat": ue.Flat(N),
    "maxcut": ue.MaxCut(GRAPH, len(GRAPH.edges)),
    "gaussian": ue.GaussianNoise(ue.OneMax(N), 1),
    "flips": ue.BitFlipNoise(ue.OneMax(N), 0.01),
}


def numba_rate(algorithm_name, problem_name, runs):
    algorithm, rate, best = ALGORITHMS[algorithm_name]
    samples, width = algorithm.rule_for(N).samples, -(-N // 32) * 32
    weights = np.pad(2.0 ** np.arange(N) if problem_name == "binval" else WEIGHTS * 1.0, (0, width - N))
    seeds = np.random.default_rng(0).integers(0, 2**32, (runs, 4, width), np.uint32)
    kinds = numba_family.ALGORITHMS.index(algorithm_name), numba_family.PROBLEMS.index(problem_name)
    instance = N, K, weights, GRAPH.edges.astype(np.uint32)
    call = functools.partial(
        numba_family.best_values, *kinds, *instance, rate, best, samples, EVALUATIONS // samples, seeds
    )
    return runs * EVALUATIONS * N / best_time(call, 2)[1]


def main(arguments):
    print(machine())
    runs = 16 if "--quick" in arguments else (512 if "--short" in arguments else 8192) * core_count()
    algorithms, problems = (
        [name for name in names if name in arguments] or names for names in (ALGORITHMS, PROBLEMS)
    )
    print_header("algorithm and problem", "engine", "Numba", "ratio")
    ratios = []
    for algorithm_name in algorithms:
        for problem_name in problems:
            algorithm, problem = ALGORITHMS[algorithm_name][0], PROBLEMS[problem_name]
            call = functools.partial(
                ue.simulate, algorithm, problem, runs, stop="budget", max_evaluations=EVALUATIONS
            )
            rate = runs * EVALUATIONS * N / best_time(call, 2)[1]
            baseline = numba_rate(algorithm_name, problem_name, runs // 4)
            ratios.append(rate / baseline)
            print_row(f"{algorithm_name} {problem_name}", rate, baseline, ratios[-1])
    print_row("geometric mean", "", "", geometric_mean(ratios))
    print_row("least", "", "", min(ratios))


if __name__ == "__main__":
    main(sys.argv[1:])
