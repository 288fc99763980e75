"""Claiming an output folder for one plan: a lock, a comparison with what is there, and a place for work in progress."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from corpora.builds.slurm import cancel_jobs, queued_jobs
from corpora.errors import BuildError, CorporaError, OptionError
from corpora.io.atomic import TEMPORARY_PATTERN, write_atomically
from corpora.io.locations import is_local, shown
from corpora.manifest import WORK_FOLDER
from corpora.options import differences

LOCK_NAME = ".corpora-lock"
_PLAN_NAME = "plan.json"


def output_folder(out: str | os.PathLike[str]) -> Path:
    location = os.fspath(out).removeprefix("file://")
    if not location:
        raise OptionError("--out is empty. Name a folder; the current one is `.`.")
    if not is_local(location):
        raise OptionError(f"--out must be a local folder, not {shown(location)}. Write there, and then copy it.")
    return Path(location).expanduser().absolute()


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. The system drops the lock when its holder dies."""
    if out.exists() and not out.is_dir():
        raise BuildError(f"{out} is a file. Give --out a folder.")
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / LOCK_NAME)
    try:
        lock.acquire(timeout=1)  # the workers of a killed run take a moment to follow it
    except Timeout:
        raise BuildError(f"{out} is in use by another run. Wait for that to end, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Workspace:
    """An output folder, and which of its files are ours. No other file is ever touched."""

    out: Path
    own_files: str
    """A regular expression for our files' paths below `out`."""
    folders: tuple[str, ...] = ()
    """The folders below `out` that may hold them, parents first."""

    @contextmanager
    def claim(
        self,
        plan: dict[str, Any],
        finished_plan: Callable[[], dict[str, Any] | None],
        *,
        overwrite: bool,
        compare: Callable[[Any, Any], list[str]] = differences,
        strangers: Callable[[dict[str, Any], list[Path]], list[Path]] = lambda plan, paths: [],
    ) -> Iterator[Path]:
        """Hold the folder for `plan`, a JSON value, and yield the folder for its work in progress.

        `finished_plan` gives the plan of a finished result in the folder, or None; it raises `BuildError` for one of
        ours that is damaged. `strangers` picks those of the files with our names that the folder's plan did not write.
        Work on the same plan is kept. It is removed once the block ends without an error.
        """
        with locked(self.out):
            work = self._enter(json.loads(json.dumps(plan)), finished_plan, overwrite, compare, strangers)
            try:
                yield work
            except (CorporaError, OSError) as error:
                # A run that failed before any task ended binds nobody: the input or the settings can be corrected.
                if not any(path.match("[!.]*") for path in work.glob("*")):
                    if finished_plan() is None:
                        self._remove(self._is_own)
                    self._tidy()
                if isinstance(error, CorporaError):
                    raise
                raise BuildError(
                    f"{error.filename or self.out}: {error.strerror or error}. "
                    "Put that right, and run the same command again: finished work is kept."
                ) from error
            self._tidy()

    def owns(self, path: str) -> bool:
        """Whether an absolute path, through whatever links, is `out`, one of its folders or one of our files."""
        if not (re.search(f"/({self.own_files})$", path) or os.path.isdir(path)):
            return False
        relative = os.path.relpath(os.path.realpath(path), os.path.realpath(self.out))
        return relative in (".", *self.folders) or re.fullmatch(self.own_files, relative) is not None

    def named_files(self) -> list[Path]:
        """The files that have our names. Once the folder is claimed, all of them are ours."""
        return sorted(filter(self._is_own, self._files()))

    def _tidy(self) -> None:
        self._cancel_jobs()
        self._remove(lambda path: path.match(TEMPORARY_PATTERN))
        shutil.rmtree(self.out / WORK_FOLDER, ignore_errors=True)

    def _cancel_jobs(self) -> None:
        for work in (self.out / WORK_FOLDER).glob("*"):
            cancel_jobs(work)

    def _enter(
        self,
        plan: dict[str, Any],
        finished_plan: Callable[[], dict[str, Any] | None],
        overwrite: bool,
        compare: Callable[[Any, Any], list[str]],
        strangers: Callable[[dict[str, Any], list[Path]], list[Path]],
    ) -> Path:
        root = self.out / WORK_FOLDER
        started = self._started()
        try:
            found = started["plan"] if started else finished_plan()
        except BuildError:
            if not overwrite:
                raise
            found = {}
        if found is not None:
            _refuse(strangers(found, self.named_files()))
        elif not root.exists():
            _refuse(self.named_files())
        if found is not None and not overwrite and (lines := compare(found, plan)):
            listed = "".join(f"\n  {line}" for line in lines)
            raise BuildError(
                f"{self.out} was made with other settings or inputs:{listed}\n"
                "Use the same ones to resume it, choose another --out, or replace it with --overwrite."
            )
        root.mkdir(exist_ok=True)
        if found is None or overwrite:
            started = None
            self._cancel_jobs()  # one that is sealing would put an old shard among the new
            # From here until the new plan is written, the folder reads as "ours, with nothing worth keeping".
            self._remove(lambda path: self._is_own(path) and path.suffix == ".json")
            (root / _PLAN_NAME).unlink(missing_ok=True)
            self._remove(self._is_own)
            for stale in root.iterdir():
                shutil.rmtree(stale, ignore_errors=True)
        # Each start has its own folder, so that a job left over from an overwritten one cannot write into it.
        name = started["folder"] if started else uuid.uuid4().hex[:8]
        if not queued_jobs(root / name):  # then nobody is writing, and what killed tasks left may fill the disk
            for path in [*self._files(), *root.rglob(TEMPORARY_PATTERN)]:
                if path.match(TEMPORARY_PATTERN):
                    path.unlink(missing_ok=True)
        write_atomically(root / _PLAN_NAME, json.dumps({"folder": name, "plan": plan}).encode())
        (root / name).mkdir(exist_ok=True)
        return root / name

    def _started(self) -> dict[str, Any] | None:
        try:
            return json.loads((self.out / WORK_FOLDER / _PLAN_NAME).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def _files(self) -> list[Path]:
        folders = (self.out / name for name in ("", *self.folders))
        return [path for folder in folders if folder.is_dir() for path in folder.iterdir() if path.is_file()]

    def _is_own(self, path: Path) -> bool:
        return re.fullmatch(self.own_files, path.relative_to(self.out).as_posix()) is not None

    def _remove(self, is_unwanted: Callable[[Path], bool]) -> None:
        """Remove these files, and those of our folders that this leaves empty."""
        for path in filter(is_unwanted, self._files()):
            path.unlink(missing_ok=True)
        for name in reversed(self.folders):
            with suppress(OSError):
                (self.out / name).rmdir()


def _refuse(foreign: list[Path]) -> None:
    if foreign:
        others = f" The same goes for {len(foreign) - 1:,} more, up to {foreign[-1]}." if len(foreign) > 1 else ""
        raise BuildError(
            f"{foreign[0]} is in the way, and we did not write it. Move it, or choose another --out.{others}"
        )
