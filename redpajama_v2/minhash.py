"""The published MinHash signatures, as a column of short keys that deduplication reads through the pipeline."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpora.core.arrays import to_numpy
from corpora.core.documents import Documents, doc_id
from corpora.core.errors import DataError
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.deduplication.keys import CHECK_BITS, NOT_READ, SIGNED, TOO_SHORT, UNLISTED, band_hashes, key_record
from corpora.io.locations import File, is_local
from corpora.io.records import Reader
from corpora.signals import BANDS
from redpajama_v2.catalog import SIGNATURE_COLUMNS, Tag
from redpajama_v2.columns import make_table
from redpajama_v2.mirror import Mirror
from redpajama_v2.shard import TagRows, components, count_as_missing, document_fields, duplicate_rows, read_tag

MAX_ROWS = 10**7  # real files hold some 10,000s
_SIGNATURE = pa.list_(pa.binary())
_BATCH_IDS = 1 << 15
_BATCH_BYTES = 1 << 20  # so that a batch of signatures is decoded and hashed within the processor's cache


def read_signed(mirror: Mirror, tag: Tag, similarity: str, columns: Set[str], reader: Reader) -> Iterator[Documents]:
    """A tag's documents, with their keys as the column `SIGNATURE_COLUMNS[similarity]`, and these other `columns`.

    The signatures tell which rows there are, so the documents file is opened only for its own fields, or if they are
    damaged.
    """
    if mirror.is_missing("documents", tag):  # a survivor in there would never be read
        count_as_missing(tag, reader.ledger)
        return
    record, file, found = key_record(BANDS[similarity][0]), mirror.file("minhash", tag), None
    with reader.reading(file), open_signatures(file, tag, similarity, reader) as signatures:
        found = signatures.keys()
    keys = np.empty(0, record) if found is None else found

    def documents(table: pa.Table, rows: Array) -> Documents:
        if len(rows) == len(keys) == rows[-1] + 1:
            chosen = keys
        else:
            chosen, is_listed = np.zeros(len(rows), record), rows < len(keys)
            chosen["state"], chosen[is_listed] = NOT_READ, keys[rows[is_listed]]
        column = pa.Array.from_buffers(pa.binary(record.itemsize), len(rows), [None, pa.py_buffer(chosen.view("u1"))])
        table = pa.table({SIGNATURE_COLUMNS[similarity]: column, **dict(zip(table.column_names, table, strict=True))})
        return Documents.of_file(table, tag.shard_id, rows)._replace(language=tag.language)

    opened, num_rows = components(mirror, tag, columns), 0
    if found is None or "quality_signals" in opened or document_fields(columns):
        for batch in read_tag(mirror, tag, columns, reader):
            yield documents(make_table(batch, columns), np.array(batch.numbers, np.int64))
            num_rows = batch.numbers[-1] + 1
        if found is None or "documents" in opened:
            return
    if num_rows < len(keys):  # the rows that no other file has told of
        rows, table = np.arange(num_rows, len(keys)), pa.table({})
        if columns:
            has_marks = "duplicates" in opened
            marked = duplicate_rows(mirror.file("duplicates", tag), tag, reader) if has_marks else None
            marks, nothing = [None if marked is None else row in marked for row in rows.tolist()], [None] * len(rows)
            table = make_table(TagRows(tag, rows.tolist(), nothing, list(nothing), marks), columns)
        yield documents(table, rows)


@dataclass(frozen=True)
class Signatures:
    """An open MinHash file. Anything but the published schema is a `DataError`."""

    parquet: Any
    file: File
    tag: Tag
    similarity: str

    def keys(self) -> Array:
        """A `key_record` for each row of the shard, up to the last that the file lists."""
        (num_bands, num_values), column = BANDS[self.similarity], f"signature_sim{self.similarity}"
        rows, id_ints = self._ids()
        keys = np.zeros(len(rows), key_record(num_bands))
        keys["id_int"] = id_ints
        size, span = _BATCH_BYTES // (4 * num_bands * num_values), slice(0, 0)
        for batch in self.parquet.iter_batches(size, columns=[column], use_threads=False):
            span = slice(span.stop, span.stop + len(batch))
            with self._checking():
                is_signed, values = self._values(_as(_SIGNATURE, batch[0]), rows[span])
            part, signed = keys[span], slice(None) if is_signed.all() else is_signed  # a slice copies nothing
            part["state"] = np.where(is_signed, SIGNED, TOO_SHORT)
            part["hashes"][signed] = band_hashes(values)
            # The values are big-endian, so this takes their low bytes.
            part["checks"][signed] = values[:, :, -1] >> np.uint32(32 - CHECK_BITS)
        if np.array_equal(rows, np.arange(len(rows))):
            return keys
        if (times := np.bincount(rows)).max() > 1:
            twice = doc_id(self.tag.shard_id, int(times.argmax()))
            raise DataError(f"{redact_url(self.file.url)} lists {twice} twice. Fetch it again.")
        by_row = np.zeros(len(times), keys.dtype)
        by_row["state"], by_row[rows] = UNLISTED, keys
        return by_row

    def _ids(self) -> tuple[Array, Array]:
        """The row in the shard and the `id_int` of each of the file's rows."""
        rows, numbers = [np.empty(0, np.uint32)], [np.empty(0, np.uint64)]
        for batch in self.parquet.iter_batches(_BATCH_IDS, columns=["id", "id_int"], use_threads=False):
            with self._checking():
                ids, id_ints = _as(pa.string(), batch["id"]), _as(pa.uint64(), batch["id_int"])
                if ids.null_count or id_ints.null_count:
                    raise ValueError("an id or an id_int is null")
                rows.append(_rows(ids, self.tag))
                numbers.append(to_numpy(id_ints, np.uint64))
                if (last := rows[-1].max(initial=0)) >= MAX_ROWS:
                    raise ValueError(f"it has the row {last}, which no shard has")
        return np.concatenate(rows), np.concatenate(numbers)

    def _values(self, signatures: pa.Array, rows: Array) -> tuple[Array, Array]:
        """Which documents are signed, and the values of those, by document, band and position."""
        num_bands, num_values = BANDS[self.similarity]
        offsets = to_numpy(signatures.offsets, np.int32)
        lengths = offsets[1:] - offsets[:-1]
        bands = signatures.values[offsets[0] : offsets[-1]]
        _, stored_bounds, stored_data = bands.buffers()
        bounds = np.frombuffer(stored_bounds or bytes(4), np.int32, len(bands) + 1, 4 * bands.offset)
        is_signed = lengths != 0
        is_wrong = is_signed & (lengths != num_bands)
        is_wrong_band = bounds[1:] - bounds[:-1] != 4 * num_values
        if is_wrong.any() or is_wrong_band.any():
            is_wrong[np.searchsorted(offsets, offsets[0] + np.flatnonzero(is_wrong_band), "right") - 1] = True
            culprit = doc_id(self.tag.shard_id, rows[is_wrong.argmax()])
            raise ValueError(f"the signature of {culprit!r} is not {num_bands} bands of {4 * num_values} bytes")
        # The values are big-endian, but only their equality matters, so their bytes are not swapped.
        data = np.frombuffer(stored_data or b"", "<u4", len(bands) * num_values, bounds[0])
        return is_signed, data.reshape(-1, num_bands, num_values)

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise DataError(
                f"{redact_url(self.file.url)} does not hold its shard's signatures: {error}. Fetch it again."
            ) from None


