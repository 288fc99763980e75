"""What documents are compared by: a short key for each band of a signature, or one for the whole text."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from corpora.core.arrays import string_offsets, to_arrow
from corpora.core.documents import TEXT, Documents
from corpora.core.ragged import Array
from corpora.core.shuffling import mix
from corpora.signals import BANDS, MINHASH_VERSION, band_signatures, load_kernels, too_long
from corpora.steps.drop_list import UNCHECKED, Method

CHECK_BITS = 24
EXACT_VERSION = 1
SIGNED, TOO_SHORT, UNLISTED, NOT_READ = range(4)
"""The states of a document. Only a signed one takes part, and only published signatures have the others."""
NOTES = {
    TOO_SHORT: "documents too short to sign",
    UNLISTED: "rows left out of their signatures file",
    NOT_READ: UNCHECKED,
}
_FACTORS = mix(np.arange(128)) | np.uint64(1)
_TEXTS_AT_ONCE = 1 << 12  # a signature takes 512 bytes, which may be far more than its text


class Keys(NamedTuple):
    """The keys of a batch of documents. Two bands count as equal when both their hashes and their checks are."""

    hashes: Array
    """For each document and band, 64 bits."""
    checks: Array
    """For each document and band, `CHECK_BITS` more. Among billions of documents, 64 bits alone would collide."""
    states: Array | None = None
    """None if all are `SIGNED`."""
    id_ints: Array | None = None
    """In each cluster, the document with the smallest of these survives. With None, the first document does."""


def key_record(num_bands: int) -> "np.dtype[np.void]":
    """One value of the column in which a source supplies published signatures, as fixed-size binary."""
    fields = [("id_int", "u8"), ("hashes", "u8", (num_bands,)), ("checks", "u4", (num_bands,)), ("state", "u4")]
    return np.dtype(fields, align=True)


def band_hashes(values: Array) -> Array:
    """Hash 32-bit values by document, band and position. A sum with random 64-bit factors is a universal hash."""
    return np.einsum("dbv,v->db", values, _FACTORS[: values.shape[2]])


@dataclass(frozen=True)
class Comparing:
    """How documents are compared."""

    method: Method
    similarity: str | None = None
    ngram: int | None = None

    @property
    def num_bands(self) -> int:
        return BANDS[self.similarity][0] if self.similarity else 1

    @property
    def scheme(self) -> int | None:
        return {"published": None, "minhash": MINHASH_VERSION, "exact": EXACT_VERSION}[self.method]

    def prepare(self) -> None:
        if self.method == "minhash":
            load_kernels("minhash")

    def keys(self, documents: Documents) -> Keys:
        if self.method == "published":
            column, record = documents.column(documents.table.column_names[0]), key_record(self.num_bands)
            records = np.frombuffer(column.buffers()[1], record, len(column), column.offset * record.itemsize)
            return Keys(records["hashes"], records["checks"], records["state"], records["id_int"])
        texts = documents.column(TEXT)
        if self.method == "exact":
            return _exact_keys(texts)
        hashes, checks = (np.empty((len(texts), self.num_bands), dtype) for dtype in (np.uint64, np.uint32))
        # A text that is too long for the kernel is compared as it stands.
        is_long = too_long(texts)
        for index in np.flatnonzero(is_long).tolist():
            hashes[index], checks[index] = _exact_keys(texts.slice(index, 1))[:2]
        places = np.flatnonzero(~is_long)
        texts = texts.filter(to_arrow(~is_long)) if is_long.any() else texts
        assert self.similarity and self.ngram
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            values = band_signatures(texts.slice(start, _TEXTS_AT_ONCE), self.similarity, ngram=self.ngram)
            chosen = places[start : start + _TEXTS_AT_ONCE]
            # A minimum's high bits are mostly zero, so the low ones are the check.
            hashes[chosen], checks[chosen] = band_hashes(values), values[:, :, -1] & np.uint32(2**CHECK_BITS - 1)
        return Keys(hashes, checks)


def _exact_keys(texts: pa.Array) -> Keys:
    data, offsets = memoryview(texts.buffers()[2] or b""), string_offsets(texts).tolist()
    digests = b"".join(map(xxhash.xxh3_128_digest, map(data.__getitem__, map(slice, offsets, offsets[1:]))))
    words = np.frombuffer(digests, "<u8").reshape(-1, 2)
    return Keys(words[:, :1], words[:, 1:] >> np.uint64(64 - CHECK_BITS))
