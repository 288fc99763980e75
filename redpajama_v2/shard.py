"""Reading one tag: its documents, joined by id with their signals and their duplicate marks."""

from collections.abc import Collection, Iterator, Set
from functools import cache
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
import pyarrow as pa

from corpora.core.accounting import Ledger, count
from corpora.core.documents import TEXT, doc_id
from corpora.core.errors import DataError, warn
from corpora.core.redaction import redact_url
from corpora.io.locations import File
from corpora.io.records import Reader, batched
from corpora.signals import SIGNAL_TYPES
from redpajama_v2.catalog import Component, Tag
from redpajama_v2.mirror import Mirror
from redpajama_v2.signals import Scores, scores_type

T = TypeVar("T")

DOCUMENT_FIELDS = {
    "raw_content": pa.string(),
    "url": pa.string(),
    "date_download": pa.string(),
    "digest": pa.string(),
    "length": pa.int64(),
    "nlines": pa.int64(),
    "source_domain": pa.string(),
    "title": pa.string(),
    "cc_segment": pa.string(),
    "original_nlines": pa.int64(),
    "original_length": pa.int64(),
    "line_ids": pa.list_(pa.int64()),
    "language": pa.string(),
    "language_score": pa.float64(),
    "perplexity": pa.float64(),
    "bucket": pa.string(),
}
LISTED_AS_MISSING = "listed as missing"
META_FIELDS = ("url", "language", "source_domain", "date_download", "digest")
_COLUMNS_OF: dict[Component, set[str]] = {
    "quality_signals": {"quality_signals", "has_signals", "signals_domain", *SIGNAL_TYPES},
    "duplicates": {"quality_signals", "is_duplicate"},
}
_SIDE_FILES = tuple(_COLUMNS_OF)
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_PYTHON_TYPES: dict[Any, Any] = {
    pa.string(): str,
    pa.int64(): _Int64,
    pa.float64(): float,
    pa.list_(pa.int64()): list[_Int64],
}
_SIGNALS_BYTES = 4096  # about what one document's signals take, for the size of a batch
_MAX_ROW_DIGITS = 7  # real files hold some 10,000s of rows


def document_fields(columns: Set[str]) -> tuple[str, ...]:
    """The fields of the documents file that these columns are made from."""
    fields = {*columns, *(META_FIELDS if "meta" in columns else ()), *(["raw_content"] if TEXT in columns else ())}
    return tuple(name for name in DOCUMENT_FIELDS if name in fields)


def components_for(columns: Set[str], offered: Collection[Component] = _SIDE_FILES) -> list[Component]:
    """The files that these columns need, of a tag that has the side files `offered`. No other file is opened."""
    sides = [side for side in offered if not _COLUMNS_OF[side].isdisjoint(columns)]
    # Leave out the documents file, which is the largest, if none of its fields is needed. The signals' ids tell which
    # rows there are.
    return sides if "quality_signals" in sides and not document_fields(columns) else ["documents", *sides]


class SignalsMetadata(msgspec.Struct, gc=False):
    source_domain: str | None = None


class SignalsRecord(msgspec.Struct, Generic[T], gc=False):
    id: str
    quality_signals: T
    """The raw JSON if the `quality_signals` column is needed, and else the decoded scores."""
    metadata: SignalsMetadata | None = None


class Signals(NamedTuple):
    record: SignalsRecord[Any]
    scores: Any
    """Of `scores_type`, or None where only the JSON is needed."""

    @property
    def domain(self) -> str | None:
        return self.record.metadata.source_domain if self.record.metadata else None


class TagRows(NamedTuple):
    """A batch of a tag's documents, with what was needed of each."""

    tag: Tag
    numbers: list[int]
    documents: list[Any]
    signals: list[Signals | None]
    is_duplicate: list[bool | None]

    def scores(self) -> Scores:
        return Scores([signals and signals.scores for signals in self.signals])


def components(mirror: Mirror, tag: Tag, columns: Set[str]) -> list[Component]:
    """The files of `tag` that `read_tag` opens."""
    if mirror.is_missing("documents", tag):
        return []
    sides = () if tag.bucket == "tail" else _SIDE_FILES
    return components_for(columns, [side for side in sides if not (mirror.is_missing(side, tag) or mirror.lacks(side))])


def read_tag(mirror: Mirror, tag: Tag, columns: Set[str], reader: Reader) -> Iterator[TagRows]:
    """Every document of `tag`, in order. Those that a side file says nothing of get None."""
    ledger = reader.ledger
    files = {component: mirror.file(component, tag) for component in components(mirror, tag, columns)}
    if not files:
        count_as_missing(tag, ledger)
        return
    duplicates = duplicate_rows(files["duplicates"], tag, reader) if "duplicates" in files else None
    join = _SignalsJoin(files.get("quality_signals"), tag, columns, reader)
    if "documents" in files:
        documents = reader.json_lines(
            files["documents"], _document_decoder(document_fields(columns)).decode, rows_are_lines=True
        )
    else:
        documents = _implied_documents(mirror, tag, join, reader)
    wanted = [] if tag.bucket == "tail" else components_for(columns)
    for numbers, pairs in batched((row, (document, join.take(row)), size) for row, document, size in documents):
        signals = [pair[1] for pair in pairs]
        marks = [None if duplicates is None else row in duplicates for row in numbers]
        if "quality_signals" in wanted:
            count(ledger.notes, "documents without signals", signals.count(None))
        if "duplicates" in wanted:
            count(ledger.notes, "documents without duplicate marks", marks.count(None))
        yield TagRows(tag, numbers, [pair[0] for pair in pairs], signals, marks)
    join.finish()


