"""The record of which files an unfinished run has put into its output folder, and the only way to put one there."""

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
    """An empty file for each path that we wrote, named after that path.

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
        # Another process may be renaming the first receipt to the second, so look for them in that order.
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
        """Drop the receipts of files that have gone, so that whatever takes their names later is not taken for ours."""
        for receipt in self.folder.iterdir():
            if "@" not in receipt.name and not os.path.lexists(self.out / unquote(receipt.name)):
                receipt.unlink(missing_ok=True)

    def _move(self, temporary: Path, path: Path) -> None:
        """Until the file has its name, the receipt holds for this one file only, known by its size and time.

        So wherever we are killed, our file has a receipt, and a file that someone else puts there has none.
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
    others = f" The same goes for {len(foreign) - 1:,} more, up to {foreign[-1]}." if len(foreign) > 1 else ""
    return BuildError(
        f"{foreign[0]} is in the way, and by our records we did not write it. "
        f"Move or delete it, or choose another --out.{others}"
    )
