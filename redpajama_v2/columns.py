"""The columns of RedPajama-V2's rows: what each needs from the files, and how it is made."""

from collections.abc import Sequence

import msgspec
import pyarrow as pa

from corpora.core.arrays import strings, utf8_strings
from corpora.core.documents import doc_id
from redpajama_v2.shard import DOCUMENT_FIELDS, Needs, Signals, TagRows
from redpajama_v2.signals import DOCUMENT_SIGNALS, LINE_SIGNALS, SIGNALS

UPSTREAM_COLUMNS = dict.fromkeys(("raw_content", "doc_id", "meta", "quality_signals"), pa.string())
TYPED_COLUMNS = {
    **dict.fromkeys(("raw_content", "doc_id"), pa.string()),
    **DOCUMENT_FIELDS,
    "partition": pa.string(),
    **dict.fromkeys(DOCUMENT_SIGNALS, pa.float64()),
    **dict.fromkeys(LINE_SIGNALS, pa.list_(pa.float64())),
    "is_duplicate": pa.bool_(),
}
_META_FIELDS = ("url", "language", "source_domain", "date_download", "digest")
_MARKS = {mark: b'"is_duplicate":%s}' % msgspec.json.encode(mark) for mark in (True, False, None)}


def needs_of(columns: Sequence[str]) -> Needs:
    fields = {*columns, *_META_FIELDS} if "meta" in columns else set(columns)
    return Needs(
        fields=tuple(name for name in DOCUMENT_FIELDS if name in fields),
        signals=tuple(name for name in SIGNALS if name in columns),
        signals_json="quality_signals" in columns,
        duplicates="quality_signals" in columns or "is_duplicate" in columns,
    )


def make_table(rows: TagRows, columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_arrays([_column(rows, name) for name in columns], names=list(columns))


def _column(rows: TagRows, name: str) -> pa.Array:
    if name == "raw_content":
        return strings(document.raw_content for document in rows.documents)
    if name == "doc_id":
        shard_id = rows.tag.shard_id
        return strings(doc_id(shard_id, row) for row in rows.numbers)
    if name == "partition":
        return strings([rows.tag.partition] * len(rows.numbers))
    if name == "meta":
        metas = ({field: getattr(document, field) for field in _META_FIELDS} for document in rows.documents)
        first_keys = {"url": None, "partition": rows.tag.partition}  # in upstream's order
        return utf8_strings([msgspec.json.encode(first_keys | meta) for meta in metas])
    if name == "quality_signals":
        return utf8_strings(list(map(_signals_json, rows.signals, rows.is_duplicate)))
    if name == "is_duplicate":
        return pa.array(rows.is_duplicate, pa.bool_())
    if name in DOCUMENT_FIELDS:
        return pa.array([getattr(document, name) for document in rows.documents], DOCUMENT_FIELDS[name])
    return rows.scores().column(name)


def _signals_json(signals: Signals | None, is_duplicate: bool | None) -> bytes:
    """The published JSON object with one more key. It is never parsed, which would cost more than all the rest."""
    members = memoryview(signals.record.quality_signals)[1:-1] if signals else memoryview(b"")
    is_empty = bytes(members[:1]) != b'"' and not bytes(members).strip()
    return b"".join((b"{", members, b"" if is_empty else b",", _MARKS[is_duplicate]))
