"""What measures and `stop_when` cost the cGA on OneMax: its speed with them, as a share of that without."""

import math
import warnings

import numpy as np
from timing import machine, print_header, print_row, timed

import uedas_jax as ue

SIZES = (30, 100, 1000)
BITS = 3 * 10**9  # sampled in one timed call
REPEATS = 15


def potential(run):
    return (1 - run.p).sum()


def is_lost(run):
    return run.p.min() < 1e-9


def has_drifted(run):
    return (abs(run.p - 0.5) > 0.5).any()


def requests(iterations):
    curve = ue.Measure(potential, at=range(0, iterations, iterations // 100))
    return {
        "100 checkpoints": {"record": ue.Record(measures={"curve": curve})},
        "stop_when p.min()": {"stop_when": is_lost},
        "stop_when abs().any()": {"stop_when": has_drifted},
        'over="max"': {"record": ue.Record(measures={"peak": ue.Measure(potential, over="max")})},
    }


def shares(algorithm, n, iterations=10_000):
    """The calls take turns, so that a change in the machine's load hits them alike."""
    runs, calls = BITS // (2 * n * iterations) // 64 * 64 + 64, [{}, *requests(iterations).values()]
    seconds = np.full(len(calls), math.inf)
    for _ in range(1 + REPEATS):
        for i, extra in enumerate(calls):
            arguments = {"max_evaluations": 2 * iterations} | extra
            results, time = timed(lambda: ue.simulate(algorithm, ue.OneMax(n), runs, **arguments))  # noqa: B023
            seconds[i] = min(seconds[i], time / results.iterations.sum())
    return 1e9 * seconds[0], *(seconds[0] / seconds[1:])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ue.CutOffWarning)
    print(machine())
    print_header("cGA, m = 2,000", "ns an iteration", *requests(100))
    for border in ("1/n", None):
        for n in SIZES:
            print_row(f"n = {n:,}, border {border}", *shares(ue.CGA(2000, border=border), n))
