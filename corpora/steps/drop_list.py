"""The folder that `corpora dedup` writes. docs/reference/formats/drop-list.md specifies it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import single, to_numpy
from corpora.core.errors import BuildError
from corpora.core.ragged import Array
from corpora.token_files.manifest import StoredFile

FORMAT_VERSION = 2
SUMMARY_NAME = "dedup.json"
FILES_NAME = "files.json"
UNCHECKED = "documents not checked for near duplicates"
DROP_SCHEMA = pa.schema([("file", pa.string()), ("member", pa.string()), ("rows", pa.list_(pa.int64()))])
REMAKE = "Copy the folder again, or run `corpora dedup` with a new --out."

Method = Literal["published", "minhash", "exact"]


class ListedSource(msgspec.Struct, frozen=True):
    name: str
    options: dict[str, Any]
    """Those of its options that decided what a document is, and which documents took part."""


class DropListSettings(msgspec.Struct, frozen=True, kw_only=True):
    method: Method
    similarity: str | None = None
    ngram: int | None = None
    scheme: int | None = None
    """The version of the hashes that were computed from the text."""
    sources: list[ListedSource]
    names_digest: str = ""
    """A hash of the names of each source's files."""

    @property
    def reason(self) -> str:
        """What the ledger calls the documents that the list drops."""
        return "duplicate" if self.method == "exact" else "near duplicate"


class RowGroup(msgspec.Struct, frozen=True, array_like=True):
    """A row group of a drop file, and the least and the greatest row that it drops from one input file."""

    part: int
    number: int
    first_row: int
    last_row: int


class ListedFile(msgspec.Struct, omit_defaults=True):
    """An entry of `files.json`. A shard that is known by its id has no `sha256`."""

    source: int
    name: str
    size: int | None = None
    sha256: str | None = None
    remote_version: str | None = None
    place: str | None = None
    """Recorded only where several files have the same content."""
    num_rows: int | None = None
    """The rows from here on were not checked. None means that all were."""
    groups: list[RowGroup] = []


class Part(msgspec.Struct, frozen=True):
    drop: StoredFile
    clusters: StoredFile


class Loss(msgspec.Struct, frozen=True):
    """How many documents of `source` were dropped in favour of a document of `to`."""

    source: str
    to: str
    num_documents: int


class Cluster(msgspec.Struct, frozen=True):
    """A cluster, and the document of it that survives."""

    num_documents: int
    cluster_id: int
    source: str
    doc_id: str
    text: str | None
    """The start of the survivor's text. With published signatures, it is None unless the documents are local."""


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """`dedup.json`."""

    format_version: int = FORMAT_VERSION
    settings: DropListSettings
    inputs_digest: str
    content_digest: str
    """A hash of which rows are dropped from which files."""
    files: StoredFile | None
    """None only in what is made of a version 1 list, which has no such file."""
    parts: list[Part]
    num_clusters: int
    losses: list[Loss]
    largest_clusters: list[Cluster]
    ledger: dict[str, Any]

    def __post_init__(self) -> None:
        if not self.parts or (self.files is None and self.format_version > 1):
            raise ValueError("it does not list its files")
        msgspec.convert(self.ledger, Ledger)

    def stored_files(self) -> list[StoredFile]:
        parts = [file for part in self.parts for file in (part.drop, part.clusters)]
        return [*parts, self.files] if self.files else parts


class DroppedRows(NamedTuple):
    """The content of one row group of a drop file."""

    rows: dict[tuple[str, str], Array]
    """By file and member."""
    num_rows: int | None = None
    """Version 1 keeps `ListedFile.num_rows` here."""


@dataclass(frozen=True)
class DropList:
    """Damage is a `BuildError`, which `on_error="skip"` does not pass over: that would let the duplicates in."""

    folder: Path
    summary: Summary

    def identity(self) -> dict[str, str]:
        """What stands for the list in cache keys and manifests, wherever its folder lies."""
        return {"similarity": self.summary.settings.similarity or "exact", "digest": self.summary.content_digest}

    @cached_property
    def files(self) -> list[ListedFile]:
        stored = self.summary.files
        assert stored is not None
        with self._reading(stored) as path:
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != stored.sha256:
                raise ValueError("its checksum differs")
            return msgspec.json.decode(content, type=list[ListedFile])

    def dropped_rows(self, file: ListedFile, group: RowGroup) -> DroppedRows:
        """Reads the footer of one drop file, and one of its row groups."""
        import pyarrow.parquet as pq  # imported here, since most runs have no drop list

        with self._reading(self.summary.parts[group.part].drop) as path, open(path, "rb") as content:
            parquet = pq.ParquetFile(content, pre_buffer=False, page_checksum_verification=True)
            dropped = self._decode(parquet.read_row_group(group.number, use_threads=False))
            if all(name != file.name for name, _ in dropped.rows):
                raise ValueError(f"row group {group.number} is not that of {file.name}")
            return dropped

    def _decode(self, table: pa.Table) -> DroppedRows:
        lists = single(table["rows"])
        offsets, values = to_numpy(lists.offsets, np.int32).tolist(), to_numpy(lists.values, np.int64)
        keys = zip(table["file"].to_pylist(), table["member"].to_pylist(), strict=True)
        return DroppedRows({key: values[offsets[index] : offsets[index + 1]] for index, key in enumerate(keys)})

    @contextmanager
    def _reading(self, stored: StoredFile) -> Iterator[Path]:
        path = self.folder / stored.path
        try:
            if path.stat().st_size != stored.size:
                raise ValueError(f"it should have {stored.size:,} bytes")
            yield path
        except (OSError, ValueError, LookupError) as error:
            raise BuildError(f"{path} is missing or damaged ({str(error).strip()}). {REMAKE}") from None
