"""Claiming an output folder for one plan: a lock, a comparison with what is there, and a place for work in progress."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from filelock import FileLock, Timeout

from corpora.core.errors import BuildError, CorporaError, OptionError
from corpora.core.options import differences
from corpora.core.redaction import redact_url
from corpora.io.atomic import TEMPORARY_PATTERN, target_of
from corpora.io.locations import is_local
from corpora.io.unfinished import WORK_FOLDER
from corpora.jobs.receipts import Receipts, in_the_way
from corpora.jobs.slurm import cancel_jobs, queued_jobs

LOCK_NAME = ".corpora-lock"
_PLAN_NAME = "plan.json"


class _WorkPlan(msgspec.Struct):
    """`plan.json`: what an unfinished run was asked for, and where it keeps its work."""

    folder: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{8}$")]
    plan: dict[str, Any]
    version: int = 1
    """Runs of version 2 keep receipts. Those of version 1 did not."""


def output_folder(out: str | os.PathLike[str]) -> Path:
    location = os.fspath(out).removeprefix("file://")
    if not location:
        raise OptionError("--out is empty. Name a folder; the current one is `.`.")
    if not is_local(location):
        raise OptionError(f"--out must be a local folder, not {redact_url(location)}. Write there, and then copy it.")
    return Path(location).expanduser().absolute()


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. The system drops the lock when its holder dies."""
    if out.exists() and not out.is_dir():
        raise BuildError(f"{out} is a file. Give --out a folder.")
    out.mkdir(parents=True, exist_ok=True)
    path = out / LOCK_NAME
    with suppress(FileNotFoundError):  # our lock file is always empty, and locking would truncate any other
        if path.lstat().st_size:
            raise in_the_way([path])
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)  # the workers of a killed run take a moment to exit
    except Timeout:
        raise BuildError(f"{out} is in use by another run. Wait for that to end, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Workspace:
    """An output folder, and which of its files are ours. No other file is ever removed or replaced.

    A file is ours only if a record says so: that of a finished result, or a receipt. A file that merely has one of our
    names is refused, since readers would take it for part of the result.
    """

    out: Path
    names: str
    """A regular expression for the paths below `out` that we may write, with forward slashes."""
    folders: tuple[str, ...] = ()
    """The folders below `out` that may hold those paths, parents first."""
    finished_files: Callable[[Path], set[Path]] = lambda out: set()
    """Lists the files that a finished result's record names, and the record itself. Empty without a valid record."""
    version_1_files: Callable[[Path, dict[str, Any], Path], set[Path]] = lambda out, plan, work: set()
    """Lists the files of an unfinished version 1 run, which kept no receipts, from its plan and its work folder."""

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.out)

    @contextmanager
    def claim(
        self,
        plan: dict[str, Any],
        finished_plan: Callable[[], dict[str, Any] | None],
        *,
        overwrite: bool,
        compare: Callable[[Any, Any], list[str]] = differences,
    ) -> Iterator[Path]:
        """Hold the folder for `plan`, a JSON value, and yield the folder for its work in progress.

        `finished_plan` gives the plan of a finished result in the folder, or None; it raises `BuildError` for one that
        cannot be used. Work on the same plan is kept. It is removed once the block ends without an error. The block
        writes each file of the result through `receipts.writing`.
        """
        with locked(self.out):
            started = self._read_work_plan()
            found = None if overwrite else started.plan if started else finished_plan()
            own = self._check_files(started, overwrite)
            if found is not None and (lines := compare(found, msgspec.json.decode(msgspec.json.encode(plan)))):
                listed = "".join(f"\n  {line}" for line in lines)
                raise BuildError(
                    f"{self.out} was made with other settings or inputs:{listed}\n"
                    "Use the same ones to resume it, choose another --out, or replace it with --overwrite."
                )
            # Write receipts for all our files now, because the records that prove them ours are about to be replaced or
            # removed.
            self.receipts.add([*own, *([self._root / _PLAN_NAME, self._root / started.folder] if started else [])])
            if found is None:
                self._clear()
            # Each start has its own folder, so that a job left over from an overwritten one cannot write into it.
            work = self._root / (started.folder if started and not overwrite else uuid.uuid4().hex[:8])
            self._begin(work, plan)
            try:
                yield work
            except (CorporaError, OSError) as error:
                # If no task finished, delete the saved plan, so that a retry may use other settings or inputs.
                if not any(path.match("[!.]*") for path in work.glob("*")):
                    if not any(map(self.receipts.covers, self.finished_files(self.out))):
                        self._clear()
                    self._tidy()
                if isinstance(error, CorporaError):
                    raise
                raise BuildError(
                    f"{error.filename or self.out}: {error.strerror or error}. "
                    "Put that right, and run the same command again: finished work is kept."
                ) from error
            self._tidy()

    def owns(self, path: str) -> bool:
        """Whether an absolute path, once links are resolved, is `out`, one of `folders`, or a file matching `names`."""
        if not (re.search(f"/({self.names})$", path.replace(os.sep, "/")) or os.path.isdir(path)):
            return False
        place, out = Path(os.path.realpath(path)), os.path.realpath(self.out)
        if not place.is_relative_to(out):
            return False
        relative = place.relative_to(out).as_posix()
        return relative in (".", *self.folders) or re.fullmatch(self.names, relative) is not None

    def unfinished_plan(self) -> dict[str, Any] | None:
        started = self._read_work_plan()
        return started.plan if started else None

    def own_files(self) -> list[Path]:
        """The files of the result that we wrote. Call this only while the folder is claimed."""
        return [path for path in self._entries() if self._has_our_name(path) and self.receipts.covers(path)]

    @property
    def _root(self) -> Path:
        return self.out / WORK_FOLDER

    def _read_work_plan(self) -> _WorkPlan | None:
        """The plan of an unfinished run. None if there is none, or if we wrote the file and it is damaged."""
        path = self._root / _PLAN_NAME
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=_WorkPlan)
        if os.path.lexists(self._root) and not self._root.is_dir():
            raise in_the_way([self._root])
        if os.path.lexists(path) and not self.receipts.covers(path):
            raise in_the_way([path])
        return None

    def _check_files(self, started: _WorkPlan | None, overwrite: bool) -> set[Path]:
        """Return the files that our records prove to be ours, and refuse any other that has one of our names."""
        named = set(filter(self._has_our_name, self._entries()))
        recorded = self.finished_files(self.out)
        if started and started.version == 1:
            recorded |= self.version_1_files(self.out, started.plan, self._root / started.folder)
        own = set(filter(self.receipts.covers, named))
        # A user may move our files elsewhere and link to them. Treat such files as present, but never remove them,
        # because the target of a link may belong to another result too.
        linked = {path: link for path in (named & recorded) - own if (link := self._link_to(path))}
        if not started or started.version == 1:
            own |= set(filter(Path.is_file, named & recorded)) - linked.keys()
        if foreign := named - own - linked.keys():
            raise in_the_way(sorted(foreign))
        if linked and overwrite:
            raise BuildError(
                f"{min(linked.values())} is a link, and --overwrite removes neither links nor what they lead to. "
                "Remove it yourself, or choose another --out."
            )
        return own

    def _link_to(self, path: Path) -> Path | None:
        """The link below `out` through which `path` is reached, if any."""
        relative = path.relative_to(self.out)
        return next(filter(Path.is_symlink, (self.out / part for part in (relative, *relative.parents[:-1]))), None)

    def _begin(self, work: Path, plan: dict[str, Any]) -> None:
        if not queued_jobs(work):  # no job is writing, so delete what killed tasks left, which may fill the disk
            self._remove([*self._temporary_files(), *work.rglob(TEMPORARY_PATTERN)])
            self.receipts.drop_stale()
        self.receipts.add([work])
        with self.receipts.writing(self._root / _PLAN_NAME) as temporary:
            temporary.write_bytes(msgspec.json.encode(_WorkPlan(work.name, plan, version=2)))
        work.mkdir(exist_ok=True)

    def _clear(self) -> None:
        """Remove our result, starting with its JSON record, so that a crash cannot leave one that looks whole."""
        self._remove_work()
        self._remove(sorted(self.own_files(), key=lambda path: path.suffix != ".json"))

    def _tidy(self) -> None:
        self._remove_work()
        self._remove(self._temporary_files())
        shutil.rmtree(self.receipts.folder, ignore_errors=True)
        with suppress(OSError):
            self._root.rmdir()

    def _remove_work(self) -> None:
        works = [path for path in self._root.iterdir() if path.is_dir() and self.receipts.has(path)]
        for work in works:
            cancel_jobs(work)  # a job that is still sealing would put an old shard among the new ones
        if self.receipts.covers(self._root / _PLAN_NAME):
            (self._root / _PLAN_NAME).unlink()
        for work in works:
            shutil.rmtree(work, ignore_errors=True)

    def _entries(self) -> list[Path]:
        folders = (self.out / name for name in ("", *self.folders))
        return sorted(path for folder in folders if folder.is_dir() for path in folder.iterdir())

    def _has_our_name(self, path: Path) -> bool:
        return re.fullmatch(self.names, path.relative_to(self.out).as_posix()) is not None

    def _temporary_files(self) -> list[Path]:
        """The temporary files that our killed writers left. Those of other commands may be in use, and are left out."""
        targets = {path: target_of(path) for path in [*self._entries(), *self._root.iterdir()]}
        return [
            path
            for path, target in targets.items()
            if target and (self._has_our_name(target) or target == self._root / _PLAN_NAME) and path.is_file()
        ]

    def _remove(self, paths: list[Path]) -> None:
        """Remove these files, and those of our folders that this leaves empty."""
        for path in paths:
            path.unlink(missing_ok=True)
        emptied = {parent for path in paths for parent in path.parents}
        for folder in (self.out / name for name in reversed(self.folders)):
            if folder in emptied and not folder.is_symlink():
                with suppress(OSError):
                    folder.rmdir()
