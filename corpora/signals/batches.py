"""Handing an Arrow column of texts to a kernel, and the limit on one document's size."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import not_null, single, string_offsets
from corpora.core.errors import DataError
from corpora.core.ragged import Array, offsets_of

MAX_DOCUMENT_BYTES = 1 << 27
"""The kernels' memory grows with the longest document, and they hold positions within one in 32 bits."""


class DocumentTooLong(DataError):
    """Document number `row` of a batch is over the limit. The caller knows its name, and should add it."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message, "document too long")
        self.row = row


class TextBatch(NamedTuple):
    """Document `i` is `data[starts[i]:ends[i]]`, in valid UTF-8. A null is an empty text."""

    data: Array
    starts: Array
    ends: Array

    @property
    def longest(self) -> int:
        """The bytes of the longest document."""
        return int((self.ends - self.starts).max(initial=0))


def text_batch(texts: pa.Array | pa.ChunkedArray) -> TextBatch:
    """A view of a column of texts, checked for what the kernels rely on."""
    texts = _plain_strings(texts)
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid as error:
        raise DataError(f"A text is not valid UTF-8 ({error}). Repair the file that it is from.") from None
    starts, ends = _bounds(texts)
    if len(rows := np.flatnonzero(ends - starts > MAX_DOCUMENT_BYTES)):
        raise DocumentTooLong(
            f"A document has {ends[rows[0]] - starts[rows[0]]:,} bytes, and text is analysed only up to "
            f"{MAX_DOCUMENT_BYTES:,} bytes a document. Split it.",
            int(rows[0]),
        )
    first, last = (starts[0], ends[-1]) if len(texts) else (0, 0)
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[first:last]
    return TextBatch(read_only(data), starts - first, ends - first)


def read_only(array: Array) -> Array:
    """A kernel is compiled for one set of argument types, and to numba a read-only array is a type of its own."""
    view = array.view()
    view.flags.writeable = False
    return view


def too_long(texts: pa.Array | pa.ChunkedArray) -> Array:
    """Which documents every kernel would refuse, for a caller that wants to skip them."""
    starts, ends = _bounds(_plain_strings(texts))
    return ends - starts > MAX_DOCUMENT_BYTES


def is_valid(texts: pa.Array | pa.ChunkedArray) -> Array:
    """Which texts are not null."""
    return not_null(_plain_strings(texts))


def validity_buffer(valid: Array) -> pa.Buffer | None:
    """Arrow's bitmap for a mask such as `is_valid` gives."""
    return None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))


def large_strings(texts: Iterable[str]) -> pa.Array:
    """A column of any size. As in `corpora.core.arrays`, it is built from buffers, so that pandas is not imported."""
    encoded = [text.encode() for text in texts]
    return string_column(b"".join(encoded), offsets_of([len(text) for text in encoded]), pa.large_string())


def string_column(data: Array | bytes, offsets: Array, kind: pa.DataType, valid: Array | None = None) -> pa.Array:
    """A column of type `string` or `large_string` over UTF-8 bytes."""
    offsets = offsets.astype(np.int32 if kind == pa.string() else np.int64, copy=False)
    validity = None if valid is None else validity_buffer(valid)
    return pa.Array.from_buffers(kind, len(offsets) - 1, [validity, pa.py_buffer(offsets), pa.py_buffer(data)])


def _plain_strings(texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    return single(texts if texts.type in (pa.string(), pa.large_string()) else texts.cast(pa.large_string()))


def _bounds(texts: pa.Array) -> tuple[Array, Array]:
    # An empty array need not have offsets, and a null may have bytes behind it.
    offsets = string_offsets(texts) if len(texts) else np.zeros(1, np.int64)
    return offsets[:-1], np.where(is_valid(texts), offsets[1:], offsets[:-1])
