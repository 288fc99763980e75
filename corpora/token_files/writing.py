"""Writing one shard of a build, in any format, with its part of the document table."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpora.core.arrays import single, strings, to_numpy
from corpora.core.documents import doc_id
from corpora.core.ragged import Array
from corpora.io.atomic import Writing, atomic_path, sha256_of
from corpora.llmc import shards as llmc
from corpora.megatron import index as megatron
from corpora.token_files.manifest import TABLE_FOLDER, Cut, Format, Shard, StoredFile

TABLE_SCHEMA = pa.schema([("source", pa.string()), ("file", pa.string()), ("row", pa.int64()), ("length", pa.int64())])
PARQUET_DTYPE = np.dtype(np.int32)
MAX_GROUP_ROWS = 65_536
_GROUP_BYTES = 32 << 20
EXTENSIONS = {"megatron": (".bin", ".idx"), "llmc": (".bin",), "parquet": (".parquet",)}


class ShardBatch(NamedTuple):
    origins: pa.Table
    """Rows of the document table."""
    content: pa.Table
    """The same documents' `input_ids`, as lists of the shard's dtype; without a tokenizer, their columns."""


def shard_name(number: int, num_shards: int) -> str:
    """The name of a shard. Numbers are padded to one width within a build, so that the names sort in order."""
    return f"shard-{number:0{max(5, len(str(num_shards - 1)))}d}"


def dtype_for(format: Format, vocab_size: int) -> np.dtype[Any]:
    """How a build of this format stores its ids."""
    if format == "parquet":
        return PARQUET_DTYPE
    return llmc.dtype_for(vocab_size) if format == "llmc" else megatron.dtype_for(vocab_size)


def stored_file(folder: Path, path: str) -> StoredFile:
    return StoredFile(path, (folder / path).stat().st_size, sha256_of(folder / path))


def write_shard(
    folder: Path,
    name: str,
    format: Format,
    dtype: Any,
    batches: Iterable[ShardBatch],
    cut: Cut | None = None,
    writing: Writing = atomic_path,
) -> Shard:
    """Write at least one batch. Each file appears whole or not at all. `dtype` is None for documents without tokens."""
    paths, table_path = [name + extension for extension in EXTENSIONS[format]], f"{TABLE_FOLDER}/{name}.parquet"
    (folder / TABLE_FOLDER).mkdir(exist_ok=True)
    each_lengths = []
    with ExitStack() as stack:
        table = stack.enter_context(_parquet(folder / table_path, writing))
        if format == "parquet":
            rows = stack.enter_context(_parquet(folder / paths[0], writing))
        else:
            data = stack.enter_context(open(stack.enter_context(writing(folder / paths[0])), "wb"))
            data.write(llmc.header(dtype, 0) if format == "llmc" else b"")
        for origins, content in batches:
            table.add(origins)
            each_lengths.append(to_numpy(origins["length"], np.int64).copy())
            if format != "parquet":
                data.write(_ids(content, dtype).data)
            elif dtype is None:
                rows.add(content)
            else:
                ids = strings(map(doc_id, origins["file"].to_pylist(), origins["row"].to_pylist()))
                rows.add(content.append_column("doc_id", ids))
        lengths = np.concatenate(each_lengths)
        num_tokens = 0 if dtype is None else int(lengths.sum())
        if format == "llmc":
            data.seek(0)
            data.write(llmc.header(dtype, num_tokens))
        if format == "megatron":
            with writing(folder / paths[1]) as temporary:
                megatron.write_index(temporary, dtype, lengths)
    files = [stored_file(folder, path) for path in paths]
    stored_table = stored_file(folder, table_path)
    return Shard(name=name, num_documents=len(lengths), num_tokens=num_tokens, files=files, table=stored_table, cut=cut)


def _ids(content: pa.Table, dtype: Any) -> Array:
    column = single(content["input_ids"])
    offsets = to_numpy(column.offsets, np.int32)
    return to_numpy(column.values, dtype)[offsets[0] : offsets[-1]]


class _RowGroups:
    """Gathers small tables into row groups of a useful size."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._num_rows = self._num_bytes = 0

    def add(self, table: pa.Table) -> None:
        if self._num_rows + len(table) > MAX_GROUP_ROWS or self._num_bytes > _GROUP_BYTES:
            self.flush()
        self._held.append(table)
        self._num_rows += len(table)
        self._num_bytes += table.nbytes

    def flush(self) -> None:
        if not self._held:
            return
        table = pa.concat_tables(self._held)
        if self._writer is None:
            writer = pq.ParquetWriter(self._path, table.schema, compression="zstd", write_page_checksum=True)
            self._writer = self._stack.enter_context(writer)
        self._writer.write_table(table, MAX_GROUP_ROWS)
        self._held, self._num_rows, self._num_bytes = [], 0, 0


@contextmanager
def _parquet(path: Path, writing: Writing) -> Iterator[_RowGroups]:
    with writing(path) as temporary, ExitStack() as stack:
        groups = _RowGroups(temporary, stack)
        yield groups
        groups.flush()
