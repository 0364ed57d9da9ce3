"""The EDAs on variables with r values in plain NumPy and float64, and the cGA's exact chain.

They keep the n × r frequencies themselves, and are written from the definitions alone.
"""

import itertools

import numpy as np
import plain
from scipy import sparse
from scipy.sparse.linalg import spsolve

FITNESS = {
    "OneMax": lambda x, r: (x == r - 1).sum(-1),
    "GOneMax": lambda x, r: x.sum(-1),
    "LeadingOnes": lambda x, r: plain.leading_ones(x == r - 1),
    "Flat": lambda x, r: 0 * x.sum(-1),
}


def clamped(p, border):
    r = p.shape[-1]
    lower = border / (r - 1)
    excess = np.clip(p, lower, 1 - border) - lower
    return lower + excess * (1 - r * lower) / excess.sum(-1, keepdims=True)


def simulate(algorithm, fitness, n, r, runs, iterations, border=0.0, sigma=0.0):
    """The final frequencies, and the evaluations until the optimum was first sampled (or all of them).

    The rules of `plain` see each value of each variable as a bit of its own.
    """
    (samples, update), rng, memory = algorithm, np.random.default_rng(1), {}
    p, hit = np.full((runs, n, r), 1 / r), np.full(runs, samples * iterations)
    for t in range(iterations):
        x = (rng.random((runs, samples, n, 1)) >= p[:, None, :, :-1].cumsum(-1)).sum(-1)
        optimal = (x == r - 1).all(-1)
        hit = np.where(optimal.any(1), np.minimum(hit, t * samples + optimal.argmax(1) + 1), hit)
        one_hot = np.eye(r)[x].reshape(runs, samples, -1)
        seen = fitness(x, r) + sigma * rng.standard_normal((runs, samples))
        p = clamped(update(p.reshape(runs, -1), one_hot, seen, memory).reshape(p.shape), border)
    return p, hit


def cga_chain(fitness, n, r, m, until_sampled=False):
    """The probability of success and the mean iterations, until it converges or also samples the optimum."""
    rows = np.unique(
        [np.bincount(urn, minlength=r) for urn in itertools.combinations_with_replacement(range(r), m)],
        axis=0,
    )
    states = np.array(list(itertools.product(rows, repeat=n)))
    digits = (m + 1) ** np.arange(n * r)[::-1].reshape(n, r)
    codes, variables = (states * digits).sum((1, 2)), np.arange(n)
    goes_on = (states.max(-1) < m).any(-1)
    moves, wins = sparse.csr_array((len(states),) * 2), np.zeros(len(states))
    individuals = np.array(list(itertools.product(range(r), repeat=n)))
    for x, y in itertools.product(individuals, repeat=2):
        chance = (states[:, variables, x] * states[:, variables, y] / m**2).prod(-1) * goes_on
        if until_sampled and max(x.min(), y.min()) == r - 1:
            wins += chance
            continue
        winner, loser = (x, y) if fitness(x, r) >= fitness(y, r) else (y, x)
        (sources,) = np.nonzero(chance)
        step = (digits[variables, winner] - digits[variables, loser]).sum()
        targets = np.searchsorted(codes, codes[sources] + step)
        moves += sparse.csr_array((chance[sources], (sources, targets)), shape=moves.shape)
    wins += (states[:, :, -1] == m).all(-1)
    solved = spsolve(sparse.eye_array(len(states), format="csr") - moves, np.stack([wins, goes_on], -1))
    return solved[(states == m // r).all((1, 2))][0]
