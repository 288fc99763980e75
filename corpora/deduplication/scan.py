"""The first stage: run each source's pipeline, and file the keys of the documents that it keeps."""

from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.accounting import Ledger, count, total
from corpora.core.arrays import string_offsets
from corpora.core.documents import TEXT, Documents
from corpora.core.ragged import Array, offsets_of
from corpora.deduplication import spill
from corpora.deduplication.corpus import Corpus
from corpora.deduplication.keys import NOT_READ, NOTES, SIGNED, Keys
from corpora.deduplication.runs import NUMBER_BITS, RunWriter, SortedRun
from corpora.steps.drop_list import ListedFile
from corpora.steps.drop_list_files import FileRun, file_runs, stored_rows

DOCUMENT = np.dtype([("row", np.int64), ("stored_row", np.int64), ("id_int", np.uint64)])
"""`row` ends a `doc_id`. Only in a text build does it differ from `stored_row`, which the drop list holds."""
EXCERPT_BYTES = 80
EXCERPT = np.dtype((np.uint8, EXCERPT_BYTES))
_BLOCK_DOCUMENTS = 1 << 15


class ScannedBlock(NamedTuple):
    """Some documents of one unit. At `start` lie their `DOCUMENT`s, then their `FileRun`s as JSON, then `EXCERPT`s."""

    start: int
    first_number: int
    """The number of the first document within its task."""
    num_documents: int
    runs_bytes: int

    @property
    def runs_start(self) -> int:
        return self.start + self.num_documents * DOCUMENT.itemsize

    def file_runs(self, file: BufferedReader) -> list[FileRun]:
        encoded = spill.read(file, self.runs_start, np.uint8, self.runs_bytes)
        return msgspec.json.decode(encoded.data, type=list[FileRun])

    def excerpt(self, file: BufferedReader, index: int) -> str:
        """The start of a document's text, on one line."""
        start = self.runs_start + self.runs_bytes + index * EXCERPT_BYTES
        return one_line(spill.read(file, start, np.uint8, EXCERPT_BYTES).tobytes().rstrip(b"\0"))


def one_line(text: bytes) -> str:
    """The start of a text, as the largest clusters show it."""
    return " ".join(text[:EXCERPT_BYTES].decode(errors="ignore").split())


class Scanned(msgspec.Struct):
    """The footer of a task's file."""

    num_numbers: int
    runs: list[SortedRun]
    blocks: list[ScannedBlock]


class ScannedFiles(msgspec.Struct):
    """What only the summary needs of a task. It has a file of its own, since it may be long."""

    files: list[ListedFile]
    ledger: dict[str, object]
    inputs_digest: str


@dataclass(frozen=True)
class Scan:
    """A task's file holds its sorted runs, its blocks, and a `Scanned`."""

    name: ClassVar[str] = "scan"

    folder: Path
    corpus: Corpus
    memory: int

    @property
    def tasks(self) -> range:
        return range(len(self.corpus.tasks))

    def path(self, task: int, kind: str = "scan") -> Path:
        return self.folder / f"{kind}-{task:05d}-{self.corpus.digests[task]}{spill.SUFFIX}"

    def is_done(self, task: int) -> bool:
        return self.path(task).exists() and self.path(task, "files").exists()

    def run(self, task: int) -> None:
        pipeline, comparing = self.corpus.input_of(task).pipeline, self.corpus.comparing
        with spill.writing(self.path(task)) as file:
            # Short runs are sorted within the processor's cache, but each run costs the join its own reads.
            run_documents = max(1 << 16, 128 * sum(stop - start for _, start, stop in self.corpus.tasks))
            runs = RunWriter(file, comparing.num_bands, run_documents, self.memory)
            blocks, ledgers = _BlockWriter(file, runs, task, pipeline.source.has_shard_ids), []
            for unit in self.corpus.units_of(task):
                ledgers.append(Ledger())
                for documents in pipeline.documents(unit, ledgers[-1]):
                    blocks.add(documents, comparing.keys(documents), ledgers[-1])
                blocks.flush()
            runs.flush()
            entries, inputs_digest = self.corpus.describe(task)
            for entry in entries:
                entry.num_rows = blocks.num_rows.get(entry.name, entry.num_rows)
            spill.append_footer(file, Scanned(runs.num_documents, runs.runs, blocks.written))
            with spill.writing(self.path(task, "files")) as described:
                spill.append_footer(described, ScannedFiles(entries, dict(total(ledgers)), inputs_digest))


