"""Reading the records of a user's file, whatever its format.

    class Example(msgspec.Struct):
        question: str
        answer: str = ""

    for row, example, num_bytes in read_records(reader, file, Example):
        ...

Other columns are passed over. Rows count from 0: a bad row has a number, and a blank line has none.
"""

import os
import posixpath
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import msgspec

from corpora.core.errors import DataError, OptionError
from corpora.core.redaction import redact_url
from corpora.io.arrow_rows import open_columnar
from corpora.io.compression import split_compression
from corpora.io.csv_rows import open_delimited
from corpora.io.json_rows import open_json
from corpora.io.locations import File
from corpora.io.records import BAD_ROW, Reader
from corpora.io.rows import Dialect, Format, Position, Request, Rows
from corpora.io.text_rows import open_plain_text

R = TypeVar("R", bound=msgspec.Struct)
ReadRecords = Callable[[Request], Generator[tuple[Any, Any, int], None, Position | None]]
"""`records_before`, or a function like it that gives a file's content in another form."""

_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "json": (".jsonl", ".json", ".ndjson", ".jsonlines"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather"),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "text": (".txt", ".text", ".md", ".rst"),
}
_FORMATS = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions}
_OPENERS: dict[Format, Callable[[Request], AbstractContextManager[Rows]]] = {
    "json": open_json,
    "parquet": partial(open_columnar, kind="parquet"),
    "arrow": partial(open_columnar, kind="arrow"),
    "csv": partial(open_delimited, usual_delimiter=","),
    "tsv": partial(open_delimited, usual_delimiter="\t"),
    "text": open_plain_text,
}
# What the Hub and `save_to_disk` put beside the data.
_METADATA = {"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}
_USUAL = Dialect()


def format_of(name: str) -> Format | None:
    """What a file's extension says, in any case and before that of a compression."""
    return _FORMATS.get(posixpath.splitext(split_compression(name)[0])[1].lower())


def is_data_file(path: str) -> bool:
    """Whether a file that lies in a folder of data is part of the data: a `wanted` for `resolve_splits`."""
    return format_of(path) is not None and os.path.basename(path) not in _METADATA


def dialect_format(file: File, dialect: Dialect) -> Format | None:
    """The format that a file is read in: the one that the user named, or else that of its extension."""
    return dialect.file_format or format_of(file.name)


def require_format(file: File, dialect: Dialect) -> Format:
    if found := dialect_format(file, dialect):
        return found
    raise OptionError(
        f"The name of {redact_url(file.url)} does not tell its format. Give it one of the extensions "
        f"{', '.join(_FORMATS)}, or pass file_format, one of {', '.join(_EXTENSIONS)}."
    )


def read_records(
    reader: Reader, file: File, record: type[R], dialect: Dialect = _USUAL
) -> Iterator[tuple[int, R, int]]:
    """The row number, record and about the bytes of each row of a file, as `batched` takes them.

    The file and its bad rows are counted in the reader's ledger; the caller counts the records that it gets. A
    `ValueError` from the record's `__post_init__` makes a bad row.
    """
    with reader.reading(file):
        yield from records_before(Request(reader, file, record, dialect, Position()))


def open_rows(request: Request) -> AbstractContextManager[Rows]:
    return _OPENERS[require_format(request.file, request.dialect)](request)


def records_before(
    request: Request, convert: Callable[[Any], Any] | None = None
) -> Generator[tuple[int, Any, int], None, Position | None]:
    """The records from `request.start` that start before `request.stop`. Returns where the next one starts.

    `convert` is applied to each record, and may raise `ValueError` for a bad row.
    """
    with open_rows(request) as (frames, decode, _):
        row = request.start.row
        try:
            for offset, line, size, content in frames:
                if request.stop is not None and offset >= request.stop:
                    return Position(offset, row, line)
                try:
                    if isinstance(content, DataError):
                        raise content
                    record = convert(decode(content)) if convert else decode(content)
                except (ValueError, msgspec.ValidationError, DataError) as error:
                    where = f"row {row} (line {line})" if line else f"row {row}"
                    reason = error.reason if isinstance(error, DataError) else BAD_ROW
                    request.reader.bad_row(request.file, where, str(error), reason=reason)
                else:
                    yield row, record, size
                row += 1
        except EOFError as error:
            raise EOFError(f"it ends early, after {row} rows") from error
    return None
