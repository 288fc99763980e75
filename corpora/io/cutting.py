"""Reading one large file in pieces, each of which knows its true row numbers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from corpora.core.errors import DataError
from corpora.io.arrow_rows import column_paths, open_batches, row_group_starts
from corpora.io.compression import split_compression
from corpora.io.formats import ReadRecords, open_rows, require_format
from corpora.io.locations import File
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request, present_columns
from corpora.io.tars import is_tar_name

PIECE_BYTES = 16 << 20


def count_pieces(file: File, dialect: Dialect) -> int:
    """Count the pieces that a file is cut into, from its name and size alone.

    A file that cannot be entered in the middle is one piece: a compressed file, an archive, text that is not UTF-8, or
    JSON whose records lie under a key.
    """
    if file.size is None or file.size <= PIECE_BYTES or split_compression(file.name)[1] or is_tar_name(file.name):
        return 1
    kind = require_format(file, dialect)
    if kind == "json" and dialect.field is not None:
        return 1
    if kind not in ("parquet", "arrow") and (not dialect.is_utf8 or (kind, dialect.sample_by) == ("text", "document")):
        return 1
    return math.ceil(file.size / PIECE_BYTES)


class CutFile:
    """A file in equal ranges of bytes. A piece is the rows that start in its range, so it may have none.

    Where a piece starts, and at which row, is learnt by reading the piece before it or else by scanning up to it. It is
    remembered, also in a pickled copy, so no process scans a part of the file twice.
    """

    def __init__(self, file: File, dialect: Dialect) -> None:
        self.file = file
        self.num_pieces = count_pieces(file, dialect)
        self._dialect = dialect
        self._starts: dict[int, Position | None] = {0: Position()}
        """Where each piece starts, as far as that is known. None means that the file ends before the piece."""

    def scan(self, reader: Reader, record: type[msgspec.Struct], piece: int) -> None:
        """Find where the pieces up to `piece` start, so that the workers need not each scan the file."""
        with suppress(DataError):  # the piece that holds the damage will report it
            self._start(Request(reader, self.file, record, self._dialect, Position()), piece)

    def read(
        self, reader: Reader, record: type[msgspec.Struct], piece: int, read: ReadRecords
    ) -> Iterator[tuple[int, Any, int]]:
        """What `read` gives for a piece. The last piece counts the file as read."""
        request = Request(reader, self.file, record, self._dialect, Position())
        try:
            start = self._start(request, piece)
        except DataError:
            if reader.skip:  # the piece that holds the damage counts the rest of the file as skipped
                return
            raise
        is_last = piece == self.num_pieces - 1
        with reader.reading(self.file, is_whole=is_last):
            stop = None if is_last else self._offset(piece + 1)
            if start is not None and (stop is None or start.offset < stop):
                self._starts[piece + 1] = yield from read(request._replace(start=start, stop=stop))

    def _offset(self, piece: int) -> int:
        return (self.file.size or 0) * piece // self.num_pieces

    def _start(self, request: Request, piece: int) -> Position | None:
        known = len(self._starts)
        if piece >= known and (last := self._starts[known - 1]) is not None:
            boundary = self._offset(known)
            for offset, row, line in self._row_starts(request._replace(start=last)):
                while offset >= boundary:
                    self._starts[known] = Position(offset, row, line)
                    known += 1
                    if known > piece:
                        return self._starts[piece]
                    boundary = self._offset(known)
        self._starts.update(dict.fromkeys(range(known, piece + 1)))
        return self._starts[piece]

    def _row_starts(self, request: Request) -> Iterator[tuple[int, int, int]]:
        kind = require_format(self.file, self._dialect)
        if kind == "arrow":
            with open_batches(request, kind) as opened:
                row = request.start.row
                for offset, batch in opened.batches:
                    yield Position(offset, row)
                    row += batch.num_rows
            return
        if kind == "parquet":
            with request.reader.parquet(self.file) as parquet:
                present_columns(request, column_paths(parquet.schema_arrow))
                yield from row_group_starts(request, parquet)
            return
        with open_rows(request) as rows:
            for row, (offset, line, _, _) in enumerate(rows.frames, request.start.row):
                yield offset, row, line
