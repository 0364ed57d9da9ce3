"""The paper's methods by name. Reading the names does not import JAX."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from uedas_jax.graphs.graph import Graph
from uedas_jax.scheduler import Progress

if TYPE_CHECKING:
    from uedas_jax.bmdga.batches import Cuts

# A method runs once with each of its gene sizes, and the best cut counts.
GENE_SIZES = {"1bgsc": (1,), "2bgsc": (2,), "12bgsc": (1, 2), "2dnn": (2,)}
PAPERS_METHODS = tuple(GENE_SIZES)
FLOWS = ("1bgsc", "2bgsc", "12bgsc")


def run_method(
    method: str,
    graphs: Graph | Sequence[Graph],
    starts: int = 1,
    seed: int = 0,
    *,
    max_steps: int | None = None,
    record: Sequence[int] = (),
    progress: Progress | None = None,
    **options: Any,
) -> "Iterator[Cuts]":
    """Yields what each gene size finds. Flows keep their mean fitness at the steps in `record`.

    The `options` are others that `flow` and `network` both take.
    """
    from uedas_jax.bmdga.flows import flow
    from uedas_jax.bmdga.networks import MAX_SWEEPS, network

    solve = (
        functools.partial(network, max_steps=max_steps or MAX_SWEEPS)
        if method not in FLOWS
        else functools.partial(flow, max_steps=max_steps, record=record or False, trajectory=False)
    )
    gene_sizes = GENE_SIZES[method]
    for finished, gene_size in enumerate(gene_sizes):

        def tick(done: int, total: int, finished: int = finished) -> None:
            if progress:
                progress(finished * total + done, len(gene_sizes) * total)

        yield solve(graphs, gene_size, starts, seed, progress=tick, **options)
