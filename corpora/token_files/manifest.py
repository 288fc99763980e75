"""`manifest.json`: what a finished build holds. docs/reference/formats/build.md specifies it."""

import os
import re
from collections.abc import Container
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from corpora.core.accounting import Ledger
from corpora.core.errors import BuildError
from corpora.core.versioned import decode_versioned
from corpora.io.atomic import Writing, atomic_path, sha256_of
from corpora.io.unfinished import MANIFEST_NAME, VALIDATION_SPLITS, WORK_FOLDER
from corpora.tokenization.record import TokenizerRecord

FORMAT_VERSION = 2
LISTING_NAME = "inputs.jsonl.gz"
TABLE_FOLDER = "documents"
REPAIR = "Run the build's `corpora build` or `corpora mix` command again to repair it"
_FIRST_TABLE = f"{TABLE_FOLDER}/shard-00000.parquet"
_DESCRIPTION = re.compile(rf"(.*)/({MANIFEST_NAME}|{LISTING_NAME}|{TABLE_FOLDER}/shard-\d+\.parquet)")
_REBUILD = "Copy the file again, or build into a new --out: without a valid manifest, --overwrite removes nothing."

Format = Literal["megatron", "llmc", "parquet"]


class StoredFile(msgspec.Struct, frozen=True):
    path: str
    """Relative to the build, with forward slashes."""
    size: int
    sha256: str


class Cut(msgspec.Struct, frozen=True, array_like=True):
    """Which documents of which tasks a shard was sealed from, so that a damaged shard can be made again alone."""

    first_task: int
    first_document: int
    last_task: int
    stop_document: int


class Taken(msgspec.Struct, frozen=True, array_like=True):
    """How much `max_tokens` took of one source: its first tasks, and of the last of those its first documents."""

    num_tasks: int
    stop_document: int


