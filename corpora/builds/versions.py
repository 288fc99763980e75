"""Which version of each input a build's tasks read, and whether the inputs still are those versions.

A version is a 64-bit number: the hash of a local file's content, or a digest of a remote file's stamp. It is
0 for a missing file. A local file is hashed again only when its size, times or inode differ from the last time.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from corpora.builds.hashing import Extent, hash_of
from corpora.builds.listing import Listing, mark_of
from corpora.builds.planning import BuildPlan, Tasks
from corpora.core.errors import InputChanged
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.io.atomic import write_atomically
from corpora.io.formats import format_of
from corpora.io.locations import File, identity, is_local
from corpora.io.storage import Storage
from corpora.io.user_cache import user_cache
from corpora.routing import Input
from corpora.sources.data_files import DataFiles

SEEN = np.dtype([("line", "<u8"), ("version", "<u8"), ("key", "<u8")])
"""One file as a task saw it: its line in the listing, its version, and if it is local the `Extent.key` of its hash."""
_TASKS_AT_ONCE = 64
_HASHING_THREADS = 4
_Map = Callable[..., Iterable[int]]
"""The built-in `map`, or a pool's."""


class _TaskFile(NamedTuple):
    line: int
    source: Input
    file: File
    piece: int | None


class InputVersions:
    """Finds and compares the versions of a build's inputs. Workers get a copy, with the hashes known so far."""

    def __init__(self, plan: BuildPlan, tasks: Tasks, listing: Listing) -> None:
        self._is_recorded = plan.version > 1
        self._tasks, self._unit_lines, self._marks = tasks, listing.unit_lines, listing.marks
        self._storages = {each.record.name: each.source.storage for each in plan.inputs}
        firsts = (first for storage in self._storages.values() for first in storage.versions.first.items())
        self._stamped_at_start = {url for url, version in firsts if version.stamp and not is_local(url)}
        self._hashes: dict[int, int] = {}
        """The hashes of local files, by `Extent.key`."""
        self._expected: dict[int, Array] = {}
        """For the tasks that have been checked, what they must see if they run again."""

    def prepare(self, tasks: Sequence[int]) -> None:
        """Find the version of each large file that is cut into pieces now, so that the task of every piece need not."""
        if self._is_recorded:
            pieces = [each for task in tasks for each in self._files(task) if each.piece is not None]
            extents = (self._extent(each) for each in pieces if is_local(each.file.url))
            with ThreadPoolExecutor(_HASHING_THREADS) as pool:
                self._hash((extent for extent in extents if extent.parquet_piece is None), pool.map)
            _remote_versions(pieces, self._storages)

    @contextmanager
    def watching(self, task: int) -> Iterator[None]:
        """After the block, even a failed one, refuse local files that have changed since the listing."""
        try:
            yield
        finally:
            for line, _, file, _ in self._files(task):
                if mark_of(file) != self._marks[line]:
                    raise InputChanged(f"{file.name} was changed, moved or touched.")

    def just_read(self, task: int) -> Array:
        """The versions that a task read. Call it within `watching`, so that a change during the hashing is noticed."""
        if not self._is_recorded:
            return np.zeros(0, SEEN)
        seen = self._versions_now([task], map, self._storages)[task]
        if changed := self._changed(task, self._expected.get(task, seen), seen):
            raise InputChanged(f"{changed[0]} is no longer the version that was read before.")
        return seen

    def current(self, tasks: Sequence[int], *, ask_again: bool = False) -> dict[int, Array]:
        """The present versions of these tasks' files. From then on, a task fails if it reads another version.

        A source remembers the stamps that it has seen in this run. With `ask_again`, the servers are asked anew.
        """
        storages = {name: _without_stamps(each) if ask_again else each for name, each in self._storages.items()}
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:
            for start in range(0, len(tasks), _TASKS_AT_ONCE):
                self._expected |= self._versions_now(tasks[start : start + _TASKS_AT_ONCE], pool.map, storages)
        return {task: self._expected[task] for task in tasks}

    def changed_since(self, earlier: Mapping[int, Array], *, ask_again: bool = False) -> list[str]:
        """The names of the files that are no longer as these tasks saw them."""
        if not self._is_recorded:
            return []
        for seen in earlier.values():
            self._remember_hashes(seen)
        now = self.current(list(earlier), ask_again=ask_again)
        return list(dict.fromkeys(name for task in now for name in self._changed(task, earlier[task], now[task])))

    def may_be_mixed(self, tasks: Iterable[int]) -> bool:
        """Whether these tasks read several remote files that could have been replaced unnoticed between two reads.

        That is so on a server without listings, since each file's stamp is first seen when the file is opened.
        """
        roots = tuple(root for storage in self._storages.values() for root in storage.versions.immutable_roots)
        urls = (each.file.url for task in tasks for each in self._files(task))
        remote = {url for url in urls if not is_local(url) and not url.startswith(roots)}
        return len(remote) > 1 and not remote <= self._stamped_at_start

    def by_line(self, seen: Iterable[Array]) -> Array:
        """The version of each line of the listing. That of a Parquet file in pieces is the sum of its pieces'."""
        every = np.concatenate([np.zeros(0, SEEN), *seen])
        pairs = np.unique(np.stack([every["line"], every["version"]], axis=1), axis=0)
        versions = np.zeros(len(self._marks), np.uint64)
        np.add.at(versions, pairs[:, 0].astype(np.int64), pairs[:, 1])
        return versions

    def save_hashes(self, out: Path, seen: Iterable[Array]) -> None:
        """Save the hashes for the next run. They go in the user's cache, since a build must hold no inodes or times."""
        every = np.concatenate([np.zeros(0, SEEN), *seen])
        if every["key"].any():
            with suppress(OSError):  # without the file, the next run only hashes again
                _hashes_path(out).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(_hashes_path(out), every.tobytes())

    def load_hashes(self, out: Path) -> None:
        with suppress(OSError, ValueError):
            self._remember_hashes(np.frombuffer(_hashes_path(out).read_bytes(), SEEN))

    def _remember_hashes(self, seen: Array) -> None:
        known = seen[(seen["key"] != 0) & (seen["version"] != 0)]
        self._hashes.update(zip(known["key"].tolist(), known["version"].tolist(), strict=True))

    def _files(self, task: int) -> Iterator[_TaskFile]:
        for index, (source, unit) in zip(self._tasks.indices(task), self._tasks.units(task), strict=True):
            piece = unit.piece if isinstance(source.source, DataFiles) else None
            for line, file in enumerate(source.source.files(unit), int(self._unit_lines[index])):
                yield _TaskFile(line, source, file, piece)

    def _extent(self, each: _TaskFile) -> Extent:
        """What to hash for a file. A piece of text or Arrow needs the whole file, which decides its row numbers."""
        kind = getattr(each.source.source, "file_format", None) or format_of(each.file.name)
        return Extent(each.file.url, int(self._marks[each.line]), each.piece if kind == "parquet" else None)

    def _hash(self, extents: Iterable[Extent], apply: _Map) -> None:
        unknown = {extent.key: extent for extent in extents if extent.key not in self._hashes}
        self._hashes.update(zip(unknown, apply(hash_of, unknown.values()), strict=True))

    def _versions_now(self, tasks: Sequence[int], apply: _Map, storages: Mapping[str, Storage]) -> dict[int, Array]:
        by_task = {task: list(self._files(task)) for task in tasks}
        files = [each for task_files in by_task.values() for each in task_files]
        self._hash((self._extent(each) for each in files if is_local(each.file.url)), apply)
        remote = _remote_versions(files, storages)

        def row(each: _TaskFile) -> tuple[int, int, int]:
            if each.line in remote:
                return each.line, remote[each.line], 0
            key = self._extent(each).key
            return each.line, self._hashes[key], key

        return {task: np.array(list(map(row, task_files)), SEEN) for task, task_files in by_task.items()}

    def _changed(self, task: int, earlier: Array, now: Array) -> list[str]:
        lines = set(now["line"][earlier["version"] != now["version"]].tolist())
        return [each.file.name for each in self._files(task) if each.line in lines] if lines else []


