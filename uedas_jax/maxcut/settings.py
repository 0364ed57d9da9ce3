"""The solver's settings, checked without importing JAX."""

from dataclasses import dataclass

from uedas_jax.bmdga.methods import PAPERS_METHODS
from uedas_jax.checks import InputError, one_of, real_number, seed_number, whole_number
from uedas_jax.graphs.graph import Graph

METHODS = ("anneal", "gradient", *PAPERS_METHODS)
MAX_STEPS = 2**26
MAX_REPLICAS = 2**18
MAX_SPINS = 2**31  # vertices × replicas
# The paper's methods hold two probabilities a vertex, which must stay within the limits of `flow`.
MAX_PAPERS_SPINS, MAX_PAPERS_VERTICES = 10**8, 8 * 10**6


@dataclass
class Settings:
    method: str
    replicas: int = 1
    seed: int = 0
    time_limit: float | None = None
    target: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.time_limit is not None and real_number("time_limit", self.time_limit, 0) == 0:
            raise InputError("time_limit must be above 0 seconds; leave it out for no limit")
        if self.target is not None:
            real_number("target", self.target)
        self.method = one_of("method", self.method, METHODS)
        self.replicas = whole_number("replicas", self.replicas, 1, MAX_REPLICAS)
        self.seed = seed_number(self.seed)
        if self.steps is not None:
            self.steps = whole_number("steps", self.steps, 1, MAX_STEPS)


def check_graph(graph: Graph, replicas: int = 1, method: str = "anneal") -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"expected a Graph, not {type(graph).__name__}; "
            "make one with read_graph, Graph.from_edges, Graph.from_networkx or Graph.from_matrix"
        )
    if method in PAPERS_METHODS and graph.n > MAX_PAPERS_VERTICES:
        raise InputError(f"{method} takes at most {MAX_PAPERS_VERTICES:,} vertices; use anneal")
    spins = MAX_PAPERS_SPINS if method in PAPERS_METHODS else MAX_SPINS
    if graph.n * replicas > spins:
        raise InputError(
            f"for {method} on {graph.n:,} vertices, replicas must be at most {spins // graph.n:,}"
        )
