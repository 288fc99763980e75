from functools import cache
from itertools import pairwise

import pytest
import tokenizers
from kit import families

from corpora.core.arrays import strings


@pytest.fixture(scope="session")
def published():
    """A family's `transformers` tokenizer, shared: do not change it."""
    from transformers import AutoTokenizer

    return cache(lambda family: AutoTokenizer.from_pretrained(families.PUBLISHED[family]))


@pytest.fixture(scope="session")
def trained():
    """A fresh `tokenizers.Tokenizer` of a shape."""
    source = cache(lambda shape: families.train(shape, families.hard_texts(400, seed=1), 800).to_str())
    return lambda shape: tokenizers.Tokenizer.from_str(source(shape))


@pytest.fixture(scope="session")
def rows():
    def encode(tokenizer, texts):
        ids, offsets = tokenizer.encode(strings(texts))
        return [ids[start:stop].tolist() for start, stop in pairwise(offsets)]

    return encode
