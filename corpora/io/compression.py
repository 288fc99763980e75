"""Decompressing by the file's extension. A file is read to its last byte, or its damage is named."""

import bz2
import errno
import io
import lzma
import posixpath
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from corpora.core.errors import DataError
from corpora.core.redaction import redact_url
from corpora.io.locations import File
from corpora.io.storage import BUFFER_BYTES, Storage

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class ChunkStream(io.RawIOBase):
    """A stream that reads from an iterator of bytes. No chunk may be empty."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _open_streams(new_decompressor: Callable[[], Any], stored: BinaryIO) -> ChunkStream:
    """Decompress each of a file's streams with a fresh decompressor, passing over the zeros that may pad them.

    `lzma.open` and `bz2.open` are no use here: they take padding or a damaged later stream for the end of the file.
    """

    def chunks() -> Iterator[bytes]:
        data = stored.read(_INPUT_BYTES)
        while data:
            decompressor = new_decompressor()
            while not decompressor.eof:
                if decompressor.needs_input and not (data := data or stored.read(_INPUT_BYTES)):
                    raise EOFError("it ends within a compressed stream")
                chunk, data = decompressor.decompress(data, BUFFER_BYTES), b""
                if chunk:
                    yield chunk
            data = decompressor.unused_data.lstrip(b"\0")
            while not data and (more := stored.read(_INPUT_BYTES)):
                data = more.lstrip(b"\0")

    return ChunkStream(chunks())


def _new_zstd_decompressor() -> Any:
    """Accept the largest window, 2 GB, which `zstd --long=31` writes. By default zstd refuses over 128 MiB."""
    window_log = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={window_log: window_log.bounds()[1]})


_INPUT_BYTES = 1 << 16
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    **dict.fromkeys((".gz", ".gzip"), igzip.open),
    **dict.fromkeys((".zst", ".zstd"), partial(_open_streams, _new_zstd_decompressor)),
    ".bz2": partial(_open_streams, bz2.BZ2Decompressor),
    ".xz": partial(_open_streams, lzma.LZMADecompressor),
}
_TAR_ABBREVIATIONS = {".tgz": ".gz", ".tzst": ".zst", ".tbz": ".bz2", ".tbz2": ".bz2", ".txz": ".xz"}
_DAMAGE: tuple[Any, ...] = (
    *(EOFError, OSError, UnicodeDecodeError),  # the last is pyarrow's, for a damaged name of a column
    *(isal_zlib.error, lzma.LZMAError, zstd.ZstdError, tarfile.TarError, pa.ArrowException),
)


def split_compression(name: str) -> tuple[str, str]:
    """`("a.jsonl", ".gz")` for `a.jsonl.GZ`, `("a.tar", ".gz")` for `a.tgz`, and `(name, "")` for a plain file."""
    stem, extension = posixpath.splitext(name)
    if extension.lower() in _TAR_ABBREVIATIONS:
        return f"{stem}.tar", _TAR_ABBREVIATIONS[extension.lower()]
    return (stem, extension.lower()) if extension.lower() in _DECOMPRESSORS else (name, "")


@contextmanager
def open_decompressed(storage: Storage, file: File) -> Iterator[BinaryIO]:
    """The content of `file`. Damage that shows within the block becomes a `DataError` that names the file."""
    with storage.open(file.url) as stored, decompressed(stored, file) as content:
        yield content


@contextmanager
def decompressed(stored: BinaryIO, file: File) -> Iterator[BinaryIO]:
    """As `open_decompressed`, for a file that is already open, such as a member of an archive."""
    decompress = _DECOMPRESSORS.get(split_compression(file.name)[1])
    first_bytes = b""
    try:
        first_bytes = stored.peek(1)[:48]  # type: ignore[attr-defined]
        if decompress is None or first_bytes.startswith(b"PAR1"):  # a.parquet.gz often names the inner codec
            yield stored
        elif not first_bytes:
            raise EOFError("the file is empty")
        else:
            with io.BufferedReader(decompress(stored), BUFFER_BYTES) as content:
                yield content
    except _DAMAGE as error:
        # A full disk or a lack of memory is not the file's fault, so it must never be skipped as damage.
        if isinstance(error, MemoryError) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DataError(
            f"{redact_url(file.url)} is cut, corrupt or not what its name says ({str(error).strip().rstrip('.')}). "
            f"It starts with {first_bytes!r}. Fetch or write it again."
        ) from error


@contextmanager
def open_seekable(storage: Storage, file: File) -> Iterator[BinaryIO]:
    """As `open_decompressed`, for formats that are read from their end. A compressed file goes to a temporary one."""
    with open_decompressed(storage, file) as stream:
        if split_compression(file.name)[1]:
            with seekable_copy(stream) as copy:
                yield copy
        elif (file.size or 0) >= BUFFER_BYTES:
            yield stream
        else:
            start = stream.read(BUFFER_BYTES)  # a small file is held, since each seek in a remote one is a request
            stream.seek(0)
            yield io.BufferedReader(io.BytesIO(start)) if len(start) < BUFFER_BYTES else stream


@contextmanager
def seekable_copy(stream: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy
