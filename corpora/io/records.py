"""Reading the lines, JSON records and Parquet batches of a file, under the user's policy for bad input."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, AnyStr, BinaryIO, TypeVar

import msgspec

from corpora.core.accounting import Ledger, count
from corpora.core.errors import DataError, warn
from corpora.core.redaction import redact_url
from corpora.io.compression import open_decompressed, open_seekable
from corpora.io.locations import File
from corpora.io.parquet_fetching import hold_footer, prefetch_columns
from corpora.io.storage import BUFFER_BYTES, Storage

T = TypeVar("T")

BATCH_BYTES = 1 << 21
BATCH_ROWS = 8192
BAD_ROW = "bad row"
ENCODING_REMEDY = 'Name the file\'s encoding, as in encoding="cp1252"'
_BLANK = re.compile(rb"(\xef\xbb\xbf)?\s*")
_LINE_ENDS = (ord("\n"), "\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _finite_or_null(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _int_or_null(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:  # Python converts at most 4,300 digits
        return None


_PYTHON_JSON = json.JSONDecoder(parse_constant=_finite_or_null, parse_float=_finite_or_null, parse_int=_int_or_null)


@dataclass(frozen=True)
class Reader:
    """Reads files for one unit, and keeps the ledger of what goes wrong.

    Each file is read inside `with reader.reading(file)`, as `read_records` and `json_lines` do. A bad row never
    reaches the source: it is raised, or counted here as a document that was read and dropped.
    """

    storage: Storage
    ledger: Ledger
    skip: bool
    max_line_bytes: int
    column_option: str | None = None
    """The option with which the user names the columns, for error messages. None if there is no such option."""
    optional_columns: frozenset[str] = frozenset()
    """In these columns, a value of the wrong type is read as a null and noted, and its row stays."""

    @contextmanager
    def reading(self, file: File, *, is_whole: bool = True) -> Iterator[None]:
        """Count `file` as read. When skipping, a `DataError` ends the block, and the rows before it stay.

        `is_whole` is False for a piece of a file that another piece will count.
        """
        try:
            yield
        except DataError as error:
            self._skip_or_raise(file, error)
            count(self.ledger.files_skipped, error.reason)
        except GeneratorExit:  # the caller has had enough
            self.ledger.files_read += is_whole
            raise
        else:
            self.ledger.files_read += is_whole

    def bad_row(self, file: File, where: str, cause: str, *, reason: str = BAD_ROW, is_document: bool = True) -> None:
        """Raise for one row, or count it when skipping. Rows of side files are not documents."""
        error = DataError(f"{redact_url(file.url)}, {where}: {cause.rstrip('.')}.", reason)
        if not self.skip:
            raise error
        self._skip_or_raise(file, error)
        if is_document:
            self.ledger.documents_read += 1
            count(self.ledger.documents_dropped, reason)

    def sized_lines(self, stream: IO[AnyStr]) -> Iterator[tuple[int, AnyStr | None]]:
        """Each line's length, and the line with its newline. One over the limit is None, and is never held whole."""
        while line := stream.readline(self.max_line_bytes + 1):
            size = len(line)
            if size <= self.max_line_bytes or line[-1] in _LINE_ENDS:
                yield size, line
                continue
            while line and line[-1] not in _LINE_ENDS:
                line = stream.readline(BUFFER_BYTES)
                size += len(line)
            yield size, None

    def too_long(self, what: str = "line") -> DataError:
        cause = f"the {what} is over the limit of {self.max_line_bytes:,} bytes. Split it, or raise max_line_bytes"
        return DataError(cause, "line too long")

    def lacks_column(self, name: str, found: Sequence[str]) -> str:
        """Describe a missing column. The caller puts the name of the file or the row in front."""
        remedy = f"Name the right one with {self.column_option}" if self.column_option else "Correct the file"
        return f"has no column {name!r}. Its columns are {list(found)[:50]}. {remedy}"

    def long_line(self, file: File, where: str, *, is_document: bool = True) -> None:
        error = self.too_long()
        self.bad_row(file, where, str(error), reason=error.reason, is_document=is_document)

    def json_lines(
        self, file: File, decode: Callable[[bytes], T], *, is_document: bool = True, rows_are_lines: bool = False
    ) -> Iterator[tuple[int, T, int]]:
        """Read a whole file: the row number, record and bytes of each line that is not blank.

        `decode` is a msgspec decoder's, or any function that raises `ValueError` for a bad record. With
        `rows_are_lines`, other files name rows by their line, so a blank line before a row is a bad row.
        """
        with self.reading(file), open_decompressed(self.storage, file) as stream:
            yield from self._json_records(file, stream, decode, is_document, rows_are_lines)

    def _json_records(
        self, file: File, stream: BinaryIO, decode: Callable[[bytes], T], is_document: bool, rows_are_lines: bool
    ) -> Iterator[tuple[int, T, int]]:
        row = -1
        try:
            for number, (_, line) in enumerate(self.sized_lines(stream), 1):
                if line is not None and _BLANK.fullmatch(line):
                    continue
                row += 1
                while rows_are_lines and row < number - 1:
                    self.bad_row(file, f"row {row} (line {row + 1})", "it is blank. Fetch the file again")
                    row += 1
                if line is None:
                    self.long_line(file, f"row {row} (line {number})", is_document=is_document)
                    continue
                try:
                    record = self.decode_json(line, decode)
                except (ValueError, RecursionError) as error:
                    cause = f"{error}. The line starts with {line[:48]!r}. Correct or remove it"
                    self.bad_row(file, f"row {row} (line {number})", cause, is_document=is_document)
                else:
                    yield row, record, len(line)
        except EOFError as error:
            raise EOFError(f"it ends early, after {row + 1} good rows") from error

    def decode_json(self, data: bytes, decode: Callable[[bytes], T]) -> T:
        """Decode with msgspec, and with `json` what only that takes: lone surrogates, a byte-order mark, odd numbers.

        `NaN`, the infinities and numbers too large to hold become null.
        """
        try:
            return decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        try:
            value = _PYTHON_JSON.decode(self.decode_text(data).removeprefix("\ufeff"))
        except json.JSONDecodeError as error:
            raise ValueError(
                f"it is not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos})"
            ) from None
        try:
            return decode(self._without_surrogates(json.dumps(value, ensure_ascii=False)).encode())
        except msgspec.DecodeError as error:
            lacking = re.fullmatch("Object missing required field `([^`]*)`", str(error))  # msgspec has only text
            if lacking and isinstance(value, dict):
                raise ValueError(f"it {self.lacks_column(lacking[1], list(value))}") from None
            raise ValueError(str(error)) from None

    def decode_text(self, data: bytes) -> str:
        """UTF-8, in which a lone surrogate becomes U+FFFD and is counted. Other bytes raise `ValueError`."""
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
        try:
            return self._without_surrogates(data.decode(errors="surrogatepass"))
        except UnicodeDecodeError as error:
            near = data[max(0, error.start - 16) : error.end + 16]
            raise ValueError(f"it is not UTF-8, near {near!r}. {ENCODING_REMEDY}") from None

    @contextmanager
    def parquet(self, file: File, columns: Sequence[str] = (), *, prefetch: bool = False) -> Iterator[Any]:
        """An open `ParquetFile` that has `columns`. Read it with `use_threads=False`, as the process may fork.

        With `prefetch`, those columns of a remote file are downloaded in a few requests, and held in memory.
        """
        hold_footer(self.storage, file)
        with open_seekable(self.storage, file) as stream:
            parquet = parquet_reader(stream)
            found = parquet.schema_arrow.names
            for name in columns:
                if name not in found:
                    raise DataError(f"{redact_url(file.url)} {self.lacks_column(name, found)}.")
            if prefetch:
                prefetch_columns(stream, parquet.metadata, columns)
            yield parquet

    def _without_surrogates(self, text: str) -> str:
        text, replaced = _SURROGATE.subn("\ufffd", text)
        count(self.ledger.notes, "lone surrogates replaced", replaced)
        return text

    def _skip_or_raise(self, file: File, error: DataError) -> None:
        if not self.skip:
            raise DataError(f'{error} on_error="skip" (--on-error skip) counts it and goes on.', error.reason) from None
        reasons = self.ledger.skipped.setdefault(file.name, {})
        if error.reason not in reasons:
            warn(f"Skipped: {error}")
        count(reasons, error.reason)


def parquet_reader(stream: BinaryIO) -> Any:
    """A `ParquetFile` that reads page by page, and checks the pages that carry a checksum."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)


def batched(records: Iterable[tuple[int, T, int]]) -> Iterator[tuple[list[int], list[T]]]:
    """Group (row, record, bytes) into batches of about `BATCH_BYTES`: their row numbers, and their records."""
    rows: list[int] = []
    batch: list[T] = []
    size = 0
    for row, record, num_bytes in records:
        rows.append(row)
        batch.append(record)
        size += num_bytes
        if size >= BATCH_BYTES or len(rows) == BATCH_ROWS:
            yield rows, batch
            rows, batch, size = [], [], 0
    if rows:
        yield rows, batch
