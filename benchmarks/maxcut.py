"""Time to a cut of given quality: `solve_maxcut` beside dwave-samplers' simulated annealing.

    python benchmarks/maxcut.py [FILE or FOLDER ...] [--quick] [--defaults]

Without files it makes graphs of its own. A folder's index.json may list {"files": [{"path", "best_known"}]};
where no best cut is known, the best that a long run of either solver finds stands in for it.

Times are of whole warm calls and are those needed for 99% confidence. Ours is the slowest of the seeded
calls with `target=`, each of which starts from the bare graph. The peer's is its cost for one call, plus the
reads that its rate of success requires, shared perfectly among the cores. "tuned" has β from 1/σ to 10/σ and,
in hindsight, the best number of sweeps for each graph and quality.

--defaults shows instead what a call without options finds: on the files, or on 1,000 small graphs whose
optima are found by trying every partition.
"""

import argparse
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import dimod
import networkx as nx
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from scipy.stats import gmean

import uedas_jax as ue
from uedas_jax.scheduler.devices import core_count, place_of

QUALITIES = 0.995, 0.999
PEERS = "defaults", "tuned"
TUNED_SWEEPS = 30, 100, 300, 1000, 3000, 10_000


def generated(quick: bool) -> Iterator[tuple[str, ue.Graph, None]]:
    """None of these took part in fitting the solver's constants."""
    random = np.random.default_rng(13)

    def weighted(shape: nx.Graph, weights=np.ones) -> ue.Graph:
        return ue.Graph.from_edges(shape.edges, weights(shape.number_of_edges()))

    def signs(count: int) -> np.ndarray:
        return random.choice([-1, 1], count)

    yield "G(1000, 0.03)", ue.random_graphs(1000, 0.03, seed=13)[0], None
    yield "4-regular, 1000", weighted(nx.random_regular_graph(4, 1000, 13)), None
    if not quick:
        yield "power law, 2000", weighted(nx.powerlaw_cluster_graph(2000, 4, 0.3, 13)), None
        yield "geometric, 1000", weighted(nx.random_geometric_graph(1000, 0.07, seed=13)), None
        yield "complete ±1, 400", weighted(nx.complete_graph(400), signs), None
        yield "G(1500, 0.01) ±1", weighted(nx.gnp_random_graph(1500, 0.01, 13), signs), None
        yield "normal torus, 7³", weighted(nx.grid_graph((7, 7, 7), True), random.standard_normal), None
        yield "±1 torus, 32²", weighted(nx.grid_graph((32, 32), True), signs), None


def listed(paths: list[Path]) -> Iterator[tuple[str, ue.Graph, float | None]]:
    for path in paths:
        index = next(
            (home / "index.json" for home in (path, *path.parents[:2]) if (home / "index.json").exists()),
            None,
        )
        entries = json.loads(index.read_text())["files"] if index else []
        known = {index.parent / entry["path"]: entry["best_known"] for entry in entries}
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file() and (known.get(file) or not index or file == path):
                yield file.name, ue.read_graph(file), known.get(file)


class PeerSample:
    """The peer's reads for about `seconds` on one core."""

    def __init__(self, graph: ue.Graph, seconds: float, **options) -> None:
        couplings = *graph.edges.T, graph.weights.astype(float)
        model = dimod.BinaryQuadraticModel.from_numpy_vectors(np.zeros(graph.n), couplings, 0, "SPIN")

        def timed(reads: int) -> tuple[dimod.SampleSet, float, float]:
            start = time.perf_counter()
            found = SimulatedAnnealingSampler().sample(model, num_reads=reads, seed=1, **options)
            sampling = found.info["timing"]["sampling_ns"] / 1e9
            return found, time.perf_counter() - start - sampling, sampling / reads

        _, self.call, read = timed(1)
        found, call, self.read = timed(max(2, round(seconds / read)))
        self.call, self.cuts = min(self.call, call), (graph.total_weight - found.record.energy) / 2

    def seconds_to(self, target: float) -> float:
        rate = np.mean(self.cuts >= target)
        if not rate:
            return math.inf
        reads = 1 if rate == 1 else math.log(0.01) / math.log1p(-rate)
        return self.call + self.read * max(1, reads / core_count())


def our_seconds(graph: ue.Graph, target: float, seeds: int, patience: float) -> float:
    slowest = 0.0
    for seed in range(seeds):
        found = ue.solve_maxcut(graph, seed=seed, target=target, time_limit=patience)
        if found.cut < target:
            return math.inf
        slowest = max(slowest, found.seconds)
    return slowest


