"""Moving columns between Python, numpy and Arrow, through their buffers.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas, which costs a process half a second: a fifth of a build of
100 MB. The path from text to token files uses these functions in their place.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from corpora.core.errors import DataError
from corpora.core.ragged import Array, offsets_of


def to_arrow(values: Array, known: Array | None = None) -> pa.Array:
    """A numpy array of numbers or booleans, flattened, with a null where `known` is false. Numbers are not copied."""
    data = _packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [_packed(known), data])


def to_numpy(column: pa.Array | pa.ChunkedArray, dtype: Any) -> Array:
    """A read-only view of a column of `dtype` numbers that has no nulls."""
    array = single(column)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def not_null(array: pa.Array) -> Array:
    """For each entry, whether it has a value."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _unpacked(array, 0)


def is_true(array: pa.Array) -> Array:
    """For each entry of a boolean column, whether it is true. A null is not."""
    return _unpacked(array, 1) & not_null(array)


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array. It is copied only if it has several chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def type_at(schema: pa.Schema, name: str) -> pa.DataType | None:
    """The type of a column, or of a field inside one, such as `meta.score`. None if there is no such thing."""
    if name in schema.names:
        return schema.field(name).type
    parent, dot, field = name.rpartition(".")
    dtype = type_at(schema, parent) if dot else None
    is_field = dtype is not None and pa.types.is_struct(dtype) and dtype.get_field_index(field) >= 0
    return dtype.field(field).type if dtype is not None and is_field else None


def column_at(table: pa.Table, name: str) -> pa.Array:
    """The column or field that `type_at` finds. A field is null where its record is."""
    if name in table.column_names or "." not in name:
        return single(table[name])
    parent, _, field = name.rpartition(".")
    records = column_at(table, parent)
    return records.flatten()[records.type.get_field_index(field)]


def strings(texts: Iterable[str]) -> pa.Array:
    return utf8_strings([text.encode() for text in texts])


def utf8_strings(encoded: Sequence[bytes]) -> pa.Array:
    """A string column of values that are known to be valid UTF-8."""
    offsets = _int32_offsets(offsets_of([len(value) for value in encoded]))
    return pa.Array.from_buffers(pa.string(), len(encoded), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def string_offsets(texts: pa.Array) -> Array:
    """Where each value of a string column starts in its data buffer, and where the last one ends."""
    dtype = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    return np.frombuffer(texts.buffers()[1], dtype, len(texts) + 1, texts.offset * dtype.itemsize).astype(np.int64)


def lists(values: Array, offsets: Array) -> pa.Array:
    """A list column over `values`, which are not copied."""
    return pa.ListArray.from_arrays(to_arrow(_int32_offsets(offsets)), to_arrow(values))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _packed(bits: Array | None) -> pa.Buffer | None:
    return None if bits is None else pa.py_buffer(np.packbits(bits, bitorder="little"))


def _unpacked(array: pa.Array, buffer: int) -> Array:
    data = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    return np.unpackbits(data, count=array.offset + len(array), bitorder="little")[array.offset :].view(bool)


def _int32_offsets(offsets: Array) -> Array:
    if offsets[-1] >= 2**31:
        raise DataError("A document is over 2 GiB, which no Arrow column can hold. Split it.", "document too long")
    return offsets.astype(np.int32)