@contextmanager
def open_signatures(file: File, tag: Tag, similarity: str, reader: Reader) -> Iterator[Signatures]:
    with reader.parquet(file, ["id", "id_int", f"signature_sim{similarity}"], prefetch=True) as parquet:
        if not is_local(file.url):
            yield Signatures(parquet, file, tag, similarity)
            return
        # Arrow's own file, with a buffer smaller than a page, spares two copies of the largest input.
        with pa.OSFile(file.url) as native:
            parquet = pq.ParquetFile(native, pre_buffer=False, buffer_size=1 << 14, page_checksum_verification=True)
            yield Signatures(parquet, file, tag, similarity)


def _as(kind: pa.DataType, column: pa.Array) -> pa.Array:
    """A file that another library rewrote has wider types."""
    return column if column.type == kind else column.cast(kind)


def _rows(ids: pa.Array, tag: Tag) -> Array:
    prefix = f"{tag.shard_id}/"
    digits = pc.binary_replace_slice(ids, 0, len(prefix), "")
    is_own = pc.and_(pc.starts_with(ids, prefix), pc.ascii_is_decimal(digits))
    if is_own.false_count:
        found = ids.filter(pc.invert(is_own))[0].as_py()
        raise ValueError(f"it has the id {found[:80]!r}, not one such as {doc_id(tag.shard_id, 0)!r}")
    return to_numpy(digits.cast(pa.uint32()), np.uint32)
