"""Pairs of vertices as a user lists them, and the rules that turn them into a simple graph."""

import contextlib
import contextvars
import numbers
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uedas_jax.checks import InputError, whole_number
from uedas_jax.graphs.merging import ParallelEdges

if TYPE_CHECKING:
    from scipy import sparse

MAX_VERTICES = 10**8
MAX_EDGES = 5 * 10**8
MAX_WEIGHT = 1e100  # squares and sums must stay finite
_SOURCE = contextvars.ContextVar("source", default="")
_SUMMING = "use --sum-duplicates (in Python, sum_duplicates=True)"


class GraphNote(UserWarning):
    """Something about the input that its owner may not expect."""


@contextlib.contextmanager
def messages_about(source: str) -> Iterator[None]:
    """Start the notes and errors given meanwhile with the name of their file."""
    token = _SOURCE.set(f"{source}: ")
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    finally:
        _SOURCE.reset(token)


def note(message: str) -> None:
    warnings.warn(_SOURCE.get() + message, GraphNote, stacklevel=2)


def check_size(n: Any) -> int:
    return whole_number("the number of vertices", n, 0, MAX_VERTICES)


def index_labels(ends: NDArray) -> tuple[NDArray, Sequence[Hashable]]:
    """Number the labels in `ends`: whole numbers in ascending order, others in order of appearance."""
    if ends.dtype.kind == "i" and ends.size and ends.min() >= 0 and ends.max() < 4 * ends.size:
        occurs = np.zeros(int(ends.max()) + 1, bool)  # a table is quicker than hashing
        occurs[ends] = True
        return (np.cumsum(occurs) - 1)[ends], _ascending_labels(np.flatnonzero(occurs))
    import pandas as pd

    try:
        codes, found = pd.factorize(ends.ravel())
    except TypeError as error:
        raise InputError(f"a vertex needs a number, a name or a tuple as its label ({error})") from None
    if (codes < 0).any():
        raise InputError(f"edge {np.argmax(codes < 0) // 2} lacks a vertex: it has None or NaN in its place")
    if found.dtype.kind == "f" and (np.abs(found) < 2**53).all() and (found % 1 == 0).all():
        found = found.astype(np.int64)
    if found.dtype.kind not in "iu" and not all(isinstance(label, numbers.Integral) for label in found):
        return codes.reshape(ends.shape), tuple(found.tolist())
    ascending, rank = np.unique(found, return_inverse=True)
    return rank[codes].reshape(ends.shape), _ascending_labels(ascending)


def _ascending_labels(ascending: NDArray) -> Sequence[int]:
    is_range = len(ascending) and int(ascending[-1]) - int(ascending[0]) == len(ascending) - 1
    return range(ascending[0], int(ascending[-1]) + 1) if is_range else tuple(map(int, ascending.tolist()))


