"""The r-valued cGA beside vectorised C, on the same cores: python benchmarks/values.py [--avx2] [--quick]

Both run on GOneMax until they sample the optimum or end their budget. The unit is the locus update a second:
n × the iterations that runs took, over the whole warm call. An argument such as 141,5 gives n and r.
"""

import math
import sys
import warnings

from timing import cap_at_avx2, compile_c, geometric_mean, machine, print_header, print_row, timed

import uedas_jax as ue
from uedas_jax.scheduler.cores import core_count

SIZES = [(n, r) for n in (37, 141, 370, 950) for r in (3, 7, 16)]


def compare(n, r, yardstick, seconds, repeats):
    """The best rate of each side. They take turns, so that a busy spell on the machine slows both."""
    m = r * round(0.5 * r * math.sqrt(n) * math.log(n))  # most runs succeed
    # C cannot tell that a run has converged elsewhere, and a whole run of the largest size takes seconds.
    budget = min(round(4 * m * math.sqrt(n)), 4_000_000 // n)
    trial = yardstick(n, r, m, budget, 8 * core_count())
    runs = math.ceil(trial["runs"] * seconds / trial["seconds"])

    def simulate():
        return ue.simulate(
            ue.CGA(m), ue.GOneMax(n, values=r), runs, stop="optimum", max_evaluations=2 * budget
        )

    simulate()
    ours, theirs = [], []
    for _ in range(repeats):
        results, taken = timed(simulate)
        ours.append(n * results.iterations.sum() / taken)
        theirs.append(yardstick(n, r, m, budget, max(runs // 3, 8))["locus_updates_per_second"])
    return f"n = {n}, r = {r}, m = {m}", runs, max(ours), max(theirs), max(ours) / max(theirs)


def main(arguments):
    if "--avx2" in arguments:
        cap_at_avx2()
    print(machine())
    warnings.simplefilter("ignore", ue.CutOffWarning)
    yardstick, quick = compile_c("rcga"), "--quick" in arguments
    sizes = [tuple(map(int, argument.split(","))) for argument in arguments if "," in argument] or SIZES
    print_header("case", "runs", "engine", "rcga.c", "ratio")
    ratios = []
    for n, r in sizes[: 1 if quick else None]:
        print_row(*(row := compare(n, r, yardstick, *((0.01, 1) if quick else (1, 2)))))
        ratios.append(row[-1])
    print_row("geometric mean", "", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    main(sys.argv[1:])
