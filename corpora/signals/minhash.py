"""MinHash signatures of texts, for finding near duplicates.

Version 1 of the scheme, in which all arithmetic wraps around:

1. A text's shingles are its runs of `ngram` normalised words. A text with fewer words is one shingle.
2. A shingle's 64-bit hash is `hash_ngrams` over its words' `hash_bytes`. A text without words has one shingle, whose
   hash is the `hash_bytes` of the text as it stands.
3. Value `k` of the signature is the least, over the shingles, of `factor[k] * low + high` in 32 bits. `low` and `high`
   are the halves of the shingle's hash, and `factor[k]` is the low half of `scramble(k + 1)`, made odd.

These are not the signatures that RedPajama-V2 publishes, and the two kinds cannot be compared.
"""

import numpy as np
import pyarrow as pa

from corpora.core.errors import OptionError, unknown
from corpora.core.ragged import Array
from corpora.signals.batches import text_batch
from corpora.signals.characters import character_tables

MINHASH_VERSION = 1
"""Record this beside anything that is made from signatures. It changes whenever any signature does."""
DEFAULT_NGRAM = 5
BANDS = {"1.0": (1, 128), "0.9": (5, 25), "0.8": (9, 13), "0.7": (14, 9)}
"""For each similarity, the bands of a signature and the 32-bit values in a band."""


def signatures(texts: pa.Array | pa.ChunkedArray, *, ngram: int = DEFAULT_NGRAM) -> Array:
    """128 uint32 values for each text. The share on which two texts agree estimates their Jaccard similarity."""
    if isinstance(ngram, bool) or not isinstance(ngram, int) or not 1 <= ngram < 2**31:
        raise OptionError(f"ngram is {ngram!r}. It must be a whole number of words, at least 1.")
    from corpora.signals.kernels.minhash import NUM_PERMUTATIONS, minhash_signatures
    from corpora.signals.kernels.words import allocate_words

    batch = text_batch(texts)
    values = np.full((len(texts), NUM_PERMUTATIONS), 2**32 - 1, np.uint32)
    minhash_signatures(batch, ngram, character_tables(), allocate_words(batch.longest), values)
    return values


def band_signatures(texts: pa.Array | pa.ChunkedArray, similarity: str, *, ngram: int = DEFAULT_NGRAM) -> Array:
    """The signatures' values by text, band and position. Two texts are near duplicates if any whole band is equal."""
    if similarity not in BANDS:
        raise unknown("similarity", similarity, BANDS)
    num_bands, num_values = BANDS[similarity]
    return signatures(texts, ngram=ngram)[:, : num_bands * num_values].reshape(-1, num_bands, num_values)
