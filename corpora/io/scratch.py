"""Hidden folders in which a command prepares its files, and the removal of those that killed commands left."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from corpora.io.atomic import target_of, temporary_name


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """Yield a new, empty folder on the file system of `target`. What is still in it at the end is removed.

    It lies inside a hidden folder beside `target`, with a lock that tells other runs that its owner is alive.
    """
    hidden = temporary_name(target)
    hidden.mkdir(parents=True)
    lock = FileLock(hidden / "lock")
    try:
        with suppress(OSError, NotImplementedError):  # where locks do not work, no other run removes the folder
            lock.acquire()
        (hidden / "files").mkdir()
        yield hidden / "files"
    finally:
        lock.release()
        shutil.rmtree(hidden, ignore_errors=True)


def remove_abandoned(target: Path, undo: Callable[[Path], None] = lambda scratch: None) -> None:
    """Remove the scratch folders of `target` whose owners have died. `undo` is first called with each."""
    for hidden in sorted(target.parent.glob(".*")):
        if target_of(hidden) != target or hidden.is_symlink() or not hidden.is_dir():
            continue
        try:
            with FileLock(hidden / "lock", timeout=0):
                undo(hidden / "files")
        except (OSError, NotImplementedError):  # its owner is alive, or we cannot tell
            continue
        shutil.rmtree(hidden, ignore_errors=True)
