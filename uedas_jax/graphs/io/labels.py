"""From the names of vertices in a file to their labels."""

import re
import unicodedata
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from uedas_jax.graphs.io.table import NUMBER, Table, are_whole, matches
from uedas_jax.graphs.listing import index_labels, note

# As NumPy and R write whole numbers too: 3.0 and 1e+05. But 007 and 1E5 are names.
_WHOLE_FLOAT = r"-?(0|[1-9]\d*)(\.\d+)?([eE]\+\d+)?"
_NUMBER = re.compile(NUMBER)


def as_labels(names: list[str]) -> Sequence[Hashable]:
    """Integers if all names are plain whole numbers, and otherwise the names."""
    numbers = _integers(pa.array(names, pa.large_string()))
    return tuple(names if numbers is None or len(set(numbers)) < len(names) else numbers.tolist())


def number_ends(rows: Table, sources: pa.Array, targets: pa.Array) -> tuple[NDArray, Sequence[Hashable]]:
    """Each row's ends as positions among the labels, and the labels."""
    texts = pa.concat_arrays([sources, targets])
    if (numbers := _integers(texts)) is not None:
        return index_labels(numbers.reshape(2, -1).T)
    is_named = pc.binary_length(texts).to_numpy().reshape(2, -1).all(axis=0)
    rows.require(is_named, "a row needs two vertices (start a comment with #)")
    encoded = texts.take(np.arange(len(texts)).reshape(2, -1).T.ravel()).dictionary_encode()
    # "é" is one name however Unicode composes it, and keeps its first spelling.
    names = encoded.dictionary.to_pylist()
    spellings: dict[str, int] = {}
    firsts = [spellings.setdefault(unicodedata.normalize("NFC", name), i) for i, name in enumerate(names)]
    kept, positions = np.unique(firsts, return_inverse=True)
    labels = tuple(names[i] for i in kept.tolist())
    _note_lookalikes(labels)
    return positions[encoded.indices.to_numpy()].reshape(-1, 2), labels


def _integers(texts: pa.Array) -> NDArray | None:
    if not matches(texts[:100], _WHOLE_FLOAT).all():
        return None
    if are_whole(texts):
        is_padded = pc.and_(pc.less(texts, "1"), pc.not_equal(texts, "0"))  # with a sign or a zero
        are_plain = matches(texts.filter(is_padded), r"-[1-9]\d*").all()
        return texts.cast(pa.int64()).to_numpy() if are_plain else None
    if not matches(texts, _WHOLE_FLOAT).all():
        return None
    numbers = texts.cast(pa.float64()).to_numpy()
    return numbers.astype(np.int64) if (np.abs(numbers) < 2**53).all() and not (numbers % 1).any() else None


def _note_lookalikes(names: Sequence[str]) -> None:
    seen: dict[str | float, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        twin = seen.setdefault(float(plain) if len(plain) < 16 and _NUMBER.fullmatch(plain) else plain, name)
        if twin != name:
            note(f"{twin!a} and {name!a} look alike, but are different vertices")
            return