class Shard(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """Its files' name without the extension, such as `shard-00000`."""
    num_documents: int
    num_tokens: int
    files: list[StoredFile]
    """`.bin` and `.idx`, `.bin` alone, or `.parquet`."""
    table: StoredFile
    """Its part of the document table: the `source`, `file`, `row` and `length` of each document, in order."""
    cut: Cut | None = None


class EarlierBuild(msgspec.Struct, frozen=True):
    """A text build that a source's documents went through."""

    selection: dict[str, Any]
    inputs_digest: str


class SourceRecord(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """What the document table's `source` column holds; no two sources of a build share it."""
    kind: str
    """Its key in `corpora.registry.SOURCES`."""
    split: str
    eos: str | None
    selection: dict[str, Any]
    credit: dict[str, str] | UnsetType = UNSET
    """The fields of its `Credit`. Users' own files have none, and version 1 lacks it."""
    earlier: list[EarlierBuild] | UnsetType = UNSET
    """The text builds that its documents went through, in order. `selection` then says how the last one was read."""

    def renamed(self, name: str) -> "SourceRecord":
        return msgspec.structs.replace(self, name=name)


class Share(msgspec.Struct, frozen=True, kw_only=True):
    """How much of a build comes from one group of one source's files."""

    source: str
    stratum: str
    """The group, as `Source.group_of` names it."""
    num_documents: int
    num_tokens: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    format: Format
    dtype: str | None
    """The numpy name of the stored ids; None without a tokenizer."""
    tokenizer: TokenizerRecord | None
    settings: dict[str, Any]
    sources: list[SourceRecord]
    estimated_tokens: list[int] | UnsetType = UNSET
    """The estimated tokens of each source, where several share `max_tokens`. Version 1 lacks this field."""
    inputs_digest: str
    inputs: StoredFile | None
    shards: list[Shard]
    shares: list[Share]
    taken: list[Taken] | UnsetType = UNSET
    """How much of each source a build with `max_tokens` took. Version 1 lacks this field."""
    ledger: dict[str, Any]
    source_ledgers: dict[str, dict[str, Any]] | UnsetType = UNSET
    """Each source's part of `ledger`, by its name, where there are several sources. Version 1 lacks it."""

    def __post_init__(self) -> None:
        # Check the ledgers here, so that decoding refuses a damaged one.
        msgspec.convert([self.ledger, *(self.source_ledgers or {}).values()], list[Ledger])

    def counts(self) -> Ledger:
        return Ledger(**self.ledger)

    def counts_by_source(self) -> dict[str, Ledger]:
        """The ledger of each source, in their order. Empty for a version 1 build of several sources."""
        ledgers = self.source_ledgers or ({self.sources[0].name: self.ledger} if len(self.sources) == 1 else {})
        return {source.name: Ledger(**ledgers[source.name]) for source in self.sources if source.name in ledgers}

    def stored_files(self) -> list[StoredFile]:
        listing = [self.inputs] if self.inputs else []
        return listing + [file for shard in self.shards for file in (*shard.files, shard.table)]


def unused_name(name: str, used: Container[str]) -> str:
    """`name`, or if another source has it, the first of `name#2`, `name#3` and so on that none has."""
    return next(each for each in chain([name], (f"{name}#{number}" for number in count(2))) if each not in used)


def is_build(folder: str | os.PathLike[str]) -> bool:
    """Whether `folder` is a build, finished or not, as opposed to a folder of other programs' files."""
    names = (MANIFEST_NAME, WORK_FOLDER, _FIRST_TABLE, *(f"{split}/{MANIFEST_NAME}" for split in VALIDATION_SPLITS))
    marks = [Path(folder, name) for name in names]
    if Path(folder).name in VALIDATION_SPLITS:
        marks.append(Path(folder).parent / WORK_FOLDER)
    return any(mark.exists() for mark in marks)


def describes_build(path: str) -> bool:
    """Whether a file is a build's manifest, list of inputs or document table, and not one of its shards."""
    match = _DESCRIPTION.fullmatch(path)
    return match is not None and Path(match[1], _FIRST_TABLE).exists()


def read_manifest(folder: str | os.PathLike[str]) -> Manifest:
    """The manifest of a finished build. Anything else is a `BuildError` that says what the folder is."""
    path = Path(folder, MANIFEST_NAME)
    if not path.is_file():
        if all(Path(folder, split, MANIFEST_NAME).exists() for split in VALIDATION_SPLITS):
            raise BuildError(
                f"{folder} holds two builds. Name {Path(folder, 'train')} or {Path(folder, 'validation')}."
            )
        if is_build(folder):
            raise BuildError(
                f"{folder} is an unfinished build: it has no {MANIFEST_NAME}. Run its `corpora build` or `corpora mix` "
                "command again to finish it, or if it is a copy, copy the rest."
            )
        raise BuildError(f"{folder} is not a build: it has no {MANIFEST_NAME}. Name the --out folder of a build.")
    return decode_manifest(path.read_bytes(), str(path))


def decode_manifest(content: bytes, path: str) -> Manifest:
    manifest = decode_versioned(
        content,
        Manifest,
        FORMAT_VERSION,
        oldest=1,
        file=path,
        what="a build's manifest",
        remedy=_REBUILD,
    )
    for file in manifest.stored_files():
        if Path(file.path).is_absolute() or ".." in Path(file.path).parts:
            raise BuildError(f"{path} names {file.path}, which is outside the build. {_REBUILD}")
    return manifest


def write_manifest(folder: Path, manifest: Manifest, writing: Writing = atomic_path) -> None:
    with writing(folder / MANIFEST_NAME) as temporary:
        temporary.write_bytes(msgspec.json.format(msgspec.json.encode(manifest, order="deterministic")))


def damage_of(folder: str | os.PathLike[str], file: StoredFile, *, by_hash: bool = True) -> str | None:
    """What is wrong with one of a build's files, by its size and its hash."""
    path = Path(folder, file.path)
    if not path.is_file():
        return f"{path} is missing. {REPAIR}."
    if (size := path.stat().st_size) != file.size:
        return f"{path} has {size:,} bytes, but the manifest says {file.size:,}. {REPAIR}."
    if by_hash and sha256_of(path) != file.sha256:
        return f"{path} has changed: its SHA-256 is not the manifest's. Delete it. {REPAIR}."
    return None


def require_undamaged(folder: str | os.PathLike[str], *files: StoredFile) -> None:
    """Refuse the first of a build's `files` whose size or hash is not the one that the manifest records."""
    for file in files:
        if problem := damage_of(folder, file):
            raise BuildError(problem)


def check_sizes(folder: str | os.PathLike[str], manifest: Manifest) -> None:
    """Refuse a build with a missing or cut file. It reads no content: hashes are for `corpora verify`."""
    for file in manifest.stored_files():
        if problem := damage_of(folder, file, by_hash=False):
            raise BuildError(problem)
