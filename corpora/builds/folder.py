"""A build's output folder: which files are the build's, and how what is there differs from what is asked for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from corpora.builds.comparison import header_differences
from corpora.builds.listing import Listing
from corpora.builds.shards import EXTENSIONS
from corpora.builds.workspace import Workspace, output_folder
from corpora.errors import BuildError, warn
from corpora.io.atomic import write_atomically
from corpora.manifest import (
    LISTING_NAME,
    MANIFEST_NAME,
    TABLE_FOLDER,
    VALIDATION_SPLITS,
    WORK_FOLDER,
    Manifest,
    read_manifest,
)

_SPLIT_FOLDERS = ("", *VALIDATION_SPLITS)
_OWN_FILES = (
    rf"((train|validation)/)?(({TABLE_FOLDER}/)?shard-\d{{5,}}\.(bin|idx|parquet)|{MANIFEST_NAME}|{LISTING_NAME})"
)


def workspace_of(out: str | os.PathLike[str]) -> Workspace:
    folders = tuple(str(Path(split, name)) for split in _SPLIT_FOLDERS for name in ("", TABLE_FOLDER))[1:]
    return Workspace(output_folder(out), _OWN_FILES, folders)


@contextmanager
def claim_folder(
    workspace: Workspace, header: dict[str, Any], listing: Listing, folders: list[Path], *, overwrite: bool
) -> Iterator[Path]:
    """Hold the folder for this build, put the listing into each split's folder, and yield the folder for its work."""
    root = workspace.out
    for folder in filter(_is_separate_build, (root / split for split in VALIDATION_SPLITS)):
        raise BuildError(f"{folder} is a build of its own, and no split of one in {root}. Choose another --out.")
    left = _without_manifest(root)
    if left and _holds(left, listing) and not _strangers(root, header, workspace.named_files()):
        warn(f"{left} has lost its {MANIFEST_NAME}, and is made again from the same inputs.")
        overwrite = True
    compare = partial(header_differences, folders[0], listing)
    finished, strangers = partial(_finished_header, root), partial(_strangers, root)
    with workspace.claim(header, finished, overwrite=overwrite, compare=compare, strangers=strangers) as work:
        for folder in folders:
            folder.mkdir(exist_ok=True)
            if not _holds(folder, listing):
                write_atomically(folder / LISTING_NAME, listing.compressed)
        yield work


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


def _strangers(root: Path, header: dict[str, Any], paths: list[Path]) -> list[Path]:
    """Those of `paths` that the build in `root` did not write. Its manifest says so, or else its format and splits."""
    splits, own = [root / split for split in VALIDATION_SPLITS], set()
    may_have_splits = header["settings"].get("validation") if "format" in header else not _is_begun(root)
    for folder in splits if may_have_splits and any(map(_is_begun, splits)) else [root]:
        own |= {folder / MANIFEST_NAME, folder / LISTING_NAME}
        try:
            own |= _listed(folder, read_manifest(folder))
        except BuildError:
            extensions = EXTENSIONS.get(header.get("format", ""), "")  # unknown where the manifest is damaged
            own |= {path for path in paths if path.parent == folder and path.name.endswith(extensions)}
            own |= {path for path in paths if path.parent == folder / TABLE_FOLDER}
    return [path for path in paths if path not in own]


def _is_begun(folder: Path) -> bool:
    return (folder / LISTING_NAME).exists() or (folder / MANIFEST_NAME).exists()


def _holds(folder: Path, listing: Listing) -> bool:
    return (folder / LISTING_NAME).exists() and (folder / LISTING_NAME).read_bytes() == listing.compressed


def _finished_header(root: Path) -> dict[str, Any] | None:
    for folder in (root / split for split in _SPLIT_FOLDERS):
        if (folder / MANIFEST_NAME).exists():
            try:
                manifest = msgspec.to_builtins(read_manifest(folder))
            except BuildError:
                if (folder / TABLE_FOLDER).exists() or (folder / LISTING_NAME).exists():
                    raise
                return None  # another program's manifest.json
            return {name: manifest[name] for name in manifest.keys() - {"inputs", "shards", "shares", "ledger"}}
    if left := _without_manifest(root):
        raise BuildError(
            f"{left} has lost its {MANIFEST_NAME}, and had other inputs or holds other shards. "
            "Replace all its shards with --overwrite."
        )
    return None


def _without_manifest(root: Path) -> Path | None:
    """The folder of a build that was finished, and whose manifest was deleted or not copied."""
    folders = [root / split for split in _SPLIT_FOLDERS]
    if (root / WORK_FOLDER).exists() or any((folder / MANIFEST_NAME).exists() for folder in folders):
        return None
    return next((each for each in folders if (each / LISTING_NAME).exists() and (each / TABLE_FOLDER).exists()), None)
