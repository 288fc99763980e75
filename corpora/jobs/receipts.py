"""Receipts record which files an unfinished run has written. Jobs write to their output folder only through them."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from corpora.core.errors import BuildError
from corpora.io.atomic import atomic_path, move_if_free, size_and_time
from corpora.io.unfinished import WORK_FOLDER


@dataclass(frozen=True)
class Receipts:
    """The receipts of one output folder. A receipt is an empty file that is named after a path that we wrote.

    A shared log would be simpler, but jobs on several machines cannot safely append to one file.
    """

    out: Path

    @classmethod
    def of_work(cls, work: Path) -> "Receipts":
        """The receipts of the output folder for which `Workspace.claim` yielded `work`."""
        return cls(work.parent.parent)

    @property
    def folder(self) -> Path:
        return self.out / WORK_FOLDER / "receipts"

    def writing(self, path: Path) -> AbstractContextManager[Path]:
        """Like `atomic_path`, but it records the file, and raises `BuildError` rather than replace someone else's."""
        return atomic_path(path, self._move)

    def covers(self, path: Path) -> bool:
        """Whether we wrote what is at `path`. We write no links."""
        if path.is_symlink() or not path.is_file():
            return False
        # Look for the pending receipt first, because another process may be renaming it to the final one right now.
        return self._pending(path, path).exists() or self.has(path)

    def has(self, path: Path) -> bool:
        return self._receipt(path).exists()

    def add(self, paths: Iterable[Path]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            self._receipt(path).touch()

    def remove(self, path: Path) -> None:
        """Remove a file of ours, with its receipt."""
        if not self.covers(path):
            raise in_the_way([path])
        path.unlink()
        self._receipt(path).unlink(missing_ok=True)

    def drop_stale(self) -> None:
        """Delete the receipts of missing files, so that a later file of the same name is not mistaken for ours."""
        for receipt in self.folder.iterdir():
            if "@" not in receipt.name and not os.path.lexists(self.out / unquote(receipt.name)):
                receipt.unlink(missing_ok=True)

    def _move(self, temporary: Path, path: Path) -> None:
        """Rename `temporary` to `path`, and leave a receipt.

        A pending receipt is written before the rename. Its name includes the file's size and modification time, so it
        matches no other file. Wherever the process is killed, our file has a receipt, and a file that someone else puts
        at `path` has none.
        """
        pending = self._pending(path, temporary)
        pending.touch()
        try:
            move_if_free(temporary, path)
        except FileExistsError:
            if not self.covers(path):
                pending.unlink()
                raise in_the_way([path]) from None
            os.replace(temporary, path)
        with suppress(FileNotFoundError):  # a second run of the same task may have had the same pending receipt
            pending.replace(self._receipt(path))

    def _receipt(self, path: Path) -> Path:
        return self.folder / quote(path.relative_to(self.out).as_posix(), safe="")

    def _pending(self, path: Path, content: Path) -> Path:
        return Path(f"{self._receipt(path)}@{size_and_time(content)}")


def in_the_way(foreign: list[Path]) -> BuildError:
    """The error for files that have the names of our output, but that we did not write."""
    others = f" The same goes for {len(foreign) - 1:,} more, up to {foreign[-1]}." if len(foreign) > 1 else ""
    return BuildError(
        f"{foreign[0]} is in the way, and by our records we did not write it. "
        f"Move or delete it, or choose another --out.{others}"
    )
