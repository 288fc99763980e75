"""The first stage: a task reads its units into a part, and then records what the part holds.

A part is a run of Arrow record batches. Its record is small, and outlives it: shards are cut from the records alone.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from corpora.builds.planning import BuildPlan, Tasks
from corpora.builds.versions import SEEN, InputVersions
from corpora.core.accounting import Ledger, total
from corpora.core.arrays import lists, string_offsets, strings, to_arrow
from corpora.core.documents import Documents
from corpora.core.errors import BuildError, OptionError
from corpora.core.ragged import Array
from corpora.io.atomic import atomic_path, write_atomically
from corpora.routing import Input
from corpora.sources.catalog import source_class
from corpora.token_files.writing import TABLE_SCHEMA, ShardBatch


class DamagedPart(BuildError):
    """A part was lost or altered after it was written. It has been removed, so that its task runs again."""


class Chunk(msgspec.Struct, array_like=True):
    """One record batch of a part."""

    size: int
    checksum: int
    num_documents: int
    source: str
    group: str


class PartRecord(msgspec.Struct):
    ledger: dict[str, Any]
    chunks: list[Chunk]
    length_bytes: bytes
    split_bytes: bytes
    seen_bytes: bytes = b""
    """The versions of the files that were read, as `SEEN` entries. Empty in format version 1."""
    source_ledgers: dict[str, dict[str, Any]] = {}
    """The parts of `ledger`, by source. A task that an earlier release ran has none."""

    @property
    def lengths(self) -> Array:
        return np.frombuffer(self.length_bytes, "<u4").astype(np.int64)

    @property
    def splits(self) -> Array:
        """For each document, which of the plan's splits it goes to."""
        return np.frombuffer(self.split_bytes, np.uint8)

    @property
    def seen(self) -> Array:
        """The versions of the files that the task read."""
        return np.frombuffer(self.seen_bytes, SEEN)


class _Batch(NamedTuple):
    documents: Documents
    lengths: Array
    columns: list[pa.Array]


class _SourceLedgers:
    """Divides a task's counts among the sources. A unit of a text build may hold documents of several."""

    def __init__(self) -> None:
        self.running = Ledger()
        """What the pipeline counts in. Its counts move to the current source whenever that changes."""
        self._name: str | None = None
        self._ledgers: dict[str, Ledger] = {}

    def following(self, source: Input) -> Input:
        """`source` with a pipeline that reports whose documents it is about to count."""
        if self._name not in (names := [record.name for record in source.origins.values()]):
            self._turn_to(names[0])
        pipeline = replace(source.pipeline, before_batch=lambda batch: self._turn_to(source.origins[batch.source].name))
        return replace(source, pipeline=pipeline)

    def by_source(self) -> dict[str, Ledger]:
        self._turn_to(None)
        return self._ledgers

    def _turn_to(self, name: str | None) -> None:
        if self._name is not None and self._name != name:
            self._ledgers[self._name] = total([self._ledgers.get(self._name, Ledger()), self.running])
            for field, empty in Ledger().items():
                setattr(self.running, field, empty)
        self._name = name


