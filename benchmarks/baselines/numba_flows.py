"""The flows on unweighted graphs as careful Numba loops: one flow at a time on each core.

Each gene size has its own loop, over contiguous genes and whole vectors. Small graphs have a dense matrix in
float32. Large ones need float64, and have neighbour lists without weights.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from uedas_jax.scheduler.cores import core_count

FLOOR = 1e-30  # keeps denormals, which are slow, out of the loop
compiled = numba.njit(fastmath=True, nogil=True, error_model="numpy")


class Dense:
    real = np.float32

    @compiled
    def build(size, rows, places):
        weights = np.zeros((-(-rows // 4) * 4, size), np.float32)
        for u, v in places:
            weights[u, v] = weights[v, u] = 1
        return weights

    @compiled
    def product(weights, spins, fields):
        """Four rows at a time."""
        fields[:] = 0
        for j in range(0, len(weights), 4):
            a, b, c, d = spins[j], spins[j + 1], spins[j + 2], spins[j + 3]
            for i in range(len(fields)):
                fields[i] += (
                    a * weights[j, i] + b * weights[j + 1, i] + c * weights[j + 2, i] + d * weights[j + 3, i]
                )

    @compiled
    def field(weights, spins, i):
        return (weights[i] * spins).sum()


class Sparse:
    real = np.float64

    @compiled
    def build(size, rows, places):
        # Unsigned indices need no test for a negative one.
        offsets, neighbours = np.zeros(size + 1, np.uint32), np.empty(places.size, np.uint32)
        offsets[1:] = np.cumsum(np.bincount(places.ravel(), minlength=size))
        free = offsets.copy()
        for u, v in places:
            neighbours[free[u]], neighbours[free[v]] = v, u
            free[u] += 1
            free[v] += 1
        return offsets, neighbours

    @compiled
    def product(lists, spins, fields):
        offsets, neighbours = lists
        for i in range(len(fields)):
            total = 0.0
            for entry in range(offsets[i], offsets[i + 1]):
                total += spins[neighbours[entry]]
            fields[i] = total

    @compiled
    def field(lists, spins, i):
        offsets, neighbours = lists
        return spins[neighbours[offsets[i] : offsets[i + 1]]].sum()


def loops(matrix):
    F, build, product, field = matrix.real, matrix.build, matrix.product, matrix.field

    @compiled
    def one_bit_flow(n, edges, max_steps, rng):
        size = -(-n // 16) * 16
        weights = build(size, n, edges)
        one = (0.5 + rng.uniform(-0.01, 0.01, size)).astype(F)
        zero, fields = 1 - one, np.empty(size, F)
        spins = one - zero
        for steps in range(max_steps + 1):  # noqa: B007
            product(weights, spins, fields)
            mean, gap = F(len(edges) / 2), F(0)
            for i in range(size):
                mean -= F(0.25) * spins[i] * fields[i]
                gap += F(0.5) * (abs(fields[i]) + spins[i] * fields[i])
            if gap <= F(0.01):
                break
            rate = F(1) / mean
            for i in range(size):
                a, b = zero[i], one[i]
                move, drift = rate * a * b * fields[i], F(1) - (a + b)
                zero[i], one[i] = max(a + (move + a * drift), F(FLOOR)), max(b + (b * drift - move), F(FLOOR))
                spins[i] = one[i] - zero[i]
        for i in range(n):
            spins[i] = -1 if field(weights, spins, i) >= 0 else 1
        return (spins[edges[:, 0]] != spins[edges[:, 1]]).sum(), steps

    @compiled
    def two_bit_flow(n, edges, max_steps, rng):
        genes = -(-n // 32) * 16
        # The first bits of all genes, then the second bits, so that every loop is over contiguous genes.
        places = edges % 2 * genes + edges // 2
        inner, is_inside = np.zeros(genes, F), places[:, 1] == places[:, 0] + genes
        inner[places[is_inside, 0]] = 0.5
        weights = build(2 * genes, 2 * genes, places[~is_inside])
        psi = (0.25 + rng.uniform(-0.01, 0.01, (4, genes))).astype(F)
        psi[0] = 1 - psi[1:].sum(axis=0)
        p0, p1, p2, p3 = psi[0], psi[1], psi[2], psi[3]
        spins, fields = np.concatenate((p2 + p3 - p0 - p1, p1 + p3 - p0 - p2)), np.empty(2 * genes, F)
        s, t, g, h = spins[:genes], spins[genes:], fields[:genes], fields[genes:]
        for steps in range(max_steps + 1):  # noqa: B007
            product(weights, spins, fields)
            mean, gap = F(len(edges) / 2), F(0)
            for k in range(genes):
                within, across = inner[k] * (p1[k] + p2[k] - p0[k] - p3[k]), s[k] * g[k] + t[k] * h[k]
                best = max(F(0.5) * abs(g[k] + h[k]) - inner[k], F(0.5) * abs(g[k] - h[k]) + inner[k])
                mean += within - F(0.25) * across
                gap += best - within + F(0.5) * across
            if gap <= F(0.01):
                break
            rate = F(1) / mean
            for k in range(genes):
                a, b, c, d, e = p0[k], p1[k], p2[k], p3[k], inner[k]
                both, apart = F(0.5) * (g[k] + h[k]), F(0.5) * (g[k] - h[k])
                u0, u1, u2, u3 = both - e, apart + e, e - apart, -both - e
                base = F(1) - (a + b + c + d) - rate * (a * u0 + b * u1 + c * u2 + d * u3)
                p0[k], p1[k] = (
                    max(a + a * (base + rate * u0), F(FLOOR)),
                    max(b + b * (base + rate * u1), F(FLOOR)),
                )
                p2[k], p3[k] = (
                    max(c + c * (base + rate * u2), F(FLOOR)),
                    max(d + d * (base + rate * u3), F(FLOOR)),
                )
            for k in range(genes):
                s[k], t[k] = p2[k] + p3[k] - p0[k] - p1[k], p1[k] + p3[k] - p0[k] - p2[k]
        for k in range(genes):
            first, second = field(weights, spins, k), field(weights, spins, genes + k)
            differ = abs(first - second) + 2 * inner[k] > abs(first + second) - 2 * inner[k]
            s[k] = -1 if (first - second if differ else first + second) >= 0 else 1
            t[k] = -s[k] if differ else s[k]
        return (spins[places[:, 0]] != spins[places[:, 1]]).sum(), steps

    return one_bit_flow, two_bit_flow


DENSE, SPARSE = loops(Dense), loops(Sparse)


def flows(graphs, gene_size, starts, max_steps):
    """The cuts and the steps."""
    one_flow, cores = (DENSE if graphs[0].n <= 128 else SPARSE)[gene_size - 1], core_count()
    queue = iter(graphs * starts)

    def work(core):
        rng = np.random.default_rng(core)
        return [one_flow(graph.n, graph.edges, max_steps, rng) for graph in queue]

    with ThreadPoolExecutor(cores) as pool:
        return np.array([result for share in pool.map(work, range(cores)) for result in share]).T
