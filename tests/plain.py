"""The algorithms and problems in plain NumPy and float64, written from their definitions alone."""

import numpy as np


def onemax(x):
    return x.sum(-1)


def leading_ones(x):
    return x.cumprod(-1).sum(-1)


def jump(x, k):
    n, ones = x.shape[-1], x.sum(-1)
    return np.where((ones <= n - k) | (ones == n), k + ones, n - ones)


def cliff(x):
    n, ones = x.shape[-1], x.sum(-1)
    return np.where(ones <= 2 * n / 3, ones, ones - n / 3 + 0.5)


def deceptive_leading_blocks(x):
    pairs = x[..., 0::2] + x[..., 1::2]
    blocks = leading_ones(pairs == 2)
    following = np.take_along_axis(np.concatenate([pairs, pairs[..., :1]], -1), blocks[..., None], -1)[..., 0]
    return 2 * blocks + (following == 0)


def trap(x, k):
    ones = x.reshape(*x.shape[:-1], -1, k).sum(-1)
    return np.where(ones == k, k, k - 1 - ones).sum(-1)


def _tournaments(x, f):
    first_wins = (f[:, 0::2] >= f[:, 1::2])[..., None]
    return np.where(first_wins, x[:, 0::2], x[:, 1::2]), np.where(first_wins, x[:, 1::2], x[:, 0::2])


def cga(m):
    def update(p, x, f, memory):
        winner, loser = _tournaments(x, f)
        return np.round(p + (winner - loser)[:, 0] / m, 12)

    return 2, update


def tournament_pbil(alpha, count):
    return 2 * count, lambda p, x, f, memory: p + alpha * (_tournaments(x, f)[0].mean(1) - p)


def truncation_pbil(alpha, best, of):
    def update(p, x, f, memory):
        fittest = np.argsort(-f, axis=1, kind="stable")[:, :best, None]
        return p + alpha * (np.take_along_axis(x, fittest, 1).mean(1) - p)

    return of, update


def mmas(rho):
    def update(p, x, f, memory):
        replaces = f[:, 0] >= memory.get("f", -np.inf)
        memory["f"] = np.where(replaces, f[:, 0], memory.get("f", 0))
        memory["x"] = np.where(replaces[:, None], x[:, 0], memory.get("x", 0))
        return p + rho * (memory["x"] - p)

    return 1, update


def simulate(algorithm, fitness, n, runs, iterations, border=0.0, initial=0.5):
    """The final frequencies, and the evaluations until all ones was first sampled (or all of them)."""
    (samples, update), rng, memory = algorithm, np.random.default_rng(1), {}
    p, hit = np.full((runs, n), initial), np.full(runs, samples * iterations)
    for t in range(iterations):
        x = (rng.random((runs, samples, n)) < p[:, None]).astype(int)
        optimal = x.all(-1)
        hit = np.where(optimal.any(1), np.minimum(hit, t * samples + optimal.argmax(1) + 1), hit)
        p = np.clip(update(p, x, fitness(x), memory), border, 1 - border)
    return p, hit
