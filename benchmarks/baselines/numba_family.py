"""The bordered algorithms as careful Numba loops: one generator a locus so that sampling vectorises,
no allocation inside the loop, and runs spread over all cores."""

import numba
import numpy as np

PROBLEMS = (
    *("onemax", "binval", "linear", "leadingones", "jump", "cliff", "deceptiveleadingblocks", "trap"),
    *("flat", "maxcut", "gaussian", "flips"),
)
ALGORITHMS = "cga", "tournament", "truncation", "umda", "mmas"
U = np.uint32
# Without reference counting, which would cost more than the sampling.
jit = numba.njit(fastmath=True, error_model="numpy", _nrt=False)


@jit
def _sample(state, p, x):
    """xoshiro128++ in each column of `state`."""
    s0, s1, s2, s3 = state[0], state[1], state[2], state[3]
    for i in range(len(p)):
        a, b, d = s0[i], s1[i], s3[i]
        c, r = U(s2[i] ^ a), U(a + d)
        r = U(U(U(r << U(7)) | U(r >> U(25))) + a)
        d = U(d ^ b)
        s0[i], s1[i], s2[i], s3[i] = a ^ d, b ^ c, c ^ U(b << U(9)), U(d << U(11)) | U(d >> U(21))
        x[i] = np.float32(np.int32(r >> U(8))) * np.float32(2**-24) < p[i]


@jit
def _ones(x):
    total = np.int32(0)
    for i in range(len(x)):
        total = np.int32(total + x[i])
    return total


@jit
def _fitness(problem, x, n, k, weights, edges, state, flip_rates, flips):
    if problem == 0:
        return float(_ones(x))
    if problem in (1, 2):  # BinVal's floating-point weights are inexact, which only helps the baseline
        total = 0.0
        for i in range(len(x)):
            total += weights[i] * x[i]
        return total
    if problem == 3:
        i = 0
        while i < n and x[i]:
            i += 1
        return float(i)
    if problem == 4:
        ones = _ones(x)
        return float(k + ones if ones <= n - k or ones == n else n - ones)
    if problem == 5:
        ones = _ones(x)
        return ones if 3 * ones <= 2 * n else ones - n / 3 + 0.5
    if problem == 6:
        i = 0
        while i < n and x[i] & x[i + 1]:
            i += 2
        return float(i + (i < n and x[i] | x[i + 1] == 0))
    if problem == 7:
        worth = 0
        for start in range(0, n, k):
            ones = 0
            for i in range(k):
                ones += x[U(start + i)]
            worth += k if ones == k else k - 1 - ones
        return float(worth)
    if problem == 9:
        cut = 0
        for e in range(len(edges)):
            cut += x[edges[e, 0]] ^ x[edges[e, 1]]
        return float(cut)
    if problem == 10:
        return _ones(x) + np.random.standard_normal()
    if problem == 11:
        _sample(state, flip_rates, flips)
        total = np.int32(0)
        for i in range(len(x)):
            total = np.int32(total + (x[i] ^ flips[i]))
        return float(total)
    return 0.0


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def best_values(algorithm, problem, n, k, weights, edges, rate, best, samples, iterations, seeds):
    """The highest fitness that each run saw. `seeds` is uint32[runs, 4, n padded to a multiple of 32]."""
    runs, _, width = seeds.shape
    highest = np.full(runs, -np.inf)
    rate, low, high = np.float32(rate), np.float32(1 / n), np.float32(1 - 1 / n)
    for run in numba.prange(runs):
        state, x, f = seeds[run].copy(), np.zeros((samples, width), np.int32), np.zeros(samples)
        p, flip_rates = np.zeros(width, np.float32), np.zeros(width, np.float32)
        floor, count, flips = (
            np.zeros(width, np.float32),
            np.zeros(width, np.int32),
            np.zeros(width, np.int32),
        )
        p[:n], floor[:n], flip_rates[:n] = 0.5, low, 0.01
        ordered, top = np.zeros(samples), -np.inf
        for _ in range(iterations):
            top_before = top
            for s in range(samples):
                _sample(state, p, x[s])
                f[s] = _fitness(problem, x[s], n, k, weights, edges, state, flip_rates, flips)
                top = max(top, f[s])
            if algorithm == 0:
                step = rate if f[0] >= f[1] else -rate
                for i in range(width):
                    p[i] = min(max(p[i] + step * np.float32(np.int32(x[0, i] - x[1, i])), floor[i]), high)
                continue
            if algorithm == 4:
                if f[0] >= top_before:
                    for i in range(width):
                        count[i] = x[0, i]
            else:
                count[:] = 0
                for s in range(samples):
                    if algorithm == 1:
                        ordered[s] = (f[s] >= f[s + 1]) if s % 2 == 0 else (f[s] > f[s - 1])
                    else:
                        rank = 0
                        for other in range(samples):
                            rank += (f[other] > f[s]) | ((f[other] == f[s]) & (other < s))
                        ordered[s] = rank < best
                    if ordered[s]:
                        for i in range(width):
                            count[i] += x[s, i]
            share = np.float32(1 / best)
            for i in range(width):
                p[i] = min(max(p[i] + rate * (np.float32(count[i]) * share - p[i]), floor[i]), high)
        highest[run] = top
    return highest
