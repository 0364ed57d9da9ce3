"""Each host's share of a study."""

import math

import numpy as np
from numpy.typing import NDArray

from uedas_jax.engine.cells import Cell
from uedas_jax.engine.outlines import Outline, outline_of
from uedas_jax.results.ranges import Ranges, between
from uedas_jax.store.shards import Shard
from uedas_jax.sweeps.graph_cells import GraphCell

# Cells are dealt to hosts in blocks of runs.
_MAX_BLOCK_RUNS, _MIN_BLOCK_RUNS = 2**16, 16
_BLOCK_WORK = 2**32  # sampled bits, which take a core about a second
_BLOCKS_A_SHARD = 8


def share(cells: dict[str, Cell | GraphCell], shard: Shard) -> dict[str, Ranges]:
    """This shard's runs, short ones first. They depend on the study alone, so hosts need not talk."""
    work = {identity: int(outline(cell).weight) for identity, cell in cells.items()}
    # Dealing like with like gives every host about the same work.
    order = sorted(cells, key=work.__getitem__)
    if shard.total == 1:
        return {identity: between(0, cells[identity].runs) for identity in order}
    most = math.ceil(sum(cell.runs for cell in cells.values()) / (_BLOCKS_A_SHARD * shard.total))
    shares: dict[str, NDArray] = {}
    dealt = 0
    for identity in order:
        cell = cells[identity]
        if isinstance(cell, GraphCell):
            size = min(most, cell.batch_runs)
        else:
            size = min(most, _MAX_BLOCK_RUNS, max(_MIN_BLOCK_RUNS, _BLOCK_WORK // work[identity]))
        count = math.ceil(cell.runs / size)
        blocks = np.arange((shard.number - dealt) % shard.total, count, shard.total)
        shares[identity] = cell.runs * np.stack([blocks, blocks + 1], axis=1) // count
        dealt += count
    return shares


def outline(cell: Cell | GraphCell) -> Outline:
    if isinstance(cell, Cell):
        return outline_of(cell)
    return Outline(
        (cell.solver.method, cell.solver.steps, cell.graphs.p), cell.graphs.n * cell.solver.replicas
    )
