"""Measures of text, for whole Arrow columns at a time: quality signals, FineWeb's filters, overlap and MinHash.

The work is done by compiled kernels. numba is imported when the first of them runs, and not with this package.
"""

from corpora.signals.batches import MAX_DOCUMENT_BYTES, DocumentTooLong, too_long
from corpora.signals.catalog import (
    COMPUTED_SIGNALS,
    DOCUMENT_SIGNALS,
    LINE_SIGNALS,
    LIST_SIGNALS,
    PUBLISHED_ONLY,
    SIGNAL_TYPES,
    check_computable,
    not_computable,
)
from corpora.signals.characters import UNICODE_VERSION
from corpora.signals.fineweb import FilteredTexts, filter_c4_lines, filter_fineweb
from corpora.signals.loading import load_kernels
from corpora.signals.minhash import BANDS, MINHASH_VERSION, band_signatures, signatures
from corpora.signals.overlap import Benchmark, OverlapIndex, build_index
from corpora.signals.quality import compute
from corpora.signals.wordlists import WordLists, load_wordlists

__all__ = [
    "BANDS",
    "COMPUTED_SIGNALS",
    "DOCUMENT_SIGNALS",
    "LINE_SIGNALS",
    "LIST_SIGNALS",
    "MAX_DOCUMENT_BYTES",
    "MINHASH_VERSION",
    "PUBLISHED_ONLY",
    "SIGNAL_TYPES",
    "UNICODE_VERSION",
    "Benchmark",
    "DocumentTooLong",
    "FilteredTexts",
    "OverlapIndex",
    "WordLists",
    "band_signatures",
    "build_index",
    "check_computable",
    "compute",
    "filter_c4_lines",
    "filter_fineweb",
    "load_kernels",
    "load_wordlists",
    "not_computable",
    "signatures",
    "too_long",
]