def _remote_versions(files: Sequence[_TaskFile], storages: Mapping[str, Storage]) -> dict[int, int]:
    """The versions of the remote ones among `files`, by their lines. A source's are asked for together."""
    versions: dict[int, int] = {}
    for name, storage in storages.items():
        own = {line: file for line, source, file, _ in files if source.record.name == name and not is_local(file.url)}
        versions.update(zip(own, map(_remote_version, storage.stamped(own.values())), strict=True))
    return versions


def _remote_version(file: File) -> int:
    """A digest of a remote file's stamp.

    A content hash is enough alone. An ETag is combined with the address without its login and query, and any other
    stamp with the address's whole identity.
    """
    if file.stamp is None:
        return 0
    if file.stamp.startswith(("hub:", "content:")):  # a hash, which holds at any commit and address
        return xxhash.xxh3_64_intdigest(file.stamp.encode())
    address = redact_url(file.url) if file.stamp.startswith("etag:") else identity(file.url)
    return xxhash.xxh3_64_intdigest(f"{address} {file.stamp}".encode(errors="surrogatepass"))


def _without_stamps(storage: Storage) -> Storage:
    """A storage that has seen no file yet, but keeps to the same commits of the Hub."""
    versions = copy.copy(storage.versions)
    versions.first = {}
    return Storage(storage.token, storage.options, versions)


def _hashes_path(out: Path) -> Path:
    return user_cache() / "input-hashes" / xxhash.xxh3_128_hexdigest(bytes(out.resolve()))
