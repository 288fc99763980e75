"""Which files of an unfinished build are ours, if its work plan has version 1 and so came with no receipts."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from corpora.io.atomic import target_of
from corpora.io.unfinished import VALIDATION_SPLITS
from corpora.jobs.upgrading import has_columns
from corpora.token_files.manifest import LISTING_NAME, TABLE_FOLDER, Shard
from corpora.token_files.writing import EXTENSIONS, TABLE_SCHEMA


def files_of_unfinished_build(out: Path, header: dict[str, Any], work: Path) -> set[Path]:
    """The listing, and each shard that has a record in `work` or a document table of ours.

    A task starts its table first, so the table also identifies a shard whose task was killed before writing a record.
    """
    if "format" not in header:  # the plan of another command
        return set()
    files = set()
    for number, split in enumerate(VALIDATION_SPLITS if header["settings"].get("validation") else [""]):
        folder = out / split
        names = _sealed_shards(work, number) | _shards_with_tables(folder / TABLE_FOLDER)
        files |= {folder / LISTING_NAME, *(folder / TABLE_FOLDER / f"{name}.parquet" for name in names)}
        files |= {folder / (name + extension) for name in names for extension in EXTENSIONS[header["format"]]}
    return files


def _sealed_shards(work: Path, split: int) -> set[str]:
    names = set()
    for record in work.glob(f"{split}-shard-*.json"):
        with suppress(msgspec.DecodeError):
            names.add(msgspec.json.decode(record.read_bytes(), type=Shard).name)
    return names


def _shards_with_tables(tables: Path) -> set[str]:
    begun = {target.stem for path in tables.glob(".*") if (target := target_of(path))}
    return begun | {path.stem for path in tables.glob("shard-*.parquet") if has_columns(path, TABLE_SCHEMA.names)}