@dataclass(frozen=True)
class Listing:
    """Pairs in any order and direction, with repeats and loops.

    Attributes:
        pairs: int[k, 2], positions in `labels`.
        weights: k numbers, or None for all ones.
        is_matrix: Whether a pair that is listed in one direction has weight 0 in the other.
        line_of: The line of the file on which a pair stands, given its position.
    """

    pairs: NDArray
    weights: ArrayLike | None
    labels: Sequence[Hashable]
    is_matrix: bool = False
    line_of: Callable[[int], int] | None = None

    @classmethod
    def of_matrix(cls, matrix: "ArrayLike | sparse.sparray") -> "Listing":
        from scipy import sparse

        try:
            entries = sparse.coo_array(matrix if sparse.issparse(matrix) else np.asarray(matrix), copy=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"the matrix must be a square table of numbers ({error})") from None
        if entries.shape != (entries.shape[0],) * 2:
            raise InputError(f"the matrix must be square, not of shape {entries.shape}")
        labels = range(check_size(entries.shape[0]))
        entries.sum_duplicates()  # that is what they mean in a sparse matrix
        return cls(np.stack(entries.coords, axis=1), entries.data, labels, is_matrix=True)

    def simplified(self, sum_duplicates: bool) -> tuple[NDArray, NDArray]:
        """The edges int32[E, 2] in ascending order, and their weights."""
        weights = self._checked_weights()
        parallel = ParallelEdges.of(len(self.labels), *self.pairs.T)
        if loops := len(self.pairs) - len(parallel.rows):
            note(f"dropped {loops:,} self-loop{'s' if loops > 1 else ''}, which no cut can cross")
        edges = np.stack([parallel.u, parallel.v], axis=1).astype(np.int32)
        if sum_duplicates:
            return edges, _narrowed(parallel.sums(weights))
        if self.is_matrix or len(edges) < len(parallel.rows):
            self._check_repeats(weights, parallel.rows, parallel.firsts)
        return edges, _narrowed(weights[parallel.rows[parallel.firsts]])

    def _checked_weights(self) -> NDArray:
        if self.weights is None:
            return np.ones(len(self.pairs), np.int64)
        weights = np.asarray(self.weights)
        if weights.shape != (len(self.pairs),):
            raise InputError(f"{len(self.pairs)} edges need as many weights, not shape {weights.shape}")
        if weights.dtype.kind not in "biuf":
            values = weights.tolist()
            for row, value in enumerate(values):
                if not isinstance(value, numbers.Real | np.bool_) or not abs(values[row]) <= MAX_WEIGHT:
                    raise self._bad_weight(row, value)
            weights = np.array(values)
        sizes = np.abs(weights.astype(np.float64))
        for row in np.flatnonzero(~(sizes <= MAX_WEIGHT))[:1].tolist():
            raise self._bad_weight(row, weights[row].item())
        return weights.astype(np.int64 if weights.dtype.kind in "biu" and _fits(sizes) else np.float64)

    def _bad_weight(self, row: int, value: Any) -> InputError:
        return InputError(
            f"the edge {self._pair(row)} has weight {value!r}{self._line(row)}; "
            f"a weight must be a real number within ±{MAX_WEIGHT:g}"
        )

    def _check_repeats(self, weights: NDArray, rows: NDArray, firsts: NDArray) -> None:
        """`rows` holds the listings of each pair together, starting at `firsts`."""
        counts = np.diff(firsts, append=len(rows))
        leaders = np.repeat(rows[firsts], counts)
        for i in np.flatnonzero(weights[rows] != weights[leaders])[:1]:
            both = " and ".join(f"{weights[row]}{self._line(row)}" for row in (leaders[i], rows[i]))
            raise self._two_weights(leaders[i], both)
        if self.is_matrix:
            for row in rows[firsts][(counts == 1) & (weights[rows[firsts]] != 0)][:1]:
                raise self._two_weights(row, f"{weights[row]} and, in the other direction, 0")
        forward = np.add.reduceat(self.pairs[rows, 0] < self.pairs[rows, 1], firsts, dtype=np.int64)
        if repeated := np.count_nonzero(np.maximum(forward, counts - forward) > 1):
            again = f"{repeated:,} pairs are listed again in the same direction, and count once"
            note(f"{again}; to add them up, {_SUMMING}")

    def _two_weights(self, row: int, both: str) -> InputError:
        fault = "the matrix is not symmetric: the pair" if self.is_matrix else "the pair"
        remedy = f"Correct one or, to add up all listings of every pair, {_SUMMING}"
        return InputError(f"{fault} {self._pair(row)} has two weights, {both}. {remedy}")

    def _pair(self, row: int) -> str:
        return str(tuple(self.labels[end] for end in self.pairs[row]))

    def _line(self, row: int) -> str:
        return f" on line {self.line_of(row)}" if self.line_of else ""


def _fits(sizes: NDArray) -> bool:
    return sizes.sum() < 2**61


def _narrowed(weights: NDArray) -> NDArray:
    return weights.astype(np.int64) if _fits(np.abs(weights)) and (weights % 1 == 0).all() else weights
