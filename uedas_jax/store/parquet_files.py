"""Parquet files that hold runs of several cells. Each is named after its own checksum and never changed."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from uedas_jax.checks import InputError
from uedas_jax.results.columns import STOP_REASONS, Columns


class Piece(NamedTuple):
    """The rows of one cell in a file, which are in the order of their runs."""

    cell: str
    first_run: int
    rows: slice


class Listing(NamedTuple):
    about: dict[str, Any]
    pieces: list[Piece]
    columns: Columns


def file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.parquet"


def files_in(folder: Path) -> set[Path]:
    return set(folder.glob("[!.]*.parquet"))


def encode(cells: list[str], counts: list[int], columns: Columns, about: Mapping[str, Any]) -> bytes:
    """The rows are `counts[0]` of `cells[0]`, and so on, and must be in the order of each cell's runs."""
    firsts = columns["run"][np.cumsum([0, *counts[:-1]])].tolist()
    pieces = list(zip(cells, firsts, counts, strict=True))
    table = {
        "cell": pa.DictionaryArray.from_arrays(np.arange(len(cells), dtype=np.int32).repeat(counts), cells)
    }
    for name, values in columns.items():
        is_reason = name == "stop_reason"
        table[name] = pa.DictionaryArray.from_arrays(values, STOP_REASONS) if is_reason else _to_arrow(values)
    sink = pa.BufferOutputStream()
    parquet.write_table(
        pa.table(table, metadata={"uedas": json.dumps({**about, "pieces": pieces})}),
        sink,
        compression="zstd",
        use_dictionary=["cell", "stop_reason"],
        write_statistics=False,
        column_encoding={name: "DELTA_BINARY_PACKED" for name in table if table[name].type == pa.int64()},
    )
    return sink.getvalue().to_pybytes()


def _to_arrow(values: NDArray) -> pa.Array:
    if values.ndim == 2 and values.dtype == np.uint8:
        return pa.Array.from_buffers(pa.binary(values.shape[1]), len(values), [None, pa.py_buffer(values)])
    if values.ndim > 1:
        entries = _to_arrow(values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(entries, values.shape[1])
    # Integers beyond 64 bits are kept as hexadecimal text, which has no limit on its length.
    return pa.array(list(map(hex, values)) if values.dtype == object else values)


def listing(path: Path, stream_version: int, names: list[str]) -> Listing | None:
    """What a file holds, with these of its columns, or None if it is damaged."""
    content = path.read_bytes()
    if file_name(content) != path.name:
        return None
    file = parquet.ParquetFile(pa.BufferReader(content))
    about = json.loads(file.metadata.metadata[b"uedas"])
    if about["stream_version"] != stream_version:
        raise InputError(
            f"{path} is of random-stream version {about['stream_version']}, not {stream_version}; "
            "such results cannot be mixed, so use another folder"
        )
    pieces, row = [], 0
    for cell, first_run, rows in about.pop("pieces"):
        pieces.append(Piece(cell, first_run, slice(row, row + rows)))
        row += rows
    return Listing(about, pieces, _read(file, names))


def decode(path: Path, curves: Collection[str] | None = None) -> Columns:
    """Of the columns with several numbers a row only these, if any are named."""
    with parquet.ParquetFile(path) as file:
        lists = {each.name for each in file.schema_arrow if pa.types.is_fixed_size_list(each.type)}
        left_out = {"cell"} if curves is None else {"cell", *lists.difference(curves)}
        return _read(file, [name for name in file.schema_arrow.names if name not in left_out])


def _read(file: parquet.ParquetFile, names: list[str]) -> Columns:
    table = file.read(names, use_threads=False)
    return {name: _to_numpy(table[name].combine_chunks()) for name in names}


def _to_numpy(column: pa.Array) -> NDArray:
    if pa.types.is_fixed_size_binary(column.type):
        size = len(column) * column.type.byte_width
        return np.frombuffer(column.buffers()[1], np.uint8, size).reshape(len(column), -1)
    if pa.types.is_fixed_size_list(column.type):
        entries = _to_numpy(column.flatten())
        return entries.reshape(len(column), -1, *entries.shape[1:])
    if pa.types.is_dictionary(column.type):
        codes = np.array([STOP_REASONS.index(reason) for reason in column.dictionary.to_pylist()], np.int8)
        return codes[column.indices.to_numpy()]
    if pa.types.is_string(column.type):
        return np.array([int(text, 16) for text in column.to_pylist()], object)
    return column.to_numpy(zero_copy_only=False)
