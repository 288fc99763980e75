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


def to_arrow(values: Array) -> pa.Array:
    """A numpy array of numbers or booleans, flattened. Numbers are not copied."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, [None, pa.py_buffer(data)])


def to_numpy(column: pa.Array | pa.ChunkedArray, dtype: Any) -> Array:
    """A read-only view of a column of `dtype` numbers that has no nulls."""
    array = single(column)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def single(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array. It is copied only if it has several chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, column.type), *column.chunks])


def strings(texts: Iterable[str]) -> pa.Array:
    return utf8_strings([text.encode() for text in texts])


def utf8_strings(encoded: Sequence[bytes]) -> pa.Array:
    """A string column of values that are known to be valid UTF-8."""
    offsets = _narrow(offsets_of([len(value) for value in encoded]))
    return pa.Array.from_buffers(pa.string(), len(encoded), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def string_offsets(texts: pa.Array) -> Array:
    """Where each value of a string column starts in its data buffer, and where the last one ends."""
    dtype = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    return np.frombuffer(texts.buffers()[1], dtype, len(texts) + 1, texts.offset * dtype.itemsize).astype(np.int64)


def lists(values: Array, offsets: Array) -> pa.Array:
    """A list column over `values`, which are not copied."""
    return pa.ListArray.from_arrays(to_arrow(_narrow(offsets)), to_arrow(values))


def _narrow(offsets: Array) -> Array:
    if offsets[-1] >= 2**31:
        raise DataError("A document is over 2 GiB, which no Arrow column can hold. Split it.", "document too long")
    return offsets.astype(np.int32)
