"""Users' own algorithms beside the built-in ones: python benchmarks/own_code.py [--avx2]

The unit is the evaluated bit a second, over the whole warm call. All have borders and run on OneMax.
"""

import sys
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from timing import best_time, cap_at_avx2, machine, print_header, print_row

import uedas_jax as ue


@dataclass(frozen=True)
class MyCGA(ue.EDA):
    m: float
    samples = 2

    def update(self, p, memory, x, fitness, key):
        step = jnp.where(fitness[0] >= fitness[1], 1, -1) * (x[0] - x[1])
        return p + step / self.m, memory


@dataclass(frozen=True)
class ClippedCGA(MyCGA):
    def update(self, p, memory, x, fitness, key):
        return jnp.clip(super().update(p, memory, x, fitness, key)[0], 0, 1), memory


@dataclass(frozen=True)
class MyPBIL(ue.EDA):
    alpha: float
    samples = 10

    def update(self, p, memory, x, fitness, key):
        return p + self.alpha * (x[fitness.argmax()] - p), memory


@dataclass(frozen=True)
class MyUMDA(ue.EDA):
    samples = 50

    def update(self, p, memory, x, fitness, key):
        return x[jnp.argsort(-fitness)[:25]].mean(0), memory


# The name, the two algorithms, n and the runs
CASES = (
    ("cGA, n = 20", partial(MyCGA, 16), partial(ue.CGA, 16), 20, 1_000_000),
    ("cGA, n = 100", partial(MyCGA, 46), partial(ue.CGA, 46), 100, 60_000),
    ("cGA, n = 1,000", partial(MyCGA, 200), partial(ue.CGA, 200), 1000, 512),
    ("cGA with a clip, n = 100", partial(ClippedCGA, 46), partial(ue.CGA, 46), 100, 60_000),
    (
        "PBIL, 1 of 10, n = 100",
        partial(MyPBIL, 0.1),
        partial(ue.PBIL, 0.1, ue.Truncation(1, 10)),
        100,
        30_000,
    ),
    ("UMDA, 25 of 50, n = 100", MyUMDA, partial(ue.UMDA, 25, 50), 100, 15_000),
)


def rate(algorithm, problem, runs):
    results, seconds, _ = best_time(partial(ue.simulate, algorithm(border="1/n"), problem, runs), 2)
    return problem.n * results.evaluations.sum() / seconds


def main():
    print(machine())
    print_header("case", "ue.EDA", "built-in", "time ratio")
    for name, own, built_in, n, runs in CASES:
        ours, theirs = (rate(algorithm, ue.OneMax(n), runs) for algorithm in (own, built_in))
        print_row(name, ours, theirs, theirs / ours)
    plain = ue.Custom(lambda x: x.sum(), 100, optimum=100, python=True)
    print(f"\npython=True: {1e6 * plain.n / rate(partial(ue.CGA, 46), plain, 128):.2g} µs an evaluation")


if __name__ == "__main__":
    if "--avx2" in sys.argv:
        cap_at_avx2()
    main()
