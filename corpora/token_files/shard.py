"""One stored shard, with the same methods in every format.

Whatever needs pyarrow is imported where it is used, so that a command on other programs' files starts sooner.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from corpora.core.errors import BuildError, DataError
from corpora.core.ragged import Array, offsets_of
from corpora.io.binary import CHUNK_ITEMS, chunks
from corpora.io.pinned import PinnedFile
from corpora.megatron.index import Index
from corpora.token_files.manifest import REPAIR


class Origin(NamedTuple):
    source: str | None
    """The source's name within a build. Other programs' files have none."""
    doc_id: str


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredShard:
    """Tokens that lie back to back in one file, and the documents among them, if the file or its build records any.

    Tokens and documents count from 0 in each shard. A shard keeps no file descriptor open, and its pickle holds no
    mapped array. Reading a file that has changed since it was opened raises `InputChanged`.
    """

    name: str
    """The path of its data below the build, or below the common folder of the files that were opened."""
    file: PinnedFile
    format: Literal["megatron", "llmc", "npy", "headerless", "parquet"]
    dtype: np.dtype[Any]
    first_byte: int = 0
    """Where the first token lies in `path`."""
    num_tokens: int
    num_documents: int | None = None
    index: Index | None = None
    table_file: PinnedFile | None = None
    """Its part of a build's document table."""

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def table(self) -> str | None:
        """The path of `table_file`."""
        return self.table_file.path if self.table_file else None

    def read(self, start: int, stop: int) -> Array:
        """Tokens `start` to `stop`."""
        return self.file.read(self.dtype, self.first_byte + start * self.dtype.itemsize, stop - start)

    def runs(self, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        """Tokens `start` to `stop`, a few MB at a time."""
        stop = self.num_tokens if stop is None else stop
        return (self.read(start + first, start + last) for first, last in chunks(stop - start))

    def between(self, cuts: list[int]) -> Iterator[Array]:
        """The tokens between each two of `cuts`, which ascend."""
        return (self.read(start, stop) for start, stop in pairwise(cuts))

    def map(self) -> Array:
        """All its tokens, as a new read-only mapping that needs no descriptor."""
        return self.file.map(self.dtype, self.first_byte, self.num_tokens)

    def lengths(self, start: int = 0, stop: int | None = None) -> Array:
        """The number of tokens in each of documents `start` to `stop`, as int64."""
        return np.diff(self.offsets(start, stop))

    def offsets(self, start: int = 0, stop: int | None = None) -> Array:
        """The token at which each of documents `start` to `stop` begins, and where the last one ends."""
        stop = (self.num_documents or 0) if stop is None else stop
        return self.starts(np.arange(start, stop + 1))

    def starts(self, documents: Array) -> Array:
        """The token at which each of `documents` begins; document `num_documents` begins at the end.

        With an index, it touches only the entries asked for. Else the table's lengths are read once, and kept.
        """
        if self.index is None:
            return self._table_offsets[documents]
        closed, pointers = self._index_arrays
        # As in `Index.boundaries`: if no document was ever closed, each sequence is one.
        with self.index.file:
            sequences = documents if len(closed) == 1 else _take_or(closed, documents, len(pointers))
            return _take_or(pointers, sequences, self.num_tokens * self.dtype.itemsize) // self.dtype.itemsize

    def origins(self, documents: Sequence[int] | Array) -> list[Origin]:
        """Where each of `documents` came from. Only the row groups that hold them are read."""
        from corpora.core.documents import doc_id
        from corpora.token_files.parquet import read_rows

        wanted = np.asarray(documents, np.int64)
        if self.table_file is None:
            return [Origin(None, doc_id(self.name, document)) for document in wanted.tolist()]
        with self.table_file:
            rows = read_rows(self.table_file.path, wanted, ["source", "file", "row"])
        return [Origin(row["source"], doc_id(row["file"], row["row"])) for row in rows]

    def check(self) -> None:
        """Refuse an index or table that disagrees with the data. This reads the whole index or table, but no token."""
        if self.index is not None:
            self.index.check()
        elif self.table is not None:
            self.table_lengths()

    def table_lengths(self) -> Array:
        """The `length` column of the shard's document table, checked against its numbers of documents and tokens."""
        from corpora.token_files.parquet import read_lengths

        if self.table_file is None:
            raise DataError(f"{self.path} records no document boundaries. Read it in blocks.")
        with self.table_file:
            lengths = read_lengths(self.table_file.path)
        if (len(lengths), lengths.sum()) != (self.num_documents, self.num_tokens) or (lengths < 0).any():
            raise BuildError(
                f"{self.table} lists {len(lengths):,} documents of {lengths.sum():,} tokens, but {self.name} has "
                f"{self.num_documents:,} of {self.num_tokens:,}. {REPAIR}."
            )
        return lengths

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def _index_arrays(self) -> tuple[Array, ...]:
        return (self.index.document_indices(), self.index.pointers()) if self.index else ()

    @cached_property
    def _table_offsets(self) -> Array:
        return offsets_of(self.table_lengths())


class ParquetShard(StoredShard):
    """A shard whose tokens lie in compressed row groups. Each method decodes a group only once."""

    def read(self, start: int, stop: int) -> Array:
        return np.concatenate([np.empty(0, self.dtype), *self.runs(start, stop)])

    def between(self, cuts: list[int]) -> Iterator[Array]:
        runs, rest = self.runs(cuts[0], cuts[-1]), np.empty(0, self.dtype)
        for start, stop in pairwise(cuts):
            parts = [rest]
            while sum(map(len, parts)) < stop - start:
                parts.append(next(runs))
            tokens, rest = np.split(np.concatenate(parts), [stop - start])
            yield tokens

    def map(self) -> Array:
        """Parquet cannot be mapped, so this is a copy in memory."""
        return self.read(0, self.num_tokens)

    def runs(self, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        from corpora.token_files.parquet import group_starts, parquet_file, read_ids

        stop = self.num_tokens if stop is None else stop
        with self.file, parquet_file(self.path) as file:
            for group, (first, last) in enumerate(pairwise(self.starts(group_starts(file)).tolist())):
                if max(first, start) >= min(last, stop):
                    continue
                ids = read_ids(file, group, self.dtype)
                self.file.check()
                if len(ids) != last - first:
                    raise BuildError(f"{self.path} disagrees with {self.table}. {REPAIR}.")
                tokens = ids[max(start - first, 0) : stop - first]
                yield from (tokens[at : at + CHUNK_ITEMS] for at in range(0, len(tokens), CHUNK_ITEMS))


def _take_or(values: Array, positions: Array, beyond: int) -> Array:
    """`values[positions]`, with `beyond` past the end. `take` would copy all of an unaligned array first."""
    inside = positions < len(values)
    if inside.all():
        return values[positions]
    found = np.full(positions.shape, beyond, np.int64)
    found[inside] = values[positions[inside]]
    return found
