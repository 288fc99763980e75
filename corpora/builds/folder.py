"""A build's output folder: which files are the build's, and how what is there differs from what is asked for."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from corpora.builds.comparison import header_differences
from corpora.builds.listing import Listing
from corpora.builds.upgrading import files_of_unfinished_build
from corpora.core.errors import BuildError
from corpora.io.unfinished import MANIFEST_NAME, VALIDATION_SPLITS, WORK_FOLDER
from corpora.jobs.receipts import Receipts
from corpora.jobs.workspace import Workspace, output_folder
from corpora.token_files.manifest import LISTING_NAME, TABLE_FOLDER, Manifest, StoredFile, read_manifest
from corpora.token_files.writing import stored_file

_SPLIT_FOLDERS = ("", *VALIDATION_SPLITS)
_RESULTS = {"inputs", "shards", "shares", "ledger", "source_ledgers", "taken"}
"""The fields of a manifest that are known only after the work. The others are its header."""
_NAMES = rf"((train|validation)/)?(({TABLE_FOLDER}/)?shard-\d{{5,}}\.(bin|idx|parquet)|{MANIFEST_NAME}|{LISTING_NAME})"


def workspace_of(out: str | os.PathLike[str]) -> Workspace:
    folders = tuple(Path(split, name).as_posix() for split in _SPLIT_FOLDERS for name in ("", TABLE_FOLDER))[1:]
    return Workspace(output_folder(out), _NAMES, folders, _finished_files, files_of_unfinished_build)


@contextmanager
def claim_folder(
    workspace: Workspace, header: dict[str, Any], listing: Listing, folders: list[Path], *, overwrite: bool
) -> Iterator[Path]:
    """Hold the folder for this build, make each split's folder, and yield the folder for its work."""
    finished = [folder for folder in folders if (folder / MANIFEST_NAME).exists()]
    compare = partial(header_differences, (finished or folders)[0], listing)
    with claim_for_header(workspace, header, compare, overwrite=overwrite) as work:
        for folder in folders:
            folder.mkdir(exist_ok=True)
        yield work


def claim_for_header(
    workspace: Workspace, header: dict[str, Any], compare: Callable[[Any, Any], list[str]], *, overwrite: bool
) -> AbstractContextManager[Path]:
    """`Workspace.claim` for a build or a mix. `compare` lists how the header in the folder differs from this one."""
    root = workspace.out
    if separate := [root / split for split in VALIDATION_SPLITS if _is_separate_build(root / split)]:
        raise BuildError(f"{separate[0]} is a build of its own, and no split of one in {root}. Choose another --out.")
    return workspace.claim(header, partial(_finished_header, root), overwrite=overwrite, compare=compare)


def write_listing(folder: Path, listing: Listing, work: Path) -> StoredFile:
    with Receipts.of_work(work).writing(folder / LISTING_NAME) as temporary:
        temporary.write_bytes(listing.compressed)
    return stored_file(folder, LISTING_NAME)


def recorded_header(workspace: Workspace) -> dict[str, Any] | None:
    """The header of the build in the folder, finished or not, read without the lock. None if there is no valid one."""
    with suppress(BuildError):
        header = workspace.unfinished_plan() or _finished_header(workspace.out)
        return header if header and "format" in header else None
    return None


def remove_leftovers(earlier: list[Path], folders: list[Path], manifests: list[Manifest]) -> None:
    """Remove those of an earlier run's files that the manifests do not list, as when there are fewer shards now."""
    listed = {file for folder, manifest in zip(folders, manifests, strict=True) for file in _listed(folder, manifest)}
    for path in set(earlier) - listed:
        path.unlink(missing_ok=True)


def _listed(folder: Path, manifest: Manifest) -> set[Path]:
    return {folder / MANIFEST_NAME, *(folder / file.path for file in manifest.stored_files())}


def _is_separate_build(folder: Path) -> bool:
    """Whether `folder` was a build's own --out. Overwriting the folder above it must not take it for a split."""
    try:
        return not read_manifest(folder).settings.get("validation")
    except BuildError:
        return (folder / WORK_FOLDER).exists()


def _finished_files(root: Path) -> set[Path]:
    """The files that valid manifests list. A split counts only if it belongs to the same build as the first found."""
    manifests = {}
    for folder in (root / split for split in _SPLIT_FOLDERS):
        with suppress(BuildError):
            manifests[folder] = read_manifest(folder)
    if root in manifests:
        return _listed(root, manifests[root])
    origins = [(manifest.settings, manifest.inputs_digest) for manifest in manifests.values()]
    return {
        file
        for (folder, manifest), origin in zip(manifests.items(), origins, strict=True)
        if origin == origins[0]
        for file in _listed(folder, manifest)
    }


def _finished_header(root: Path) -> dict[str, Any] | None:
    for folder in (root / split for split in _SPLIT_FOLDERS):
        if (folder / MANIFEST_NAME).exists():
            manifest = msgspec.to_builtins(read_manifest(folder))
            return {name: manifest[name] for name in manifest.keys() - _RESULTS}
    return None
