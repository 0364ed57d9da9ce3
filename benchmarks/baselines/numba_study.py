"""many_sizes.toml as a Numba script: python -m baselines.numba_study

It prints the mean evaluations until the optimum of each algorithm at the last n.
"""

import json

import numba
import numpy as np

from .numba_baselines import _mutate, _onemax, _uniform, flip_counts
from .numba_family import _sample

RUNS, SIZES, BUDGET = 100, range(20, 301, 20), 2_000_000
over_runs = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@over_runs
def eda(n, m, best, samples, seeds):
    """The cGA if `best` is 0, and otherwise UMDA."""
    runs, _, width = seeds.shape
    evaluations = np.zeros(runs, np.int64)
    for run in numba.prange(runs):
        states, x, f = seeds[run].copy(), np.zeros((samples, width), np.uint8), np.zeros(samples, np.int64)
        p, count = np.zeros(width, np.float32), np.zeros(width, np.int32)
        low, high, step, spent, is_hit = np.float32(1 / n), np.float32(1 - 1 / n), np.float32(1 / m), 0, False
        p[:n] = 0.5
        while spent < BUDGET and not is_hit:
            for s in range(samples):
                _sample(states, p, x[s])
                f[s] = _onemax(x[s])
                spent += not is_hit
                is_hit |= f[s] == n
            if best:
                count[:] = 0
                for s in np.argsort(-f)[:best]:
                    for i in range(width):
                        count[i] += x[s, i]
                for i in range(n):
                    p[i] = min(max(np.float32(count[i]) / best, low), high)
            else:
                signed = step if f[0] >= f[1] else -step
                for i in range(n):
                    p[i] = min(max(p[i] + signed * (np.float32(x[0, i]) - np.float32(x[1, i])), low), high)
        evaluations[run] = spent
    return evaluations


@over_runs
def one_plus_one(n, counts, seeds):
    evaluations = np.zeros(len(seeds), np.int64)
    for run in numba.prange(len(seeds)):
        state, x, flipped = seeds[run].copy(), np.zeros(-(-n // 64) * 64, np.uint8), np.zeros(33, np.uint64)
        _uniform(state, x, n)
        fitness, spent = _onemax(x), 1
        while spent < BUDGET and fitness < n:
            flips = _mutate(state, x, n, counts, flipped)
            child, spent = _onemax(x), spent + 1
            if child >= fitness:
                fitness = child
            else:
                for k in range(flips):
                    x[flipped[k]] ^= 1
        evaluations[run] = spent
    return evaluations


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for n in SIZES:
        m, seeds = np.sqrt(n) * np.log(n), random.integers(0, 2**32, (RUNS, 4, -(-n // 32) * 32), np.uint32)
        means = {
            "cga": eda(n, m, 0, 2, seeds).mean(),
            "umda": eda(n, m, round(m / 2), 2 * round(m / 2), seeds).mean(),
            "ea": one_plus_one(
                n, flip_counts(n, 1 / n), random.integers(0, 2**64, (RUNS, 1), np.uint64)
            ).mean(),
        }
    print(json.dumps(means))
