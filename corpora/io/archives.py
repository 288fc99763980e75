"""Reading a file that may be a tar archive, whose members are read as the files of a folder would be."""

import dataclasses
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec

from corpora.core.accounting import Ledger, count
from corpora.core.errors import DataError, OptionError, warn
from corpora.core.redaction import redact_url
from corpora.io.compression import decompressed, open_decompressed, split_compression
from corpora.io.folders import is_work_file
from corpora.io.formats import ReadRecords, format_of, is_data_file, read_records, records_before, require_format
from corpora.io.globs import is_hidden
from corpora.io.locations import File, is_local
from corpora.io.records import Reader
from corpora.io.rows import Dialect, Position, Request
from corpora.io.splits import split_of, splits_by_name
from corpora.io.storage import Storage
from corpora.io.tars import is_tar_name, starts_as_tar, tar_members

T = TypeVar("T")

MAX_DEPTH = 8
"""Of archives within archives."""

NamedRecord = tuple[str, int, Any, int]
"""The name of a record's file, and then its row, the record and its bytes, as `read_records` gives them."""


def may_be_archive(name: str) -> bool:
    """Whether a name says tar, or tells only a compression. OpenWebText's tars have names like `00-1_data.xz`."""
    return is_tar_name(name) or (bool(split_compression(name)[1]) and format_of(name) is None)


def is_data_or_archive(path: str) -> bool:
    """As `is_data_file`, and also true of tars."""
    if not may_be_archive(path):
        return is_data_file(path)
    if is_tar_name(path):
        return True
    if is_local(path):
        with suppress(DataError), open_decompressed(Storage(), File(path, path)) as content:
            return starts_as_tar(content)
    # It is remote or damaged, and reading it will tell what it is.
    return not posixpath.splitext(split_compression(path)[0])[1]


def read_archive(
    reader: Reader,
    file: File,
    record: type[msgspec.Struct],
    dialect: Dialect,
    split: str = "train",
    read: ReadRecords = records_before,
) -> Iterator[NamedRecord]:
    """The records of a file for which `may_be_archive` holds. A member's name is the archive's and then its path.

    If the members' names divide them into splits, only those of `split` are read. Each member counts as a file in
    the ledger, and the archive itself only if it is skipped.
    """
    other_splits = _OtherSplits(reader, file, dialect, split)

    def records(member: File, content: BinaryIO) -> Iterator[NamedRecord]:
        if other_splits.hold(member):
            count(reader.ledger.notes, "members of archives that are in another split")
            return
        require_format(member, dialect)
        request = Request(reader, member, record, dialect, Position(), content)
        try:
            for row, value, num_bytes in read(request):
                yield member.name, row, value, num_bytes
        except GeneratorExit:  # the caller has had enough, and the file counts as read
            reader.ledger.files_read += 1
            raise
        reader.ledger.files_read += 1

    walk = _MemberWalk(reader, dialect, records)
    yield from walk.run(file)
    walk.report(file)


def read_file_or_archive(
    reader: Reader, file: File, record: type[msgspec.Struct], dialect: Dialect
) -> Iterator[tuple[int, Any, int]]:
    """As `read_records`, for a caller that takes archives too and has no use for the names of their members."""
    if may_be_archive(file.name):
        return (each[1:] for each in read_archive(reader, file, record, dialect))
    return read_records(reader, file, record, dialect)


