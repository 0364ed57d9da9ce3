"""Sets of run numbers as ranges: int64[ranges, 2], each a first run and the one after its last, in order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ranges = NDArray[np.int64]

NO_RUNS: Ranges = np.zeros((0, 2), np.int64)
_BEYOND = np.iinfo(np.int64).max


def between(first: int, end: int) -> Ranges:
    return np.array([[first, end]], np.int64)


def ranges_of(runs: NDArray) -> Ranges:
    """From increasing run numbers."""
    if not len(runs):
        return NO_RUNS
    if runs[-1] - runs[0] + 1 == len(runs):
        return between(runs[0], runs[-1] + 1)
    gaps = np.flatnonzero(np.diff(runs) > 1)
    return np.stack([runs[np.append(0, gaps + 1)], runs[np.append(gaps, -1)] + 1], axis=1)


def runs_in(ranges: Ranges) -> NDArray[np.int64]:
    lengths = ranges[:, 1] - ranges[:, 0]
    return np.arange(lengths.sum()) + (ranges[:, 1] - np.cumsum(lengths)).repeat(lengths)


def count(ranges: Ranges) -> int:
    return int(ranges[:, 1].sum() - ranges[:, 0].sum())


def contains(ranges: Ranges, runs: NDArray) -> NDArray[np.bool_]:
    return np.searchsorted(ranges.ravel(), runs, side="right") % 2 == 1


def union(sets: Sequence[Ranges]) -> Ranges:
    sets = [ranges for ranges in sets if len(ranges)]
    if len(sets) < 2:
        return sets[0] if sets else NO_RUNS
    firsts, ends = np.sort(np.concatenate(sets), axis=0, kind="stable").T
    is_gap = firsts[1:] > ends[:-1]
    return np.stack([firsts[np.append(True, is_gap)], ends[np.append(is_gap, True)]], axis=1)


def without(ranges: Ranges, others: Ranges) -> Ranges:
    if not len(ranges) or not len(others):
        return ranges
    outside = np.concatenate([[-1], ranges.ravel(), [_BEYOND]]).reshape(-1, 2)
    return union([outside, others]).ravel()[1:-1].reshape(-1, 2)


def below(ranges: Ranges, end: int) -> Ranges:
    return ranges if not len(ranges) or ranges[-1, 1] <= end else without(ranges, between(end, _BEYOND))
