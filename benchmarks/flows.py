"""Times the flows beside careful Numba loops, on the same graphs and cores.

    python benchmarks/flows.py [--avx2] [--quick] [--seed S]                the graphs of Table VII.1
    python benchmarks/flows.py [--avx2] [--starts N] [--steps N] FILES     large unweighted graphs

Both sides go from edge lists to rounded cuts under the same stopping rule. Their starts differ and step
counts are heavy-tailed, so the unit is the step of one flow. Numba has a process of its own, without JAX.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from timing import cap_at_avx2, machine, print_header, print_row, timed

import uedas_jax as ue


def our_flows(graphs, gene_size, starts, max_steps):
    flows, seconds = timed(lambda: ue.flow(graphs, gene_size, starts, max_steps=max_steps))
    return (flows.cuts, flows.steps), seconds


def numba_flows(*arguments):
    from baselines.numba_flows import flows

    return timed(lambda: flows(*arguments))


def compare(peer, name, graphs, starts, max_steps, repetitions):
    def take_turns(*arguments):
        """So that a busy spell slows both."""
        return our_flows(graphs, *arguments), peer.submit(numba_flows, graphs, *arguments).result()

    seconds_a_step = np.zeros(2)
    for gene_size in (1, 2):
        compiling = [seconds for _, seconds in take_turns(gene_size, starts, 0)]
        rounds = [take_turns(gene_size, starts, max_steps) for _ in range(repetitions)]
        ours, theirs = (
            max((steps.sum() / seconds, cuts.mean()) for (cuts, steps), seconds in side)
            for side in zip(*rounds, strict=True)
        )
        cuts = f"{ours[1]:.1f}", f"{theirs[1]:.1f}"
        print_row(f"{name}, {gene_size}BGSC", ours[0], theirs[0], ours[0] / theirs[0], *cuts, *compiling)
        seconds_a_step += 1 / ours[0], 1 / theirs[0]
    print_row(f"{name}, both", *2 / seconds_a_step, seconds_a_step[1] / seconds_a_step[0], *[""] * 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, help="graph files, in place of the table's graphs")
    parser.add_argument("--avx2", action="store_true", help="keep both sides from using AVX-512")
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, and one repetition")
    parser.add_argument("--seed", type=int, default=0, help="of the table's graphs")
    parser.add_argument("--starts", type=int, default=16, help="on the graph of each file")
    parser.add_argument("--steps", type=int, default=10_000, help="the most steps of each such start")
    options = parser.parse_args()
    if options.avx2:
        cap_at_avx2()
    from uedas_jax.studies.cut_table import table_graphs

    large = {path.stem: ue.read_graph(path) for path in options.files}
    if any(graph.n <= 128 or (graph.weights != 1).any() for graph in large.values()):
        parser.error("the sparse Numba loop is for graphs of over 128 vertices whose weights are all 1")
    shrink, repetitions = (10, 1) if options.quick else (1, 2 if large else 5)
    print(f"{machine()}; steps a second, the best of {repetitions}")
    print_header("Graphs", "Engine", "Numba", "Ratio", "Mean cut", "Numba's", "Compiling, s", "Numba's, s")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
        for name, graph in large.items():
            compare(peer, name, [graph], options.starts, options.steps // shrink, repetitions)
        if not large:
            compare(peer, "Table VII.1", table_graphs(200 // shrink, options.seed), 1, 10**6, repetitions)


if __name__ == "__main__":
    main()
