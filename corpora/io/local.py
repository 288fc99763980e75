"""Reading and listing local files."""

import io
import os
from collections.abc import Iterator
from typing import Any

from corpora.core.errors import DataError
from corpora.io.stamps import Versions, changed, local_stamp, local_version


class LocalFile(io.FileIO):
    """A local file that checks its stamp after each read, so that it never returns bytes of another version."""

    def __init__(self, path: str, versions: Versions) -> None:
        super().__init__(path)
        try:
            self._stamp = versions.check(path, local_version(os.fstat(self.fileno()))).stamp
        except BaseException:
            self.close()
            raise

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        self._check()
        return size

    def readall(self) -> bytes:
        content = super().readall()
        self._check()
        return content

    def _check(self) -> None:
        if local_stamp(os.fstat(self.fileno())) != self._stamp:
            raise changed(str(self.name))


def walk_local(folder: str, *, recursive: bool, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each file's name relative to `folder`, with forward slashes, and its full path."""
    real = os.path.realpath(folder)
    for entry in () if real in above else _entries(folder):  # links are followed, but not in a circle
        if not entry.is_dir():
            yield entry.name, entry.path
        elif recursive:
            for name, path in walk_local(entry.path, recursive=True, above=(*above, real)):
                yield f"{entry.name}/{name}", path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """List a folder. A missing one is empty, but an unreadable one is an error, so that no files are missed."""
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise DataError(f"{folder} cannot be listed: {error.strerror}. Check its rights.") from None