@dataclass(frozen=True)
class Parts:
    plan: BuildPlan
    tasks: Tasks
    versions: InputVersions
    folder: Path
    name: str = "read"

    @property
    def out(self) -> Path:
        return self.folder.parents[1]

    def path(self, task: int) -> Path:
        return self.folder / f"{task:05d}.part"

    def record(self, task: int) -> PartRecord | None:
        """None where the task has not ended, or its record is damaged."""
        try:
            stored = self.path(task).with_suffix(".record").read_bytes()
        except FileNotFoundError:
            return None
        checksum, content = stored[:8], stored[8:]
        return msgspec.msgpack.decode(content, type=PartRecord) if xxhash.xxh3_64_digest(content) == checksum else None

    def recorded_tasks(self) -> list[int]:
        tasks = sorted(int(path.stem) for path in self.folder.glob("[0-9]*.record"))
        return [task for task in tasks if self.record(task)]

    def is_done(self, task: int) -> bool:
        record, path = self.record(task), self.path(task)
        return record is not None and path.exists() and path.stat().st_size == sum(each.size for each in record.chunks)

    def prepare(self, tasks: Sequence[int]) -> None:
        """Do once what each worker of these tasks would otherwise do again."""
        self.versions.prepare(tasks)
        self.tasks.index_units(tasks)
        for each in self.plan.inputs if tasks else ():
            each.pipeline.prepare()

    def run(self, task: int) -> None:
        ledgers, chunks, lengths, splits = _SourceLedgers(), [], bytearray(), bytearray()
        limit, num_tokens = self.plan.settings.max_tokens, 0
        with atomic_path(self.path(task)) as temporary, open(temporary, "wb") as part:
            with self.versions.watching(task), closing(self._batches(task, ledgers)) as batches:
                for source, (documents, each_length, columns) in batches:
                    size, origin = len(documents.rows), source.origins[documents.source]
                    origins = [strings([origin.name] * size), strings(documents.files), to_arrow(documents.rows)]
                    arrays = [*origins, to_arrow(each_length), *columns]
                    data = pa.RecordBatch.from_arrays(arrays, schema=self._schema).serialize()
                    part.write(data)
                    group = source_class(origin.kind).group_of(documents.files[0])
                    chunks.append(Chunk(data.size, xxhash.xxh3_64_intdigest(data), size, origin.name, group))
                    lengths += each_length.astype("<u4").tobytes()
                    splits += self._splits(source, documents)
                    num_tokens += int(each_length.sum())
                    if limit and num_tokens >= limit:  # this task alone has reached max_tokens, so stop reading
                        break
                seen = self.versions.just_read(task)
            earlier = self.record(task)
            if earlier and (earlier.length_bytes, earlier.split_bytes) != (bytes(lengths), bytes(splits)):
                raise changed_under_us(self.out)
        by_source = ledgers.by_source()
        ledger, parts = dict(total(by_source.values())), {name: dict(each) for name, each in by_source.items()}
        content = msgspec.msgpack.encode(
            PartRecord(ledger, chunks, bytes(lengths), bytes(splits), seen.tobytes(), parts)
        )
        write_atomically(self.path(task).with_suffix(".record"), xxhash.xxh3_64_digest(content) + content)

    def read(self, task: int, start: int, stop: int | None, split: int) -> Iterator[ShardBatch]:
        """Those of a part's documents `start:stop` that go to `split`. It reads and checks only their chunks."""
        record, path = self.record(task), self.path(task)
        gone = DamagedPart(f"{path} has gone. Run the same command again.")
        if record is None:
            raise gone
        wanted = np.zeros(len(record.splits), bool)
        wanted[start:stop] = record.splits[start:stop] == split
        first = offset = 0
        try:
            part = open(path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            raise gone from None
        with part:
            for chunk in record.chunks:
                keep = wanted[first : first + chunk.num_documents]
                if keep.any():
                    part.seek(offset)
                    data = part.read(chunk.size)
                    if xxhash.xxh3_64_intdigest(data) != chunk.checksum:
                        path.unlink(missing_ok=True)
                        raise DamagedPart(f"{path} changed after it was written. Check the disk, and run again.")
                    yield self._unpacked(data, keep)
                first, offset = first + chunk.num_documents, offset + chunk.size

    @property
    def _schema(self) -> pa.Schema:
        return pa.schema([*TABLE_SCHEMA, *self.plan.content_schema])

    def _unpacked(self, data: bytes, keep: Array) -> ShardBatch:
        batch, rows = pa.ipc.read_record_batch(pa.py_buffer(data), self._schema), np.flatnonzero(keep)
        is_run = rows[-1] - rows[0] + 1 == len(rows)
        columns = (batch.slice(rows[0], len(rows)) if is_run else batch.filter(to_arrow(keep))).columns
        # Copy the origins, which are kept until a whole row group is written. As views of `data`, they would keep the
        # shard's tokens in memory.
        origins = [pa.concat_arrays([column]) for column in columns[: len(TABLE_SCHEMA)]]
        return ShardBatch(
            pa.Table.from_arrays(origins, schema=TABLE_SCHEMA),
            pa.Table.from_arrays(columns[len(TABLE_SCHEMA) :], schema=self.plan.content_schema),
        )

    def _batches(self, task: int, ledgers: _SourceLedgers) -> Generator[tuple[Input, _Batch], None, None]:
        for each, unit in self.tasks.units(task):
            source, ledger = ledgers.following(each), ledgers.running
            if self.plan.tokenizer is None:
                yield from ((source, batch) for batch in self._documents(source, unit, ledger))
                continue
            for documents, tokens in source.pipeline.encoded(unit, ledger):
                # Refuse an id outside the vocabulary, which could overflow the stored dtype.
                if (largest := int(tokens.ids.max(initial=0))) >= self.plan.tokenizer.vocab_size:
                    raise OptionError(
                        f"The tokenizer {self.plan.tokenizer.name} gave the id {largest:,}, but its vocabulary has "
                        f"{self.plan.tokenizer.vocab_size:,}. Add the tokens of its template to its vocabulary."
                    )
                ids = lists(tokens.ids.astype(self.plan.dtype, copy=False), tokens.offsets)
                yield source, _Batch(documents, tokens.lengths, [ids])

    def _documents(self, source: Input, unit: Any, ledger: Ledger) -> Iterator[_Batch]:
        """The batches of a text build. A document's length is the bytes of its text, or 1 without a text column."""
        for documents in source.pipeline.documents(unit, ledger):
            own = {self.plan.stored_name(source, name): documents.column(name) for name in documents.table.column_names}
            text, size = _text_of(source, documents), documents.size
            lengths = np.ones(size, np.int64) if text is None else np.diff(string_offsets(text))
            columns = [_stored(source, field, own.get(field.name), size) for field in self.plan.content_schema]
            yield _Batch(documents, lengths, columns)

    def _splits(self, source: Input, documents: Documents) -> bytes:
        """Each document's split, by a hash of its text alone, so that exact copies share a split in every build."""
        if not self.plan.settings.validation:
            return bytes(len(documents.rows))
        texts = _text_of(source, documents)
        assert texts is not None
        data, bound = memoryview(texts.buffers()[2] or b""), self.plan.settings.validation * 2**64
        return bytes(xxhash.xxh3_64_intdigest(data[a:b]) < bound for a, b in pairwise(string_offsets(texts).tolist()))


def _stored(source: Input, field: pa.Field, column: pa.Array | None, size: int) -> pa.Array:
    """A source's column in the type that all the sources share, such as float64 for int64 and float64."""
    if column is None:
        return pa.nulls(size, field.type)
    try:
        return column if column.type == field.type else column.cast(field.type)
    except pa.ArrowException as error:
        raise OptionError(
            f"The column {field.name} of {source.record.name} does not fit {field.type}, which the other sources need "
            f"({error}). Build them apart."
        ) from None


def _text_of(source: Input, documents: Documents) -> pa.Array | None:
    names = (name for name in source.source.text_names if name in documents.table.column_names)
    return next(map(documents.column, names), None)


def changed_under_us(out: Path) -> BuildError:
    return BuildError(
        f"An input of {out} now reads differently than when the build began, so the old and the new work "
        "do not fit together. Build again with --overwrite."
    )