class _OtherSplits:
    """Tells which members of one archive belong to other splits than the one that is being read.

    As in a folder, there are splits only if every data file tells one, and a tar has no list of its members. So the
    first member that seems to be in another split starts a second pass, for the names. Other tars never need it.
    """

    def __init__(self, reader: Reader, archive: File, dialect: Dialect, split: str) -> None:
        self._reader, self._archive, self._dialect, self._split = reader, archive, dialect, split
        self._paths: set[str] | None = None

    def hold(self, member: File) -> bool:
        path = self._path_of(member)
        if self._paths is None:
            told = _possible_splits(path)
            if told == {self._split}:
                return False
            self._paths = self._find_paths() if told else set()
        return path in self._paths

    def _path_of(self, member: File) -> str:
        return member.name.removeprefix(self._archive.name).partition("/")[2]

    def _find_paths(self) -> set[str]:
        reader, paths = dataclasses.replace(self._reader, ledger=Ledger()), []
        walk = _MemberWalk(reader, self._dialect, lambda member, _: iter([self._path_of(member)]))
        for path in walk.run(self._archive):
            paths.append(path)
            if not _possible_splits(path):
                break
        # The folder that was packed stands for the user's folder, so only the names below it count. A last `data`
        # stays, since it is part of the names that `push_to_hub` gives.
        root = posixpath.commonpath([posixpath.dirname(path) for path in paths] or [""])
        root = posixpath.dirname(root) if posixpath.basename(root) == "data" else root
        below = {path.removeprefix(f"{root}/"): path for path in paths}
        splits = splits_by_name(below) or {}
        if len(splits) < 2:
            return set()
        where, others = redact_url(self._archive.url), [split for split in splits if split != self._split]
        listed = " and ".join(f"{split} ({len(splits[split]):,} file(s))" for split in others)
        remedy = f"name the tar for that split, as in data_files={{{others[0]!r}: ...}}, or unpack it and give a glob"
        if self._split not in splits:
            raise OptionError(
                f"{where} has no {self._split} split: by their names, its files are {listed}. To read one, {remedy}."
            )
        warn(f"Only the {self._split} split of {where} is read. Left out: {listed}. To read another, {remedy}.")
        return {below[name] for split in others for name in splits[split]}


def _possible_splits(path: str) -> set[str]:
    """The splits that a member's path may tell, depending on how many of its folders all the members share."""
    parts = path.split("/")
    return {split for first in range(len(parts)) if (split := split_of("/".join(parts[first:])))}


class _MemberWalk(Generic[T]):
    """One pass over an archive and those within it. It yields what `visit` yields for each open data file."""

    def __init__(self, reader: Reader, dialect: Dialect, visit: Callable[[File, BinaryIO], Iterator[T]]) -> None:
        self._reader, self._dialect, self._visit = reader, dialect, visit
        self._first_passed_over: list[str] = []
        self._num_passed_over = 0

    def run(self, file: File) -> Iterator[T]:
        with self._reader.reading(file, is_whole=False), open_decompressed(self._reader.storage, file) as content:
            yield from self._read(file, content, depth=0)

    def report(self, file: File) -> None:
        if self._num_passed_over:
            more = self._num_passed_over - len(self._first_passed_over)
            listed = ", ".join(name.removeprefix(f"{file.name}/") for name in self._first_passed_over)
            warn(
                f"{redact_url(file.url)} also holds {listed}{f' and {more:,} more' if more else ''}, not read as data."
            )

    def _read(self, file: File, content: BinaryIO, depth: int) -> Iterator[T]:
        """Visit the members of an open file if it is a tar, and else the file itself."""
        if is_tar_name(file.name) or (may_be_archive(file.name) and starts_as_tar(content)):
            yield from self._read_members(file, content, depth + 1)
        elif depth and not (self._dialect.file_format or format_of(file.name)):
            self._pass_over(file.name)
        else:
            yield from self._visit(file, content)

    def _read_members(self, archive: File, content: BinaryIO, depth: int) -> Iterator[T]:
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
            if stored is None or not is_wanted or is_work_file(path):
                self._pass_over(member.name)
                continue
            skipping = self._reader.reading(member, is_whole=False) if self._reader.skip else nullcontext()
            with skipping, decompressed(stored, member) as inner:
                yield from self._read(member, inner, depth)

    def _pass_over(self, name: str) -> None:
        count(self._reader.ledger.notes, "members of archives that are no data")
        self._num_passed_over += 1
        if len(self._first_passed_over) < 5:
            self._first_passed_over.append(name)
