"""Checking what the compressed batches of an Arrow file unpack to, before pyarrow unpacks them.

pyarrow does not expose these sizes, so they are read here, from the FlatBuffers that Arrow's `Message.fbs` and
`File.fbs` define. Each function leaves the stream where it was.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa

from corpora.io.expansion import MAX_UNPACKED_BYTES, refuse_expansion
from corpora.io.rows import Request

CONTINUATION = b"\xff" * 4
"""The start of each message."""
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_MAX_METADATA_BYTES = 64 << 20


class _FlatTable:
    """A table of a FlatBuffer, whose fields are known by their places in the schema."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = self._follow(pointer)

    def scalar(self, field: int, code: str) -> int:
        return self._read(code, place) if (place := self._place(field)) else 0

    def table(self, field: int) -> "_FlatTable | None":
        return _FlatTable(self._data, place) if (place := self._place(field)) else None

    def structs(self, field: int, code: str) -> list[tuple[Any, ...]]:
        if not (place := self._place(field)):
            return []
        start = self._follow(place) + 4
        return list(
            struct.iter_unpack(code, self._data[start : start + self._read("<I", start - 4) * struct.calcsize(code)])
        )

    def _place(self, field: int) -> int:
        """Where a field is stored, or 0 if it is absent."""
        index, entry = self._start - self._read("<i", self._start), 4 + 2 * field
        offset = self._read("<H", index + entry) if entry < self._read("<H", index) else 0
        return offset and self._start + offset

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("<I", pointer)

    def _read(self, code: str, place: int) -> int:
        return struct.unpack_from(code, self._data, place)[0]


def batch_positions(stream: BinaryIO) -> tuple[list[int], list[int]]:
    """Where the dictionaries and the record batches of the file format start, by its footer."""
    with _looking_ahead(stream):
        end = stream.seek(-10, 2)  # the footer's length, and "ARROW1"
        (size,) = struct.unpack("<I", stream.read(4))
        stream.seek(end - size)
        footer = _FlatTable(stream.read(size))
        dictionaries, batches = ([block[0] for block in footer.structs(field, "<qi4xq")] for field in (2, 3))
        return dictionaries, batches


def check_message(request: Request, stream: BinaryIO, position: int) -> None:
    """Refuse the dictionary or record batch at `position` if it unpacks to too much."""
    with _looking_ahead(stream):
        _check(request, stream, position)


def check_next_batch(request: Request, stream: BinaryIO) -> None:
    """As `check_message`, for the next record batch of the stream format and the dictionaries before it."""
    with _looking_ahead(stream):
        position: int | None = stream.tell()
        while position is not None:
            position = _check(request, stream, position)


def _check(request: Request, stream: BinaryIO, position: int) -> int | None:
    """Check one message. If it is a dictionary, return where the next one starts."""
    stream.seek(position)
    word = stream.read(4)
    size = int.from_bytes(stream.read(4) if word == CONTINUATION else word, "little")  # before Arrow 0.15 it is bare
    if not size:
        return None
    if size > _MAX_METADATA_BYTES:
        raise ValueError("the size of a message is damaged")
    message = _FlatTable(stream.read(size))
    kind, batch, body_bytes, body = message.scalar(1, "B"), message.table(2), message.scalar(3, "<Q"), stream.tell()
    if body_bytes > MAX_UNPACKED_BYTES:  # pyarrow allocates this much before it notices that the file is shorter
        stream.seek(body + body_bytes - 1)
        if not stream.read(1):
            raise ValueError("the file ends within a message")
    batch = batch.table(1) if batch and kind == _DICTIONARY_BATCH else batch
    if batch and kind in (_DICTIONARY_BATCH, _RECORD_BATCH) and batch.table(3):  # it names a compression
        unpacked_bytes = 0
        for offset, length in batch.structs(2, "<qq"):
            if length:
                stream.seek(body + offset)
                unpacked_bytes += max(0, *struct.unpack("<q", stream.read(8)))  # -1 for a buffer that is not compressed
        remedy = "Write it again in smaller batches (in pyarrow, chunksize=)"
        refuse_expansion(request, "record batch", body_bytes, unpacked_bytes, remedy)
    return body + body_bytes if kind == _DICTIONARY_BATCH else None


@contextmanager
def _looking_ahead(stream: BinaryIO) -> Iterator[None]:
    position = stream.tell()
    try:
        yield
    except (struct.error, ValueError, OverflowError):
        raise pa.ArrowInvalid("the description of a batch is cut or damaged") from None
    stream.seek(position)
