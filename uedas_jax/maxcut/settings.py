"""The solver's settings, checked without importing JAX."""

from dataclasses import dataclass

from uedas_jax.checks import InputError, one_of, real_number, seed_number, whole_number
from uedas_jax.graphs.graph import Graph

METHODS = ("anneal", "gradient", "1bgsc", "2bgsc", "12bgsc", "2dnn")
MAX_STEPS = 2**26
MAX_REPLICAS = 2**18
MAX_SPINS = 2**31  # vertices × replicas


@dataclass(frozen=True)
class Settings:
    method: str
    replicas: int
    seed: int
    time_limit: float | None
    target: float | None
    steps: int | None

    @classmethod
    def checked(
        cls,
        method: str,
        replicas: int,
        seed: int,
        time_limit: float | None,
        target: float | None,
        steps: int | None,
    ) -> "Settings":
        if time_limit is not None and real_number("time_limit", time_limit, 0) == 0:
            raise InputError("time_limit must be above 0 seconds; leave it out for no limit")
        if target is not None:
            real_number("target", target)
        return cls(
            one_of("method", method, METHODS),
            whole_number("replicas", replicas, 1, MAX_REPLICAS),
            seed_number(seed),
            time_limit,
            target,
            None if steps is None else whole_number("steps", steps, 1, MAX_STEPS),
        )


def check_graph(graph: Graph, replicas: int = 1) -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"expected a Graph, not {type(graph).__name__}; "
            "make one with read_graph, Graph.from_edges, Graph.from_networkx or Graph.from_matrix"
        )
    if graph.n * replicas > MAX_SPINS:
        raise InputError(f"with {graph.n:,} vertices, replicas must be at most {MAX_SPINS // graph.n:,}")
