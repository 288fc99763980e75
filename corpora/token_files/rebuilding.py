"""Conversions whose result is a build."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger
from corpora.core.arrays import lists, strings, to_arrow
from corpora.core.errors import BuildError
from corpora.core.options import digest
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path
from corpora.io.binary import chunks
from corpora.llmc import shards as llmc
from corpora.token_files.decoding import require_vocabulary
from corpora.token_files.documents import Separator, offsets_within, read_documents
from corpora.token_files.manifest import Format, Manifest, Shard, Share, SourceRecord, require_undamaged, write_manifest
from corpora.token_files.opening import StoredTokens
from corpora.token_files.parquet import parquet_file
from corpora.token_files.plain_files import Advance
from corpora.token_files.shard import StoredShard
from corpora.token_files.writing import PARQUET_DTYPE, TABLE_SCHEMA, ShardBatch, dtype_for, shard_name, write_shard
from corpora.tokenization.record import TokenizerRecord

if TYPE_CHECKING:
    from corpora.tokenization.tokenizer import Tokenizer

SHARD_TOKENS = 100_000_000
SOURCE_NAME = "tokens"


def rewrite(stored: StoredTokens, out: Path, format: Format, tokenizer: "Tokenizer | None", advance: Advance) -> None:
    """Write the same build in another format.

    Each file's hash is checked before the file is copied, since the copy's new hash would hide any damage. `tokenizer`
    must agree with the build's. If the build records no tokenizer, the copy records this one.
    """
    manifest, folder = stored.manifest, stored.folder
    assert manifest is not None and folder is not None
    if tokenizer is not None:
        require_vocabulary(manifest.tokenizer, tokenizer)
        manifest = msgspec.structs.replace(manifest, tokenizer=manifest.tokenizer or tokenizer.record())
    for shard in stored.shards:
        if format == "llmc" and shard.num_tokens > llmc.MAX_TOKENS:
            raise BuildError(f"{shard.path} is too large for an llm.c shard. Build again with a smaller --shard-size.")
    dtype, shards = _dtype(stored, format, manifest.tokenizer), []
    out.mkdir(exist_ok=True)
    if manifest.inputs:
        require_undamaged(folder, manifest.inputs)
        with atomic_path(out / manifest.inputs.path) as temporary:
            shutil.copyfile(folder / manifest.inputs.path, temporary)
    for shard, listed in zip(stored.shards, manifest.shards, strict=True):
        require_undamaged(folder, *listed.files, listed.table)
        with parquet_file(str(shard.table)) as file:
            batches = _batches(shard, shard.offsets(), file.read(use_threads=False), dtype, advance)
        shards.append(write_shard(out, Path(listed.name).name, format, dtype, batches, listed.cut))
    write_manifest(out, msgspec.structs.replace(manifest, format=format, dtype=dtype.name, shards=shards))


def adopt(
    stored: StoredTokens, out: Path, tokenizer: TokenizerRecord | None, separator: Separator | None, advance: Advance
) -> None:
    """Other programs' files as a Parquet build. A document's `doc_id` is its file's name and its number there."""
    dtype = PARQUET_DTYPE
    shards: list[Shard] = []
    most_shards = stored.num_tokens // SHARD_TOKENS + len(stored.shards)
    for shard in stored.shards:
        first = 0
        # A shard without tokens may still hold empty documents.
        for run in list(chunks(shard.num_tokens, SHARD_TOKENS)) or [(0, 0)]:
            offsets = offsets_within(shard, separator, *run)
            if count := len(offsets) - 1:
                batches = _batches(shard, offsets, _table(shard.name, first, np.diff(offsets)), dtype, advance)
                shards.append(write_shard(out, shard_name(len(shards), most_shards), "parquet", dtype, batches))
                first += count
    num_documents, num_tokens = sum(shard.num_documents for shard in shards), stored.num_tokens
    ledger = Ledger(
        files_read=len(stored.shards),
        documents_read=num_documents,
        documents_written=num_documents,
        tokens_encoded=num_tokens,
        tokens_written=num_tokens,
    )
    manifest = Manifest(
        format="parquet",
        dtype=dtype.name,
        tokenizer=tokenizer,
        settings={},
        sources=[SourceRecord(name=SOURCE_NAME, kind="tokens", split="train", eos=None, selection={})],
        inputs_digest=digest([(shard.name, shard.num_tokens) for shard in stored.shards]),
        inputs=None,
        shards=shards,
        shares=[Share(source=SOURCE_NAME, stratum="", num_documents=num_documents, num_tokens=num_tokens)],
        ledger=dict(ledger),
    )
    write_manifest(out, manifest)


def _table(file: str, first_row: int, lengths: Array) -> pa.Table:
    """The document table of consecutive documents of one file."""
    count = len(lengths)
    rows = np.arange(first_row, first_row + count)
    columns = [strings([SOURCE_NAME] * count), strings([file] * count), to_arrow(rows), to_arrow(lengths)]
    return pa.Table.from_arrays(columns, schema=TABLE_SCHEMA)


def _dtype(stored: StoredTokens, format: Format, tokenizer: TokenizerRecord | None) -> np.dtype[Any]:
    """What `corpora build` would choose. Without a tokenizer on record, the largest id stands for the vocabulary."""
    if format == "parquet":  # Parquet has one dtype, so no token need be read
        return PARQUET_DTYPE
    if tokenizer is not None:
        return dtype_for(format, tokenizer.vocab_size)
    largest = max((ids.max().item() for shard in stored.shards for ids in shard.runs()), default=0)
    return dtype_for(format, largest + 1)


def _batches(
    shard: StoredShard, offsets: Array, table: pa.Table, dtype: np.dtype[Any], advance: Advance
) -> Iterator[ShardBatch]:
    first = 0
    for tokens in read_documents(shard, offsets, dtype):
        count = len(tokens.offsets) - 1
        yield ShardBatch(table.slice(first, count), pa.Table.from_arrays([lists(*tokens)], ["input_ids"]))
        first += count
        advance(len(tokens.ids))
