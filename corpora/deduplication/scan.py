"""The first stage: read the signatures of the documents that take part, and file their keys."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import msgspec
import numpy as np

from corpora.core.accounting import Ledger, count, total
from corpora.core.ragged import Array
from corpora.io.records import Reader
from redpajama_v2.catalog import BANDS, Tag
from corpora.deduplication import spill
from corpora.steps.drop_list import UNCHECKED
from corpora.deduplication.inputs import Inputs
from corpora.deduplication.runs import RunWriter, SortedRun
from redpajama_v2.minhash import open_signatures
from redpajama_v2.shard import Needs, count_as_missing, duplicate_rows, read_tag

UNLISTED = "rows left out of their signatures file"


class ScannedShard(NamedTuple):
    """Where the `DOCUMENT`s of a shard that take part are, and the number of the first within its task."""

    start: int
    first_number: int
    num_documents: int
    num_rows: int
    """One more than the last row of its signatures file, or 0 if that was not read."""


class Scanned(msgspec.Struct):
    """The footer of a task's file."""

    num_numbers: int
    runs: list[SortedRun]
    shards: list[ScannedShard]
    void: list[tuple[int, int]]
    """Ranges of numbers that were filed before their signatures file turned out to be damaged."""
    ledger: dict[str, object]
    inputs_digest: str


@dataclass(frozen=True)
class Scan:
    """A task's file holds its runs, the `DOCUMENT`s of each of its shards, and a `Scanned`."""

    name: ClassVar[str] = "scan"

    folder: Path
    inputs: Inputs
    similarity: str
    memory: int

    @property
    def tasks(self) -> range:
        return self.inputs.tasks

    def path(self, task: int) -> Path:
        return self.folder / f"scan-{task:05d}-{self.inputs.digests[task]}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists()

    def run(self, task: int) -> None:
        with spill.writing(self.path(task)) as file:
            # Short runs are sorted within the processor's cache, but each run costs the join its own reads.
            run_documents = max(1 << 16, 128 * len(self.inputs.tags))
            writer = RunWriter(file, BANDS[self.similarity][0], run_documents, self.memory)
            shards, void, ledgers = [], [], []
            for tag in self.inputs.tags_of(task):
                ledgers.append(Ledger())
                shard = self._scan(tag, self.inputs.reader(ledgers[-1]), writer, file)
                shards.append(shard)
                if shard.first_number + shard.num_documents < writer.num_documents:
                    void.append((shard.first_number, writer.num_documents))
            writer.flush()
            ledger, inputs_digest = dict(total(ledgers)), self.inputs.content_digest(task)
            spill.append_footer(file, Scanned(writer.num_documents, writer.runs, shards, void, ledger, inputs_digest))

    def _scan(self, tag: Tag, reader: Reader, writer: RunWriter, out: BinaryIO) -> ScannedShard:
        ledger, first_number = reader.ledger, writer.num_documents
        if self.inputs.mirror.is_missing("documents", tag):  # a survivor in there would never be read
            count_as_missing(tag, ledger)
            return ScannedShard(0, first_number, 0, num_rows=0)
        screen = _Screen.of(self.inputs, tag, reader)
        file = self.inputs.mirror.file("minhash", tag)
        with reader.reading(file), open_signatures(file, tag, self.similarity, reader) as signatures:
            documents = signatures.documents()
            rows = documents["row"]
            takes_part = screen.passes(rows)
            for keys in signatures.keys(rows):
                passes = takes_part[keys.span]
                chosen = slice(None) if passes.all() else passes[keys.is_signed]  # a slice copies nothing
                writer.add(keys.hashes[chosen], keys.checks[chosen])
                takes_part[keys.span] &= keys.is_signed
            num_signed = writer.num_documents - first_number
            count(ledger.notes, "documents too short to sign", screen.tally(rows, ledger) - num_signed)
            num_rows = int(rows.max()) + 1 if len(rows) else 0
            count(ledger.notes, UNLISTED, num_rows - len(rows))
            shard = ScannedShard(spill.append(out, documents.compress(takes_part)), first_number, num_signed, num_rows)
        if file.name not in ledger.skipped:
            return shard
        # Only the documents file still knows how many documents the skipped file stood for.
        batches = read_tag(self.inputs.mirror, tag, Needs(), _side_reader(reader))
        numbers = [row for batch in batches for row in batch.numbers]
        count(ledger.notes, UNCHECKED, screen.tally(np.array(numbers, np.uint32), ledger))
        return ScannedShard(0, first_number, 0, num_rows=0)


class _Screen(NamedTuple):
    """The rows of a shard that the filters pass, if there are filters, and the rows that `dedup` drops."""

    passing: Array | None
    duplicates: Array

    @classmethod
    def of(cls, inputs: Inputs, tag: Tag, reader: Reader) -> "_Screen":
        mirror, passing, duplicates = inputs.mirror, None, None
        if inputs.rules_of(tag.language):
            needs = Needs(signals=inputs.needs(text_only=True).signals)
            passing = [
                row
                for rows in read_tag(mirror, tag, needs, _side_reader(reader))
                for row, passes in zip(rows.numbers, inputs.passing(rows, Ledger()).tolist(), strict=True)
                if passes
            ]
        if inputs.dedup and not mirror.is_missing("duplicates", tag):
            duplicates = duplicate_rows(mirror.file("duplicates", tag), tag, reader)
        return cls(None if passing is None else np.array(passing, np.uint32), np.fromiter(duplicates or (), np.uint32))

    def passes(self, rows: Array) -> Array:
        passes = ~self._fails_filters(rows)
        return passes & ~np.isin(rows, self.duplicates) if len(self.duplicates) else passes

    def tally(self, rows: Array, ledger: Ledger) -> int:
        """Count these documents as read, and as written or dropped. Returns how many pass."""
        num_passing, num_failing = int(self.passes(rows).sum()), int(self._fails_filters(rows).sum())
        ledger.documents_read += len(rows)
        ledger.documents_written += num_passing
        count(ledger.documents_dropped, "fails a filter", num_failing)
        count(ledger.documents_dropped, "duplicate", len(rows) - num_passing - num_failing)
        return num_passing

    def _fails_filters(self, rows: Array) -> Array:
        return np.zeros(len(rows), bool) if self.passing is None else ~np.isin(rows, self.passing)


def _side_reader(reader: Reader) -> Reader:
    """A reader that reports skipped files as `reader` does, but whose count of documents is thrown away."""
    ledger = Ledger(files_skipped=reader.ledger.files_skipped, skipped=reader.ledger.skipped)
    return replace(reader, ledger=ledger)


class ScanResult(NamedTuple):
    """What the later stages need to know of a finished scan task."""

    path: Path
    first_number: int
    """Its documents are numbered from here, within the whole selection."""
    num_numbers: int
    runs: list[SortedRun]
    void: list[tuple[int, int]]


def filed_by(scan: Scan) -> list[ScanResult]:
    filed, first_number = [], 0
    for task in scan.tasks:
        scanned = spill.read_footer(scan.path(task), Scanned)
        filed.append(ScanResult(scan.path(task), first_number, scanned.num_numbers, scanned.runs, scanned.void))
        first_number += scanned.num_numbers
    return filed


def count_numbers(filed: list[ScanResult]) -> int:
    """How many document numbers the scan gave out."""
    return filed[-1].first_number + filed[-1].num_numbers
