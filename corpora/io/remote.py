"""Remote files that read like local ones: seekable, resumed after a failure, and never a mix of two versions."""

import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import IO, Any, NamedTuple, Protocol

import xxhash

from corpora.io.prefetch import Chunks, Download, Prefetcher
from corpora.io.retries import Transient, retrying
from corpora.io.stamps import Version, Versions, changed

CHUNK_BYTES = 1 << 18
"""Reading on for this many bytes is cheaper than a new connection."""
BACKGROUND_BYTES = 1 << 20
"""Once a reply has been read this far, a thread fetches the rest ahead of the reader, in reads of this size."""


class Reply(NamedTuple):
    """The answer to one request for a file's bytes."""

    version: Version
    start: int
    end: int | None
    """Where its bytes stop, if that is before the end of the file."""
    read: Callable[[int], bytes]
    """Up to so many bytes, or none at the end. It raises `Transient` if the connection breaks."""
    close: Callable[[], None]


class RemoteOrigin(Protocol):
    """One file on a server. Both methods raise `FileNotFoundError`, `Transient` or an error for the user."""

    url: str

    def version(self) -> Version: ...

    def request(self, start: int, end: int | None) -> Reply:
        """The bytes from `start` to `end`. A server may send more, on either side."""


class RemoteFile(io.RawIOBase):
    """Compares each reply with the first version that was seen, since servers may ignore `If-Range`.

    Some servers send neither an ETag nor a time, so two replies cannot be compared. Such a file is streamed from its
    first reply. After a seek or a broken connection it is read from a temporary copy, and compared by its hash.

    `allows_threads` says that the origin may be used by several threads, so that bytes can be fetched ahead of the
    reader. `held` are parts of the file that are already in memory, by their first byte.
    """

    def __init__(
        self,
        origin: RemoteOrigin,
        versions: Versions,
        *,
        is_immutable: bool = False,
        allows_threads: bool = False,
        held: Mapping[int, bytes] | None = None,
    ) -> None:
        self.url, self._origin, self._versions = origin.url, origin, versions
        self._is_immutable, self._allows_threads, self._held = is_immutable, allows_threads, held or {}
        self._prefetcher: Prefetcher | None = None
        self._download: Download | None = None
        """The rest of the current reply, once a thread is fetching it."""
        self._known = versions.first.get(self.url, Version(None))
        self._position = self._last_seek = 0
        self._reply: Reply | None = None
        self._reply_position = self._num_replies = 0
        self._ignores_ranges = False
        self._hash: xxhash.xxh3_128 | None = None
        """A hash of the bytes read from the first reply, kept only if that reply had no ETag and no time."""
        self._num_hashed = 0
        self._copy: IO[bytes] | None = None

    def connect(self, start: int = 0, end: int | None = None) -> Version:
        """Make the first request now, so that a missing file is reported when it is opened."""
        self._position = start
        if self._read_held(1):
            self._num_replies = 1  # the file has answered before, so if it is missing later, it has changed
            return self._known
        try:
            retrying(self.url, lambda: self._request(end))
        except BaseException:
            self.close()
            raise
        return self._known

    @property
    def serves_ranges(self) -> bool:
        """Whether separate requests for parts of the file are cheap, and are sure to be of the same version."""
        is_comparable = self._is_immutable or self._known.has_validator
        return is_comparable and self._known.size is not None and not self._ignores_ranges and self._copy is None

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Announce the starts and ends of what will be read next, so that it is fetched early and in few requests."""
        if self._allows_threads and self.serves_ranges:
            self._disconnect()
            self._stop_prefetching()
            size = self.size()
            self._prefetcher = Prefetcher(self._fetch, ((max(start, 0), min(end, size)) for start, end in ranges))

    def release(self, position: int) -> None:
        """Free what was prefetched before `position`."""
        if self._prefetcher:
            self._prefetcher.release(position)

    def size(self) -> int:
        if self._known.size is None:  # keep what has to be downloaded to count it
            self._make_copy()
        return self._known.size or 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self.size() if whence == io.SEEK_END else self._position if whence == io.SEEK_CUR else 0
        if offset != self._position:
            self._position = self._last_seek = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._disconnect()
        self._stop_prefetching()
        if self._copy:
            self._copy.close()
        super().close()

    def _read(self, size: int) -> bytes:
        data = (
            self._read_held(size)
            or (self._prefetcher and self._prefetcher.read(self._position, size))
            or retrying(self.url, lambda: self._read_some(size), where=f" at byte {self._position:,}")
        )
        self._position += len(data)
        return data

    def _read_held(self, size: int) -> bytes:
        for start, part in self._held.items():
            if start <= self._position < start + len(part):
                return part[self._position - start : self._position - start + size]
        return b""

    def _fetch(self, start: int, end: int) -> Chunks:
        """A range of the file over a connection of its own, with the same retries and checks. It runs in a thread."""
        with RemoteFile(self._origin, self._versions, is_immutable=self._is_immutable) as other:
            other._known, other._num_replies = self._known, 1
            other.connect(start, end)
            while other._position < end and (chunk := other._read(min(BACKGROUND_BYTES, end - other._position))):
                yield chunk

    def _stop_prefetching(self) -> None:
        if self._prefetcher:
            self._prefetcher.close()
        self._prefetcher = None

    def _read_some(self, size: int) -> bytes:
        is_past_end = self._known.size is not None and self._position >= self._known.size
        if not size or is_past_end:
            return b""
        try:
            if self._copy is None and not self._reply_reaches(self._position):
                self._request(self._window_end(size))
            if self._copy:
                self._copy.seek(self._position)
                return self._copy.read(size)
            while self._reply_position < self._position:
                if not self._take(min(self._position - self._reply_position, CHUNK_BYTES)):
                    return b""
            return self._take(size)
        except Transient:
            self._disconnect()
            raise

    def _reply_reaches(self, position: int) -> bool:
        if self._reply is None or (self._reply.end is not None and position >= self._reply.end):
            return False
        is_near = position - self._reply_position <= CHUNK_BYTES
        return position >= self._reply_position and (is_near or self._ignores_ranges)

    def _window_end(self, size: int) -> int | None:
        """Choose where the next request ends.

        After a seek it asks for little more than is needed, because a connection can be reused only once its reply has
        been read to the end.
        """
        if not self._last_seek or self._known.size is None:
            return None
        ahead = max(self._position - self._last_seek, size + CHUNK_BYTES if size > CHUNK_BYTES else size)
        return min(self._position + ahead, self._known.size)

    def _request(self, end: int | None) -> None:
        self._disconnect()
        if self._hash is not None:
            return self._make_copy()
        try:
            reply = self._reply = self._origin.request(self._position, end)
        except FileNotFoundError:
            if self._num_replies:
                raise changed(self.url) from None
            raise
        self._reply_position, self._ignores_ranges = reply.start, reply.start < self._position
        self._num_replies += 1
        if self._accept(reply.version):
            return None
        if self._known.has_validator:  # some servers leave it out of their replies to a range
            whole = self._origin.request(0, None)
            whole.close()
            if self._accept(whole.version):
                return None
            raise changed(self.url)
        self._hash = xxhash.xxh3_128()
        return self._make_copy() if self._position else None

    def _accept(self, version: Version) -> bool:
        """Compare a reply with what is known. False if the reply has no validator to compare."""
        if self._is_immutable:
            self._known = self._known.updated(self.url, version._replace(tag=None, modified=None))
            return True
        self._known = self._versions.check(self.url, version)
        return self._known.vouches_for(version)

    def _take(self, size: int) -> bytes:
        assert self._reply is not None
        if self._allows_threads and not self._download and self._reply_position - self._reply.start >= BACKGROUND_BYTES:
            self._download = Download(partial(_rest_of, self._reply), self._reply_position, is_sequential=True)
        data = self._download.read(self._reply_position, size) if self._download else self._reply.read(size)
        self._reply_position += len(data)
        if not data and self._reply_position < (self._known.size or 0):
            raise Transient("the connection closed early")
        if self._hash is not None:
            self._hash.update(data)
            self._num_hashed += len(data)
            if not data or self._num_hashed == self._known.size:
                self._check_content(self._num_hashed, self._hash.hexdigest())
        return data

    def _check_content(self, size: int, content_hash: str | None) -> None:
        content = Version(size, None, None, self._known.is_gzip_encoded, content_hash)
        self._known = self._versions.check(self.url, content)

    def _make_copy(self) -> None:
        self._disconnect()
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            version = download(self._origin, self._known, copy)
        except FileNotFoundError:
            raise changed(self.url) from None
        if self._hash is not None:
            copy.seek(0)
            start = xxhash.xxh3_128()
            while chunk := copy.read(min(CHUNK_BYTES, self._num_hashed - copy.tell())):
                start.update(chunk)
            if start.digest() != self._hash.digest():
                raise changed(self.url)
            self._check_content(version.size or 0, version.content_hash)
        self._copy, self._known = copy, self._known._replace(size=version.size)

    def _disconnect(self) -> None:
        reply, download, self._reply, self._download = self._reply, self._download, None, None
        if download is not None:
            download.close()  # its thread closes the reply
        elif reply is not None:
            reply.close()


def _rest_of(reply: Reply) -> Chunks:
    try:
        yield from iter(partial(reply.read, BACKGROUND_BYTES), b"")
    finally:
        reply.close()


def remote_file(stream: IO[bytes]) -> RemoteFile | None:
    """The remote file that an open file reads directly. None if it is local, or is unpacked on the way."""
    raw = getattr(stream, "raw", None)
    return raw if isinstance(raw, RemoteFile) else None


def download(origin: RemoteOrigin, known: Version, copy: IO[bytes] | None = None) -> Version:
    """Read a whole file, into `copy` if one is given, and return its version with its size and hash.

    If it took several replies that have no validator, the file is read once more, and must give the same hash.
    """
    hashes: list[str] = []
    for _ in range(2):
        content, versions, size = xxhash.xxh3_128(), list[Version](), 0
        for chunk in _chunks(origin, known, versions):
            content.update(chunk)
            size += len(chunk)
            if copy and not hashes:
                copy.write(chunk)
        hashes.append(content.hexdigest())
        if len(versions) == 1 or all(known.vouches_for(version) for version in versions):
            break
    if hashes[0] != hashes[-1]:
        raise changed(origin.url)
    return versions[0]._replace(size=size, content_hash=hashes[0])


def _chunks(origin: RemoteOrigin, known: Version, versions: list[Version]) -> Iterator[bytes]:
    """All of a file, resumed after each failure. The version of each reply is added to `versions`."""
    with closing(_Unchecked(origin, known, versions)) as file:
        file.connect()
        yield from iter(lambda: file.read(CHUNK_BYTES) or b"", b"")


class _Unchecked(RemoteFile):
    """Goes on after a failure even without a validator, and leaves it to the caller to compare the content."""

    def __init__(self, origin: RemoteOrigin, known: Version, versions: list[Version]) -> None:
        super().__init__(origin, Versions())
        self._known, self._reply_versions = known, versions

    def _accept(self, version: Version) -> bool:
        self._known = self._known.updated(self.url, version)
        self._reply_versions.append(version)
        return True
