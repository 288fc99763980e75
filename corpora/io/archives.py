"""Reading a file that may be a tar archive, whose members are read as the files of a folder would be."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any, BinaryIO

import msgspec

from corpora.core.accounting import count
from corpora.core.errors import DataError, warn
from corpora.core.redaction import redact_url
from corpora.io.compression import decompressed, open_decompressed, split_compression
from corpora.io.formats import format_of, is_data_file, read_records, records_before, require_format
from corpora.io.globs import is_hidden
from corpora.io.locations import File, is_local
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request
from corpora.io.splits import split_of
from corpora.io.storage import Storage
from corpora.io.tars import is_tar_name, starts_as_tar, tar_members

MAX_DEPTH = 8
"""Of archives within archives."""
_WORK_FILE = re.compile(r"(^|/)(_|cache-[0-9a-f]{16}\w*\.arrow$)")
"""What `folders.without_work_files` leaves out, as far as a path alone tells."""

NamedRecord = tuple[str, int, Any, int]
"""The name of a record's file, and then its row, the record and its bytes, as `read_records` gives them."""


def may_be_archive(name: str) -> bool:
    """Whether a name says tar, or tells only a compression. OpenWebText's tars have names like `00-1_data.xz`."""
    return is_tar_name(name) or (bool(split_compression(name)[1]) and format_of(name) is None)


def is_data_or_archive(path: str) -> bool:
    """As `is_data_file`, and also true of tars. A tar beside the folder that it unpacks to would double the data."""
    if not may_be_archive(path):
        return is_data_file(path)
    stem = split_compression(path)[0]
    if is_tar_name(path):
        return not (is_local(path) and os.path.isdir(stem[: -len(".tar")]))
    if is_local(path):
        with suppress(DataError), open_decompressed(Storage(), File(path, path)) as content:
            return starts_as_tar(content)
    return not posixpath.splitext(stem)[1]  # it is remote or damaged, and reading it will tell what it is


def read_archive(reader: Reader, file: File, record: type[msgspec.Struct], dialect: Dialect) -> Iterator[NamedRecord]:
    """The records of a file for which `may_be_archive` holds. A member's name is the archive's and then its path.

    Each member counts as a file in the ledger, and the archive itself only if it is skipped.
    """
    archive = _Archive(reader, record, dialect)
    with reader.reading(file, is_whole=False), open_decompressed(reader.storage, file) as content:
        yield from archive.read(file, content, depth=0)
    archive.report(file)


def read_file_or_archive(
    reader: Reader, file: File, record: type[msgspec.Struct], dialect: Dialect
) -> Iterator[tuple[int, Any, int]]:
    """As `read_records`, for a caller that takes archives too and has no use for the names of their members."""
    if may_be_archive(file.name):
        return (each[1:] for each in read_archive(reader, file, record, dialect))
    return read_records(reader, file, record, dialect)


class _Archive:
    """Reads one archive and those within it, and notes what it passes over."""

    def __init__(self, reader: Reader, record: type[msgspec.Struct], dialect: Dialect) -> None:
        self._reader, self._record, self._dialect = reader, record, dialect
        self._first_passed_over: list[str] = []
        self._num_passed_over = 0
        self._member_of_split: dict[str | None, str] = {}

    def read(self, file: File, content: BinaryIO, depth: int) -> Iterator[NamedRecord]:
        """The records of an open file: of its members if it is a tar, and else its own."""
        if is_tar_name(file.name) or (may_be_archive(file.name) and starts_as_tar(content)):
            yield from self._read_members(file, content, depth + 1)
        elif depth and not (self._dialect.file_format or format_of(file.name)):
            self._pass_over(file.name)
        else:
            require_format(file, self._dialect)
            request = Request(self._reader, file, self._record, self._dialect, Position(), content)
            try:
                for row, record, num_bytes in records_before(request, None):
                    yield file.name, row, record, num_bytes
            except GeneratorExit:  # the caller has had enough, and the file counts as read
                self._reader.ledger.files_read += 1
                raise
            self._reader.ledger.files_read += 1

    def report(self, file: File) -> None:
        if self._num_passed_over:
            more = self._num_passed_over - len(self._first_passed_over)
            listed = ", ".join(name.removeprefix(f"{file.name}/") for name in self._first_passed_over)
            warn(
                f"{redact_url(file.url)} also holds {listed}{f' and {more:,} more' if more else ''}, not read as data."
            )
        held_out = [name for split, name in self._member_of_split.items() if split not in (None, "train")]
        if held_out and "train" in self._member_of_split:
            warn(
                f"An archive is read whole, so {held_out[0]} is in the same split as "
                f"{self._member_of_split['train']}. To hold it out, unpack {redact_url(file.url)} and give the folder."
            )

    def _read_members(self, archive: File, content: BinaryIO, depth: int) -> Iterator[NamedRecord]:
        if depth > MAX_DEPTH:
            raise DataError(f"{redact_url(archive.url)} lies within {MAX_DEPTH} other archives. Unpack the outer ones.")
        seen: Counter[str] = Counter()
        for path, stored in tar_members(content):
            if is_hidden(path):
                continue
            seen[path] += 1
            # `tar --append` can store one path twice. Number the later copies, so that no two rows share a doc_id.
            place = f"/{path}" if seen[path] == 1 else f"#{seen[path]}/{path}"
            member = File(archive.name + place, redact_url(archive.url) + place)
            is_wanted = self._dialect.file_format or is_data_file(path) or may_be_archive(path)
            if stored is None or not is_wanted or _WORK_FILE.search(path):
                self._pass_over(member.name)
                continue
            self._member_of_split.setdefault(split_of(path), member.name)
            skipping = self._reader.reading(member, is_whole=False) if self._reader.skip else nullcontext()
            with skipping, decompressed(stored, member) as inner:
                yield from self.read(member, inner, depth)

    def _pass_over(self, name: str) -> None:
        count(self._reader.ledger.notes, "members of archives that are no data")
        self._num_passed_over += 1
        if len(self._first_passed_over) < 5:
            self._first_passed_over.append(name)
