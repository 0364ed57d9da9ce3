"""A study cut into pieces, each host's share of them, and what is still missing."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from uedas_jax.checks import InputError, whole_number
from uedas_jax.engine.cells import Cell
from uedas_jax.studies.graph_cells import GraphCell

MOST_PIECE_RUNS = 2**16
_LEAST_PIECE_RUNS = 16
_PIECE_WORK = 2**32  # sampled bits, which take a core about a second
_PIECES_A_SHARD = 8


class Piece(NamedTuple):
    cell: str
    first_run: int
    runs: int


class Shard(NamedTuple):
    """Host `number` of `total`, counted from 0."""

    number: int = 0
    total: int = 1

    @classmethod
    def of(cls, given: Any) -> "Shard":
        """From None, "i/N" or (i, N)."""
        if given is None:
            return cls()
        if isinstance(given, str) and (match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", given)):
            given = tuple(map(int, match.groups()))
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(f"a shard is written i/N, such as 0/4, not {given!r}")
        number, total = whole_number("a shard's i", given[0], 0), whole_number("a shard's N", given[1])
        if number >= total:
            raise InputError(f"shards count from 0, so the last of {total} is {total - 1}/{total}")
        return cls(number, total)


def share(cells: dict[str, Cell | GraphCell], shard: Shard) -> Iterator[Piece]:
    """This shard's pieces. They depend on the study alone, so hosts agree without talking to each other."""
    most = math.ceil(sum(cell.runs for cell in cells.values()) / (_PIECES_A_SHARD * shard.total))
    if shard.total == 1:
        most = MOST_PIECE_RUNS
    work = {identity: work_of_a_run(cell) for identity, cell in cells.items()}
    dealt = 0
    # Dealing like with like gives every host about the same work.
    for identity in sorted(cells, key=work.__getitem__):
        cell = cells[identity]
        if isinstance(cell, GraphCell):
            size = min(most, cell.piece_runs)
        else:
            size = min(most, MOST_PIECE_RUNS, max(_LEAST_PIECE_RUNS, _PIECE_WORK // work[identity]))
        count = math.ceil(cell.runs / size)
        for i in range((shard.number - dealt) % shard.total, count, shard.total):
            first, end = cell.runs * i // count, cell.runs * (i + 1) // count
            yield Piece(identity, first, end - first)
        dealt += count


def work_of_a_run(cell: Cell | GraphCell) -> int:
    """A rough guess, right for OneMax."""
    if isinstance(cell, GraphCell):
        return cell.graphs.n * cell.method.replicas
    n, budget = cell.problem.n, cell.max_evaluations or 0
    evaluations = math.ceil(cell.algorithm.drift_size * math.sqrt(n)) * cell.samples
    return n * (budget if cell.stop == "budget" else min(budget, evaluations))


def missing(piece: Piece, stored: Iterable[Piece]) -> Iterator[Piece]:
    """The parts of `piece` that are not among these pieces of its cell, which must be in order."""
    first, end = piece.first_run, piece.first_run + piece.runs
    for other in stored:
        if other.first_run >= end:
            break
        if other.first_run > first:
            yield Piece(piece.cell, first, other.first_run - first)
        first = max(first, other.first_run + other.runs)
    if first < end:
        yield Piece(piece.cell, first, end - first)


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The same runs of one cell in as few pieces as possible, in order."""
    result: list[Piece] = []
    for piece in sorted(pieces):
        if result and piece.first_run <= result[-1].first_run + result[-1].runs:
            last = result.pop()
            piece = last._replace(runs=max(last.runs, piece.first_run + piece.runs - last.first_run))
        result.append(piece)
    return result
