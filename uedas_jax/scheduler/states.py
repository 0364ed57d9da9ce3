"""The states of single jobs, out of a tile and back into one. Outside, each is a row of bytes."""

import hashlib
import sys

import jax
import numpy as np
from numpy.typing import NDArray

import uedas_jax
from uedas_jax.scheduler.program import Tree, is_record_buffer
from uedas_jax.scheduler.rounds import IDLE, Slots


def by_slot(state: Tree) -> dict[str, NDArray]:
    """Views of the leaves under their paths, with the slots on the first axis."""

    def turned(node: Tree) -> Tree:
        return node if is_record_buffer(node) else np.moveaxis(node, -1, 0)

    views = jax.tree.map(turned, jax.tree.map(np.asarray, state), is_leaf=is_record_buffer)
    return {jax.tree_util.keystr(path): view for path, view in jax.tree.leaves_with_path(views)}


def form_of(state: Tree) -> str:
    """A digest of what the bytes of a row mean. The device and the tile's width play no part."""
    leaves = [(path, view.shape[1:], view.dtype.name) for path, view in by_slot(state).items()]
    return hashlib.sha256(repr((uedas_jax.__version__, sys.byteorder, leaves)).encode()).hexdigest()[:20]


def rows_of(state: Tree, slots: NDArray) -> NDArray[np.uint8]:
    leaves = (np.ascontiguousarray(view[slots]) for view in by_slot(state).values())
    return np.hstack([leaf.reshape(len(slots), -1).view(np.uint8) for leaf in leaves])


def with_jobs(slots: Slots, jobs: NDArray, rows: NDArray[np.uint8]) -> Slots:
    """The tile with these jobs in free slots."""
    slots = jax.tree.map(np.array, slots)
    free = np.flatnonzero(slots.job == IDLE)[: len(jobs)]
    slots.job[free] = jobs
    for view in by_slot(slots.state).values():
        own, rows = np.hsplit(rows, [view[0].nbytes])
        view[free] = own.copy().view(view.dtype).reshape(len(jobs), *view.shape[1:])
    return slots
