"""What the readers of all formats share: a request for rows, and the rows, located but not yet decoded."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain
from typing import Any, BinaryIO, Literal, NamedTuple

import msgspec

from corpora.core.errors import DataError, OptionError
from corpora.core.redaction import redact_url
from corpora.io.compression import ChunkStream, open_decompressed, open_seekable, seekable_copy
from corpora.io.file_kinds import ARROW, COMPRESSED, PARQUET, TAR, WEB_PAGE, kind_of
from corpora.io.locations import File
from corpora.io.records import ENCODING_REMEDY, Reader
from corpora.io.remote import remote_file
from corpora.io.storage import BUFFER_BYTES

Format = Literal["json", "csv", "tsv", "parquet", "arrow", "text"]
SampleBy = Literal["document", "paragraph", "line"]

HEAD_BYTES = 1 << 16
_REMEDIES = {
    WEB_PAGE: 'Fetch it again, or pass file_format="text" to read pages',
    **dict.fromkeys(COMPRESSED, "Give it the extension of its compression"),
    TAR: "Give it the extension .tar, before that of any compression",
    **dict.fromkeys((PARQUET, ARROW), "Rename it, or pass file_format"),
}
"""Where a reader of text has a better remedy than the general one."""
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\0?([^\0]\0){4}")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The options that say how to read a file, where its name and content do not tell."""

    file_format: Format | None = None
    """The format to read, whatever the extension says."""
    encoding: str = "utf-8"
    sample_by: SampleBy = "document"
    """What a row of a text file is. It goes to the record's first field."""
    delimiter: str | None = None
    """What separates the cells of CSV and TSV. By default, the character that the header uses."""
    quoting: bool | None = None
    """Whether quotation marks enclose cells in CSV and TSV. None: they do, but rows that read both ways are refused."""
    field: str | None = None
    """The key under which a JSON file holds its records."""
    header: tuple[str, ...] | None = None
    """The names of the columns of CSV or TSV that has no header."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise OptionError(f"Unknown encoding {self.encoding!r}. Use one such as cp1252 or utf-16.") from None
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'):
            raise OptionError(f"delimiter must be one ASCII character, such as ';', but it is {self.delimiter!r}.")

    @cached_property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


class Position(NamedTuple):
    """Where a row starts. The default is the start of the file."""

    offset: int = 0
    row: int = 0
    line: int = 1


Frame = tuple[int, int, int, Any]
"""A row's offset, line (0 where there are none), size and content. The content of a broken row is a `DataError`."""


class Rows(NamedTuple):
    frames: Iterator[Frame]
    decode: Callable[[Any], Any]
    """From a frame's content to the record. Raises `ValueError` for a bad row."""
    all_columns: Callable[[Any], Any] | None = None
    """As `decode`, but to a dict of every column. Only JSON and CSV have it, whose types are found from their rows."""


class Request(NamedTuple):
    """What a format is asked to read."""

    reader: Reader
    file: File
    record: type[msgspec.Struct]
    dialect: Dialect
    start: Position
    content: BinaryIO | None = None
    """The decompressed file, where it is already open, as a member of an archive is. It cannot seek."""
    stop: int | None = None
    """Only the rows that start before this offset are wanted. None: all of them."""

    def open(self) -> AbstractContextManager[BinaryIO]:
        return open_decompressed(self.reader.storage, self.file) if self.content is None else nullcontext(self.content)

    def open_seekable(self) -> AbstractContextManager[BinaryIO]:
        return open_seekable(self.reader.storage, self.file) if self.content is None else seekable_copy(self.content)


class OpenText(NamedTuple):
    """An open file of a text format, as UTF-8 without a byte-order mark."""

    head: bytes
    """The start of the file, wherever the stream starts."""
    stream: BinaryIO
    offset: int


@contextmanager
def open_text(request: Request) -> Iterator[OpenText]:
    """Open a file at `request.start`, after checking that it is not something else under a text format's name."""
    file, dialect, start = request.file, request.dialect, request.start
    with request.open() as stream:
        chunks: Iterator[bytes] = iter(partial(stream.read1, BUFFER_BYTES), b"")  # type: ignore[attr-defined]
        first = _head(chunks)
        _refuse_impostor(file, first, dialect)
        if not dialect.is_utf8:
            chunks = _as_utf8(file, chain([first], chunks), dialect.encoding)
            first = _head(chunks)
        content = first.removeprefix(codecs.BOM_UTF8)
        offset = start.offset or len(first) - len(content)
        if start.offset:
            if remote := remote_file(stream):  # the last row ends a little after `stop`
                remote.prefetch([(offset, (request.stop or remote.size()) + BUFFER_BYTES)])
            stream.seek(offset)
            yield OpenText(content[:HEAD_BYTES], stream, offset)
        elif len(first) < HEAD_BYTES:
            yield OpenText(content, io.BytesIO(content), offset)
        else:
            rest = io.BufferedReader(ChunkStream(chain([content], chunks)), BUFFER_BYTES)
            yield OpenText(content[:HEAD_BYTES], rest, offset)


def present_columns(request: Request, found: Sequence[str]) -> list[str]:
    """Return those of the record's fields that a table has, and raise if it lacks a required one."""
    for name, is_required in fields_of(request.record).items():
        if is_required and name not in found:
            raise DataError(f"{redact_url(request.file.url)} {request.reader.lacks_column(name, found)}.")
        if found.count(name) > 1:
            raise DataError(f"{redact_url(request.file.url)} has several columns named {name!r}. Rename all but one.")
    return [name for name in fields_of(request.record) if name in found]


@lru_cache(64)
def fields_of(record: type[msgspec.Struct]) -> dict[str, bool]:
    """The names of a record's fields in a file, and whether each is required."""
    return {field.encode_name: field.required for field in msgspec.structs.fields(record)}


def _head(chunks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    return head


def _refuse_impostor(file: File, head: bytes, dialect: Dialect) -> None:
    kind = kind_of(head)
    if kind and (kind, dialect.file_format) != (WEB_PAGE, "text"):
        remedy = _REMEDIES.get(kind, kind.remedy)
        raise DataError(f"{redact_url(file.url)} starts with {head[:48]!r}, so it is {kind.description}. {remedy}.")
    if dialect.is_utf8 and _WIDE_TEXT.match(head):
        raise DataError(f'{redact_url(file.url)} starts with {head[:48]!r}, so it is not UTF-8. Try encoding="utf-16".')


def _as_utf8(file: File, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, "surrogatepass"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise DataError(f"{redact_url(file.url)} is not {encoding} ({error}). {ENCODING_REMEDY}.") from None
