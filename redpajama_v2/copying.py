"""Copying one file of a mirror: resuming it, checking it, and fetching it again when its source has changed."""

import re
import stat
import threading
from pathlib import Path
from typing import NamedTuple

from corpora.core.accounting import Ledger, count
from corpora.core.errors import DataError
from corpora.io.atomic import commit, write_atomically
from corpora.io.compression import open_decompressed
from corpora.io.locations import File, digest
from corpora.io.records import Reader
from corpora.io.storage import IMMUTABLE, MISSING_FILE, Storage
from corpora.jobs.receipts import in_the_way

JOURNAL_NAME = ".corpora-checked"
_BEGUN = "0 0"
_LINE = re.compile(r"(?P<name>\w+/\S+) (?P<status>\d+ -?\d+)(?: (?P<origin>[0-9a-f]{16}))?\n")
_GZIP_TRAILER_BYTES = 8


class _Entry(NamedTuple):
    """A line of the journal, as the hashes of its parts. There may be millions, so the strings are not kept."""

    status: int
    origin: int | None


class Journal:
    """A file of lines `NAME SIZE MTIME ORIGIN`, of which the last one for each name counts.

    SIZE and MTIME are those of the copy when it passed its check, or `0 0` while it is partial. ORIGIN is a digest
    of the stamp that the source had. It is absent if that is not known.
    """

    def __init__(self, out: Path) -> None:
        self._path = out / JOURNAL_NAME
        self._entries: dict[int, _Entry] = {}
        if self._path.is_symlink():
            raise in_the_way([self._path])
        self._path.touch()
        with open(self._path, encoding="utf-8", errors="replace") as lines:
            for line in filter(None, map(_LINE.fullmatch, lines)):
                self._entries[hash(line["name"])] = _Entry(hash(line["status"]), _hash(line["origin"]))
        if self._path.stat().st_size and not self._entries:
            raise in_the_way([self._path])
        if self._path.stat().st_nlink > 1:  # the mirror was made with `cp -l`, so leave the original's journal alone
            write_atomically(self._path, self._path.read_bytes())

    def get(self, name: str) -> _Entry | None:
        return self._entries.get(hash(name))

    def add(self, name: str, status: str, origin: str | None) -> None:
        with open(self._path, "a", encoding="utf-8") as lines:
            lines.write(f"{name} {status} {origin}\n" if origin else f"{name} {status}\n")


class Copier:
    """Copies one file at a time in each thread that calls it."""

    def __init__(self, storage: Storage, out: Path) -> None:
        self.stop = threading.Event()
        self._storage, self._out, self._journal = storage, out, Journal(out)

    def copy(self, file: File, ledger: Ledger) -> None:
        """Copy a file, resuming any partial copy. If a resumed copy fails its check, start again from byte 0."""
        path = self._out / file.name
        partial = path.with_name(f".{path.name}.partial")
        entry = self._journal.get(file.name)
        if entry and path.exists() and entry.status == hash(_status(path)) and self._is_current(file, entry):
            count(ledger.notes, "files already there")
            return
        begun = next((each for each in (partial, path) if _is_plain_file(each)), None)
        if entry and (entry.status == hash(_BEGUN)) != (begun == partial):
            entry = None  # the entry is for the finished file and we have the partial one, or the reverse
        start = self._reusable_bytes(file, begun, entry) if begun else 0
        try:
            self._fetch_and_check(file, begun if start else None, start, partial, ledger)
        except DataError as error:
            if not start or error.reason == MISSING_FILE:
                raise
            self._fetch_and_check(file, None, 0, partial, ledger)
        commit(partial, path)
        self._journal.add(file.name, _status(path), self._origin(file))

    def _is_current(self, file: File, entry: _Entry | None) -> bool:
        """Whether the copy is known to come from the version that the source has now."""
        origin = self._origin(file)
        if entry is None or entry.origin is None:
            return origin == digest(IMMUTABLE)
        return entry.origin == _hash(origin)

    def _reusable_bytes(self, file: File, begun: Path, entry: _Entry | None) -> int:
        size = begun.stat().st_size
        if self._is_current(file, entry):
            return size
        if (entry and entry.origin) or not file.name.endswith(".gz"):
            return 0
        # The origin of this copy is unknown. Fetch gzip's trailer again, so that the source's checksum shows whether
        # the rest matches.
        return max(0, min(size, (self._storage.size(file.url) or 0) - _GZIP_TRAILER_BYTES))

    def _origin(self, file: File) -> str | None:
        """A digest of the source's stamp. It costs one request, unless the file has been opened or listed."""
        if file.url.startswith(self._storage.versions.immutable_roots):
            return digest(IMMUTABLE)
        version = self._storage.version(file.url)
        return digest(version.stamp) if version and version.stamp else None

    def _fetch_and_check(self, file: File, begun: Path | None, start: int, partial: Path, ledger: Ledger) -> None:
        with self._storage.open(file.url, start) as remote:
            partial.parent.mkdir(parents=True, exist_ok=True)
            if begun:  # rename only now, so that a source that fails leaves the file as it was
                begun.replace(partial)
            else:
                partial.unlink(missing_ok=True)
            with open(partial, "ab") as local:
                local.truncate(start)
                if not start:
                    self._journal.add(file.name, _BEGUN, self._origin(file))
                while chunk := remote.read1(1 << 20):  # type: ignore[attr-defined]
                    if self.stop.is_set():
                        raise InterruptedError
                    count(ledger.notes, "bytes fetched", len(chunk))
                    local.write(chunk)
                    local.flush()
        try:
            _read_through(File(file.name, str(partial)))
        except DataError as error:
            partial.unlink()
            raise DataError(str(error).replace(str(partial), f"The source's {file.name}"), error.reason) from None


def _hash(origin: str | None) -> int | None:
    return None if origin is None else hash(origin)


def _status(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _is_plain_file(path: Path) -> bool:
    """False for a link of either kind, since appending to one would change a file outside the mirror."""
    return path.exists() and stat.S_ISREG(path.lstat().st_mode) and path.lstat().st_nlink == 1


def _read_through(file: File) -> None:
    """Check a file by decoding all of it. No hashes are published, but gzip has a checksum and Parquet must decode."""
    if file.name.endswith(".parquet"):
        with Reader(Storage(), Ledger(), skip=False, max_line_bytes=0).parquet(file) as parquet:
            for _ in parquet.iter_batches(4096, use_threads=False):
                pass
    else:
        with open_decompressed(Storage(), file) as content:
            while content.read(1 << 20):
                pass
