"""The members of a tar archive, in stored order and in one pass, so that it may be compressed, remote or nested."""

import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from corpora.io.compression import split_compression
from corpora.io.file_kinds import SIGNATURE_BYTES, TAR, kind_of
from corpora.io.storage import BUFFER_BYTES


def is_tar_name(name: str) -> bool:
    return split_compression(name)[0].lower().endswith(".tar")


def starts_as_tar(content: BinaryIO) -> bool:
    return kind_of(content.peek(SIGNATURE_BYTES)[:SIGNATURE_BYTES]) is TAR  # type: ignore[attr-defined]


def tar_members(content: BinaryIO) -> Iterator[tuple[str, BinaryIO | None]]:
    """The path and the stored bytes of each member but the folders. A link or a device has no bytes, and gives None.

    A member can be read only until the next one is asked for. Archives that were joined with `cat` are all read, and
    `content` is read to its end, where a compression checks its sum. Damage raises `OSError` or `EOFError`.
    """
    source: Any = _ForwardFile(content)
    try:
        with tarfile.TarFile(
            fileobj=source, tarinfo=_CheckedHeader, ignore_zeros=True, encoding="utf-8", errors="backslashreplace"
        ) as archive:
            end_of_members = 0
            while member := archive.next():
                end_of_members = archive.offset
                archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep every header
                if not member.isdir():
                    path = "/".join(part for part in member.name.split("/") if part not in ("", "."))
                    yield path, archive.extractfile(member) if member.isreg() else None  # type: ignore[misc]
            if archive.offset == end_of_members:
                raise EOFError("it lacks the zeros that end a tar archive")
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise OSError(f"as a tar archive: {error}") from None


class _CheckedHeader(tarfile.TarInfo):
    """Raises for a damaged or cut header, which `tarfile` would silently pass over or take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(f"{error}, at byte {archive.offset:,}") from None


class _ForwardFile:
    """Lets `tarfile` seek forward in a stream, by reading.

    A failure is raised again by every later read. A member that is skipped as damaged therefore cannot hide that the
    damage lies in the archive, and a decompressor is never used after it has failed.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._position = 0
        self._failure: Exception | None = None

    def read(self, size: int) -> bytes:
        if self._failure:
            raise self._failure
        chunks = []
        try:
            # Read in chunks, since a damaged header may claim any size, and one read would allocate all of it.
            while size > 0 and (chunk := self._stream.read(min(size, BUFFER_BYTES))):
                chunks.append(chunk)
                size -= len(chunk)
                self._position += len(chunk)
        except Exception as error:
            self._failure = error
            raise
        return b"".join(chunks)

    def seek(self, position: int) -> None:
        if position < self._position:
            raise OSError("a header of the tar archive gives a negative size")
        while position > self._position:
            if not self.read(min(position - self._position, BUFFER_BYTES)):
                raise EOFError("the tar archive ends within a member")

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return False
