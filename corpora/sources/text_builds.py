"""Reading a build that `--no-tokenizer` wrote. Its documents keep their ids and the sources that they came from."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import not_null, strings, to_arrow, to_numpy
from corpora.core.documents import TEXT, Documents
from corpora.core.errors import BuildError, DataError, NetworkError, Unreachable, warn
from corpora.core.ragged import Array, Eos, offsets_of
from corpora.core.redaction import redact_url
from corpora.io.locations import File, is_local
from corpora.io.records import Reader
from corpora.io.storage import MISSING_FILE, Storage
from corpora.io.unfinished import MANIFEST_NAME, refuse_unfinished
from corpora.sources.base import Source
from corpora.sources.catalog import source_class
from corpora.token_files.manifest import (
    LISTING_NAME,
    REPAIR,
    TABLE_FOLDER,
    EarlierBuild,
    Manifest,
    Shard,
    SourceRecord,
    decode_manifest,
    unused_name,
)

_HEAD_BYTES = 1 << 16
_ORIGIN_COLUMNS = ["source", "file", "row"]
_SHARD = r"shard-\d{5,}\.parquet"
_FILE_OF_BUILD = re.compile(
    rf"(?P<folder>.*?[/\\])(?:(?P<shard>{_SHARD})|{MANIFEST_NAME}|{LISTING_NAME}|{TABLE_FOLDER}[/\\]{_SHARD})"
    r"(?P<ending>(?:\?|::).*)?"
)
"""An address may go on after the file's name, with a query or with the archive that holds the file."""


class TextShard(NamedTuple):
    """A shard of a text build, as one source reads it."""

    table: File
    """Its part of the document table."""
    sources: Mapping[str, SourceRecord]
    """By their names in the table. The records have other names where two builds use the same one."""
    text_names: tuple[str, ...]
    """The columns that may hold the text. A version 1 build of several sources has one for each."""


class TextBuilds:
    """Finds the text builds among the files of one source. It reads each folder's manifest once."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._manifests: dict[str, Manifest | None] = {}

    def describes(self, url: str) -> bool:
        """Whether a file is a text build's manifest, list of inputs or document table."""
        match = _FILE_OF_BUILD.fullmatch(url)
        return match is not None and not match["shard"] and self._manifest(match) is not None

    def shards(self, files: Iterable[File]) -> dict[str, TextShard]:
        """Those of `files` that are shards of text builds, by their addresses."""
        by_build: dict[str, dict[str, File]] = {}
        whole = set()
        for file in files:
            if (match := _FILE_OF_BUILD.fullmatch(file.url)) and self._manifest(match):
                address = _beside(match, MANIFEST_NAME)
                by_build.setdefault(address, {}).update({match["shard"]: file} if match["shard"] else {})
                whole |= {address} & {file.url}
        shards, named = {}, list[SourceRecord]()
        for address, found in by_build.items():
            manifest = self._manifests[address]
            assert manifest is not None
            listed = {shard.files[0].path: shard for shard in manifest.shards}
            if address in whole and (missing := sorted(listed.keys() - found.keys())):
                raise BuildError(f"{redact_url(address)} lists {missing[0]}, which is missing. {REPAIR}.")
            sources = {source.name: _inherited(source, manifest, named) for source in manifest.sources}
            for name, file in found.items():
                shards[file.url] = TextShard(_table_of(file, listed.get(name)), sources, _text_names(manifest))
        return shards

    def _manifest(self, match: re.Match[str]) -> Manifest | None:
        """None unless the file lies in a text build. Other programs write files of these names too."""
        address = _beside(match, MANIFEST_NAME)
        if address not in self._manifests:
            content = self._content(address)
            is_ours = b'"inputs_digest"' in content or (is_local(address) and _has_tables(match["folder"]))
            manifest = decode_manifest(content, redact_url(address)) if content and is_ours else None
            self._manifests[address] = manifest if manifest and manifest.dtype is None else None
        return self._manifests[address]

    def _content(self, address: str) -> bytes:
        """All of a file that starts as a manifest does, and only the start of any other, which may be large."""
        try:
            with self._storage.open(address) as file:
                head = file.read(_HEAD_BYTES)
                return head + file.read() if b'"format_version"' in head else head
        except Unreachable:
            raise
        except (DataError, NetworkError) as error:  # such as a signed address, which opens only the shard itself
            if getattr(error, "reason", None) != MISSING_FILE:
                warn(f"{error} If the shards beside it are a text build, their documents get new ids.")
            return b""


def tokenizing_defaults(source: SourceRecord) -> tuple[Eos, bool]:
    """The `eos` and `split_special_tokens` that a text build's source has when it is tokenized directly."""
    kind = source_class(source.kind)
    selection = source.earlier[0].selection if source.earlier else source.selection
    return kind.default_eos_for(selection), kind.splits_special_tokens


def refuse_unfinished_builds(files: Iterable[File]) -> None:
    matches = (_FILE_OF_BUILD.fullmatch(file.url) for file in files if is_local(file.url))
    for folder in dict.fromkeys(match["folder"] for match in matches if match and match["shard"]):
        refuse_unfinished(Path(folder))