def count_as_missing(tag: Tag, ledger: Ledger) -> None:
    """For a tag whose documents file is on the published missing list."""
    count(ledger.files_skipped, LISTED_AS_MISSING)
    ledger.skipped[tag.path("documents")] = {LISTED_AS_MISSING: 1}


def _implied_documents(
    mirror: Mirror, tag: Tag, join: "_SignalsJoin", reader: Reader
) -> Iterator[tuple[int, None, int]]:
    """Stands in for the documents file: every row up to the last that has signals.

    A signals file that is damaged or empty does not tell where the rows end, so then the documents are counted.
    """
    num_rows = 0
    while join.has_more():
        yield num_rows, None, _SIGNALS_BYTES
        num_rows += 1
    is_in_doubt = not num_rows or tag.path("quality_signals") in reader.ledger.skipped
    if is_in_doubt and not mirror.lacks("documents"):
        lines = reader.json_lines(mirror.file("documents", tag), bytes, is_document=False)
        yield from ((row, None, 0) for row, _, _ in lines if row >= num_rows)


class _SignalsJoin:
    """Hands out signals by row. It reads ahead only until the row turns up, so a file in order costs no memory."""

    def __init__(self, file: File | None, tag: Tag, columns: Set[str], reader: Reader) -> None:
        self._file, self._tag, self._reader = file, tag, reader
        self._names, self._keeps_json = (
            tuple(name for name in SIGNAL_TYPES if name in columns),
            "quality_signals" in columns,
        )
        self._shard_id = tag.shard_id
        scores = scores_type(self._names)
        content = msgspec.Raw if self._keeps_json else scores
        self._record_decoder = msgspec.json.Decoder(SignalsRecord[content])  # type: ignore[valid-type]
        self._scores_decoder = msgspec.json.Decoder(scores)
        self._lines = reader.json_lines(file, self._decode, is_document=False) if file else iter(())
        self._ahead: dict[int, Signals] = {}
        self._seen: set[int] = set()

    def take(self, row: int) -> Signals | None:
        while row not in self._ahead and self._advance():
            pass
        return self._ahead.pop(row, None)

    def has_more(self) -> bool:
        """Whether any signals are left to take."""
        return bool(self._ahead) or self._advance()

    def finish(self) -> None:
        """Read to the end, where a cut or a bad checksum shows, and report signals that no document took."""
        if self._file is None or self._tag.path("documents") in self._reader.ledger.skipped:
            return
        left = len(self._ahead) + sum(1 for _ in self._lines)
        if left:
            count(self._reader.ledger.notes, "signals without a document", left)
            warn(f"{redact_url(self._file.url)} has signals for {left:,} documents that the documents file lacks.")

    def _advance(self) -> bool:
        for _, (row, signals), _ in self._lines:
            self._ahead[row] = signals
            return True
        return False

    def _decode(self, line: bytes) -> tuple[int, Signals]:
        record = self._record_decoder.decode(line)
        if not line.isascii():
            line.decode()  # msgspec does not check the UTF-8 of what it passes through
        scores = record.quality_signals
        if self._keeps_json:
            if memoryview(scores)[0] != ord("{"):
                raise ValueError("quality_signals is not an object")
            scores = self._scores_decoder.decode(scores) if self._names else None
        row = _row_of(record.id, self._shard_id)
        if row is None:
            raise ValueError(f"the id {record.id[:80]!r} is not of this file")
        if row in self._seen:
            raise ValueError(f"the id {record.id[:80]!r} comes twice")
        self._seen.add(row)
        return row, Signals(record, scores)


def duplicate_rows(file: File, tag: Tag, reader: Reader) -> set[int] | None:
    """The rows that a duplicates file lists. None if the file was skipped, as an empty set would hide the damage."""
    with reader.reading(file), reader.parquet(file) as parquet:
        if not parquet.metadata.num_rows:
            return set()
        if "doc_id" not in parquet.schema_arrow.names:
            raise DataError(
                f"{redact_url(file.url)} has no doc_id column, only {parquet.schema_arrow.names}. Fetch it again."
            )
        shard_id, rows = tag.shard_id, set()
        for each in parquet.read(["doc_id"], use_threads=False)["doc_id"].to_pylist():
            if (row := _row_of(str(each), shard_id)) is None:
                expected = doc_id(shard_id, 0)
                raise DataError(
                    f"{redact_url(file.url)} lists {each!r}, not an id such as {expected!r}. Fetch it again."
                )
            rows.add(row)
        return rows
    return None


def _row_of(document_id: str, shard_id: str) -> int | None:
    file, _, row = document_id.rpartition("/")
    return int(row) if file == shard_id and row.isdecimal() and len(row) <= _MAX_ROW_DIGITS else None


@cache
def _document_decoder(names: tuple[str, ...]) -> "msgspec.json.Decoder[Any]":
    fields: list[Any] = [
        (name, str) if name == "raw_content" else (name, _PYTHON_TYPES[DOCUMENT_FIELDS[name]] | None, None)
        for name in names
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Document", fields, kw_only=True, gc=False))
