"""The first two stages of a mix, which check its builds and make any document of them quick to fetch.

A mix takes its documents from all over its builds, but Parquet can only be read a row group at a time. So each build's
document table is copied into flat arrays in the work folder, and so are the tokens of a Parquet build.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpora.core.arrays import string_offsets, to_arrow, to_numpy
from corpora.core.errors import BuildError
from corpora.core.ragged import Array, offsets_of
from corpora.io.atomic import atomic_path, write_atomically
from corpora.io.binary import cast_checked, map_array, read_array, reading
from corpora.io.pinned import PinnedFile
from corpora.io.stamps import local_stamp
from corpora.mixing.planning import MixPlan
from corpora.token_files.manifest import REPAIR, StoredFile, require_undamaged
from corpora.token_files.parquet import parquet_file
from corpora.token_files.shard import StoredShard
from corpora.token_files.writing import MAX_GROUP_ROWS, dtype_for

ORIGIN = np.dtype([("row", "<i8"), ("file", "<i8"), ("source", "<i4")])
"""A document's row in its file, and the numbers of that file's name and of its source."""


@dataclass(frozen=True)
class IndexedBuild:
    """One build of a mix, with its files in the work folder. It is read as `corpora.core.order.Extents`."""

    plan: MixPlan
    number: int
    work: Path

    def __len__(self) -> int:
        return self._num_documents

    @property
    def dtype(self) -> "np.dtype[Any]":
        """The type in which tokens are fetched: the narrowest one that holds the vocabulary."""
        return dtype_for("llmc", self.plan.tokenizer.vocab_size)

    def path(self, part: str) -> Path:
        return self.work / f"build-{self.number}.{part}"

    def copy_of(self, shard_number: int) -> Path | None:
        """Where a shard's tokens are unpacked to. None if they can be fetched from the shard itself."""
        shard = self.plan.builds[self.number].shards[shard_number]
        is_flat = shard.format != "parquet" and shard.dtype.itemsize == self.dtype.itemsize
        return None if is_flat else self.path(f"{shard_number}.tokens")

    def lengths(self, start: int, stop: int) -> Array:
        return np.diff(read_array(self.path("edges"), np.int64, start * 8, stop - start + 1))

    def extents(self, documents: Array) -> tuple[Array, Array]:
        addresses = self._edges[documents]
        return addresses, self._edges[documents + 1] - addresses

    def origins(self, documents: Array) -> Array:
        """An `ORIGIN` for each document."""
        return self._mapped("origins", ORIGIN)[documents]

    def file_names(self, numbers: Array) -> pa.Array:
        edges, names = self._mapped("name_edges", np.int64), self._mapped("names", np.uint8)
        every = pa.Array.from_buffers(pa.large_string(), len(edges) - 1, [None, *map(pa.py_buffer, (edges, names))])
        return every.take(to_arrow(numbers)).cast(pa.string())

    def fetch(self, addresses: Array, lengths: Array) -> list[bytes]:
        """The tokens of some documents, whose addresses ascend.

        They are read and not mapped, since every page that was touched would count as this process's memory.
        """
        found: list[bytes] = []
        bounds, size = addresses.searchsorted(self._shard_edges), self.dtype.itemsize
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            shard, copy = self.plan.builds[self.number].shards[number], self.copy_of(number)
            file, first_byte = (PinnedFile(str(copy)), 0) if copy else (shard.file, shard.first_byte)
            inside = slice(bounds[number], bounds[number + 1])
            offsets = first_byte + (addresses[inside] - self._shard_edges[number]) * size
            with file, reading(file.path), open(file.path, "rb", buffering=0) as opened:
                descriptors = [opened.fileno()] * len(offsets)
                found += map(os.pread, descriptors, (lengths[inside] * size).tolist(), offsets.tolist())
        return found

    @cached_property
    def _num_documents(self) -> int:
        return self.plan.builds[self.number].num_documents

    @cached_property
    def _edges(self) -> Array:
        """The address at which each document starts, and at which the last one ends."""
        return self._mapped("edges", np.int64)

    @cached_property
    def _shard_edges(self) -> Array:
        return offsets_of([shard.num_tokens for shard in self.plan.builds[self.number].shards])

    def _mapped(self, part: str, dtype: Any) -> Array:
        path = self.path(part)
        return map_array(path, dtype, 0, path.stat().st_size // np.dtype(dtype).itemsize)


@dataclass(frozen=True)
class _ReusableStage(ABC):
    """A stage whose task is done for as long as the files that it read and wrote are untouched."""

    plan: MixPlan
    folder: Path
    name: str

    def is_done(self, task: int) -> bool:
        try:
            return self._record_path(task).read_bytes() == self._stamps(task)
        except FileNotFoundError:
            return False

    def run(self, task: int) -> None:
        self._prepare(task)
        write_atomically(self._record_path(task), self._stamps(task))

    @abstractmethod
    def _prepare(self, task: int) -> None: ...

    @abstractmethod
    def _files(self, task: int) -> list[Path]:
        """What the task reads and writes."""

    def _stamps(self, task: int) -> bytes:
        return "\n".join(local_stamp(path.stat()) for path in self._files(task)).encode()

    def _record_path(self, task: int) -> Path:
        return self.folder / f"{self.name}-{task}.done"


@dataclass(frozen=True)
class Checking(_ReusableStage):
    """A task checks the hashes of one input shard, since the mix's own hashes would vouch for any damage in it."""

    name: str = "check"

    @cached_property
    def tasks(self) -> list[tuple[int, int]]:
        """The number of each task's build, and of its shard there."""
        return [(number, each) for number, build in enumerate(self.plan.builds) for each in range(len(build.shards))]

    def _prepare(self, task: int) -> None:
        number, shard_number = self.tasks[task]
        build, indexed = self.plan.builds[number], IndexedBuild(self.plan, number, self.folder)
        shard = build.shards[shard_number]
        with shard.file:
            require_undamaged(build.folder, *build.manifest.shards[shard_number].files)
        if copy := indexed.copy_of(shard_number):
            with atomic_path(copy) as temporary, open(temporary, "wb") as tokens:
                for ids in shard.runs():
                    tokens.write(cast_checked(ids, indexed.dtype, f"The mix of {shard.path}").data)

    def _files(self, task: int) -> list[Path]:
        number, shard_number = self.tasks[task]
        copy = IndexedBuild(self.plan, number, self.folder).copy_of(shard_number)
        return [Path(self.plan.builds[number].shards[shard_number].path), *([copy] if copy else [])]


@dataclass(frozen=True)
class Indexing(_ReusableStage):
    """A task copies the document table of one build into the arrays of an `IndexedBuild`."""

    name: str = "index"

    def _prepare(self, task: int) -> None:
        build = self.plan.builds[task]
        source_numbers = {source.name: number for number, source in enumerate(build.manifest.sources)}
        num_tokens = num_names = name_bytes = 0
        with ExitStack() as stack:
            temporaries = [stack.enter_context(atomic_path(path)) for path in self._arrays(task)]
            edges, origins, names, name_edges = (stack.enter_context(open(path, "wb")) for path in temporaries)
            edges.write(bytes(8))
            name_edges.write(bytes(8))
            for shard, listed in zip(build.shards, build.manifest.shards, strict=True):
                for batch in _table_batches(build.folder, shard, listed.table):
                    sources, files = batch["source"].dictionary_encode(), batch["file"].dictionary_encode()
                    known = np.array([source_numbers.get(name, -1) for name in sources.dictionary.to_pylist()])
                    if known.min() < 0:
                        raise BuildError(f"{shard.table} names a source that the manifest lacks. {REPAIR}.")
                    records = np.empty(len(batch), ORIGIN)
                    records["row"] = to_numpy(batch["row"], np.int64)
                    records["file"] = to_numpy(files.indices, np.int32).astype(np.int64) + num_names
                    records["source"] = known[to_numpy(sources.indices, np.int32)]
                    ends = num_tokens + np.cumsum(to_numpy(batch["length"], np.int64))
                    name_ends = string_offsets(files.dictionary)[1:]
                    origins.write(records.tobytes())
                    edges.write(ends.data)
                    names.write(files.dictionary.buffers()[2][: int(name_ends[-1])])
                    name_edges.write((name_bytes + name_ends).data)
                    num_tokens, num_names = int(ends[-1]), num_names + len(name_ends)
                    name_bytes += int(name_ends[-1])

    def _files(self, task: int) -> list[Path]:
        return [*self._arrays(task), *(Path(str(shard.table)) for shard in self.plan.builds[task].shards)]

    def _arrays(self, task: int) -> list[Path]:
        indexed = IndexedBuild(self.plan, task, self.folder)
        return [indexed.path(part) for part in ("edges", "origins", "names", "name_edges")]


def _table_batches(folder: Path, shard: StoredShard, table: StoredFile) -> Iterator[pa.RecordBatch]:
    """A shard's part of the document table, once it agrees with its hash and with the shard's counts."""
    assert shard.table_file is not None
    with shard.table_file:
        require_undamaged(folder, table)
        shard.table_lengths()
        with parquet_file(shard.table_file.path) as file:
            yield from filter(len, file.iter_batches(MAX_GROUP_ROWS, use_threads=False))