class _BlockWriter:
    """Hands the keys to the `RunWriter`, and writes down which document each of its numbers stands for."""

    def __init__(self, file: BinaryIO, runs: RunWriter, task: int, has_shard_ids: bool) -> None:
        self._file, self._runs, self._has_shard_ids = file, runs, has_shard_ids
        self._first_id = task << int(NUMBER_BITS)  # so that ids grow in the order of reading
        self._documents: list[Array] = []
        self._file_runs: list[FileRun] = []
        self._excerpts: list[Array] = []
        self._first_number = 0
        self.written: list[ScannedBlock] = []
        self.num_rows: dict[str, int] = {}
        """For each shard that is known by its id, one more than the last row that was checked."""

    def add(self, documents: Documents, keys: Keys, ledger: Ledger) -> None:
        runs = list(file_runs(documents, self._has_shard_ids))
        chosen: slice | Array = slice(None)  # a slice copies nothing
        checked = documents.rows
        if keys.states is not None and (keys.states != SIGNED).any():
            for state, note in NOTES.items():
                count(ledger.notes, note, int(np.count_nonzero(keys.states == state)))
            chosen, checked = keys.states == SIGNED, checked[keys.states != NOT_READ]
            sizes = np.add.reduceat(chosen, offsets_of([run.num_documents for run in runs])[:-1], dtype=np.int64)
            runs = [run._replace(num_documents=size) for run, size in zip(runs, sizes.tolist(), strict=True)]
        if self._has_shard_ids and len(checked):
            self.num_rows[runs[0].file] = int(checked[-1]) + 1
        rows = documents.rows[chosen]
        block = np.empty(len(rows), DOCUMENT)
        block["row"], block["stored_row"] = rows, stored_rows(documents)[chosen]
        if keys.id_ints is None:
            block["id_int"] = self._first_id + self._runs.num_documents + np.arange(len(rows))
            self._excerpts.append(_excerpts(documents.column(TEXT)))
        else:
            block["id_int"] = keys.id_ints[chosen]
        self._documents.append(block)
        self._file_runs += runs
        self._runs.add(keys.hashes[chosen], keys.checks[chosen])
        if self._runs.num_documents - self._first_number >= _BLOCK_DOCUMENTS:
            self.flush()

    def flush(self) -> None:
        if size := self._runs.num_documents - self._first_number:
            runs = msgspec.json.encode(self._file_runs)
            self.written.append(ScannedBlock(self._file.tell(), self._first_number, size, len(runs)))
            for array in (*self._documents, np.frombuffer(runs, np.uint8), *self._excerpts):
                spill.append(self._file, array)
        self._documents, self._file_runs, self._excerpts = [], [], []
        self._first_number = self._runs.num_documents


def _excerpts(texts: pa.Array) -> Array:
    """The first bytes of each text, filled up with zeros."""
    offsets, data = string_offsets(texts), np.frombuffer(texts.buffers()[2] or b"\0", np.uint8)
    excerpts = np.zeros(len(texts), EXCERPT)
    for column in range(min(int(np.diff(offsets).max()), EXCERPT_BYTES)):
        positions = offsets[:-1] + column
        excerpts[:, column] = data.take(positions, mode="clip") * (positions < offsets[1:])
    return excerpts


class ScanResult(NamedTuple):
    """What the later stages need to know of a finished scan task."""

    path: Path
    source: int
    first_number: int
    """Its documents are numbered from here, within the whole corpus."""
    num_numbers: int
    runs: list[SortedRun]


def scan_results(scan: Scan) -> list[ScanResult]:
    results, first_number = [], 0
    for task in scan.tasks:
        scanned, source = spill.read_footer(scan.path(task), Scanned), scan.corpus.tasks[task].source
        results.append(ScanResult(scan.path(task), source, first_number, scanned.num_numbers, scanned.runs))
        first_number += scanned.num_numbers
    return results


def count_numbers(results: list[ScanResult]) -> int:
    """How many document numbers the scan gave out."""
    return results[-1].first_number + results[-1].num_numbers
