"""The kernel for MinHash signatures. The docstring of `corpora.signals.minhash` gives the scheme."""

import numpy as np

from corpora.core.ragged import Array
from corpora.signals.batches import TextBatch
from corpora.signals.characters import CharacterTables
from corpora.signals.kernels.compiling import EntryPoint, kernel
from corpora.signals.kernels.text import Hash, hash_bytes, scramble
from corpora.signals.kernels.words import Words, append_words, hash_ngrams, hash_words

NUM_PERMUTATIONS = 128
with np.errstate(over="ignore"):  # here `scramble` runs as Python, and numpy would warn that it wraps around
    _FACTORS = np.array([int(scramble(Hash(k + 1))) % 2**32 | 1 for k in range(NUM_PERMUTATIONS)], np.uint32)


@EntryPoint
def minhash_signatures(batch: TextBatch, ngram: int, tables: CharacterTables, words: Words, signatures: Array) -> None:
    """Lower each document's row of `signatures`, which starts at the largest value."""
    for row in range(len(signatures)):
        text = batch.data[batch.starts[row] : batch.ends[row]]
        num_words = append_words(text, tables, words, 0)
        if num_words:
            hash_words(words, num_words)
            num_shingles = hash_ngrams(words.hashes[:num_words], min(ngram, num_words))
        else:
            num_shingles, words.hashes[0] = 1, hash_bytes(text, 0, len(text))
        _lower_to_minima(words.hashes[:num_shingles], signatures[row])


@kernel
def _lower_to_minima(shingles: Array, signature: Array) -> None:
    """The inner loop is all 32-bit arithmetic, so the compiler gives it to the vector unit."""
    for shingle in shingles:
        low, high = np.uint32(shingle), np.uint32(shingle >> Hash(32))
        for k in range(NUM_PERMUTATIONS):
            signature[k] = min(signature[k], np.uint32(_FACTORS[k] * low + high))
