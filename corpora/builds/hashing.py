"""Hashing a local input: all of it, or the bytes that one piece of a large Parquet file depends on."""

import os
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from corpora.io import cutting

_CHUNK_BYTES = 1 << 20


class Extent(NamedTuple):
    """The bytes to hash: a file, or one piece of a Parquet file. `mark` is `listing.mark_of` the file at the time."""

    path: str
    mark: int
    parquet_piece: int | None = None

    @property
    def key(self) -> int:
        return xxhash.xxh3_64_intdigest(ascii(tuple(self)).encode())


def hash_of(extent: Extent) -> int:
    """The XXH3-64 of an extent. An unreadable file gives 0, and its error is left for the task that reads it."""
    hasher = xxhash.xxh3_64()
    try:
        with open(extent.path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            ranges = [(0, size)] if extent.parquet_piece is None else _piece_ranges(file, size, extent.parquet_piece)
            for start, stop in ranges:
                file.seek(start)
                while start < stop and (chunk := file.read(min(_CHUNK_BYTES, stop - start))):
                    hasher.update(chunk)
                    start += len(chunk)
    except (OSError, pa.ArrowException):
        return 0
    return hasher.intdigest()


def _piece_ranges(file: BinaryIO, size: int, piece: int) -> Iterable[tuple[int, int]]:
    """The column chunks of the piece's row groups, and then the footer."""
    metadata, ranges, row = pq.read_metadata(file), [], 0
    num_pieces = max(-(-size // cutting.PIECE_BYTES), 1)
    first, stop = size * piece // num_pieces, size * (piece + 1) // num_pieces
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if group.num_rows and first <= size * row // metadata.num_rows < stop:  # the rule of `row_group_starts`
            for column in map(group.column, range(group.num_columns)):
                start = min(column.dictionary_page_offset or size, column.data_page_offset)
                ranges.append((start, start + column.total_compressed_size))
        row += group.num_rows
    return [*ranges, (max(size - 8 - metadata.serialized_size, 0), size)]