def with_text(documents: Documents, shard: TextShard, file: File, reader: Reader) -> Documents:
    """The documents of a batch that has the columns `shard.text_names`, with the first that is not null as `text`."""
    columns = {name: documents.column(name) for name in documents.table.column_names}
    filled = [columns[name] for name in shard.text_names if columns[name].null_count < documents.size]
    if len(filled) > 1:
        import pyarrow.compute as pc  # imported here, since that is slow

        filled = [pc.coalesce(*filled)]
    columns[TEXT] = filled[0] if filled else columns[TEXT]
    has_text = not_null(columns[TEXT])
    for row in documents.rows[~has_text].tolist():
        cause = "it has no text. Build it with text among its columns, or name another with text_column (--text-column)"
        reader.bad_row(file, f"row {row}", cause)
    return documents.with_columns(columns).where(has_text)


def with_origins(batches: Iterable[Documents], shard: TextShard, reader: Reader) -> Iterator[Documents]:
    """A shard's batches with the ids that its document table holds, cut wherever the source or its group changes."""
    table = _DocumentTable(shard.table, reader)
    kinds = {name: source_class(source.kind) for name, source in shard.sources.items()}
    for documents in batches:
        origins, start = table.take(documents.rows), 0
        files, rows = origins["file"].to_pylist(), to_numpy(origins["row"], np.int64)
        places = list(zip(origins["source"].to_pylist(), files, strict=True))
        groups = {place: _group_of(place, shard, kinds) for place in set(places)}
        for (name, _), run in groupby(map(groups.__getitem__, places)):
            stop = start + len(list(run))
            original = Documents(documents.table[start:stop], files[start:stop], rows[start:stop], source=name)
            yield original._replace(shard=documents.files[0], shard_rows=documents.rows[start:stop])
            start = stop


class _DocumentTable:
    """One shard's part of the document table. It holds one row group at a time."""

    def __init__(self, file: File, reader: Reader) -> None:
        self._file, self._reader = file, reader
        self._first_row = 0
        self._held = pa.Table.from_arrays([strings([]), strings([]), to_arrow(np.zeros(0, np.int64))], _ORIGIN_COLUMNS)

    def take(self, rows: Array) -> pa.Table:
        """The origins of these rows, which are in ascending order."""
        parts = []
        while len(rows):
            if not 0 <= rows[0] - self._first_row < len(self._held):
                self._load(int(rows[0]))
            inside, rows = np.split(rows, [int(np.searchsorted(rows, self._first_row + len(self._held)))])
            part = self._held[inside[0] - self._first_row : inside[-1] - self._first_row + 1]
            parts.append(part if len(part) == len(inside) else part.take(to_arrow(inside - inside[0])))
        return pa.concat_tables(parts or [self._held[:0]])

    def _load(self, row: int) -> None:
        try:
            with self._reader.parquet(self._file, _ORIGIN_COLUMNS) as parquet:
                sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
                group = int(np.searchsorted(offsets_of(sizes), row, "right")) - 1
                if group == len(sizes):
                    raise DataError(f"{redact_url(self._file.url)} has fewer rows than its shard.")
                self._held = parquet.read_row_group(group, _ORIGIN_COLUMNS, use_threads=False)
        except DataError as error:
            raise BuildError(f"{error} It holds the ids of a text build's documents. {REPAIR}.") from None
        self._first_row = sum(sizes[:group])


def _beside(match: re.Match[str], name: str) -> str:
    return match["folder"] + name + (match["ending"] or "")


def _has_tables(folder: str) -> bool:
    return any(Path(folder, TABLE_FOLDER).glob("shard-*.parquet"))


def _table_of(file: File, listed: Shard | None) -> File:
    """A shard that was written anew by another program would get the ids of other documents, so it is refused."""
    if listed is None or file.size not in (None, listed.files[0].size):
        raise BuildError(
            f"{redact_url(file.url)} lies in a text build, but is not the file that its manifest lists. {REPAIR}; or "
            "move the file to another folder, to read it as plain Parquet."
        )
    match = _FILE_OF_BUILD.fullmatch(file.url)
    assert match is not None
    name = posixpath.join(posixpath.dirname(file.name), listed.table.path)
    return File(name, _beside(match, listed.table.path), listed.table.size)


def _inherited(source: SourceRecord, manifest: Manifest, named: list[SourceRecord]) -> SourceRecord:
    """A build's source as the next build records it. It joins `named`, under a name that no other there has."""
    earlier = [*(source.earlier or ()), EarlierBuild(source.selection, manifest.inputs_digest)]
    record = msgspec.structs.replace(source, earlier=earlier)
    for other in named:  # the two splits of one build have the same sources
        if other.earlier == earlier and other.name.startswith(source.name) and other.renamed(source.name) == record:
            return other
    named.append(record.renamed(unused_name(source.name, {other.name for other in named})))
    return named[-1]


def _text_names(manifest: Manifest) -> tuple[str, ...]:
    """The text keeps its source's name for it only in a build of one source, and in version 1."""
    if len(manifest.sources) > 1 and manifest.format_version > 1:
        return (TEXT,)
    names: list[Any] = [TEXT]
    for source in manifest.sources:
        names += [source.selection.get("text_column"), source_class(source.kind).text_field]
    return tuple(dict.fromkeys(filter(None, names)))


def _group_of(place: tuple[str, str], shard: TextShard, kinds: Mapping[str, type[Source[Any]]]) -> tuple[str, str]:
    """The name of a document's source, and the part of that source which shares are reported for."""
    name, file = place
    if name not in shard.sources:
        raise BuildError(f"{redact_url(shard.table.url)} names a source {name!r} that its manifest lacks. {REPAIR}.")
    return shard.sources[name].name, kinds[name].group_of(file)
