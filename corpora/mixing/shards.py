"""The last stage of a mix: a task writes one shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpora.builds.sealing import is_intact
from corpora.core.arrays import lists, strings, to_arrow
from corpora.core.ragged import Array, offsets_of
from corpora.io.atomic import write_atomically
from corpora.io.binary import chunks
from corpora.jobs.receipts import Receipts
from corpora.mixing.planning import MixPlan
from corpora.mixing.streams import DocumentStream, open_streams
from corpora.token_files.manifest import Shard
from corpora.token_files.writing import TABLE_SCHEMA, ShardBatch, shard_name, write_shard

# These two bound a task's memory. Of the result, they decide only where Parquet's row groups end.
WINDOW_DOCUMENTS = 1 << 16
"""About how many documents are put in order at once."""
BATCH_TOKENS = 1 << 22
"""About how many tokens are fetched at once."""


class ShardRecord(msgspec.Struct):
    shard: Shard
    num_documents: list[int]
    """For each of the mix's sources."""
    num_tokens: list[int]


class Window(NamedTuple):
    """Documents that follow each other in the mix."""

    builds: Array
    sources: Array
    addresses: Array
    lengths: Array
    table: pa.Table
    """Their rows of the document table."""


@dataclass(frozen=True)
class Mixing:
    plan: MixPlan
    stretches: list[range]
    """Each shard's stretch of the mix."""
    folder: Path
    name: str = "mix"

    def record(self, task: int) -> ShardRecord:
        return msgspec.json.decode(self._record_path(task).read_bytes(), type=ShardRecord)

    def is_done(self, task: int) -> bool:
        try:
            shard = self.record(task).shard
        except (FileNotFoundError, msgspec.DecodeError):
            return False
        return is_intact(Receipts.of_work(self.folder).out, shard, self._record_path(task))

    def run(self, task: int) -> None:
        receipts, num_sources = Receipts.of_work(self.folder), len(self._source_names)
        num_documents, num_tokens = np.zeros((2, num_sources), np.int64)

        def batches() -> Iterator[ShardBatch]:
            for window in self._windows(self.stretches[task]):
                num_documents[:] += np.bincount(window.sources, minlength=num_sources)
                num_tokens[:] += np.bincount(window.sources, window.lengths, num_sources).astype(np.int64)
                yield from self._batches(window)

        name, format, dtype = shard_name(task, len(self.stretches)), self.plan.settings.format, self.plan.dtype
        shard = write_shard(receipts.out, name, format, dtype, batches(), writing=receipts.writing)
        record = ShardRecord(shard, num_documents.tolist(), num_tokens.tolist())
        write_atomically(self._record_path(task), msgspec.json.encode(record))

    @cached_property
    def _streams(self) -> list[DocumentStream]:
        return open_streams(self.plan, self.folder)

    @cached_property
    def _source_names(self) -> pa.Array:
        return strings(source.name for sources in self.plan.sources for source in sources)

    def _windows(self, stretch: range) -> Iterator[Window]:
        plan = self.plan
        num_documents = sum(
            quota * build.num_documents // build.num_tokens
            for quota, build in zip(plan.quotas, plan.builds, strict=True)
        )
        for start, stop in chunks(len(stretch), max(WINDOW_DOCUMENTS * plan.num_tokens // max(num_documents, 1), 1)):
            window = self._window(stretch.start + start, stretch.start + stop)
            if len(window.lengths):
                yield window

    def _window(self, start: int, stop: int) -> Window:
        """The documents of all the builds that belong in tokens `start` to `stop` of the mix, in order."""
        plan, columns, files, first_source = self.plan, [], [], 0
        for number, bounds in enumerate(zip(plan.reached(start), plan.reached(stop), strict=True)):
            stream = self._streams[number]
            chosen = stream.starting_in(*bounds)
            origins = stream.indexed.origins(chosen.documents)
            builds, sources = np.full(len(origins), number), first_source + origins["source"]
            progress = chosen.starts / plan.quotas[number]
            columns.append((progress, builds, sources, chosen.addresses, chosen.lengths, origins["row"]))
            files.append(stream.indexed.file_names(origins["file"]))
            first_source += len(plan.sources[number])
        progress, *unsorted = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(progress, kind="stable")
        builds, sources, addresses, lengths, rows = (column[order] for column in unsorted)
        names = [self._source_names.take(to_arrow(sources)), pa.concat_arrays(files).take(to_arrow(order))]
        table = pa.Table.from_arrays([*names, to_arrow(rows), to_arrow(lengths)], schema=TABLE_SCHEMA)
        return Window(builds, sources, addresses, lengths, table)

    def _batches(self, window: Window) -> Iterator[ShardBatch]:
        cuts = np.flatnonzero(np.diff(offsets_of(window.lengths)[:-1] // BATCH_TOKENS)) + 1
        for first, last in pairwise([0, *cuts.tolist(), len(window.lengths)]):
            lengths = window.lengths[first:last]
            ids = self._tokens(window.builds[first:last], window.addresses[first:last], lengths)
            content = pa.Table.from_arrays([lists(ids, offsets_of(lengths))], ["input_ids"])
            yield ShardBatch(window.table.slice(first, last - first), content)

    def _tokens(self, builds: Array, addresses: Array, lengths: Array) -> Array:
        """Some documents' tokens, end to end. They are fetched in stored order, so that each file is opened once."""
        stored_order, fetched = np.lexsort((addresses, builds)), []
        for number, stream in enumerate(self._streams):
            own = stored_order[builds[stored_order] == number]
            fetched += stream.indexed.fetch(addresses[own], lengths[own])
        data = b"".join(map(fetched.__getitem__, np.argsort(stored_order).tolist()))
        return np.frombuffer(data, self._streams[0].indexed.dtype).astype(self.plan.dtype, copy=False)

    def _record_path(self, task: int) -> Path:
        return self.folder / f"shard-{task}.json"
