"""Reading a shard's MinHash file, as a short key for each band of each document."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpora.core.arrays import to_numpy
from corpora.core.documents import doc_id
from corpora.core.errors import DataError
from corpora.core.ragged import Array
from corpora.core.redaction import redact_url
from corpora.core.shuffling import mix
from corpora.io.locations import File, is_local
from corpora.io.records import Reader
from redpajama_v2.catalog import BANDS, Tag

CHECK_BITS = 24
DOCUMENT = np.dtype([("row", np.uint32), ("id_int", np.uint64)])
_SIGNATURE = pa.list_(pa.binary())
_BATCH_IDS = 1 << 15
_BATCH_BYTES = 1 << 20  # so that a batch of signatures is decoded and hashed within the processor's cache
_FACTORS = mix(np.arange(128)) | np.uint64(1)


class Keys(NamedTuple):
    """A batch of documents. Two bands count as equal when both their hashes and their checks are."""

    span: slice
    """Where the batch lies in its file."""
    is_signed: Array
    """False for a document that was too short to sign."""
    hashes: Array
    """For each signed document and band, a 64-bit hash of the band's values."""
    checks: Array
    """Likewise, the low bytes of the band's last value. Among billions of documents, 64 bits alone would collide."""


@dataclass(frozen=True)
class Signatures:
    """An open MinHash file. Anything but the published schema is a `DataError`."""

    parquet: Any
    file: File
    tag: Tag
    similarity: str

    def documents(self) -> Array:
        """A `DOCUMENT` for each of the file's rows."""
        parts = [np.empty(0, DOCUMENT)]
        for batch in self.parquet.iter_batches(_BATCH_IDS, columns=["id", "id_int"], use_threads=False):
            with self._checking():
                ids, id_ints = _as(pa.string(), batch["id"]), _as(pa.uint64(), batch["id_int"])
                if ids.null_count or id_ints.null_count:
                    raise ValueError("an id or an id_int is null")
                part = np.empty(len(batch), DOCUMENT)
                part["row"], part["id_int"] = _rows(ids, self.tag), to_numpy(id_ints, np.uint64)
                parts.append(part)
        documents = np.concatenate(parts)
        rows = np.sort(documents["row"])
        if len(repeated := rows[1:][rows[1:] == rows[:-1]]):
            twice = doc_id(self.tag.shard_id, repeated[0])
            raise DataError(f"{redact_url(self.file.url)} lists {twice} twice. Fetch it again.")
        return documents

    def keys(self, rows: Array) -> Iterator[Keys]:
        """Only the column of this similarity is read. `rows` are those of `documents`."""
        (num_bands, num_values), column = BANDS[self.similarity], f"signature_sim{self.similarity}"
        size, span = _BATCH_BYTES // (4 * num_bands * num_values), slice(0, 0)
        for batch in self.parquet.iter_batches(size, columns=[column], use_threads=False):
            span = slice(span.stop, span.stop + len(batch))
            with self._checking():
                is_signed, values = self._values(_as(_SIGNATURE, batch[0]), rows[span])
            # Each value has 32 bits, so a sum with random 64-bit factors is a universal hash.
            hashes = np.einsum("dbv,v->db", values, _FACTORS[:num_values])
            yield Keys(span, is_signed, hashes, values[:, :, -1] >> np.uint32(32 - CHECK_BITS))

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
    with reader.parquet(file, ["id", "id_int", f"signature_sim{similarity}"]) as parquet:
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
