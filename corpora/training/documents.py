"""The units that a source is shuffled in: its stored documents, else the text between its EOS ids, else blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpora.core.arrays import to_numpy
from corpora.core.documents import doc_id
from corpora.core.errors import DataError, OptionError
from corpora.core.ragged import Array, offsets_of
from corpora.io.binary import chunks
from corpora.io.watching import ChangeWatch
from corpora.token_files.parquet import parquet_file
from corpora.token_files.shard import Origin, StoredShard
from corpora.training.tokens import PerShard, ShardedTokens

MAX_CHECKED_DOCUMENTS = 10_000_000
"""A larger source's offsets are not checked when it is opened, since that would take over a tenth of a second."""


class DocumentIndex(ABC):
    """Documents are numbered from 0 across all the shards. A document belongs to the shard in which it starts."""

    description: str
    """How the documents were found. States record it, so its spelling never changes."""

    def __init__(self, tokens: ShardedTokens, firsts: Array) -> None:
        self._tokens = tokens
        self._firsts = firsts

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @abstractmethod
    def lengths(self, start: int, stop: int) -> Array: ...

    @abstractmethod
    def extents(self, documents: Array) -> tuple[Array, Array]:
        """The address and the length of each of some documents, which are in rising order."""

    def longest(self) -> tuple[int, int]:
        """The length of the longest document, and its number."""
        parts = ((start, self.lengths(start, stop)) for start, stop in chunks(len(self)))
        return max((int(lengths.max()), start + int(lengths.argmax())) for start, lengths in parts)

    def origins(self, documents: Array) -> list[Origin]:
        numbers = self._shards_of(documents)
        found: dict[int, Origin] = {}
        for number in np.unique(numbers).tolist():
            inside = documents[numbers == number]
            found.update(zip(inside.tolist(), self._origins(number, inside - self._firsts[number]), strict=True))
        return [found[document] for document in documents.tolist()]

    def with_doc_id(self, name: str) -> Iterator[tuple[int, str | None]]:
        """The documents whose `doc_id` is `name`, each with its source's name within a build."""
        row = name.rpartition("/")[2]
        if row.isdecimal() and len(row) < 19:
            for number, first in enumerate(self._firsts[:-1].tolist()):
                candidates = self._candidates(number, int(row))
                candidates = candidates[(candidates >= 0) & (candidates < self._firsts[number + 1] - first)]
                origins = self._origins(number, candidates) if len(candidates) else []
                for document, origin in zip(candidates.tolist(), origins, strict=True):
                    if origin.doc_id == name:
                        yield first + document, origin.source

    def _shards_of(self, documents: Array) -> Array:
        return self._firsts.searchsorted(documents, "right") - 1

    def _origins(self, number: int, documents: Array) -> list[Origin]:
        return self._tokens.shards[number].origins(documents)

    def _candidates(self, number: int, row: int) -> Array:
        """The documents of a shard that may have a `doc_id` that ends in `row`."""
        table = self._tokens.shards[number].table_file
        if table is None:
            return np.array([row])
        with table, parquet_file(table.path) as opened:
            rows = to_numpy(opened.read(["row"]).column("row").cast(pa.int64()), np.int64)
            return np.flatnonzero(rows == row)


class Entries(NamedTuple):
    """Where each document of a shard starts, and its length. `starts // unit` is in tokens: an index counts bytes."""

    starts: Array
    unit: int
    lengths: Array


