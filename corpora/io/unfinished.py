"""Telling a folder whose work is unfinished, which no reader may take for a smaller corpus."""

from pathlib import Path

from corpora.core.errors import BuildError

MANIFEST_NAME = "manifest.json"
WORK_FOLDER = ".corpora-work"
VALIDATION_SPLITS = ("train", "validation")


def refuse_unfinished(folder: Path) -> None:
    """For readers that name shards and not their folder: some of an unfinished build's shards may be missing."""
    parents = [folder, folder.parent] if folder.name in VALIDATION_SPLITS else [folder]
    if any((each / WORK_FOLDER).exists() for each in parents) and not (folder / MANIFEST_NAME).exists():
        raise BuildError(
            f"{folder} is an unfinished build. Run its `corpora build` or `corpora mix` command again to finish it."
        )
