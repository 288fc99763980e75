"""RedPajama-V2's quality signals and MinHash signatures of a text, in the form of its published files."""

import hashlib

import numpy as np

from corpora.signals import BANDS
from corpora.signals.plain_quality import document_scores, line_scores, lines_of, ngrams, words_of
from corpora.signals.wordlists import WordLists

Span = tuple[int, int, float | None]

_NEED_A_MODEL_OR_LIST = [
    "ccnet_language_score",
    "ccnet_perplexity",
    "rps_doc_stop_word_fraction",
    "rps_doc_ut1_blacklist",
    "rps_doc_ml_palm_score",
    "rps_doc_ml_wikipedia_score",
    "rps_doc_ml_wikiref_score",
    "rps_doc_books_importance",
    "rps_doc_openwebtext_importance",
    "rps_doc_wikipedia_importance",
]
# Stands in for upstream's long list: a null here would make the `c4` recipe drop every page.
_WORDLISTS = WordLists(bad_words=frozenset({"viagra", "xxx"}))
_PRIME = 2**61 - 1


def quality_signals(text: str, bucket: str) -> dict[str, list[Span]]:
    """All 42 signals of a text that has at least one word."""
    computed = document_scores(text, _WORDLISTS)
    # The order of the keys is part of the `quality_signals` column, so keep it.
    scores = {
        **dict.fromkeys(("ccnet_length", "ccnet_original_length"), computed["ccnet_length"]),
        **dict.fromkeys(("ccnet_nlines", "ccnet_original_nlines"), computed["ccnet_nlines"]),
        **{name: score for name, score in computed.items() if name not in _NEED_A_MODEL_OR_LIST},
        **dict.fromkeys(_NEED_A_MODEL_OR_LIST),
        "ccnet_bucket": float(["head", "middle", "tail"].index(bucket)),
    }
    signals = {name: [(0, len(text), score)] for name, score in scores.items()}
    start = 0
    for line in lines_of(text):
        for name, score in line_scores(line).items():
            signals.setdefault(name, []).append((start, start + len(line), score))
        start += len(line)
    return signals


def signatures(text: str) -> dict[str, list[bytes] | None]:
    """The bands of a text at each similarity; None for a text of under 13 words."""
    shingles = {" ".join(words).encode() for words in ngrams(words_of(text), 13)}
    if not shingles:
        return dict.fromkeys(BANDS)
    random = np.random.RandomState(42)  # the legacy generator, whose stream never changes
    a, b = np.array([[random.randint(low, _PRIME, dtype=np.uint64) for low in (1, 0)] for _ in range(128)]).T
    hashes = np.frombuffer(b"".join(hashlib.sha1(shingle).digest()[:4] for shingle in shingles), "<u4")
    values = ((hashes[:, None] * a + b) % np.uint64(_PRIME)).astype(np.uint32).min(axis=0).astype(">u4")
    return {
        similarity: [values[band * rows : (band + 1) * rows].tobytes() for band in range(bands)]
        for similarity, (bands, rows) in BANDS.items()
    }
