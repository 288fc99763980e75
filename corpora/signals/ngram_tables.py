"""The layout of the arrays in which benchmarks' n-grams are looked up."""

from typing import NamedTuple

from corpora.core.ragged import Array

NGRAM_WORDS = 8
NGRAMS_PER_BLOOM_WORD = 4
"""With 16 bits for each n-gram, about 1 in 200 of the other n-grams passes the filter."""
BLOOM_WORDS_PER_BUCKET = 2


class NgramTables(NamedTuple):
    """An entry is one n-gram of one item. The tables take about 14.5 bytes for each."""

    hashes: Array
    """uint64, for each entry, sorted."""
    items: Array
    """int32, for each entry."""
    bloom: Array
    """uint64: a Bloom filter of the hashes, which turns away nearly all of a document's n-grams."""
    bucket_starts: Array
    """uint32: the first entry of each bucket, which holds the hashes of `BLOOM_WORDS_PER_BUCKET` words of `bloom`."""
    benchmarks: Array
    """int32, for each item: the number of its benchmark."""
    ngram_counts: Array
    """int32, for each item: its entries."""
    needed_hits: Array
    """int32, for each item: how many of its entries a document must hold."""
