import hashlib
import random

import numpy as np
import pyarrow as pa
import pytest
from kit.hard_texts import hard_texts, random_words

from corpora.core.errors import OptionError
from corpora.signals import MINHASH_VERSION, band_signatures, signatures
from corpora.signals.plain_quality import ngrams, words_of


def scramble(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def hash_text(text):
    data = text.encode()
    value = len(data) * 0x9E3779B97F4A7C15 % 2**64
    for start in range(0, len(data), 8):
        value = scramble(value ^ int.from_bytes(data[start : start + 8], "little"))
    return value


def hash_shingle(words):
    return scramble(sum(hash_text(word) * 0xD6E8FEB86659FD93**n for n, word in enumerate(words[::-1])) % 2**64)


FACTORS = [scramble(k + 1) % 2**32 | 1 for k in range(128)]


def plain_signature(text, ngram):
    words = words_of(text)
    hashes = set(map(hash_shingle, ngrams(words, min(ngram, len(words))))) if words else {hash_text(text)}
    return [min((factor * (each % 2**32) + (each >> 32)) % 2**32 for each in hashes) for factor in FACTORS]


@pytest.mark.parametrize("ngram", [1, 5, 13])
def test_signatures_equal_plain_python(ngram):
    texts = ["", *hard_texts(seed=ngram, count=400)]
    assert signatures(pa.array(texts), ngram=ngram).tolist() == [plain_signature(text, ngram) for text in texts]


def test_version_1_is_pinned():
    values = signatures(pa.array(["The same signature, in every release and on every machine.", "Ωραίος!", "?!", ""]))
    assert (MINHASH_VERSION, hashlib.sha256(values.astype("<u4").tobytes()).hexdigest()[:16]) == (1, "32036036b942f09b")


def test_short_texts_and_texts_without_words():
    values = signatures(pa.array(["A short one", "a short, one!", "one short a", "?!", "?!", "!?", ""]))
    assert (values[0] == values[1]).all() and (values[3] == values[4]).all()
    assert len(np.unique(values[[0, 2, 3, 5, 6], 0])) == 5


@pytest.mark.parametrize(("shared", "jaccard"), [(190, 0.95), (160, 0.8), (100, 0.5)])
def test_agreement_and_matches_follow_the_theory(shared, jaccard):
    rng, size = random.Random(shared), (200 + shared) // 2 + 4
    unions = [random_words(rng, 204) for _ in range(500)]  # 200 shingles, of which the two texts share the middle
    first, second = (pa.array([" ".join(words[part]) for words in unions]) for part in (np.s_[:size], np.s_[-size:]))
    agreement = (signatures(first) == signatures(second)).mean(axis=1)
    assert agreement.mean() == pytest.approx(jaccard, abs=0.006)
    assert agreement.std() == pytest.approx((jaccard * (1 - jaccard) / 128) ** 0.5, rel=0.12)
    found = (band_signatures(first, "0.8") == band_signatures(second, "0.8")).all(axis=2).any(axis=1)
    assert found.mean() == pytest.approx(1 - (1 - jaccard**13) ** 9, abs=0.06 if jaccard == 0.8 else 0.009)


def test_bad_settings_are_refused():
    with pytest.raises(OptionError, match="ngram is 0"):
        signatures(pa.array(["one"]), ngram=0)
    with pytest.raises(OptionError, match="Unknown similarity '0.5'"):
        band_signatures(pa.array(["one"]), "0.5")
