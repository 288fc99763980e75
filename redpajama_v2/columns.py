"""The columns of RedPajama-V2's rows, and how each is made."""

from collections.abc import Set

import msgspec
import numpy as np
import pyarrow as pa

from corpora.core.arrays import strings, to_arrow, utf8_strings
from corpora.core.documents import TEXT
from corpora.signals import SIGNAL_TYPES
from redpajama_v2.shard import DOCUMENT_FIELDS, META_FIELDS, Signals, TagRows

UPSTREAM_COLUMNS = ("raw_content", "doc_id", "meta", "quality_signals")
TYPED_COLUMNS = {
    **dict.fromkeys(("raw_content", "doc_id"), pa.string()),
    **DOCUMENT_FIELDS,
    "partition": pa.string(),
    **SIGNAL_TYPES,
    "is_duplicate": pa.bool_(),
}
SCHEMA = pa.schema(
    {
        TEXT: pa.string(),
        **{name: dtype for name, dtype in TYPED_COLUMNS.items() if name not in UPSTREAM_COLUMNS},
        **dict.fromkeys(("meta", "quality_signals"), pa.string()),
        "has_signals": pa.bool_(),
        "signals_domain": pa.string(),  # `source_domain`, as the signals file repeats it
    }
)
_MARKS = {mark: b'"is_duplicate":%s}' % msgspec.json.encode(mark) for mark in (True, False, None)}


def make_table(rows: TagRows, columns: Set[str]) -> pa.Table:
    return pa.table({name: _column(rows, name) for name in columns})


def _column(rows: TagRows, name: str) -> pa.Array:
    if name == TEXT:
        return strings(document.raw_content for document in rows.documents)
    if name == "has_signals":
        return to_arrow(np.array([signals is not None for signals in rows.signals], bool))
    if name == "signals_domain":
        return strings((signals and signals.domain) or "" for signals in rows.signals)
    if name == "partition":
        return strings([rows.tag.partition] * len(rows.numbers))
    if name == "meta":
        metas = ({field: getattr(document, field) for field in META_FIELDS} for document in rows.documents)
        first_keys = {"url": None, "partition": rows.tag.partition}  # in upstream's order
        return utf8_strings([msgspec.json.encode(first_keys | meta) for meta in metas])
    if name == "quality_signals":
        return utf8_strings(list(map(_signals_json, rows.signals, rows.is_duplicate)))
    if name == "is_duplicate":
        return to_arrow(
            np.array(rows.is_duplicate, bool), np.array([mark is not None for mark in rows.is_duplicate], bool)
        )
    if DOCUMENT_FIELDS.get(name) == pa.string():  # without `pa.array`, which imports pandas
        values = [getattr(document, name) for document in rows.documents]
        known = np.array([value is not None for value in values], bool)
        return strings(value or "" for value in values).take(to_arrow(np.arange(len(values)), known))
    if name in DOCUMENT_FIELDS:
        return pa.array([getattr(document, name) for document in rows.documents], DOCUMENT_FIELDS[name])
    return rows.scores().column(name)


def _signals_json(signals: Signals | None, is_duplicate: bool | None) -> bytes:
    """Add `is_duplicate` to the published JSON object by joining bytes, since parsing the object is slow."""
    members = memoryview(signals.record.quality_signals)[1:-1] if signals else memoryview(b"")
    is_empty = bytes(members[:1]) != b'"' and not bytes(members).strip()
    return b"".join((b"{", members, b"" if is_empty else b",", _MARKS[is_duplicate]))