class StoredDocuments(DocumentIndex):
    """The documents that a Megatron index or a build's document table lists. An index stays on disk."""

    description = "stored"

    def __init__(self, tokens: ShardedTokens) -> None:
        super().__init__(tokens, offsets_of([shard.num_documents or 0 for shard in tokens.shards]))
        self._entries = PerShard(_entries_of, tokens.shards)
        self._watch = ChangeWatch([shard.index.file if shard.index else None for shard in tokens.shards])
        for number, shard in enumerate(tokens.shards):
            if shard.index and len(self) <= MAX_CHECKED_DOCUMENTS:
                shard.check()
            lengths = self._entries[number].lengths
            if lengths.sum(dtype=np.int64) != shard.num_tokens or lengths.min() < 0:
                raise DataError(f"The index of {shard.path} is damaged: its lengths do not add up. Write it again.")

    def lengths(self, start: int, stop: int) -> Array:
        first, last = self._shards_of(np.array([start, stop - 1])).tolist()
        self._watch.check(range(first, last + 1))
        parts = [
            self._entries[number].lengths[max(start - before, 0) : stop - before]
            for number, before in enumerate(self._firsts[first : last + 1].tolist(), first)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def extents(self, documents: Array) -> tuple[Array, Array]:
        numbers = self._shards_of(documents)
        touched = range(numbers[0], numbers[-1] + 1)
        self._watch.check(touched)
        extents = self._extents(documents, numbers)
        self._watch.check(touched)
        return extents

    def _extents(self, documents: Array, numbers: Array) -> tuple[Array, Array]:
        inside, starts, lengths = documents - self._firsts[numbers], [], []
        if numbers[-1] - numbers[0] > len(documents) // 10:
            # Each shard has few of the documents, so looking them up one by one is quicker than indexing with arrays.
            for number, document in zip(numbers.tolist(), inside.tolist(), strict=True):
                all_starts, unit, all_lengths = self._entries[number]
                starts.append(all_starts.item(document) // unit)
                lengths.append(all_lengths.item(document))
            return self._tokens.edges[numbers] + starts, np.array(lengths)
        shards, firsts = np.unique(numbers, return_index=True)
        for number, wanted in zip(shards.tolist(), np.split(inside, firsts[1:]), strict=True):
            all_starts, unit, all_lengths = self._entries[number]
            starts.append(all_starts[wanted] // unit)
            lengths.append(all_lengths[wanted])
        return self._tokens.edges[numbers] + np.concatenate(starts), np.concatenate(lengths)


class CutDocuments(DocumentIndex):
    """Documents that are found by cutting at an EOS id, in one pass over the tokens.

    The cut is before each EOS if `cut_before`, or if the files start with one, as llm.c's do. Else it is after each.
    """

    def __init__(self, tokens: ShardedTokens, eos_id: int, *, cut_before: bool) -> None:
        found = [
            address + start + np.flatnonzero(shard.read(start, stop) == eos_id)
            for shard, address in zip(tokens.shards, tokens.edges[:-1].tolist(), strict=True)
            for start, stop in chunks(shard.num_tokens)
        ]
        if not any(map(len, found)):
            raise OptionError(
                f"eos_id is {eos_id}, which is nowhere in {tokens.shards[0].path} or the files with it. Give the id "
                "that separates its documents, or leave eos_id out to shuffle blocks."
            )
        cuts = np.concatenate(found)
        self.eos_leads = cut_before or bool(cuts[0] == 0)
        inner = cuts[cuts > 0] if self.eos_leads else cuts[cuts < len(tokens) - 1] + 1
        self._edges = np.concatenate([[0], inner, [len(tokens)]])
        self.description = f"cut at {eos_id}"
        super().__init__(tokens, self._edges.searchsorted(tokens.edges))

    def lengths(self, start: int, stop: int) -> Array:
        return np.diff(self._edges[start : stop + 1])

    def extents(self, documents: Array) -> tuple[Array, Array]:
        return self._edges[documents], self._edges[documents + 1] - self._edges[documents]


class Blocks(DocumentIndex):
    """Whole rows, which run on across the ends of shards. A block's `doc_id` ends in its first token's offset."""

    def __init__(self, tokens: ShardedTokens, seq_len: int) -> None:
        super().__init__(tokens, np.minimum((tokens.edges + seq_len - 1) // seq_len, len(tokens) // seq_len))
        self._seq_len = seq_len
        self.description = f"blocks of {seq_len}"

    def lengths(self, start: int, stop: int) -> Array:
        return np.full(stop - start, self._seq_len)

    def extents(self, documents: Array) -> tuple[Array, Array]:
        return documents * self._seq_len, self.lengths(0, len(documents))

    def _origins(self, number: int, documents: Array) -> list[Origin]:
        offsets = (self._firsts[number] + documents) * self._seq_len - self._tokens.edges[number]
        return [Origin(None, doc_id(self._tokens.shards[number].name, offset)) for offset in offsets.tolist()]

    def _candidates(self, number: int, row: int) -> Array:
        return np.array([(self._tokens.edges[number] + row) // self._seq_len - self._firsts[number]])


def _entries_of(shard: StoredShard) -> Entries:
    index = shard.index
    if index and index.num_sequences == shard.num_documents:
        # Use the index as it is if each document is one sequence. Equal counts do not prove that, since empty documents
        # can make up for extra sequences. In a large index, check only a sample, to avoid reading two fifths of it.
        stride = 1 if index.num_bounds <= 4096 else index.num_bounds // 4
        if np.array_equal(index.document_indices()[::stride], np.arange(0, index.num_bounds, stride)):
            return Entries(index.pointers(), shard.dtype.itemsize, index.lengths())
    lengths = shard.lengths() if index else shard.table_lengths()
    return Entries(offsets_of(lengths), 1, lengths)
