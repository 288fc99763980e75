"""Choosing how many rows of a Parquet file to decode at once, from the headers of its pages.

A file's footer gives only encoded sizes, and these say little about the rows: a dictionary stores a long text once,
however often it occurs. pyarrow does not expose page headers, so they are read here. They are Thrift structs in the
compact protocol, as `parquet.thrift` of the Parquet format defines them.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from corpora.io.expansion import MAX_RATIO, refuse_expansion
from corpora.io.parquet_fetching import chunk_range, wanted_chunks
from corpora.io.records import BATCH_BYTES
from corpora.io.rows import Request

_MAX_ROWS = 1024
_WORST_BATCH_BYTES = 64 << 20
"""What a batch holds if every row is as long as its page allows. Most batches hold about `BATCH_BYTES`."""
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 5, 7, 8
"""The fields of a page header, one of which holds the details."""


class _PageHeader(NamedTuple):
    stored_bytes: int
    unpacked_bytes: int
    num_values: int
    is_dictionary: bool


def rows_per_batch(request: Request, stream: BinaryIO, row_group: Any, columns: list[str]) -> int:
    """How many rows of a row group fit in a batch. A page that unpacks to too much is refused."""
    row_bytes = 1
    for chunk in wanted_chunks(row_group, columns):
        if chunk.physical_type.endswith("BYTE_ARRAY") and chunk.num_values:
            row_bytes += _value_bytes(request, stream, chunk) * chunk.num_values // row_group.num_rows
    usual = 1 + BATCH_BYTES * row_group.num_rows // (abs(row_group.total_byte_size) + 1)
    return max(1, min(_MAX_ROWS, usual, _WORST_BATCH_BYTES // max(row_bytes, 1)))


def _value_bytes(request: Request, stream: BinaryIO, chunk: Any) -> int:
    """The most bytes a value can take, on average, over a run of values of one column chunk."""
    shares_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
    is_dense = chunk.total_uncompressed_size > max(_WORST_BATCH_BYTES, MAX_RATIO // 4 * chunk.total_compressed_size)
    most = 0
    for page in _pages(stream, chunk):
        remedy = "Write it again with smaller pages (in pyarrow, write_batch_size=1)"
        refuse_expansion(request, "page", page.stored_bytes, page.unpacked_bytes, remedy)
        # One value may fill a dictionary, or a page of shared prefixes, and then be repeated at no cost.
        most = max(most, page.unpacked_bytes // (1 if page.is_dictionary or shares_prefixes else page.num_values))
        if page.is_dictionary:  # the usual row is as long as the dictionary's average value, so size the batch for it
            most = max(most, page.unpacked_bytes // page.num_values * (_WORST_BATCH_BYTES // BATCH_BYTES))
        # A dictionary is the first page. Looking at the others costs a remote file requests, so do it only at need.
        if not (shares_prefixes or is_dense):
            break
    return most


def _pages(stream: BinaryIO, chunk: Any) -> Iterator[_PageHeader]:
    position, end = chunk_range(chunk)
    while position < end:
        try:
            stream.seek(position)
            header = _struct(stream)
            details = header.get(_DATA_PAGE) or header.get(_DATA_PAGE_V2) or header.get(_DICTIONARY_PAGE) or {1: 1}
            page = _PageHeader(abs(header[3]), abs(header[2]), max(1, details[1]), _DICTIONARY_PAGE in header)
        except (LookupError, TypeError, ValueError, RecursionError):
            raise pa.ArrowInvalid(f"the header of the page at byte {position:,} is damaged") from None
        position = stream.tell() + page.stored_bytes
        yield page


def _struct(stream: BinaryIO) -> dict[int, Any]:
    """The integers and structs of a Thrift struct, by field number. Booleans and strings are passed over."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := stream.read(1)[0]:
        number = number + (tag >> 4) if tag >> 4 else _signed(stream)
        match tag & 15:
            case 1 | 2:  # true and false
                pass
            case 4 | 5 | 6:  # integers of 16, 32 and 64 bits
                fields[number] = _signed(stream)
            case 8:  # bytes
                length = _varint(stream)
                stream.seek(stream.tell() + length)
            case 12:
                fields[number] = _struct(stream)
            case _:
                raise ValueError("no page header has a field of this type")
    return fields


def _varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number has over 64 bits")


def _signed(stream: BinaryIO) -> int:
    zigzag = _varint(stream)
    return (zigzag >> 1) ^ -(zigzag & 1)
