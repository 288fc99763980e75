"""Writing a file so that it is either complete or absent, even if the process or the machine dies meanwhile."""

import errno
import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

TEMPORARY_PATTERN = ".*.corpora-tmp"
_TEMPORARY_NAME = re.compile(r"\.(.+)\.[0-9a-f]{12}\.corpora-tmp")

Writing = Callable[[Path], AbstractContextManager[Path]]
"""`atomic_path`, or a stricter function that is used in the same way."""


def temporary_name(path: Path) -> Path:
    """Return a hidden name beside `path` that no other writer uses, even on another machine."""
    return path.with_name(TEMPORARY_PATTERN.replace("*", f"{path.name}.{uuid.uuid4().hex[:12]}"))


def target_of(path: Path) -> Path | None:
    """The path for which `temporary_name` made `path`, or None if it is no such name."""
    match = _TEMPORARY_NAME.fullmatch(path.name)
    return path.with_name(match[1]) if match and match[1] != "." else None


def move_if_free(source: Path, path: Path) -> None:
    """Rename a file, or raise `FileExistsError` if anything has the new name, even a broken link."""
    try:
        os.link(source, path)  # unlike a rename, this checks and acts in one step
    except OSError:  # the name is taken, or the file system has no hard links
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path)) from None
        source.rename(path)
    else:
        source.unlink()


def size_and_time(path: Path) -> str:
    """Return a mark that tells this file from one that later takes its name. Renaming does not change the mark."""
    status = path.lstat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def commit(temporary: Path, path: Path, move: Callable[[Path, Path], None] = os.replace) -> None:
    """Sync a closed file to disk, and give it its name."""
    with open(temporary, "rb+") as file:
        os.fsync(file.fileno())
    move(temporary, path)


@contextmanager
def atomic_path(path: str | os.PathLike[str], move: Callable[[Path, Path], None] = os.replace) -> Iterator[Path]:
    """Yield a temporary path to write to. It becomes `path` if the block ends well, and is removed otherwise."""
    temporary = temporary_name(Path(path))
    try:
        yield temporary
        commit(temporary, Path(path), move)
    except OSError as error:
        if error.filename in (None, str(temporary)):  # a full disk does not say which file it stopped
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def sha256_of(path: Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()