def measure(graph: ue.Graph, best: float | None, seeds: int, seconds: float) -> np.ndarray:
    """Seconds [qualities, (ours, *PEERS)]."""
    sigma = math.sqrt(2 * np.square(graph.weights, dtype=float).sum() / graph.n)
    defaults = PeerSample(graph, seconds)
    tuned = [
        PeerSample(graph, seconds / 3, num_sweeps=sweeps, beta_range=(1 / sigma, 10 / sigma))
        for sweeps in TUNED_SWEEPS
    ]
    ue.solve_maxcut(graph, steps=1)
    if best is None:
        ours = ue.solve_maxcut(graph, seed=seeds, time_limit=seconds / 2).cut
        best = max(ours, *(sample.cuts.max() for sample in (defaults, *tuned)))
    return np.array(
        [
            (
                our_seconds(graph, target, seeds, seconds),
                defaults.seconds_to(target),
                min(each.seconds_to(target) for each in tuned),
            )
            for target in best * np.array(QUALITIES)
        ]
    )


def summarise(names: list[str], times: np.ndarray) -> None:
    for i, quality in enumerate(QUALITIES):
        ours = times[:, i, 0]
        for peer, theirs in zip(PEERS, times[:, i, 1:].T, strict=True):
            both = np.isfinite(ours) & np.isfinite(theirs)
            ratio = f"{gmean(ours[both] / theirs[both]):.2f}" if both.any() else "unknown"
            print(f"{quality:.1%}, our time ÷ {peer}: {ratio} over {both.sum()} graphs", end="")
            for who, column in (("we", ours), ("the peer", theirs)):
                if missed := [
                    name for name, seconds in zip(names, column, strict=True) if seconds == math.inf
                ]:
                    print(f"; {who} never got there on {' | '.join(missed)}", end="")
            print()


def small_graphs_solved(count: int) -> int:
    random, solved = np.random.default_rng(11), 0
    kinds = np.ones, random.standard_normal, random.random, lambda size: random.integers(-9, 10, size)
    for number in range(count):
        n, density = int(random.integers(4, 15)), min(1, random.uniform(0.3, 1.5))
        pairs = np.stack(np.triu_indices(n, 1), axis=1)
        edges = pairs[random.random(len(pairs)) < density]
        graph = ue.Graph.from_edges(edges, kinds[number % len(kinds)](len(edges)), n=n)
        optimum = graph.cut(np.arange(2 ** (n - 1))[:, None] >> np.arange(n) & 1).max()
        solved += ue.solve_maxcut(graph).cut >= optimum - 1e-9
    return solved


def show_defaults(paths: list[Path]) -> None:
    if not paths:
        print(f"The optimum of {small_graphs_solved(1000):,} of 1,000 graphs with 4 to 14 vertices")
    for name, graph, best in listed(paths):
        ue.solve_maxcut(graph, steps=1)
        found = [ue.solve_maxcut(graph, seed=seed) for seed in range(3)]
        cut, seconds = min(each.cut for each in found), np.median([each.seconds for each in found])
        print(f"{name:20}worst of 3 seeds {cut}{f' ({cut / best:.2%})' if best else ''}, {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="*", type=Path, help="graph files, or folders of them")
    parser.add_argument("--quick", action="store_true", help="two generated graphs, and small samples")
    parser.add_argument("--seeds", type=int, help="our calls for each graph and quality (20; quick: 5)")
    parser.add_argument(
        "--seconds", type=float, help="for a sample of the peer, or a call of ours (5; quick: 0.5)"
    )
    parser.add_argument("--defaults", action="store_true", help="the quality of calls without options")
    options = parser.parse_args()
    if options.defaults:
        return show_defaults(options.paths)
    seeds, seconds = (
        options.seeds or (5 if options.quick else 20),
        options.seconds or (0.5 if options.quick else 5),
    )
    print(f"Milliseconds on {place_of().name}")
    print(f"{'':20}" + "".join(f"{f'{q:.1%} ours':>12}{PEERS[0]:>10}{PEERS[1]:>10}" for q in QUALITIES))
    names, times = [], []
    for name, graph, best in listed(options.paths) if options.paths else generated(options.quick):
        names.append(name)
        times.append(measure(graph, best, seeds, seconds))
        print(
            f"{name:20}" + "".join(f"{a:12.1f}{b:10.1f}{c:10.1f}" for a, b, c in 1e3 * times[-1]), flush=True
        )
    summarise(names, np.array(times))


if __name__ == "__main__":
    main()
