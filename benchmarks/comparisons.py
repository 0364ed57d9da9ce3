"""The algorithms that EDAs are compared with, beside Numba on the same cores.

    python benchmarks/comparisons.py [NAME ...] [n=50] [runs=30] [scale=1] [avx2] [check]

Both sides take the same fixed budget, on OneMax unless the name says otherwise, and look for the optimum as
they go. The unit is evaluations a second. Numba's time is proportional to its runs, so it makes at most 500.
`check` adds the mean best fitness of each side, which shows that they do the same work.
"""

import functools
import sys

import timing

if "avx2" in sys.argv:
    timing.cap_at_avx2()

import numpy as np
from baselines import numba_baselines as peer
from timing import geometric_mean, machine, print_header, print_row, timed

import uedas_jax as ue

NUMBA_RUNS = 500


def mutating(loop, *arguments, one_flip=False):
    def run(n, runs, evaluations):
        counts = peer.flip_counts(n, 1 / n)[: 0 if one_flip else None]
        return loop(
            n,
            counts,
            *arguments,
            evaluations,
            np.random.default_rng(0).integers(0, 2**64, (runs, 1, 1), np.uint64),
        )

    return run


def sampling(loop, *arguments):
    def run(n, runs, evaluations):
        return loop(n, *arguments, evaluations, seeds(runs, -(-n // 32) * 32))

    return run


@functools.cache
def seeds(runs, width):
    return np.random.default_rng(0).integers(0, 2**32, (runs, 4, width), np.uint32)


# The algorithm, its peer, and the evaluations of all runs together at n = 50 and at n = 2,000.
CASES = {
    "rls": (ue.RLS(), mutating(peer.one_plus_one, one_flip=True), 4e7, 1.2e7),
    "1+1": (ue.EA(), mutating(peer.one_plus_one), 2e7, 1e7),
    "10+1": (ue.EA(10), mutating(peer.population, 10, 1, False), 1e7, 5e6),
    "5,20": (ue.EA(5, 20, comma=True), mutating(peer.population, 5, 20, True), 1.5e7, 1e7),
    "sigcga": (ue.SigCGA(), sampling(peer.sig_cga, 13.0), 2e6, 5e4),
    "smartrestart": (
        ue.SmartRestart(ue.CGA(2, border="1/n")),
        sampling(peer.cga, 2.0, 2.0, 8.0, False),
        2e7,
        1e6,
    ),
    "dynamicbinval": (ue.CGA(50, border="1/n"), sampling(peer.cga, 50.0, 1.0, 1e12, True), 2e7, 1e6),
    "umda": (ue.UMDA(1400, 38_000, border="1/n"), sampling(peer.umda, 1400, 38_000), 1.5e7, 2e6),
}


def least_time(call):
    """Of three, since a new size may begin on a shared program before it compiles its own."""
    return min((timed(call) for _ in range(3)), key=lambda pair: pair[1])


def compare(name, n, runs, scale):
    algorithm, loop, *totals = CASES[name]
    problem = ue.DynamicBinVal(n) if name == "dynamicbinval" else ue.OneMax(n)
    samples, peer_runs = algorithm.rule_for(n).samples, min(runs, NUMBA_RUNS)
    evaluations = max(round(scale * totals[n > 300] / runs / samples), 1 if name == "umda" else 50) * samples
    simulate = functools.partial(ue.simulate, algorithm, problem, stop="budget")
    simulate(runs, max_evaluations=1)  # these compile
    loop(n, 1, 0)
    _, seconds = least_time(lambda: simulate(runs, max_evaluations=evaluations))
    highest, peer_seconds = least_time(lambda: loop(n, peer_runs, evaluations))
    ours, theirs = runs * evaluations / seconds, peer_runs * evaluations / peer_seconds
    checked = []
    if "check" in sys.argv:
        runs = simulate(min(runs, peer_runs), max_evaluations=evaluations, record=ue.Record(best=True))
        checked = [f"{values.mean():.1f}" for values in (runs.best_fitness, highest)]
    return evaluations, ours, theirs, ours / theirs, *checked


def main(arguments):
    print(machine())
    given = dict(argument.split("=") for argument in arguments if "=" in argument)
    lengths, counts = (
        [int(given[key])] if key in given else usual
        for key, usual in (("n", (50, 2000)), ("runs", (30, 10_000)))
    )
    print_header(
        "algorithm, n, runs",
        "budget",
        "engine",
        "Numba",
        "ratio",
        *["best", "Numba's"] * ("check" in arguments),
    )
    ratios = []
    for name in [name for name in CASES if name in arguments] or CASES:
        for n in lengths:
            # One iteration of 10,000 such runs would take minutes.
            for runs in [runs for runs in counts if name != "umda" or runs < 1000]:
                row = compare(name, n, runs, float(given.get("scale", 1)))
                print_row(f"{name}, {n:,}, {runs:,}", *row)
                ratios.append(row[3])
    print_row("geometric mean", "", "", "", geometric_mean(ratios))
    print_row("least", "", "", "", min(ratios))


if __name__ == "__main__":
    main(sys.argv[1:])
