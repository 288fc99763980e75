"""Kernels that index the n-grams of benchmarks' items, and find the item that a document overlaps."""

from typing import NamedTuple

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.batches import TextBatch
from corpora.signals.characters import CharacterTables
from corpora.signals.kernels.compiling import EntryPoint, inlined, kernel
from corpora.signals.kernels.repeats import Groups, clear_table, first_equal
from corpora.signals.kernels.text import Hash
from corpora.signals.kernels.words import Words, append_words, hash_ngrams, hash_words
from corpora.signals.ngram_tables import BLOOM_WORDS_PER_BUCKET, NGRAM_WORDS, NgramTables


class Candidates(NamedTuple):
    """Work arrays for the items with which one document shares an n-gram."""

    items: Array
    hits: Array
    """For every item, how many of its n-grams the document holds. All are 0 between documents."""


@EntryPoint
def distinct_ngrams(
    batch: TextBatch,
    tables: CharacterTables,
    words: Words,
    groups: Groups,
    hashes: Array,
    offsets: Array,
    word_counts: Array,
) -> None:
    """Write the hashes of each text's distinct n-grams to `hashes`, from its offset on, and count its words."""
    for row in range(len(word_counts)):
        word_counts[row] = append_words(batch.data[batch.starts[row] : batch.ends[row]], tables, words, 0)
        size = _hash_document_ngrams(words, word_counts[row])
        offsets[row + 1] = offsets[row] + _copy_distinct(words.hashes[:size], groups.slots, hashes[offsets[row] :])


@EntryPoint
def fill_bloom_filter(hashes: Array, bloom: Array, bucket_starts: Array) -> None:
    """Fill two arrays of `NgramTables`, which start as zeros, from its sorted hashes."""
    for key in hashes:
        word = _bloom_word(bloom, key)
        bloom[word] |= _bloom_bits(key)
        bucket_starts[word // BLOOM_WORDS_PER_BUCKET + 1] += 1
    for bucket in range(1, len(bucket_starts)):
        bucket_starts[bucket] += bucket_starts[bucket - 1]


@EntryPoint
def find_overlaps(
    batch: TextBatch,
    tables: CharacterTables,
    index: NgramTables,
    words: Words,
    groups: Groups,
    candidates: Candidates,
    matches: Array,
) -> None:
    """Write each document's matching item, or -1."""
    for row in range(len(matches)):
        num_words = append_words(batch.data[batch.starts[row] : batch.ends[row]], tables, words, 0)
        size = _keep_probable(words.hashes[: _hash_document_ngrams(words, num_words)], index.bloom)
        size = _copy_distinct(words.hashes[:size], groups.slots, groups.keys)
        num_candidates = _count_hits(groups.keys[:size], index, candidates)
        matches[row] = _best_item(index, candidates.items[:num_candidates], candidates.hits)


@kernel
def _hash_document_ngrams(words: Words, count: int) -> int:
    hash_words(words, count)
    return hash_ngrams(words.hashes[:count], NGRAM_WORDS)


@kernel
def _copy_distinct(keys: Array, slots: Array, output: Array) -> int:
    mask = clear_table(slots, len(keys))
    size = 0
    for entry in range(len(keys)):
        if first_equal(keys, entry, slots, mask) == entry:
            output[size] = keys[entry]
            size += 1
    return size


@inlined
def _bloom_word(bloom: Array, key: Hash) -> np.int64:
    """Scale a key's top half to the filter's length, so that larger keys get later words."""
    return np.int64((key >> Hash(32)) * Hash(len(bloom)) >> Hash(32))


@inlined
def _bloom_bits(key: Hash) -> Hash:
    """Four bits of one word, so that a lookup reads memory once."""
    bits = Hash(0)
    for shift in range(0, 24, 6):
        bits |= Hash(1) << (key >> Hash(shift) & Hash(63))
    return bits


@kernel
def _keep_probable(keys: Array, bloom: Array) -> int:
    """Move the keys that pass the filter to the front. Without a branch, many reads of the filter wait at once."""
    size = 0
    for key in keys:
        bits = _bloom_bits(key)
        keys[np.uint64(size)] = key
        size += bloom[_bloom_word(bloom, key)] & bits == bits
    return size


@kernel
def _count_hits(keys: Array, index: NgramTables, candidates: Candidates) -> int:
    """Count the keys that each item holds, and return how many items hold any."""
    num_candidates = 0
    for key in keys:
        bucket = _bloom_word(index.bloom, key) // BLOOM_WORDS_PER_BUCKET
        for entry in range(index.bucket_starts[bucket], index.bucket_starts[bucket + 1]):
            if index.hashes[entry] == key:
                item = index.items[entry]
                if candidates.hits[item] == 0:
                    candidates.items[num_candidates] = item
                    num_candidates += 1
                candidates.hits[item] += 1
    return num_candidates


@kernel
def _best_item(index: NgramTables, items: Array, hits: Array) -> int:
    """Of the items that match, the first benchmark's with the largest share of hits. This resets `hits`."""
    best, best_rank = -1, (2**31, 0.0, 0)
    for item in items:
        rank = (index.benchmarks[item], -hits[item] / index.ngram_counts[item], item)
        if hits[item] >= index.needed_hits[item] and rank < best_rank:
            best, best_rank = item, rank
        hits[item] = 0
    return best
