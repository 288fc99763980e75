"""Parquet, and Arrow's file and stream formats. Only the record's columns are decoded.

Reading can start only at a row group or a record batch, so all the rows of one have the same offset.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa

from corpora.io.compression import open_seekable
from corpora.io.records import BATCH_BYTES
from corpora.io.rows import Frame, Position, Request, Rows, present_columns

_SLICE_ROWS = 1024
_SERIAL = pa.ipc.IpcReadOptions(use_threads=False)  # the process may fork
_AS_BYTES = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}

Batches = Iterator[tuple[int, pa.RecordBatch]]


@contextmanager
def open_parquet(request: Request) -> Iterator[Rows]:
    with request.reader.parquet(request.file) as parquet:
        columns = present_columns(request, parquet.schema_arrow.names)
        yield Rows(_frames(_parquet_batches(request, parquet, columns), columns), partial(_decode, request))


@contextmanager
def open_arrow(request: Request) -> Iterator[Rows]:
    with open_seekable(request.reader.storage, request.file) as stream:
        magic = stream.read(6)
        is_file_format = magic == b"ARROW1"
        if not is_file_format and not magic.startswith(b"\xff" * 4):  # pyarrow would take text for a length of 2 GB
            raise pa.ArrowInvalid("it is not Arrow")
        stream.seek(0)
        arrow = (pa.ipc.open_file if is_file_format else pa.ipc.open_stream)(stream, options=_SERIAL)
        columns = present_columns(request, arrow.schema.names)
        batches = _file_batches(request, arrow) if is_file_format else _stream_batches(request, arrow, stream)
        yield Rows(_frames(batches, columns), partial(_decode, request))


def row_group_starts(request: Request, parquet: Any) -> list[Position]:
    """From the footer alone. An offset is the file's size in proportion to the rows before it."""
    metadata, size = parquet.metadata, request.file.size or 0
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    return [Position(row and size * row // metadata.num_rows, row) for row in accumulate(sizes, initial=0)][:-1]


def _parquet_batches(request: Request, parquet: Any, columns: list[str]) -> Batches:
    for group, start in enumerate(row_group_starts(request, parquet)):
        details = parquet.metadata.row_group(group)
        if start.row >= request.start.row and details.num_rows:
            num_rows = min(_SLICE_ROWS, 1 + BATCH_BYTES * details.num_rows // (details.total_byte_size + 1))
            for batch in parquet.iter_batches(num_rows, [group], columns, use_threads=False):
                yield start.offset, batch


def _file_batches(request: Request, arrow: Any) -> Batches:
    for index in range(arrow.num_record_batches):
        offset = (request.file.size or 0) * index // arrow.num_record_batches
        if offset >= request.start.offset:
            yield offset, arrow.get_batch(index)


def _stream_batches(request: Request, arrow: Any, stream: BinaryIO) -> Batches:
    if request.start.offset and "dictionary<" not in str(arrow.schema.types):  # dictionaries lie between the batches
        stream.seek(request.start.offset)
    offset = stream.tell()
    for batch in arrow:
        if offset >= request.start.offset:
            yield offset, batch
        offset = stream.tell()


def _frames(batches: Batches, columns: list[str]) -> Iterator[Frame]:
    for offset, batch in batches:
        for first in range(0, batch.num_rows, _SLICE_ROWS):
            part = batch.select(columns).slice(first, _SLICE_ROWS)
            size = part.nbytes // part.num_rows
            for values in zip(*map(_values, part.columns), strict=True):
                yield offset, 0, size, dict(zip(columns, values, strict=True))


def _values(column: pa.Array) -> list[Any]:
    """Strings come as bytes, since no reader has checked that they are UTF-8, and one bad value spoils only its row."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    try:
        return column.view(_AS_BYTES.get(column.type, column.type)).to_pylist()
    except OverflowError:  # a date that Python cannot hold
        raise pa.ArrowInvalid(f"a column holds {column.type}, not text") from None


def _decode(request: Request, values: dict[str, Any]) -> Any:
    decode_text = request.reader.decode_text
    texts = {name: decode_text(value) if isinstance(value, bytes) else value for name, value in values.items()}
    return msgspec.convert(texts, request.record)
